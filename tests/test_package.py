import ast
import pickle
import sys

import pytest

import gpulab
from tests.support import ROOT, SAXPY_PTX, run_python

LEAVES = {"errors", "text", "stories", "multiprocessor"}
MAY_IMPORT = {
    "errors": set(),
    "text": set(),
    "stories": set(),
    "multiprocessor": set(),
    "ptx": set(),
    "toolchain": set(),
    "display": set(),
    "passes": {"ptx"},
    "sim": {"ptx"},
    "backends": {"ptx", "toolchain", "sim"},
    "runtime": {"ptx", "passes", "toolchain", "sim", "backends", "display"},
    "monitor": {"toolchain", "backends", "display", "runtime"},
    "widgets": {"toolchain", "backends", "display", "runtime", "monitor"},
    "magics": {
        "ptx",
        "passes",
        "toolchain",
        "backends",
        "display",
        "runtime",
        "fft",
        "programs",
        "exercises",
        "monitor",
        "widgets",
    },
    "__main__": {"display", "monitor", "exercises"},
    "fft": {"toolchain", "backends", "display", "runtime"},
    "exercises": {"backends", "display", "runtime"},
    "programs": {"toolchain", "backends", "display", "runtime"},
}


def imports():
    for path in (ROOT / "gpulab").rglob("*.py"):
        package = path.relative_to(ROOT / "gpulab").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom) and package != "__init__":
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for alias in node.names:
                    yield package, (prefix + alias.name).split("."), path


def test_packages_import_only_those_below_them():
    for package, name, path in imports():
        if name[0] == "gpulab":
            assert name[1] in MAY_IMPORT[package] | LEAVES | {package}, path


def test_the_simulator_needs_only_numpy():
    outside = {name[0] for package, name, _ in imports() if package == "sim"} - sys.stdlib_module_names
    assert outside == {"gpulab", "numpy"}


def test_each_heavy_library_is_imported_by_one_package():
    heavy = ("cupy", "pynvml", "IPython", "ipywidgets", "torch", "jax")
    users = {(name[0], package) for package, name, _ in imports() if name[0] in heavy}
    assert users == {("cupy", "backends"), ("pynvml", "backends"), ("IPython", "magics"), ("ipywidgets", "widgets")}


def test_importing_loads_nothing_heavy_and_a_script_never_loads_ipython():
    output = run_python(f"""
        import sys, gpulab
        [getattr(gpulab, name) for name in gpulab.__all__]
        print([name for name in ("cupy", "matplotlib", "ipywidgets", "IPython", "cuda.bindings") if name in sys.modules])
        print(repr(gpulab.compile_ptx({SAXPY_PTX!r}))[:5], "IPython" in sys.modules)
    """)
    assert output.split("\n")[:2] == ["[]", "saxpy False"]


def test_an_unknown_attribute_is_an_attribute_error():
    with pytest.raises(AttributeError, match="compile_opencl"):
        gpulab.compile_opencl  # noqa: B018


@pytest.mark.parametrize(
    "error",
    [
        gpulab.CompileError("bad", 3, "the log"),
        gpulab.KernelFault("bad", "null", 3, (1, 0, 0), (2, 0, 0), "x", 7),
        gpulab.UnsupportedError("bad", 3),
    ],
)
def test_errors_come_back_whole_from_a_worker(error):
    copy = pickle.loads(pickle.dumps(error))
    assert isinstance(copy, gpulab.GpuLabError)
    assert (type(copy), str(copy), vars(copy), copy.line) == (type(error), "bad", vars(error), 3)
