import numpy as np
import pytest

import gpulab

SQUARE = np.arange(12, dtype="f").reshape(3, 4)
ARRAYS = [
    SQUARE,
    SQUARE.T,
    SQUARE[::-1, 1],
    SQUARE.astype(">i4"),
    SQUARE[:0],
    np.float32(3),
    [1, 2],
    SQUARE > 3,
    1j * SQUARE,
]


@pytest.mark.parametrize("array", ARRAYS)
def test_a_round_trip_keeps_values_shape_and_type(backend, array):
    back = gpulab.to_host(gpulab.to_device(array))
    assert back.shape == np.shape(array) and back.dtype == np.asarray(array).dtype.newbyteorder("=")
    assert (back == array).all() and back.flags.c_contiguous


def test_both_directions_always_copy(backend):
    first = gpulab.to_device(SQUARE)
    second = gpulab.to_device(first.T)
    first[0, 1] = 99
    assert (gpulab.to_host(second) == SQUARE.T).all()


def test_structs_travel(backend):
    records = np.array([(1.5, 2), (3.5, 4)], np.dtype([("x", "f4"), ("n", "i8")], align=True))
    on_device = gpulab.to_device(records)
    source = "struct R { float x; long long n; }; __global__ void k(R* r) { r[threadIdx.x].n += 1; }"
    gpulab.compile_cuda(source)["k"][1, 2](on_device)
    assert gpulab.to_host(on_device).tolist() == [(1.5, 3), (3.5, 5)]


def test_to_host_copies_host_arrays_and_widens_bfloat16():
    ml_dtypes = pytest.importorskip("ml_dtypes")
    assert not np.shares_memory(gpulab.to_host(SQUARE), SQUARE)
    widened = gpulab.to_host(SQUARE.astype(ml_dtypes.bfloat16).T)
    assert widened.dtype == np.float32 and (widened == SQUARE.T).all()


@pytest.mark.parametrize("value", ["text", [[1], [2, 3]], None, {"a": 1}])
def test_what_is_not_an_array_is_refused(value):
    with pytest.raises(gpulab.LaunchError, match=r"not an array|plain numbers"):
        gpulab.to_device(value)
