"""Matplotlib figures that read well on light and dark pages. Importing this loads matplotlib, but never pyplot."""

import io
import itertools
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from gpulab.display.markup import div
from gpulab.display.report import Picture
from gpulab.display.theme import GREY, PALETTE
from gpulab.stored import stored

_DPI = 96
_SHARPNESS = 1.5
WIDEST = 5.6
"""In inches. A wider picture's text is too small to read once it has shrunk to fit a narrow window."""


@stored
class Plot(Figure):
    """A figure with a transparent background, which shows itself as a cell's value."""

    def __init__(self, width: float = WIDEST, height: float = 2.8) -> None:
        """The size is in inches."""
        super().__init__(figsize=(width, height), dpi=_DPI, layout="constrained", facecolor="none")

    def panel(self, *position: Any, **settings: Any) -> Axes:
        """`add_subplot`, in the page's colours."""
        axes: Axes = self.add_subplot(*position, facecolor="none", **settings)
        axes.set_prop_cycle(color=PALETTE)
        style(axes)
        return axes

    def picture(self, description: str) -> Picture:
        """This figure as a part of a report. The description stands for it in plain text."""
        return Picture(self._png(), round(self.get_figwidth() * _DPI), description)

    def flowing(self, description: str) -> str:
        """HTML with a picture of each panel, so that a narrow page stacks them and does not shrink them."""
        pictures = (Picture(self._png(box), round(box.width * _DPI), description) for box in self._columns())
        return div("", (picture.html() for picture in pictures))

    def _columns(self) -> list[Bbox]:
        """The figure, in inches, cut between its panels. It stays whole if anything lies across a cut."""
        self.draw_without_rendering()
        boxes = (artist.get_tightbbox() for artist in (*self.axes, *self.texts, *self.legends))
        spans = sorted((box.x0 / self.dpi, box.x1 / self.dpi) for box in boxes if box)
        reached = itertools.accumulate((end for _, end in spans), max)
        cuts = [(end + start) / 2 for end, (start, _) in zip(reached, spans[1:], strict=False) if end <= start]
        edges = itertools.pairwise([0, *cuts, self.get_figwidth()])
        return [Bbox.from_extents(left, 0, right, self.get_figheight()) for left, right in edges]

    def _png(self, box: Bbox | None = None) -> bytes:
        data = io.BytesIO()
        self.savefig(data, format="png", dpi=_DPI * _SHARPNESS, bbox_inches=box, metadata={"Software": None})
        return data.getvalue()

    def _repr_html_(self) -> str | None:
        return self.flowing("A plot") if self.get_figwidth() > WIDEST and len(self.axes) > 1 else None

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return self._png(), {"width": round(self.get_figwidth() * _DPI)}


def style(axes: Axes) -> None:
    """Give axes the page's colours. `Plot.panel` does it; a colour bar or a twin needs it by hand."""
    axes.tick_params(which="both", colors=GREY, labelsize=10)
    for side, spine in axes.spines.items():
        spine.set(color=GREY, visible=side not in ("top", "right"))
    for label in (axes.xaxis.label, axes.yaxis.label, axes.title):
        label.set(color=GREY, fontsize=10)
