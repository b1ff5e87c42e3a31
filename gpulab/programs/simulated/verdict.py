"""What is said when a simulated program has ended: its error, if any, and the notes."""

from gpulab.display.report import Note
from gpulab.errors import GpuLabError, LaunchError
from gpulab.fault_messages import count_of
from gpulab.programs.endings import describe_exit
from gpulab.programs.simulated.runtime import Runtime

_MOST_FAILURES = _MOST_LEAKS = 5
_MOST_NOTES = 8
_LONG_SECONDS = 5
_REPEATED = "Launches that were repeated on the same data were not simulated again. Host timers leave them out."
_LOST_OUTPUT = (
    "The program ended without waiting for a kernel that prints, so on its own a GPU may show nothing. "
    "Call cudaDeviceSynchronize() before the end."
)


def conclude(runtime: Runtime, error: GpuLabError | None, status: int) -> tuple[GpuLabError | None, list[Note]]:
    """`error` is what ended the program early. The first failed call is often the cause of whatever followed."""
    failures, error = list(runtime.failures.values()), error or runtime.fault
    ignored = [each for each in failures if not each.is_seen]
    if not error and (failure := (runtime.latest_failure if status else None) or next(iter(ignored), None)):
        failures.remove(failure)
        kind, check = GpuLabError, "Test the code that each call returns."
        if failure.refusal.of_launch:
            kind, check = LaunchError, "Call cudaGetLastError() after each launch."
        error = kind(f"{failure}\n{describe_exit(status) if status else f'The program did not check. {check}'}")
    elif not error and status:
        error = GpuLabError(describe_exit(status))
    notes = [Note(str(failure), warning=True) for failure in failures[:_MOST_FAILURES]]
    remarks = [
        *list(runtime.notes)[:_MOST_NOTES],
        _slowest(runtime),
        _REPEATED if runtime.repeats.saved_seconds else "",
    ]
    if not error:
        remarks += [_LOST_OUTPUT if runtime.printed else "", _leaks(runtime)]
    return error, [*notes, *(Note(remark) for remark in remarks if remark)]


def _slowest(runtime: Runtime) -> str:
    if sum(runtime.seconds.values()) < _LONG_SECONDS:
        return ""
    return f"Simulating took {runtime.describe_time()}. A smaller size or fewer rounds will run sooner."


def _leaks(runtime: Runtime) -> str:
    if not (blocks := list(runtime.memory.live.values())):
        return ""
    names = list(dict.fromkeys(block.name for block in blocks))
    listed = ", ".join(names[:_MOST_LEAKS]) + (", and others" if len(names) > _MOST_LEAKS else "")
    return f"Never freed: {listed}. That is {runtime.memory.used:,} bytes in {count_of(len(blocks), 'allocation')}."
