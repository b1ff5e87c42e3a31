"""Whether a result was computed by kernels, or by the Python around them.

That Python may clear arrays, copy them and cut pieces from them. So the test is where the result first appears: most
of it must be in memory after some launch, at a place where it was not before.
"""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpulab.exercises.problem import Case
from gpulab.exercises.sizes import Size
from gpulab.runtime.intercept import ReadyLaunch
from gpulab.runtime.transfer import to_host

_MOST_PIECES, _SHORTEST_PIECE = 9, 8


class LaunchEffect(NamedTuple):
    before: list[bytes]
    after: list[bytes]
    numbers: list[bytes]
    """The arguments that are not arrays."""

    def makes(self, piece: bytes, copies: Collection[bytes]) -> bool:
        """An array that is one of `copies` holds its own maximum, but has not found it."""
        return any(
            not before.startswith(piece, start)
            for before, after in zip(self.before, self.after, strict=True)
            if after != before and after not in copies
            for start in _occurrences(piece, after)
        )


class Authorship:
    def __init__(self, outputs: Sequence[Any]) -> None:
        self._outputs = outputs
        self._effects: list[LaunchEffect] = []

    def watch(self, loaded: ReadyLaunch, launch: Callable[[], None]) -> None:
        before = self._memory(loaded)
        launch()
        numbers = [argument.data for argument in loaded.arguments if not argument.array]
        self._effects.append(LaunchEffect(before, self._memory(loaded), numbers))

    def _memory(self, loaded: ReadyLaunch) -> list[bytes]:
        """The outputs are read whole, since a launch may be given only a slice of one."""
        given = [
            each.given_array for each in loaded.arguments if each.array and not (each.has_members or each.descriptor)
        ]
        arrays = {id(array): array for array in (*self._outputs, *given)}
        module = loaded.device_module
        variables = [module.read(name) for name, placed in module.variables.items() if placed.variable.listed]
        return [data.tobytes() for data in (*map(to_host, arrays.values()), *variables)]

    def offsets(self, value: bytes) -> set[int]:
        """Where any launch left this value, from the start of an array and, negative, from its end."""
        arrays = {array for effect in self._effects for array in effect.after}
        starts = ((start, len(array)) for array in arrays for start in _occurrences(value, array))
        return {offset for start, length in starts for offset in (start, start - length)}

    def vote(self, result: NDArray[Any], initial: NDArray[Any], inputs: Sequence[Any]) -> int:
        """1 if kernels made the result, and -1 if they did not. 0 if there was nothing to make."""
        whole, pieces = result.tobytes(), _pieces(result, initial)
        if not pieces:
            return 0
        given = {each.tobytes() for each in inputs if isinstance(each, np.ndarray)}
        is_an_input = whole in given
        copies = given - {whole} if result.size == 1 else set()
        made: set[bytes] = set()
        for effect in self._effects:
            if not (is_an_input or made) and whole in (*effect.before, *effect.numbers):
                return -1  # The launch was handed the result.
            made |= {piece for piece in pieces - made if effect.makes(piece, copies)}
        return 1 if 2 * len(made) > len(pieces) else -1


class Evidence:
    """About one output. One trial proves little: a sum of one element is a copy of it, whoever makes that."""

    def __init__(self) -> None:
        self._votes = 0
        self._offsets: dict[Size, set[int]] = {}
        """Where launches left an extreme in every trial of that size. One that wanders was searched for by Python."""

    def add(self, authorship: Authorship, result: NDArray[Any], initial: NDArray[Any], case: Case) -> None:
        self._votes += authorship.vote(result, initial, case.inputs)
        if case.asks_for_extreme() and (offsets := authorship.offsets(result.tobytes())):
            self._offsets[case.size] = self._offsets.get(case.size, offsets) & offsets

    def objection(self) -> str | None:
        if self._votes < 0:
            return "no kernel computed it"
        return None if all(self._offsets.values()) else "Python picked it from among the kernels' partial results"


def _occurrences(piece: bytes, array: bytes) -> Iterator[int]:
    start = -1
    while (start := array.find(piece, start + 1)) >= 0:
        yield start


def _pieces(result: NDArray[Any], initial: NDArray[Any]) -> set[bytes]:
    """A few stretches of rows that have changed. Python may have cut the rows from longer ones, or set their ends."""
    width = next((length for length in reversed(result.shape) if length > 1), 1)
    count = min(max(width // _SHORTEST_PIECE, 1), _MOST_PIECES)
    new, old = (
        [piece for row in array.reshape(-1, width) for piece in np.array_split(row, count)]
        for array in (result, initial)
    )
    changed = [piece for piece, was in zip(new, old, strict=True) if piece.any() and piece.tobytes() != was.tobytes()]
    return {np.trim_zeros(piece).tobytes() for piece in changed[:: math.ceil(len(changed) / _MOST_PIECES) or 1]}
