"""Which back end is current: `use`, and `GPULAB_BACKEND` before its first call."""

from __future__ import annotations

import operator
import os
import threading
from typing import Any

from gpulab.backends.arrays import ArrayView
from gpulab.backends.gpu.probe import probe
from gpulab.backends.protocol import Backend
from gpulab.errors import BackendError

_lock = threading.RLock()
_devices: dict[int, Backend] = {}
_current: Backend | None = None


def _parse(choice: Any, origin: str) -> str | int:
    if isinstance(choice, str):
        word = choice.strip().lower()
        if word in ("auto", "gpu", "sim"):
            return word
        if word.isdecimal():
            return int(word)
    elif hasattr(choice, "__index__") and not isinstance(choice, bool):
        return operator.index(choice)
    raise BackendError(f'{origin} is {choice!r}. It must be "auto", "gpu", "sim" or a device number.')


def _open(choice: str | int) -> Backend:
    if choice == "sim":
        raise BackendError('This version of gpulab has no simulator. Use "auto", "gpu" or a device number.')
    finding = probe()
    if finding.problem:
        raise BackendError(finding.problem)
    from gpulab.backends.gpu.device import Device, default_ordinal

    ordinal = default_ordinal() if isinstance(choice, str) else choice
    if not 0 <= ordinal < finding.device_count:
        raise BackendError(f"There is no GPU {ordinal}: the devices are numbered 0 to {finding.device_count - 1}.")
    if ordinal not in _devices:
        _devices[ordinal] = Device(ordinal)
    return _devices[ordinal]


def select(choice: object) -> None:
    """Make a back end current. If that fails, the one before stays."""
    global _current
    with _lock:
        parsed = _parse(choice, "The back end")
        _current = None if parsed == "auto" and not probe().has_gpu else _open(parsed)
        if _current:
            _current.make_current()


def current() -> Backend:
    """The back end to launch on, or a BackendError that says why there is none."""
    global _current
    if _current is None:
        with _lock:
            if _current is None:
                _current = _open(_parse(os.environ.get("GPULAB_BACKEND") or "auto", "GPULAB_BACKEND"))
                _current.make_current()
    return _current


def available() -> Backend | None:
    """The current back end, for work that can go on without one."""
    try:
        return current()
    except BackendError:
        return None


def holding(array: ArrayView) -> Backend:
    """The back end in whose memory a device array lies."""
    with _lock:
        return current() if array.device is None else _open(array.device)
