"""The occupancy explorer: sliders or a loaded kernel in, three curves and the limiting resource out."""

import contextlib
import math
from dataclasses import replace
from typing import Any

import ipywidgets
import numpy as np

from gpulab.display.chart import Chart, Line
from gpulab.display.panels import Grid, Heading, page
from gpulab.display.report import Note
from gpulab.errors import GpuLabError
from gpulab.multiprocessor import ARCHITECTURES, MOST_REGISTERS, MOST_THREADS, Demand, Multiprocessor
from gpulab.runtime import registry
from gpulab.tools.occupancy import Curve, Occupancy, occupancy_for
from gpulab.widgets.controls import Updating

_NO_KERNEL = "(set by hand)"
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
        self._kernels: dict[str, Occupancy] = {}
        self._setting = Updating()
        self.kernel = ipywidgets.Dropdown(options=[_NO_KERNEL], description="Kernel", style=_LABEL)
        self.kernel.layout.width = "400px"
        self.arch = ipywidgets.Dropdown(options=list(ARCHITECTURES), description="Architecture")
        self.arch.layout.width, self.arch.style.description_width = "220px", "110px"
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
        """Offer those that are loaded now. One that a cell has rebuilt stays chosen, with its new numbers."""
        kernels: dict[str, Occupancy] = {}
        for module in registry.live():
            with contextlib.suppress(GpuLabError):  # It cannot be built for the current device.
                for name, found in module._contents.kernels.items():
                    label = name if name == module._contents.name else f"{name} in {module._contents.name}"
                    kernels[label] = occupancy_for(found, _DEFAULT.threads, 0)
        if kernels == self._kernels:
            return
        chosen, before, self._kernels = self.kernel.value, self._kernels, kernels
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
                allowed = kernel._threads_allowed
                self.threads.value = min(max(self.threads.value, allowed[0]), allowed[-1])
                self.registers.value = kernel._demand.registers or self.registers.value
                self.shared.max = max(self.shared.max, kernel._demand.shared)
                self.shared.value = kernel._demand.shared
        self._draw()

    @property
    def occupancy(self) -> Occupancy:
        """What the controls stand at."""
        multiprocessor = self._architectures[self.arch.value]
        demand = Demand(self.threads.value, self.registers.value, self.shared.value)
        if kernel := self._kernels.get(self.kernel.value):
            demand = demand._replace(barriers=kernel._demand.barriers)
            return replace(kernel, _multiprocessor=multiprocessor, _demand=demand)
        return Occupancy("", multiprocessor, demand, "gpu")

    def _caveats(self) -> list[str]:
        if not (kernel := self._kernels.get(self.kernel.value)):
            return []
        built, arch = kernel._demand, kernel._multiprocessor.arch
        registers = f"{built.registers} registers" if built.registers else "an unknown number of registers"
        return [
            f"As built for {arch}, {kernel._name} has {registers} and {built.shared:,} bytes of static shared memory."
        ]

    def _draw(self, _: object = None) -> None:
        if self._setting:
            return
        # The slider may stay beyond a smaller architecture's limit, to show that the kernel cannot run there.
        self.shared.max = max(self._architectures[self.arch.value].shared_per_block, self.shared.value)
        occupancy = self.occupancy
        charts = [_chart(curve, 100 * occupancy.fraction) for curve in occupancy._curves()]
        headline = occupancy._headline()
        advice = map(Note, [*occupancy._advice(), *self._caveats()])
        self.result.value = page(
            [Heading(headline[0].upper() + headline[1:]), Grid(charts, width=220), occupancy._resources(), *advice]
        )


def _chart(curve: Curve, percentage: float) -> Chart:
    steps = np.column_stack([np.repeat([0.0, *curve.values], 2)[1:-1], np.repeat(curve.percentages, 2)])
    most = curve.values[-1]
    step = 2 ** round(math.log2(most / 4))
    ticks = [(value, f"{value:.0f}") for value in (*range(0, round(most - step / 2), step), most)]
    line = Line([steps], f"{round(curve.chosen, 1):g}")
    return Chart(curve.title, [line], (0, most), 100, "100%", ticks, marker=(curve.chosen, percentage), height=120)
