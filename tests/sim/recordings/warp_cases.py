"""The operands that each warp-wide form is recorded with. They come from SHAKE, so no NumPy release changes them."""

import hashlib

import numpy as np

from tests.sim.recordings import warp_kernels as kernels
from tests.sim.recordings.warp_kernels import BITS, EXITS, NO_STRIDE, PASSES_BY, RUNS, WINDOW

LANE = np.arange(32)
FLOATS = {
    "e4m3": (4, 3),
    "e5m2": (5, 2),
    "f16": (5, 10),
    "bf16": (8, 7),
    "tf32": (8, 23),
    "f32": (8, 23),
    "f64": (11, 52),
}
"""The bits of exponent and of fraction."""
EXACT_CASES = 2
"""A product's first cases hold small integers, so no sum is rounded."""


def noise(seed, count, dtype=np.uint64):
    data = hashlib.shake_128(repr(seed).encode()).digest(count * np.dtype(dtype).itemsize)
    return np.frombuffer(data, dtype).copy()


def _choose(seed, choices, count=32):
    return np.array(choices, np.uint64)[noise(seed, count) % np.uint64(len(choices))]


def _mask(lanes):
    return sum(1 << int(lane) for lane in LANE[lanes])


def _memberships():
    """Each lane's role and mask."""
    for group in (LANE // 32, LANE // 16, LANE // 8, LANE // 2, LANE, LANE % 3, _choose("groups", range(5))):
        yield np.full(32, RUNS), [_mask(group == own) for own in group]
    for lanes in (LANE < 16, LANE >= 5, LANE == 31, _choose("some", range(2)) == 1):
        yield np.where(lanes, RUNS, PASSES_BY), [_mask(lanes)] * 32
        yield np.where(lanes, RUNS, EXITS), [0xFFFFFFFF] * 32
    yield np.where(LANE % 5, RUNS, EXITS), 0xFF << (LANE & 24)
    yield np.where(LANE // 8 == 1, PASSES_BY, RUNS), 0xFF << (LANE & 24)


def _shuffle_operands(seed):
    value = 100 + LANE
    yield value, np.full(32, 1), np.full(32, 31)
    yield value, np.full(32, 5), np.full(32, 0)
    yield value, np.full(32, 3), np.full(32, 0x181F)
    yield value, np.full(32, 9), np.full(32, 0x1800)
    yield value, noise((seed, "b"), 32), np.full(32, 0x101F)
    yield value, noise((seed, "b"), 32), noise((seed, "c"), 32)


def _lane_values(seed):
    """The low and high words of a value. A vote takes the lowest bit."""
    zeros = np.zeros(32)
    yield noise(seed, 32), noise((seed, "high"), 32), zeros
    yield _choose(seed, [0, 1, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF]), zeros, zeros
    yield np.full(32, 7), _choose(seed, [0, 0x80000000]), zeros
    yield LANE // 8, LANE // 16, zeros
    yield np.full(32, 0xFFFFFFFE), np.full(32, 3), zeros


def _masked_cases(form):
    operands = _shuffle_operands if form.opcode == "shfl" else _lane_values
    return [[*members, *rest] for seed, members in enumerate(_memberships()) for rest in operands(seed)]


def _floats(seed, element, count, lowest, highest, fraction_bits=52):
    """Either sign, with exponents in a range. One below the least normal exponent gives subnormals."""
    exponent_width, width = FLOATS[element]
    bias = 2 ** (exponent_width - 1) - 1
    exponents = range(max(lowest + bias, 0), min(highest + bias, 2 * bias) + 1)
    dropped = max(width - fraction_bits, 0)
    fraction = noise((seed, "fraction"), count) % 2**width >> dropped << dropped
    sign = _choose((seed, "sign"), [0, 1], count)
    return (sign << exponent_width | _choose(seed, exponents, count)) << width | fraction


def _float_cases(matrix, element, count):
    exponent_width, width = FLOATS[element]
    bias, sign = 2 ** (exponent_width - 1) - 1, 1 << (exponent_width + width)
    infinity, one = (2 * bias + 1) << width, bias << width
    rare = noise((matrix, "rare"), count) % 20 == 0
    for seed in range(EXACT_CASES):
        yield _floats((matrix, seed), element, count, 1, 2, fraction_bits=1)
    yield _floats(matrix, element, count, -2, 1)
    yield _floats(matrix, element, count, -9, 5)
    # Subnormal factors with normal products, then subnormal sums, then sums that overflow.
    ranges = {"a": (-bias, -bias), "b": (bias - 3, bias), "c": (-3, 0)}
    yield _floats(matrix, element, count, *ranges[matrix], fraction_bits=4)
    ranges = {"a": (-bias, 2 - bias), "b": (-6, -3), "c": (-bias, -bias)}
    yield _floats(matrix, element, count, *ranges[matrix], fraction_bits=4)
    ranges = {"a": (bias - 2, bias), "b": (-5, -2), "c": (bias - 1, bias)}
    yield _floats(matrix, element, count, *ranges[matrix], fraction_bits=2) & (sign - 1)
    # A NaN whose only set bit is the lowest shows what is dropped from a tf32.
    edges = _choose(matrix, [infinity, sign | infinity, sign - 1, infinity | 1, 0, sign], count)
    yield np.where(rare, edges, _choose((matrix, "plain"), [one, sign | one, 0], count))
    yield np.full(count, one if matrix == "b" else sign, np.uint64)


def _integer_cases(matrix, count):
    for seed in range(EXACT_CASES):
        yield _choose((matrix, seed), range(8), count)
    yield noise(matrix, count)
    if matrix != "c":
        yield noise(matrix, count)
        yield _choose(matrix, [0x7F, 0x80, 0xFF], count)
        return
    # So near the limits that a partial sum can pass one while the total does not.
    for reach in (2**14, 2**16):
        yield 2**31 - reach + noise((matrix, reach), count) % (2 * reach)


def _product_cases(form):
    operands = []
    for matrix, element in zip("abc", kernels.elements_of(form), strict=False):
        count = kernels.words_in(form, matrix, element) * 1024 // BITS[element]
        cases = _float_cases(matrix, element, count) if element in FLOATS else _integer_cases(matrix, count)
        words = np.array(list(cases)).astype(f"<u{BITS[element] // 8}").view("<u4")
        operands.append(words.reshape(len(words), 32, -1).swapaxes(1, 2))
    return np.concatenate(operands, axis=1)


def least_alignment(form):
    """The widest access in the machine code that ptxas makes of a `wmma.load` or `wmma.store`, in bytes."""
    matrix, size = form.modifiers[1], BITS[form.type] // 8
    if matrix in "cd":
        return 4 if size == 2 else size * (2 if ("row" in form) != ("m8n32k16" in form) else 1)
    if size == 1 and ("row" in form) != (matrix == "a"):
        return 1
    return 16 if size <= 2 and form.which("shared", "shared::cta") else max(size, 4)


def _placements(form):
    """The offset in bytes and the stride of each case."""
    if form.opcode != "wmma":
        rows = 16 * np.argsort(noise("rows", WINDOW // 16), kind="stable")[:32]
        unused = np.greater_equal(LANE, 8 * int(form.which("x1", "x2", "x4")[1]))
        repeats = 16 * (LANE % 3) if form.opcode == "ldmatrix" else 48 * LANE
        return [(16 * LANE, 0), (16 * LANE, 0), (rows, 0), (np.where(unused, 0x100001, rows), 0), (repeats, 0)]
    m, n, k = kernels.shape_of(form)
    length = {"a": (m, k), "b": (k, n)}.get(form.modifiers[1], (m, n))["row" in form]
    size, least = BITS[form.type] // 8, least_alignment(form)
    placements = [(0, length), (0, length), (64, NO_STRIDE), (32, length + 16 // size), (least, length + least // size)]
    return [*placements, (96, 0)] if "load" in form else placements


def _labelled(case, count):
    """In the first two cases, each byte holds the low and then the high byte of its own position."""
    return (np.arange(count) >> 8 * case).astype(np.uint8) if case < 2 else noise(case, count, np.uint8)


def _memory_cases(form):
    stored = kernels.kernel_of(form).sources - 3
    sources, memory = [], []
    for case, (offset, stride) in enumerate(_placements(form)):
        either = form.opcode == "wmma" and not form.which("global", "shared", "shared::cta")
        shared = case % 2 if either else "global" not in form
        registers = _labelled(case, 128 * stored).view("<u4").reshape(32, stored).T
        sources.append([*(np.broadcast_to(word, 32) for word in (offset, stride, shared)), *registers])
        memory.append(np.full(WINDOW, 0xEE, np.uint8) if stored else _labelled(case, WINDOW))
    return sources, np.array(memory)


def cases_of(form):
    """The kernel's `sources` and `memory`."""
    family, memory = kernels.family_of(form), np.zeros(1, np.uint8)
    if family in ("mma", "wmma.mma"):
        sources = _product_cases(form)
    elif family == "movmatrix":
        sources = [[_labelled(case, 128).view("<u4")] for case in (0, 2)]
    elif family in ("wmma.load", "wmma.store", "ldmatrix", "stmatrix"):
        sources, memory = _memory_cases(form)
    else:
        sources = _masked_cases(form)
    return np.array([[np.asarray(word).astype(np.uint32) for word in case] for case in sources]), memory
