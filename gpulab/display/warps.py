"""Pictures of one warp's lanes against the sectors or the banks that they touch.

Across, they are measured in lanes, and stretch to the page. Down, and for their text, they are measured in pixels.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from gpulab.display.markup import bold, div, escape, legend, muted, span
from gpulab.display.quantities import counted
from gpulab.display.report import image
from gpulab.display.theme import BLUE, GREEN, GREY, RED, WHITE, tint

_MARGIN, _BOX = 4.5, 0.88
_ACROSS = _MARGIN + 32
_WIDTH, _DIGIT = 880, 6.2
_LAYOUTS = {"narrow": 360, "wide": 740}
"""Each has its own labels, which fit a picture of at least this many pixels."""
_STYLE = (
    f".wide{{display:none}}@media(min-width:{_LAYOUTS['wide']}px){{.wide{{display:inline}}.narrow{{display:none}}}}"
)
_LANE_TOP, _LANE_HEIGHT, _BELOW = 14, 10, 58
_SECTOR, _BANKS, _WORD = 32, 32, 4
_TALLEST_STACK = 160
_WASTED = tint(RED, 0.3)


@dataclass(frozen=True)
class Drawing:
    """It is an image, since notebook viewers strip SVG that is inline."""

    title: str
    verdict: str
    whose: str
    is_bad: bool
    shapes: str
    height: int
    caption: str
    """HTML."""

    def text(self) -> str:
        return f"{self.title}: {self.verdict}."

    def html(self) -> str:
        svg = (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="100%" height="{self.height}" font-family="sans-serif" '
            f'font-size="11" fill="{GREY}"><style>{_STYLE}</style>{self.shapes}</svg>'
        )
        verdict = span("", escape(self.verdict), color=RED if self.is_bad else GREEN)
        heading = div("section", f"{bold(f'{self.title}:')} {verdict} {muted(f'({self.whose})')}")
        return heading + image("image/svg+xml", svg.encode(), _WIDTH, self.text(), self.height) + self.caption


def _share(lanes: float) -> str:
    return f"{100 * lanes / _ACROSS:.3f}%"


def _box(x: float, y: float, width: float, height: float, fill: str) -> str:
    return f'<rect x="{_share(_MARGIN + x)}" y="{y:.1f}" width="{_share(width)}" height="{height:.1f}" fill="{fill}"/>'


def _text(x: float, y: float, text: object, anchor: str = "middle") -> str:
    return f'<text x="{_share(_MARGIN + x)}" y="{y:.1f}" text-anchor="{anchor}">{text}</text>'


def _label(y: float, text: object) -> str:
    return _text(-0.4, y, text, "end")


def _only_in(layout: str, texts: Iterable[str], colour: str = GREY) -> str:
    return f'<g class="{layout}" fill="{colour}">{"".join(texts)}</g>'


def _lanes_taken(number: int, layout: str) -> float:
    """By its digits."""
    return len(str(number)) * _DIGIT * _ACROSS / _LAYOUTS[layout]


def _numbered(y: float, name: str) -> list[str]:
    """The numbers of 32 lanes or banks."""
    numbers = [_text(number + _BOX / 2, y, number) for number in range(32)]
    return [_label(y, name), _only_in("wide", numbers), _only_in("narrow", numbers[::2])]


def _lanes(targets: Mapping[int, float]) -> list[str]:
    """The row of lanes, each active one with a line down to its `x`."""
    shapes = _numbered(_LANE_TOP - 3, "lane")
    for lane in range(32):
        shapes.append(_box(lane, _LANE_TOP, _BOX, _LANE_HEIGHT, BLUE if lane in targets else tint(GREY, 0.15)))
        if lane in targets:
            start, end = _share(_MARGIN + lane + _BOX / 2), _share(_MARGIN + targets[lane])
            ends = f'x1="{start}" y1="{_LANE_TOP + _LANE_HEIGHT}" x2="{end}" y2="{_BELOW}"'
            shapes.append(f'<line {ends} stroke="{BLUE}" stroke-opacity=".55"/>')
    return shapes


def _offsets(touched: list[int], layout: str) -> str:
    """Under as many of the sectors as leave room."""
    offsets, texts, free = [(sector - touched[0]) * _SECTOR for sector in touched], [], 0.0
    for x, offset in enumerate(offsets):
        if free <= x <= 32 - _lanes_taken(offset, layout):
            texts.append(_text(x, _BELOW + 31, offset, "start"))
            free = x + _lanes_taken(offset, layout) + 0.35
    return _only_in(layout, texts)


def sectors(title: str, whose: str, addresses: Mapping[int, int], width: int, is_bad: bool) -> Drawing:
    """A sector is as wide as a lane in every picture, so that their lengths compare the bytes that are moved."""
    touched, byte = sorted({address // _SECTOR for address in addresses.values()}), _BOX / _SECTOR
    places = {lane: touched.index(at // _SECTOR) + at % _SECTOR * byte for lane, at in addresses.items()}
    shapes = [*_lanes({lane: x + width * byte / 2 for lane, x in places.items()}), _label(_BELOW + 13, "sectors")]
    shapes += [_box(x, _BELOW, _BOX, 18, _WASTED) for x in range(len(touched))]
    asked = (_box(x, _BELOW, width * byte, 18, BLUE) for x in sorted(set(places.values())))
    shapes += ['<g shape-rendering="crispEdges">', *asked, "</g>", _label(_BELOW + 31, "at byte")]
    shapes += [_offsets(touched, layout) for layout in _LAYOUTS]
    used, moved = len(set(addresses.values())) * width, _SECTOR * len(touched)
    caption = div("", legend({"asked for": BLUE, "moved for nothing": _WASTED})) if used < moved else ""
    verdict = counted(len(touched), "sector")
    verdict += f", so {moved} bytes are moved for the {used} asked for" if used < moved else ", all of them used"
    return Drawing(title, verdict, whose, is_bad, "".join(shapes), _BELOW + 35, caption)


def banks(
    title: str, whose: str, addresses: Mapping[int, int], width: int, wavefronts: Mapping[int, int], extra: set[int]
) -> Drawing:
    """The `extra` wavefronts are those that conflicts caused."""
    count, words = max(wavefronts.values()) + 1, max(width // _WORD, 1)
    columns = {lane: at // _WORD % _BANKS for lane, at in addresses.items()}
    shapes = [*_lanes({lane: x + _BOX / 2 for lane, x in columns.items()}), *_numbered(_BELOW + 11, "bank")]
    top, pitch = _BELOW + 16, min(_TALLEST_STACK / count, 15)
    shapes += [_box(bank, top, _BOX, count * pitch - 1, tint(GREY, 0.13)) for bank in range(_BANKS)]
    lowest, size = min(addresses.values()) // _WORD, words - 1 + _BOX
    served = {(row, columns[lane]): addresses[lane] // _WORD - lowest for lane, row in wavefronts.items()}
    shapes += [_box(x, top + row * pitch, size, pitch - 1, RED if row in extra else BLUE) for row, x in sorted(served)]
    for layout in _LAYOUTS:
        if pitch >= 12 and _lanes_taken(max(served.values()), layout) <= words:
            texts = (_text(x + size / 2, top + row * pitch + 11, word) for (row, x), word in served.items())
            shapes.append(_only_in(layout, texts, WHITE))
    shapes += [_label(top + row * pitch + pitch / 2 + 3, row + 1) for row in sorted({0, count - 1})]
    starts = [str(word) for word in sorted(set(served.values()))]
    listed = ", ".join(starts) if len(starts) <= 4 else f"{', '.join(starts[:3])}, ... {starts[-1]}"
    caption = f"Each row is a wavefront, and each box {'a word' if words == 1 else f'{words} words'}: {listed}"
    caption = div("small muted", f"{caption}, counted from the lowest. Words that are 32 apart share a bank.")
    verdict = counted(count, "wavefront")
    if extra:
        verdict += ", since a bank serves one word at a time"
    else:
        verdict += ", since no bank is asked for two words" if count == 1 else ", the fewest for accesses this wide"
    return Drawing(title, verdict, whose, bool(extra), "".join(shapes), round(top + count * pitch + 3), caption)
