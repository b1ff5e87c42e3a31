"""The simulated device's texture objects."""

import itertools
import weakref
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

_handles = itertools.count(0x7E0000000001)  # Neither a number that is passed by mistake, nor an address here.
_live: "weakref.WeakValueDictionary[int, SimulatedTexture]" = weakref.WeakValueDictionary()


@dataclass(eq=False)
class SimulatedTexture:
    """Its handle is valid for as long as it lives."""

    texels: NDArray[Any]
    """With x as the last axis but one, and then the channels."""
    filter: str
    address: str
    normalized: bool
    is_linear_memory: bool
    handle: int = field(default_factory=lambda: next(_handles))

    def __post_init__(self) -> None:
        _live[self.handle] = self

    @property
    def lengths(self) -> tuple[int, ...]:
        """In the order of a kernel's coordinates: x first."""
        return self.texels.shape[-2::-1]


def texture_with(handle: int) -> SimulatedTexture | None:
    return _live.get(handle)
