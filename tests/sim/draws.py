"""Seeded numbers that are the same on every version of Python and NumPy, as recordings need: SplitMix64."""

import hashlib
import math

import numpy as np

GOLDEN = 0x9E3779B97F4A7C15
MASK = 2**64 - 1


def mix(z):
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 & MASK
    z = (z ^ z >> 27) * 0x94D049BB133111EB & MASK
    return z ^ z >> 31


def digest(*parts):
    """A short name for the contents of some strings and arrays."""
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(part.encode() if isinstance(part, str) else np.asarray(part).tobytes())
    return hashed.hexdigest()[:16]


class Draw:
    def __init__(self, seed):
        self.state = int(digest(str(seed)), 16)

    def below(self, limit):
        self.state = self.state + GOLDEN & MASK
        return mix(self.state) % limit

    def choice(self, choices):
        return choices[self.below(len(choices))]

    def bits(self, *shape, dtype=np.uint64):
        steps = np.arange(1, math.prod(shape) + 1, dtype=np.uint64)
        return mix(steps * GOLDEN + self.below(2**64)).astype(dtype).reshape(shape)

    def integers(self, *shape, low=-1000, high=1000, dtype=np.int32):
        return ((self.bits(*shape) % (high - low)).astype(np.int64) + low).astype(dtype)

    def floats(self, *shape, low=-1, high=1, dtype=np.float32):
        return ((self.bits(*shape) >> 11) * 2.0**-53 * (high - low) + low).astype(dtype)
