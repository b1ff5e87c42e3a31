"""Draws reduced spectra in decibels, and lists their peaks."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import EngFormatter, NullFormatter, StrMethodFormatter
from numpy.typing import NDArray

from gpulab.display.figure import Plot, style
from gpulab.display.report import Note, Part, Table
from gpulab.display.theme import GREY, RED, WHITE
from gpulab.fft.spectrum import Peak, Scale, Spectrum

_LINE_RANGE, _IMAGE_RANGE = 140, 100
"""How many decibels below the peak are shown."""
_LEGEND_ROW = 0.22  # Inches
_NEGATIVE = (
    "This result has negative values, and the plot shows their size, so a deep dip looks like a peak. "
    'The plot takes the logarithm itself: for a power, give it store="norm(v)".'
)


def _factor(spectrum: Spectrum) -> int:
    """A real result is taken for a power."""
    return 20 if spectrum.has_amplitudes else 10


def decibels(spectrum: Spectrum, span: float) -> NDArray[Any]:
    with np.errstate(all="ignore"):
        levels = np.ma.masked_invalid(
            _factor(spectrum) * np.log10(np.maximum(spectrum.levels, 1e-300, dtype=np.float64))
        )
    top = levels.max() if levels.count() and spectrum.levels.any() else 0.0
    floored: NDArray[Any] = np.ma.maximum(levels, top - span)
    return floored


def draw(spectra: Sequence[Spectrum], rate: float | None) -> list[Plot]:
    """The calls of one plan: lines share a plot, and each image has its own."""
    return [_image(spectrum, rate) for spectrum in spectra] if spectra[0].is_image else [_lines(spectra, rate)]


def show(spectra: Sequence[Spectrum], rate: float | None) -> list[Part]:
    """The plots, each with the table of its peaks."""
    groups = [[spectrum] for spectrum in spectra] if spectra[0].is_image else [spectra]
    parts: list[Part] = []
    for plot, group in zip(draw(spectra, rate), groups, strict=True):
        parts += [plot.picture("The spectrum's strongest peaks:"), _table(group, rate)]
        if any(each.has_negatives for each in group):
            parts.append(Note(_NEGATIVE, warning=True))
        for spectrum in (each for each in group if not each.peaks):
            parts.append(Note("Some values are not finite." if spectrum.levels.any() else "It is all zeros."))
    return parts


def _numbered(spectra: Sequence[Spectrum]) -> list[tuple[int, int, Peak]]:
    """Each peak after its number and its call's."""
    peaks = ((call, peak) for call, spectrum in enumerate(spectra, 1) for peak in spectrum.peaks)
    return [(number, call, peak) for number, (call, peak) in enumerate(peaks, 1)]


def _table(spectra: Sequence[Spectrum], rate: float | None) -> Table:
    def frequency(cycles: float, scale: Scale) -> str:
        """To about a tenth of the narrowest point."""
        narrowest = np.diff(scale.edges).min() if scale.edges.size > 1 else 1
        figures = min(max(math.ceil(math.log10(abs(cycles) / narrowest + 1)) + 1, 4), 6)
        value = float(f"{cycles * (rate or 1):.{figures}g}")
        return str(EngFormatter("Hz")(value)) if rate else f"{value:g}"

    first, numbered, unit = spectra[0], _numbered(spectra), "" if rate else ", cycles a sample"
    columns = {"Peak": [str(number) for number, _, _ in numbered]}
    if spectra[1:]:
        columns["Call"] = [str(call) for _, call, _ in numbered]
    peaks = [peak for _, _, peak in numbered]
    if first.rows.axis is not None:
        columns[f"Axis {first.rows.axis}{unit}"] = [frequency(peak.row, first.rows) for peak in peaks]
    elif first.rows.edges[-1] > 1:
        columns["Signal"] = [f"{peak.row:.0f}" for peak in peaks]
    name = "Frequency" if first.rows.axis is None else f"Axis {first.columns.axis}"
    columns[name + unit] = [frequency(peak.frequency, first.columns) for peak in peaks]
    columns["Level"] = [f"{round(_factor(first) * math.log10(peak.level), 1) + 0:.1f} dB" for peak in peaks]
    columns["Amplitude" if first.has_amplitudes else "Value"] = [f"{peak.level:.3g}" for peak in peaks]
    return Table(list(columns), list(zip(*columns.values(), strict=True)), list(columns)[1:])


def _label(axis: Axis, scale: Scale, rate: float | None, named: bool) -> NDArray[np.float64]:
    """Label an axis of the plot, and return the edges in its units."""
    if scale.axis is None:
        axis.set_label_text("Signal")
        return scale.edges
    axis.set_major_formatter(EngFormatter(sep="") if rate else StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(NullFormatter())
    along = f" along axis {scale.axis}" if named else ""
    axis.set_label_text(f"Frequency{along} ({'Hz' if rate else 'cycles a sample'})")
    return scale.edges * (rate or 1)


def _panel(plot: Plot, spectra: Sequence[Spectrum], rate: float | None) -> Axes:
    axes = plot.panel()
    if any(spectrum.is_logarithmic for spectrum in spectra):
        edges = np.concatenate([spectrum.columns.edges for spectrum in spectra]) * (rate or 1)
        if edges.min() > 0:
            axes.set_xscale("log")
        else:
            axes.set_xscale("symlog", linthresh=10 ** math.ceil(math.log10(2 * abs(edges).min())))
    return axes


def _level_label(spectrum: Spectrum) -> str:
    return "Amplitude (dB; a unit sine is 0)" if spectrum.has_amplitudes else "Power (dB; a value of 1 is 0)"


def _mark(axes: Axes, number: int, place: tuple[float, float], colour: str) -> None:
    """One that lies off a logarithmic axis, at zero, is only listed."""
    if place[0] > 0 or axes.get_xscale() != "log":
        axes.plot(*place, "o", markersize=9, markerfacecolor="none", color=colour, clip_on=False, scalex=False)
        left, here, right = axes.xaxis.get_transform().transform([axes.get_xlim()[0], place[0], axes.get_xlim()[1]])
        side = -1 if here > left + 0.9 * (right - left) else 1
        placing: dict[str, Any] = {
            "xytext": (11 * side, 0),
            "textcoords": "offset points",
            "ha": "center",
            "va": "center",
        }
        axes.annotate(str(number), place, color=colour, fontsize=10, annotation_clip=False, **placing)


def _lines(spectra: Sequence[Spectrum], rate: float | None) -> Plot:
    plot = Plot()
    axes = _panel(plot, spectra, rate)
    for call, spectrum in enumerate(spectra, 1):
        edges = _label(axes.xaxis, spectrum.columns, rate, named=False)
        levels = decibels(spectrum, _LINE_RANGE)
        for row, line in enumerate(levels):
            counts = {f"call {call}": len(spectra), f"signal {row}": len(levels)}
            name = ", ".join(part for part, count in counts.items() if count > 1)
            marker = "." if len(line) <= 64 else ""
            axes.plot((edges[:-1] + edges[1:]) / 2, line, linewidth=0.9, marker=marker, label=name, alpha=0.9)
    axes.set_ylabel(_level_label(spectra[0]))
    axes.margins(x=0.01, y=0.08)
    axes.grid(color=GREY, alpha=0.2, linewidth=0.5)
    if len(axes.lines) > 1:
        plot.legend(loc="outside lower center", ncols=3, frameon=False, labelcolor=GREY, fontsize=10)
        plot.set_figheight(plot.get_figheight() + _LEGEND_ROW * math.ceil(len(axes.lines) / 3))
    for number, _, peak in _numbered(spectra):
        _mark(axes, number, (peak.frequency * (rate or 1), _factor(spectra[0]) * math.log10(peak.level)), RED)
    return plot


def _image(spectrum: Spectrum, rate: float | None) -> Plot:
    named = spectrum.rows.axis is not None
    plot = Plot(5.2, 4) if named else Plot(height=3.6)
    axes = _panel(plot, [spectrum], rate)
    columns, rows = _label(axes.xaxis, spectrum.columns, rate, named), _label(axes.yaxis, spectrum.rows, rate, named)
    mesh = axes.pcolormesh(columns, rows, decibels(spectrum, _IMAGE_RANGE), cmap="magma")
    if named and not spectrum.is_logarithmic:
        axes.set_aspect("equal", anchor="E")
    for number, _, peak in _numbered([spectrum]):
        _mark(axes, number, (peak.frequency * (rate or 1), peak.row * (rate if rate and named else 1)), WHITE)
    axes.set(xlim=columns[[0, -1]], ylim=rows[[0, -1]])
    bar = plot.colorbar(mesh, label=_level_label(spectrum))
    style(bar.ax)
    bar.outline.set_visible(False)
    return plot
