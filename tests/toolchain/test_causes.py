"""A beginner's CUDA C++: each error has a cause at the right line, and its advice works when it is followed."""

import re
from typing import NamedTuple

import numpy as np
import pytest

import gpulab
from gpulab.programs.project import make_project
from gpulab.programs.simulated.building import build_simulated
from gpulab.programs.simulated.compilers import find_compiler
from tests.support import needs_nvrtc

pytestmark = pytest.mark.cuda_cpp
HEAD = "__global__ void k(float* x, int n)"
MAIN = "int main() {\n    float* x;\n    cudaMalloc(&x, 16);\n    k<<<1, 4>>>(x, 4);\n}\n"
ONES = "x[threadIdx.x] = 1;"


class Slip(NamedTuple):
    """The error says `advice`. With `right` in place of `wrong`, the kernel sets four elements to 1."""

    source: str
    wrong: str
    right: str
    advice: str


def inside(body, wrong, right, advice=None, above=""):
    return Slip(f"{above}\n{HEAD} {{\n    {body}\n}}\n", wrong, right, advice or right)


def heading(wrong, right="__global__ void k(", advice="Write __global__", body=ONES):
    return Slip(f"// A kernel.\n{wrong}float* x, int n) {{\n    {body}\n}}\n", wrong, right, advice)


SHARED = "__shared__ float s[n];\n    s[threadIdx.x] = 1;\n    x[threadIdx.x] = s[threadIdx.x];"
COUT = 'std::cout << "n is " << n << ", 5% of " << 20.0 * n << std::endl;'
COMMONEST = {
    "threadidx": inside("x[threadidx.x] = 1;", "threadidx", "threadIdx", "Write threadIdx"),
    "no .x": inside("int i = threadIdx;\n    x[i] = 1;", "threadIdx", "threadIdx.x"),
    "_global_": heading("_global_ void k("),
    "no __global__": heading("void k(", advice="Write __global__ void k(...)"),
    "cout": inside(
        f"{COUT}\n    {ONES}",
        COUT,
        'printf("n is %d, 5%% of %.15g\\n", n, (double)(20.0 * n));',
        above="#include <iostream>",
    ),
    "rand": inside("x[threadIdx.x] = rand();", "rand()", "1", "random numbers on the host", "#include <stdlib.h>"),
    "shared[n]": inside(SHARED, "__shared__ float s[n];", "__shared__ float s[256];"),
    "helper": inside(
        "x[threadIdx.x] = one();", "float one(", "__device__ float one(", above="float one() { return 1; }"
    ),
}
OTHERS = {
    "blockdim": inside("x[threadIdx.x] = blockdim.x / 4;", "blockdim", "blockDim"),
    "threadId": inside("x[threadId.x] = 1;", "threadId", "threadIdx"),
    "index with no .x": inside("x[threadIdx] = 1;", "threadIdx", "threadIdx.x"),
    "product with no .x": inside("x[blockIdx.x * blockDim + threadIdx.x] = 1;", "blockDim", "blockDim.x"),
    "capital axis": inside("x[threadIdx.x + threadIdx.Y] = 1;", "threadIdx.Y", "threadIdx.y"),
    "subscript": inside("x[threadIdx[0]] = 1;", "threadIdx[0]", "threadIdx.x"),
    "no dot": inside("x[threadIdx_x] = 1;", "threadIdx_x", "threadIdx.x"),
    "open bracket": inside("x[threadIdx.x = 1;", ".x", ".x]", "a [ with no ]"),
    "called": inside("x[threadIdx.x()] = 1;", "threadIdx.x()", "threadIdx.x"),
    "numba": inside("x[cuda.grid(1)] = 1;", "cuda.grid(1)", "blockIdx.x * blockDim.x + threadIdx.x"),
    "__global": heading("__global void k("),
    "__gobal__": heading("__gobal__ void k("),
    "qualifier second": heading("void _global_ k("),
    "no void": heading("__global__ k("),
    "not void": heading("__global__ int k(", advice="Write __global__ void k(...)"),
    "return": inside(f"{ONES}\n    return 1;", "return 1;", "", "cannot return a value"),
    "_shared_": inside(SHARED.replace("__shared__ float s[n]", "_shared_ float s[4]"), "_shared_", "__shared__"),
    "_device_": inside("x[threadIdx.x] = one();", "_device_", "__device__", above="_device_ int one() { return 1; }"),
    "extern": inside(SHARED, "__shared__ float s[n];", "extern __shared__ float s[];"),
    "blockDim size": inside(SHARED.replace("[n]", "[blockDim.x]"), "s[blockDim.x]", "s[256]"),
    "no const": inside(f"int m = 4; {SHARED.replace('[n]', '[m]')}", "int m = 4;", "const int m = 4;"),
    "local size": inside(SHARED.removeprefix("__shared__ "), "float s[n];", "float s[256];"),
    "shared value": inside(
        "__shared__ float s = 1;\n    x[threadIdx.x] = s;",
        " = 1;",
        "; if (threadIdx.x == 0) s = 1; __syncthreads();",
        "if (threadIdx.x == 0) s = 1; and call __syncthreads();",
    ),
    "host variable": inside("x[threadIdx.x] = g;", "float g", "__device__ float g", "__device__", "float g = 1;"),
    "syncthreads": inside(f"syncthreads();\n    {ONES}", "syncthreads", "__syncthreads"),
    "__syncThreads": inside(f"__syncThreads();\n    {ONES}", "__syncThreads", "__syncthreads"),
    "atomic": inside("atomicAdd(x[threadIdx.x], 1);", "atomicAdd(x[threadIdx.x], 1)", "atomicAdd(&x[threadIdx.x], 1)"),
    "no mask": inside(
        "x[threadIdx.x] = __shfl_down_sync(1.0f, 0);", "__shfl_down_sync(1.0f", "__shfl_down_sync(0xffffffff, 1.0f"
    ),
    "vector": inside(
        "std::vector<float> v(n);\n    v[0] = 1;\n    x[threadIdx.x] = v[0];",
        "std::vector<float> v(n);",
        "float v[16];",
        above="#include <vector>",
    ),
    "exit": inside(f"if (n < 0) exit(1);\n    {ONES}", "exit(1);", "return;", above="#include <stdlib.h>"),
    "power": inside("x[threadIdx.x] = 1.0f ** 2;", "1.0f ** 2", "powf(1.0f, 2)", "powf(a, b)"),
    "remainder": inside("x[threadIdx.x] = 3.0f % 2;", "3.0f % 2", "fmodf(3.0f, 2)", "fmodf(a, b)"),
    "no type": inside("i = threadIdx.x;\n    x[i] = 1;", "i = threadIdx.x;", "int i = threadIdx.x;"),
    "sum with no type": inside("s = 0;\n    s += 0.5f; x[threadIdx.x] = 2 * s;", "s = 0;", "float s = 0;"),
    "size from Python": inside(SHARED.replace("[n]", "[TILE]"), "TILE", "4", "a constant, so add #define TILE"),
    "array from Python": inside("OUT[threadIdx.x] = 1;", "OUT", "x", "such as float* OUT"),
    "out of scope": inside(
        "if (n) { int one = 1; }\n    x[threadIdx.x] = one;", "= one", "= 1", "Line 3 declares one inside"
    ),
    "round index": inside("x(threadIdx.x) = 1;", "x(threadIdx.x)", "x[threadIdx.x]"),
    "const": inside("const float* y = x; y[threadIdx.x] = 1;", "const ", "", "remove const"),
    "range": inside("for j in range(n): x[j] = 1;", "for j in range(n):", "for (int j = 0; j < n; j++)"),
    "if and colon": inside(f"if (n > 0): {ONES}", "if (n > 0):", "if (n > 0)"),
    "floor division": inside("int one = n // 4;\n    x[threadIdx.x] = one;", "//", "/", "// starts a comment"),
    "own name": inside("int count = 1; x[threadIdx.x] = cuont;", "cuont", "count"),
    "no semicolon": inside("int i = threadIdx.x\n\n    x[i] = 1;", "threadIdx.x", "threadIdx.x;", ";"),
    "hash comment": inside(f"# set it\n    {ONES}", "#", "//"),
}


@pytest.fixture(params=["nvidia", "clang"])
def compiler(request, sim):
    if request.param == "clang":
        request.getfixturevalue("clang")
    else:
        needs_nvrtc("this is the case for NVIDIA's compilers")
    return request.param


def refusal(compile_text, text):
    with pytest.raises(gpulab.CompileError) as caught:
        compile_text(text)
    return caught.value


def check_cause(error, slip):
    """There is one error, at the line that must change."""
    assert slip.advice in "\n".join(row for row in str(error).split("\n") if not re.match(r" *\d* \|", row))
    assert error.line == slip.source[: slip.source.index(slip.wrong)].count("\n") + 1
    assert len(re.findall(r"^line \d+", str(error), re.MULTILINE)) == 1, error


@pytest.mark.parametrize("name", [*COMMONEST, *OTHERS])
def test_a_mistake_in_a_kernel_has_a_cause(compiler, name):
    slip = (COMMONEST | OTHERS)[name]
    check_cause(refusal(gpulab.compile_cuda, slip.source), slip)


def test_each_piece_of_advice_works(compiler, capsys):
    slips, includes = [*COMMONEST.values(), *OTHERS.values()], re.compile("#include.*")
    texts = [slip.source.replace(slip.wrong, slip.right, 1) for slip in slips]
    spaces = [f"namespace n{number} {{\n{includes.sub('', text)}}}" for number, text in enumerate(texts)]
    module = gpulab.compile_cuda("\n".join([*includes.findall("".join(texts)), *spaces]))
    for number, text in enumerate(texts):
        x = np.zeros(4, np.float32)
        module[f"n{number}::k"].configure(1, 4, shared=16)(x, 4)
        assert x.tolist() == [1] * 4, text
    assert "n is 4, 5% of 80\n" in capsys.readouterr().out


def build_program(text):
    if not (found := find_compiler()):
        pytest.skip("needs nvcc or clang")
    return build_simulated(make_project(text, 1, [], None), found)


@pytest.mark.parametrize(
    "name",
    [
        name if name in ("no __global__", "rand") else pytest.param(name, marks=pytest.mark.sweep)
        for name in COMMONEST | OTHERS
    ],
)
def test_a_mistake_in_a_program_has_a_cause(compiler, name):
    slip = (COMMONEST | OTHERS)[name]
    check_cause(refusal(build_program, slip.source + MAIN), slip)


def test_host_code_gets_the_hosts_advice(compiler):
    text = f"{HEAD} {{}}\nint main() {{\n    k(0, 4);\n    std::cout << 1;\n}}"
    said = str(refusal(build_program, text))
    assert "add #include <iostream>" in said
    assert "only on the host" not in said


@pytest.mark.nvrtc
def test_the_generator_that_takes_the_place_of_rand_works(sim):
    source = COMMONEST["rand"].source
    said = str(refusal(gpulab.compile_cuda, source))
    header, steps = re.search("#include <.*?>", said)[0], " ".join(re.findall(r"^  (curand.*;)", said, re.MULTILINE))
    source = source.replace("x[threadIdx.x] = rand();", f"{steps} x[threadIdx.x] = curand_uniform(&state);")
    x = np.zeros(4, np.float32)
    gpulab.compile_cuda(f"{header}\n{source}")["k"][1, 4](x, 4)
    assert len(set(x)) == 4 and x.min() > 0 and x.max() <= 1


def test_a_barrier_with_no_brackets_is_named_even_where_it_compiles(compiler):
    try:
        said = repr(gpulab.compile_cuda(f"{HEAD} {{\n    __syncthreads;\n}}"))
    except gpulab.CompileError as error:
        said = str(error)
    assert "line 2" in said and "Write __syncthreads();" in said


def test_two_mistakes_each_have_their_cause(compiler):
    said = str(refusal(gpulab.compile_cuda, f"{HEAD} {{\n    half h;\n    x[threadidx.x] = 1;\n}}"))
    assert "#include <cuda_fp16.h>" in said and "Write threadIdx" in said


def test_a_name_that_is_like_nothing_gets_no_guess(compiler):
    said = str(refusal(gpulab.compile_cuda, f"{HEAD} {{\n    x[0] = wavelength + time;\n}}"))
    assert not re.search("Did you mean|Write|only on the host", said)


def test_a_module_with_only_a_device_function_says_how_to_launch_it(sim):
    assert "write __global__ in place of __device__" in repr(gpulab.compile_cuda("__device__ void k(float* x) {}"))
