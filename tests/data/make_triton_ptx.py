"""Writes triton_matmul.ptx, the parser's sample of Triton's output. It needs Triton, but no GPU."""

import re
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget


@triton.jit
def matmul(a, b, c, scale, steps, TILE: tl.constexpr):
    square = tl.arange(0, TILE)[:, None] * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for step in range(steps):
        total += tl.dot(tl.load(a + square + step * TILE * TILE), tl.load(b + square + step * TILE * TILE))
    tl.store(c + square, total * scale + tl.sum(total))


if __name__ == "__main__":
    types = {"a": "*fp16", "b": "*fp16", "c": "*fp32", "scale": "fp32", "steps": "i32", "TILE": "constexpr"}
    aligned = {(index,): [["tt.divisibility", 16]] for index in range(3)}
    source = triton.compiler.ASTSource(matmul, types, {"TILE": 64}, aligned)
    ptx = triton.compile(source, target=GPUTarget("cuda", 90, 32)).asm["ptx"]
    Path(__file__).with_name("triton_matmul.ptx").write_text(re.sub(r'(\.file\s+\d+ ")[^"]*/', r"\1", ptx))
