"""One run of a solution, with each of its launches checked."""

from __future__ import annotations

import contextlib
import functools
import re
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from gpulab.backends import selection
from gpulab.errors import BackendError, KernelFault, LaunchError, UnsupportedError
from gpulab.exercises.authorship import Authorship
from gpulab.exercises.constants import ConstantMemory
from gpulab.exercises.failure import CheckFailed
from gpulab.exercises.problem import Case
from gpulab.launch_config import Shape
from gpulab.runtime import registry
from gpulab.runtime.intercept import ReadyLaunch, alone
from gpulab.runtime.launch import Launch, launch_of
from gpulab.runtime.launch_cache import LaunchCache
from gpulab.runtime.launcher import Launcher, NamedKernel
from gpulab.runtime.transfer import to_device, to_host
from gpulab.tools.deadline import OutOfTime, within

if TYPE_CHECKING:
    from gpulab.tools.profile.result import Profile

T = TypeVar("T")


class SolutionRun:
    """With `counts`, each launch is profiled too."""

    def __init__(self, case: Case, seconds: float, counts: bool) -> None:
        self.case, self.seconds, self.counts = case, seconds, counts
        self.results: list[Any] = []
        """The arguments afterwards, on the host."""
        self.shapes: list[Shape] = []
        self.profiles: list[Profile] = []
        self.notes: set[str] = set()
        self.where = ""
        """The launch that a failure is about, if it is about one."""
        self.constants = ConstantMemory(case.constants)

    def _sanitize(self, launch: Launch, values: Sequence[Any]) -> None:
        """The simulator goes first: it finds more, and can end any kernel."""
        try:
            findings = launch.sanitize(*values)
        except UnsupportedError as error:
            if selection.current().is_simulated:
                raise
            self.notes.add(f"Races were not looked for. {error}")
            return
        if findings:
            first = findings[0]
            cause = "race" if first.kind == "race" else "fault"
            raise CheckFailed(first.message, cause, name=first.kind, line=first.lines[-1] if first.lines else None)

    def _limited(self, work: Callable[[], T]) -> T:
        try:
            return within(self.seconds, work)
        except OutOfTime:
            reason = f"It was stopped after {self.seconds:g} s. Does every loop end, for every thread?"
        raise CheckFailed(reason, "timeout")


class KernelRun(SolutionRun):
    """Of a kernel, in the shape that the exercise gives it."""

    def run(self, launch: Launch) -> None:
        self.shapes.append(launch._launcher.shape)
        self.where = f"with grid {launch.grid} and block {launch.block}"
        self.results = values = self.case.arguments()
        try:
            with _as_failures(f"The exercise calls {self.case.describe_call('kernel')}."):
                self.constants.fill(launch._launcher.kernel._contents)
                self.constants.refuse_if_unfilled()
                self._limited(lambda: self._sanitize(launch, values))
                if self.counts:
                    self.profiles.append(self._limited(lambda: launch.profile(*values)))
                self._limited(lambda: launch(*values, check=selection.current().needs_guards))
        finally:
            self.constants.restore()


class FunctionRun(SolutionRun):
    """Of a Python function, which launches what it likes on device arrays."""

    def __init__(self, case: Case, seconds: float, counts: bool) -> None:
        super().__init__(case, seconds, counts)
        self.returned_something = False
        self._failure: CheckFailed | None = None
        self._values = [to_device(value) if isinstance(value, np.ndarray) else value for value in case.arguments()]
        self.authorship = Authorship([self._values[position] for position in case.answered])

    def run(self, solution: Callable[..., Any]) -> None:
        call = functools.partial(self._call, solution)
        try:
            alone(lambda turn: self._limited(lambda: turn.intercepting(self._handle, call)))
        finally:
            self.constants.restore()
        if self.shapes:
            self.constants.refuse_if_unfilled()
        pairs = zip(self.case.slots, self._values, strict=True)
        self.results = [to_host(value) if isinstance(slot.before, np.ndarray) else value for slot, value in pairs]

    def _call(self, solution: Callable[..., Any]) -> None:
        try:
            self.returned_something = solution(*self._values) is not None
        except (BackendError, UnsupportedError):
            raise  # They say nothing about the solution.
        except (Exception, SystemExit) as error:
            self._failure = self._failure or self._describe(error, solution)
        if self._failure:  # Even if the solution has caught it.
            raise self._failure

    def _describe(self, error: BaseException, solution: Callable[..., Any]) -> CheckFailed:
        frames = traceback.extract_tb(error.__traceback__)[1:]
        if isinstance(error, TypeError) and not frames:
            return CheckFailed(f"{error}\nThe exercise calls {self.case.describe_call('solution')}.", "call")
        file = getattr(getattr(solution, "__code__", None), "co_filename", None)
        own = [frame for frame in frames if frame.filename == file]
        place = f"Line {own[-1].lineno} of {own[-1].name}" if own else "The solution"
        kind = type(error).__name__
        return CheckFailed(f"{place} raised {kind}: {error}", "error", name=kind, line=own[-1].lineno if own else None)

    def _handle(self, loaded: ReadyLaunch) -> None:
        if self._failure:
            raise self._failure
        self.shapes.append(shape := loaded.shape)
        name = loaded.found.entry.name
        self.where = f"in launch {len(self.shapes)}, of {name} with grid {shape.grid} and block {shape.block}"
        try:
            with _as_failures():
                self._launch(loaded)
        except CheckFailed as failure:
            self._failure = failure
            raise
        self.where = ""

    def _launch(self, loaded: ReadyLaunch) -> None:
        """The device is held already, so this goes below `Launch`, which would ask for it again."""
        launcher = _launcher_of(loaded)
        values = [argument.value for argument in loaded.arguments if not argument.place]
        self.constants.fill(launcher.kernel._contents)
        self._sanitize(launch_of(launcher), values)
        if self.counts:
            from gpulab.tools.profile.counting import profile

            self.profiles.append(profile(launcher, values))
        self.authorship.watch(loaded, lambda: launcher._launch(loaded, loaded.device_module.backend.needs_guards))


def _launcher_of(loaded: ReadyLaunch) -> Launcher:
    name = loaded.found.entry.name
    for module in registry.live():
        if (contents := module._contents).loaded() is loaded.device_module:
            return Launcher(NamedKernel(contents, name), LaunchCache(contents), loaded.shape, loaded.stream)
    raise UnsupportedError(
        f"{name} is in none of gpulab.modules(), so a check cannot follow it. Compile it with %%cuda or compile_cuda."
    )


@contextlib.contextmanager
def _as_failures(advice: str = "") -> Iterator[None]:
    try:
        yield
    except KernelFault as fault:
        raise CheckFailed(str(fault), "fault", name=fault.kind, line=fault.line) from None
    except LaunchError as error:
        # With advice, the arrays are the exercise's own.
        reason = (
            re.sub(r"Convert it first, .*", "Declare the parameter with that type.", str(error)) if advice else error
        )
        raise CheckFailed(f"{reason}\n{advice}".strip(), "call") from None
