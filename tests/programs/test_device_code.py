import pickle

import numpy as np
import pytest

import gpulab
from gpulab.toolchain.cpp.device_code import defines_main
from gpulab.toolchain.options import for_kernels
from tests.programs.samples import MIXED, VECTOR_ADD, adding

pytestmark = pytest.mark.cuda_cpp


def added(module):
    a, b = np.arange(4, dtype="f"), np.zeros(4, "f")
    module["add"][1, 4](a, b, 4)
    return (b - a).tolist()


@pytest.mark.parametrize("name", MIXED)
def test_the_kernels_among_host_code_can_be_launched(backend, name):
    module = gpulab.compile_cuda(MIXED[name])
    assert added(module) == [0.5] * 4 and module.source == MIXED[name]


def test_lines_stay_where_they_were(backend):
    with pytest.raises(gpulab.KernelFault) as caught:
        gpulab.compile_cuda(VECTOR_ADD)["add"][1, 8](np.ones(4, "f"), np.ones(8, "f"), 8)
    assert "a[i] + STEP" in VECTOR_ADD.split("\n")[caught.value.line - 1]


def test_lines_stay_where_they_were_after_an_implied_header(sim):
    text = adding("#include <vector>", "std::size_t(0)")
    with pytest.raises(gpulab.KernelFault) as fault:
        gpulab.compile_cuda(text)["add"][1, 8](np.ones(8, "f"), np.ones(4, "f"), 8)
    with pytest.raises(gpulab.CompileError, match=r"4 \| .*absent") as error:
        gpulab.compile_cuda(text.replace("(0)", "(absent)"))
    assert fault.value.line == error.value.line == 4


@pytest.mark.nvrtc
def test_a_kernel_that_calls_a_host_function_is_told_so():
    with pytest.raises(gpulab.CompileError, match="Write __device__ float half") as caught:
        gpulab.compile_cuda(adding("float half() { return 0.5f; }", "half()"))
    assert caught.value.line == 1


def test_templates_headers_recompiling_and_pickling_work_as_for_any_module(backend, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "common.h").write_text(
        "#include <cstdio>\ninline void check(int e) { if (e) exit(e); }\nconst float HALF = AMOUNT;"
    )
    template = "template <int N> __global__ void fill(int* x) { *x = N; }\nint main() { fill<3><<<1, 1>>>(0); }"
    module, x = (
        gpulab.compile_cuda(adding('#include "common.h"', "HALF", template), options="-DAMOUNT=0.5"),
        np.zeros(1, "i"),
    )
    module["fill<7>"][1, 1](x)
    assert (x[0], added(pickle.loads(pickle.dumps(module))), added(module.recompile("-DAMOUNT=2"))) == (
        7,
        [0.5] * 4,
        [2] * 4,
    )


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("int main() {}", True),
        ("int\nmain (int c, char* v[])\ntry { } catch (...) { }", True),
        ("// int main() {}\n__global__ void k() {}", False),
        ('__global__ void k() { printf("int main() {}"); }', False),
        ("int main();", False),
        ("#if 0\nint main() {}\n#endif", False),
        ("int main() {\n#ifdef A\nif (a) {\n#else\nif (b) {\n#endif\n} }", True),
        ("struct A { int main() { return 0; } };", False),
        ("__device__ int domain() { return 0; }", False),
    ],
)
def test_main_is_recognised(text, answer):
    assert defines_main(text) == answer


def test_only_options_for_device_code_reach_nvrtc():
    words = "-O3 -DN=4 -I inc -lcublas -Xcompiler -DHOST -gencode arch=compute_80,code=sm_80 -arch sm_75 -std=c++11 --use_fast_math --maxrregcount=32 -rdc=true"
    assert for_kernels(words.split()) == (
        "-D",
        "N=4",
        "-I",
        "inc",
        "--use_fast_math",
        "--maxrregcount",
        "32",
        "-rdc",
        "true",
    )
