"""What an exercise asks for, from which each of its trials is drawn."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpulab.errors import list_choices
from gpulab.exercises import problem
from gpulab.exercises.inputs import MIXED, Change, random_array, seeded
from gpulab.exercises.problem import CallSlot, Case
from gpulab.exercises.sizes import Size

_FEW = 8
"""So few elements say little about the usual magnitude."""


@dataclass(frozen=True)
class Task:
    reference: Callable[..., Any]
    inputs: Callable[..., Sequence[Any]] | None
    dtype: np.dtype[Any]
    outputs: Sequence[str]
    initials: Sequence[float | None]
    in_place: Sequence[str]
    constants: Sequence[str]
    size_names: Sequence[str]

    def wanted(self, size: Size, rng: np.random.Generator) -> Sequence[Any]:
        """The inputs, with a shape for each that is to be random."""
        if not self.inputs:
            return [size] * len(parameters(self.reference) or [0])
        keywords = {"rng": rng} if "rng" in parameters(self.inputs) else {}
        return seeded(functools.partial(self.inputs, *size, **keywords), rng)

    def has_random_arrays(self, size: Size) -> bool:
        return any(isinstance(each, tuple) for each in self.wanted(size, np.random.default_rng(0)))

    def is_repeatable(self, size: Size) -> bool:
        """False if `inputs` draws from a generator of its own."""
        first, second = (self.wanted(size, np.random.default_rng(0)) for _ in range(2))
        return all(
            np.asarray(one).tobytes() == np.asarray(other).tobytes()
            for one, other in zip(first, second, strict=False)
            if isinstance(one, np.ndarray | np.generic | int | float)
        )

    def draw(
        self, size: Size, kind: str, rng: np.random.Generator, is_first: bool = False, change: Change = np.asarray
    ) -> Case:
        wanted = self.wanted(size, rng)
        inputs = [
            change(random_array(each, self.dtype, kind, rng)) if isinstance(each, tuple) else each for each in wanted
        ]
        names = self._input_names(len(inputs))
        returned = seeded(lambda: self.reference(*problem.copies(inputs)), rng)
        if is_first and len(self.in_place) + len(self.outputs) == 1:
            problem.refuse_unlike_parts(returned)
        answers = problem.split_answers(returned, len(self.in_place), len(self.outputs))

        given = dict(zip(names, inputs, strict=True))
        constants = {name: given.pop(name) for name in self.constants}
        slots = [CallSlot(name, value) for name, value in given.items()]
        updated = [list(given).index(name) for name in self.in_place]
        for position, answer in zip(updated, answers, strict=False):
            slots[position] = problem.updated_slot(slots[position].name, slots[position].before, answer)
        slots += map(problem.output_slot, self.outputs, answers[len(updated) :], self.initials)
        answered = [*updated, *range(len(given), len(slots))]
        return Case(size, kind, inputs, [*slots, *map(CallSlot, self.size_names, size)], constants, answered)

    def magnitudes(self, case: Case, rng: np.random.Generator) -> list[float]:
        """The usual size of each answer. Where the case's own may be unusual, more are drawn."""
        inexact = [answer for answer in case.answers if answer.dtype.kind in "fc"]
        more = _FEW if any(answer.size < _FEW for answer in inexact) else int(bool(inexact) and case.kind != MIXED)
        cases = [case]
        for _ in range(more):
            with contextlib.suppress(problem.NoAnswer):
                cases.append(self.draw(case.size, MIXED, rng))
        return [_median_magnitude(answers) for answers in zip(*(each.answers for each in cases), strict=True)]

    def _input_names(self, count: int) -> list[str]:
        names = parameters(self.reference)
        if len(names) != count:
            names = [f"input{number}" for number in range(count)]
        for setting, chosen in (("in_place", self.in_place), ("constants", self.constants)):
            for name in chosen:
                if name not in names:
                    raise ValueError(
                        f"{setting} has {name!r}, which is no parameter of the reference. {list_choices(name, names)}"
                    )
        return names


def _median_magnitude(answers: Sequence[Any]) -> float:
    if answers[0].dtype.kind not in "fc":
        return 0.0
    values = np.abs(np.concatenate([answer.ravel() for answer in answers]))
    values = values[np.isfinite(values) & (values != 0)]
    return float(np.median(values)) if values.size else 0.0


def parameters(function: Callable[..., Any]) -> list[str]:
    """The names of those that have no default."""
    try:
        found = inspect.signature(function).parameters.values()
    except ValueError:
        return [f"input{number}" for number in range(getattr(function, "nin", 0))]
    return [p.name for p in found if p.default is p.empty and p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
