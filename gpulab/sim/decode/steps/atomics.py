"""`atom` and `red`. Threads that meet at one address take effect in the order of their numbers."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpulab.fault_messages import FaultMessage
from gpulab.ptx.analysis.effects import effects_of
from gpulab.ptx.forms import Form
from gpulab.sim.decode.site import Site
from gpulab.sim.decode.steps.accesses import elements
from gpulab.sim.decode.steps.moves import as_bytes
from gpulab.sim.decode.steps.table import handles, space_of
from gpulab.sim.decode.steps.words import word_locator
from gpulab.sim.engine.faults import fault
from gpulab.sim.engine.groups import Group, pick
from gpulab.sim.engine.observer import SeenAccess
from gpulab.sim.engine.regions import AccessKind, Target
from gpulab.sim.operation import DTYPES, Indices, Lanes, operation
from gpulab.sim.ops.bits import REDUCTIONS

_TINY = np.finfo(np.float32).tiny
_PAIRS_AFAR = FaultMessage(
    "trap",
    "added a pair of halves in another block's shared memory",
    "did so with one atomic. Hopper cannot, and ptxas adds the 32 bits as an integer there, which gives a wrong sum.\n"
    "Add each half with an atomic of its own, or keep the sums as floats.",
)


class AtomicRule(NamedTuple):
    """How a cell's new value follows from its old one and a thread's operands."""

    combine: Callable[..., Lanes]
    ufunc: Any = None
    """The same as a NumPy function, which can take a run of threads at once."""
    on_numbers: Callable[..., int] | None = None
    """The same for Python integers, which is quicker where all the threads want one cell."""


_RULES = {
    "exch": AtomicRule(lambda _, new: new, on_numbers=lambda _, new: new),
    "cas": AtomicRule(
        lambda old, expected, new: np.asarray(np.where(old == expected, new, old)),
        on_numbers=lambda old, expected, new: new if old == expected else old,
    ),
    "inc": AtomicRule(
        lambda old, limit: np.where(old >= limit, 0, old + 1),
        on_numbers=lambda old, limit: 0 if old >= limit else old + 1,
    ),
    "dec": AtomicRule(
        lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1),
        on_numbers=lambda old, limit: limit if old == 0 or old > limit else old - 1,
    ),
}


def _flushed(values: Lanes) -> Lanes:
    return np.where(np.abs(values) < _TINY, np.copysign(np.float32(0), values), values)


def rule_for(name: str, type_name: str) -> AtomicRule:
    if type_name.startswith(("f16", "bf16")):
        half = operation.find(Form(name, (type_name,)))
        assert half
        return AtomicRule(lambda old, value: half.compute(old, value).view(old.dtype))
    return _RULES.get(name) or AtomicRule(REDUCTIONS[name], REDUCTIONS[name])


def _flushing_rule(cells: Lanes, index: Indices, values: Lanes) -> AtomicRule:
    """A float32 sum in global memory flushes subnormals. Numbers of 2^-100 and more never add up to one."""
    if any(((np.abs(part) < 2.0**-100) & (part != 0)).any() for part in (cells.take(index), values)):
        return AtomicRule(lambda old, value: _flushed(_flushed(old) + _flushed(value)))
    return AtomicRule(np.add, np.add)


def apply(rule: AtomicRule, cells: Lanes, index: Indices, operands: Sequence[Lanes]) -> Lanes:
    """Update `cells[index]` for each lane in turn, and return what each lane found."""
    order = np.argsort(index, kind="stable")
    index, operands = index[order], [operand[order] for operand in operands]
    starts = np.flatnonzero(np.diff(index, prepend=-1))
    lengths = np.diff(starts, append=len(index))
    found = np.empty(len(index), cells.dtype)
    if lengths.max() > len(starts) and (rule.ufunc or rule.on_numbers):  # Few cells, each with a long queue.
        for start, end in zip(starts.tolist(), (starts + lengths).tolist(), strict=True):
            history = _serve(rule, cells[index[start] :][:1], [operand[start:end] for operand in operands])
            found[start:end], cells[index[start]] = history[:-1], history[-1]
    else:
        while len(starts):  # The first thread at every cell, then the second.
            found[starts] = old = cells[index[starts]]
            cells[index[starts]] = rule.combine(old, *(operand[starts] for operand in operands))
            starts, lengths = starts[lengths > 1] + 1, lengths[lengths > 1] - 1
    result = np.empty_like(found)
    result[order] = found
    return result


def _serve(rule: AtomicRule, cell: Lanes, operands: Sequence[Lanes]) -> Lanes:
    """The values that one cell goes through."""
    if not rule.on_numbers:
        accumulated: Lanes = rule.ufunc.accumulate(np.concatenate([cell, operands[0]]), dtype=cell.dtype)
        return accumulated
    history = cell.tolist()
    for values in zip(*(operand.tolist() for operand in operands), strict=True):
        history.append(rule.on_numbers(history[-1], *values))
    return np.array(history, cell.dtype)


def _first_in_other_block(group: Group, targets: Sequence[Target], addresses: Lanes) -> int | None:
    is_afar, lanes = ~group.spread(group.batch.memory.is_in_own_block(group, addresses)), np.arange(len(group.ids))
    shared = (pick(lanes, target.lanes) for target in targets if target.region.space == "shared")
    return min((int(lane) for some in shared for lane in some[is_afar[some]][:1]), default=None)


@handles("(atom|red){.shared::cluster}.add.u32", "atom{.shared::cluster}.cas.b32")
def atomic(form: Form, site: Site) -> None:
    name, returns = form.which(*REDUCTIONS, *_RULES) or "", form.opcode == "atom"
    operands = site.expect(2 + returns + (name == "cas"))
    base, offset, slot, access = address = site.address(operands[returns], space_of(form), AccessKind.STRONG_WRITE)
    columns = [[site.source(e, form.type) for e in elements(form, site, o)] for o in operands[returns + 1 :]]
    writers = [site.target(element, form.type) for element in elements(form, site, operands[0])] if returns else []
    rule, dtype, count, step = rule_for(name, form.type), DTYPES[form.type], len(columns[0]), site.step
    step.polls, step.contends = effects_of(site.instruction).polls, name in ("cas", "exch")
    releases, beyond_block = site.spelled.which("release", "acq_rel"), "cta" not in site.spelled
    adds_pair = form.type in ("f16x2", "bf16x2") and access.space != "global"
    locate_word = word_locator(site, address, dtype.itemsize)

    def act(group: Group) -> None:
        batch, memory, wanted = group.batch, group.batch.memory, not step.writes <= step.dead
        if locate_word:
            targets, inner = locate_word(group)
        else:
            targets, inner = memory.locate(group, access, base(group), offset, dtype.itemsize, count, slot), None
        if adds_pair and (lane := _first_in_other_block(group, targets, address.exact(group))) is not None:
            raise fault(group, step.place, lane, _PAIRS_AFAR)
        values = [[read(group) for read in readers] for readers in zip(*columns, strict=True)]
        results = np.empty((count, len(group.ids)), dtype)
        for observer in batch.observers if releases else ():
            observer.fenced(group.ids, beyond_block)
        for number, target in enumerate(targets):
            region, index, shift, lanes = target
            if region.space == "local":
                message = "gave an atomic the address of its own local variable. Atomics need shared or global memory."
                lane = 0 if lanes is None else int(lanes[0])
                raise fault(group, step.place, lane, FaultMessage("trap", "used an atomic on local memory", message))
            threads = len(group.ids if lanes is None else lanes)
            if region.is_watched:
                seen, size = (inner[number], 1) if inner else (target, dtype.itemsize)
                memory.show(SeenAccess(group, access, seen, size, count))
            index = np.broadcast_to(index, threads)
            for element, given in enumerate(values):
                cells, own = region.view(dtype)[shift + element :], rule
                given = [np.broadcast_to(pick(value, lanes), threads) for value in given]
                if dtype == np.float32 and region.space == "global":
                    own = _flushing_rule(cells, index, given[0])
                before = cells.take(index) if memory.compares else None
                if own.ufunc and not (wanted or batch.single_steps):  # A trace shows every result.
                    own.ufunc.at(cells, index, np.ascontiguousarray(given[0]))
                else:
                    results[element, slice(None) if lanes is None else lanes] = apply(own, cells, index, given)
                if before is not None and (as_bytes(before) != as_bytes(cells.take(index))).any():
                    batch.launch.changes += 1
        for write, result in zip(writers, results, strict=False):
            write(group, result)
        for observer in batch.observers if wanted else ():
            observer.acquired(group.ids)

    step.act = act
