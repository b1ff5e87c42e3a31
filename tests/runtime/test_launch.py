import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpulab
from tests.support import FLOOD, SAXPY_CUDA, SAXPY_PTX, vectors

pytestmark = pytest.mark.usefixtures("backend")


@pytest.fixture(params=["cuda", "ptx"])
def saxpy(request, backend):
    return (gpulab.compile_cuda(SAXPY_CUDA) if request.param == "cuda" else gpulab.compile_ptx(SAXPY_PTX))["saxpy"]


def kernel(source):
    (only,) = gpulab.compile_cuda(source).kernels.values()
    return only


@pytest.mark.parametrize("check", [True, False])
@pytest.mark.parametrize("place", [np.array, gpulab.to_device], ids=["host", "device"])
def test_saxpy_is_right_on_host_and_device_arrays(saxpy, place, check):
    x, y = map(place, vectors())
    for _ in range(3):
        saxpy[4, 256](2.0, x, y, 1000, check=check)
    assert (gpulab.to_host(y) == 1 + 6 * np.arange(1000)).all()


def test_a_bound_launch_repeats(saxpy):
    x, y = vectors()
    step = saxpy.forall(1000).bind(1, x, y, 1000)
    step()
    step(check=False)
    assert (y == 1 + 2 * x).all()


def test_read_only_and_empty_arrays_are_fine_as_input(saxpy):
    x, y = vectors()
    x.flags.writeable = False
    saxpy[4, 256](2.0, x, y, 1000)
    saxpy[1, 32](2.0, x[:0], np.empty(0, "f"), 0)
    saxpy[1, 32](2.0, None, None, 0)
    assert (y == 1 + 2 * x).all()


def test_overlapping_host_arrays_overlap_on_the_device():
    probe = kernel("__global__ void k(int* a, int* b, long long* gap) { *gap = b - a; a[2] = 7; b[3] += 1; }")
    data, gap = np.zeros(10, "i"), np.zeros(1, "q")
    probe[1, 1](data, data, gap)
    assert (gap[0], data[2], data[3]) == (0, 7, 1)
    probe[1, 1](data[3:8], data[2:6], gap)
    assert (gap[0], data.tolist()) == (-1, [0, 0, 7, 1, 0, 8, 0, 0, 0, 0])


def test_a_host_view_is_aligned_for_its_parameter():
    copy = kernel("__global__ void k(const float4* a, float4* b) { *b = *a; }")
    data, out = np.arange(16, dtype="f"), np.zeros(4, "f")
    copy[1, 1](data[1:], out)
    assert out.tolist() == [1, 2, 3, 4]
    with pytest.raises(gpulab.LaunchError, match="aligned to 16"):
        copy[1, 1](gpulab.to_device(data)[1:], out)
    with pytest.raises(gpulab.LaunchError, match="overlaps"):
        copy[1, 1](data[1:], data)


def test_a_write_that_cannot_be_foreseen_to_a_read_only_array_changes_nothing():
    pick = kernel("__global__ void k(int* a, int* b, int* c, int which) { *(which ? a : b) = 1; *c = 2; }")
    a, b, c = np.frombuffer(bytes(4), "i"), np.zeros(1, "i"), np.zeros(1, "i")
    with pytest.raises(gpulab.LaunchError, match="wrote to a"):
        pick[1, 1](a, b, c, 1)
    assert (a[0], b[0], c[0]) == (0, 0, 0)
    pick[1, 1](a, b, c, 0)
    assert (a[0], b[0], c[0]) == (0, 1, 2)


def test_writes_through_a_cast_or_a_call_come_back():
    sneaky = kernel("""
        __device__ __noinline__ void set(int* p) { *p = 5; }
        __global__ void k(const int* a, int* b) { *const_cast<int*>(a) = 4; set(b); }""")
    a, b = np.zeros(1, "i"), np.zeros((), "i")
    sneaky[1, 1](a, b)
    assert (a[0], b) == (4, 5)


def test_three_dimensions_reach_the_kernel():
    out = np.zeros(6, "i")
    source = "__global__ void k(uint3* out) { out[0] = gridDim; out[1] = blockDim; }"
    kernel(source)[(2, 3, 4), (5, 6, 7)](out)
    assert out.tolist() == [2, 3, 4, 5, 6, 7]


@pytest.mark.parametrize("dynamic", [1024, 44 << 10, 48 << 10, 60 << 10])
def test_large_shared_memory_is_opted_in(dynamic):
    reverse = kernel("""
        __global__ void k(int* x, int n) {
            extern __shared__ int tile[];
            __shared__ int fixed[1024];
            fixed[threadIdx.x] = 1;
            for (int i = threadIdx.x; i < n; i += blockDim.x) tile[i] = x[i];
            __syncthreads();
            for (int i = threadIdx.x; i < n; i += blockDim.x) x[i] = tile[n - 1 - i] + fixed[i % 256];
        }""")
    x = np.arange(dynamic // 4, dtype="i")
    reverse.configure(1, 256, shared=dynamic)(x, len(x))
    assert (x == np.arange(len(x), 0, -1)).all()
    with pytest.raises(gpulab.LaunchError, match=r"4096 static \+ 1048576 dynamic") as caught:
        reverse.configure(1, 256, shared=1 << 20)(x, len(x))
    reverse.configure(1, 256, shared=int(re.search(r"shared=(\d+)", str(caught.value))[1]))(x, len(x))


def test_a_cooperative_grid_synchronises_up_to_the_size_that_the_refusal_names():
    rotate = kernel("""
        #include <cooperative_groups.h>
        __global__ void k(int* a, int* b) {
            auto grid = cooperative_groups::this_grid();
            a[grid.thread_rank()] = grid.thread_rank();
            grid.sync();
            b[grid.thread_rank()] = a[grid.size() - 1 - grid.thread_rank()];
        }""")
    with pytest.raises(gpulab.LaunchError, match="largest") as caught:
        rotate.configure(100_000, 256, cooperative=True)(None, None)
    blocks = int(re.search(r"is (\d+) blocks", str(caught.value))[1])
    a, b = np.zeros((2, blocks * 256), "i")
    rotate.configure(blocks, 256, cooperative=True)(a, b)
    assert (b == np.arange(len(b))[::-1]).all()
    with pytest.raises(gpulab.LaunchError, match="largest"):
        rotate.configure(blocks + 1, 256, cooperative=True)(a, b)


def test_printf_reaches_sys_stdout(capsys):
    kernel('__global__ void k(float a) { printf("thread %d has %.1f é\\n", threadIdx.x, a); }')[1, 2](1.5)
    assert sorted(capsys.readouterr().out.splitlines()) == ["thread 0 has 1.5 é", "thread 1 has 1.5 é"]


def test_a_flood_of_output_is_cut_and_says_so(capsys):
    flood = kernel(FLOOD)
    flood[80, 256]()
    assert len(set(capsys.readouterr().out.splitlines())) == 80 * 256
    flood[200, 256]()
    output = capsys.readouterr().out
    assert len(output) < 201_000 and "460,800 bytes. Print from fewer threads" in output


def test_everything_works_from_fresh_threads_at_once():
    shared = gpulab.compile_cuda(SAXPY_CUDA)["saxpy"][4, 256]

    def work(number):
        module = gpulab.compile_cuda(f"__device__ int n; __global__ void k() {{ n += {number}; }}")
        module["k"][1, 1]()
        x, y = map(gpulab.to_device, vectors())
        for _ in range(500):
            shared(float(number), x, y, 1000, check=False)
        return int(module.globals["n"]), float(gpulab.to_host(y)[1])

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(8))) == [(number, 1 + 500 * number) for number in range(8)]


def test_a_threads_first_act_can_be_an_unchecked_launch(saxpy):
    x, y = map(gpulab.to_device, vectors())
    saxpy[4, 256](1.0, x, y, 1000, check=False)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(saxpy[4, 256], 1.0, x, y, 1000, check=False).result()
    assert gpulab.to_host(y)[3] == 7


def test_choosing_the_back_end_again_keeps_kernels_and_variables(backend):
    module = gpulab.compile_cuda("__device__ int n; __global__ void k() { n++; }")
    launch = module["k"][1, 1]
    for detour in (backend, "auto", "sim"):
        gpulab.use(detour)
        gpulab.use(backend)
        launch(check=False)
    assert module.globals["n"] == 3
