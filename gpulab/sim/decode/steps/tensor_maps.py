"""A tensor map as an operand, and the instructions that edit one."""

import numpy as np
from numpy.typing import NDArray

from gpulab.errors import KernelFault, UnsupportedError
from gpulab.fault_messages import FaultMessage, count_of, misaligned_tile
from gpulab.ptx.analysis.copies import TENSOR_MAP_ALIGNMENT, TENSOR_MAP_BYTES
from gpulab.ptx.forms import Form
from gpulab.ptx.operands import constant
from gpulab.ptx.tree import Brackets, Operand
from gpulab.sim import tensor_maps
from gpulab.sim.decode.site import Site
from gpulab.sim.decode.steps.computing import wait_for_warp
from gpulab.sim.decode.steps.table import handles, space_of
from gpulab.sim.engine.async_accesses import AsyncAccess, require_aligned
from gpulab.sim.engine.faults import at, fault, notice
from gpulab.sim.engine.groups import Group
from gpulab.sim.engine.regions import AccessKind, AccessSite
from gpulab.sim.engine.warp_sync import WarpInstruction
from gpulab.sim.operation import DTYPES, Lanes, WarpOperation, Warps
from gpulab.sim.tensor_maps import CHUNK, FIELDS, Box, TensorMapFields

_TILE_ALIGNMENT, _PATTERN_ROWS = 128, 8
_PIECES, _WORDS = np.arange(0, TENSOR_MAP_BYTES, CHUNK), np.arange(0, TENSOR_MAP_BYTES, 4)
_HOW_TO_PASS = (
    "Pass gpulab.tensor_map(array, box) for a const __grid_constant__ CUtensorMap, and give the copy that "
    "parameter's address. In PTX, that needs cvta.param."
)


class TensorOperand:
    """`[map, {x, y}]`."""

    def __init__(self, site: Site, operand: Operand, kind: AccessKind) -> None:
        rank = next(int(word[0]) for word in site.spelled.modifiers if word[1:] == "d" and word[0].isdigit())
        corner = site.flatten(*operand.items[1:]) if isinstance(operand, Brackets) else []
        if len(corner) != rank:
            raise ValueError(
                f"{site.spelled} needs a tensor map and {count_of(rank, 'coordinate')}, as in [map, {{x}}]"
            )
        assert isinstance(operand, Brackets)
        self._map = site.address_at(operand.items[0], AccessSite(site.step.place, "generic", AccessKind.READ))
        self._corner = [site.source(each, "s32") for each in corner]
        self.access = AccessSite(site.step.place, "global", kind)

    def _fault(self, thread: Group, kind: str, headline: str, detail: str) -> KernelFault:
        return fault(thread, self.access.place, 0, FaultMessage(kind, headline, detail))

    def _fields(self, thread: Group) -> TensorMapFields:
        address = self._map.exact(thread)
        try:
            stored = AsyncAccess(thread, thread.ids, self._map.access, address + _PIECES)
        except KernelFault:
            stored = None
        if stored and stored.targets[0].region.space != "global":
            detail = (
                f"gave it a tensor map in {stored.targets[0].region.space} memory, where the hardware cannot read one."
            )
            raise self._fault(thread, "out-of-bounds", "used a copy of a tensor map", f"{detail}\n{_HOW_TO_PASS}")
        if not (fields := tensor_maps.decode(stored.read().tobytes()) if stored else None):
            detail = f"gave it the address {int(address[0]):#x}, where there is no valid tensor map.\n{_HOW_TO_PASS}"
            raise self._fault(thread, "out-of-bounds", "used a bad tensor map", detail)
        fix = "Declare it alignas(64), as CUtensorMap is."
        require_aligned(
            thread, self.access.place, int(address[0]), TENSOR_MAP_ALIGNMENT, "a tensor map at an address", fix
        )
        place = thread.frame.locate(self.access.place)
        if fields.is_interleaved:
            raise UnsupportedError(
                f"The tensor map {at(place)} is interleaved, which the simulator lacks. Use a GPU.", place.line
            )
        if fields.swizzle not in (0, fields.row_bytes):
            raise UnsupportedError(
                f"The box {at(place)} has rows of {fields.row_bytes} bytes and swizzle={fields.swizzle}, and CUDA does "
                f"not say how that lies in shared memory. Give it rows of {fields.swizzle} bytes, or use a GPU.",
                place.line,
            )
        return fields

    def locate(self, thread: Group) -> tuple[TensorMapFields, Box]:
        fields, corner = self._fields(thread), [int(read(thread)[0]) for read in self._corner]
        if len(corner) != len(fields.shape):
            rank = len(fields.shape)
            detail = f"gave {count_of(len(corner), 'coordinate')}, and the map is {rank}-D. Write .{rank}d."
            raise self._fault(thread, "trap", "used a tensor map of another rank", detail)
        if corner[0] * fields.itemsize % CHUNK:
            detail = (
                f"asked for the box at {tuple(corner)}. The first coordinate is that of the array's last axis, and "
                f"must be a multiple of {CHUNK} bytes, which is {CHUNK // fields.itemsize} elements."
            )
            raise self._fault(thread, "misaligned", "started a misaligned copy", detail)
        if self.access.kind.writes and min(corner) < 0:
            detail = f"stored the box at {tuple(corner)}. Only a load may start before the array does."
            raise self._fault(thread, "out-of-bounds", "stored a box at a negative coordinate", detail)
        return fields, fields.box_at(corner)

    def tile(self, thread: Group, fields: TensorMapFields, start: int, unit: int) -> NDArray[np.int64]:
        """The shared address of each piece of the box."""
        fix = "Declare it __align__(128), or round the address up."
        require_aligned(thread, self.access.place, start, _TILE_ALIGNMENT, "a tile at an address", fix)
        pattern = _PATTERN_ROWS * fields.swizzle
        if pattern and start % pattern and not fields.box_bytes % pattern:  # A smaller box may be a part of a tile.
            notice(thread, self.access.place, 0, misaligned_tile(start, fields.swizzle))
        return tensor_maps.swizzled(start + np.arange(0, fields.box_bytes, unit), fields.swizzle)


@handles(
    "tensormap.replace.tile(.global_address|.global_stride).b1024.b64",
    "tensormap.replace.tile(.box_dim|.rank|.elemtype).b1024.b32",
)
def replace(form: Form, site: Site) -> None:
    name, (dtype, offset, *_) = next(field for field in (FIELDS.fields or {}).items() if field[0] in form)
    where, *axis, value = site.expect(2 + dtype.ndim)
    if not 0 <= (position := (constant(axis[0]) or 0) if axis else 0) < max(dtype.shape, default=1):
        raise ValueError(f"a tensor map's {name} has no axis {position}")
    address, read = site.address(where, space_of(form), AccessKind.WRITE), site.source(value, form.types[-1])

    def act(group: Group) -> None:
        memory, size = group.batch.memory, dtype.base.itemsize
        targets = memory.locate(group, address.access, address.exact(group), offset + position * size, size, 1)
        memory.store(group, address.access, targets, [read(group)])

    site.step.act = act


@handles("tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned")
def publish(_: Form, site: Site) -> None:
    to, origin, _size = site.expect(3)
    destination, source = site.address(to, "global", AccessKind.WRITE), site.address(origin, "shared", AccessKind.READ)

    def compute(warps: Warps, to: Lanes, origin: Lanes) -> None:
        """Each lane moves a word."""
        words = warps.load(origin + _WORDS, DTYPES["b32"])
        warps.store(to + _WORDS, words)

    operation = WarpOperation((), ("address", "address"), compute, space="shared")
    wait_for_warp(
        site, WarpInstruction(operation, (), source.access, destination.access), [destination.exact, source.exact]
    )
