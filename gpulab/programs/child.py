"""Runs a child process with no shell, passing its output on as it comes. Stop ends it, and whatever it started."""

from __future__ import annotations

import codecs
import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence


def run_child(
    command: Sequence[str], show: Callable[[str], object], environment: Mapping[str, str] | None = None
) -> int:
    """Return the exit status, which is negative for a signal. Both output streams go to `show`, in order."""
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, env=environment, start_new_session=True, **pipes) as child:  # type: ignore[call-overload]
        try:
            while data := child.stdout.read1():
                show(decoder.decode(data))
            show(decoder.decode(b"", final=True))
            return int(child.wait())
        except BaseException:
            with contextlib.suppress(OSError):
                child.kill() if sys.platform == "win32" else os.killpg(child.pid, signal.SIGKILL)
            child.wait()
            raise
