"""One check of a solution: its trials in order, up to the first that fails."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import warnings
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from gpulab.errors import LaunchError
from gpulab.exercises import judging
from gpulab.exercises.authorship import Evidence
from gpulab.exercises.budgets import spend
from gpulab.exercises.extremes import Dependence, each_lane_and_warp, find_dependence
from gpulab.exercises.failure import CheckFailed
from gpulab.exercises.inputs import (
    EDGES,
    EQUAL,
    MIXED,
    NEGATIVE,
    ONE_NEGATIVE,
    ONE_POSITIVE,
    POSITIVE,
    REPEATED,
    REVEALING,
    Change,
)
from gpulab.exercises.problem import Case, NoAnswer
from gpulab.exercises.running import FunctionRun, KernelRun, SolutionRun
from gpulab.exercises.sizes import Size, awkward, either_side, show_size, whole_blocks
from gpulab.runtime.launch import Launch
from gpulab.tools.block_index import blocks_are_alike

if TYPE_CHECKING:
    from gpulab.exercises.exercise import Exercise

_CANNOT_BE_POSED = ValueError, IndexError, ZeroDivisionError, AssertionError, LaunchError
_MOST_BLOCKS = 3
"""The shapes of block around which sizes are tried."""
_FULL_BLOCK = "This size fills its last block exactly, and others passed. Is that block dropped when it is full?"
_LEAST = (
    "A larger size passed. What happens to the elements that are left over, when the size is not a multiple of what a "
    "thread or a block takes?"
)
_EVERY_LANE = "Does every lane of every warp count?"
_AT_THE_ENDS = "Others passed. These inputs have their extremes only at the ends."
_EVERY_PART = "Does every block count, and every element that is left over?"
_TIES = "Others passed. Which of several equal elements is chosen? NumPy's argmax and argmin take the first."
_CANCELLED = 1e-4
"""An answer that is this share of the one at the largest size is a zero with rounding errors."""
_FROM_ZERO = "The result is 0, which is above every input. Does a maximum start at 0, or is a tile padded with it?"
_INPUTS = {MIXED: "", REPEATED: "on inputs that repeat a few values", EDGES: "on inputs with zeros among them"}
_RETURNED = "What the function returns is not used: its kernels must write to the arrays that it is given."
_STREAMS = (MIXED, *REVEALING, "sizes", "magnitudes", EDGES, ONE_NEGATIVE, ONE_POSITIVE, EQUAL)


def _margin(shape: tuple[int, ...], size: Size) -> list[int]:
    return [length - n for length, n in zip(shape, size, strict=False)]


class SolutionCheck:
    def __init__(self, exercise: Exercise, solution: Any, seed: int) -> None:
        self.exercise, self.task, self.solution, self.seed = exercise, exercise._task, solution, seed
        self.largest = max(exercise._sizes, key=math.prod)
        self.awkward = awkward(self.largest, exercise._multiple, self._generator("sizes"))
        self.tried: dict[tuple[Size, str], None] = {}
        self.notes: set[str] = set()
        self._blocks: dict[tuple[int, ...], None] = {}
        self._evidence = defaultdict[str, Evidence](Evidence)
        """By output."""
        self._shapes: dict[Size, list[tuple[int, ...]]] = {}
        """Of the answers in the trials so far."""

    def run(self) -> list[tuple[str, str]]:
        """Return what was spent of each budget."""
        exercise, multiple = self.exercise, self.exercise._multiple
        for size in exercise._sizes:
            self._try(*self._pose(size))
        blocks = list(self._blocks)[:_MOST_BLOCKS]
        least, short, odd = self.awkward
        with contextlib.suppress(*_CANNOT_BE_POSED):
            self._pose(short)  # With the largest, it shows how an answer's shape follows the size.
        self._try_awkward(least, _LEAST)
        self._try_awkward(short)
        self._try_awkward(odd)
        full_block = f"{_FULL_BLOCK} {_EVERY_LANE}" if self._dependence.on_extremes else _FULL_BLOCK
        for block in blocks:
            for whole in whole_blocks(self.largest, multiple, block):
                is_full = any(n % side == 0 for n in whole for side in block if side > 1)
                self._try_if_possible(whole, hint=full_block if is_full else "")
                for size in either_side(whole, self.largest, multiple):
                    self._try_if_possible(size)
        if self.task.has_random_arrays(self.largest):
            for kind in (*REVEALING, EDGES):
                # An odd size leaves a block partly empty, where padding with 0 spoils a maximum.
                self._try_if_possible(odd if min(odd) > multiple else self.largest, kind)
            self._try_lone_elements({whole_blocks(self.largest, multiple, block)[0]: block for block in blocks})
        self._refuse_unless_by_kernels()
        if not exercise._budgets:
            return []
        run = self._try(*self._pose(self.largest), counts=True)
        with self._reporting(run):
            return spend(exercise._budgets, run.profiles)

    def _generator(self, stream: str, size: Size = ()) -> np.random.Generator:
        """A trial's inputs do not depend on which trials came before it."""
        return np.random.default_rng([_STREAMS.index(stream), *size, self.seed])

    def _pose(self, size: Size, kind: str = MIXED, change: Change = np.asarray) -> tuple[Case, Launch | None]:
        case = self.task.draw(size, kind, self._generator(kind, size), change=change)
        if kind == MIXED:
            self._shapes[size] = [answer.shape for answer in case.answers]
        if not self.exercise._launch:
            return case, None
        shape = self.exercise._launch(*size)
        if not (isinstance(shape, tuple | list) and len(shape) in (2, 3)):
            raise TypeError(
                f"An exercise's launch must give (grid, block) or (grid, block, shared), not {shape!r:.40}."
            )
        return case, self.solution.configure(*shape)

    def _try_awkward(self, size: Size, hint: str = "") -> None:
        if (size, MIXED) in self.tried:
            return
        try:
            posed = self._pose(size)
        except NoAnswer:
            return
        except (ValueError, IndexError, LaunchError) as error:
            raise ValueError(
                f"The exercise itself fails at the awkward size {show_size(size)}: {error}\n"
                "If its sizes must be multiples of a number, give that as multiple=."
            ) from error
        if not self._is_another_problem(posed[0]):
            self._try(*posed, hint=hint)

    def _is_another_problem(self, case: Case) -> bool:
        """A signal that is shorter than its mask changes places with it in NumPy. Larger bytes lengthen a bincount."""
        usual = self._shapes[self.largest]
        if case.kind == EDGES:
            return any(answer.size > math.prod(shape) for answer, shape in zip(case.answers, usual, strict=True))
        _, short, _ = self.awkward
        for answer, longest, shorter in zip(case.answers, usual, self._shapes.get(short, ()), strict=False):
            margins = [_margin(shape, size) for shape, size in ((longest, self.largest), (shorter, short))]
            if short != self.largest and margins[0] == margins[1] != _margin(answer.shape, case.size):
                return True
        return False

    def _pose_if_possible(
        self, size: Size, kind: str, change: Change = np.asarray
    ) -> tuple[Case, Launch | None] | None:
        """Not every exercise has an answer for every input: there is no mean of the positive ones among negatives."""
        try:
            # NumPy only warns of an integer that is divided by zero.
            may_divide_by_zero = kind in (EDGES, EQUAL)
            with warnings.catch_warnings(action="error" if may_divide_by_zero else "ignore", category=RuntimeWarning):
                case, launch = self._pose(size, kind, change)
        except (*_CANNOT_BE_POSED, RuntimeWarning):
            return None
        is_finite = kind == MIXED or all(np.isfinite(answer).all() for answer in case.answers)
        return (case, launch) if is_finite and not self._is_another_problem(case) else None

    def _try_if_possible(self, size: Size, kind: str = MIXED, hint: str = "") -> None:
        if (size, kind) not in self.tried and (posed := self._pose_if_possible(size, kind)):
            self._try(*posed, hint=hint)

    @functools.cached_property
    def _dependence(self) -> Dependence:
        def draw(change: Change) -> Case:
            return self.task.draw(self.largest, POSITIVE, self._generator(POSITIVE), change=change)

        with contextlib.suppress(*_CANNOT_BE_POSED), warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            return find_dependence(draw)
        return Dependence()

    def _try_lone_elements(self, blocks: dict[Size, tuple[int, ...]]) -> None:
        """Inputs in which one element decides the answer. `blocks` are by a size that fills several of them."""
        on_extremes, on_others = self._dependence
        if not on_extremes and on_others:
            return
        # An answer that no positive input changes may ask whether any has the other sign.
        at_the_ends = (POSITIVE, NEGATIVE) if on_extremes else (ONE_NEGATIVE, ONE_POSITIVE)
        for size, block in blocks.items():
            for kind in at_the_ends:
                self._try_if_possible(size, kind, f"{_AT_THE_ENDS} {_EVERY_LANE}")
            for kind, change in itertools.product(
                [POSITIVE] if on_extremes else at_the_ends, each_lane_and_warp(block)
            ):
                if posed := self._pose_if_possible(size, kind, change):
                    self._try(*posed, hint=f"Others passed. {posed[0].describe_extremes()} {_EVERY_LANE}")
        for kind in at_the_ends:
            self._try_if_possible(self.largest, kind, f"{_AT_THE_ENDS} {_EVERY_PART}")
        tied = self._pose_if_possible(self.largest, EQUAL)
        if tied and any(answer.dtype.kind in "iu" for answer in tied[0].answers):  # It may be an index.
            self._try(*tied, hint=_TIES)

    def _try(self, case: Case, launch: Launch | None, hint: str = "", counts: bool = False) -> SolutionRun:
        run = (KernelRun if launch else FunctionRun)(case, self.exercise._seconds, counts)
        with self._reporting(run):
            run.run(launch or self.solution)
            self._judge(run, hint)
            if launch and case.size in self.exercise._sizes:
                self._refuse_duplicated_work(launch, case)
        if isinstance(run, FunctionRun) and not counts:
            for position in case.answered:
                slot = case.slots[position]
                self._evidence[slot.name].add(run.authorship, run.results[position], slot.before, case)
        self.tried[case.size, case.kind] = None
        self._blocks.update(dict.fromkeys(shape.block for shape in run.shapes))
        self.notes |= run.notes
        return run

    def _judge(self, run: SolutionRun, hint: str) -> None:
        exercise, case = self.exercise, run.case
        judging.refuse_spoiled_inputs(case, run.results, exercise._call)
        if isinstance(run, FunctionRun):
            if not run.shapes and case.size == self.largest:
                raise CheckFailed("The solution launched no kernel. The answer must be computed by one.", "no_kernel")
            if run.returned_something and not self.tried:
                hint = _RETURNED
        if exercise._compare:
            judging.compare_by(exercise._compare, case, run.results)
        else:
            pairs = zip(self._magnitudes(case), self._largest_magnitudes, strict=True)
            magnitudes = [own if own > _CANCELLED * usual else usual for own, usual in pairs]
            shape = run.shapes[0] if len(run.shapes) == 1 else None
            if case.kind == NEGATIVE and not any(run.results[position].any() for position in case.answered):
                hint = _FROM_ZERO
            judging.compare_elements(case, run.results, magnitudes, exercise._tolerance, shape, hint)

    def _magnitudes(self, case: Case) -> list[float]:
        return self.task.magnitudes(case, self._generator("magnitudes", case.size))

    @functools.cached_property
    def _largest_magnitudes(self) -> list[float]:
        return self._magnitudes(self._pose(self.largest)[0])

    def _refuse_duplicated_work(self, launch: Launch, case: Case) -> None:
        if (blocks := math.prod(launch.grid)) > 1 and blocks_are_alike(launch._launcher.choose(case.arguments())[0]):
            raise CheckFailed(
                f"The result is right, but each of the {blocks:,} blocks does all of the work: the kernel never reads "
                "blockIdx (%ctaid in PTX). Give each block a part of its own.",
                "duplicated",
            )

    def _refuse_unless_by_kernels(self) -> None:
        for name, evidence in self._evidence.items():
            if objection := evidence.objection():
                failure = CheckFailed(
                    f"{name} is right, but {objection}. Python may make, clear and copy arrays; "
                    "the arithmetic belongs in kernels, to its last step.",
                    "no_kernel",
                    name=name,
                )
                raise self._completed(failure, self.largest, MIXED, "")

    @contextlib.contextmanager
    def _reporting(self, run: SolutionRun) -> Iterator[None]:
        try:
            yield
        except CheckFailed as failure:
            self._completed(failure, run.case.size, run.case.kind, run.where)
            raise

    def _completed(self, failure: CheckFailed, size: Size, kind: str, launch: str) -> CheckFailed:
        """Add which trial it was, and the instructor's hint."""
        inputs, seed = _INPUTS.get(kind, f"on inputs that are {kind}"), f"with seed={self.seed}" if self.seed else ""
        where = ", ".join(filter(None, [f"At size {show_size(size)}", launch, inputs, seed]))
        hint = self.exercise._hint and f"Hint: {self.exercise._hint}"
        failure.args = ("\n".join(filter(None, [f"{where}:", str(failure), hint])),)
        failure.size, failure.inputs, failure.seed = size, kind, self.seed
        return failure
