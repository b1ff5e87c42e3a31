"""The registers that PTX defines, such as `%tid.x`."""

from typing import NamedTuple


class SpecialRegister(NamedTuple):
    meaning: str
    type: str = "u32"
    has_axes: bool = False
    architecture: int = 0
    in_cuda: str = ""


_RELATIONS = {"eq": "equal to", "lt": "below", "le": "up to", "gt": "above", "ge": "at or above"}
SPECIAL_REGISTERS = {
    "%tid": SpecialRegister("this thread's place in its block", has_axes=True, in_cuda="threadIdx"),
    "%ntid": SpecialRegister("the number of threads in a block", has_axes=True, in_cuda="blockDim"),
    "%ctaid": SpecialRegister("this block's place in the grid", has_axes=True, in_cuda="blockIdx"),
    "%nctaid": SpecialRegister("the number of blocks in the grid", has_axes=True, in_cuda="gridDim"),
    "%laneid": SpecialRegister("this thread's place in its warp"),
    "%warpid": SpecialRegister("this warp's slot on its SM, which can change while it runs"),
    "%nwarpid": SpecialRegister("the number of slots for warps on an SM"),
    "%smid": SpecialRegister("the number of this SM"),
    "%nsmid": SpecialRegister("one more than the highest number that an SM can have"),
    "%gridid": SpecialRegister("a number for this launch", "u64"),
    **{
        f"%lanemask_{name}": SpecialRegister(f"a bit for each lane whose number is {relation} this one's")
        for name, relation in _RELATIONS.items()
    },
    "%clock": SpecialRegister("the lower half of this SM's count of cycles"),
    "%clock_hi": SpecialRegister("the upper half of this SM's count of cycles"),
    "%clock64": SpecialRegister("this SM's count of cycles", "u64"),
    "%globaltimer": SpecialRegister("the GPU's time in nanoseconds", "u64"),
    "%globaltimer_lo": SpecialRegister("the lower half of the GPU's time in nanoseconds"),
    "%globaltimer_hi": SpecialRegister("the upper half of the GPU's time in nanoseconds"),
    "%dynamic_smem_size": SpecialRegister("the bytes of shared memory that the launch asked for"),
    "%total_smem_size": SpecialRegister("the bytes of shared memory that this block has"),
    "%aggr_smem_size": SpecialRegister("this block's bytes of shared memory, with the system's", architecture=90),
    "%clusterid": SpecialRegister("this cluster's place in the grid", has_axes=True, architecture=90),
    "%nclusterid": SpecialRegister("the number of clusters in the grid", has_axes=True, architecture=90),
    "%cluster_ctaid": SpecialRegister("this block's place in its cluster", has_axes=True, architecture=90),
    "%cluster_nctaid": SpecialRegister("the number of blocks in a cluster", has_axes=True, architecture=90),
    "%cluster_ctarank": SpecialRegister("this block's number in its cluster, over all axes", architecture=90),
    "%cluster_nctarank": SpecialRegister("the number of blocks in a cluster, over all axes", architecture=90),
    "%is_explicit_cluster": SpecialRegister("whether the launch asked for clusters", "pred", architecture=90),
    "%current_graph_exec": SpecialRegister("the device graph that is running this kernel, or 0", "u64"),
}
INTERNAL_REGISTERS = {
    **{f"%envreg{number}": SpecialRegister("a value that the driver sets", "b32") for number in range(32)},
    **{f"%pm{number}": SpecialRegister("a performance counter") for number in range(8)},
    **{f"%pm{number}_64": SpecialRegister("a performance counter", "u64") for number in range(8)},
    **{
        f"%reserved_smem_offset_{part}": SpecialRegister("a place in the system's shared memory", "b32", False, 80)
        for part in ("begin", "end", "cap", "0", "1")
    },
}
"""Nobody writes these by hand, so they are never suggested."""


def special_register(name: str) -> SpecialRegister | None:
    """`name` may have an axis."""
    base = name.partition(".")[0]
    return SPECIAL_REGISTERS.get(base) or INTERNAL_REGISTERS.get(base)
