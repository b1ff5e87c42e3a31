"""Seeded random transforms: kinds, shapes, axes, lengths, norms, types and layouts."""

import random
from typing import NamedTuple

import numpy as np

import gpulab
from gpulab.fft.request import KINDS

SIZES = [1, 1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 16, 17]
REALS = ["float32"] * 4 + ["float64"] * 3 + ["float16", "int8", "uint16", "int32", "int64", "bool"]
COMPLEXES = ["complex64", "complex128"] * 6


class Case(NamedTuple):
    kind: str
    keywords: dict
    base: np.ndarray
    """The memory that the input is a view of."""
    cut: tuple
    order: tuple

    def view(self, base):
        return base[self.cut].transpose(self.order)

    def __str__(self):
        x = self.view(self.base)
        return f"{self.kind} {self.keywords} of {x.dtype} {x.shape}, strides {x.strides}, cut {self.cut}"


def noise(shape, dtype="complex64", seed=0):
    rng = np.random.default_rng(seed)
    values = rng.standard_normal(shape)
    kind = np.dtype(dtype).kind
    values = (
        values + 1j * rng.standard_normal(shape) if kind == "c" else values if kind == "f" else abs(values * 2) // 1
    )
    return np.asarray(values).astype(dtype)


def strided(rng, shape, dtype, seed=0):
    """Memory, and how to cut and transpose it to get this shape."""
    style = rng.choice(["C", "C", "F", "permuted", "cut", "cut", "wild"])
    order = list(range(len(shape)))
    order = order[::-1] if style == "F" else rng.sample(order, len(order)) if style in ("permuted", "wild") else order
    sizes, cut = [], []
    for axis in np.argsort(order):
        step = rng.choice([1, 1, 1, 2] + [-1] * (style == "wild")) if style in ("cut", "wild") else 1
        start = rng.choice([0, 0, 1, 2]) if style in ("cut", "wild") else 0
        sizes.append(start + shape[axis] * abs(step))
        cut.append(slice(start, None, step) if step > 0 else slice(None, start - 1 if start else None, step))
    return noise(sizes, dtype, seed), tuple(cut), tuple(order)


def draw(seed):
    rng = random.Random(seed)
    kind = rng.choice(list(KINDS))
    ndim = rng.choice([2, 2, 3, 3, 4, 5] + [1, 1] * (not kind.endswith("2")))
    shape = [rng.choice(SIZES[: 7 if ndim > 3 else None]) for _ in range(ndim)]
    if rng.random() < 0.15:
        shape[rng.randrange(ndim)] = rng.choice([64, 100, 131, 256, 1000, 4099, 8192] if ndim < 4 else [64, 131])
    keywords = {"norm": rng.choice([None, "backward", "ortho", "forward"])}
    if kind.endswith("t"):
        axes = [rng.randrange(-ndim, ndim)]
    else:
        axes = rng.sample(range(ndim), 2 if kind.endswith("2") else rng.randint(1, ndim))
        axes = sorted(axes) if rng.random() < 0.5 else [axis - ndim * rng.randint(0, 1) for axis in axes]
        axes += [rng.choice(axes)] * (rng.random() < 0.07)
    must_say = KINDS[kind] == "C2R" and shape[axes[-1]] == 1
    lengths = (
        [rng.choice([shape[axis], rng.choice(SIZES)]) for axis in axes] if must_say or rng.random() < 0.4 else None
    )
    keywords |= {"n": lengths and lengths[0], "axis": axes[0]} if kind.endswith("t") else {"s": lengths, "axes": axes}
    dtype = rng.choice(REALS + COMPLEXES * (KINDS[kind] != "R2C"))
    return Case(kind, keywords, *strided(rng, shape, dtype, seed))


def exact(kind, x, **keywords):
    """NumPy's answer in double precision."""
    return getattr(np.fft, kind)(x.astype(np.result_type(x.dtype, np.float64)), **keywords)


def assert_close(result, answer, dtype=None, context=""):
    result = gpulab.to_host(result)
    assert result.shape == answer.shape, context
    tolerance = 50 * np.finfo(dtype or result.dtype).eps
    tolerance = min(tolerance, 5e-3)
    assert np.linalg.norm(result - answer) <= tolerance * max(np.linalg.norm(answer), np.sqrt(answer.size)), context
