"""Device time of a launch or of any callable: checked once, warmed up, then sampled until the median is steady."""

import contextlib
import functools
import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gpulab.backends import selection
from gpulab.backends.protocol import Backend
from gpulab.display.progress import Progress
from gpulab.errors import LaunchError, trims_frames
from gpulab.runtime import intercept
from gpulab.runtime.intercept import Turn, alone
from gpulab.runtime.launcher import Launcher
from gpulab.tools.replay import Replay
from gpulab.tools.timing.result import Comparison, Setting, Timing
from gpulab.tools.timing.sampling import Sampler, take_samples

_BUDGET = 2.0
"""Seconds for each candidate."""


class _Candidate(Sampler):
    def __init__(self, turn: Turn, backend: Backend, work: Callable[[], object], cold: bool, delivers: bool) -> None:
        stopwatch = backend.stopwatch(cold)
        self.replay = Replay(backend, stopwatch, delivers)
        self._first_call = functools.partial(turn.intercepting, self.replay.check, work)
        super().__init__(stopwatch, functools.partial(turn.intercepting, self.replay.relaunch, work))

    def check(self) -> None:
        self._first_call()
        self.replay.rewind()

    def sample(self, among_others: bool) -> None:
        """Memory is put back afterwards for the others' sake, and beforehand in case they wrote it."""
        if among_others:
            self.replay.rewind()
        super().sample(among_others)
        self.replay.refuse_if_unfinished()
        self.replay.rewind()


def _measure(
    works: Mapping[Any, Callable[[], object]], bytes: object, flops: object, cold: bool, delivers: bool, turn: Turn
) -> dict[Any, Timing]:
    backend = selection.current()
    device = None if backend.is_simulated else selection.specification(backend)
    peaks = (device.peak_bandwidth, device.peak_flops) if device else (None, None)
    amounts = _amount("bytes", bytes), _amount("flops", flops)
    setting = Setting(backend.name, backend.description, backend.is_simulated, bool(cold), *amounts, *peaks)
    candidates = {label: _Candidate(turn, backend, work, cold, delivers) for label, work in works.items()}
    with contextlib.ExitStack() as stack:
        for candidate in candidates.values():
            stack.enter_context(candidate.replay)
            candidate.check()
        turns = list(candidates.values())
        stack.callback(turns.clear)  # Closures hold the list, and clearing a frame leaves its closure.
        take_samples(turns, backend.is_simulated, _BUDGET, stack.enter_context(Progress("Timing")))
    return {
        label: Timing(tuple(candidate.samples), str(label), setting, candidate.stopwatch.includes_host)
        for label, candidate in candidates.items()
    }


def _amount(name: str, value: object) -> float | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 < float(value) < math.inf:
        example = "x.nbytes + y.nbytes" if name == "bytes" else "2 * n**3"
        shown = repr(value) if isinstance(value, numbers.Real | str) else f"a {type(value).__name__}"
        raise LaunchError(f"{name} must be a number above 0, for one call, such as {example}. It is {shown}.")
    return float(value)


def _callable(work: object, what: str) -> Callable[[], object]:
    if not callable(work):
        raise LaunchError(
            f"{what} must be something to call, and is {'None' if work is None else f'a {type(work).__name__}'}. "
            "Write lambda: f(x), or kernel[grid, block].bind(x), so that the call is made while it is timed."
        )
    return work


@trims_frames
def time(
    callable: Callable[[], object], bytes: float | None = None, flops: float | None = None, cold: bool = True
) -> Timing:
    """The device time of whatever `callable()` gives the GPU: gpulab's launches, and CuPy's or PyTorch's work.

    `bytes` and `flops` say how much one call moves and computes, for rates and a roofline. `cold=False` leaves the
    L2 cache as it is between samples. What gpulab's launches write is put back; what other libraries write is not.
    """
    name = getattr(callable, "__name__", "<")
    return time_named("Device time" if name.startswith("<") else name, callable, bytes, flops, cold)


@trims_frames
def time_named(name: str, work: object, bytes: object, flops: object, cold: bool) -> Timing:
    return alone(functools.partial(_measure, {name: _callable(work, "What is timed")}, bytes, flops, cold, True))[name]


def time_launch(launcher: Launcher, values: Sequence[Any], bytes: object, flops: object, cold: bool) -> Timing:
    name = launcher.choose(values)[0].entry.name
    # Nothing else runs, so its stream does not matter.
    plain = type(launcher)(launcher.kernel, launcher.cache, launcher.shape, None)
    works = {name: functools.partial(plain.run, values, False)}
    return alone(functools.partial(_measure, works, bytes, flops, cold, False))[name]


def time_for_tuning(launcher: Launcher, values: Sequence[Any]) -> float:
    """A launch's median. Code that is being timed may need this on its first call, and has the device already."""
    if not ((turn := intercept.turn) and turn.is_this_threads()):
        return time_launch(launcher, values, None, None, True).median
    handler = turn.handler
    try:
        return _measure({"": functools.partial(launcher.run, values, False)}, None, None, True, False, turn)[""].median
    finally:
        turn.handler = handler


@trims_frames
def compare(
    candidates: Mapping[Any, Callable[[], object]],
    bytes: float | None = None,
    flops: float | None = None,
    cold: bool = True,
) -> Comparison:
    """Time several callables as `time` does, taking turns. The result maps each label to its `Timing`."""
    if not isinstance(candidates, Mapping) or not candidates:
        raise LaunchError('compare takes a dict of labels and callables, such as {"mine": f, "cuBLAS": lambda: a @ b}.')
    works = {label: _callable(work, f"The candidate {label!r}") for label, work in candidates.items()}
    return Comparison(alone(functools.partial(_measure, works, bytes, flops, cold, True)))
