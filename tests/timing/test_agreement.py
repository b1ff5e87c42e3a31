"""`compare` ranks only the candidates that compute the same, and leaves unrelated ones alone."""

import re

import numpy as np
import pytest

import gpulab
from tests.support import SAXPY_PTX, vectors

N = 1024
# y = a * x, so that what y held does not matter.
SCALE_PTX = SAXPY_PTX.replace("fma.rn.f32 %yv, %a, %xv, %yv", "mul.f32 %yv, %a, %xv")


@pytest.fixture
def scale(backend):
    return gpulab.compile_ptx(SCALE_PTX)["saxpy"]


def unranked(result):
    return {label: timing._difference for label, timing in result.items() if timing._difference}


@pytest.mark.parametrize("place", [np.copy, gpulab.to_device])
@pytest.mark.parametrize("holds_answer", [False, True])
@pytest.mark.parametrize("shares_output", [False, True])
def test_a_quarter_of_the_result_never_wins(scale, place, holds_answer, shares_output):
    x = np.arange(N, dtype="f") + 1
    start = 2 * x if holds_answer else np.zeros(N, "f")
    x, y, own = place(x), place(start), place(start)
    quarter = scale[1, 256].bind(2.0, x, y if shares_output else own, N)
    result = gpulab.compare({"quarter": quarter, "whole": scale[4, 256].bind(2.0, x, y, N)}, bytes=8 * N)
    assert (result.best, result.tied) == ("whole", ()) and result["quarter"].median > 0
    assert unranked(result) == {"quarter": "leaves 75% of y unwritten, where whole has results"}
    assert "quarter is not ranked" in repr(result) and repr(result).count("of peak") <= 1
    assert (gpulab.to_host(y) == start).all() and (gpulab.to_host(own) == start).all()


@pytest.mark.parametrize("holds_answer", [False, True])
def test_a_kernel_that_forgets_its_store_never_wins(scale, holds_answer):
    forgets = gpulab.compile_ptx(re.sub(r".*(st\.global|ld\.global).*", "", SCALE_PTX))["saxpy"]
    x = np.arange(N, dtype="f") + 1
    y = 2 * x * holds_answer
    result = gpulab.compare({"forgets": forgets[4, 256].bind(2.0, x, y, N), "whole": scale[4, 256].bind(2.0, x, y, N)})
    assert result.best == "whole" and list(unranked(result)) == ["forgets"]


def test_the_majority_is_right_and_in_a_tie_the_first(scale):
    x, y = vectors(N)
    right, wrong = scale[4, 256].bind(2.0, x, y, N), scale[4, 256].bind(2.0, x[::-1].copy(), y, N)
    outvoted = unranked(gpulab.compare({"odd": wrong, "a": right, "b": right}))
    assert list(outvoted) == ["odd"] and "trusted" not in outvoted["odd"]
    tied = unranked(gpulab.compare({"a": right, "b": wrong}))["b"]
    assert tied.startswith("differs from a in 9") and "a is trusted only because it comes first" in tied


@pytest.mark.parametrize("way", ["returned", "written"])
def test_a_librarys_result_shows_up_an_unfinished_one(scale, way):
    x, y = vectors(N)
    library = (lambda: 2 * x) if way == "returned" else (lambda: y.__setitem__(slice(None), 2 * x))
    for grid, wanted in ((1, ["mine"]), (4, [])):
        assert (
            list(unranked(gpulab.compare({"library": library, "mine": scale[grid, 256].bind(2.0, x, y, N)}))) == wanted
        )


def test_unrelated_candidates_are_all_ranked(scale):
    (x, y), launch = vectors(N), scale[4, 256]
    masked = np.where(np.random.default_rng(0).random(N) < 0.5, x, 0)
    result = gpulab.compare(
        {
            "double": launch.bind(2.0, x, y, N),
            "triple": launch.bind(3.0, x, y, N),
            "masked": launch.bind(2.0, masked, np.zeros(N, "f"), N),
            "short": launch.bind(2.0, x, np.zeros(8, "f"), 8),
            "sine": lambda: np.sin(x),
            "text": lambda: "no array",
            "objects": lambda: np.array([None, x], object),
        }
    )
    assert unranked(result) == {}


def test_working_space_may_differ(scale):
    (x, y), scratch, launch = vectors(N), np.zeros(N, "f"), scale[4, 256]
    twice = 2 * x

    def through(source, last):
        return lambda: (launch(1.0, source, scratch, N), launch(1.0, scratch, y, 0), launch(1.0, last, y, N))

    assert unranked(gpulab.compare({"one": through(x, x), "two": through(twice, x)})) == {}
    assert list(unranked(gpulab.compare({"one": through(x, x), "two": through(x, twice)}))) == ["two"]


def test_an_error_names_its_candidate(scale):
    x, y = vectors(N)
    fine = scale[4, 256].bind(2.0, x, y, N)
    with pytest.raises(gpulab.KernelFault, match=r"^In the candidate \(5, 256\): ") as fault:
        gpulab.compare({(4, 256): fine, (5, 256): scale[5, 256].bind(2.0, x, y, 2 * N)})
    with pytest.raises(ZeroDivisionError) as error:
        gpulab.compare({"fine": fine, "broken": lambda: 1 / 0})
    assert fault.value.kind == "out-of-bounds" and "'broken'" in error.value.__notes__[0] and (y == 1).all()


def test_large_arrays_of_cupy_and_pytorch_are_compared(cupy):
    torch = pytest.importorskip("torch")
    n, scale = 1 << 23, gpulab.compile_ptx(SCALE_PTX)["saxpy"]
    x, y, tensor = cupy.arange(n, dtype="f"), cupy.empty(n, "f"), torch.rand(n, device="cuda")
    candidates = {
        "CuPy": lambda: cupy.multiply(x, 2, out=y),
        "PyTorch": lambda: tensor.sin(),
        "whole": scale.forall(n).bind(2.0, x, y, n),
        "quarter": scale.forall(n // 4).bind(2.0, x, y, n),
    }
    result = gpulab.compare(candidates, bytes=8 * n)
    assert list(unranked(result)) == ["quarter"] and result.best != "quarter"
    assert "leaving out 1 candidate" in repr(result) and result.plot()._repr_png_()
