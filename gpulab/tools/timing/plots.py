"""Figures of timings. Importing this loads matplotlib."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from gpulab.display.figure import WIDEST, Plot
from gpulab.display.quantities import duration, rate
from gpulab.display.theme import GREY, PALETTE
from gpulab.tools.timing.result import Timing

_TERA = 1e12


def draw(timings: Sequence[Timing], first: Callable[[Axes, Sequence[Timing]], None]) -> Plot:
    setting = timings[0]._setting
    has_roof = bool(setting.peak_bandwidth and setting.peak_flops and (setting.bytes or setting.flops))
    figure = Plot(9 if has_roof else WIDEST, max(2.9, 0.26 * len(timings) + 0.8))
    first(axes := figure.panel(1, 1 + has_roof, 1), timings)
    if setting.simulated:
        axes.set_title("The simulator's time on the CPU, not GPU time", color=GREY, fontsize=10)
    if has_roof:
        _roofline(figure.panel(1, 2, 2), timings)
    return figure


def _unit(timings: Sequence[Timing]) -> tuple[float, str]:
    name = duration(max(timing.median for timing in timings)).split()[1]
    return {"s": 1, "ms": 1e-3, "µs": 1e-6}[name], name


def samples(axes: Axes, timings: Sequence[Timing]) -> None:
    (unit, name), timing = _unit(timings), timings[0]
    axes.plot(np.arange(len(timing.samples)) + 1, np.divide(timing.samples, unit), ".", markersize=4)
    axes.axhline(timing.median / unit, color=PALETTE[1], linewidth=1)
    axes.set(xlabel="Sample, and the median", ylabel=f"Time ({name})", ylim=(0, 1.2 * max(timing.samples) / unit or 1))
    axes.locator_params(axis="x", integer=True)


def medians(axes: Axes, timings: Sequence[Timing]) -> None:
    unit, name = _unit(timings)
    low, middle, high = np.transpose([np.percentile(timing.samples, [25, 50, 75]) for timing in timings]) / unit
    rows = np.arange(len(timings))
    axes.barh(rows, middle, 0.65, xerr=[middle - low, high - middle], color=PALETTE, ecolor=GREY)
    for row, timing in enumerate(timings):
        axes.annotate(f"  {duration(timing.median)}", (high[row], row), color=GREY, fontsize=10, va="center")
    axes.set_yticks(rows, [timing._name for timing in timings], parse_math=False)
    axes.set(xlabel=f"Median time ({name})", xlim=(0, 1.35 * high.max() or 1), ylim=(len(timings) - 0.5, -0.5))


def _roofline(axes: Axes, timings: Sequence[Timing]) -> None:
    """With only one of `bytes` and `flops`, a kernel is somewhere on a line."""
    setting = timings[0]._setting
    assert setting.peak_bandwidth and setting.peak_flops
    slope, top = setting.peak_bandwidth / _TERA, setting.peak_flops / _TERA
    ridge, intensity = top / slope, setting.flops / setting.bytes if setting.flops and setting.bytes else None
    left, right = min(ridge / 200, (intensity or ridge) / 3), max(ridge * 12, (intensity or ridge) * 3)
    axes.loglog([left, ridge, right], [slope * left, top, top], color=GREY, linewidth=2)
    for timing, colour in zip(timings, itertools.cycle(PALETTE)):
        if timing.flops and timing.bandwidth and intensity:
            axes.plot(intensity, timing.flops / _TERA, "o", color=colour, zorder=3)
        elif timing.flops:
            axes.plot([left, right], [timing.flops / _TERA] * 2, "--", color=colour)
        elif timing.bandwidth:
            axes.plot([left, ridge], np.multiply([left, ridge], timing.bandwidth / _TERA), "--", color=colour)
    memory, arithmetic = rate(setting.peak_bandwidth, "B/s"), rate(setting.peak_flops, "FLOP/s")
    along: dict[str, Any] = {"rotation": np.degrees(np.arctan(slope * 4 / 3)), "transform_rotates_text": True}
    axes.text(3 * left, 4 * left * slope, f"memory: {memory}", color=GREY, size=9, rotation_mode="anchor", **along)
    axes.text(ridge, 1.25 * top, f"float32: {arithmetic}", color=GREY, size=9)
    axes.set(xlabel="FLOP for each byte", ylabel="TFLOP/s", xlim=(left, right))
    axes.set_ylim(top=max(axes.get_ylim()[1], 3 * top))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axis.set_minor_formatter(NullFormatter())
