"""A float shows as a float, however it was moved, and an integer as an integer."""

import numpy as np
import pytest

import gpulab

X = np.arange(32, dtype=np.float32) + 16.5
KERNEL = """.entry k(.param .u64 x, .param .u64 n) {{
    .shared .align 4 .b8 s[128];
    .local .align 4 .b8 frame[4];
    .reg .pred %p;
    .reg .b32 %t, %at, %a, %b, %c;
    .reg .b16 %h, %g;
    .reg .u32 %u;
    .reg .b64 %x, %n, %d;
    .reg .f32 %f;
    .reg .f64 %fd;
    mov.u32 %t, %tid.x;
    setp.lt.u32 %p, %t, 99;
    mov.u32 %at, s;
    mad.lo.u32 %at, %t, 4, %at;
    ld.param.u64 %x, [x];
    mad.wide.u32 %x, %t, 4, %x;
    ld.param.u64 %n, [n];
    mad.wide.u32 %n, %t, 4, %n;
    ld.global.f32 %f, [%x];
    {}
}}"""
BITS = int(X[:1].view(np.int32)[0])


def traced(body):
    return gpulab.compile_ptx(KERNEL.format(body))["k"][1, 32].trace(X.copy(), np.full(32, 7, np.int32))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("mov.b32 %a, %f; shfl.sync.down.b32 %b|%p, %a, 1, 31, -1;", {"%a": 16.5, "%b": 17.5}),
        ("mov.b32 %u, %f; mov.u32 %c, 2; shfl.sync.idx.b32 %b, %u, %c, 31, -1;", {"%u": 16.5, "%b": 18.5, "%c": 2}),
        ("mov.b32 %a, 1098907648; mov.b32 %b, %a; add.f32 %f, %b, %b;", {"%a": 16.0, "%b": 16.0}),
        ("mov.b32 %a, 0f41800000;", {"%a": 16.0}),
        ("mov.b32 %a, 0; selp.b32 %b, %f, %a, %p;", {"%a": 0.0, "%b": 16.5}),
        ("ld.global.b32 %a, [%x]; ld.global.b32 %b, [%n];", {"%a": 16.5, "%b": 7}),
        ("mov.b32 %a, 1098907648; st.global.u32 [%x], %a;", {"%a": 16.0}),
        ("st.shared.b32 [%at], %f; bar.sync 0; ld.shared.b32 %a, [s+8];", {"%a": 18.5}),
        ("st.local.b32 [frame], %f; ld.local.b32 %a, [frame];", {"%a": 16.5}),
        ("atom.global.exch.b32 %a, [%x], 0;", {"%a": 16.5}),
        ("cvt.f64.f32 %fd, %f; mov.b64 %d, %fd;", {"%d": 16.5}),
        ("mov.b32 %a, %f; shr.u32 %b, %a, 23;", {"%a": BITS, "%b": 131}),
        ("mov.b32 %a, %f; st.global.b32 [%n], %a;", {"%a": BITS}),
        ("cvt.rzi.s32.f32 %a, %f; mov.b32 %b, %a; cvt.rn.f32.s32 %c, %b;", {"%a": 16, "%b": 16, "%c": 16.0}),
    ],
)
def test_a_register_has_the_kind_of_its_value(sim, body, expected):
    registers = traced(body)[-1].registers
    found = {name: registers[name][0].item() for name in expected}
    assert repr(found) == repr(expected)


@pytest.mark.parametrize(
    ("body", "rows"),
    [
        ("cvt.rn.bf16.f32 %h, %f; mov.b16 %g, %h;", ["%h: 16.5 17.5", "%g: 16.5 17.5"]),
        ("cvt.rn.f16x2.f32 %a, 0f3F000000, %f; mov.b32 %b, %a;", ["%b low: 16.5 17.5", "%b high: 0.5 in every"]),
        ("cvt.rn.bf16x2.f32 %a, %f, 0fC0000000;", ["%a low: -2 in every", "%a high: 16.5 17.5"]),
        ("cvt.rn.f16.f32 %h, %f; neg.f16 %g, %h; mov.b32 %a, {%h, %g};", ["%a low: 16.5 ", "%a high: -16.5 "]),
        ("cvt.rn.bf16.f32 %h, %f; mov.b32 %a, {%h, %h};", ["%a low: 16.5 ", "%a high: 16.5 "]),
        ("cvt.u16.u32 %h, %t; mov.b32 %a, {%h, %h};", ["%a: 0 65537 "]),
        (
            "cvt.f64.f32 %fd, %f; mov.b64 {%a, %b}, %fd; shfl.sync.down.b32 %c, %b, 1, 31, -1;",
            ["%b (half a double): 0x40308000 0x40318000", "%c (half a double): 0x40318000"],
        ),
        ("cvt.f64.f32 %fd, %f; mov.b64 {%a, %b}, %fd; shr.u32 %c, %b, 20;", [f"%b: {0x40308000} ", "%c: 1027 "]),
        ("cvt.rn.bf16.f32 %h, %f; st.shared.b16 [%at], %h;", ["s (64 of bfloat16)", "[0]: 16.5 · 17.5 ·"]),
    ],
)
def test_floats_that_numpy_has_no_type_for_show_as_what_they_are(sim, body, rows):
    shown = repr(traced(body)[-1]).replace("*", "")
    assert [row for row in rows if row not in shown] == [], shown


def test_a_register_can_hold_a_float_and_then_an_integer(sim):
    *_, first, _, second = traced("mov.b32 %a, %f; add.f32 %f, %a, %a; add.u32 %a, %t, 5;")
    assert (first.registers["%a"][0], second.registers["%a"][0]) == (16.5, 5)


def test_shared_bytes_are_floats_if_only_floats_are_stored_there(sim):
    assert traced("ld.global.b32 %a, [%x]; st.shared.b32 [%at], %a;")[-1].shared["s"].tolist() == X.tolist()
    assert traced("st.shared.b32 [%at], %t;")[-1].shared["s"].tolist() == list(range(32))


@pytest.mark.cuda_cpp
@pytest.mark.parametrize("options", [[], ["-G"]])
def test_no_step_of_a_reduction_by_shuffles_shows_a_floats_bits(sim, options):
    source = """template <class T> __device__ T through(T v) { __shared__ T s[32]; s[threadIdx.x] = v; __syncthreads(); return s[31 - threadIdx.x]; }
    __global__ void k(float* x) {
        float v = through(x[threadIdx.x]);
        for (int d = 16; d; d /= 2) v += __shfl_down_sync(~0u, v, d);
        x[threadIdx.x] = v;
    }"""
    trace = gpulab.compile_cuda(source, options=options)["k"][1, 32].trace(X.copy())
    last = {name: values for step in trace for name, values in step.registers.items()}
    as_bits = [
        name for name, values in last.items() if values.dtype == np.int32 and 0x41000000 < values[0] < 0x45000000
    ]
    assert as_bits == [] and trace[-1].shared["s"].tolist() == X.tolist()
