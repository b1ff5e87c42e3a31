"""Source lines beside figures whose backgrounds show how large, or how bad, they are."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gpulab.display.code import highlight
from gpulab.display.markup import div, element, escape, muted, table, td, th
from gpulab.display.report import Table
from gpulab.display.theme import BLUE, DIGIT, RED, tint

_STRONGEST = 0.56
_CODE_SHARE = "1 1 360px"


class HeatCell(NamedTuple):
    text: str = ""
    heat: float = 0
    """From 0 to 1."""
    is_bad: bool = True


class HeatRow(NamedTuple):
    line: int | None
    code: str
    cells: Sequence[HeatCell]


@dataclass(frozen=True)
class HeatMap:
    columns: Mapping[str, str]
    """Each heading, with its meaning."""
    rows: Sequence[HeatRow | None]
    """None stands for lines that are left out."""
    language: str

    def _filled(self) -> list[HeatRow]:
        return [row or HeatRow(None, "...", [HeatCell()] * len(self.columns)) for row in self.rows]

    def text(self) -> str:
        rows = [[*(cell.text for cell in row.cells), str(row.line or ""), row.code] for row in self._filled()]
        return Table([*self.columns, "Line", ""], rows, numeric=[*self.columns, "Line"]).text()

    def html(self) -> str:
        """On a narrow page, a line's figures fold under its code."""
        rows = self._filled()
        longest = [max((len(row.cells[index].text) for row in rows), default=0) for index in range(len(self.columns))]
        used = list(itertools.compress(zip(self.columns.items(), longest, strict=True), longest))
        widths = [f"{DIGIT * max(0.9 * len(name), most) + 1:.1f}em" for (name, _), most in used]
        head = [
            th("figure header right nowrap", escape(name), {"title": meaning}, width=width)
            for ((name, meaning), _), width in zip(used, widths, strict=True)
        ]
        lines = [element("tr", "row folding underlined", [*head, th("figure header", "Line", flex=_CODE_SHARE)])]
        for row, code in zip(rows, highlight([row.code for row in rows], self.language), strict=True):
            cells = [
                td(
                    "figure right nowrap",
                    escape(text),
                    width=width,
                    background=tint(RED if bad else BLUE, _STRONGEST * heat),
                )
                for (text, heat, bad), width in zip(itertools.compress(row.cells, longest), widths, strict=True)
            ]
            worst = max((cell.heat for cell in row.cells if cell.is_bad), default=0)
            source = div("wrapped hanging", muted(f"{row.line or '':>4} ") + code)
            cells.append(td("figure code", source, flex=_CODE_SHARE, background=tint(RED, _STRONGEST * worst / 4)))
            lines.append(element("tr", "row folding", cells))
        return div("scrolls", table("table compact", lines, width="100%"), max_height="640px")
