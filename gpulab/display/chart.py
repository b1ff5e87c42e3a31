"""Small line charts as inline SVG. They are cheap enough to redraw every second, which matplotlib is not.

Only the shapes stretch with the page. Labels are HTML on top of them, and keep their size and the page's font.
"""

from __future__ import annotations

import html
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpulab.display.panels import BLUE, MUTED, ORANGE, swatch
from gpulab.display.report import escape

Points: TypeAlias = NDArray[np.float64]
"""A row of x and y for each."""
_WIDTH, _HEIGHT = 1000, 200  # Whole numbers on this grid are finer than a pixel.
_SMALL = "font-size:11px;line-height:14px;white-space:nowrap;"
_STROKE = 'fill="none" stroke-linecap="round" stroke-linejoin="round" vector-effect="non-scaling-stroke"'
_LETTER = 0.024  # Of a narrow chart's width.


class Line(NamedTuple):
    runs: Sequence[Points]
    """Nothing is drawn between one run and the next."""
    reading: str = ""
    """Shown above the chart."""
    colour: str = BLUE
    filled: bool = True


class Band(NamedTuple):
    """A shaded stretch of the x axis."""

    start: float
    end: float
    label: str
    detail: str


@dataclass(frozen=True)
class Chart:
    title: str
    lines: Sequence[Line]
    span: tuple[float, float]
    top: float
    """The y axis runs from 0 to this."""
    top_label: str
    ticks: Sequence[tuple[float, str]]
    bands: Sequence[Band] = ()
    marker: tuple[float, float] | None = None
    height: int = 96

    def text(self) -> str:
        return f"{self.title}: {', '.join(line.reading for line in self.lines)}"

    def _across(self, x: float) -> float:
        return min(max((x - self.span[0]) / (self.span[1] - self.span[0]), 0), 1)

    def _up(self, y: float) -> float:
        return min(y / self.top, 1)

    def _line(self, line: Line) -> str:
        strokes, areas = [], []
        for run in line.runs:
            points = run - (self.span[0], self.top)
            points *= _WIDTH / (self.span[1] - self.span[0]), -_HEIGHT / self.top
            points = points.clip(0, (_WIDTH, _HEIGHT)).round().astype(int)
            # The inner points of a level stretch change nothing, and an idle GPU is all level stretches.
            moves = np.diff(points[:, 1]) != 0
            kept = np.concatenate([points[:1], points[1:-1][moves[:-1] | moves[1:]], points[-1:]])
            path = ("%d,%d " * len(kept)) % tuple(kept.ravel().tolist())
            strokes.append(f"M{path}")
            areas.append(f"M{kept[0, 0]},{_HEIGHT} {path}{kept[-1, 0]},{_HEIGHT}")
        area = f'<path d="{"".join(areas)}" fill="{line.colour}" fill-opacity=".16"/>' * line.filled
        pen = f'stroke="{line.colour}" stroke-width="1.75" {_STROKE}'
        return f'{area}<path class="gpulab-line" d="{"".join(strokes)}" {pen}/>'

    def _bands(self) -> tuple[str, str]:
        """The shapes and their labels. Where labels would collide, the earlier in the list keeps its own."""
        shapes, labels, taken = [], [], list[float]()
        for band in self.bands:
            start, end = self._across(band.start), self._across(band.end)
            width = max((end - start) * _WIDTH - 3, 8)
            shapes.append(
                f'<rect x="{min(start * _WIDTH, _WIDTH - width):.0f}" width="{width:.0f}" height="{_HEIGHT}" '
                f'fill="#888" fill-opacity=".2"><title>{html.escape(band.detail)}</title></rect>'
            )
            gap = _LETTER * len(band.label)
            middle = min(max((start + end) / 2, gap / 2), 1 - gap / 2)
            if all(abs(middle - other) >= gap for other in taken):
                taken.append(middle)
                labels.append(_label(band.label, middle, 0.5))
        return "".join(shapes), "".join(labels)

    def html(self) -> str:
        keyed = len(self.lines) > 1
        readings = " ".join(
            f'<span style="margin-left:6px">{swatch(line.colour) * keyed}{escape(line.reading)}</span>'
            for line in self.lines
        )
        shapes, labels = self._bands()
        dot = ""
        if self.marker:
            place = f"left:{self._across(self.marker[0]):.1%};top:{1 - self._up(self.marker[1]):.1%}"
            disc = f"margin:-5px;padding:5px;border-radius:5px;background:{ORANGE}"
            dot = f'<span style="position:absolute;{place};{disc}"></span>'
        ticks = "".join(_label(text, self._across(x), self._across(x)) for x, text in self.ticks)
        return (
            f'<div class="gpulab-chart" data-title="{html.escape(self.title)}" style="min-width:0">'
            f'<div style="display:flex;justify-content:space-between;white-space:nowrap"><b>{escape(self.title)}</b>'
            f'<span style="overflow:hidden;text-overflow:ellipsis">{readings}</span></div>'
            f'<div style="position:relative;height:{14 if self.bands else 4}px">{labels}</div>'
            f'<div style="position:relative;height:{self.height}px;border:1px solid #8884;border-width:1px 0">'
            f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" preserveAspectRatio="none" role="img" '
            f'aria-label="{html.escape(self.text())}" style="display:block;width:100%;height:100%;overflow:visible">'
            f'<path d="M0,{_HEIGHT // 2}H{_WIDTH}" stroke="#8883" {_STROKE}/>'
            f"{shapes}{''.join(map(self._line, reversed(self.lines)))}</svg>"
            f'<span style="position:absolute;left:2px;top:2px;{_SMALL}{MUTED}">{escape(self.top_label)}</span>'
            f'{dot}</div><div style="position:relative;height:16px">{ticks}</div></div>'
        )


def _label(text: str, across: float, anchor: float) -> str:
    style = f"position:absolute;left:{across:.1%};transform:translateX(-{anchor:.0%});{_SMALL}{MUTED}"
    return f'<span style="{style}">{escape(text)}</span>'
