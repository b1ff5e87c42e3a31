"""Views that are not contiguous, and templates whose arguments the arrays tell."""

import functools
import pickle

import numpy as np
import pytest

import gpulab

pytestmark = pytest.mark.cuda_cpp
SOURCE = """
#include <cuda_fp16.h>
__global__ void bump(float* x, int stride) { x[int(threadIdx.x) * stride] += threadIdx.x + 1; }
template <typename T> __global__ void axpy(T a, const T* __restrict__ x, T y[]) { y[threadIdx.x] += a * x[threadIdx.x]; }
template <int N, class In, class Out = float, int M = 2>
__global__ void __launch_bounds__(64) widen(const In* x, Out* y) { *y = Out(x[N]) * M; }
template <class T> __global__ void some(T* x) { *x = sizeof(T); }
template __global__ void some<float>(float*);
template <class T> __global__ void sized(int* out) { *out = sizeof(T); }
"""
PLACES = pytest.mark.parametrize("place", [np.asarray, gpulab.to_device], ids=["host", "device"])


@functools.cache
def module():
    return gpulab.compile_cuda(SOURCE)


@PLACES
@pytest.mark.parametrize("check", [True, False])
def test_a_column_and_a_reversed_row_are_written_in_place(backend, place, check):
    base, expected, launch = place(np.zeros((4, 4), "f")), np.zeros((4, 4), "f"), module()["bump"][1, 4]
    for index, stride in [
        (np.s_[:, 1], 4),
        (np.s_[:, 2], 4),
        (np.s_[0, ::-1], -1),
        (np.s_[::-1, 3], -4),
        (np.s_[2], 1),
    ]:
        launch(gpulab.strided(base[index]), stride, check=check)
        expected[index] += [1, 2, 3, 4]
    assert np.array_equal(gpulab.to_host(base), expected)


@PLACES
@pytest.mark.parametrize(
    ("index", "stride", "words"),
    [
        (np.s_[:4, 1], 4, r"past the end of x.*x\[16\]; x has 13 elements"),
        (np.s_[4:0:-1, 1], -4, r"before the start of x.*x\[-16\].*run from -12 to 0"),
        (np.s_[4:0:-1, 1], 4, r"past the end of x.*x\[4\]"),
    ],
)
def test_guards_use_the_views_extent(backend, place, index, stride, words):
    base = place(np.zeros((16, 4), "f"))
    module()["bump"][1, 5](gpulab.strided(base[:5, 0]), 4)
    with pytest.raises(gpulab.KernelFault, match=f"(?s){words}"):
        module()["bump"][1, 5](gpulab.strided(base[index]), stride)


def test_the_tools_take_a_view_and_leave_it_as_it_was(backend):
    base, launch = gpulab.to_device(np.zeros((32, 8), "f")), module()["bump"][1, 32]
    column = gpulab.strided(base[::-1, 3])
    assert launch.profile(column, -8).totals["global_store_sectors"] == 32 and launch.time(column, -8).median > 0
    assert launch.sanitize(column, -8) == [] and launch.sanitize(column, 8) and not base.get().any()


def test_the_refusal_of_a_view_names_strided_which_refuses_a_number(sim):
    with pytest.raises(gpulab.LaunchError, match=r"gpulab\.strided\(x\)"):
        module()["bump"][1, 1](np.zeros((2, 2), "f")[:, 0], 2)
    with pytest.raises(gpulab.LaunchError, match="which is not an array"):
        module()["bump"][1, 1](gpulab.strided(5), 2)


@PLACES
def test_the_arrays_choose_a_templates_type(backend, place):
    launch = pickle.loads(pickle.dumps(module()["axpy"][1, 4]))
    for dtype in ["f4", "i8", "f2", "f4", "i8"]:
        launch(3, place(np.ones(4, dtype)), y := place(np.ones(4, dtype)))
        assert gpulab.to_host(y).tolist() == [4] * 4


def test_a_template_is_deduced_beside_its_explicit_instance(backend):
    for dtype in "fd":
        module()["some"][1, 1](x := np.zeros(1, dtype))
        assert x[0] == x.itemsize


def test_leading_arguments_can_be_given_and_defaults_fill_the_rest(backend):
    module()["widen"]["1"][1, 1](np.arange(5, 7, dtype="i1"), y := np.zeros(1, "f"))
    assert y[0] == 12


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("axpy", (1, np.ones(1, "f"), np.ones(1)), "T of axpy is float by x and double by y"),
        ("axpy", (1, np.ones(1, "F"), np.ones(1, "F")), r'axpy\["float2"\]'),
        ("axpy", (1,), "takes 3 arguments, and got 1"),
        ("widen", (np.ones(1), np.ones(1)), r'no array tells its N.*widen\["256, double, double, 2"\]'),
        ("sized", (np.ones(1, "i"),), r'sized\["float"\]'),
    ],
)
def test_what_cannot_be_deduced_is_asked_for(sim, name, arguments, words):
    with pytest.raises(gpulab.LaunchError, match=words):
        module()[name][1, 1](*arguments)
