"""What is remembered between launches of one kernel in one shape."""

from __future__ import annotations

import threading
import weakref
from typing import Any

from gpulab.backends.protocol import Function, Image, Repeat, Shape

_plans: weakref.WeakSet[Plan] = weakref.WeakSet()
_lock = threading.Lock()


def decline(_: tuple[Any, ...]) -> bool:
    return False


class Plan:
    __slots__ = ("__weakref__", "owner", "ready", "repeat", "repeat_checked", "shape")

    def __init__(self, shape: Shape, owner: object) -> None:
        self.shape = shape
        self.owner = id(owner)
        self.repeat: Repeat = decline
        self.repeat_checked: Repeat = decline
        self.ready: tuple[Image, str, Function] | None = None
        """The loaded kernel, once the device has accepted the shape."""
        with _lock:
            _plans.add(self)


def forget_plans(owner: object = None) -> None:
    """Send the next launch down the general path, so that the fast path never has to ask if it is stale."""
    with _lock:
        plans = list(_plans)
    for plan in plans:
        if owner is None or plan.owner == id(owner):
            plan.repeat, plan.repeat_checked, plan.ready = decline, decline, None
