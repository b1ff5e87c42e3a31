"""Reduces a spectrum on its device to what a plot can show. Each point is the largest of those that it stands for."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpulab.fft.engines.protocol import Engine
from gpulab.fft.errors import PlanValueError
from gpulab.fft.peaks import find_summits
from gpulab.fft.request import TransformRequest
from gpulab.fft.strided import REAL_OF, Strided

MOST_LINES, _MOST_PEAKS = 4, 6
_LINE_POINTS, _IMAGE_POINTS = 2048, (320, 400)
_CROWDED = 0.06
"""Cycles a sample. Peaks that all lie below this get a logarithmic axis, unless the user has chosen one."""


class Viewpoint(NamedTuple):
    """What the user asks of a plot."""

    rate: float | None = None
    band: tuple[float, float] | None = None
    """In cycles a sample."""
    is_logarithmic: bool = False


class Scale(NamedTuple):
    """One axis of a plot."""

    axis: int | None
    """The array's axis, for frequencies. None for the signals of a batch."""
    edges: NDArray[np.float64]
    """Of the points: in cycles a sample, or in signals."""


class Peak(NamedTuple):
    row: float
    """A frequency, or a signal's number."""
    frequency: float
    level: float


class Spectrum(NamedTuple):
    levels: NDArray[Any]
    """By row and column."""
    rows: Scale
    columns: Scale
    peaks: Sequence[Peak]
    """The strongest first."""
    points: int
    """How many values there were."""
    has_amplitudes: bool
    """Otherwise the levels are those of a real result, as it is."""
    is_logarithmic: bool
    has_negatives: bool = False
    """The result is real, and so the levels are not quite its values."""

    @property
    def is_image(self) -> bool:
        return self.rows.axis is not None or self.rows.edges[-1] > MOST_LINES


class _BinRange(NamedTuple):
    """Neighbouring entries along an axis."""

    start: int
    end: int
    first: int
    """The bin at `start`, which is negative for the second half of a complex spectrum."""

    def within(self, low: int, high: int) -> _BinRange:
        """The part from bin `low` to the one before `high`."""
        shift = self.start - self.first
        start = max(self.start, low + shift)
        return _BinRange(start, min(self.end, high + shift), start - shift)


class _Frequencies(NamedTuple):
    """One transformed axis."""

    axis: int
    length: int
    padding: float
    pieces: list[_BinRange]
    """From left to right."""

    def bin_at(self, index: int) -> int:
        return next(first + index - start for start, end, first in self.pieces if start <= index < end)


def reduce_spectrum(
    engine: Engine, request: TransformRequest, address: int, array: Strided, view: Viewpoint
) -> Spectrum:
    """`array` is the side of the transform that holds frequencies. NumPy's functions dispatch to its library."""
    values, shown = _magnitudes(engine, request, address, array), list(dict.fromkeys(reversed(request.axes)))[:2][::-1]
    *_, columns = axes = [_frequencies(request, axis, values.shape[axis], view.band) for axis in shown]
    values, points = np.moveaxis(values, shown, range(-len(shown), 0)), values.size
    if len(shown) == 2:
        values = values.max(axis=tuple(range(values.ndim - 2))) if values.ndim > 2 else values
    else:
        values = values.reshape(-1, values.shape[-1])
    has_amplitudes = request.is_inverse or array.element in REAL_OF or request.kind == "hfft"
    is_real = "rfft" in request.kind or (request.kind.startswith("fft") and request.element not in REAL_OF)
    if has_amplitudes:
        _to_amplitudes(values, request, axes, is_real)
    peaks = _peaks(engine, values, axes, is_real)

    as_lines = len(shown) == 1 and len(values) <= MOST_LINES
    most_rows, most_columns = (MOST_LINES, _LINE_POINTS) if as_lines else _IMAGE_POINTS
    tones = {round(peak.frequency * columns.length) for peak in peaks} - {0}
    is_crowded = as_lines and is_real and not view.band and 0 < max(tones, default=0) < _CROWDED * columns.length
    is_logarithmic = view.is_logarithmic or is_crowded
    pieces = list(_octaves(columns.pieces, is_real)) if is_logarithmic else columns.pieces
    values, column_edges = _largest(values, pieces or columns.pieces, most_columns, is_logarithmic)
    values, row_edges = _largest(
        values.T, axes[0].pieces if axes[1:] else [_BinRange(0, len(values), 0)], most_rows, False
    )
    rows = Scale(shown[0], row_edges / axes[0].length) if axes[1:] else Scale(None, row_edges)
    scale = Scale(columns.axis, column_edges / columns.length)
    has_negatives = not has_amplitudes and bool(engine.to_numpy((engine.view(address, array) < 0).any()))
    levels = engine.to_numpy(values.T)
    return Spectrum(levels, rows, scale, peaks, points, has_amplitudes, is_logarithmic and bool(pieces), has_negatives)


def _magnitudes(engine: Engine, request: TransformRequest, address: int, array: Strided) -> Any:
    """A new array."""
    values = engine.view(address, array)
    if array.element == "complex32":
        values = np.hypot(values[..., 0].astype(np.float32), values[..., 1])
    if request.is_inverse:  # What the transform crops is no part of it.
        kept = {axis: leg.shape_in(array.shape)[axis] for leg in reversed(request.legs) for axis in leg.axes}
        values = values[tuple(slice(kept.get(axis)) for axis in range(len(array.shape)))]
    return abs(values if values.dtype.kind in "fc" and values.itemsize > 2 else values.astype(np.float32))


def _frequencies(request: TransformRequest, axis: int, size: int, band: tuple[float, float] | None) -> _Frequencies:
    # An axis may have been given twice, with two lengths. The input meets its first leg, and the result its last.
    legs = [leg for leg in request.legs if axis in leg.axes]
    leg = legs[0 if request.is_inverse else -1]
    length, is_halved = leg.lengths[leg.axes.index(axis)], "rfft" in request.kind and axis == request.axes[-1]
    turn = size if is_halved else min((length + 1) // 2, size)
    pieces = [_BinRange(turn, size, turn - length), _BinRange(0, turn, 0)]
    if band:
        pieces = [piece.within(math.floor(band[0] * length), math.ceil(band[1] * length) + 1) for piece in pieces]
    if not (pieces := [piece for piece in pieces if piece.start < piece.end]):
        raise PlanValueError(
            "--range holds none of this spectrum, which ends at half of --rate, or at 0.5 without that."
        )
    padding = 1 if request.is_inverse or request.kind == "hfft" else max(length / request.shape[axis], 1)
    return _Frequencies(axis, length, padding, pieces)


def _to_amplitudes(values: Any, request: TransformRequest, axes: Sequence[_Frequencies], is_real: bool) -> None:
    """In place. A real wave is shared between a frequency and its negative, unless those are the same bin."""
    lengths = dict(zip(request.axes, request.lengths, strict=True))
    given = math.prod(n if request.kind == "hfft" else min(n, request.shape[axis]) for axis, n in lengths.items())
    values *= (2 if is_real else 1) * (request.scale if request.is_inverse else 1 / (given * request.scale))
    own_images = [[0, each.length // 2] if each.length % 2 == 0 else [0] for each in axes]
    for place in itertools.product(*own_images) if is_real else ():
        if all(at < size for at, size in zip(place, values.shape[-len(place) :], strict=True)):
            values[(..., *place)] /= 2


def _peaks(engine: Engine, values: Any, axes: Sequence[_Frequencies], is_real: bool) -> list[Peak]:
    """Of a real signal's mirror images, one is enough."""
    searched = values if axes[1:] else values.max(axis=0) if len(values) > 1 else values[0]
    wanted, columns = np.zeros_like(searched, dtype=bool), axes[-1]
    has_both = is_real and columns.pieces[-1].first >= 0
    for pieces in itertools.product(*(each.pieces for each in axes)):
        wanted[tuple(slice(start, end) for start, end, _ in pieces)] = not (has_both and pieces[-1].first < 0)
    if is_real and axes[1:]:
        wanted[axes[0].length // 2 + 1 :, 0] = False
    peaks = []
    for place, offsets, height in find_summits(engine, searched, wanted, [each.padding for each in axes], _MOST_PEAKS):
        *row, frequency = (
            (each.bin_at(at) + by) / each.length for each, at, by in zip(axes, place, offsets, strict=True)
        )
        peaks.append(Peak(row[0] if row else int(engine.to_numpy(values[:, place[0]].argmax())), frequency, height))
    return sorted(peaks, key=lambda peak: -peak.level)


def _octaves(pieces: Sequence[_BinRange], is_real: bool) -> Iterator[_BinRange]:
    """For a real signal, those above zero."""
    powers = [1 << power for power in range(max(piece.end for piece in pieces).bit_length() + 1)]
    edges = powers if is_real else [*(1 - power for power in reversed(powers)), *powers]
    parts = (piece.within(low, high) for piece in pieces for low, high in itertools.pairwise(edges))
    return (part for part in parts if part.start < part.end)


def _largest(values: Any, pieces: Sequence[_BinRange], most: int, equally: bool) -> tuple[Any, NDArray[np.float64]]:
    """The maxima over groups of columns, and the groups' edges. With `equally`, each piece gets as many groups."""
    parts, edges, count = [], list[int](), sum(end - start for start, end, _ in pieces)
    for start, end, first in pieces:
        group = math.ceil((end - start) * len(pieces) / most if equally else count / most)
        whole = start + (end - start) // group * group
        if whole > start:
            parts.append(values[:, start:whole].reshape(len(values), -1, group).max(axis=2))
        if end > whole:
            parts.append(values[:, whole:end].max(axis=1, keepdims=True))
        edges += range(first, first + end - start, group)
    start, end, first = pieces[-1]
    return np.concatenate(parts, axis=1), np.array([*edges, first + end - start]) - 0.5
