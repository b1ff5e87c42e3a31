"""CUDA C++ as people write it. Each sample compiles everywhere, and runs where there is a back end."""

import numpy as np
import pytest

import gpulab
from tests.support import SAXPY_CUDA, needs_nvrtc

pytestmark = pytest.mark.cuda_cpp
LANES = np.arange(32)
HEADERS = """stdio.h cstdio stdint.h cstdint math.h cmath float.h cfloat limits.h climits stdlib.h cstdlib string.h cstring
assert.h cassert stddef.h cstddef stdbool.h time.h inttypes.h iostream cuda.h cuda_runtime.h device_launch_parameters.h
math_constants.h""".split()
INCLUDES = "".join(f"#include <{name}>\n" for name in HEADERS)
# What goes before the kernel, its body, and what 32 threads leave in `out`.
SAMPLES = {
    "c headers": (
        INCLUDES + "using namespace std;",
        "assert(t < INT_MAX); std::uint32_t u = t; out[t] = std::sqrt(float(u * u)) + fmin(FLT_MAX, 0.0f) + CUDART_ZERO_F;",
        LANES,
    ),
    "no headers": (
        "",
        "uint32_t u = uint(std::abs(t)); out[t] = u < UINT_MAX && FLT_MAX < INFINITY && isnan(NAN) ? M_PI : 0;",
        np.pi,
    ),
    "own typedefs": ("typedef unsigned long uint64_t; constexpr float M_PI = 3;", "out[t] = uint64_t(M_PI);", 3),
    "c++ headers": (
        "#include <limits>\n#include <type_traits>\n#include <utility>\n#include <cstdint>\n#include <algorithm>",
        "static_assert(std::is_same<int, int>::value); int a = std::move(t); out[t] = std::min(a, 99) + std::numeric_limits<float>::denorm_min() * 0;",
        LANES,
    ),
    "subnormals": ("", "out[t] = (t + 1e-40f - t) * 0 + __int_as_float(t) * 2;", (2 * LANES).astype("i").view("f")),
    "fp16 and bf16": (
        "#include <cuda_fp16.h>\n#include <cuda_bf16.h>",
        "out[t] = __half2float(__hadd(half(t), half(0.5f))) + __bfloat162float(__float2bfloat16(t));",
        2 * LANES + 0.5,
    ),
    "cooperative groups": (
        "#include <cooperative_groups.h>\n#include <cooperative_groups/reduce.h>\nnamespace cg = cooperative_groups;",
        "out[t] = cg::reduce(cg::tiled_partition<32>(cg::this_thread_block()), t, cg::plus<int>());",
        496,
    ),
    "cub": (
        INCLUDES + "#include <cub/block/block_scan.cuh>\n#include <cub/block/block_radix_sort.cuh>",
        """using Scan = cub::BlockScan<int, 32>; using Sort = cub::BlockRadixSort<int, 32, 1>;
        __shared__ Scan::TempStorage a; __shared__ Sort::TempStorage b;
        int v[1] = {31 - t}; Sort(b).Sort(v); Scan(a).InclusiveSum(v[0], v[0]); out[t] = v[0];""",
        LANES.cumsum(),
    ),
    "cub through shared memory": (
        "#include <cub/warp/warp_scan.cuh>",
        "using S = cub::WarpScan<int, 7>; __shared__ S::TempStorage s; int v = 0; if (t < 7) S(s).InclusiveSum(t, v); out[t] = v;",
        LANES.cumsum() * (LANES < 7),
    ),
    "all of cub": (
        "#include <cub/cub.cuh>",
        "using R = cub::BlockReduce<int, 32>; __shared__ R::TempStorage s; int sum = R(s).Sum(t); out[t] = t ? 496 : sum;",
        496,
    ),
    "wmma": (
        "#include <mma.h>\nusing namespace nvcuda::wmma;",
        """fragment<matrix_a, 16, 16, 16, half, row_major> a; fragment<matrix_b, 16, 16, 16, half, col_major> b;
        fragment<accumulator, 16, 16, 16, float> c;
        fill_fragment(a, half(2)); fill_fragment(b, half(3)); fill_fragment(c, 1); mma_sync(c, a, b, c); out[t] = c.x[0];""",
        97,
    ),
    "inline ptx": (
        "",
        'int lane; asm("{ .reg .b32 r; mov.u32 r, %%laneid; mov.u32 %0, r; }" : "=r"(lane)); out[t] = lane;',
        LANES,
    ),
    "complex": ("#include <thrust/complex.h>", "out[t] = thrust::norm(thrust::complex<float>(t, 2));", LANES**2 + 4),
    "own macros": ("#define M_PI 3\ntypedef long long uint;", "out[t] = uint(M_PI) + (FLT_MAX > INFINITY);", 3),
    "more of the library": (
        INCLUDES + "#include <algorithm>\n#include <complex>\nstruct S { char c; double d; };",
        """static_assert(offsetof(S, d) == 8 && PRId64[0] == 'l');
        out[t] = std::max({t, 3, 1}) + std::roundf(std::abs(std::complex<float>(3, 4)));""",
        np.maximum(LANES, 3) + 5,
    ),
    "lambdas and constexpr": (
        "constexpr int square(int x) { return x * x; }\nconst int N = 3;",
        "auto f = [=](int x) { return square(x) + N; }; out[t] = f(t);",
        LANES**2 + 3,
    ),
}


def sample(name):
    before, body, _ = SAMPLES[name]
    if "<cub/" in before or "<thrust/" in before:
        needs_nvrtc("CUB and Thrust are NVIDIA's headers")
    return gpulab.compile_cuda(f"{before}\n__global__ void k(float* out) {{ int t = threadIdx.x; {body} }}")


@pytest.mark.parametrize("name", SAMPLES)
def test_samples_compile_cleanly(name):
    module = sample(name)
    assert module["k"].signature == "k(float* out)"
    assert (list(module.kernels), list(module.globals)) == (["k"], [])
    assert "Warning" not in repr(module)


@pytest.mark.parametrize("name", SAMPLES)
def test_samples_are_right(backend, name):
    out = np.full(32, -1, np.float32)
    sample(name)["k"][1, 32](out)
    assert (out == np.float32(SAMPLES[name][2])).all()


NAMES = """
namespace outer { namespace inner { __global__ void nested(int* out) { *out = 1; } } }
namespace { __global__ void hidden(int* out) { *out = 2; } }
static __global__ void private_(int* out) { *out = 3; }
namespace c { extern "C" { __global__ void plain(int* out) { *out = 4; } } }
#if 0
extern "C" __global__ void absent(int* out) {}
#else
extern "C" __global__ void __launch_bounds__(64) present(int* out /* one, two */) { *out = 5; }
#endif
__global__ void scale(int* out) { *out = 6; }
__global__ void scale(float* out) { *out = 7; }
namespace outer { template <class T, int N = 9> __global__ void fill(T* out) { *out = N; } }
template <int N> __global__ void only(int* out) { *out = N; }
template __global__ void only<10>(int*);
enum Op { Add, Mul };
template <Op op> __global__ void apply(int* out) { *out = 11 + op; }
"""
SPELLINGS = {
    "outer::inner::nested": 1,
    "nested": 1,
    "hidden": 2,
    "private_": 3,
    "plain": 4,
    "present": 5,
    "scale": 6,
    "scale(int *)": 6,
    "_Z5scalePi": 6,
    "outer::fill<int, 8>": 8,
    "fill<int>": 9,
    "only": 10,
    "only<10>": 10,
    "only<(2 + 3) * 4>": 20,
    "apply<Mul>": 12,
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_kernels_are_found_by_source_name_with_their_types(name):
    assert "(int* out)" in gpulab.compile_cuda(NAMES)[name].signature


def test_each_name_launches_its_own_kernel(backend):
    module, out, real = gpulab.compile_cuda(NAMES), np.zeros(1, "i"), np.zeros(1, "f")
    for name, expected in SPELLINGS.items():
        module[name][1, 1](out)
        assert out[0] == expected, name
    module["scale"][1, 1](real)
    assert real[0] == 7
    module["fill"]["float, 3"][1, 1](real)
    assert real[0] == 3


@pytest.mark.parametrize(
    ("attempt", "error", "reason"),
    [
        (lambda m: m["nestd"], KeyError, "no kernel named nestd"),
        (lambda m: m["absent"], gpulab.LaunchError, "no kernel named absent"),
        (lambda m: m[4, 256], gpulab.LaunchError, "kernel's name"),
        (lambda m: m["fill"][1, 1](None), gpulab.LaunchError, "is a template"),
        (lambda m: m["fill<nothing>"], gpulab.CompileError, "Cannot instantiate.*nothing"),
        (lambda m: m["fill<void>"], gpulab.CompileError, "line 13"),
        (lambda m: m["scale"].registers, gpulab.LaunchError, r"scale\(int\*\), scale\(float\*\)"),
        (lambda m: m["scale"][1, 1](np.zeros(1)), gpulab.LaunchError, "No version of scale"),
    ],
)
def test_a_wrong_name_lists_the_right_ones(attempt, error, reason):
    with pytest.raises(error, match=reason):
        attempt(gpulab.compile_cuda(NAMES))


def test_a_struct_arrives_by_value(backend):
    source = (
        "struct P { char tag; double y; float v[3]; }; __global__ void k(P p, double* o) { *o = p.tag + p.y + p.v[2]; }"
    )
    record = np.array((1, 0.5, (0, 0, 8)), np.dtype([("tag", "i1"), ("y", "f8"), ("v", "f4", 3)], align=True))
    out = np.zeros(1)
    for value in (record, record[()]):
        gpulab.compile_cuda(source)["k"][1, 1](value, out)
        assert out[0] == 9.5


@pytest.mark.parametrize(
    ("source", "line", "message"),
    [
        (SAXPY_CUDA.replace("x[i] +", "z[i] +"), 3, "identifier .z."),
        ("\n__global__ void k(int* x) {\n if (x) { *x = 1;\n}\n", 2, "never closed"),
        (
            "\n__global__ void k(int* x) { __shared__ int s[20000]; s[*x] = 1; *x = s[x[1]]; }",
            2,
            "80000 bytes(.|\n)*shared=",
        ),
        ("\n#include <missing.h>", 2, "-I"),
        pytest.param(
            SAXPY_CUDA + "int helper() { return 1; }", 5, "launch the kernel from Python", marks=pytest.mark.nvrtc
        ),
        pytest.param('__global__ void k() {\n\n asm("frob.u32 1;");\n}', 3, "frob", marks=pytest.mark.nvrtc),
        ("\n__device__ int f();\n__global__ void k(int* x) { *x = f(); }", 2, "'f'(.|\n)*--link"),
        ("__global__ void k() {\n printf(\u201chi\u201d); }", 2, "curly quotes"),
        pytest.param(
            "#include <cub/block/block_reduce.cuh>\n__global__ void k() {\n cub::BlockReduce<int, 0> r; }",
            3,
            "reached from",
            marks=pytest.mark.nvrtc,
        ),
    ],
)
def test_errors_show_the_users_line(source, line, message):
    with pytest.raises(gpulab.CompileError, match=message) as caught:
        gpulab.compile_cuda(source)
    assert caught.value.line == line and caught.value.log
    assert f"{line} | {source.splitlines()[line - 1]}" in str(caught.value)


@pytest.mark.nvrtc
def test_warnings_are_kept_and_shown_at_their_line():
    module = gpulab.compile_cuda("__global__ void k() {\n    int unused;\n}")
    assert "cell.cu(2): warning" in module.log and "registers" in module.log
    assert 'line 2: variable "unused"' in repr(module) and "2 |     int unused;" in repr(module)


def test_an_edited_header_is_never_stale(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lib").mkdir()
    (tmp_path / "value.h").write_text("#error the wrong value.h")
    (tmp_path / "lib" / "outer.h").write_text('#pragma once\n#include "value.h"\nstruct Once {};')
    kernel = "\n__global__ void k(int* x) { *x = VALUE; }"
    ways = [
        ('#include "lib/outer.h"\n#include "lib/../lib/outer.h"', []),
        ("#include <outer.h>", ["-I", "lib"]),
        ('#define HEADER "lib/outer.h"\n#include HEADER', []),
        ("", ["-include", "lib/outer.h"]),
    ]
    for value in (111, 222):
        (tmp_path / "lib" / "value.h").write_text(f"#define VALUE {value}")
        for include, options in ways:
            assert f", {value};" in gpulab.compile_cuda(include + kernel, options=options).ptx


def test_an_error_in_a_header_shows_both_places(tmp_path):
    (tmp_path / "bad.h").write_text("\n\n__device__ int f() { return oops; }", encoding="utf-16")
    with pytest.raises(gpulab.CompileError, match=r"bad\.h, line 3(.|\n)*return oops") as caught:
        gpulab.compile_cuda('#include <stdio.h>\n#include "bad.h"', options=[f"-I{tmp_path}"])
    assert caught.value.line == 2


def test_recompiling_sweeps_a_macro_and_keeps_the_other_options():
    first = gpulab.compile_cuda("__global__ void k(int* x) { *x = A * B; }", options=["-DA=2", "-DB=100"])
    second = first.recompile(options=["-DA=3"])
    assert (", 200;" in first.ptx, ", 300;" in second.ptx) == (True, True)
    assert (second.options, second.source) == (("-DB=100", "-DA=3"), first.source)


def test_namesakes_keep_their_own_types_and_instances():
    module = gpulab.compile_cuda("""
        namespace a { __device__ float t[4]; __global__ void g(float* x) {} template <class T> __global__ void k(T* a) {} }
        template <class T> __global__ void k(T* plain) {}
        #ifndef GUARD
        __device__ int t[4];
        extern "C" __global__ void g(int* x) {}
        #endif""")
    assert repr(module.globals).count("float[4]") == repr(module.globals).count(" t: int[4]") == 1
    assert module["g"].signature == "g(int* x)"
    assert [module[name].signature.partition("(")[0] for name in ("a::k<int>", "k<int>")] == ["a::k<int>", "k<int>"]


@pytest.mark.nvrtc
def test_an_assembler_error_has_its_line_in_a_debug_build_that_names_other_files():
    source = '#include <cuda_fp16.h>\n__global__ void k(half* x) {\n *x = __hadd(*x, *x);\n asm("frob.u32 1;");\n}'
    with pytest.raises(gpulab.CompileError, match="frob") as caught:
        gpulab.compile_cuda(source, options="-G")
    assert caught.value.line == 4
