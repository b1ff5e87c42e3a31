"""One call of `tune`: recall, search, the final, and the result."""

from __future__ import annotations

import concurrent.futures
import contextlib
import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from time import perf_counter
from typing import Any

from gpulab.backends import selection
from gpulab.compiler.parallel import BuildPool
from gpulab.display.progress import Progress
from gpulab.display.quantities import counted, duration
from gpulab.errors import CompileError, LaunchError, UnknownNameError, UnsupportedError
from gpulab.launch_config import Shape
from gpulab.runtime.intercept import alone
from gpulab.runtime.kernel import Kernel
from gpulab.toolchain import cache
from gpulab.tools.timing.replayed import naming
from gpulab.tools.tune import racing
from gpulab.tools.tune.building import BuildQueue, QueuedCandidate
from gpulab.tools.tune.judging import Judge
from gpulab.tools.tune.outcome import Ending, conclude
from gpulab.tools.tune.result import Tuning
from gpulab.tools.tune.space import Space
from gpulab.tools.tune.trial import Trial, TrialLog, key_for
from gpulab.tools.tune.variants import Variants

_TICK = 0.05
"""Seconds. A thread that is blocked does not see Stop."""
_FINAL_SECONDS, _FINAL_SHARE, _MOST_FINALS = 2.0, 0.15, 3
_EARLIER = " That was in an earlier call, whose arrays may have held other values."


class Tuner:
    def __init__(
        self, kernel: Kernel, space: object, shape_of: object, values: Sequence[Any], reference: Any, seconds: float
    ) -> None:
        self.start, self.seconds = perf_counter(), seconds
        self.backend, self.space, self.values, self.reference = selection.current(), Space(space), values, reference
        self.variants = Variants(kernel, self.space, shape_of, values)
        self.judge = Judge(self.backend, values, reference)
        compared = list(reference) if isinstance(reference, Mapping) else reference is None
        self.key = key_for(kernel, self.space, values, compared, self.backend)
        self.log, self.progress = TrialLog(), Progress(f"Tuning {kernel._name}")
        self.leaders: dict[int, QueuedCandidate] = {}
        """Their builds are held for the final."""
        self.has_fitted = False
        """Whether any candidate has accepted the arguments."""

    def run(self) -> Tuning:
        varied = [self.space.values[name] for name in (*self.variants.in_source, *self.variants.in_template)]
        ending = Ending.REMEMBERED
        with BuildPool(self.variants.contents.needs(), math.prod(map(len, varied))) as pool, self.progress:
            self.queue = BuildQueue(self.variants, pool)
            try:
                self._recall()
                if self.log.budget < self.seconds:
                    ending = Ending.SEARCHED
                    self._search()
                    self._run_finals()
                    self.log.budget = math.inf if len(self.log.trials) == self.space.size else self.seconds
            except KeyboardInterrupt:
                if not self.log.ranking():
                    raise
                ending = Ending.STOPPED
            finally:
                if self.key and self.log.ranking() and ending is not Ending.REMEMBERED:
                    self.log.store(self.key)
        return conclude(self.variants, self.log, self.judge, ending, perf_counter() - self.start)

    def _shape(self, point: int) -> tuple[str, Shape | LaunchError | None]:
        """With its text, for the log."""
        choice = self.space.choice(point)
        with naming(choice):
            make = self.variants.shape(choice)
        try:
            shape: Shape | LaunchError | None = make() if make else None
        except LaunchError as error:
            shape = error.with_traceback(None)
        return str(shape), shape

    def _recall(self) -> None:
        """Take over an earlier call's trials, if its winner is right on these arguments too."""
        log = TrialLog.fetch(self.key) if self.key else TrialLog()
        if not (ranking := log.ranking()) or any(self._shape(at)[0] != each.shape for at, each in log.trials.items()):
            return
        first = next(point for point in log.trials if point in ranking)
        for candidate in [self._queued(point) for point in dict.fromkeys([first, ranking[0]])]:
            self._wait_for(candidate)
            launch, trial = self.queue.launch(candidate)[0], Trial("")
            try:
                launch._launcher.choose(self.values)
            except LaunchError:
                return
            self.judge.try_out(launch, str(self.space.choice(candidate.point)), trial, None)
            if trial.reason:
                self.judge = Judge(self.backend, self.values, self.reference)
                return
        for trial in log.trials.values():
            if trial.reason and trial.reason.startswith(("differs", "faults")):
                trial.reason = trial.reason.removesuffix(_EARLIER) + _EARLIER
        self.log, self.has_fitted = log, True

    def _queued(self, point: int) -> QueuedCandidate:
        """One that has been timed."""
        shape = self._shape(point)[1]
        assert isinstance(shape, Shape)
        return self.leaders.get(point) or self.queue.add(point, shape)

    def _wait_for(self, *candidates: QueuedCandidate) -> None:
        while any(each.unfinished for each in candidates):
            self._wait(candidates)

    def _wait(self, candidates: Sequence[QueuedCandidate]) -> None:
        self._show_progress()
        futures = [future for each in candidates for future in each.unfinished]
        concurrent.futures.wait(futures, _TICK, concurrent.futures.FIRST_COMPLETED)

    def _show_progress(self) -> None:
        if perf_counter() >= self.progress.due:
            tried, detail = len(self.log.trials), ""
            for point in self.log.ranking()[:1]:
                detail = f", best so far {duration(self.log.trials[point].median)} with {self.space.choice(point)}"
            fraction = max(tried / self.space.size, (perf_counter() - self.start) / self.seconds)
            self.progress.show(fraction, f"{tried:,} of {counted(self.space.size, 'candidate')}{detail}")

    def _is_out_of_time(self) -> bool:
        """Never before there is a result."""
        reserve = 0 if self.backend.is_simulated else min(_FINAL_SECONDS, _FINAL_SHARE * self.seconds)
        return perf_counter() - self.start > self.seconds - reserve and bool(self.log.ranking())

    def _search(self) -> None:
        """The next candidates are built while this one runs."""
        taken = set(self.log.trials)
        points = self.space.in_order(taken)
        if self.seconds < math.inf:
            points = self.space.most_promising(taken, self.log.ranking)
        waiting: list[QueuedCandidate] = []
        while not self._is_out_of_time():
            self._show_progress()
            if len(waiting) < 2 * self.queue.pool.size and (point := next(points, None)) is not None:
                taken.add(point)
                waiting += self._begin(point)
            elif not waiting:
                return
            # The first to pass is the one that the others are compared with, so until then they keep their order.
            elif ready := [each for each in waiting[: None if self.judge.patience else 1] if not each.unfinished]:
                waiting.remove(ready[0])
                self._try(ready[0])
            else:
                self._wait(waiting)

    def _begin(self, point: int) -> Iterator[QueuedCandidate]:
        text, shape = self._shape(point)
        if not isinstance(shape, Shape):
            self.log.trials[point] = Trial(text, f"does not fit: {shape}" if shape else None)
            return
        try:
            yield self.queue.add(point, shape)
        except CompileError as error:
            self.log.trials[point] = Trial(text, f"does not compile: {error}")

    def _try(self, candidate: QueuedCandidate) -> None:
        choice, trial = self.space.choice(candidate.point), Trial(str(candidate.shape))
        try:
            launch, fingerprints = self.queue.launch(candidate)
            symbol = launch._launcher.choose(self.values)[0].entry.symbol
        except (CompileError, UnsupportedError, UnknownNameError) as error:
            trial.reason = f"does not compile: {error}"
        except LaunchError as error:
            # Only a type among the values can make arguments right for one candidate and wrong for all before it.
            if not (self.has_fitted or any(isinstance(value, str) for value in choice.values())):
                raise
            trial.reason = f"does not take the arguments: {error}"
        else:
            self.has_fitted, trial.identity = True, cache.key(fingerprints[symbol], candidate.shape)
            trial.same_as = next((at for at, old in self.log.trials.items() if old.identity == trial.identity), None)
            if trial.same_as is None:
                self.judge.try_out(launch, str(choice), trial, self.log)
        self.log.trials[candidate.point] = trial
        self.log.reject_races()
        held = self.leaders | {candidate.point: candidate}
        self.leaders = {point: held[point] for point in racing.finalists(self.log) if point in held}

    def _run_finals(self) -> None:
        """Longer timing can show the leaders to be slower than one that had few samples, which then gets its turn."""
        for _ in range(0 if self.backend.is_simulated or not self.log.ranking() else _MOST_FINALS):
            candidates = [self._queued(point) for point in racing.finalists(self.log)]
            self._wait_for(*candidates)
            launchers = {each.point: self.queue.launch(each)[0]._launcher for each in candidates}
            calls = {point: functools.partial(each.run, self.values, False) for point, each in launchers.items()}
            seconds = min(_FINAL_SECONDS, max(self.start + self.seconds - perf_counter(), _TICK))
            with contextlib.redirect_stdout(None):
                timed = alone(functools.partial(racing.run_final, calls, self.backend, seconds, self.progress))
            for point, samples in timed.items():
                self.log.trials[point] = replace(self.log.trials[point], samples=samples, is_final=True)
            if self.log.trials[self.log.ranking()[0]].is_final or perf_counter() - self.start > self.seconds:
                return
