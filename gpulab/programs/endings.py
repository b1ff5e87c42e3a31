"""How a program's end reads."""

import signal
from collections.abc import Callable, Sequence

from gpulab.display.report import Note, Report
from gpulab.errors import GpuLabError
from gpulab.programs.lines import HostLine
from gpulab.programs.output import ProgramOutput

_SIGNALS = {
    "SIGSEGV": "Host code used a bad pointer. Is it one from cudaMalloc, or is a large array on the stack?",
    "SIGABRT": "An assert failed or an exception was not caught; see its output.",
    "SIGFPE": "Host code divided an integer by zero.",
    "SIGKILL": "The system may have run out of memory.",
}


def _crash(name: str) -> tuple[str, str]:
    """A headline and advice, for a signal."""
    return f"The program crashed with {name}", _SIGNALS.get(name, "")


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"The program exited with status {status}."
    has_name = -status in signal.valid_signals() and -status < 32
    return ". ".join(_crash(signal.Signals(-status).name if has_name else f"signal {-status}")).strip()


def describe_crash(number: int, address: int, place: HostLine) -> str:
    """For a signal that the program has reported itself."""
    headline, advice = _crash(signal.Signals(number).name)
    if not address and "argv" in place.quoted:
        advice = 'Does it need an argument? Give those as in --args "1024".'
    return place.tell(headline, advice) if place.line else f"{headline}. {advice}"


def show_end(
    output: ProgramOutput,
    profiles: Sequence[object],
    notes: Sequence[Note],
    error: GpuLabError | None,
    show: Callable[[object], object],
) -> None:
    if profiles or notes or error:
        output.end_line()
    for profile in profiles:
        show(profile)
    if notes:
        show(Report("main()", "ended", notes))
    if error:
        raise error
