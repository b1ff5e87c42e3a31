"""A kernel that launches kernels, launched from Python."""

import pickle

import numpy as np
import pytest

import gpulab

pytestmark = pytest.mark.nvrtc
TRIANGLE = """__global__ void child(int* row, int value) { row[threadIdx.x] = value; }
__global__ void parent(int* rows, int width, int extra) {
    int row = threadIdx.x;
    child<<<1, row + 1 + extra>>>(rows + row * width, row + 1);
}"""
ORDER = """#include <cstdio>
__device__ int total;
template <int N> __global__ void add(int* out) { atomicAdd(&total, N); }
__global__ void finish(int* out) { *out = total; }
__global__ void down(int* out, int depth) {
    if (depth == 0) finish<<<1, 1, 0, cudaStreamTailLaunch>>>(out);
    if (depth < 3) down<<<1, 1>>>(out, depth + 1);
    cudaStream_t own; cudaEvent_t done; int* block;
    cudaStreamCreateWithFlags(&own, cudaStreamNonBlocking);
    cudaEventCreateWithFlags(&done, cudaEventDisableTiming);
    cudaMalloc(&block, 4);
    *block = 2;
    add<5><<<*block, 3, 0, own>>>(out);
    cudaEventRecord(done, own); cudaStreamWaitEvent(0, done, 0);
    cudaEventDestroy(done); cudaStreamDestroy(own); cudaFree(block);
}
__global__ void refused(int* out) {
    finish<<<1, 2000>>>(out);
    printf("%s", cudaGetErrorName(cudaGetLastError()));
}"""


def nested(text, **settings):
    return gpulab.compile_cuda(text, options="-rdc=true", **settings)


def test_children_write_the_parents_array(backend):
    rows, module = np.zeros((4, 4), np.int32), nested(TRIANGLE)
    pickle.loads(pickle.dumps(module["parent"]))[1, 4](rows, 4, 0)
    assert np.array_equal(rows, np.tril(np.arange(1, 5)[:, None] * np.ones(4)))
    with pytest.raises(gpulab.KernelFault, match=r"row\[16\]"):
        module["child"][1, 17](rows, 0)


def test_a_tail_launch_follows_every_descendant(backend):
    out, module = np.zeros(1, np.int32), nested(ORDER)
    module["down"][1, 1](out, 0)
    assert out[0] == module.globals["total"] == 4 * 5 * 6


def test_a_child_that_is_refused_gives_cudas_code(backend, capsys, recwarn):
    nested(ORDER)["refused"][1, 1](np.zeros(1, np.int32))
    assert capsys.readouterr().out == "cudaErrorInvalidConfiguration"
    if backend == "sim":
        assert "finish did not run, at line 18" in str(recwarn.pop().message)


def test_a_childs_overrun_is_named_by_the_parents_array(backend):
    rows, parent = np.zeros((5, 4), np.int32), nested(TRIANGLE)["parent"]
    (finding,) = [each for each in parent[1, 4].sanitize(rows[:4], 4, 1) if each.kind == "out-of-bounds"]
    assert "child wrote past the end of rows, at line 1" in finding.message
    assert "rows[16]" in finding.message and "A kernel launched it at line 4" in finding.message
    if backend == "sim":
        with pytest.raises(gpulab.KernelFault, match=r"rows\[16\]"):
            parent[1, 4](rows[:4], 4, 1)
    else:
        assert any("it launches kernels" in gap for gap in parent.unchecked)
    assert not rows.any()


def test_the_tools_take_a_parent_and_leave_memory_alone(backend):
    rows, launch = gpulab.to_device(np.zeros((4, 4), np.int32)), nested(TRIANGLE)["parent"][1, 4]
    profile = launch.profile(rows, 4, 0)
    assert profile.lines[1]["global_store_requests"] == 4 and profile.lines[4]["warp_instructions"]
    assert launch.time(rows, 4, 0).median > 0 and len(launch.trace(rows, 4, 0)) > 0
    assert not gpulab.to_host(rows).any()


def test_a_child_can_come_from_a_linked_module(backend):
    child, parent = TRIANGLE.split("\n", 1)
    rows, library = np.zeros((2, 2), np.int32), gpulab.compile_cuda(child)
    nested(f"__global__ void child(int*, int);\n{parent}", link=[library])["parent"][1, 2](rows, 2, 0)
    assert rows.tolist() == [[1, 0], [2, 2]]


@pytest.mark.parametrize("text", [TRIANGLE, ORDER], ids=["launch", "calls"])
def test_without_the_option_the_error_gives_it(text):
    with pytest.raises(gpulab.CompileError, match='-c "-rdc=true"'):
        gpulab.compile_cuda(text)


def test_waiting_inside_a_kernel_gets_its_replacement():
    with pytest.raises(gpulab.CompileError, match="cudaStreamTailLaunch"):
        nested(TRIANGLE.replace("int row =", "cudaDeviceSynchronize(); int row ="))


def test_the_simulator_names_a_call_that_it_lacks(sim):
    module = nested("__global__ void k(int* p) { cudaMemsetAsync(p, 0, 4, 0); }")
    with pytest.raises(gpulab.UnsupportedError, match="cudaMemsetAsync inside a kernel"):
        module["k"][1, 1](np.zeros(1, np.int32))


def test_a_null_kernel_is_refused_and_the_end_of_a_view_is_not_the_next_ones_start(sim):
    module = nested("""__device__ void (*chosen)(int*);
        __global__ void last(int* end) { end[-1] = 7; }
        __global__ void pass(int* a, int* b) { last<<<1, 1>>>(a + 4); }
        __global__ void call(int* a) { auto kernel = chosen; kernel<<<1, 1>>>(a); }""")
    both = gpulab.to_device(np.zeros(8, np.int32))
    module["pass"][1, 1](both[:4], both[4:])
    with pytest.warns(UserWarning, match="(?s)A launch did not run, at line 4.*0x0 is not a kernel"):
        module["call"][1, 1](both)
    assert both.get()[3] == 7
