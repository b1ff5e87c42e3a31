"""Rows of numbers, one for each lane or bank. `frontend/src/stepper-grid.ts` draws the same in the browser."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpulab.display.markup import bold, div, element, escape, legend, muted, span, table, td, tr
from gpulab.display.theme import BLUE, DIGIT, ORANGE, tint


class MarkLook(NamedTuple):
    colour: str
    meaning: str


MARKS = {
    "written": MarkLook(tint(ORANGE, 0.56), "just written"),
    "recent": MarkLook(tint(ORANGE, 0.22), "written earlier on this line"),
    "read": MarkLook(tint(BLUE, 0.28), "just read"),
}
_LONGEST_WHOLE = 8
_FRACTION = re.compile(r"(-?)(\d+)\.(\d+)(e.*|)")


class ValueCell(NamedTuple):
    text: str
    """A number."""
    mark: str


def number_text(value: Any) -> str:
    """A NumPy scalar. A float gets the fewest digits that tell it from its neighbours."""
    if value.dtype.kind == "V":
        return f"0x{value.tobytes()[::-1].hex()}"
    if value.dtype.kind != "f":
        return str(int(value))
    value = np.float32(value) if value.itemsize == 2 else value
    if value == 0 or 1e-4 <= abs(float(value)) < 1e9:
        return np.format_float_positional(value, trim="-")
    return np.format_float_scientific(value, trim="-")


def _brief(text: str) -> str:
    """A long fraction is cut after four figures, and an ellipsis says so. Its tooltip has the rest."""
    if len(text) <= _LONGEST_WHOLE or not (parts := _FRACTION.fullmatch(text)):
        return text
    sign, whole, fraction, exponent = parts.groups()
    kept = 4 + len(fraction) - len(fraction.lstrip("0")) if whole == "0" else max(4 - len(whole), 1)
    return text if len(fraction) <= kept + 1 else f"{sign}{whole}.{fraction[:kept]}…{exponent}"


def _halved(cells: Sequence[str], most: int = 16) -> str:
    """In groups within groups, so that a row that does not fit wraps after 16, 8 or 4 cells, with no script."""
    if most < 4:
        return "".join(cells)
    return "".join(span("group", _halved(cells[at : at + most], most // 2)) for at in range(0, len(cells), most))


@dataclass(frozen=True)
class ValueGrid:
    """Rows of up to 32 values. With `merges`, a row whose cells are all alike is shown as one."""

    title: str
    cut: str
    """Which rows these are, if they are not all."""
    heading: str
    rows: Sequence[tuple[str, Sequence[ValueCell]]]
    merges: bool = False

    def _is_uniform(self, cells: Sequence[ValueCell]) -> bool:
        return self.merges and len(cells) > 1 and len(set(cells)) == 1 and bool(cells[0].text)

    def text(self) -> str:
        def row(label: str, cells: Sequence[ValueCell]) -> str:
            shown = [f"{cell.text or '-'}{'*' if cell.mark == 'written' else ''}" for cell in cells]
            return f"  {label}: {f'{shown[0]} in every lane' if self._is_uniform(cells) else ' '.join(shown)}"

        title = f"{self.title}, {self.cut}:" if self.cut else f"{self.title}:"
        return "\n".join([title, *itertools.starmap(row, self.rows)])

    def html(self) -> str:
        columns = max(len(cells) for _, cells in self.rows)
        varied = (cell for _, cells in self.rows if not self._is_uniform(cells) for cell in cells)
        width = DIGIT * (max([2, *(len(_brief(cell.text)) for cell in varied)]) + 0.5)

        def number(text: str, mark: str = "") -> str:
            brief, colour = _brief(text), MARKS[mark].colour if mark else None
            has = {"title": text if brief != text else None}
            return span("number", f"{brief} ", has, width=f"{width:.2f}em", background=colour)

        def row(label: str, cells: Sequence[ValueCell]) -> str:
            if self._is_uniform(cells):
                text, mark = cells[0]
                shown = span("number", text, background=MARKS[mark].colour if mark else None) + muted(" in every lane")
            else:
                shown = _halved([*itertools.starmap(number, cells), *[number("")] * (columns - len(cells))])
            return element("tr", "row overlined", [td("value code nowrap", escape(label)), td("value", shown)])

        numbers = _halved([number(str(column)) for column in range(columns)])
        head = tr([td("value muted", self.heading), td("value muted", numbers)])
        marks = {cell.mark for _, cells in self.rows for cell in cells}
        key = legend({look.meaning: look.colour for mark, look in MARKS.items() if mark in marks})
        values = table("table tiny", [head, *itertools.starmap(row, self.rows)], margin=0)
        return div("section", f"{bold(self.title)} {muted(self.cut)}{key}") + div("scrolls", values)
