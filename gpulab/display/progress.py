"""A one-line progress bar for a notebook or a terminal. It appears only if the work is slow, and leaves nothing."""

from __future__ import annotations

import sys
import time

_QUIET_SECONDS, _INTERVAL = 1.0, 0.2
_CELLS = 24


class Progress:
    def __init__(self, title: str) -> None:
        self.title, self.shown = title, ""
        self.due = time.perf_counter() + _QUIET_SECONDS
        in_notebook = type(sys.stdout).__module__.startswith("ipykernel")
        self.output = sys.stdout if in_notebook else sys.stderr if sys.stderr and sys.stderr.isatty() else None

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *_: object) -> None:
        if self.shown:
            print(f"\r{' ' * len(self.shown)}\r", end="", file=self.output, flush=True)

    def show(self, fraction: float, detail: str) -> None:
        if self.output and time.perf_counter() >= self.due:
            filled = round(_CELLS * min(fraction, 1))
            self.shown = f"{self.title} [{'#' * filled}{'-' * (_CELLS - filled)}] {detail}".ljust(len(self.shown))
            print(f"\r{self.shown}", end="", file=self.output, flush=True)
            self.due = time.perf_counter() + _INTERVAL
