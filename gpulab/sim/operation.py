"""What an instruction that computes looks like to the decoder: typed sources in, typed results out."""

import functools
import importlib
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpulab.sim import ops
from gpulab.sim.form_table import FormTable

Lanes: TypeAlias = NDArray[Any]
"""A value for each thread, or one value that they all share. It is never changed in place."""

Indices: TypeAlias = NDArray[np.intp]
DTYPES: dict[str, np.dtype[Any]] = {
    **{f"{kind}{bits}": np.dtype(f"uint{bits}") for kind in "bu" for bits in (8, 16, 32, 64)},
    **{f"s{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"f{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    **dict.fromkeys(("bf16", "e4m3x2", "e5m2x2"), np.dtype(np.uint16)),
    **dict.fromkeys(("f16x2", "bf16x2", "tf32", "u16x2", "s16x2"), np.dtype(np.uint32)),
    **dict.fromkeys(("pred", "carry"), np.dtype(np.bool_)),
    "b128": np.dtype("V16"),
    "address": np.dtype(np.int64),
}
"""How each type is held. `carry` is the flag of `add.cc`, which has no operand; `address` is an `[a+4]` operand."""


@dataclass(frozen=True)
class Operation:
    """An instruction that each thread computes alone.

    The first operand holds the results and the others the sources, with `{a, b}` and `p|q` flattened. Results that
    the instruction does not name are dropped. `compute` gets one-dimensional arrays that broadcast, with NumPy's
    warnings off. It returns an array of each result's size, in a tuple if there are several.
    """

    results: tuple[str, ...]
    sources: tuple[str, ...]
    compute: Callable[..., Any]
    optional: int = 0
    """How many of the last sources may be left out."""


class Selectors(NamedTuple):
    """What the operands of a video instruction say, as in `d.h1, -a.b0, b, c`."""

    parts: tuple[str, ...]
    """Of the result and the first two sources: `h1`, `b0` and nothing."""
    negated: tuple[bool, ...]
    """For each source."""


@dataclass(frozen=True)
class VideoOperation(Operation):
    """Its meaning depends on its operands too: `compute` takes `Selectors`, and returns the function that computes."""


class Warps(Protocol):
    """The warps that take part in a `WarpOperation`. Every array has the shape (warps, 32)."""

    present: NDArray[np.bool_]

    def load(self, address: Lanes, dtype: np.dtype[Any], count: int = 1) -> list[Lanes]:
        """Each lane reads `count` neighbouring elements, aligned to their total size."""

    def store(self, address: Lanes, values: Sequence[Lanes]) -> None: ...

    def require_aligned(self, address: Lanes, alignment: int) -> None:
        """Fault, as the hardware does, unless every address is a multiple of `alignment`."""


@dataclass(frozen=True)
class WarpOperation(Operation):
    """An instruction that a warp computes together. `compute` gets `Warps`, then sources of shape (warps, 32).

    With no results, every operand is a source. Lanes that are not present hold zero.
    """

    masked: bool = False
    """The last source says which lanes meet. Otherwise all 32 must."""
    space: str | None = None
    """Where its addresses point: `global`, `shared` or `generic`."""


@functools.cache
def _load_families() -> None:
    for family in pkgutil.iter_modules(ops.__path__):
        importlib.import_module(f"{ops.__name__}.{family.name}")


operation: FormTable[Operation] = FormTable(_load_families)


def storage(size: int) -> np.dtype[Any]:
    return np.dtype(f"u{size}" if size in (1, 2, 4, 8) else f"V{size}")
