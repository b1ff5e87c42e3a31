"""Answers that hang on one element, as a maximum does. Random inputs hide a thread whose value is lost from those."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpulab.exercises.inputs import Change
from gpulab.exercises.problem import Case
from gpulab.multiprocessor import WARP

_FEW = 4


class Dependence(NamedTuple):
    on_extremes: bool = False
    """They change far more of the answer than other elements do."""
    on_others: bool = True


def find_dependence(draw: Callable[[Change], Case]) -> Dependence:
    """`draw` gives inputs with their extremes at the ends. The answer is watched while two elements are levelled."""
    cases = [draw(functools.partial(_levelled, places)) for places in ([], [0, -1], [1, -2])]
    usual, *levelled = (np.concatenate([answer.ravel() for answer in case.answers]) for case in cases)
    by_extremes, by_others = (each != usual for each in levelled)
    has_own_part = usual.size <= _FEW and (by_extremes & ~by_others).any()
    on_extremes = has_own_part or by_extremes.sum() > _FEW * by_others.sum()
    return Dependence(bool(on_extremes), bool(by_others.any()) or usual.size >= math.prod(cases[0].size))


def _levelled(places: list[int], values: NDArray[Any]) -> NDArray[Any]:
    if values.size > _FEW:
        values.flat[places] = np.sort(values, axis=None)[values.size // 2]
    return values


def each_lane_and_warp(block: Sequence[int]) -> Iterator[Change]:
    """Each takes an array's two ends one warp and one lane further into a block."""
    for step in range(1, WARP):
        yield functools.partial(_moved_to, step * (WARP + 1), block)


def _moved_to(thread: int, block: Sequence[int], values: NDArray[Any]) -> NDArray[Any]:
    if values.ndim < 2 or block[1] == 1:
        return np.roll(values, thread)
    row, column = divmod(thread % math.prod(block), block[0])
    return np.roll(values, row * values.shape[-1] + column)
