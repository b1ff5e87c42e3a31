"""Runs a child process with no shell, passing its output on as it comes. Stop ends it, and whatever it started."""

import codecs
import contextlib
import os
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, Self

TICK = 0.05
"""A thread that is blocked does not see a signal that another thread took, so nothing here waits for longer."""


class Child:
    """Both output streams go to `show`, in order. Leaving the context with an error ends the process."""

    def __init__(self, command: Sequence[str], show: Callable[[str], object], **settings: Any) -> None:
        """`settings` are Popen's."""
        settings = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT} | settings
        self._show, self._is_open = show, True
        self._texts: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        started: Future[subprocess.Popen[bytes]] = Future()
        try:
            threading.Thread(target=_start, args=(command, settings, started, self._texts), daemon=True).start()
            self.process = started.result()
        except KeyboardInterrupt:
            if not (started.cancel() or started.exception()):
                _end(started.result())
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if error:
            _end(self.process)

    def pass_output(self, patience: float = 0) -> bool:
        """Show the next piece, and say whether there was one."""
        try:
            text = self._texts.get(timeout=patience)
        except queue.Empty:
            return False
        self._is_open = text is not None
        if text:
            self._show(text)
        return True

    def finish(self) -> int:
        """Return the exit status, which is negative for a signal."""
        while self._is_open:
            if not self.pass_output(TICK) and self.process.poll() is not None:
                _kill(self.process)  # Something that it started holds the pipe open.
        while True:
            with contextlib.suppress(subprocess.TimeoutExpired):
                return int(self.process.wait(TICK))


def _start(
    command: Sequence[str],
    settings: dict[str, Any],
    started: Future[subprocess.Popen[bytes]],
    texts: queue.SimpleQueue[str | None],
) -> None:
    """On the reading thread, since Stop inside Popen would lose a process that is already running."""
    if not started.set_running_or_notify_cancel():
        return
    try:
        process = subprocess.Popen(command, start_new_session=True, **settings)
    except Exception as error:
        started.set_exception(error)
    else:
        started.set_result(process)
        _read(process.stdout, texts)
        process.wait()  # Programs ask for PR_SET_PDEATHSIG, which is sent when this thread ends.


def _read(pipe: Any, texts: queue.SimpleQueue[str | None]) -> None:
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    with pipe:
        while data := pipe.read1():
            texts.put(decoder.decode(data))
    texts.put(decoder.decode(b"", final=True))
    texts.put(None)


def _end(child: subprocess.Popen[bytes]) -> None:
    _kill(child)
    child.wait()


def _kill(child: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(OSError):
        if sys.platform == "win32":
            child.kill()
        else:
            os.killpg(child.pid, signal.SIGKILL)
