"""Finds a spectrum's strongest peaks on its device, and where each lies between the bins."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpulab.fft.engines.protocol import Engine

_DEEPEST, _ABOVE_NOISE, _CONTRAST = 1e-6, 10, 2.5
"""A peak is at least this share of the strongest, this many times the median, and this many times the bins near it."""
_NEAR = 4, 7, 11
"""Bins. Each window's main lobe has ended by the first, and other tones are seldom at them all."""
_SAMPLES = 4096
_ROUNDING = 1e-4
"""A tone whose neighbours are below this share of it lies on its bin."""


class Summit(NamedTuple):
    place: tuple[int, ...]
    """Its bin along each axis."""
    offsets: tuple[float, ...]
    """From there to its true frequency."""
    height: float


def find_summits(engine: Engine, values: Any, wanted: Any, paddings: Sequence[float], most: int) -> list[Summit]:
    """The highest of `values` where `wanted` holds, and then others that stand out.

    `paddings` says for each axis how many times longer the transform is than the signal.
    """
    heights = values * wanted
    first = int(engine.to_numpy(heights.argmax()))
    top = float(engine.to_numpy(heights.reshape(-1)[first]))
    if not 0 < top < math.inf:
        return []
    noise = float(np.median(engine.to_numpy(values.reshape(-1)[:: values.size // _SAMPLES | 1])))
    heights *= values >= max(_DEEPEST * top, _ABOVE_NOISE * noise if values.size > 2 * _NEAR[-1] else 0)
    for axis, padding in enumerate(paddings):
        heights *= _stands_out(values, axis, padding)
    flat, places = heights.reshape(-1), [first]
    while len(places) < most:
        flat[places[-1]] = 0
        if not engine.to_numpy(flat[place := int(engine.to_numpy(flat.argmax()))]):
            break
        places.append(place)
    return [_refined(engine, values, tuple(map(int, np.unravel_index(at, values.shape))), paddings) for at in places]


def _stands_out(values: Any, axis: int, padding: float) -> Any:
    if (size := values.shape[axis]) < 3:
        return True
    found = (values > np.roll(values, 1, axis)) & (values >= np.roll(values, -1, axis))
    for side in (1, -1) if size > 2 * _NEAR[-1] * padding else ():
        nearby = (np.roll(values, side * round(bins * padding), axis) for bins in _NEAR)
        found &= values > _CONTRAST * functools.reduce(np.minimum, nearby)
        if padding > 1:  # Padding shows the side lobes, each of which has a higher one beside it.
            found &= values >= np.roll(values, side * round(padding), axis)
    return found


def _refined(engine: Engine, values: Any, place: tuple[int, ...], paddings: Sequence[float]) -> Summit:
    height, offsets = float(engine.to_numpy(values[place])), []
    gain = 1.0
    for axis, (at, padding) in enumerate(zip(place, paddings, strict=True)):
        around = values[(*place[:axis], slice(max(at - 2, 0), at + 3), *place[axis + 1 :])]
        offset, factor = _between(engine.to_numpy(around) / height, padding) if len(around) == 5 else (0.0, 1.0)
        offsets.append(offset)
        gain *= factor
    return Summit(place, tuple(offsets), height * gain)


def _between(around: NDArray[Any], padding: float) -> tuple[float, float]:
    """From five bins, over the middle one: how far from that a tone lies, and how much higher it really is."""
    side = 1 if around[3] > around[1] else -1
    toward, away, beyond = (float(around[2 + side * bins]) for bins in (1, -1, -2))
    if not _ROUNDING < toward <= 1 or not away:
        return 0.0, 1.0
    # With no window, a tone leaks into each bin as one over their distance.
    offset = toward / (1 + toward)
    if padding == 1 and beyond > offset / (2 + offset) / 2:
        return side * offset, 1 / float(np.sinc(offset))
    # A window, or padding, rounds the top, and the logarithms then lie near a parabola.
    near, far = math.log(toward), math.log(away)
    offset = (near - far) / (-2 * (near + far)) if near + far else 0.0
    return side * offset, math.exp((near - far) * offset / 4)
