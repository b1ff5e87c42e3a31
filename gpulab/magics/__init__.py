"""The IPython magics. Each parses its line, calls the Python interface and binds names."""

from typing import Any

from IPython.display import display

from gpulab import exercises
from gpulab.backends import selection
from gpulab.display.report import Note, Report
from gpulab.magics import editor, insight, mistakes, monitor
from gpulab.magics.cufft import CufftMagics
from gpulab.magics.kernels import GpuLabMagics


def register(shell: Any) -> None:
    if before := shell.magics_manager.registry.get(GpuLabMagics.__name__):  # %reload_ext
        shell.events.unregister("pre_run_cell", before.remember_cell)
    magics = GpuLabMagics(shell)
    shell.register_magics(magics, CufftMagics(shell))
    insight.register(shell)
    editor.register(shell)
    shell.events.register("pre_run_cell", magics.remember_cell)
    monitor.register(shell)
    mistakes.register(shell)
    exercises.show = display
    selection.announce = lambda notice: display(Report("No GPU", parts=[Note(notice)]))
