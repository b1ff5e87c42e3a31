"""What is remembered between launches of one kernel with one block and stream, and often any grid."""

from __future__ import annotations

import threading
import weakref
from typing import Any

from gpulab.backends.protocol import FastPath, Image, LoadedKernel
from gpulab.launch_config import Shape

_caches: weakref.WeakSet[LaunchCache] = weakref.WeakSet()
_lock = threading.Lock()
_MOST_OLDER = 6


def decline(_: tuple[Any, ...], shape: Shape) -> bool:
    return False


class LaunchCache:
    __slots__ = ("__weakref__", "fast", "fast_checked", "older", "owner", "ready")

    def __init__(self, owner: object) -> None:
        self.owner = id(owner)
        self.fast: FastPath = decline
        self.fast_checked: FastPath = decline
        self.older: tuple[tuple[bool, FastPath], ...] = ()
        """Fast paths for other kinds of arguments, each after whether it is checked."""
        self.ready: tuple[Image, str, LoadedKernel] | None = None
        """The loaded kernel, once the device has accepted the shape."""
        with _lock:
            _caches.add(self)

    def add(self, check: bool, fast: FastPath) -> None:
        if (replaced := self.fast_checked if check else self.fast) is not decline:
            self.older = ((check, replaced), *self.older)[:_MOST_OLDER]
        setattr(self, "fast_checked" if check else "fast", fast)

    def launch_as_before(self, arguments: tuple[Any, ...], shape: Shape, check: bool) -> bool:
        return any(is_checked == check and fast(arguments, shape) for is_checked, fast in self.older)


def clear_launch_caches(owner: object = None) -> None:
    """Send the next launch down the general path, so that the fast path never has to ask if it is stale."""
    with _lock:
        launch_caches = list(_caches)
    for cache in launch_caches:
        if owner is None or cache.owner == id(owner):
            cache.fast, cache.fast_checked, cache.older, cache.ready = decline, decline, (), None
