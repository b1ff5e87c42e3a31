"""Candidates that must not win, and those that must not be rejected."""

import re

import numpy as np
import pytest

import gpulab
from gpulab.tools.timing import replayed
from gpulab.tools.timing.outputs import ExpectedValues
from tests.support import SLOW_FILL
from tests.tune.kernels import N, arguments, one_each, reasons, scale

pytestmark = pytest.mark.cuda_cpp


def test_each_rejection_has_its_reason(checker):
    x, y, n = arguments(gpulab.to_device)
    space = {"FLAW": [1, 0, 2, 3], "block": [2048, 32]}
    found = gpulab.tune(scale(), space, lambda block: (max(N // block, 1), block), (x, y, n))
    why = reasons(found)
    assert found.best == {"FLAW": 0, "block": 32} and len(why) == 7 and (y.get() == 9).all()
    assert why[0, 2048].startswith("does not fit") and "1024" in why[0, 2048]
    assert why[1, 32].startswith("does not compile") and "no such variant" in why[1, 32]
    assert why[2, 32].startswith("faults") and "256" in why[2, 32]
    assert why[3, 32].startswith("differs from the first candidate (FLAW=0, block=32) in 1 element of y: y[7] is")
    assert "7 rejected" in repr(found) and "no such variant" in found._repr_html_()


@pytest.mark.parametrize("place", [np.copy, gpulab.to_device])
@pytest.mark.parametrize("flaws", [[0, 4], [4, 0]])
@pytest.mark.parametrize("reference", [None, lambda x: 2 * x])
def test_an_answer_from_an_earlier_launch_hides_no_unfinished_work(backend, place, flaws, reference):
    kernel, (x, y, n) = scale(), arguments(place)
    kernel[one_each()](x, y, n)
    found = gpulab.tune(kernel, {"FLAW": flaws}, one_each, (x, y, n), reference)
    assert reasons(found) == {(4,): "differs from FLAW=0, which writes 192 more of the elements of y."}
    assert (gpulab.to_host(y) == 2 * gpulab.to_host(x)).all()


def test_work_that_every_candidate_skips_is_pointed_out_if_the_reference_has_it(backend):
    kernel, (x, y, n) = scale(), arguments()
    kernel[one_each()](x, y, n)
    with pytest.warns(RuntimeWarning, match="No candidate writes 192 of the elements of y"):
        gpulab.tune(kernel, {"FLAW": [4]}, one_each, (x, y, n), 2 * x)
    with pytest.raises(gpulab.LaunchError, match="Every candidate"):
        gpulab.tune(kernel, {"FLAW": [4]}, one_each, (x, 0 * y, n), 2 * x)


def test_a_remembered_rejection_says_that_it_is_from_other_arrays(backend):
    calls = [gpulab.tune(scale(), {"FLAW": [0, 3]}, lambda: (N // 16, 16), arguments()) for _ in range(3)]
    assert [each.rejected[0].reason.count("in an earlier call") for each in calls] == [0, 1, 1]


def test_a_reduction_of_numpys_is_given_the_input_alone(backend):
    source = "__global__ void k(const float* x, float* y, int n) { if (threadIdx.x < n) atomicAdd(y, x[threadIdx.x]); }"
    values = np.ones(64, "f"), np.zeros(1, "f"), 64
    found = gpulab.tune(gpulab.compile_cuda(source)["k"], {"block": [32, 64]}, lambda block: (1, block), values, np.sum)
    assert found.best == {"block": 64} and len(found.rejected) == 1


@pytest.mark.parametrize(
    "reference",
    [
        lambda x, y, n: 2.0 * x.astype(np.float64),
        lambda x, y, n: {"y": 2 * x},
        lambda x, y, n: [None, 2 * x, None],
        lambda x, y, n: lambda: 2 * x,
        lambda x, y, n: lambda values: 2 * values,
        lambda x, y, n: lambda a, b, count: np.multiply(a, 2, out=b),
        lambda x, y, n: scale()[one_each()],
        lambda x, y, n: scale()[one_each()].bind(x, y, n),
    ],
)
def test_a_reference_in_any_form_overrules_the_first_candidate(sim, reference):
    given = arguments()
    found = gpulab.tune(scale(), {"FLAW": [3, 0]}, one_each, given, reference(*given))
    assert found.best == {"FLAW": 0} and "differs from the reference" in found.rejected[0].reason
    assert (given[1] == 9).all()


def test_a_first_candidate_that_most_differ_from_is_doubted(sim):
    kernel = gpulab.compile_cuda("__global__ void k(float* y) { if (!threadIdx.y) y[threadIdx.x] = blockDim.y; }")["k"]
    found = gpulab.tune(kernel, {"rows": [1, 2, 3]}, lambda rows: (1, (32, rows)), (np.zeros(32, "f"),))
    assert "may itself be wrong" in repr(found)


def test_inputs_that_show_nothing_are_pointed_out(sim):
    zeros = np.zeros(N, np.float32), np.zeros(N, np.float32), N
    assert "Tune on random inputs" in repr(gpulab.tune(scale(), {"FLAW": [0]}, one_each, zeros))


def test_sums_and_places_in_another_order_are_the_same_result(backend):
    kernel = gpulab.compile_cuda("""
        __global__ void k(const float* x, float* sum, float* kept, int* count) {
            float v = x[threadIdx.x * gridDim.x + blockIdx.x];
            atomicAdd(sum, v);
            if (v > 0) kept[atomicAdd(count, 1)] = v;
        }
    """)["k"]
    given = arguments()[0], np.zeros(1, "f"), np.zeros(N, "f"), np.zeros(1, "i")
    assert not gpulab.tune(kernel, {"block": [32, 128]}, lambda block: (N // block, block), given).rejected


def test_a_candidate_with_a_race_loses_to_one_without(sim):
    kernel = gpulab.compile_cuda("""
        #define WAITS 1
        __global__ void k(float* y) {
            __shared__ volatile float tile[64];
            tile[threadIdx.x] = 1;
            if (WAITS) __syncthreads();
            y[threadIdx.x] = tile[63 - threadIdx.x];
        }
    """)["k"]
    both, only = (gpulab.tune(kernel, {"WAITS": v}, lambda: (1, 64), [np.zeros(64, "f")]) for v in ([0, 1], [0]))
    assert reasons(both)[0,].startswith("has a race") and "From the winner's run: k has a race" in repr(only)


def test_a_variable_is_the_output_of_a_kernel_that_has_no_other(backend):
    module = gpulab.compile_cuda("__device__ int count; __global__ void k() { atomicAdd(&count, 1); }")
    found = gpulab.tune(module["k"], {"blocks": [2, 1]}, lambda blocks: (blocks, 32), ())
    assert "count is 32, and should be 64" in found.rejected[0].reason and module.globals["count"] == 0


def test_a_candidate_that_never_ends_is_stopped(backend, monkeypatch):
    monkeypatch.setattr(replayed, "_LEAST_PATIENCE", 0.3)
    monkeypatch.setattr(replayed, "_SLOWER", 1)
    kernel = gpulab.compile_cuda(SLOW_FILL.replace("milliseconds * ", "milliseconds * blockIdx.x * "))["slow_fill"]
    found = gpulab.tune(kernel, {"blocks": [1, 2]}, lambda blocks: (blocks, 1), (x := np.zeros(1, "f"), 1.0, 8000))
    assert reasons(found)[2,].startswith("does not end") and found.best == {"blocks": 1} and x == 0


def test_rounding_is_allowed_for_and_nan_is_not_a_number():
    expected = ExpectedValues(np.array([100, 1e-9, np.nan, np.inf, 100, 100, 1e30], "f"), 2e-4)
    assert expected.wrong(np.array([100.01, 1e-3, np.nan, np.inf, 100, 100, 1e30], "f")).tolist() == []
    assert expected.wrong(np.array([100.1, 0.1, 1, 1e38, np.nan, 100, 1e30], "f")).tolist() == [0, 1, 2, 3, 4]


def test_members_of_structs_and_strided_views_are_compared(backend):
    kernel = gpulab.compile_cuda("""
        struct Point { float x; int id; };
        struct Out { Point* points; float* column; };
        __global__ void k(Out out) {
            out.points[threadIdx.x] = {1 + blockDim.y * 1e-6f, blockDim.y == 3};
            out.column[2 * threadIdx.x] = blockDim.y == 4 ? 2 : 1;
        }
    """)["k"]
    out = np.zeros(4, [("x", "f"), ("id", "i")]), gpulab.strided(np.zeros((4, 2), "f")[:, 0])
    found = gpulab.tune(kernel, {"rows": [1, 2, 3, 4]}, lambda rows: (1, (4, rows)), [out])
    assert "out.points" in reasons(found)[3,] and "out.column" in reasons(found)[4,] and len(found.rejected) == 2


def test_pytorch_tensors_are_compared_and_left_alone(cupy):
    torch = pytest.importorskip("torch")
    kernel = gpulab.compile_cuda(
        """
        #include <cuda_bf16.h>
        __global__ void k(const __nv_bfloat16* x, __nv_bfloat16* y) { y[threadIdx.x] = float(x[threadIdx.x]) * BY; }
        """,
        options="-DBY=1",
    )["k"]
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.randn(N, dtype=torch.bfloat16, device="cuda")
        y = torch.ones_like(x)
        found = gpulab.tune(kernel, {"BY": [2, 3, "3.004f"]}, lambda: (1, N), (x, y), lambda x: 3 * x)
        assert list(reasons(found)) == [(2,)] and (y == 1).all()


def test_a_first_candidate_that_does_a_part_of_the_work_gives_way(backend):
    source = "__global__ void k(float* y) { for (int k = 0; k < ITEMS; k++) y[k * 32 + threadIdx.x] = k + 1; }"
    kernel = gpulab.compile_cuda(source, options="-DITEMS=1")["k"]
    found = gpulab.tune(kernel, {"ITEMS": [1, 4, 2]}, lambda: (1, 32), (np.zeros(128, "f"),))
    assert found.best == {"ITEMS": 4} and len(found.rejected) == 2
    # Those after the first are tried as their builds end.
    assert re.search("ITEMS=4, which writes 96 more|ITEMS=2, which writes 32 more", found.rejected[0].reason)


def test_an_atomic_alone_does_not_excuse_results_in_the_wrong_places(sim):
    module = gpulab.compile_cuda("""#define SHIFT 0
        __global__ void count(int* bins) { atomicAdd(bins + (threadIdx.x * threadIdx.x + SHIFT) % 8, 1); }
        __global__ void append(int* out) { out[atomicAdd(out, 1)] = 1; }""")
    found = gpulab.tune(module["count"], {"SHIFT": [0, 1]}, lambda: (1, 32), (np.zeros(8, "i"),))
    assert [each.candidate for each in found.rejected] == [{"SHIFT": 1}]
