"""The operands on which each per-thread instruction form is recorded, as bit patterns: one row for each source."""

import functools
import itertools
from typing import NamedTuple

import numpy as np

from gpulab.sim.operation import DTYPES, operation
from tests.sim.draws import Draw

RANDOM = 512
"""Seeded cases for each form, beside the edge cases."""
AMOUNTS = [0, 1, 7, 8, 15, 16, 17, 24, 31, 32, 33, 63, 64, 65, 255, 256, 257, 65536, 2**31, 2**32 - 1]
OFFSETS = [*range(4), 16, 31, 32, 33, 2**31 - 1, 2**31, *(2**32 - offset for offset in (1, 2, 3, 16, 31, 32, 33))]
SPECIAL_SOURCES = {
    **{opcode: {1: "amount"} for opcode in ("shl", "shr", "szext")},
    "shf": {2: "amount"},
    "bfe": {1: "amount", 2: "amount"},
    "bfi": {2: "amount", 3: "amount"},
    "bmsk": {0: "amount", 1: "amount"},
    "fns": {1: "place", 2: "offset"},
    "lop3": {3: "b8"},
}


class Layout(NamedTuple):
    exponent: int
    fraction: int

    @property
    def bias(self):
        return 2 ** (self.exponent - 1) - 1

    @property
    def sign(self):
        return 1 << self.exponent + self.fraction

    @property
    def step(self):
        """From 1 to the next value."""
        return 2.0**-self.fraction

    @property
    def smallest(self):
        return 2.0 ** (1 - self.bias)

    @property
    def largest(self):
        return (2 - self.step) * 2.0**self.bias


LAYOUTS = {"f64": Layout(11, 52), "f32": Layout(8, 23), "f16": Layout(5, 10), "bf16": Layout(8, 7)}
NARROW = [LAYOUTS["f32"], LAYOUTS["f16"], LAYOUTS["bf16"], Layout(8, 10), Layout(4, 3), Layout(5, 2)]


def width(kind):
    return 1 if kind in ("pred", "carry") else DTYPES.get(kind, DTYPES["b32"]).itemsize * 8


def words(values):
    return np.array([value % 2**64 for value in values], np.uint64)


def to_bits(values, kind):
    with np.errstate(all="ignore"):
        held = np.asarray(values, np.float64).astype(np.float32 if kind == "bf16" else DTYPES[kind])
    return held.view(f"u{held.itemsize}").astype(np.uint64) >> 16 * (kind == "bf16")


def to_floats(bits, kind):
    with np.errstate(all="ignore"):
        if kind == "bf16":
            return to_floats(bits.astype(np.uint32) << 16, "f32")
        return bits.astype(f"u{width(kind) // 8}").view(DTYPES[kind]).astype(np.float64)


def both_signs(bits, kind):
    return np.concatenate([bits, bits ^ LAYOUTS[kind].sign if kind in LAYOUTS else -bits])


def edges(kind, many):
    """The values that are tried in every combination."""
    if kind in ("amount", "offset", "place"):
        return words({"amount": AMOUNTS, "offset": OFFSETS, "place": [0, 1, 15, 16, 30, 31]}[kind])
    if layout := LAYOUTS.get(kind):
        step, smallest, largest = layout.step, layout.smallest, layout.largest
        values = [0, smallest * step, smallest, 1, 1 + step, largest, np.inf]
        nans = [layout.sign - 9]  # In 16 bits this is the NaN that `.oob` looks for.
        if many:
            values += [smallest * (1 - step), smallest * (1 + step), step / 2, 0.5, 1 - step / 2, 1.5, 3, largest / 2]
            nans += [int(to_bits(np.inf, kind)) + 1]
        return both_signs(np.concatenate([to_bits(values, kind), words(nans)]), kind)
    top = 1 << width(kind) - 1
    values = [0, 1, 2, -1, -2, top, top - 1, top + 1, 0x0123456789ABCDEF]
    if many:
        values += [3, -3, 7, -7, 0x80, 0x7FFF, 0x8000, 0xFFFF, 0x7FFFFF, 0x800000, 0xFFFFFF, 2**31, 2**32 - 1, 2**32]
    return np.unique(words(values) & 2 * top - 1)


def landmarks(kind):
    """For conversions and functions of one value: every limit and tie, with its neighbours."""
    if kind in LAYOUTS:
        values = [0.5, 1.5, 2.5, 2.0**22 + 0.5, 448, 464, 3.141592653589793, 126, 149, 150]
        values += [2.0**bits - less for bits in (7, 8, 15, 16, 31, 32, 63, 64) for less in (0, 0.5, 1)]
        for target in NARROW:
            half = target.step / 2
            values += [1 + half, 1 + 3 * half, target.largest, (2 - half) * 2.0**target.bias]
            values += [target.smallest * factor for factor in (1, 1 - half / 2, 1 - half, half, 3 * half)]
        bits = to_bits(values, kind)
    else:
        values = [2**bit for bit in range(width(kind))] + [65504, 65520]
        for top, precision in itertools.product((14, 15, 30, 31, 62, 63), (8, 11, 24, 53)):
            values += [2**top + odd * 2 ** (top - precision) for odd in (1, 3) if precision <= top < width(kind)]
        bits = words(values)
    around = both_signs(np.concatenate([bits - 1, bits, bits + 1]), kind)
    return np.unique(np.concatenate([around, edges(kind, many=True)]) & 2 ** width(kind) - 1)


def scattered(kind, count, draw):
    """Random values. Short ones make ties and exact results likely, and the extremes overflow and underflow."""
    bits, style = draw.bits(count), draw.bits(count) % 8
    if kind in ("amount", "offset", "place"):
        return {"amount": bits % 40, "offset": bits % 41 - 20, "place": bits % 32}[kind]
    if not (layout := LAYOUTS.get(kind)):
        short = bits >> 63 - draw.bits(count) % width(kind)
        return np.select([style < 2, style == 2], [short, -short], bits)
    near, cut = draw.bits(count) % 8, draw.bits(count) % layout.fraction * (draw.bits(count) % 2)
    exponent = np.select(
        [np.arange(count) < count // 2, style < 2, style == 2, style < 6],
        [layout.bias - 4 + near, near, 2 * layout.bias - near, layout.bias - 14 + draw.bits(count) % 29],
        draw.bits(count) % (2 * layout.bias + 1),
    )
    return bits & layout.sign | exponent << layout.fraction | bits % 2**layout.fraction >> cut << cut


def hard_to_round(kind, draw):
    """Triples on which `a * b + c` goes wrong if it is rounded twice, or is flushed at the wrong moment."""
    layout, rows = LAYOUTS[kind], []
    step, smallest, largest = layout.step, layout.smallest, layout.largest
    for index in range(24):
        x, y = (1 + draw.below(2**layout.fraction) * step for _ in range(2))
        near = (1 + index % 3) * step
        rows += [
            (1 + near, (1 - near) * step / 2, x),  # The product is just short of half a step of c.
            (1 + (2 * index + 1) * step, 1.5, smallest * step),  # The product is a tie, which c breaks.
            (x, y, float(to_floats(to_bits([x * y], kind), kind)[0])),  # They cancel.
            (smallest * (1 + near), (1 - near) * step / 2, smallest * (x - 1)),
            (smallest * (1 + index % 4 * step), 1 - index // 4 * step / 2, 0),
        ]
    rows += [(smallest, step * factor, smallest) for factor in (1 / 8, 1 / 4, 3 / 8, 1 / 2, 3 / 4, 1)]
    rows += [(largest, 2, largest), (1 + step, (1 - step) * step / 2 * 2.0**layout.bias, largest)]
    signs = np.array([(1, 1, 1), (1, 1, -1), (-1, 1, 1), (-1, 1, -1)])
    return to_bits((np.array(rows)[:, None] * signs).reshape(-1, 3).T, kind)


@functools.cache
def operands(kinds, purpose, count):
    if len(kinds) > 1 and kinds[-1] in ("pred", "carry"):
        rest = operands(kinds[:-1], purpose, count)
        return np.vstack([np.tile(rest, 2), np.repeat(words([0, 1]), rest.shape[1])])
    if kinds[0].endswith("16x2"):
        halves = operands(tuple(kind[:-2] for kind in kinds), purpose, count)
        return halves | np.roll(halves, 101, axis=1) << 16
    draw = Draw(kinds)
    if len(kinds) == 1 or purpose == "convert":
        parts = [
            [np.resize(np.roll(landmarks(kind), 37 * row), len(landmarks(kinds[0]))) for row, kind in enumerate(kinds)]
        ]
    else:
        values = [edges(kind, many=len(kinds) == 2 and purpose == "compute") for kind in kinds]
        grid = np.stack([axis.ravel() for axis in np.meshgrid(*values, indexing="ij")])
        parts = [grid if grid.shape[1] <= 4096 else grid[:, draw.bits(2048) % grid.shape[1]]]
    if purpose == "compute" and len(kinds) > 1 and kinds[0] in LAYOUTS:
        parts.append(hard_to_round(kinds[0], draw)[: len(kinds)])
    parts.append([scattered(kind, count // 4 if purpose == "choose" else count, draw) for kind in kinds])
    if kinds[0] in ("e4m3x2", "e5m2x2"):
        parts.append([words(code | (255 - code) << 8 for code in range(256))])
    return np.hstack(parts) & words(2 ** width(kind) - 1 for kind in kinds)[:, None]


def cases_of(form, count=RANDOM):
    special = SPECIAL_SOURCES.get(form.opcode, {})
    kinds = tuple(special.get(index, kind) for index, kind in enumerate(operation.find(form).sources))
    if form.opcode in ("selp", "slct"):
        kinds = (f"b{width(kinds[0])}",) * 2 + kinds[2:]
    chooses = form.opcode in ("set", "setp", "selp", "slct")
    return operands(kinds, "choose" if chooses else "convert" if form.opcode == "cvt" else "compute", count)
