"""Which of `compare`'s candidates computed something else than the others.

Candidates can be unrelated, so only evidence counts: two leave different values in the same array, or one leaves
unwritten a part of what another computes, and agrees with it on the rest.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpulab.backends import selection
from gpulab.backends.arrays import host_bytes
from gpulab.backends.protocol import Backend
from gpulab.errors import GpuLabError
from gpulab.runtime.intercept import ReadyLaunch, Turn
from gpulab.tools.deadline import within
from gpulab.tools.replay import Replay
from gpulab.tools.timing.outputs import (
    ExpectedValues,
    OutputArray,
    arrays_of,
    as_output,
    has_no_order,
    put_back,
    share_of,
    written_by,
)
from gpulab.tools.timing.replayed import ReplayedWork, naming

_TOLERANCE = 0.05
"""People compare float32 with bfloat16, and exact functions with fast ones."""
_PIECES, _PIECE_BYTES = 256, 16 << 10
"""How much of a large array is read."""
_GOLDEN = (5**0.5 - 1) / 2
_STRETCH = 8
"""Elements that were skipped lie side by side, or at even steps. Those that a mask leaves as zeros do not."""
_NUMBERS = "bool", "int", "uint", "float", "bfloat", "complex"
_Place = tuple[int, int]


class _Change(NamedTuple):
    output: OutputArray
    before: NDArray[Any] | None
    """None for what a candidate returns."""
    after: ExpectedValues

    @property
    def is_none(self) -> bool:
        return self.before is not None and not self.after.wrong(self.before).size


class _CallEffects(NamedTuple):
    """Of one call."""

    changes: dict[_Place, _Change]
    returned: _Change | None
    coefficients: dict[str, float]
    any_order: bool


class _Difference(NamedTuple):
    words: str
    is_unfinished: bool


def find_differences(turn: Turn, backend: Backend, candidates: Mapping[Any, ReplayedWork]) -> dict[Any, str]:
    """The end of a sentence about each candidate that must not be ranked. All have been checked."""
    launches = [checked.loaded for each in candidates.values() for checked in each.replay.checked]
    known = {output.place: output for loaded in launches for output in written_by(loaded).values()}
    if len(candidates) < 2 or not known:
        return {}
    effects = {}
    for label, candidate in candidates.items():
        with naming(label):
            effects[label] = _observe(turn, backend, candidate, known)
    differences = _judge(effects)

    # An array that already holds the answer looks right whatever is written, so try again from zeros.
    changes = [change for each in effects.values() for change in each.changes.values()]
    changed = {change.output.place for change in changes if not change.is_none}
    stale = {c.output.place for c in changes if c.after.values.tobytes().strip(b"\0")} & known.keys() - changed
    if stale and all(loaded.found.build.program.tree for loaded in launches):
        with put_back(backend, [known[place] for place in stale], cleared=True):
            differences = _judge(dict(_from_zeros(turn, backend, candidates, known))) | differences
    return differences


def _from_zeros(
    turn: Turn, backend: Backend, candidates: Mapping[Any, ReplayedWork], known: Mapping[_Place, OutputArray]
) -> Iterator[tuple[Any, _CallEffects]]:
    """Zeros may be no valid input for a candidate. That is not its fault."""
    for label, candidate in candidates.items():
        try:
            yield label, within(candidate.patience, functools.partial(_observe, turn, backend, candidate, known))
        except Exception:
            if not backend.usable:
                raise


def _observe(
    turn: Turn, backend: Backend, candidate: ReplayedWork, known: Mapping[_Place, OutputArray]
) -> _CallEffects:
    """One more call. One that makes no launch may write the others' arrays through its own library."""
    own = [output for checked in candidate.replay.checked for output in written_by(checked.loaded).values()]
    watched = {} if candidate.replay.checked else known
    before = {place: _sample(backend, output).values for place, output in watched.items()}
    ignored = {} if own else _ignored_by(candidate, known)
    with put_back(backend, [*own, *watched.values()]):
        with Replay(backend, delivers=True) as replay:
            with contextlib.redirect_stdout(None), warnings.catch_warnings(action="ignore"):
                returned = _as_result(turn.intercepting(replay.check, candidate.call), backend)
            launches = [checked.loaded for checked in replay.checked]
            outputs = _results_of(launches) | dict(watched) | ignored
            after = {place: _sample(backend, output) for place, output in outputs.items()}
            result = returned and _Change(returned, None, _sample(backend, returned))
        before |= {place: _sample(backend, output).values for place, output in outputs.items() if place not in before}
    changes = {place: _Change(output, before[place], after[place]) for place, output in outputs.items()}
    given = [argument for loaded in launches for argument in loaded.arguments]
    return _CallEffects(
        {place: change for place, change in changes.items() if not (watched and change.is_none)},
        result,
        {each.name: float(each.value) for each in given if isinstance(each.value, float | np.floating)},
        any(map(has_no_order, launches)),
    )


def _ignored_by(candidate: ReplayedWork, known: Mapping[_Place, OutputArray]) -> dict[_Place, OutputArray]:
    """The others' outputs that it is given and never touches, as when its store was forgotten."""
    ignored = {}
    for loaded in (checked.loaded for checked in candidate.replay.checked):
        arrays = arrays_of(loaded)
        for index, parameter in enumerate(loaded.found.entry.parameters):
            if index in arrays and arrays[index].place in known and parameter.usage.accesses == frozenset():
                ignored[arrays[index].place] = arrays[index]
    return ignored


def _as_result(value: object, backend: Backend) -> OutputArray | None:
    """None unless it is numbers that this back end can read."""
    with contextlib.suppress(GpuLabError):
        output = as_output("its result", np.array(value) if isinstance(value, float | np.number) else value)
        if output and output.element.startswith(_NUMBERS):
            return output if output.array.on_host or selection.holding(output.array) is backend else None
    return None


def _results_of(launches: Sequence[ReadyLaunch]) -> dict[_Place, OutputArray]:
    """What one launch writes for a later one to read is working space, which each candidate may use in its own way."""
    outputs: dict[_Place, OutputArray] = {}
    for loaded in launches:
        for array in arrays_of(loaded).values():
            outputs.pop(array.place, None)
        outputs |= {output.place: output for output in written_by(loaded).values()}
    return outputs


def _sample(backend: Backend, output: OutputArray) -> ExpectedValues:
    """All of a small array. Of a large one, both ends and pieces between, at steps that no row's length shares."""
    address, size = output.place
    itemsize = output.array.itemsize
    piece = max(_PIECE_BYTES // itemsize, 1) * itemsize
    if size <= _PIECES * piece:
        pieces = [(0, size - size % itemsize)]
    else:
        shares = sorted([1, *(index * _GOLDEN % 1 for index in range(_PIECES - 1))])
        pieces = [(int(share * (size - piece)) // itemsize * itemsize, piece) for share in shares]
    data = np.empty((len(pieces), pieces[0][1]), np.uint8)
    with backend.queue() as queue:
        queue.wait(everything=True)
        for row, (start, length) in zip(data, pieces, strict=True):
            if output.array.on_host:
                row[:] = host_bytes(address + start, length)
            else:
                queue.download(address + start, row)
        queue.wait()
    return ExpectedValues(output.numbers(data.reshape(-1), shaped=False), _TOLERANCE)


def _judge(effects: Mapping[Any, _CallEffects]) -> dict[Any, str]:
    """Unfinished work is out. Among the rest, those that differ from the fewest stand, and in a tie the first."""
    pairs = itertools.permutations(effects, 2)
    found = {(one, other): d for one, other in pairs if (d := _difference(effects[one], effects[other], str(other)))}
    verdicts: dict[Any, str] = {}
    for (one, other), difference in found.items():
        reverse = found.get((other, one))
        if difference.is_unfinished and not (reverse and reverse.is_unfinished):
            verdicts.setdefault(one, difference.words)
    remaining, standing = [label for label in effects if label not in verdicts], list[Any]()
    quarrels = {label: sum((label, other) in found for other in remaining) for label in remaining}
    for label in sorted(remaining, key=quarrels.__getitem__):
        if against := [other for other in standing if (label, other) in found]:
            verdicts[label] = found[label, against[0]].words
            if quarrels[label] == quarrels[against[0]]:
                verdicts[label] += f". Either may be wrong: {against[0]} is trusted only because it comes first"
        else:
            standing.append(label)
    return verdicts if standing else {}


def _difference(one: _CallEffects, other: _CallEffects, label: str) -> _Difference | None:
    if any(other.coefficients.get(name, value) != value for name, value in one.coefficients.items()):
        return None  # They were asked for different things, which take the same work.
    if _return_the_same(one, other):
        return None
    for mine, theirs, is_same_array in _pairs(one, other):
        wrong = theirs.after.wrong(mine.after.values, one.any_order and other.any_order)
        if not wrong.size or mine.before is None:
            continue
        part = f"{share_of(wrong.size, mine.before.size)} {mine.output.name}"
        is_untouched = mine.before[wrong].tobytes() == mine.after.values[wrong].tobytes()
        if is_untouched and (is_same_array or (not mine.is_none and _is_skipped(wrong))):
            return _Difference(f"leaves {part} unwritten, where {label} has results", True)
        if is_same_array:
            return _Difference(f"differs from {label} in {part}", False)
    return None


def _return_the_same(one: _CallEffects, other: _CallEffects) -> bool:
    """As two sums do that are finished on the host, from different partial sums."""
    first, second = one.returned, other.returned
    if not (first and second and _is_alike(first, second)) or first.output.place in one.changes:
        return False
    return not first.after.wrong(second.after.values).size


def _pairs(one: _CallEffects, other: _CallEffects) -> Iterator[tuple[_Change, _Change, bool]]:
    """Each output of the one, with what could be the same result of the other."""
    for place, mine in one.changes.items():
        candidates = [other.changes[place]] if place in other.changes else [*other.changes.values(), other.returned]
        for theirs in candidates:
            if theirs and _is_alike(mine, theirs):
                yield mine, theirs, place in other.changes


def _is_alike(first: _Change, second: _Change) -> bool:
    return first.output.array.size == second.output.array.size and first.output.element == second.output.element


def _is_skipped(indices: NDArray[np.intp]) -> bool:
    steps = np.diff(indices)
    is_regular = steps.size >= _STRETCH**2 and np.unique(steps).size <= 2
    return is_regular or indices.size >= _STRETCH * (1 + int(np.count_nonzero(steps > 1)))
