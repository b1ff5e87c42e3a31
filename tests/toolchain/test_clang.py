"""What differs when clang compiles. `.ci/clang` runs the tests of all that is the same."""

import re
import subprocess
import sys

import numpy as np
import pytest

import gpulab
from gpulab.compiler.build import Needs, build
from gpulab.compiler.source import from_text
from gpulab.toolchain import locate
from gpulab.toolchain.clang import HEADERS
from tests.support import SAXPY_CUDA, fault_of, run_python

pytestmark = pytest.mark.cuda_cpp
LEGACY = {
    "__shfl(*x, 0)": "__shfl_sync(0xffffffff, value, lane)",
    "__shfl_down(*x, 1)": "__shfl_down_sync(0xffffffff, value, delta)",
    "__ballot(*x) + __any(*x)": "__any_sync(0xffffffff, predicate)",
}


def refusal(source, **settings):
    with pytest.raises(gpulab.CompileError) as caught:
        gpulab.compile_cuda(source, **settings)
    return caught.value


def test_clang_takes_over_where_nvrtc_is_absent(clang):
    code = f"""
        import sys; sys.modules["cuda"] = None
        import gpulab, numpy as np
        module = gpulab.compile_cuda({SAXPY_CUDA!r})
        module["saxpy"][1, 2](2.0, np.ones(2, "f"), y := np.ones(2, "f"), 2)
        print(y, module)
    """
    output = run_python(code, GPULAB_COMPILER="")
    assert output.startswith("[3. 3.]") and "compiled with clang" in output and "count registers" in output


@pytest.mark.skipif(locate.cuda_major() is None, reason="needs NVRTC")
def test_a_gpu_keeps_nvrtc_and_clangs_ptx_is_never_assembled(clang):
    source = from_text("cuda", SAXPY_CUDA)
    for_gpu, simulated = build(source, Needs("sm_90", cubin=True)), build(source, Needs("sm_90"))
    assert for_gpu.compiler.name.startswith("NVRTC") and for_gpu.program.cubin
    assert simulated.compiler.name.startswith("clang") and simulated.program.cubin is None


def test_a_misspelt_compiler_is_named(sim, monkeypatch):
    monkeypatch.setenv("GPULAB_COMPILER", "clnag")
    with pytest.raises(gpulab.BackendError, match="GPULAB_COMPILER is 'clnag'"):
        gpulab.compile_cuda(SAXPY_CUDA)


def test_types_templates_and_variables_are_known(clang):
    module = gpulab.compile_cuda(
        """struct Pair { int a; double b; };
        static __device__ float2 table[3];
        template <class T, int N> __global__ void fill(T* out) { *out = N + table[1].y; }
        extern "C" __global__ void k(const Pair* pairs, unsigned char count) {}"""
    )
    assert module["k"].signature == "k(const Pair* pairs, unsigned char count)"
    module.globals["table"] = np.arange(6).reshape(3, 2)
    module["fill<double, 4>"][1, 1](out := np.zeros(1))
    assert out[0] == 7 and "__gpulab" not in module.ptx


def test_a_fault_in_a_header_is_at_the_line_that_calls_it(clang, tmp_path):
    (tmp_path / "put.h").write_text("__device__ inline void put(int* x, int i) { x[i] = VALUE; }")
    source = '#include "put.h"\n__global__ void k(int* x) {\n  x[0] = 1;\n  put(x, 9);\n}'
    module = gpulab.compile_cuda(source, options=[f"-I{tmp_path}", "-DVALUE=3"])
    with pytest.raises(gpulab.KernelFault) as caught:
        module["k"][1, 1](np.zeros(4, np.int32))
    assert caught.value.line == 4


@pytest.mark.parametrize(
    ("source", "line", "words"),
    [
        (
            "__global__ void k(int* x) {\n  *x = y;\n}",
            2,
            "undeclared identifier 'y'\n    2 |   *x = y;\n      |        ^",
        ),
        ("\n__global__ void k(int* x) {\n  *x = 1;\n", 2, "never closed"),
        ("int f() { return 1; }\n__global__ void k(int* x) { *x = f(); }", 1, "Write __device__ int f(...)"),
        ("__device__ int f();\n__global__ void k(int* x) { *x = f(); }", 1, "Unresolved extern function 'f'"),
        ("__global__ void k(int* x) { __shared__ int a[20000]; a[*x] = 1; *x = a[1]; }", 1, "ends at 48 KiB"),
        ("\n#include <cub/cub.cuh>", 2, "<cub/cub.cuh> is one of NVIDIA's headers"),
        ("#include <curand_kernel.h>", 1, "no compilers for macOS"),
        ("#include <mma.h>\nusing namespace nvcuda::wmma;\nfragment<accumulator, 8, 8, 4, double> f;", 3, "NVIDIA's"),
    ],
)
def test_an_error_has_its_line_and_a_remedy(clang, source, line, words):
    error = refusal(source)
    assert error.line == line and words in str(error)


@pytest.mark.parametrize("compiler", ["auto", "clang"])
@pytest.mark.parametrize("old", LEGACY)
def test_a_warp_function_without_sync_gets_its_modern_spelling(clang, monkeypatch, compiler, old):
    monkeypatch.setenv("GPULAB_COMPILER", compiler)
    assert LEGACY[old] in str(refusal(f"__global__ void k(int* x) {{ *x = {old}; }}"))


def test_nvccs_options_are_translated_or_refused(clang):
    def ptx(*options):
        return gpulab.compile_cuda("__global__ void k(float* x) { *x = sinf(*x) * x[1] + x[2]; }", options=options).ptx

    assert "__nv_sinf" in ptx() and "fma.rn.f32" in ptx()
    assert "sin.approx" in ptx("--use_fast_math") and "fma" not in ptx("--fmad=false") and ".local" in ptx("-G")
    assert "Unknown option --fast" in str(refusal(SAXPY_CUDA, options="--fast"))


def test_a_float4_moves_whole_whatever_it_was_cast_from(clang):
    source = """__global__ void k(float* x, int at) {
        __shared__ float tile[64];
        *(float4*)&tile[at] = ((const float4*)x)[1];
        __syncthreads();
        *x = tile[threadIdx.x + 4];
    }"""
    module, x = gpulab.compile_cuda(source), np.arange(8, dtype="f")
    module["k"][1, 1](x, 4)
    assert x[0] == 4 and "ld.global.v4" in module.ptx and "st.shared.v4" in module.ptx
    assert fault_of(module["k"][1, 1], x, 2).kind == "misaligned"


def test_a_float_may_be_read_as_an_integer(clang):
    source = "__global__ void k(float* x, int at) { x[0] = 1; ((int*)x)[at] = 0x40000000; x[1] = x[0]; }"
    gpulab.compile_cuda(source)["k"][1, 1](x := np.zeros(2, "f"), 0)
    assert list(x) == [2, 2]


def test_a_warning_is_shown_at_its_line(clang):
    module = gpulab.compile_cuda("static __device__ int set_from_python;\n__global__ void k() {\n  int idle;\n}")
    assert "line 3: unused variable 'idle'" in repr(module) and repr(module).count("Warning") == 1


def test_sass_says_what_it_needs(clang):
    inspection = gpulab.compile_cuda(SAXPY_CUDA)["saxpy"].inspect()
    assert inspection.sass is None and "fma.rn.f32" in inspection.ptx
    assert "SASS needs NVIDIA's compilers, and this was compiled with clang" in repr(inspection)


@pytest.mark.parametrize("target", [None, "aarch64-macos", "x86_64-windows-gnu"])
def test_both_sides_of_a_program_compile_for_each_system(clang, tmp_path, target):
    source, ptx, host = tmp_path / "main.cu", tmp_path / "main.ptx", tmp_path / "main.o"
    source.write_text(
        """__device__ int total;
        __global__ void k(float x) { assert(x); int* p = new int(std::sqrt(x)); total = min(*p, 3); delete p; }
        int main() { k<<<1, 1>>>(sqrtf(M_PI)); printf("%d", max(1, cudaDeviceSynchronize())); }"""
    )
    subprocess.run(clang.device_command(source, ptx, [], target), check=True)
    subprocess.run(clang.host_command(source, host, [], ptx, target), check=True)
    assert "__assertfail" in ptx.read_text() and ptx.read_bytes() in host.read_bytes()
    assert all(name in host.read_bytes() for name in (b"__cudaRegisterVar", b"__cudaPushCallConfiguration"))


@pytest.mark.skipif(locate.cuda_major() != 12 or sys.platform != "linux", reason="needs CUDA 12's headers")
def test_the_runtimes_declarations_agree_with_cuda_12s(clang, tmp_path):
    """Each enumerator, constant and member is measured under both sets of headers."""
    types = (HEADERS / "driver_types.h").read_text()
    measured = re.findall(r"\b(cuda\w+) =", types) + re.findall(r"#define (cuda\w+)", types)
    for name, body in re.findall(r"typedef struct (cuda\w+) \{(.*?)\}", types, re.DOTALL):
        members = set(re.findall(r"(\w+)(?:\[\d+\])?[,;]", body)) - {"reserved"}
        measured += [f"sizeof({name})", *(f"offsetof({name}, {member})" for member in sorted(members))]
    functions = re.findall(r"^cudaError_t (\w+)", (HEADERS / "cuda_runtime_api.h").read_text(), re.MULTILINE)
    source = tmp_path / "measure.cpp"
    source.write_text(
        f"#include <stddef.h>\n#include HEADER\nlong values[] = {{{', '.join(f'(long){m}' for m in measured)}}};\n"
        + "".join(f"void check_{name}(decltype(&{name})) {{}}\n" for name in functions)
    )

    def assembly(*words):
        command = clang.host_command(source, "-", ["-DHEADER=<cuda_runtime_api.h>", "-S", "-g0", "-w", *words])
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()

    assert len(measured) > 250 and len(functions) > 90
    assert assembly() == assembly(*(f"-I{folder}" for folder in locate.header_folders()))
