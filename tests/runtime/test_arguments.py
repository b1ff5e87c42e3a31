"""Argument checks need no device: `bind` runs them, and launches nothing."""

import gc
import math
import weakref

import numpy as np
import pytest

import gpulab
from gpulab.compiler.elements import to_bfloat16
from tests.support import SAXPY_CUDA, SAXPY_PTX, vectors

pytestmark = pytest.mark.cuda_cpp
X, Y = vectors()
PAIR = np.dtype([("x", "f4"), ("y", "f8")], align=True)
TYPES = """
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuComplex.h>
struct Pair { float x; double y; };
enum class Mode : unsigned char { A, B };
extern "C" __global__ void int_(int value) {}
extern "C" __global__ void unsigned_(unsigned value) {}
extern "C" __global__ void size(size_t value) {}
extern "C" __global__ void bool_(bool value) {}
extern "C" __global__ void mode(Mode value) {}
extern "C" __global__ void float_(float value) {}
extern "C" __global__ void double_(double value) {}
extern "C" __global__ void half_(half value) {}
extern "C" __global__ void bfloat(nv_bfloat16 value) {}
extern "C" __global__ void pair(Pair value) {}
extern "C" __global__ void complex_(cuFloatComplex value) {}
extern "C" __global__ void ints(int* value) {}
extern "C" __global__ void float4s(float4* value) {}
extern "C" __global__ void anything(void* value) {}
extern "C" __global__ void chars(const char* value) {}
extern "C" __global__ void bytes(uint8_t* value) {}
extern "C" __global__ void pairs(Pair* value) {}
extern "C" __global__ void halves(half* value) {}
extern "C" __global__ void bfloats(nv_bfloat16* value) {}
extern "C" __global__ void complexes(cuFloatComplex* value) {}
extern "C" __global__ void table(float** value) {}
extern "C" __global__ void modes(Mode* value) {}
extern "C" __global__ void floats(volatile float* __restrict__ value) {}
#define KERNEL(name) extern "C" __global__ void name(const short* unnamed) {}
KERNEL(from_macro)
"""


@pytest.fixture(scope="module")
def typed():
    return gpulab.compile_cuda(TYPES)


@pytest.fixture(scope="module", params=["cuda", "ptx"])
def saxpy(request):
    module = gpulab.compile_cuda(SAXPY_CUDA) if request.param == "cuda" else gpulab.compile_ptx(SAXPY_PTX)
    return module["saxpy"][4, 256]


def packed(kernel, value):
    return kernel[1, 1]._launcher.choose([value])[1][0].data


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("float_", 2.0, np.float32(2)),
        ("float_", 3, np.float32(3)),
        ("float_", np.float64(0.1), np.float32(0.1)),
        ("float_", -math.inf, np.float32(-np.inf)),
        ("double_", np.float32(0.5), np.float64(0.5)),
        ("half_", 0.1, np.float16(0.1)),
        ("bfloat", 1.5, np.uint16(0x3FC0)),
        ("int_", -(2**31), np.int32(-(2**31))),
        ("int_", np.uint64(7), np.int32(7)),
        ("int_", True, np.int32(1)),
        ("unsigned_", 2**32 - 1, np.uint32(2**32 - 1)),
        ("size", 2**40, np.uint64(2**40)),
        ("bool_", np.True_, np.uint8(1)),
        ("mode", 1, np.uint8(1)),
        ("complex_", 1 + 2j, np.complex64(1 + 2j)),
        ("floats", None, np.uint64(0)),
    ],
)
def test_scalars_become_the_declared_type(typed, name, value, expected):
    assert packed(typed[name], value) == expected.tobytes()


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [
        ("int_", 2**40, "-2147483648 to 2147483647"),
        pytest.param("int_", 10**5000, "does not fit", id="huge"),
        ("unsigned_", -1, "signed type"),
        ("int_", 1.5, "must be an integer"),
        ("int_", 2.0, "must be an integer"),
        ("int_", "1", "must be an integer, not a str"),
        ("int_", None, "must be an integer"),
        ("size", X, "single value"),
        ("int_", np.array([1]), r"\.item\(\)"),
        ("bool_", 2, "0 to 1"),
        ("mode", 256, "0 to 255"),
        ("float_", 1e39, "too large"),
        ("half_", 70000, "too large"),
        ("bfloat", 1e39, "too large"),
        ("float_", 1j, "real number"),
        ("pair", 7, "structured scalar"),
        ("pair", np.zeros(1, "f4,f8")[0], "has 16 bytes.*has 12.*align=True"),
        ("pair", np.zeros(1, PAIR), r"a\[0\]"),
        ("ints", np.zeros(4, np.int64), r"int32, not int64.*value\.astype\(np\.int32\)"),
        ("ints", np.zeros(4, np.float32), "int32, not float32"),
        ("float4s", np.zeros(4), "float32, not float64"),
        ("bytes", X, r"view\(np\.uint8\)"),
        ("bfloats", np.zeros(4, np.float16), "bfloat16, not float16"),
        ("floats", np.zeros(4, np.complex64), "float32, not complex64"),
        ("pairs", np.zeros(4, "f4,f8"), "structs of 16 bytes"),
        ("modes", np.zeros(4, np.int32), "uint8, not int32"),
        ("anything", np.array([None]), "array of numbers"),
        ("anything", np.ma.array(X), "masked"),
        ("floats", [1.0], r"np\.array\(value, dtype=np\.float32\)"),
        ("floats", 1000, "needs an array"),
    ],
)
def test_what_does_not_fit_is_refused_with_the_fix(typed, name, value, reason):
    with pytest.raises(gpulab.LaunchError, match=f"Argument 1 of {name}, .* value, .*{reason}"):
        typed[name][1, 1](value)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("ints", "u4"),
        ("float4s", "f4"),
        ("float4s", "f4,f4,f4,f4"),
        ("anything", "c16"),
        ("chars", "f8"),
        ("bytes", "?"),
        ("pairs", PAIR),
        ("halves", "f2"),
        ("bfloats", "u2"),
        ("complexes", "c8"),
        ("table", "u8"),
    ],
)
def test_arrays_that_fit_are_accepted(typed, name, dtype):
    array = np.zeros((2, 4), dtype)
    assert typed[name][1, 1]._launcher.choose([array])[1][0].array.address == array.ctypes.data


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ((2.0, X.astype("d"), Y, 1000), r"Argument 2 .* x, .*float32.*float64.*x\.astype\(np\.float32\)"),
        ((2.0, X, Y.astype("e"), 1000), "float32.*float16"),
        ((2.0, X, Y.reshape(10, 100).T, 1000), r"np\.ascontiguousarray\(y\)"),
        ((2.0, X.reshape(10, 100)[:, 0], Y, 10), "contiguous"),
        ((2.0, X[::-1], Y, 1000), "contiguous"),
        ((2.0, X.astype(">f4"), Y, 1000), "big-endian"),
        ((2.0, list(X), Y, 1000), r"np\.array\(x"),
        ((2.0, X, Y), "takes 4 arguments, and got 3. Missing: n"),
        ((2.0, X, Y, 1000, 1), "got 5"),
        (((2.0, X, Y, 1000),), "not as a tuple"),
        ((X, 2.0, Y, 1000), "right order"),
        ((2.0, X, 1000, Y), "right order"),
        ((1000, X, Y, 2.0), "must be an integer"),
        ((2.0, X, np.frombuffer(bytes(4000), "f"), 1000), "is written by the kernel, but the array is read-only"),
    ],
)
def test_both_languages_refuse_a_bad_launch_and_show_the_signature(saxpy, arguments, reason):
    for attempt in (saxpy, saxpy.bind):
        with pytest.raises(gpulab.LaunchError, match=reason) as caught:
            attempt(*arguments)
        assert str(caught.value).split("\n")[-1].strip().startswith("saxpy(")
    assert (Y == 1).all()


def test_hand_written_ptx_means_its_signs_and_generated_ptx_does_not():
    source = ".entry k(.param .u32 n) {}"
    with pytest.raises(gpulab.LaunchError, match="0 to 4294967295"):
        gpulab.compile_ptx(source)["k"][1, 1](-1)
    assert packed(gpulab.compile_ptx("// Generated by NVIDIA NVVM Compiler\n" + source)["k"], -1) == b"\xff" * 4


def test_untyped_bits_are_a_float_if_the_kernel_computes_with_them():
    source = ".entry k(.param .b32 a) { .reg .b32 a1; ld.param.b32 a1, [a]; add.%s a1, a1, a1; }"
    assert packed(gpulab.compile_ptx(source % "f32")["k"], 2) == np.float32(2).tobytes()
    assert packed(gpulab.compile_ptx(source % "s32")["k"], 2) == np.int32(2).tobytes()


def test_compiled_ptx_keeps_the_types_in_its_mangled_names():
    kernel = gpulab.compile_ptx(gpulab.compile_cuda(SAXPY_CUDA).ptx)["saxpy"]
    assert kernel.signature == "saxpy(float arg1, const float* arg2, float* arg3, int arg4)"


def test_an_error_holds_no_array(saxpy):
    array = np.zeros(4)
    reference = weakref.ref(array)
    with pytest.raises(gpulab.LaunchError) as caught:
        saxpy(2.0, array, array, 4)
    del array
    gc.collect()
    assert caught.value and reference() is None


def test_bfloat16_rounds_once_to_nearest_even():
    tie = 1 + 2**-8
    values = [tie, tie + 2**-40, 1 + 3 * 2**-8, 1 + 3 * 2**-8 - 2**-40, -tie - 2**-40, math.nan, math.inf]
    assert to_bfloat16(values).tolist() == [0x3F80, 0x3F81, 0x3F82, 0x3F81, 0xBF81, 0x7FFF, 0x7F80]


def test_a_kernel_that_a_macro_makes_still_has_its_types(typed):
    assert typed["from_macro"].signature == "from_macro(const short* arg1)"


def ptx_kernel(parameters, body):
    registers = ".reg .u64 p, q; .reg .pred t; .reg .b32 w; .reg .b16 h; ld.param.u64 p, [x];"
    return gpulab.compile_ptx(f".entry k(.param .u64 x, {parameters}) {{ {registers} {body} }}")["k"]


@pytest.mark.parametrize(
    "body",
    [
        "ld.param.u64 q, [n]; setp.le.u64 t, q, 5; @t st.u8 [p], 0;",
        "ld.param.u64 q, [n]; mad.lo.u64 p, q, 4, p; st.u8 [p], 0;",
    ],
)
def test_a_64_bit_length_or_stride_in_ptx_is_not_confused_with_a_pointer(body):
    launch = ptx_kernel(".param .u64 n", body)[1, 1]
    launch.bind(X, 8)
    with pytest.raises(gpulab.LaunchError, match="single value"):
        launch.bind(X, np.array([8]))
    with pytest.raises(gpulab.LaunchError, match="needs an array"):
        launch.bind(8, X)


def test_the_end_of_a_range_in_ptx_is_still_a_pointer():
    kernel = ptx_kernel(".param .u64 end", "ld.param.u64 q, [end]; setp.lt.u64 t, p, q; @t st.u8 [p], 0;")
    assert kernel[1, 1].bind(X, X[-1:])


@pytest.mark.parametrize(
    ("parameter", "body", "expected"),
    [
        (".param .b32 a", "ld.param.b32 w, [a]; st.f32 [p], w;", np.float32(2)),
        (".param .b16 a", "ld.param.b16 h, [a]; mul.f16 h, h, h;", np.float16(2)),
    ],
)
def test_untyped_bits_take_the_float_type_that_uses_them(parameter, body, expected):
    assert ptx_kernel(parameter, body)[1, 1]._launcher.choose([Y, 2])[1][1].data == expected.tobytes()


def test_structs_are_measured_in_overloads_too():
    module = gpulab.compile_cuda("struct P { int a, b, c; }; __global__ void k(P* p) {} __global__ void k(int2 v) {}")
    assert "only its size" in module["k(P*)"].unchecked[0]
    for name, value, reason in [
        ("k(P*)", np.zeros(2, "i4,i4"), "structs of 12 bytes"),
        ("k(P*)", np.zeros(6, np.int64), "widest field has 4 bytes"),
        ("k(int2)", np.zeros(1, "f4,f4")[0], "made of int32"),
    ]:
        with pytest.raises(gpulab.LaunchError, match=reason):
            module[name][1, 1](value)


def test_keywords_are_refused_with_where_they_belong(saxpy):
    with pytest.raises(gpulab.LaunchError, match=r"not stream.*configure"):
        saxpy(2.0, X, Y, 1000, stream=None)
