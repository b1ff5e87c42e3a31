"""What only a real GPU has: streams, graphs, other libraries, and a context that can be lost."""

import gc
import time

import numpy as np
import pytest

import gpulab
from gpulab.backends import selection
from tests.support import DATA, FLOOD, SAXPY_CUDA, SLOW_FILL, run_python, vectors

pytestmark = pytest.mark.whole_device


@pytest.fixture
def saxpy(cupy):
    return gpulab.compile_cuda(SAXPY_CUDA)["saxpy"]


@pytest.fixture
def slow_fill(cupy):
    return gpulab.compile_cuda(SLOW_FILL)["slow_fill"]


@pytest.fixture
def torch(cupy):
    return pytest.importorskip("torch")


@pytest.fixture
def jax(cupy, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    return pytest.importorskip("jax")


def is_loaded(cupy, address):
    from cuda.bindings import driver

    gc.collect()
    selection.current().release_unused()
    return not driver.cuMemGetAddressRange(address)[0]


def test_an_overflow_of_the_printf_buffer_is_pointed_out(cupy, capsys):
    gpulab.compile_cuda(FLOOD)["k"][8000, 256]()
    output = capsys.readouterr().out
    assert len(output) < 201_000 and "may have overflowed" in output


def test_an_unchecked_launch_returns_while_the_kernel_runs(cupy, slow_fill):
    x, stream = cupy.zeros(32, "f"), cupy.cuda.Stream()
    for value in (1.0, 2.0):  # The general path, then the fast one.
        with stream:
            slow_fill[1, 32](x, value, 300, check=False)
        assert not stream.done
        stream.synchronize()
        assert (x.get() == value).all()


def test_a_checked_launch_waits(cupy, slow_fill):
    stream = cupy.cuda.Stream(non_blocking=True)
    slow_fill.configure(1, 32, stream=stream)(cupy.zeros(32, "f"), 1.0, 100)
    assert stream.done


@pytest.mark.parametrize("check", [True, False])
def test_a_given_stream_waits_for_the_arrays_own(cupy, saxpy, slow_fill, check):
    producer, consumer = cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream(non_blocking=True)
    launch = saxpy.configure(1, 32, stream=consumer)
    with producer:
        x, y = cupy.zeros(32, "f"), cupy.zeros(32, "f")
        for value in (1.0, 10.0):
            slow_fill[1, 32](x, value, 100, check=False)
            launch(1.0, x, y, 32, check=check)
            consumer.synchronize()
    assert (y.get() == 11).all()


def test_launches_on_two_streams_overlap(cupy, slow_fill):
    slow, quick, x = cupy.cuda.Stream(), cupy.cuda.Stream(), cupy.zeros((2, 32), "f")
    slow_fill.configure(1, 32, stream=slow)(x[0], 1.0, 500, check=False)
    slow_fill.configure(1, 32, stream=quick)(x[1], 2.0, 0, check=False)
    quick.synchronize()
    assert not slow.done
    slow.synchronize()


def test_the_fast_path_refuses_all_that_the_general_path_does(cupy, saxpy):
    x, y = map(cupy.asarray, vectors())
    launch = saxpy[4, 256]
    launch(2.0, x, y, 1000, check=False)
    assert launch._launcher.cache.fast((2.0, x, y, 1000), launch._launcher.shape)
    misaligned = cupy.ndarray(8, "f", x.data + 2)
    for arguments in [
        (2.0, x.astype("d"), y, 1000),
        (2.0, x[::2], y, 500),
        (2.0, misaligned, y, 8),
        (2.0, x, y, 2**31),
        (2.0, x, y, 1.5),
        (1e39, x, y, 1000),
        (x[:1], x, y, 1000),
        (2.0, x, y),
        (2.0, x, y, 1000, 0),
    ]:
        with pytest.raises(gpulab.LaunchError):
            launch(*arguments, check=False)
    launch(np.float16(2), x, y, np.int8(100), check=False)
    host = y.get()
    launch(1, x, host, 1000, check=False)
    x = x.get()
    assert (host == 1 + 5 * x + 2 * x * (x < 100)).all()


def test_the_fast_path_packs_every_kind_of_parameter(cupy):
    kernel = gpulab.compile_cuda("""
        #include <cuda_bf16.h>
        #include <cuda_fp16.h>
        struct P { char c; double d; };
        __global__ void k(bool b, double* out, short s, P p, half h, nv_bfloat16 f, unsigned long long u, float* null) {
            *out += b + s + p.d + float(h) + float(f) + (u >> 62) + !null;
        }""")["k"]
    out = cupy.zeros(1)
    for turn in (1, 2, 3):
        p = np.array((0, turn), np.dtype("i1,f8", align=True))[()]
        kernel[1, 1](True, out, -turn, p, 0.5 * turn, 0.25 * turn, turn << 62, None, check=False)
    assert out.item() == 6 + 1.75 * 6


@pytest.mark.parametrize("given", [False, True])
def test_unchecked_launches_are_captured_in_a_graph(cupy, saxpy, given):
    x, y = map(cupy.asarray, vectors())
    stream = cupy.cuda.Stream(non_blocking=True)
    launch = saxpy.configure(4, 256, stream=stream if given else None)
    cupy.cuda.Device().synchronize()
    with stream:
        stream.begin_capture()
        launch(1.0, x, y, 1000, check=False)
        with pytest.raises(gpulab.LaunchError, match="check=False"):
            launch(1.0, x, y, 1000)
        with pytest.raises(gpulab.LaunchError, match="on the device"):
            launch(1.0, *vectors(), 1000, check=False)
        launch(2.0, x, y, 1000, check=False)
        graph = stream.end_capture()
        assert (y.get() == 1).all()
        graph.launch()
        graph.launch()
        assert (y.get() == 1 + 6 * x.get()).all()


@pytest.mark.parametrize("warm", [False, True])
def test_a_graph_keeps_its_module_for_exactly_as_long_as_it_lives(cupy, warm):
    module = gpulab.compile_cuda("__device__ int n[1 << 20]; __global__ void count(int* out) { *out = ++n[0]; }")
    address, out, stream = module.symbol("n").data.ptr, cupy.zeros(1, "i"), cupy.cuda.Stream()
    if warm:
        module["count"][1, 1](out, check=False)
    with stream:
        stream.begin_capture()
        module["count"][1, 1](out, check=False)
        graph = stream.end_capture()
    module.unload()
    assert is_loaded(cupy, address)
    graph.launch()
    graph.launch()
    assert out.item() == 2 + warm
    del graph
    for _ in range(100):  # The driver reports the graph's end from a thread of its own.
        if not is_loaded(cupy, address):
            break
        time.sleep(0.02)
    assert not is_loaded(cupy, address)


def test_a_pending_launch_outlives_its_module(cupy):
    module, x = gpulab.compile_cuda(SLOW_FILL), cupy.zeros(32, "f")
    stream = cupy.cuda.Stream(non_blocking=True)
    for value in (1.0, 7.0):
        module["slow_fill"].configure(1, 32, stream=stream)(x, value, 200, check=False)
    module.unload()
    assert stream.done, "the driver is relied on to wait before it unloads"
    assert (x.get() == 7).all()


def test_replaced_modules_are_unloaded_without_the_cycle_collector(cupy):
    source = "__device__ char big[64 << 20]; __global__ void k(int* x) { *x = big[0] += %d; }"
    free, x = [], cupy.zeros(1, "i")
    gc.disable()
    try:
        for edit in range(12):
            kernel = gpulab.compile_cuda(source % edit, name="edited")["k"]
            kernel[1, 1](x, check=False)
            kernel[1, 1](x, check=False)
            free.append(cupy.cuda.Device().mem_info[0])
    finally:
        gc.enable()
    assert x.item() == 22
    assert free[3] - free[-1] < 64 << 20


def test_the_raw_kernel_is_cupys_and_keeps_its_module(cupy):
    module = gpulab.compile_cuda("__device__ int n = 5; __global__ void get(int* out) { *out = n; }")
    module.globals["n"] = 6
    raw, out, registers = module["get"].raw, cupy.zeros(1, "i"), module["get"].registers
    del module
    gpulab.compile_cuda(SAXPY_CUDA)
    raw((1,), (1,), (out,))
    assert isinstance(raw, cupy.RawKernel)
    assert (out.item(), raw.num_regs) == (6, registers)


def test_raw_addresses_are_accepted(cupy, saxpy):
    x, y = map(cupy.asarray, vectors())
    saxpy[4, 256](2.0, x.data.ptr, y.data.ptr, 1000)
    assert (y == 1 + 2 * x).all()


def test_arrays_with_only_a_standard_interface_work(cupy, saxpy, slow_fill):
    class Interface:
        def __init__(self, array):
            self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__

    class Capsule:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    y = cupy.zeros(32, "f")
    with cupy.cuda.Stream(non_blocking=True) as producer:
        x = cupy.zeros(32, "f")
        slow_fill[1, 32](x, 3.0, 100, check=False)
        wrapped = Interface(x)
    assert wrapped.__cuda_array_interface__["stream"] == producer.ptr
    saxpy[1, 32](2.0, wrapped, Capsule(y), 32)
    assert (y.get() == 6).all()
    with pytest.raises(gpulab.LaunchError, match="contiguous"):
        saxpy[1, 32](2.0, Interface(x[::2]), y, 16)


@pytest.mark.parametrize("device", ["cuda", "cpu"])
@pytest.mark.parametrize("check", [True, False])
def test_tensors_are_written_in_place(torch, saxpy, device, check):
    x, y = (torch.from_numpy(a).to(device) for a in vectors())
    for _ in range(3):
        before = y._version, x._version
        saxpy[4, 256](2.0, x, y, 1000, check=check)
        assert y._version > before[0] and x._version == before[1]
    assert torch.equal(y, 1 + 6 * x)
    for bad, fix in [
        (x.double(), r"x\.to\(torch\.float32\)"),
        (x[::2], r"x\.contiguous\(\)"),
        (x.to_sparse(), "to_dense"),
    ]:
        with pytest.raises(gpulab.LaunchError, match=fix):
            saxpy[4, 256](2.0, bad, y, 500, check=check)


def test_a_tensor_that_requires_grad_is_read_but_not_written(torch, saxpy):
    x, y = torch.ones(32, device="cuda", requires_grad=True), torch.zeros(32, device="cuda")
    saxpy[1, 32](2.0, x, y, 32, check=False)
    with pytest.raises(gpulab.LaunchError, match="requires grad"):
        saxpy[1, 32](2.0, y, x, 32, check=False)
    with torch.no_grad():
        saxpy[1, 32](2.0, y, x, 32, check=False)
    with pytest.raises(gpulab.LaunchError, match="requires grad"):
        saxpy[1, 32](2.0, y, x, 32, check=False)
    assert (x == 5).all()


@pytest.mark.parametrize("torch_first", [True, False])
def test_two_libraries_streams_are_ordered_both_ways(cupy, torch, slow_fill, torch_first):
    add = gpulab.compile_cuda("__global__ void k(float* a, float* b) { a[0] = b[0] = a[0] + b[0]; }")["k"]
    with torch.cuda.stream(torch.cuda.Stream()), cupy.cuda.Stream(non_blocking=True):
        t, c = torch.zeros(1, device="cuda"), cupy.zeros(1, "f")
        t.item(), c.item()
        slow_fill[1, 1](t, 1.0, 50 if torch_first else 200, check=False)
        slow_fill[1, 1](c, 2.0, 200 if torch_first else 50, check=False)
        add[1, 1](*((t, c) if torch_first else (c, t)), check=False)
        assert (t.item(), c.item()) == (3, 3)


def test_pytorchs_own_graphs_and_streams_work(torch, saxpy):
    x, y = torch.ones(32, device="cuda"), torch.zeros(32, device="cuda")
    saxpy.configure(1, 32, stream=torch.cuda.Stream())(1.0, x, y, 32)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(2):
            saxpy[1, 32](2.0, x, y, 32, check=False)
    graph.replay()
    assert (y == 5).all()


def test_bfloat16_tensors_launch_and_widen(torch):
    source = "#include <cuda_bf16.h>\n__global__ void k(nv_bfloat16* x, nv_bfloat16 a) { x[threadIdx.x] *= a; }"
    x = torch.tensor([[1.0, 2.0], [3.0, 4.0]], dtype=torch.bfloat16, device="cuda")
    gpulab.compile_cuda(source)["k"][1, 4](x, 1.5)
    host = gpulab.to_host(x.T)
    assert host.dtype == np.float32 and host.tolist() == [[1.5, 4.5], [3, 6]]
    assert gpulab.to_host(gpulab.to_device(x)).tolist() == [[1.5, 3], [4.5, 6]]


def test_jax_arrays_are_used_in_place(jax, saxpy):
    x, y = jax.numpy.arange(1000, dtype="f") * 2, jax.numpy.ones(1000, "f")
    assert np.asarray(y)[5] == 1
    saxpy[4, 256](2.0, x, y, 1000, check=False)
    assert (np.asarray(y)[5], float(y.sum()), gpulab.to_host(y)[5]) == (21, 1000 + 2 * 999_000, 21)
    on_cpu = jax.device_put(y, jax.devices("cpu")[0])
    with pytest.raises(gpulab.LaunchError, match="cannot be changed"):
        saxpy[4, 256](2.0, x, on_cpu, 1000)
    with pytest.raises(gpulab.LaunchError, match=r"outside jax\.jit"):
        jax.jit(lambda a: saxpy[4, 256](2.0, a, a, 1000))(x)


def test_tritons_ptx_runs(cupy):
    if selection.current().arch != "sm_90":
        pytest.skip("the sample is for sm_90a")
    a, b = np.random.default_rng(0).integers(-2, 3, (2, 3, 64, 64)).astype("e")
    c, total = np.zeros((64, 64), "f"), (a.astype("f") @ b.astype("f")).sum(0)
    gpulab.load(DATA / "triton_matmul.ptx")["matmul"].configure(1, 128, shared=65536)(a, b, c, 2, 3, None, None)
    assert (c == 2 * total + total.sum()).all()


CLUSTER = """
#include <cooperative_groups.h>
__global__ void %s neighbours(int* out) {
    __shared__ int mine;
    auto cluster = cooperative_groups::this_cluster();
    mine = blockIdx.x;
    cluster.sync();
    out[blockIdx.x] = *cluster.map_shared_rank(&mine, (cluster.block_rank() + 1) %% cluster.num_blocks());
    cluster.sync();
}"""


@pytest.mark.parametrize(("declared", "given", "size"), [("", 2, 2), ("", 16, 16), ("__cluster_dims__(4)", None, 4)])
def test_blocks_of_a_cluster_see_each_others_shared_memory(cupy, declared, given, size):
    if int(cupy.cuda.Device().compute_capability) < 90:
        pytest.skip("clusters need sm_90")
    kernel = gpulab.compile_cuda(CLUSTER % declared)["neighbours"]
    launch = kernel.configure(32, 1, cluster=given)
    for _ in range(2):
        out = cupy.zeros(32, "i")
        launch(out, check=False)
        assert (out.get() == np.roll(np.arange(32).reshape(-1, size), -1, axis=1).ravel()).all()
    with pytest.raises(gpulab.LaunchError, match=r"at most \d+ blocks|requires clusters"):
        kernel.configure(32, 1, cluster=32)(out)


@pytest.mark.parametrize("check", [True, False])
def test_a_lost_context_is_explained_once_and_the_rest_keeps_working(cupy, check):
    output = run_python(f"""
        import gpulab, numpy as np
        source = "__global__ void wild(float* x, float* y) {{ *y = 2; *x = 1; }}"
        wild, y = gpulab.compile_cuda(source)["wild"], np.zeros(1, "f")
        x = gpulab.to_device(y)
        wild[1, 1](x, x)
        wild[1, 1](None, x, check=False)
        for arguments in [(x, x), (y, y), (y, y)]:
            try:
                wild[1, 1](*arguments, check={check})
            except gpulab.BackendError as error:
                print(error)
        print(y, gpulab.compile_cuda(source + " ")["wild"].signature, len(gpulab.modules()))
    """)
    assert "illegal address" in output and "launched was wild" in output
    assert output.count("Restart") == output.count("To find the fault") == 1
    assert "lost earlier" in output
    assert "[0.] wild(float* x, float* y)" in output


@pytest.mark.parametrize("warm", [False, True])
def test_a_given_stream_joins_the_capture_and_keeps_its_order(cupy, saxpy, slow_fill, warm):
    main, side = cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream(non_blocking=True)
    x, y, launch = cupy.zeros(32, "f"), cupy.zeros(32, "f"), saxpy.configure(1, 32, stream=side)
    if warm:
        launch(1.0, x, y, 32, check=False)
    cupy.cuda.Device().synchronize()
    with main:
        main.begin_capture()
        for value in (1.0, 10.0):
            slow_fill[1, 32](x, value, 50, check=False)
            launch(1.0, x, y, 32, check=False)
            main.wait_event(side.record())
        graph = main.end_capture()
        graph.launch()
        assert (y.get() == 11).all()
