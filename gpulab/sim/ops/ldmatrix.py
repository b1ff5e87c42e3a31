"""Moves 8x8 matrices of 16-bit elements: `ldmatrix`, `stmatrix` and `movmatrix`.

Lane 8i+r gives the address of row r of matrix i. The addresses of the other lanes are never looked at.
"""

from __future__ import annotations

import numpy as np

from gpulab.ptx.forms import Form
from gpulab.sim.operation import DTYPES, Lanes, WarpOperation, Warps, operation
from gpulab.sim.ops import fragments
from gpulab.sim.ops.fragments import Fragment

_LANE = np.arange(32)


def _matrices(form: Form) -> Fragment:
    count = int((form.which("x1", "x2", "x4") or "x1")[1])
    tile = fragments.factor("b16", 8, 8)
    places = (tile.transposed() if "trans" in form else tile).places
    return Fragment("b16", (count, 8, 8), np.hstack([places + 64 * index for index in range(count)]))


def _shares(warps: Warps, address: Lanes, count: int) -> Lanes:
    """Where each lane's share of the rows starts. With `count` words each, one access covers them exactly once."""
    row, word = np.divmod(_LANE * count, 4)
    rows = address.take(row, axis=1)
    warps.require_aligned(rows, 16)
    starts: Lanes = rows + 4 * word
    return starts


def _space(form: Form) -> str:
    return "shared" if form.which("shared", "shared::cta") else "generic"


@operation("ldmatrix.sync.aligned.m8n8.x4.b16")
def load_matrices(form: Form) -> WarpOperation:
    matrices = _matrices(form)
    count = len(matrices.registers)

    def compute(warps: Warps, address: Lanes) -> tuple[Lanes, ...]:
        words = warps.load(_shares(warps, address, count), DTYPES["b32"], count)
        return matrices.scatter(fragments.join(words, matrices.storage))

    return WarpOperation(matrices.registers, ("address",), compute, space=_space(form))


@operation("stmatrix.sync.aligned.m8n8.x4.b16")
def store_matrices(form: Form) -> WarpOperation:
    matrices = _matrices(form)
    count = len(matrices.registers)

    def compute(warps: Warps, address: Lanes, *registers: Lanes) -> tuple[()]:
        warps.store(_shares(warps, address, count), fragments.split(matrices.gather(registers), DTYPES["b32"]))
        return ()

    return WarpOperation((), ("address", *matrices.registers), compute, space=_space(form))


@operation("movmatrix.sync.aligned.m8n8.trans.b16")
def transpose(form: Form) -> WarpOperation:
    before, after = fragments.factor("b16", 8, 8), _matrices(form)
    return WarpOperation(("b32",), ("b32",), lambda warps, register: after.scatter(before.gather([register])))
