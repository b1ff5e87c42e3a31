"""Against Triton's own launches, on PyTorch's tensors."""

import pytest

import gpulab

triton = pytest.importorskip("triton")

from tests.triton import kernels  # noqa: E402
from tests.triton.kernels import wrapped  # noqa: E402


@pytest.fixture
def torch(cupy):
    return pytest.importorskip("torch")


@pytest.mark.parametrize("check", [True, False])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_a_dot_on_views_gives_the_bits_that_triton_gives(torch, dtype, check):
    a, b = torch.randn(2, 512, 512, device="cuda", dtype=getattr(torch, dtype))
    a, b = a[:, 128:384], b[:, :256].T
    ours, theirs = torch.zeros(2, 512, 512, device="cuda")
    for kernel, c, extra in (wrapped(kernels.matmul), ours, {"check": check}), (kernels.matmul, theirs, {}):
        kernel[4, 4](a, b, c, 256, a.stride(), b.stride(), 512, TILE=128, num_warps=8, num_stages=4, **extra)
    assert theirs.any() and torch.equal(ours, theirs)


@pytest.mark.parametrize("check", [True, False])
def test_descriptors_from_the_host_work_in_a_launch_and_in_the_tools(torch, check):
    from triton.tools.tensor_descriptor import TensorDescriptor

    x, out = torch.randn(40, 64, device="cuda")[:, 32:], torch.zeros(32, 40, device="cuda")
    arguments = TensorDescriptor.from_tensor(x, [16, 32]), 2.0, TensorDescriptor.from_tensor(out, [32, 16])
    launch = wrapped(kernels.transpose_tiles)[(3,)]
    assert not launch.sanitize(*arguments)
    assert launch.time(*arguments).median and launch.profile(*arguments).totals["warp_instructions"]
    assert not out.any()
    launch(*arguments, check=check)
    assert torch.equal(out, 2 * x.T)


def test_a_cluster_gives_the_same_answer(torch):
    if torch.cuda.get_device_capability() < (9, 0):
        pytest.skip("needs clusters")
    x, out = torch.randn(4096, device="cuda"), torch.zeros(4096, device="cuda")
    wrapped(kernels.add)[(4,)](x, x, out, 4096, BLOCK=1024, num_ctas=2)
    assert torch.equal(out, x + x)


def test_a_launch_follows_pytorchs_stream_into_a_graph(torch):
    x, launch = torch.ones(1024, device="cuda"), wrapped(kernels.add)[(4,)]
    launch(x, x, x, 1024, BLOCK=256, check=False)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        launch(x, x, x, 1024, BLOCK=256, check=False)
    graph.replay()
    graph.replay()
    assert (x == 8).all()


def test_a_launch_under_torch_compile_is_a_graph_break(torch):
    add = gpulab.from_triton(kernels.add)

    @torch.compile(backend="eager")
    def four_times_and_one(x):
        doubled, out = x * 2, torch.empty_like(x)
        add[(4,)](doubled, doubled, out, 1024, BLOCK=256)
        return out + 1

    assert (four_times_and_one(torch.ones(1024, device="cuda")) == 5).all()


def test_a_reinterpreted_tensor_is_read_as_its_new_type(torch):
    x, out = torch.randn(256, device="cuda"), torch.zeros(256, device="cuda")
    bits = triton.reinterpret(x.view(torch.int32), triton.language.float32)
    wrapped(kernels.add)[(1,)](bits, x, out, 256, BLOCK=256)
    assert torch.equal(out, x + x)


def test_a_choice_that_triton_has_made_is_kept(torch):
    tuned, x = kernels.tuned_total(), torch.ones(1 << 22, device="cuda", dtype=torch.int32)
    out, grid = x.new_zeros(1), lambda meta: (len(x) // meta["BLOCK"],)
    tuned[grid](x, out, len(x))
    (key,) = tuned.cache
    tuned.cache[key] = tuned.configs[1]  # The slower one.
    assert "BLOCK=64," in gpulab.from_triton(tuned)[grid].inspect(x, out, len(x)).ptx
    tuned.cache.clear()
    kernel = gpulab.from_triton(tuned)
    out.zero_()
    assert gpulab.time(lambda: kernel[grid](x, out, len(x))).median > 0  # It tunes while it is being timed.
    assert tuned.best_config.kwargs == {"BLOCK": 512} and not out.any()


def test_a_fault_while_tuning_names_the_configuration(cupy):
    tuned = triton.autotune([triton.Config({"BLOCK": block}) for block in (64, 256)], key=[])(kernels.unmasked)
    x = cupy.ones(128, cupy.float32)
    with pytest.raises(gpulab.KernelFault, match="while tuning, with BLOCK: 256"):
        gpulab.from_triton(tuned)[lambda meta: (triton.cdiv(128, meta["BLOCK"]),)](x, x)
    assert x.sum() == 128
