"""Which texels a texture unit reads, and with what weights. Each lookup gives four 32-bit words for each thread.

CUDA's manual gives only the 8 bits of a weight. The rest was found by fitting an H200's results.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from gpulab.sim.blending import WEIGHT_BITS, blend
from gpulab.sim.operation import Lanes
from gpulab.sim.textures import SimulatedTexture

_WHOLE = 1 << WEIGHT_BITS
_HALF = _WHOLE // 2
_FAR = 2.0**30
"""Outside any texture, and as a normalized coordinate, a whole number of mirrored pairs."""
_GATHERED = ((0, 1), (1, 1), (1, 0), (0, 0))


def fetch(texture: SimulatedTexture, point: Sequence[Lanes], offsets: Sequence[Lanes]) -> Lanes:
    """By integer coordinates, which know no filter and no address mode."""
    indices = [index.astype(np.int64) for index in point]
    if not texture.is_linear_memory:
        indices = [index + offset for index, offset in zip(indices, offsets, strict=True)]
    return _words(_texels(texture, indices, "border"))


def sample(texture: SimulatedTexture, point: Sequence[Lanes], offsets: Sequence[Lanes]) -> Lanes:
    positions = _positions(texture, point, offsets)
    if texture.filter == "point":
        return _words(_texels(texture, [np.floor(each).astype(np.int64) for each in positions], texture.address))
    fixed = [_from_centre(each) for each in positions]
    if texture.address == "clamp":
        fixed = [np.clip(each, 0, (length - 1) * _WHOLE) for each, length in zip(fixed, texture.lengths, strict=True)]
    fractions = [each % _WHOLE for each in fixed]
    texels, is_read = [], []
    for reversed_steps in itertools.product((0, 1), repeat=len(fixed)):
        steps = reversed_steps[::-1]
        indices = [each // _WHOLE + step for each, step in zip(fixed, steps, strict=True)]
        texels.append(_texels(texture, indices, texture.address))
        is_read.append(np.all([fraction >= step for fraction, step in zip(fractions, steps, strict=True)], axis=0))
    weights = _weights(fractions)[..., None]
    corners = *weights.shape[:-1], -1
    return _words(blend(np.reshape(texels, corners), weights, np.reshape(is_read, corners)))


def gather(texture: SimulatedTexture, point: Sequence[Lanes], offsets: Sequence[Lanes], channel: int) -> Lanes:
    """One channel of the four texels that a linear filter would blend."""
    x, y = (_from_centre(each) // _WHOLE for each in _positions(texture, point, offsets))
    corners = [_words(_texels(texture, [x + right, y + down], texture.address)) for right, down in _GATHERED]
    return np.stack([corner[:, channel] for corner in corners], axis=1)


def _positions(texture: SimulatedTexture, point: Sequence[Lanes], offsets: Sequence[Lanes]) -> list[Lanes]:
    """In texels. NaN and subnormal numbers count as 0."""
    positions = []
    for axis, (coordinate, offset, length) in enumerate(zip(point, offsets, texture.lengths, strict=True)):
        is_normal = abs(coordinate) >= np.finfo(np.float32).tiny
        position = np.clip(np.where(is_normal, coordinate, 0).astype(np.float64), -_FAR, _FAR)
        if texture.normalized:
            steps = 2.0 ** _normalized_bits(texture.lengths, axis)
            position = np.floor(position * steps) / steps * length
        positions.append(position + offset)
    return positions


def _normalized_bits(lengths: Sequence[int], axis: int) -> int:
    """How many fractional bits of a normalized coordinate are kept. A large texture has more."""
    for_depth = 22 if len(lengths) == 3 and lengths[2] > 2049 else 21  # Recorded at 2049, and next at 4095.
    if axis == 2:
        return for_depth
    longest = max(lengths[:2])
    return max(for_depth, 21 if longest <= 8192 else 22 if longest <= 65536 else 23)


def _from_centre(position: Lanes) -> Lanes:
    """In 256ths of a texel, from the centre of the first."""
    return np.asarray(np.floor(position * _WHOLE + 0.5), np.int64) - _HALF


def _weights(fractions: Sequence[Lanes]) -> Lanes:
    """By slice, corner and thread. The whole is split along z, then x, then y, with each part rounded to 256ths."""
    x = fractions[0]
    if len(fractions) == 1:
        return np.array([[_WHOLE - x, x]])
    y, slices = fractions[1], []
    for share in (_WHOLE - fractions[2], fractions[2]) if len(fractions) == 3 else (_WHOLE,):
        right = (x * share + _HALF) // _WHOLE
        left = share - right
        upper_left, lower_right = (left * (_WHOLE - y) + _HALF) // _WHOLE, (right * y + _HALF) // _WHOLE
        slices.append([upper_left, right - lower_right, left - upper_left, lower_right])
    return np.array(slices)


def _texels(texture: SimulatedTexture, indices: Sequence[Lanes], address: str) -> Lanes:
    inside = [_addressed(index, length, address) for index, length in zip(indices, texture.lengths, strict=True)]
    texels: Lanes = texture.texels[tuple(reversed(inside))]
    if address == "border":
        texels[np.any([moved != index for moved, index in zip(inside, indices, strict=True)], axis=0)] = 0
    return texels


def _addressed(index: Lanes, length: int, address: str) -> Lanes:
    if address == "wrap":
        return index % length
    if address == "mirror":
        return np.asarray(np.minimum(index % (2 * length), (-1 - index) % (2 * length)))
    return np.clip(index, 0, length - 1)


def _words(texels: Lanes) -> Lanes:
    """Channels that the texture lacks are 0."""
    words = np.zeros((len(texels), 4), f"{texels.dtype.kind}4")
    words[:, : texels.shape[1]] = texels
    return words.view(np.uint32)
