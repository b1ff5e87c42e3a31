"""A saved launch computes what the launch would. This needs no Nsight Compute."""

import subprocess
import sys

import numpy as np
import pytest

import gpulab
from gpulab.backends.snapshot import read
from gpulab.tools.hardware import ncu, saved_launch
from gpulab.tools.hardware.machine_lines import with_line_info
from gpulab.tools.hardware.saved_launch import repeated_launch, save_launch
from tests.hardware import cases
from tests.runtime import test_tensor_maps as tensor_maps
from tests.support import SAXPY_PTX, SLOW_FILL, environment, vectors

pytestmark = pytest.mark.cuda_cpp


def save(folder, launch, *arguments):
    loaded, contents = launch._launcher.load(arguments), launch._launcher.kernel._contents
    built = loaded.found.build
    return save_launch(
        folder, contents.first, with_line_info(built, contents.source) if built.program.cubin else built, loaded
    )


def repeat(folder, index, dtype):
    with repeated_launch(folder) as (queue, call):
        return read(queue, call.arrays[index].address, call.arrays[index].size).view(dtype)


def check_everything(folder, place):
    module, launch, arguments = cases.everything(place)
    assert save(folder, launch, *arguments) == []
    assert repeat(folder, 0, np.int32).tolist() == [cases.TURNS, 1000]
    assert gpulab.to_host(arguments[0]).tolist() == [0, 0] and module.globals["in_global"] == 128


@pytest.mark.parametrize("place", [np.asarray, gpulab.to_device])
def test_every_kind_of_argument_and_variable_is_carried(backend, tmp_path, place):
    check_everything(tmp_path, place)


def test_a_heap_that_is_in_use_is_left_as_it_is(cupy, tmp_path):
    source = "__global__ void k(int* x) { int* volatile p = (int*)malloc(4); *p = 7; *x = *p; free(p); }"
    launch, x = gpulab.compile_cuda(source)["k"][1, 1], np.zeros(1, np.int32)
    launch(x.copy())
    save(tmp_path, launch, x)
    assert repeat(tmp_path, 0, np.int32)[0] == 7


def test_pytorchs_tensors_are_carried(cupy, tmp_path):
    torch = pytest.importorskip("torch")
    check_everything(tmp_path, lambda array: torch.from_numpy(array).cuda())


def test_an_array_is_carried_in_pieces(backend, tmp_path, monkeypatch):
    monkeypatch.setattr(saved_launch, "_PIECE", 1024)
    x, y = vectors()
    save(tmp_path, gpulab.compile_ptx(SAXPY_PTX)["saxpy"][4, 256], 2.0, gpulab.to_device(x), y, 1000)
    assert np.array_equal(repeat(tmp_path, 1, np.float32), 2 * x + y)


def test_a_device_view_keeps_its_place_in_a_sector(backend, tmp_path):
    kernel = gpulab.compile_cuda("__global__ void k(int* x) { x[0] = (size_t)x % 128; }")["k"]
    save(tmp_path, kernel[1, 1], gpulab.to_device(np.zeros(64, np.int32))[5:])
    assert repeat(tmp_path, 0, np.int32)[0] == 20


def test_a_tensor_map_is_encoded_again(cupy, tmp_path):
    if int(cupy.cuda.Device().compute_capability) < 90:
        pytest.skip("needs sm_90")
    x = tensor_maps.numbers(16, 64)
    view = gpulab.tensor_map(cupy.asarray(x)[:, 32:], tensor_maps.BOX)
    save(tmp_path, tensor_maps.module()["read"][1, 1], view, 0, 8, cupy.zeros(256, np.float32))
    assert np.array_equal(repeat(tmp_path, 1, np.float32), x[8:, 32:].ravel())


def test_a_pointer_from_an_initializer_starts_again_with_a_note(backend, tmp_path):
    source = "__device__ int a = 1; __device__ int* p = &a; __global__ void k(int* out) { *out = *p; }"
    module = gpulab.compile_cuda(source)
    module.globals["a"] = 7
    (note,) = save(tmp_path, module["k"][1, 1], np.zeros(1, np.int32))
    assert note.startswith("p is initialised with an address")
    assert repeat(tmp_path, 0, np.int32)[0] == 7


@pytest.mark.parametrize(
    ("parameter", "use", "wrap"),
    [
        ("int* given", "given", lambda address: address),
        ("size_t given", "(int*)given", lambda address: address),
        ("size_t* given", "(int*)*given", lambda address: np.array([address], np.uint64)),
        ("S given", "given.p", lambda address: (address,)),
    ],
)
def test_a_bare_address_is_refused_by_name(backend, tmp_path, parameter, use, wrap):
    kernel = gpulab.compile_cuda(f"struct S {{ int* p; }}; __global__ void k({parameter}) {{ *({use}) = 1; }}")["k"]
    x = gpulab.to_device(np.zeros(1, np.int32))
    with pytest.raises(gpulab.UnsupportedError, match=r"given\S* (is|holds) a bare address.*Pass the array"):
        save(tmp_path, kernel[1, 1], wrap(x.data.ptr))


def test_a_variable_that_holds_an_address_is_refused_only_if_the_kernel_uses_it(backend, tmp_path):
    source = "__device__ int* kept; __global__ void keep(int* x) { kept = x; } __global__ void use() { *kept = 1; }"
    module = gpulab.compile_cuda(source + "__global__ void other(int* x) { *x = 5; }")
    module["keep"][1, 1](x := gpulab.to_device(np.zeros(1, np.int32)))
    with pytest.raises(gpulab.UnsupportedError, match="kept holds a bare address"):
        save(tmp_path, module["use"][1, 1])
    save(tmp_path, module["other"][1, 1], x)
    assert repeat(tmp_path, 0, np.int32)[0] == 5


def test_a_large_integer_and_a_null_pointer_are_no_addresses(backend, tmp_path):
    kernel = gpulab.compile_cuda("__global__ void k(long long* out, long long n, int* none) { *out = n + !none; }")["k"]
    save(tmp_path, kernel[1, 1], np.zeros(1, np.int64), 5 << 32, None)
    assert repeat(tmp_path, 0, np.int64)[0] == (5 << 32) + 1


def test_the_child_process_says_why_its_launch_failed(sim, tmp_path):
    save(tmp_path, gpulab.compile_ptx(SAXPY_PTX)["saxpy"][4, 256], 2.0, *vectors(), 1024)
    subprocess.run([sys.executable, "-m", "gpulab.tools.hardware"], cwd=tmp_path, env=environment(), check=True)
    assert (tmp_path / ncu.FAILURE).read_text().startswith("The launch failed in the process")


def test_the_child_process_ends_once_its_launch_is_removed(sim, tmp_path):
    launch = gpulab.compile_cuda(SLOW_FILL)["slow_fill"][1, 1]
    save(tmp_path, launch, np.zeros(1, np.float32), 1.0, 20_000)
    with subprocess.Popen([sys.executable, "-m", "gpulab.tools.hardware"], cwd=tmp_path, env=environment()) as child:
        with pytest.raises(subprocess.TimeoutExpired):
            child.wait(1.5)
        (tmp_path / saved_launch._LAUNCH).unlink()
        assert child.wait(15) == 1
