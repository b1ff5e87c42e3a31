"""A device's last minutes as charts, with the cells that ran in them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpulab.backends.specification import Specification
from gpulab.backends.telemetry import Reading, Sample, Unavailable
from gpulab.display.chart import Band, Chart, Line, Points
from gpulab.display.panels import Beside, Grid, Heading, Stack
from gpulab.display.quantities import size
from gpulab.display.report import Note, Part, Table
from gpulab.monitor import readings
from gpulab.monitor.readings import GAUGES, Gauge
from gpulab.monitor.recorder import INTERVAL, WINDOW, CellRun

History: TypeAlias = Sequence[tuple[float, Sample]]
_GAP = 5 * INTERVAL  # A longer wait between samples is drawn as a gap.
_SHORTER_WINDOWS = 30, 60, 120, 180, 240
_USUAL_CELL_ROWS, _NEWEST_CELL_ROWS = 6, 2


def activity(device: Specification, history: History, cells: Sequence[CellRun], is_saved: bool = False) -> list[Part]:
    """The axis grows in steps, so that the first seconds are not a sliver."""
    now, latest = history[-1]
    window = next((length for length in _SHORTER_WINDOWS if now - history[0][0] <= length), WINDOW)

    def weight(cell: CellRun) -> tuple[float, float]:
        return abs(cell.memory_change(device.ordinal, latest.memory_used) or 0), (cell.end or now) - cell.start

    bands = [
        Band(cell.start, cell.end or now, f"[{cell.number}]", f"[{cell.number}] {cell.code}")
        for cell in sorted(cells, key=weight, reverse=True)
        if (cell.end or now) >= now - window
    ]
    moments, samples = np.array([moment for moment, _ in history]), [sample for _, sample in history]
    charts = [_chart(gauge, moments, samples, window, bands) for gauge in GAUGES if readings.is_known(gauge, latest)]
    charts = [replace(chart, is_saved=is_saved) for chart in charts]
    tables = [Stack(parts) for parts in (_cells(device, cells, history), readings.processes(latest)) if parts]
    return [Grid(charts, width=250), *_throttling(history), *readings.caveats(latest), Beside(tables)]


def _runs(moments: NDArray[np.float64], values: list[Reading]) -> list[Points]:
    """The stretches in which there was a reading every time."""
    if Unavailable in set(map(type, values)):
        values = [math.nan if isinstance(value, Unavailable) else value for value in values]
    points = np.column_stack([moments, np.array(values, float)])
    known = np.flatnonzero(~np.isnan(points[:, 1]))
    breaks = np.flatnonzero((np.diff(known) > 1) | (np.diff(moments[known]) > _GAP)) + 1
    return [run for run in np.split(points[known], breaks) if len(run)]


def _round_up(value: float, binary: bool) -> float:
    if binary:
        return 2.0 ** math.ceil(math.log2(value))
    decade = 10.0 ** math.floor(math.log10(value))
    return next(step * decade for step in (1, 2, 3, 4, 5, 6, 8, 10) if step * decade >= value)


def _chart(
    gauge: Gauge, moments: NDArray[np.float64], samples: Sequence[Sample], window: int, bands: Sequence[Band]
) -> Chart:
    now, latest = float(moments[-1]), samples[-1]
    lines: list[Line] = []
    for trace in gauge.traces:
        runs = _runs(moments, list(map(attrgetter(trace.field), samples)))
        lines.append(Line(runs, readings.reading(gauge, trace, latest), trace.colour, filled=not lines))
    highest = float(max(run[:, 1].max() for line in lines for run in line.runs))
    limit = getattr(latest, gauge.limit) if gauge.limit else None
    top = _round_up(max(highest, gauge.least_top), binary=gauge.show is size)
    if limit and not isinstance(limit, Unavailable):
        # Memory zooms in, since a gigabyte would not show on the scale of a whole card.
        top = min(top, limit) if gauge.show is size else max(limit, highest)
    ticks = [(now - window, f"{window // 60} min ago" if window >= 60 else f"{window} s ago"), (now, "now")]
    return Chart(gauge.title, lines, (now - window, now), top, gauge.show(top), ticks, bands)


def _throttling(history: History) -> list[Part]:
    known = [sample.throttles for _, sample in history if not isinstance(sample.throttles, Unavailable)]
    if not known:
        return []
    counts = {reason: sum(reason in reasons for reasons in known) for reason in sorted(set().union(*known))}
    past = " and ".join(f"{reason} for about {count * INTERVAL:.0f} s" for reason, count in counts.items())
    return [
        *readings.throttling(history[-1][1]),
        Note(f"Throttled by {past}." if past else "Not throttled in this time."),
    ]


def _duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:.0f} min"


def _cells(device: Specification, cells: Sequence[CellRun], history: History) -> list[Part]:
    """Every cell that changed the memory, and the newest of the others."""
    now, latest = history[-1]
    changes = [cell.memory_change(device.ordinal, latest.memory_used) for cell in cells]
    newest = range(len(cells) - 1, -1, -1)
    shown = {*newest[:_NEWEST_CELL_ROWS], *(index for index in newest if changes[index])}
    shown.update([index for index in newest if index not in shown][: max(_USUAL_CELL_ROWS - len(shown), 0)])
    rows = []
    for cell, change in ((cells[index], changes[index]) for index in sorted(shown)):
        time = _duration(max((cell.end or now) - cell.start, 0)) + (" so far" if cell.end is None else "")
        amount = f"{'+' if change > 0 else ''}{size(change)}" if change else "no change"
        rows.append([f"[{cell.number}] {cell.code}", time, "unavailable" if change is None else amount])
    table = Table(["Cell", "Time", "Memory"], rows, numeric=["Time", "Memory"])
    return [Heading("Cells", "shaded in the charts, with the change in the device's memory"), table] if rows else []
