"""Random inputs, of the kinds that show up mistakes, and the same ones for the same seed."""

import random
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")
MIXED, NEGATIVE, POSITIVE, REPEATED = "mixed", "all negative", "all positive", "repeated"
EDGES = "with zeros"
"""Bytes then also take any value."""
REVEALING = NEGATIVE, POSITIVE, REPEATED
ONE_NEGATIVE, ONE_POSITIVE, EQUAL = "all positive but one", "all negative but one", "all equal"
Change: TypeAlias = Callable[[NDArray[Any]], NDArray[Any]]
"""To a random array, after it is drawn."""
_LEAST, _MOST, _ZEROS = 1, 63, 0.25


def random_array(shape: tuple[int, ...], dtype: np.dtype[Any], kind: str, rng: np.random.Generator) -> NDArray[Any]:
    """Floats are small multiples of 1/32, so their sums are exact in any order. As a rule none is 0, so each counts."""
    if dtype.kind == "c":
        real, imaginary = (random_array(shape, np.dtype("float32"), kind, rng) for _ in range(2))
        return np.asarray(real + 1j * imaginary, dtype)
    values = _integers(shape, MIXED if kind == EDGES else kind, rng)
    if kind == EDGES:
        if dtype.kind in "iu" and dtype.itemsize == 1:
            values = np.asarray(rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape))
        values = values * (rng.random(shape) > _ZEROS)
    if dtype.kind == "u":
        values = np.abs(values)
    return np.asarray(values / 32 if dtype.kind == "f" else values > 0 if dtype.kind == "b" else values, dtype)


def _integers(shape: tuple[int, ...], kind: str, rng: np.random.Generator) -> NDArray[np.int64]:
    if kind == MIXED:
        return np.asarray(rng.integers(_LEAST, _MOST + 1, shape) * rng.choice([-1, 1], shape))
    if kind == REPEATED:
        few = rng.choice(np.arange(_LEAST, _MOST + 1), 3, replace=False) * [-1, 1, 1]
        return np.asarray(rng.choice(few, shape))
    if kind == EQUAL:
        return np.full(shape, rng.integers(_LEAST, _MOST + 1))
    # Each extreme occurs once, at an end, so a maximum or a minimum that misses that end is wrong.
    values = np.asarray(rng.integers(_LEAST + 1, _MOST, shape))
    if values.size:
        values.flat[0], values.flat[-1] = _LEAST, -_MOST if kind in (ONE_NEGATIVE, ONE_POSITIVE) else _MOST
    return -values if kind in (NEGATIVE, ONE_POSITIVE) else values


def seeded(work: Callable[[], T], rng: np.random.Generator) -> T:
    """Run an instructor's code with `np.random` and `random` seeded from `rng`, and leave both as they were."""
    numpys, pythons, seed = np.random.get_state(), random.getstate(), int(rng.integers(2**32))
    try:
        np.random.seed(seed)
        random.seed(seed)
        return work()
    finally:
        np.random.set_state(numpys)
        random.setstate(pythons)
