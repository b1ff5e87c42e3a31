"""Other packages' private names: each that gpulab uses is listed here, and does no harm when it goes."""

import ast
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import gpulab
from gpulab.backends.arrays import ArrayView
from gpulab.fft.engines.cupy_plans import describe_cached
from tests.support import run_python

TOLERATED = {
    "_c_contiguous": "CuPy: without it, launches take the general path, and transforms compare strides",
    "_cuda_getCurrentRawStream": "PyTorch: without it, the public function is used",
    "_npy_value": "JAX: without it, a write warns",
    "_size": "CuPy: without it, an OutOfMemory has no size",
}
DOCUMENTED = {"_Pointer", "_asdict", "_fields", "_handle", "_make", "_replace", "_view_count"}


def test_no_other_private_attribute_of_another_package_is_read():
    own, used = set(), set()
    for path in Path(gpulab.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            match node:
                case ast.Attribute(ast.Name("self" | "cls"), name, ast.Store()) | ast.Name(name, ast.Store()):
                    own.add(name)
                case ast.FunctionDef(name) | ast.ClassDef(name):
                    own.add(name)
                case ast.Attribute(ast.Name("os" | "sys")):
                    pass
                case ast.Attribute(_, name) | ast.Call(ast.Name("getattr" | "hasattr"), [_, ast.Constant(name), *_]):
                    used.add(name)
    foreign = {name for name in used - own if re.fullmatch(r"_[a-zA-Z]\w*[^_]", name)}
    assert "_npy_value" in foreign and foreign <= DOCUMENTED | TOLERATED.keys()


def test_a_write_to_an_array_of_an_unknown_jax_warns():
    view = ArrayView(SimpleNamespace(), "jax", 0, (1,), "float32", 4, np.dtype("f"), True, False)
    with pytest.warns(RuntimeWarning, match=r"old contents.*x\.copy\(\)"):
        view.mark_written()


def test_the_installed_jax_is_a_known_one():
    pytest.importorskip("jax")
    code = """
        import jax
        from gpulab.backends.gpu import pools
        print(pools.jax_has_started(), hasattr(jax.numpy.ones(1), "_npy_value"), pools.jax_has_started())
    """
    assert run_python(code, JAX_PLATFORMS="cpu") == "False True True\n"


KEY = ((22, 64), (22, 64), 1, 1408, (22, 64), 1, 1408, 0x29, 3)


@pytest.mark.parametrize(
    ("key", "batch"),
    [(KEY, 3), ((*KEY, "C", -1, None), 3), ((0, *KEY), "unknown"), ((*KEY[:7], 3, 0x29), "unknown"), (7, "unknown")],
)
def test_a_batch_is_taken_only_from_a_key_that_agrees_with_its_plan(key, batch):
    node = SimpleNamespace(plan=SimpleNamespace(shape=(22, 64), fft_type=0x29), memsize=512)
    assert describe_cached(key, node) == ("C2C", (22, 64), batch, 512)


def test_a_cached_plan_of_a_new_kind_is_listed_as_unknown():
    assert describe_cached(KEY, SimpleNamespace(plan=object(), memsize=0)).type == "unknown"


def test_cufft_is_reached_in_the_library_that_cupy_loaded():
    pytest.importorskip("cupy")
    from cupy.cuda import cufft

    from gpulab.fft.engines.cufft import callback_setter

    # It came with cuFFT 11.3.
    assert bool(callback_setter()) == (cufft.getVersion() >= 11300)


def test_cupy_still_has_the_kinds_of_memory_that_the_memory_view_tells_apart():
    memory = pytest.importorskip("cupy").cuda.memory
    assert all(getattr(memory, name).__name__ == name for name in ("PooledMemory", "MemoryAsync", "Memory"))
