"""The instructions behind `nvcuda::wmma`. PTX leaves their fragment layouts open; these are Hopper's."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gpulab.ptx.forms import Form
from gpulab.sim.operation import Lanes, WarpOperation, Warps, operation
from gpulab.sim.ops import fragments
from gpulab.sim.ops.fragments import Fragment
from gpulab.sim.ops.mma import multiply_accumulate


def _fragment(form: Form, matrix: str, element: str) -> Fragment:
    """The hardware works in products of 16 rows by 8 columns, so it computes `m8n32k16` transposed."""
    m, n, k = fragments.shape_of(form)
    if matrix in "cd":
        return fragments.accumulator(element, n, m).transposed() if n > m else fragments.accumulator(element, m, n)
    leads = (matrix == "b") == (n > m)
    one = fragments.factor(element, m if matrix == "a" else n, k, band=16 if leads else 8)
    if element == "f16":  # Always eight registers, as on Volta: the matrix repeats to fill them.
        one = Fragment(element, one.shape, np.tile(one.places, 8 // len(one.registers)))
    return one if matrix == "a" else one.transposed()


class _Tile:
    """A fragment's matrix in memory: rows or columns, here called lines, a stride apart."""

    def __init__(self, form: Form) -> None:
        matrix = form.modifiers[1]
        fragment = _fragment(form, matrix, form.type)
        self.fragment = fragment if "row" in form else fragment.transposed()
        self.space = (form.which("global", "shared", "shared::cta") or "generic").removesuffix("::cta")
        self.size = fragment.storage.itemsize
        lines, self.length = self.fragment.shape
        self.share = lines * self.length * self.size // 32
        """How many bytes each lane moves."""
        self.alignment = self._widest_access(matrix)

    def _widest_access(self, matrix: str) -> int:
        """PTX asks for more alignment than this, but the hardware faults only on the accesses that it makes."""
        first, second = np.resize(self.fragment.places[0], 2)
        neighbours = second == first + 1
        if self.size == 2 or (self.size == 1 and neighbours):  # Whole registers move, by ldmatrix where it can.
            return 16 if matrix in "ab" and self.space == "shared" else 4
        return self.size * (2 if neighbours else 1)

    def accesses(self, warps: Warps, address: Lanes, stride: Lanes | None) -> tuple[list[Lanes], np.dtype[Any], int]:
        """The addresses of each access, and its word and count: as wide as alignment allows, to need few."""
        line_bytes = self.length * self.size
        pitch = line_bytes if stride is None else stride[:, :1].astype(np.int64) * self.size
        low_bits = int(np.bitwise_or.reduce(address | pitch, axis=None))
        if low_bits % self.alignment:
            warps.require_aligned(address, self.alignment)
            warps.require_aligned(address + pitch, self.alignment)
        width = math.gcd(low_bits & 15, self.share, line_bytes, 16)
        lines, offsets = np.divmod(np.arange(0, 32 * self.share, width).reshape(32, -1).T, line_bytes)
        word = np.dtype(f"u{min(width, 8)}")
        addresses = [address + (pitch * line + offset) for line, offset in zip(lines, offsets, strict=True)]
        return addresses, word, width // word.itemsize


@operation("wmma.load.a.sync.aligned.row.m16n16k16.f16")
def load(form: Form) -> WarpOperation:
    tile = _Tile(form)

    def compute(warps: Warps, address: Lanes, stride: Lanes | None = None) -> tuple[Lanes, ...]:
        addresses, word, count = tile.accesses(warps, address, stride)
        words = [loaded for start in addresses for loaded in warps.load(start, word, count)]
        return tile.fragment.scatter(fragments.join(words, tile.fragment.storage))

    return WarpOperation(tile.fragment.registers, ("address", "s32"), compute, optional=1, space=tile.space)


@operation("wmma.store.d.sync.aligned.row.m16n16k16.f32")
def store(form: Form) -> WarpOperation:
    tile = _Tile(form)
    held = len(tile.fragment.registers)

    def compute(warps: Warps, address: Lanes, *sources: Lanes) -> tuple[()]:
        addresses, word, count = tile.accesses(warps, address, sources[held] if len(sources) > held else None)
        words = fragments.split(tile.fragment.gather(sources[:held]), word)
        for index, start in enumerate(addresses):
            warps.store(start, words[index * count : (index + 1) * count])
        return ()

    return WarpOperation((), ("address", *tile.fragment.registers, "s32"), compute, optional=1, space=tile.space)


@operation("wmma.mma.sync.aligned.row.col.m16n16k16.f32.f32")
def mma(form: Form) -> WarpOperation:
    """`row` and `col` change nothing here: the load has already put each element in its place."""
    d, *factors, c = form.types
    elements = (d, *(factors or ("f16", "f16")), c)
    d_fragment, a, b, c_fragment = (_fragment(form, *pair) for pair in zip("dabc", elements, strict=True))
    return multiply_accumulate(form, d_fragment, a, b, c_fragment)
