"""The parts that dashboards are made of: cards, bars, and tables in sections."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gpulab.display.markup import bold, div, element, escape, muted, page_of, span, swatch, table, td, th, tr
from gpulab.display.report import Part, Table
from gpulab.display.theme import BLUE, GREEN, GREY, RED, TRACK, YELLOW, tint
from gpulab.stored import stored

_TEXT_BAR = 60
_CHECK_MARKS = {"ok": ("✓", GREEN), "warning": ("!", YELLOW), "failed": ("✗", RED), "skipped": ("·", GREY)}


def page(parts: Sequence[Part]) -> str:
    """Parts with no heading, as HTML."""
    return page_of(part.html() for part in parts if not isinstance(part, Table) or part.rows)


@dataclass(frozen=True)
class Heading:
    title: str
    remark: str = ""

    def text(self) -> str:
        return f"{self.title}: {self.remark}" if self.remark else f"{self.title}:"

    def html(self) -> str:
        return div("section", f"{bold(self.title)} {muted(self.remark)}")


@dataclass(frozen=True)
class Grid:
    """Parts side by side, in as many columns of at least `width` pixels as fit, up to `most`."""

    parts: Sequence[Part]
    width: int
    most: int = 3
    gap: tuple[int, int] = (8, 24)

    def text(self) -> str:
        return "\n".join(part.text() for part in self.parts)

    def html(self) -> str:
        least = f"min(100%,max({self.width}px,{100 / (self.most + 1):.0f}%))"
        cells, gap = (div("shrinks", part.html()) for part in self.parts), f"{self.gap[0]}px {self.gap[1]}px"
        return div("grid", cells, grid_template_columns=f"repeat(auto-fit,minmax({least},1fr))", gap=gap)


@dataclass(frozen=True)
class Stack:
    """Parts one above the other, as one part."""

    parts: Sequence[Part]

    def text(self) -> str:
        return "\n".join(part.text() for part in self.parts)

    def html(self) -> str:
        return "".join(part.html() for part in self.parts)


class Beside(Stack):
    """Parts at their own widths, side by side while they fit."""

    def html(self) -> str:
        return div("flowing wide", (div("scrolls", part.html()) for part in self.parts))


class Meter(NamedTuple):
    label: str
    reading: str
    fraction: float | None
    colour: str = BLUE


@dataclass(frozen=True)
class Card:
    title: str
    tags: Sequence[str]
    facts: Mapping[str, str]
    meters: Sequence[Meter] = ()
    footer: Sequence[str] = ()
    highlighted: bool = False

    def text(self) -> str:
        rows = {**self.facts, **{meter.label: meter.reading for meter in self.meters}}
        width = max(map(len, rows))
        lines = [f"{label:<{width}}  {value}" for label, value in rows.items()]
        body = textwrap.indent("\n".join([*lines, *self.footer]), "  ")
        return f"{self.title} ({', '.join(self.tags)})\n{body}"

    def html(self) -> str:
        colour = BLUE if self.highlighted else GREY
        tags = (" " + span("pill", escape(tag), background=tint(colour, 0.19)) for tag in self.tags)
        facts = (div("", div("small muted", escape(label)) + escape(value)) for label, value in self.facts.items())
        rows = [
            div("", [element("b", "large", escape(self.title)), *tags]),
            div("flowing spread spaced", facts),
            div("flowing", map(_meter, self.meters)),
            div("flowing small muted", " ".join(span("", escape(piece)) for piece in self.footer), margin_top="4px"),
        ]
        border = f"1px solid {colour if self.highlighted else tint(colour, 0.38)}"
        return div("card", rows, {"class": "gpulab-card"}, border=border)


def _meter(meter: Meter) -> str:
    rows = [div("spread", f"{muted(meter.label)} {span('', escape(meter.reading))}")]
    if meter.fraction is not None:
        rows.append(div("track", div("track", width=f"{min(meter.fraction, 1):.1%}", background=meter.colour)))
    return div("meter", rows)


class Segment(NamedTuple):
    label: str
    amount: int
    reading: str
    colour: str
    remark: str = ""


@dataclass(frozen=True)
class Bar:
    """A whole, split into segments, above a legend. One in the track's colour is the empty part."""

    segments: Sequence[Segment]

    def _shares(self) -> list[float]:
        whole = sum(segment.amount for segment in self.segments) or 1
        return [segment.amount / whole for segment in self.segments]

    def text(self) -> str:
        marks = ["." if each.colour == TRACK else chr(ord("a") + index) for index, each in enumerate(self.segments)]
        shares = self._shares()
        lengths = [max(round(share * _TEXT_BAR), share > 0) for share in shares]
        rows = [
            [f"{mark} {each.label}", each.reading, _percent(share), each.remark]
            for mark, each, share in zip(marks, self.segments, shares, strict=True)
        ]
        legend = Table(["", "Size", "Share", " "], rows, numeric=["Size", "Share"]).text().partition("\n")[2]
        return f"[{''.join(mark * length for mark, length in zip(marks, lengths, strict=True))}]\n{legend}"

    def html(self) -> str:
        pieces, rows = [], []
        for (label, amount, reading, colour, remark), share in zip(self.segments, self._shares(), strict=True):
            if amount:  # However small, it stays in sight.
                pieces.append(
                    div("segment", "", {"title": f"{label}: {reading}"}, width=f"{share:.3%}", background=colour)
                )
            figures = td("cell right nowrap", escape(reading)), td("cell right nowrap muted", escape(_percent(share)))
            rows.append(
                tr([td("cell nowrap", swatch(colour) + escape(label)), *figures, td("cell muted", escape(remark))])
            )
        return div("bar", pieces, {"class": "gpulab-bar"}) + table("table", rows)


def _percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


class SectionRow(NamedTuple):
    label: str
    value: str
    remark: str = ""
    hint: str = ""
    """Shown on hovering."""


@dataclass(frozen=True)
class Sections:
    """Rows under headings, in one table so that the columns line up."""

    sections: Mapping[str, Sequence[SectionRow]]

    def text(self) -> str:
        every = [row for rows in self.sections.values() for row in rows]
        labels, values = (max((len(row[column]) for row in every), default=0) for column in (0, 1))
        lines = []
        for title, rows in self.sections.items():
            lines += [f"{title}:", *(f"  {r.label:<{labels}}  {r.value:<{values}}  {r.remark}".rstrip() for r in rows)]
        return "\n".join(lines)

    def html(self) -> str:
        lines = []
        for title, rows in self.sections.items():
            lines.append(tr(th("cell bold underlined", escape(title), {"colspan": 3}, padding_top="8px")))
            for label, value, remark, hint in rows:
                cells = [td("cell", escape(label), width="28%"), td("cell", escape(value))]
                lines.append(tr([*cells, td("cell muted wrapped", escape(remark))], {"title": hint}))
        return table("table", lines, width="100%")


@stored
class Check(NamedTuple):
    """One line of a checklist."""

    state: str
    """`ok`, `warning`, `failed` or `skipped`."""
    label: str
    detail: str
    remedy: str = ""

    def text(self) -> str:
        lines = self.detail.splitlines() or [""]
        if self.remedy:
            lines.append(f"Remedy: {self.remedy}")
        start = f"  {self.state.upper() if self.state == 'failed' else self.state:<9}{self.label:<14}"
        return (start + f"\n{' ' * len(start)}".join(lines)).rstrip()

    def html(self) -> str:
        mark, colour = _CHECK_MARKS[self.state]
        remedy = div("", f"{bold('Remedy:')} {escape(self.remedy)}") if self.remedy else ""
        cells = [
            element("b", "", mark, {"title": self.state}, min_width="20px", color=colour),
            span("", escape(self.label), min_width="110px"),
            div("wrapped", escape(self.detail or self.state) + remedy),
        ]
        looks = "check muted" if self.state == "skipped" else "check"
        return div(looks, " ".join(cells), background=tint(colour, 0.09) if self.remedy else None)
