"""What a launch has to say besides its result, said in the same way on every back end."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time
import warnings
from collections.abc import Iterator

from gpulab.errors import RaceWarning

SHOWN_BYTES = 200_000
_QUIET_SECONDS = 2
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def show_printed(start: bytes, total: int, note: str = "", exact: bool = True) -> None:
    """Write the start of a kernel's `total` bytes of output to `sys.stdout`, which in a notebook is the cell."""
    shown = start[:SHOWN_BYTES]
    if total > len(shown):
        shown = shown[: shown.rfind(b"\n") + 1] or shown + b"\n"
        whole = f"{total:,}" if exact else f"at least {total:,}"
        note = f"[Output cut: this is the first {len(shown):,} of {whole} bytes. Print from fewer threads.]\n{note}"
    if shown and sys.stdout:
        sys.stdout.write(shown.decode(errors="replace") + note)
        sys.stdout.flush()


@contextlib.contextmanager
def showing_time(name: str) -> Iterator[None]:
    """In a notebook or a terminal, keep a line up to date with how long a slow launch has taken."""
    in_notebook = type(sys.stdout).__module__.startswith("ipykernel")
    if not (in_notebook or (sys.stderr and sys.stderr.isatty())):
        yield
        return
    output, start, ended = sys.stdout if in_notebook else sys.stderr, time.perf_counter(), threading.Event()

    def tick() -> None:
        shown = ""
        while not ended.wait(1 if shown else _QUIET_SECONDS):
            shown = f"{name} has been running for {time.perf_counter() - start:.0f} s"
            print(f"\r{shown}", end="", file=output, flush=True)
        if shown:
            print(
                "\r" + f"{name} ran for {time.perf_counter() - start:.1f} s".ljust(len(shown)), file=output, flush=True
            )

    ticker = threading.Thread(target=tick, daemon=True)
    try:
        ticker.start()
        yield
    finally:
        ended.set()
        if ticker.is_alive():
            ticker.join()


def warn_of_race(message: str) -> None:
    warn_at_caller(message, RaceWarning)


def warn_at_caller(message: str, category: type[Warning]) -> None:
    """Warn at the user's line. With no registry, Python does not hide it when that line runs again."""
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    place = frame.f_code.co_filename, frame.f_lineno, frame.f_globals.get("__name__", "<string>")
    del frame  # It holds the user's arrays, and the warning may be raised as an error.
    warnings.warn_explicit(message, category, *place)
