"""Small line charts as inline SVG. They are cheap enough to redraw every second, which matplotlib is not.

Only the shapes stretch with the page. Labels are HTML on top of them, and keep their size and the page's font.
"""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpulab.display.markup import bold, data_url, div, element, escape, span, swatch
from gpulab.display.theme import BLUE, GREY, RULE

Points: TypeAlias = NDArray[np.float64]
"""A row of x and y for each."""
_WIDTH, _HEIGHT = 1000, 200  # Whole numbers on this grid are finer than a pixel.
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
    is_saved: bool = False
    """Then its shapes are an image, since Jupyter drops inline SVG from a notebook that is not trusted."""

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
        area = f'<path d="{"".join(areas)}" fill="{line.colour}" fill-opacity=".16"/>' if line.filled else ""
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
                f'fill="{GREY}" fill-opacity=".2"><title>{html.escape(band.detail)}</title></rect>'
            )
            gap = _LETTER * len(band.label)
            middle = min(max((start + end) / 2, gap / 2), 1 - gap / 2)
            if all(abs(middle - other) >= gap for other in taken):
                taken.append(middle)
                labels.append(_label(band.label, middle, 0.5))
        return "".join(shapes), "".join(labels)

    def _canvas(self, bands: str) -> str:
        middle = f'<path d="M0,{_HEIGHT // 2}H{_WIDTH}" stroke="{RULE}" {_STROKE}/>'
        shapes = [middle, bands, *map(self._line, reversed(self.lines))]
        frame = {"viewBox": f"0 0 {_WIDTH} {_HEIGHT}", "preserveAspectRatio": "none"}
        if not self.is_saved:
            return element("svg", "canvas", shapes, frame | {"role": "img", "aria-label": self.text()})
        drawing = element("svg", "", shapes, frame | {"xmlns": "http://www.w3.org/2000/svg"})
        source = data_url("image/svg+xml", drawing.encode(errors="replace"))
        return element("img", "canvas picture", has={"src": source, "alt": self.text()})

    def html(self) -> str:
        keys = [swatch(line.colour) for line in self.lines] if len(self.lines) > 1 else [""]
        readings = (
            span("following nowrap", key + escape(line.reading)) for key, line in zip(keys, self.lines, strict=False)
        )
        shapes, labels = self._bands()
        plot = [self._canvas(shapes), span("placed muted", escape(self.top_label), left="2px", top="2px")]
        if self.marker:
            x, y = self.marker
            plot.append(span("marker", left=f"{self._across(x):.1%}", top=f"{1 - self._up(y):.1%}"))
        rows = [
            div("spread flowing", [bold(self.title), span("", " ".join(readings))], gap=0, margin_bottom="auto"),
            div("anchor", labels, height="14px" if self.bands else "4px"),
            div("plot", plot, height=f"{self.height}px"),
            div("anchor", (_label(text, self._across(x), self._across(x)) for x, text in self.ticks), height="16px"),
        ]
        return div("column", rows, {"class": "gpulab-chart", "data-title": self.title})


def _label(text: str, across: float, anchor: float) -> str:
    """`anchor` is the share of it that lies to the left. A notebook that is not trusted would lose a transform."""
    if anchor == 1:
        return span("placed muted", escape(text), right=f"{1 - across:.1%}")
    return span("placed muted", escape(text), left=f"{across:.1%}", margin_left=f"-{0.6 * len(text) * anchor:.1f}em")
