"""Draws reduced spectra in decibels."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import EngFormatter
from numpy.typing import NDArray

from gpulab.display.figure import Plot, style
from gpulab.display.report import Picture
from gpulab.display.theme import GREY
from gpulab.fft.spectrum import Scale, Spectrum

_LINE_RANGE, _IMAGE_RANGE = 160, 100
"""How many decibels below the peak are shown."""
_LEGEND_ROW = 0.22  # Inches


def decibels(spectrum: Spectrum, span: float) -> NDArray[Any]:
    with np.errstate(all="ignore"):
        levels = np.ma.masked_invalid(20 * np.log10(np.maximum(spectrum.peaks, 1e-300, dtype=np.float64)))
    top = levels.max() if levels.count() and spectrum.peaks.any() else 0.0
    floored: NDArray[Any] = np.ma.maximum(levels, top - span)
    return floored


def _label(axis: Axis, scale: Scale, rate: float | None, named: bool) -> NDArray[np.float64]:
    """Label an axis of the plot, and return the edges in its units."""
    if scale.axis is None:
        axis.set_label_text("Signal")
        return scale.edges
    if rate:
        axis.set_major_formatter(EngFormatter(sep=""))
    along = f" along axis {scale.axis}" if named else ""
    axis.set_label_text(f"Frequency{along} ({'Hz' if rate else 'cycles a sample'})")
    return scale.edges * (rate or 1)


def draw(spectra: Sequence[Spectrum], rate: float | None) -> list[Plot]:
    """The calls of one plan: lines share a plot, and each image has its own."""
    return [_image(spectrum, rate) for spectrum in spectra] if spectra[0].is_image else [_lines(spectra, rate)]


def pictures(spectra: Sequence[Spectrum], rate: float | None) -> list[Picture]:
    return [plot.picture(f"Spectrum: {plot.axes[0].get_title('left')}") for plot in draw(spectra, rate)]


def _title(axes: Axes, spectra: Sequence[Spectrum], rate: float | None) -> None:
    peaks = [_peak(spectrum, rate) for spectrum in spectra]
    numbered = [f"Call {call}: {peak}" for call, peak in enumerate(peaks, 1)]
    axes.set_title("\n".join(numbered if len(peaks) > 1 else peaks), loc="left", color=GREY, fontsize=10)


def _peak(spectrum: Spectrum, rate: float | None) -> str:
    top = float(spectrum.peaks.max())
    if not 0 < top < math.inf:
        return "All zeros" if top == 0 else "Some values are not finite"
    frequency = EngFormatter("Hz")(spectrum.strongest * rate) if rate else f"{spectrum.strongest:.6g} cycles a sample"
    along = f" along axis {spectrum.columns.axis}" if spectrum.rows.axis is not None else ""
    return f"Peak of {20 * math.log10(top):.1f} dB at {frequency}{along}"


def _lines(spectra: Sequence[Spectrum], rate: float | None) -> Plot:
    plot = Plot()
    axes = plot.panel()
    for call, spectrum in enumerate(spectra, 1):
        edges = _label(axes.xaxis, spectrum.columns, rate, named=False)
        levels = decibels(spectrum, _LINE_RANGE)
        for row, line in enumerate(levels):
            counts = {f"call {call}": len(spectra), f"signal {row}": len(levels)}
            name = ", ".join(part for part, count in counts.items() if count > 1)
            marker = "." if len(line) <= 64 else ""
            axes.plot((edges[:-1] + edges[1:]) / 2, line, linewidth=0.9, marker=marker, label=name, alpha=0.9)
    axes.set_ylabel("Magnitude (dB)")
    axes.margins(x=0.01)
    axes.grid(color=GREY, alpha=0.2, linewidth=0.5)
    _title(axes, spectra, rate)
    if len(axes.lines) > 1:
        plot.legend(loc="outside lower center", ncols=3, frameon=False, labelcolor=GREY, fontsize=10)
        plot.set_figheight(plot.get_figheight() + _LEGEND_ROW * math.ceil(len(axes.lines) / 3))
    return plot


def _image(spectrum: Spectrum, rate: float | None) -> Plot:
    named = spectrum.rows.axis is not None
    plot = Plot(5.2, 4) if named else Plot(height=3.6)
    axes = plot.panel()
    columns, rows = _label(axes.xaxis, spectrum.columns, rate, named), _label(axes.yaxis, spectrum.rows, rate, named)
    mesh = axes.pcolormesh(columns, rows, decibels(spectrum, _IMAGE_RANGE), cmap="magma")
    if named:
        axes.set_aspect("equal", anchor="E")
    _title(axes, [spectrum], rate)
    bar = plot.colorbar(mesh, label="Magnitude (dB)")
    style(bar.ax)
    bar.outline.set_visible(False)
    return plot
