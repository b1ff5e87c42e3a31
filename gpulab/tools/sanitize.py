"""`launch.sanitize`: a dry run with every check, and the list of what it finds."""

from collections.abc import Iterable, Sequence
from typing import Any

from gpulab.backends import selection
from gpulab.display.quantities import counted
from gpulab.display.report import Note, Problem, Report, Reported, Table
from gpulab.runtime.launcher import Launcher
from gpulab.sim.job import Finding, Watch
from gpulab.stored import stored
from gpulab.tools.dry_run import staged

_MOST_SHOWN = 20
_CLEAN = "This launch had no fault, race, divergent barrier, or read of uninitialised memory or registers."


@stored
class Findings(Reported, list[Finding]):
    """A list of what one launch did wrong. Each finding has a `kind`, `lines` and a `message`."""

    def __init__(self, findings: Iterable[Finding], kernel: str, backend: str, notes: Sequence[str] = ()) -> None:
        super().__init__(findings)
        self.backend = backend
        self._kernel = kernel
        self._notes = notes

    def _report(self) -> Report:
        parts: list[Table | Note | Problem] = [Problem(found.kind, found.message) for found in self[:_MOST_SHOWN]]
        if len(self) > _MOST_SHOWN:
            parts.append(Note(f"The list holds {len(self) - _MOST_SHOWN} more."))
        parts += map(Note, self._notes if self else (_CLEAN, *self._notes))
        count = counted(len(self), "finding") if self else "no findings"
        return Report(self._kernel, f"{count}, on the simulator", parts)


def sanitize(launcher: Launcher, values: Sequence[Any]) -> Findings:
    contents, shape, (kernel, arguments) = launcher.kernel._contents, launcher.shape, launcher.choose(values)
    name, simulator = kernel.entry.name, selection.simulator()
    contents.refuse_if_unloaded()
    if 0 in shape.grid:  # forall(0)
        return Findings([], name, simulator.name)
    with staged("sanitize", contents, kernel, shape, arguments) as ready:
        findings, fault = ready.run(Watch.EVERYTHING)
    if fault:
        assert fault.kind
        threads, blocks = ((fault.thread,), (fault.block,)) if fault.thread and fault.block else ((), ())
        findings.append(Finding(fault.kind, (fault.line,) if fault.line else (), str(fault), threads, blocks))
        ready.notes.append("A fault ends the run, so sanitize again once it is fixed.")
    return Findings(findings, name, simulator.name, ready.notes)
