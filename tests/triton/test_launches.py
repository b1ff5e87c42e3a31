import re

import numpy as np
import pytest

import gpulab
from tests.support import fault_of

triton = pytest.importorskip("triton")

from tests.triton import kernels  # noqa: E402
from tests.triton.kernels import line_of, wrapped  # noqa: E402

pytestmark = pytest.mark.filterwarnings("error::gpulab.RaceWarning")


def numbers(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def test_a_kernel_is_called_as_triton_calls_it(backend):
    x, y, out = numbers(1000), numbers(1001)[:1000], np.zeros(1000, np.float32)
    add = wrapped(kernels.add)
    add[lambda meta: (triton.cdiv(len(meta["x"]), meta["BLOCK"]),)](x, y, n=np.int64(1000), out=out, BLOCK=256)
    np.testing.assert_array_equal(out, x + y)
    assert add.signature == "add(x: *fp32, y: *fp32, out: *fp32, n: i32)"
    assert add.unchecked == ()
    assert "BLOCK=256, num_warps=4" in repr(add)


@pytest.mark.parametrize("place", [np.copy, gpulab.to_device])
def test_each_alignment_and_each_special_integer_gets_its_own_code(backend, place):
    x, add = numbers(1030), wrapped(kernels.add)
    for start, n in (0, 1024), (1, 1024), (0, 1), (0, 1000):
        held, out = place(x), place(np.zeros(1024, np.float32))
        add[(4,)](held[start:], held, out, n, BLOCK=256, num_warps=2)
        expected = np.where(np.arange(1024) < n, x[start : start + 1024] + x[:1024], 0)
        np.testing.assert_array_equal(gpulab.to_host(out), expected)


def test_an_empty_grid_runs_nothing(backend):
    x = np.ones(1000, np.float32)
    wrapped(kernels.add)[(0,)](x, x, x, 1000, BLOCK=256)
    assert (x == 1).all()


def test_reductions_get_their_shared_memory(backend):
    x, out = numbers(5, 300), np.zeros((5, 300), np.float32)
    launch = wrapped(kernels.softmax)[(5,)]
    launch(x, out, 300, BLOCK=512)
    np.testing.assert_allclose(out, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)
    assert not launch.sanitize(x, out, 300, BLOCK=512)
    assert fault_of(lambda: launch(x[:4], out, 300, BLOCK=512)).line == line_of(kernels.softmax, "tl.load")


def test_spare_threads_that_load_an_element_too_are_no_race_but_a_shift_in_place_is(sim):
    launch = wrapped(kernels.in_place)[(1,)]
    assert not launch.sanitize(numbers(64), SHIFT=0, BLOCK=64)
    (race,) = launch.sanitize(numbers(64), SHIFT=32, BLOCK=64)
    assert race.kind == "race" and "tl.debug_barrier()" in race.message


def test_a_pipelined_dot_takes_a_transposed_matrix_with_its_strides(backend):
    a, b, c = numbers(128, 96, dtype=np.float16), numbers(64, 96, dtype=np.float16).T, np.zeros((128, 64), np.float32)
    launch, arguments = wrapped(kernels.matmul)[2, 1], (a, b, c, 96, (96, 1), (1, 96), 64)
    assert not launch.sanitize(*arguments, TILE=64, num_stages=2)
    assert launch.profile(*arguments, TILE=64, num_stages=2).lines[line_of(kernels.matmul, "tl.dot")][
        "warp_instructions"
    ]
    assert not c.any()
    launch(*arguments, TILE=64, num_stages=2)
    np.testing.assert_allclose(c, a.astype(float) @ b.astype(float), atol=1e-3)
    with pytest.raises(gpulab.KernelFault) as caught:
        launch(a[:100], *arguments[1:], TILE=64, num_stages=2)
    assert (caught.value.argument, caught.value.line) == ("a", line_of(kernels.matmul, "left ="))


def test_heuristics_none_defaults_and_a_parameter_named_check(backend):
    x, out, affine = numbers(20, 3), np.zeros(20, np.float32), wrapped(kernels.affine)
    affine[(1,)](x[::-1, 1], None, out, 20, -3, check=True)
    np.testing.assert_array_equal(out, -2 * x[::-1, 1])
    affine[(1,)](gpulab.strided(x[:, 2]), np.ones(1, np.float32), out, 20, 3, check=False, scale=0.5)
    np.testing.assert_allclose(out, x[:, 2] / 2 + 1, rtol=1e-6)


def test_autotuning_passes_over_what_does_not_build_and_adds_only_once(backend):
    tuned, x, out = kernels.tuned_total(), np.ones(3000, np.int32), np.array([7], np.int32)
    gpulab.from_triton(tuned)[lambda meta: (triton.cdiv(3000, meta["BLOCK"]),)](x, out, 3000)
    assert out[0] == 3007
    assert tuned.best_config.kwargs["BLOCK"] in (64, 512)
    with pytest.raises(gpulab.LaunchError, match="autotune chooses BLOCK"):
        gpulab.from_triton(tuned)[(1,)](x, out, 3000, BLOCK=64)


def test_reset_to_zero_acts_on_the_first_launch_and_not_in_a_tool(backend):
    x, out = np.ones(3000, np.int32), np.array([7], np.int32)
    launch = gpulab.from_triton(kernels.tuned_total(reset_to_zero=["out"]))[lambda meta: (3000 // meta["BLOCK"] + 1,)]
    assert not launch.sanitize(x, out, 3000)
    assert out[0] == 7
    launch(x, out, 3000)
    launch(x, out, 3000)
    assert out[0] == 6000


def test_a_descriptor_that_is_made_in_the_kernel_gets_its_scratch_memory(backend):
    x = numbers(48, 32)
    expected = x + 1
    wrapped(kernels.through_descriptor)[(3,)](x, 48)
    np.testing.assert_array_equal(x, expected)


def test_a_descriptor_from_the_host_is_taken_apart_where_there_is_no_tensor_map(sim):
    from triton.tools.tensor_descriptor import TensorDescriptor

    class Addressed(np.ndarray):
        def data_ptr(self):
            return self.ctypes.data

    x, out = numbers(40, 32).view(Addressed), np.zeros((32, 40), np.float32).view(Addressed)
    source, target = (
        TensorDescriptor(x, [40, 32], [32, 1], [16, 32]),
        TensorDescriptor(out, [32, 40], [40, 1], [32, 16]),
    )
    wrapped(kernels.transpose_tiles)[(3,)](source, 2.0, target)
    np.testing.assert_array_equal(out, 2 * x.T)


def test_a_fault_names_the_python_line_and_the_argument_and_the_context_lives(checker):
    x, out, launch = numbers(128), np.zeros(128, np.float32), gpulab.from_triton(kernels.unmasked)[(2,)]
    with pytest.raises(gpulab.KernelFault, match=r"tl\.store\(out \+ i, values \* 2\)") as caught:
        launch(x, out[:127], BLOCK=64)
    assert (caught.value.argument, caught.value.index) == ("out", 127)
    assert caught.value.line == line_of(kernels.unmasked, "tl.store")
    with pytest.raises(gpulab.KernelFault, match=r"in helpers\.py:\n +9 \| +return tl\.load") as caught:
        launch(x[:127], out, BLOCK=64)
    assert (caught.value.argument, caught.value.line) == ("x", line_of(kernels.unmasked, "fetch("))
    launch(x, out, BLOCK=64)
    np.testing.assert_array_equal(out, 2 * x)


def test_the_tools_speak_of_python_lines_and_change_nothing(backend):
    x, out, launch = numbers(128), np.zeros(128, np.float32), wrapped(kernels.unmasked)[(2,)]
    store = line_of(kernels.unmasked, "tl.store")
    assert launch.time(x, out, BLOCK=64, bytes=1024).median > 0
    profile = launch.profile(x, out, BLOCK=64)
    assert profile.lines[store]["warp_instructions"] and "values * 2" in repr(profile)
    steps = [step for step in launch.trace(x, out, BLOCK=64, block=1) if "st.global" in step.instruction]
    assert [step.line for step in steps] == [store]
    assert [finding.lines for finding in launch.sanitize(x, out[:127], BLOCK=64)] == [(store,)]
    assert not out.any()
    launch.bind(x, out, BLOCK=64)(check=False)
    np.testing.assert_array_equal(out, 2 * x)


def test_an_inspection_has_the_python_of_every_file(backend):
    x = numbers(128)
    inspection = wrapped(kernels.unmasked)[(2,)].inspect(x, x, BLOCK=64)
    assert inspection.source.startswith("def unmasked(") and "def fetch(" in inspection.source
    assert re.search(r"2:9 \| .*ld\.global", repr(inspection))
    assert inspection.sass is None or "STG" in inspection.sass


def test_the_ptx_of_an_inspection_runs_as_its_comment_says_and_can_be_edited(backend):
    x, out, softmax = numbers(5, 300), np.zeros((5, 300), np.float32), wrapped(kernels.softmax)
    inspection = softmax[(5,)].inspect(x, out, 300, BLOCK=512)
    recipe = re.search(r"// (softmax\.configure.*)", inspection.ptx)[1]
    assert recipe == f"softmax.configure(5, 128, shared={inspection.shared_bytes})(x, out, columns)"
    edited = gpulab.compile_ptx(inspection.ptx.replace("div.full.f32", "mul.f32"))
    eval(recipe, {"softmax": edited["softmax"], "x": x, "out": out, "columns": 300})
    powers = np.exp(x - x.max(1, keepdims=True))
    np.testing.assert_allclose(out, powers * powers.sum(1, keepdims=True), rtol=1e-5)
    assert softmax.inspect().ptx == inspection.ptx


X = np.zeros(1000, np.float32)


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ((X, X, X, 1000), {}, "missing a required argument: 'BLOCK'"),
        ((X, X, X, 1000, 256, 1), {}, "too many positional"),
        ((X, X, X, 1000), {"BLOCK": 256, "n": 3}, "multiple values for argument 'n'"),
        ((X, X, X, 1000), {"BLOCK": 256, "num_warp": 2}, "Did you mean num_warps"),
        ((X, X, X, 1000), {"BLOCK": 256, "num_warps": 3}, "power of 2"),
        (([1.0], X, X, 1000), {"BLOCK": 256}, r"np\.array\(x\)"),
        ((X, X.astype(complex), X, 1000), {"BLOCK": 256}, "y is an array of complex128"),
        ((X, X, X, 1 << 70), {"BLOCK": 256}, "64 bits"),
        ((X, X, X, 1000), {"BLOCK": [256]}, "Pass a tuple"),
        ((X, X, np.frombuffer(bytes(4016), np.float32), 1000), {"BLOCK": 256}, "read-only"),
    ],
)
def test_a_wrong_call_is_explained(sim, arguments, keywords, message):
    with pytest.raises(gpulab.LaunchError, match=message):
        wrapped(kernels.add)[(4,)](*arguments, **keywords)


def test_a_mistake_in_the_kernel_is_a_compile_error_at_its_line(sim):
    with pytest.raises(gpulab.CompileError, match=r"power of 2\n.*tl\.arange\(0, 100\)") as caught:
        gpulab.from_triton(kernels.misshapen)[(1,)](X)
    assert caught.value.line == line_of(kernels.misshapen, "arange")


def test_what_is_not_a_triton_kernel_or_not_yet_compiled_is_explained(sim):
    with pytest.raises(gpulab.LaunchError, match=r"under @triton\.jit"):
        gpulab.from_triton(kernels.add.fn)
    with pytest.raises(gpulab.LaunchError, match=r"add\[grid\]\.inspect"):
        gpulab.from_triton(kernels.add).inspect()
    with pytest.raises(gpulab.LaunchError, match="needs a grid"):
        gpulab.from_triton(kernels.add)(X)


def test_a_constexpr_that_is_named_like_an_option_is_that_option_too(backend):
    wrapped(kernels.count_warps)[(1,)](out := np.zeros(1, np.int32), num_warps=8)
    assert out[0] == 808
