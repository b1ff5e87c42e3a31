"""Loads, stores and asynchronous copies."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpulab.fault_messages import count_of, misaligned
from gpulab.ptx.analysis.copies import fetched_address
from gpulab.ptx.analysis.effects import STRONG, effects_of
from gpulab.ptx.forms import Form
from gpulab.ptx.tree import Brackets, Expression, Operand, Variable, names_in, type_size
from gpulab.sim.decode.bindings import KernelParameter, Local, Register
from gpulab.sim.decode.site import Site, local_reader
from gpulab.sim.decode.steps.moves import as_bytes
from gpulab.sim.decode.steps.table import handles, space_of
from gpulab.sim.decode.steps.words import word_locator
from gpulab.sim.engine.faults import fault
from gpulab.sim.engine.groups import Group, pick
from gpulab.sim.engine.regions import AccessKind, AccessSite, Place
from gpulab.sim.engine.routine import DecodedInstruction, Reader, Writer
from gpulab.sim.operation import Lanes, storage

_WORD = np.dtype(np.uint32)


def elements(form: Form, site: Site, operand: Operand) -> list[Operand]:
    flat, count = site.flatten(operand), int((form.which("v2", "v4", "v8") or "v1")[1])
    if len(flat) != count:
        raise ValueError(f"{site.spelled} moves {count_of(count, 'value')}, not {len(flat)}")
    return flat


def _named_parameter(form: Form, site: Site, operand: Operand) -> tuple[Any, int]:
    """The variable in `[name+4]` of a `.param` access, and the offset."""
    inner = site.inside(operand)
    first = inner.parts[0] if isinstance(inner, Expression) else inner
    found = site.find(first) if "param" in form and not isinstance(first, str) else None
    named = isinstance(found, KernelParameter | Local) or (isinstance(found, Register) and found.is_parameter)
    indexed = isinstance(inner, Expression) and isinstance(inner.parts[1], Brackets)
    return (found, site.offset(inner)) if named and not indexed else (None, 0)


def _space(form: Form, site: Site) -> str:
    """The address of a kernel's parameter is one in constant memory, and that of a function's in local memory."""
    if "param" in form:
        return "const" if site.context.function.kind == "entry" else "local"
    return space_of(form)


def _check_fits(site: Site, offset: int, width: int, size: int) -> None:
    if not 0 <= offset <= size - width:
        raise ValueError(f"{site.spelled} reaches bytes {offset} to {offset + width - 1} of a {size}-byte parameter")


@handles("(ld|ldu).b32", "ld.shared::cluster.b32")
def load(form: Form, site: Site) -> None:
    destination, origin = site.expect(2)
    writers = [site.target(element, form.type) for element in elements(form, site, destination)]
    dtype, count = storage(type_size(form.type) or 0), len(writers)
    parameter, offset = _named_parameter(form, site, origin)
    if isinstance(parameter, KernelParameter | Register):
        _load_parameter(site, parameter, offset, dtype, writers)
        return
    strong = bool(site.spelled.which(*STRONG))
    address = site.address(origin, _space(form, site), AccessKind.STRONG_READ if strong else AccessKind.READ)
    base, offset, slot, access = address
    if count > 1:
        names = enumerate(names_in([element]) for element in elements(form, site, destination))
        access = access._replace(unused=frozenset(at for at, own in names if site.context.names_read.isdisjoint(own)))
    site.step.polls, size = effects_of(site.instruction).polls, dtype.itemsize
    locate_word = word_locator(site, address, size)

    def act(group: Group) -> None:
        memory = group.batch.memory
        if locate_word:
            values = locate_word(group).load(group, access, dtype)
        else:
            targets = memory.locate(group, access, base(group), offset, size, count, slot)
            values = memory.load(group, access, targets, dtype, count)
        for write, value in zip(writers, values, strict=True):
            write(group, value)
        for observer in group.batch.observers if strong else ():
            observer.acquired(group.ids)

    site.step.act = act


def _load_parameter(
    site: Site, parameter: KernelParameter | Register, offset: int, dtype: np.dtype[Any], writers: Sequence[Writer]
) -> None:
    size, read = dtype.itemsize, None
    if isinstance(parameter, Register):
        _check_fits(site, offset, size * len(writers), parameter.dtype.itemsize)
        read = site.read(parameter, parameter.dtype)
        if parameter.dtype == dtype:
            site.step.act = lambda group: writers[0](group, read(group))
            return
    else:
        _check_fits(site, offset, size * len(writers), parameter.variable.size or 0)
    position = getattr(parameter, "position", 0)

    def act(group: Group) -> None:
        rows = as_bytes(read(group)) if read else group.batch.launch.parameters[position][None]
        for element, write in enumerate(writers):
            start = offset + element * size
            write(group, rows[:, start : start + size].copy().view(dtype)[:, 0])

    site.step.act = act


@handles("st{.shared::cluster}.b32")
def store(form: Form, site: Site) -> None:
    destination, origin = site.expect(2)
    readers = [site.source(element, form.type) for element in elements(form, site, origin)]
    size = type_size(form.type) or 0
    parameter, offset = _named_parameter(form, site, destination)
    if isinstance(parameter, KernelParameter):
        raise ValueError(f"{parameter.variable.name} is a kernel's parameter, which cannot be written")
    if isinstance(parameter, Register):
        _store_parameter(site, parameter, offset, size, readers)
        return
    kind = AccessKind.STRONG_WRITE if site.spelled.which(*STRONG) else AccessKind.WRITE
    base, offset, slot, access = site.address(destination, _space(form, site), kind)
    site.step.decides = kind is AccessKind.WRITE and access.space != "global"
    releases, beyond_block = "release" in site.spelled, "cta" not in site.spelled

    def act(group: Group) -> None:
        memory = group.batch.memory
        targets = memory.locate(group, access, base(group), offset, size, len(readers), slot)
        for observer in group.batch.observers if releases else ():
            observer.fenced(group.ids, beyond_block)
        memory.store(group, access, targets, [read(group) for read in readers])

    site.step.act = act


def _store_parameter(site: Site, parameter: Register, offset: int, size: int, readers: Sequence[Reader]) -> None:
    _check_fits(site, offset, size * len(readers), parameter.dtype.itemsize)
    write = site.write(parameter)
    if size == parameter.dtype.itemsize:
        site.step.act = lambda group: write(group, readers[0](group))
        return
    before = site.read(parameter, parameter.dtype)

    def act(group: Group) -> None:
        old, values = before(group), [read(group) for read in readers]
        new = np.broadcast_to(old, max(len(old), *map(len, values))).copy()
        for element, value in enumerate(values):
            as_bytes(new)[:, offset + element * size :][:, :size] = as_bytes(value)
        write(group, new)

    site.step.act = act


def spill(register: Register, variable: Variable) -> DecodedInstruction:
    """Copy a device function's parameter to the local memory where its address points."""
    place, address = Place(None, ".param"), local_reader(variable)
    access, size = AccessSite(place, "local", AccessKind.WRITE), np.gcd(register.dtype.itemsize, 8).item()

    def act(group: Group) -> None:
        memory, base = group.batch.memory, address(group)
        for position, column in enumerate(as_bytes(group[register.slot]).view(storage(size)).T):
            memory.store(group, access, memory.locate(group, access, base, position * size, size, 1), [column])

    return DecodedInstruction(place, reads={register.slot}, act=act)


@handles("cp.async.ca.shared.global")
def copy(form: Form, site: Site) -> None:
    to, origin, length, *limit = site.expect(3, 4)
    destination, source = site.address(to, "shared", AccessKind.WRITE), site.address(origin, "global", AccessKind.READ)
    size = site.offset(Expression((length, "+", length)))
    if size not in ((16,) if "cg" in form else (4, 8, 16)):
        raise ValueError(f"{form} copies {'16' if 'cg' in form else '4, 8 or 16'} bytes, not {size}")
    given = _copied_bytes(site, limit[0], size) if limit else None

    def act(group: Group) -> None:
        words = _fetch(group, source.access, source.exact(group), size, given(group) if given else np.array([size]))
        group.batch.copies.start(group, destination.access, destination.exact(group), words)

    site.step.act = act


def _copied_bytes(site: Site, operand: Operand, size: int) -> Reader:
    """The last operand is a number of bytes, or a predicate that says to copy none."""
    found = site.find(operand)
    if isinstance(found, Register) and found.dtype.kind == "b":
        ignores = site.source(operand, "pred")
        return lambda group: np.where(ignores(group), 0, size)
    read = site.source(operand, "u32")
    return lambda group: np.minimum(read(group), size)


def _fetch(group: Group, access: AccessSite, addresses: Lanes, size: int, lengths: Lanes) -> list[Lanes]:
    """Read each thread's first `lengths` bytes, and no more: the rest may lie beyond the array."""
    memory, rows, lengths = group.batch.memory, np.zeros((len(group.ids), size), np.uint8), group.spread(lengths)
    for length in np.flatnonzero(np.bincount(lengths)[1:]) + 1:
        lanes = np.flatnonzero(lengths == length)
        part, wanted = group.part(lanes, frozenset()), pick(addresses, lanes)
        if length == size:
            targets = memory.locate(part, access, wanted, 0, 4, size // 4)
            rows.view(_WORD)[lanes] = np.stack(memory.load(part, access, targets, _WORD, size // 4), axis=1)
            continue
        if (wanted % size).any():
            raise memory.misaligned(part, access, wanted, size)
        for byte in range(length):
            targets = memory.locate(part, access, wanted, byte, 1, 1)
            rows[lanes, byte] = memory.load(part, access, targets, rows.dtype, 1)[0]
    return list(rows.view(_WORD).T)


@handles("cp.async.commit_group")
def commit(_: Form, site: Site) -> None:
    site.expect(0)
    site.step.act = lambda group: group.batch.copies.commit(group)


@handles("cp.async.wait_group")
def wait(_: Form, site: Site) -> None:
    read = site.source(site.expect(1)[0], "u32")
    site.step.act = lambda group: group.batch.copies.wait(group, int(read(group)[0]))


@handles("cp.async.wait_all")
def wait_all(_: Form, site: Site) -> None:
    site.expect(0)

    def act(group: Group) -> None:
        group.batch.copies.commit(group)
        group.batch.copies.wait(group, 0)

    site.step.act = act


@handles("createpolicy.fractional.L2::evict_last.b64")
def create_policy(_: Form, site: Site) -> None:
    """The policy is opaque, and there is no cache to apply it to."""
    write, policy = site.target(site.expect(1, 2)[0], "b64"), np.zeros(1, np.uint64)
    site.step.act = lambda group: write(group, policy)


@handles("(prefetch|prefetchu).L1", "prefetch.tensormap")
def prefetch(form: Form, site: Site) -> None:
    """There is no cache to fill, and an address outside all memory is no fault."""
    site.address_at(site.inside(site.expect(1)[0]), AccessSite(site.step.place, space_of(form), AccessKind.READ))
    check_fetched_address(site, space_of(form))


def check_fetched_address(site: Site, space: str) -> None:
    if not (fetched := fetched_address(site.instruction)):
        return
    address, alignment = site.address_at(fetched[0], AccessSite(site.step.place, space, AccessKind.READ)), fetched[1]

    def act(group: Group) -> None:
        addresses = address.exact(group)
        if (is_off := addresses % alignment != 0).any():
            lane = int(is_off.argmax())
            raise fault(group, site.step.place, lane, misaligned(False, alignment, int(addresses[lane]), None))

    site.step.act = act
