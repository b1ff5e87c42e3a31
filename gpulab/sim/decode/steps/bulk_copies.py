"""`cp.async.bulk` and `cp.reduce.async.bulk`, of a run of bytes or of a tensor's box."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gpulab.fault_messages import absent_block
from gpulab.ptx.checked_abi import RANK_SHIFT
from gpulab.ptx.forms import Form
from gpulab.ptx.tree import Operand
from gpulab.sim.decode.site import Site
from gpulab.sim.decode.steps.accesses import check_fetched_address
from gpulab.sim.decode.steps.atomics import rule_for
from gpulab.sim.decode.steps.mbarriers import barrier_at
from gpulab.sim.decode.steps.table import handles
from gpulab.sim.decode.steps.tensor_maps import TensorOperand
from gpulab.sim.engine.async_accesses import AsyncAccess, require_aligned
from gpulab.sim.engine.bulk_groups import BulkStore
from gpulab.sim.engine.faults import fault
from gpulab.sim.engine.flights import EndsBy, Flight
from gpulab.sim.engine.groups import Group
from gpulab.sim.engine.mbarriers import Transfer
from gpulab.sim.engine.regions import AccessKind, AccessSite
from gpulab.sim.engine.routine import Reader
from gpulab.sim.engine.shared_layout import DESCRIPTOR_REACH
from gpulab.sim.operation import DTYPES, Lanes, operation, storage
from gpulab.sim.tensor_maps import CHUNK

_REDUCTIONS = ("add", "min", "max", "inc", "dec", "and", "or", "xor")
_NAN = 0x7FF7
"""In each 16 bits of a float that lies outside the array."""
_DONE = ".mbarrier::complete_tx::bytes"


class _End(NamedTuple):
    """A source or a destination."""

    access: AccessSite
    address: Reader


class _PlannedCopy(NamedTuple):
    source: AsyncAccess
    destination: AsyncAccess
    size: int
    land: Callable[[], None]


_Plan = Callable[[Group, int | None], _PlannedCopy]
"""One thread's copy. A multicast gives it the rank of each block in turn."""


def _end(site: Site, operand: Operand, kind: AccessKind) -> _End:
    """The modifiers name the destination's space, and then the source's."""
    space = [word for word in site.spelled.modifiers if word.startswith(("shared", "global"))][not kind.writes]
    address = site.address(operand, space.partition("::")[0], kind)
    return _End(address.access._replace(is_tile=True, reaches_cluster=space.endswith("cluster")), address.exact)


def _write_kind(form: Form) -> AccessKind:
    return AccessKind.STRONG_WRITE if "reduce" in form else AccessKind.WRITE


def _start(thread: Group, end: _End, rank: int | None = None) -> int:
    address = int(end.address(thread)[0])
    return address if rank is None else address % (1 << RANK_SHIFT) | rank << RANK_SHIFT


def _moving(form: Form, element: str, source: AsyncAccess, destination: AsyncAccess) -> Callable[[], None]:
    if not (name := form.which(*_REDUCTIONS)):
        return lambda: destination.write(source.read())
    dtype = storage(DTYPES[element].itemsize) if name in ("and", "or", "xor") else DTYPES[element]
    combine = rule_for(name, element).combine
    return lambda: destination.write(combine(destination.read().view(dtype), source.read().view(dtype)).astype(dtype))


def _plan_bytes(form: Form, site: Site, to: Operand, origin: Operand, length: Operand) -> _Plan:
    ends, read = (_end(site, origin, AccessKind.READ), _end(site, to, _write_kind(form))), site.source(length, "u32")

    def plan(thread: Group, rank: int | None) -> _PlannedCopy:
        size = int(read(thread)[0])
        require_aligned(thread, site.step.place, size, CHUNK, "a size", "Copy the rest with ordinary loads and stores.")
        offsets = np.arange(0, min(size, DESCRIPTOR_REACH), CHUNK)  # That is past any variable's end.
        source = AsyncAccess(thread, thread.ids, ends[0].access, _start(thread, ends[0]) + offsets)
        destination = AsyncAccess(thread, thread.ids, ends[1].access, _start(thread, ends[1], rank) + offsets)
        return _PlannedCopy(
            source, destination, size, _moving(form, form.types[0] if form.types else "", source, destination)
        )

    return plan


def _to_tf32(data: Lanes) -> Lanes:
    rounding = operation.find(Form.read("cvt.rn.tf32.f32"))
    assert rounding
    return np.asarray(rounding.compute(data.view(np.float32)))


def _plan_box_load(site: Site, to: Operand, origin: Operand) -> _Plan:
    tile, tensor = _end(site, to, AccessKind.WRITE), TensorOperand(site, origin, AccessKind.READ)

    def plan(thread: Group, rank: int | None) -> _PlannedCopy:
        fields, box = tensor.locate(thread)
        source = AsyncAccess(thread, thread.ids, tensor.access, box.addresses, box.unit)
        destination = AsyncAccess(
            thread, thread.ids, tile.access, tensor.tile(thread, fields, _start(thread, tile, rank), CHUNK)
        )

        def land() -> None:
            data = np.full(fields.box_bytes // 2, _NAN if fields.fills_with_nan else 0, np.uint16)
            data.view(storage(box.unit))[box.pieces] = source.read().view(storage(box.unit))
            destination.write(_to_tf32(data) if fields.element == "tf32" else data)

        return _PlannedCopy(source, destination, fields.box_bytes, land)

    return plan


def _plan_box_store(form: Form, site: Site, to: Operand, origin: Operand) -> _Plan:
    tensor, tile = TensorOperand(site, to, _write_kind(form)), _end(site, origin, AccessKind.READ)

    def plan(thread: Group, _: int | None) -> _PlannedCopy:
        fields, box = tensor.locate(thread)
        whole = tensor.tile(thread, fields, _start(thread, tile), box.unit)
        thread.batch.memory.locate(thread, tile.access, whole.max(keepdims=True), 0, box.unit, 1)
        source = AsyncAccess(thread, thread.ids, tile.access, whole[box.pieces], box.unit)
        destination = AsyncAccess(thread, thread.ids, tensor.access, box.addresses, box.unit)
        return _PlannedCopy(source, destination, fields.box_bytes, _moving(form, fields.element, source, destination))

    return plan


def _each_thread(group: Group, site: Site) -> Iterator[Group]:
    for lane in range(len(group.ids)):
        thread = Group(group.batch, group.frame, group.ids[lane : lane + 1])
        for slot in site.step.reads:
            thread[slot] = group.spread(group[slot])[lane : lane + 1]
        yield thread


def _ranks(thread: Group, site: Site, mask: Lanes) -> list[int]:
    ranks, size = [rank for rank in range(16) if int(mask[0]) >> rank & 1], thread.batch.launch.cluster_size
    if ranks and ranks[-1] >= size:
        raise fault(thread, site.step.place, 0, absent_block(True, ranks[-1], int(mask[0])))
    return ranks


@handles(
    f"cp.async.bulk.shared::cluster.global{_DONE}",
    f"cp.async.bulk.tensor.1d.shared::cluster.global{_DONE}",
    f"cp.reduce.async.bulk.shared::cluster.shared::cta{_DONE}.add.u32",
)
def copy_to_shared(form: Form, site: Site) -> None:
    site.context.routine.needs_layout = site.context.routine.has_flights = True
    is_multicast, copied = "multicast::cluster" in form, 2 if "tensor" in form else 3
    operands = site.expect(copied + 1 + is_multicast)
    plan = _plan_box_load(site, *operands[:2]) if "tensor" in form else _plan_bytes(form, site, *operands[:3])
    signal = _End(*barrier_at(site, operands[copied], "shared"))
    mask = site.source(operands[-1], "b16") if is_multicast else None

    def act(group: Group) -> None:
        mbarriers = group.batch.mbarriers
        for thread in _each_thread(group, site):
            for rank in _ranks(thread, site, mask(thread)) if mask else [None]:
                source, destination, size, land = plan(thread, rank)
                ((barrier, _),) = mbarriers.find(thread, signal.access, np.array([_start(thread, signal, rank)]))
                flight = Flight(EndsBy.MBARRIER)
                source.begin(flight)
                destination.begin(flight)
                transfer = Transfer(thread.frame.locate(site.step.place), flight, size, land, thread)
                mbarriers.send(barrier, transfer, destination)

    site.step.act = act


@handles(
    "cp.async.bulk{.tensor.1d}.global.shared::cta.bulk_group",
    "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32",
    "cp.reduce.async.bulk.tensor.1d.global.shared::cta.add.bulk_group",
)
def copy_to_global(form: Form, site: Site) -> None:
    site.context.routine.needs_layout = site.context.routine.has_flights = True
    plan = (
        _plan_box_store(form, site, *site.expect(2)) if "tensor" in form else _plan_bytes(form, site, *site.expect(3))
    )

    def act(group: Group) -> None:
        for thread in _each_thread(group, site):
            source, destination, size, land = plan(thread, None)
            reading, writing = Flight(EndsBy.BULK_GROUP), Flight(EndsBy.BULK_GROUP)
            source.begin(reading)
            destination.begin(writing)
            group.batch.bulk_groups.start(BulkStore(thread, site.step.place, size, reading, writing, land))

    site.step.act = act


@handles("cp.async.bulk.commit_group")
def commit(_: Form, site: Site) -> None:
    site.expect(0)
    site.step.act = lambda group: group.batch.bulk_groups.commit(group)


@handles("cp.async.bulk.wait_group")
def wait(form: Form, site: Site) -> None:
    read = site.source(site.expect(1)[0], "u32")
    site.step.act = lambda group: group.batch.bulk_groups.wait(group, int(read(group)[0]), "read" not in form)


@handles("cp.async.bulk.prefetch{.tensor.1d}.L2.global")
def prefetch(form: Form, site: Site) -> None:
    site.expect(1 if "tensor" in form else 2)
    check_fetched_address(site, "generic" if "tensor" in form else "global")
