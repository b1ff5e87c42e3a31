"""Which checked launches can do without their guards, because the host has proved that none would fire.

A proof takes milliseconds, so it is made for a large launch that is being repeated, or in place of waiting for the
assembler.
"""

import functools
import math
import struct
import time
from collections.abc import Callable, Hashable

from gpulab.launch_config import PackedArguments, Shape
from gpulab.ptx.analysis.values import PassedPointer
from gpulab.ptx.checked_abi import FIRST_WORD, INSTRUCTIONS_IN_UNIT, GuardedKernel, Word
from gpulab.ptx.ranges.evaluator import GRAIN, ArrayExtent

LEAST_WORK = 1 << 22
"""Of a launch, in the allowance's units. The guards of a smaller one cost microseconds."""
_MOST_FOR_A_THREAD, _MOST_FOR_AN_SM = 1 << 19, 1 << 29
"""Stop cannot end a launch that has no guards, so it must be sure to end soon by itself."""
_FREE_SECONDS, _SHARE = 0.25, 0.02
"""All of a kernel's proofs may take this long, and this share of the time since it was loaded."""
_LONGEST = 0.5
"""Seconds for one proof."""
_MOST_REMEMBERED = 256
_ADDRESS = struct.Struct("<Q")


class Proofs:
    """Those of one kernel."""

    def __init__(self, guarded: GuardedKernel, multiprocessors: float) -> None:
        self.guarded, self.most_work = guarded, _MOST_FOR_AN_SM * multiprocessors
        self.verdicts: dict[Hashable, bool | None] = {}
        """None for a launch that has been seen once."""
        self.loaded_at, self.spent = time.perf_counter(), 0.0

    def applies(self, shape: Shape, call: PackedArguments) -> bool:
        """A proof takes each array to start at its pointer."""
        return bool(self.guarded.prover) and not shape.cluster and not any(array.lead for array in call.arrays)

    def least_blocks(self, shape: Shape, call: PackedArguments) -> float:
        """From a grid of this many, a proof is worth asking for."""
        return (
            LEAST_WORK / max(math.prod(shape.block) * self.guarded.work, 1) if self.applies(shape, call) else math.inf
        )

    @functools.cached_property
    def _positions(self) -> list[int]:
        assert self.guarded.prover
        return list(self.guarded.prover.kernel.parameters_used())

    def covers(self, shape: Shape, call: PackedArguments, values: bytes | bytearray) -> bool:
        """`values` are this launch's parameters, with the added one. `call` has arguments of the same kinds."""
        arguments = self._arguments(call, values)
        key = shape, *arguments
        if key not in self.verdicts:
            if len(self.verdicts) >= _MOST_REMEMBERED:
                self.verdicts.clear()
            self.verdicts[key] = None
        elif self.verdicts.get(key) is None:
            start = time.perf_counter()
            if self.spent < _FREE_SECONDS + _SHARE * (start - self.loaded_at):
                self.verdicts[key] = self._prove(shape, dict(zip(self._positions, arguments, strict=True)))
                self.spent += time.perf_counter() - start
        return bool(self.verdicts.get(key))

    def covers_meanwhile(self, shape: Shape, call: PackedArguments, gives_up: Callable[[], bool]) -> bool:
        """For a launch of any size, whose guards are not yet assembled."""
        if not self.applies(shape, call):
            return False
        given: dict[int, ArrayExtent | bytes] = dict(enumerate(call.parameters))
        given |= {
            array.position: ArrayExtent(array.address % GRAIN, array.size) for array in call.array_parameters.values()
        }
        arguments = {position: given[position] for position in self._positions}
        key = shape, *arguments.values()
        if not self.verdicts.get(key) and self._prove(shape, arguments, gives_up):
            self.verdicts[key] = True
        return bool(self.verdicts.get(key))

    def _arguments(self, call: PackedArguments, values: bytes | bytearray) -> list[ArrayExtent | bytes]:
        starts, arrays, found = [0], call.array_parameters, list[ArrayExtent | bytes]()
        for parameter in call.parameters:
            starts.append(starts[-1] + len(parameter))
        for position in self._positions:
            if position not in arrays:
                found.append(bytes(values[starts[position] : starts[position + 1]]))
                continue
            size, word = 0, Word(PassedPointer(position), 1)
            if word in self.guarded.words:
                (size,) = _ADDRESS.unpack_from(values, starts[-1] + FIRST_WORD + 8 * self.guarded.words.index(word))
            found.append(ArrayExtent(_ADDRESS.unpack_from(values, starts[position])[0] % GRAIN, size))
        return found

    def _prove(
        self, shape: Shape, arguments: dict[int, ArrayExtent | bytes], gives_up: Callable[[], bool] = bool
    ) -> bool:
        assert self.guarded.prover
        deadline = time.perf_counter() + _LONGEST
        instructions = self.guarded.prover.most_work(
            shape, arguments, lambda: gives_up() or time.perf_counter() > deadline
        )
        if instructions is None:
            return False
        work = instructions / INSTRUCTIONS_IN_UNIT
        return work <= _MOST_FOR_A_THREAD and work * shape.threads <= self.most_work
