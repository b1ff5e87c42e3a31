"""The occupancy explorer: sliders or a loaded kernel in, three curves and the limiting resource out."""

import math
from typing import Any

import ipywidgets
import numpy as np

from gpulab.display.chart import Chart, Line
from gpulab.display.panels import Grid, Heading, page
from gpulab.display.quantities import counted
from gpulab.display.report import Note, Part
from gpulab.multiprocessor import ARCHITECTURES, MOST_REGISTERS, MOST_THREADS, Demand, Multiprocessor
from gpulab.tools.loaded_kernels import KernelNeeds, loaded_kernels
from gpulab.tools.occupancy import Curve, Occupancy, explain_occupancy
from gpulab.widgets.controls import Updating

_NO_KERNEL = "(set by hand)"
_UNKNOWN_SIZE = (
    "{0} uses dynamic shared memory of unknown size, which is not counted. "
    "Add it to the slider, or give it with configure(grid, block, shared=...)."
)
_LABEL = {"description_width": "160px"}
_DEFAULT = Demand(threads=256, registers=32)


def _slider(description: str, value: int, least: int, most: int) -> Any:
    """Its step is 1, because the front end rounds a typed number to the nearest step."""
    layout = {"width": "auto", "max_width": "640px"}
    return ipywidgets.IntSlider(value, least, most, description=description, style=_LABEL, layout=layout)


class Explorer:
    """It keeps the numbers of each kernel and never the kernel, which a cell may want to replace."""

    def __init__(self, multiprocessor: Multiprocessor) -> None:
        self._architectures = dict(ARCHITECTURES)
        self._kernels: dict[str, KernelNeeds] = {}
        self._setting = Updating()
        self.kernel = ipywidgets.Dropdown(options=[_NO_KERNEL], description="Kernel", style=_LABEL)
        self.kernel.layout.width, self.kernel.layout.max_width = "400px", "calc(100% - 4px)"
        self.arch = ipywidgets.Dropdown(options=list(ARCHITECTURES), description="Architecture", style=_LABEL)
        self.arch.layout.width = "280px"
        self.threads = _slider("Threads per block", _DEFAULT.threads, 1, MOST_THREADS)
        self.registers = _slider("Registers per thread", _DEFAULT.registers, 1, MOST_REGISTERS)
        self.shared = _slider("Shared bytes per block", 0, 0, 0)
        self.result = ipywidgets.HTML()
        choices = ipywidgets.HBox([self.kernel, self.arch], layout={"flex_flow": "row wrap"})
        self.widget = ipywidgets.VBox([choices, self.threads, self.registers, self.shared, self.result])
        self.kernel.observe(self._take_kernel, "value")
        for control in (self.arch, self.threads, self.registers, self.shared):
            control.observe(self._draw, "value")
        self.show_device(multiprocessor)

    def show_device(self, multiprocessor: Multiprocessor) -> None:
        with self._setting:
            self._architectures[multiprocessor.arch] = multiprocessor
            self.arch.options = list(self._architectures)
            self.arch.value = multiprocessor.arch
        self._draw()

    def list_kernels(self) -> None:
        """Offer those that are loaded now. One that a cell has rebuilt or launched stays chosen, with new numbers."""
        kernels = loaded_kernels()
        if kernels == self._kernels:
            return
        chosen, before, self._kernels = self.kernel.value, self._kernels, kernels
        if list(kernels) != list(before):
            with self._setting:
                self.kernel.options = [_NO_KERNEL, *kernels]
                self.kernel.value = chosen if chosen in kernels else _NO_KERNEL
        if kernels.get(chosen) != before.get(chosen):
            self._take_kernel()

    def _take_kernel(self, _: object = None) -> None:
        if self._setting:
            return
        with self._setting:
            if kernel := self._kernels.get(self.kernel.value):
                allowed, shared = kernel.threads_allowed, kernel.static_shared + kernel.last_dynamic_shared
                self.threads.value = min(max(kernel.last_threads or self.threads.value, allowed[0]), allowed[-1])
                self.registers.value = kernel.registers or self.registers.value
                self.shared.max = max(self.shared.max, shared)
                self.shared.value = shared
        self._draw()

    @property
    def occupancy(self) -> Occupancy:
        """What the controls stand at."""
        multiprocessor = self._architectures[self.arch.value]
        demand = Demand(self.threads.value, self.registers.value, self.shared.value)
        if kernel := self._kernels.get(self.kernel.value):
            demand = demand._replace(barriers=kernel.barriers)
            return Occupancy(kernel.name, multiprocessor, demand, "gpu", kernel.threads_allowed)
        return Occupancy("", multiprocessor, demand, "gpu")

    def caption(self) -> str:
        """What the controls stand at, in words."""
        name = self.kernel.value if self.kernel.value in self._kernels else "a kernel"
        threads, registers = counted(self.threads.value, "thread"), counted(self.registers.value, "register")
        return f"of {name} on {self.arch.value}, with {threads}, {registers} and {self.shared.value:,} shared bytes"

    def parts(self, is_saved: bool = False) -> list[Part]:
        """All that is below the controls."""
        occupancy, kernel = self.occupancy, self._kernels.get(self.kernel.value)
        headline, curves, resources, advice = explain_occupancy(occupancy)
        warnings = []
        if kernel and kernel.uses_dynamic_shared and not kernel.last_dynamic_shared:
            if self.shared.value <= kernel.static_shared and occupancy.blocks_per_sm:
                headline = f"at most {headline}"
                warnings = [Note(_UNKNOWN_SIZE.format(kernel.name), warning=True)]
        charts = Grid([_chart(curve, 100 * occupancy.fraction, is_saved) for curve in curves], width=220)
        notes = [*advice, *_origins(kernel)] if kernel else advice
        return [Heading(headline[0].upper() + headline[1:]), *warnings, charts, resources, *map(Note, notes)]

    def _draw(self, _: object = None) -> None:
        if self._setting:
            return
        # The slider may stay beyond a smaller architecture's limit, to show that the kernel cannot run there.
        self.shared.max = max(self._architectures[self.arch.value].shared_per_block, self.shared.value)
        self.result.value = page(self.parts())


def _origins(kernel: KernelNeeds) -> list[str]:
    """Where the sliders got their numbers."""
    registers = f"{kernel.registers} registers" if kernel.registers else "an unknown number of registers"
    static = f"{kernel.static_shared:,} bytes of static shared memory"
    notes = [f"As built for {kernel.arch}, {kernel.name} has {registers} and {static}."]
    if kernel.last_threads:
        dynamic = f"{kernel.last_dynamic_shared:,} bytes of" if kernel.last_dynamic_shared else "no"
        notes.append(
            f"It was configured with {counted(kernel.last_threads, 'thread')} and {dynamic} dynamic shared memory."
        )
    elif kernel.uses_dynamic_shared is None:
        notes.append("It has no PTX to tell whether it uses dynamic shared memory. If it does, add that to the slider.")
    return notes


def _chart(curve: Curve, percentage: float, is_saved: bool) -> Chart:
    steps = np.column_stack([np.repeat([0.0, *curve.values], 2)[1:-1], np.repeat(curve.percentages, 2)])
    most = curve.values[-1]
    step = 2 ** round(math.log2(most / 4))
    ticks = [(value, f"{value:.0f}") for value in (*range(0, round(most - step / 2), step), most)]
    line, marker = Line([steps], f"{round(curve.chosen, 1):g}"), (curve.chosen, percentage)
    return Chart(curve.title, [line], (0, most), 100, "100%", ticks, marker=marker, height=120, is_saved=is_saved)
