"""A child process ends at Stop, however early that comes, and otherwise by itself."""

import _thread
import signal
import subprocess
import sys

import pytest

from gpulab.toolchain.child import Child


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_stop_ends_a_process_that_is_just_starting(monkeypatch):
    started, popen = [], subprocess.Popen

    def start_and_stop(*arguments, **settings):
        started.append(popen(*arguments, **settings))
        _thread.interrupt_main()
        return started[0]

    monkeypatch.setattr(subprocess, "Popen", start_and_stop)
    with pytest.raises(KeyboardInterrupt), Child(["sleep", "5"], print) as child:
        child.finish()
    assert started[0].returncode == -signal.SIGKILL


@pytest.mark.skipif(sys.platform != "linux", reason="needs prctl")
def test_a_process_that_dies_with_its_parent_may_close_its_output_and_go_on():
    code = "import ctypes, os, time; ctypes.CDLL(None).prctl(1, 9); os.closerange(1, 3); time.sleep(0.3); os._exit(7)"
    with Child([sys.executable, "-c", code], print) as child:
        assert child.finish() == 7
