"""Listings side by side. Rows from one source line share a colour, and light up together under the pointer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gpulab.display.code import highlight
from gpulab.display.markup import div, escape, muted
from gpulab.display.theme import BLUE, GREEN, ORANGE, PINK, PURPLE, TEAL, YELLOW, tint
from gpulab.stored import stored

_BANDS = (BLUE, ORANGE, GREEN, PINK, PURPLE, YELLOW, TEAL)
_MOST_ROWS, _MOST_TEXT_ROWS, _ROWS_IN_VIEW = 1500, 200, 27
LINES_A_FILE = 1_000_000
"""Where the source is several files, each one's lines are numbered from this far after the one before."""
# An attribute, so that the page needs no script of its own. Where it is stripped, the colours and tooltips remain.
_LINK = f"""
const row = event.target.closest('[data-line]');
if (!row) return;
for (const pane of this.querySelectorAll('[data-pane]')) {{
    let nearest = null, best = 0;
    for (const other of pane.querySelectorAll('[data-line]')) {{
        const same = name => row.dataset[name] !== '' && other.dataset[name] === row.dataset[name];
        const level = other === row || same('ptx') ? 2 : same('line') ? 1 : 0;
        other.style.boxShadow = level ? 'inset 0 0 0 99px {BLUE}' + (level > 1 ? '70' : '38') : '';
        if (level > best) [nearest, best] = [other, level];
    }}
    const offset = nearest ? nearest.offsetTop - pane.scrollTop : 0;
    if (!pane.contains(row) && (offset < 0 || offset > pane.clientHeight - 20))
        pane.scrollTop = nearest.offsetTop - pane.clientHeight / 3;
}}
this.firstChild.textContent = row.title || this.firstChild.title;
"""


@stored
class Row(NamedTuple):
    text: str
    line: int | None = None
    """Of the source."""
    ptx: int | None = None
    """Ties machine code to its PTX instruction."""
    meaning: str = ""

    @property
    def label(self) -> str:
        """`12`, or `2:12` for a line of the second file."""
        file, line = divmod(self.line or 0, LINES_A_FILE)
        return f"{file + 1}:{line}" if file else str(line or "")


@stored
class Pane(NamedTuple):
    title: str
    language: str
    rows: Sequence[Row]

    def joined(self) -> str:
        return "\n".join(row.text for row in self.rows)

    def cut(self, most: int) -> Sequence[Row]:
        attribute = self.language if self.language in ("ptx", "sass") else "source"
        rest = f"// ... {len(self.rows) - most:,} more lines, in .{attribute}"
        return self.rows if len(self.rows) <= most else [*self.rows[:most], Row(rest)]


@dataclass(frozen=True)
class Panes:
    panes: Sequence[Pane]
    hint: str

    def text(self) -> str:
        def one(pane: Pane) -> str:
            rows = (f"{row.label:>5} | {row.text}".rstrip() for row in pane.cut(_MOST_TEXT_ROWS))
            return "\n".join([f"{pane.title}:", *rows])

        return "\n".join(map(one, self.panes))

    def html(self) -> str:
        used = sorted({row.line for pane in self.panes[1:] for row in pane.rows if row.line})
        bands: dict[int | None, str] = {
            line: tint(_BANDS[index % len(_BANDS)], 0.12) for index, line in enumerate(used)
        }

        def one(pane: Pane) -> str:
            rows, shown = pane.cut(_MOST_ROWS), []
            for row, code in zip(rows, highlight([row.text for row in rows], pane.language), strict=True):
                has = {"data-line": row.line or "", "data-ptx": row.ptx or "", "title": row.meaning or None}
                shown.append(div("hanging", muted(f"{row.label:>3} ") + code, has, background=bands.get(row.line)))
            listing = div("code listing", div("wrapped", shown), {"data-pane": pane.language}, max_height="460px")
            # The room to spare goes by how many rows each has in view.
            share = min(len(rows), _ROWS_IN_VIEW)
            return div("shrinks", [div("muted", escape(pane.title)), listing], flex=f"{share} 1 19em")

        hint = div("hint spaced", escape(self.hint), {"title": self.hint})
        return div("", [hint, div("side-by-side", map(one, self.panes))], {"onmouseover": " ".join(_LINK.split())})
