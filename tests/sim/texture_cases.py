"""Textures, the instructions that read them, and where. To record them again on a GPU:

python -m tests.sim.texture_cases tests/sim/recordings/textures.npz
"""

import functools
import itertools
import sys
import zlib
from typing import NamedTuple

import numpy as np

import gpulab
from tests.support import ROOT

RECORDING = ROOT / "tests" / "sim" / "recordings" / "textures.npz"
POINTS = 96
SHAPES = {1: (13,), 2: (5, 24), 3: (3, 6, 7)}
# On each side of the sizes at which normalized coordinates gain a bit.
LARGE_SHAPES = {
    1: [(8191,), (8193,), (65535,), (65537,)],
    2: [(8193, 101), (7, 65537)],
    3: [(2047, 3, 101), (2049, 3, 101), (4095, 3, 5), (4097, 3, 5), (16383, 3, 5), (3, 8193, 5), (51, 2, 8193)],
}
MODES = [*itertools.product(("clamp", "border"), (False, True)), ("wrap", True), ("mirror", True)]
RESULTS = {"float32": "f32", "float16": "f32", "int32": "s32", "uint32": "u32"}
RESULTS |= {"int16": "s32", "uint16": "u32", "int8": "s32", "uint8": "u32"}
KERNEL = """
.entry read(.param .u64 texture, .param .u64 points, .param .u64 out) {{
    .reg .b64 t, at, from, to;
    .reg .b32 i, block, size, x, y, z, w, r, g, b, a, zero, e<4>;
    .reg .f32 level;
    .reg .pred resident;
    ld.param.u64 t, [texture];
    ld.param.u64 from, [points];
    ld.param.u64 to, [out];
    mov.u32 i, %tid.x;
    mov.u32 block, %ctaid.x;
    mov.u32 size, %ntid.x;
    mad.lo.u32 i, block, size, i;
    mul.wide.u32 at, i, 16;
    add.u64 from, from, at;
    add.u64 to, to, at;
    ld.global.v4.b32 {{x, y, z, w}}, [from];
    mov.b32 r, 0; mov.b32 g, 0; mov.b32 b, 0; mov.b32 a, 0; mov.b32 zero, 0; mov.f32 level, 1.5;
    mov.b32 e0, 2; mov.b32 e1, -3; mov.b32 e2, 1; mov.b32 e3, 0;
    {instruction}
    st.global.v4.b32 [to], {{r, g, b, a}};
}}"""


class Case(NamedTuple):
    form: str
    element: str = "float32"
    channels: int = 1
    filter: str = "point"
    address: str = "clamp"
    normalized: bool = False
    shifted: bool = False
    """The instruction has an offset, and a predicate for its result."""
    shape: tuple[int, ...] | None = None
    has_extremes: bool = False
    """Some texels are NaN, infinite, zero or subnormal, and the rest differ widely."""

    @property
    def name(self):
        return "-".join(map(str, self))

    @property
    def axes(self):
        return 2 if self.form.startswith("txq") else int(self.form.partition("d.v4")[0][-1])


def vector(axes, *names):
    return "{" + ", ".join(names[: 4 if axes == 3 else axes]) + "}"


def instruction_of(case):
    if case.form.startswith("txq"):
        return f"{case.form} r, [t];"
    slope = vector(case.axes, *["level"] * 4)
    extras = ", level" if ".level" in case.form else f", {slope}, {slope}" if ".grad" in case.form else ""
    read = f"[t, {vector(case.axes, *'xyzw')}]{extras}"
    if case.shifted:
        offset = vector(case.axes, "e0", "e1", "e2", "e3")
        return f"{case.form} {{r, g, b, a}}|resident, {read}, {offset}; @!resident mov.b32 r, 7;"
    return f"{case.form} {{r, g, b, a}}, {read};"


@functools.cache
def kernel_of(instruction):
    return gpulab.compile_ptx(KERNEL.format(instruction=instruction))["read"]


def inputs_of(case):
    """The array, and points in it, on the edges of its texels, around it and far away."""
    random, shape = np.random.RandomState(zlib.crc32(case.name.encode())), case.shape or SHAPES[case.axes]
    full = (*shape, case.channels)
    if case.element.startswith("float"):
        array = (random.standard_normal(full) * 2.0 ** random.randint(-3, 4, full)).astype(case.element)
    else:
        array = random.randint(0, 1 << 32, full, np.uint32).astype(case.element)
    if case.has_extremes:
        extremes = random.choice([np.nan, np.inf, -np.inf, 0, -0.0, -0.0, 1e-40], full)
        array = np.where(random.rand(*full) < 0.15, extremes, array * 2.0 ** random.randint(-16, 8, full))
        array = array.astype(case.element)
    lengths = np.array([*reversed(shape), 1, 1, 1][:4])
    points = random.uniform(-0.1, 1.1, (POINTS, 4)) * lengths
    points[:24] = np.round(random.uniform(-1.2, 2.2, (24, 4)) * lengths * 2) / 2
    points[24:40] = random.uniform(-3, 4, (16, 4)) * lengths
    if case.form.endswith("s32"):
        return array, np.floor(points).astype(np.int32)
    points[40:45, 0] = np.nan, np.inf, -np.inf, 1e20, -1e20
    return array, (points / lengths if case.normalized else points).astype(np.float32)


def run(case, place=lambda array: array):
    array, points = inputs_of(case)
    out = np.zeros((POINTS, 4), np.uint32)
    texture = gpulab.texture(place(array), case.filter, case.address, case.normalized)
    kernel_of(instruction_of(case))[1, POINTS](texture, points.view(np.uint32), out, check=False)
    return out


def all_cases():
    for axes in SHAPES:
        sample = f"tex.{axes}d.v4.f32.f32"
        for address, normalized in MODES:
            yield Case(sample, "float32", 1, "point", address, normalized)
            yield Case(sample, "float32", 1, "linear", address, normalized)
            yield Case(sample, "float16", 1, "linear", address, normalized)
            yield Case(sample, "float32", 1, "linear", address, normalized, shifted=True)
        for (element, result), channels in zip(RESULTS.items(), itertools.cycle((4, 2, 1)), strict=False):
            yield Case(f"tex.{axes}d.v4.{result}.f32", element, channels, address="border")
            yield Case(f"tex.{axes}d.v4.{result}.s32", element, channels)
        yield Case(f"tex.{axes}d.v4.f32.s32", shifted=True)
        yield Case(sample, "float32", 4, "linear")
        for element in ("float32", "float16"):
            yield Case(sample, element, 2, "linear", has_extremes=True)
        for shape in LARGE_SHAPES[axes]:
            yield Case(sample, "float16", 1, "linear", "wrap", True, shape=shape)
        for mode, element in itertools.product(("base", "level", "grad"), ("float32", "int32", "uint32")):
            yield Case(f"tex.{mode}.{axes}d.v4.{RESULTS[element]}.f32", element)
    for channel, element in itertools.product("rgba", ("float32", "int32", "uint32")):
        yield Case(f"tld4.{channel}.2d.v4.{RESULTS[element]}.f32", element, 2)
    for address, normalized in MODES:
        yield Case("tld4.r.2d.v4.f32.f32", "float32", 1, "linear", address, normalized, shifted=normalized)
    for query in ("width", "height", "depth"):
        yield Case(f"txq.{query}.b32")


CASES = list(all_cases())

if __name__ == "__main__":
    gpulab.use("gpu")
    names, results = [case.name for case in CASES], [run(case) for case in CASES]
    np.savez_compressed(sys.argv[1], names=names, results=np.transpose(results, (0, 2, 1)))
