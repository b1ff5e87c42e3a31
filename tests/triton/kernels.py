"""Kernels in the styles of Triton's tutorials."""

import functools
import inspect

import triton
import triton.language as tl

import gpulab
from tests.triton.helpers import fetch

wrapped = functools.cache(gpulab.from_triton)
"""So that the tests share what was compiled."""


def line_of(function, code):
    rows, first = inspect.getsourcelines(function.fn)
    return first + next(index for index, row in enumerate(rows) if code in row)


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    total = tl.load(x + i, mask=i < n) + tl.load(y + i, mask=i < n)
    tl.store(out + i, total, mask=i < n)


@triton.jit
def unmasked(x, out, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = fetch(x, i)
    tl.store(out + i, values * 2)


@triton.jit
def softmax(x, out, columns, BLOCK: tl.constexpr):
    row, i = tl.program_id(0), tl.arange(0, BLOCK)
    values = tl.load(x + row * columns + i, mask=i < columns, other=-float("inf"))
    powers = tl.exp(values - tl.max(values))
    tl.store(out + row * columns + i, powers / tl.sum(powers), mask=i < columns)


@triton.jit
def matmul(a, b, c, K, a_strides, b_strides, c_row, TILE: tl.constexpr):
    rows, columns = tl.program_id(0) * TILE + tl.arange(0, TILE), tl.program_id(1) * TILE + tl.arange(0, TILE)
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, K, 32):
        k = start + tl.arange(0, 32)
        left = tl.load(a + rows[:, None] * a_strides[0] + k[None, :] * a_strides[1])
        right = tl.load(b + k[:, None] * b_strides[0] + columns[None, :] * b_strides[1])
        total = tl.dot(left, right, total)
    tl.store(c + rows[:, None] * c_row + columns[None, :], total)


@triton.heuristics({"BLOCK": lambda arguments: triton.next_power_of_2(arguments["n"])})
@triton.jit
def affine(x, bias, out, n, stride, check, BLOCK: tl.constexpr, scale=2.0):
    i = tl.arange(0, BLOCK)
    values = tl.load(x + i * stride, mask=i < n) * scale
    if bias is not None:
        values += tl.load(bias)
    if check:
        values = -values
    tl.store(out + i, values, mask=i < n)


@triton.jit
def total(x, out, n, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK <= 1024)
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(out, tl.sum(tl.load(x + i, mask=i < n, other=0)))


def tuned_total(**options):
    configs = [triton.Config({"BLOCK": block}, num_warps=2) for block in (2048, 64, 512)]
    return triton.autotune(configs, key=["n"], **options)(total)


@triton.jit
def in_place(x, SHIFT: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(x + i, tl.load(x + (i + SHIFT) % BLOCK) * 2)


@triton.jit
def transpose_tiles(source, scale, target):
    row = tl.program_id(0) * 16
    target.store([0, row], source.load([row, 0]).T * scale)


@triton.jit
def misshapen(x):
    tl.store(x + tl.arange(0, 100), 0)


@triton.jit
def through_descriptor(x, rows):
    tiles = tl.make_tensor_descriptor(x, [rows, 32], [32, 1], [16, 32])
    corner = [tl.program_id(0) * 16, 0]
    tiles.store(corner, tiles.load(corner) + 1)


@triton.jit
def count_warps(out, num_warps: tl.constexpr):
    tl.store(out, 100 * num_warps + tl.extra.cuda.num_warps())
