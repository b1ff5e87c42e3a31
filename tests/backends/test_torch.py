"""What PyTorch's users pass, and where they launch from: Dynamo, custom operators, side streams and graphs."""

import functools

import pytest

import gpulab

SOURCE = """
struct Rows { float* data; long stride; };
__global__ void square(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = x[i] * x[i];
}
__global__ void bump(float* x, int stride) { x[(blockIdx.x * blockDim.x + threadIdx.x) * stride] += 1; }
__global__ void bump_rows(Rows rows) { rows.data[threadIdx.x * rows.stride] += 1; }
"""
pytestmark = pytest.mark.cuda_cpp
_SLEEP = 50_000_000  # Cycles


@functools.cache
def module():
    return gpulab.compile_cuda(SOURCE)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def general_launches(monkeypatch):
    """A list that grows with each launch that no fast path takes."""
    from gpulab.runtime.launcher import Launcher

    taken, load = [], Launcher.load
    monkeypatch.setattr(Launcher, "load", lambda *given: taken.append(1) or load(*given))
    return taken


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_launch_inside_torch_compile_is_a_graph_break(backend, torch):
    device, kernels, graphs = "cuda" if backend == "gpu" else "cpu", module(), []
    kernel, held = kernels["square"], kernels["square"][1, 64]

    def model(x):
        y, z, w, n = torch.empty_like(x), torch.empty_like(x), torch.empty_like(x), x.numel()
        kernel[(n + 31) // 32, 32](x + 1, y, n)
        held(y, z, n, check=False)
        kernels["square"].forall((n,))(gpulab.strided(z), w, n)
        return w.sqrt() * 2

    compiled = torch.compile(model, backend=lambda graph, _: graphs.append(graph) or graph)
    for n in range(30, 45):
        x = torch.rand(n, device=device)
        assert torch.allclose(compiled(x), 2 * (x + 1) ** 4)
    assert "sqrt" in graphs[-1].code and len(graphs) < 12


def test_the_recipe_for_a_custom_operator(cupy, torch):
    kernel = module()["square"]

    @torch.library.custom_op("gpulab_tests::square", mutates_args=())
    def square(x: torch.Tensor) -> torch.Tensor:
        x = x.contiguous()
        y = torch.empty_like(x)
        kernel.forall(x.numel())(x, y, x.numel(), check=False)
        return y

    square.register_fake(lambda x: x.new_empty(x.shape))
    square.register_autograd(
        lambda ctx, grad: 2 * ctx.saved_tensors[0] * grad,
        setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
    )
    x = torch.rand(1000, device="cuda", requires_grad=True)
    torch.library.opcheck(square, (x,))
    torch.compile(lambda x: square(x).sum(), fullgraph=True, backend="aot_eager")(x).backward()
    assert torch.allclose(x.grad, 2 * x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = square(x.detach())
    x.detach().fill_(3)
    graph.replay()
    assert y.tolist() == [9] * 1000


@pytest.mark.parametrize("check", [False, True])
@pytest.mark.parametrize("way", ["strided", "struct", "address"])
def test_each_way_of_passing_a_column_keeps_pytorchs_stream(cupy, torch, way, check):
    base = torch.zeros(32, 4, device="cuda")
    column = gpulab.strided(base[:, 1])
    name, *arguments = {
        "strided": ("bump", column, 4),
        "struct": ("bump_rows", (column, 4)),
        "address": ("bump", base[:, 1].data_ptr(), 4),
    }[way]
    launch = module()[name][1, 32]
    launch(*arguments, check=check)
    launch(*arguments, check=False)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(_SLEEP)
        base.fill_(10)
        launch(*arguments, check=check)
        assert base[0].tolist() == [10, 11, 10, 10]
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        launch(*arguments, check=False)
    for _ in range(3):
        graph.replay()
    assert base[:, 1].tolist() == [14] * 32


def test_an_overrun_from_an_address_into_the_next_tensor_is_a_fault(cupy, torch):
    tensors = [torch.zeros(128, device="cuda") for _ in range(8)]
    kernel = gpulab.compile_cuda(SOURCE)["bump"]
    kernel[1, 128](tensors[3].data_ptr(), 1)
    with pytest.raises(gpulab.KernelFault, match=r"(?s)allocation that x points into.*element 128 "):
        kernel[1, 129](tensors[3].data_ptr(), 1)
    assert not tensors[4].any() and "x was given as an address" in kernel.unchecked[0]


def test_time_saves_only_the_tensor_behind_an_address(cupy, torch):
    torch.empty(5 << 30, dtype=torch.uint8, device="cuda")
    x = torch.zeros(1 << 22, device="cuda")
    assert module()["bump"][4, 256].time(x.data_ptr(), 1).median > 0 and not x.any()
    del x
    torch.cuda.empty_cache()


@pytest.mark.parametrize("check", [False, True])
def test_parameters_streams_grids_views_and_structs_keep_the_fast_path(cupy, torch, monkeypatch, check):
    weight, x = torch.nn.Parameter(torch.full((600,), 3.0, device="cuda")), torch.zeros(600, 2, device="cuda")
    y, kernels, side = torch.zeros(600, device="cuda"), gpulab.compile_cuda(SOURCE), torch.cuda.Stream()
    assert kernels["square"].unchecked == ()  # The guards are assembled by now.

    def launches(blocks):
        kernels["square"][blocks, 1](weight, y, 600, check=check)
        kernels["square"][blocks, 1](weight.detach(), y, 600, check=check)
        kernels["bump"].configure(blocks, 1, stream=side)(gpulab.strided(x[:, 0]), 2, check=check)
        torch.cuda.synchronize()
        kernels["bump_rows"][1, 2]({"data": x, "stride": 1}, check=check)

    launches(1)
    general = general_launches(monkeypatch)
    for blocks in range(2, 401):
        launches(blocks)
    assert not general and y.tolist() == [9] * 400 + [0] * 200
    assert x[1:, 0].tolist() == [*range(399, 0, -1), *[0] * 200] and x[0].tolist() == [800, 400]
    with pytest.raises(gpulab.LaunchError, match="requires grad"):
        kernels["square"][1, 1](weight, torch.nn.Parameter(y), 600, check=check)
    with pytest.raises(gpulab.KernelFault, match=r"block \(600, 0, 0\) read x\[1200\]; x has 1199"):
        kernels["bump"].configure(601, 1, stream=side)(gpulab.strided(x[:, 0]), 2)


def test_a_given_stream_waits_for_the_current_one_on_the_fast_path_too(cupy, torch):
    x, side = torch.zeros(32, device="cuda"), torch.cuda.Stream()
    for value in (10, 20, 30):
        torch.cuda._sleep(_SLEEP)
        x.fill_(value)
        module()["bump"].configure(1, 32, stream=side)(x, 1, check=False)
        torch.cuda.synchronize()
        assert x.tolist() == [value + 1] * 32
