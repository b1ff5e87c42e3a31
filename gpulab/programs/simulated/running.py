"""Runs a program with its CUDA calls on the simulator, and says what went wrong in it."""

import contextlib
import json
import tempfile
from collections.abc import Callable, Mapping

from gpulab.programs.channel import start_with_channel
from gpulab.programs.endings import show_end
from gpulab.programs.lines import LineTable
from gpulab.programs.output import ProgramOutput
from gpulab.programs.simulated import verdict
from gpulab.programs.simulated.runtime import Runtime
from gpulab.programs.starting import Invocation
from gpulab.programs.workbench import Executable


def run_simulated(
    executable: Executable, texts: Mapping[str, str], invocation: Invocation, show: Callable[[object], object]
) -> None:
    lines, output = LineTable(json.loads(executable.more[0]), texts), ProgramOutput()
    with (
        tempfile.TemporaryDirectory(prefix="gpulab-", ignore_cleanup_errors=True) as folder,
        start_with_channel(executable.data, folder, invocation, {}, output) as channel,
        contextlib.closing(Runtime(channel, output, lines, texts, folder)) as runtime,
    ):
        runtime.profiles = [] if invocation.profiles else None
        error, status = channel.serve_to_end()
        output.show("".join(runtime.printed))
        error, notes = verdict.conclude(runtime, error, status)
    show_end(output, runtime.profiles or (), notes, error, show)
