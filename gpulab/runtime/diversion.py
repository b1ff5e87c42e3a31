"""Sending one thread's launches elsewhere for a while, at no cost to the fast path."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from gpulab.backends.arrays import ArrayView
from gpulab.backends.protocol import Argument, Function, Shape
from gpulab.errors import LaunchError
from gpulab.runtime.contents import Found
from gpulab.runtime.plan import forget_plans
from gpulab.runtime.residence import Residence


class Loaded(NamedTuple):
    """A launch that has passed its checks, with its kernel on the device."""

    found: Found
    residence: Residence
    function: Function
    shape: Shape
    stream: object
    arguments: Sequence[Argument]

    @property
    def arrays(self) -> list[ArrayView]:
        return [argument.array for argument in self.arguments if argument.array]


diversions: dict[int, Callable[[Loaded], None]] = {}
"""By thread. While there is one, every launch takes the general path, which looks here."""


@contextlib.contextmanager
def diverted(handler: Callable[[Loaded], None]) -> Iterator[None]:
    refuse_if_diverted()
    try:
        diversions[threading.get_ident()] = handler
        forget_plans()
        yield
    finally:
        diversions.pop(threading.get_ident(), None)


def refuse_if_diverted() -> None:
    if threading.get_ident() in diversions:
        raise LaunchError("This code is being timed, so it cannot time or profile anything itself. Move that call out.")
