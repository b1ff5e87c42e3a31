"""Behaviour tests take the `backend` fixture, and run on every back end that is present."""

import functools
import os
import shutil

import pytest

import gpulab
from gpulab.toolchain import locate

BACKENDS = ["gpu", "sim"]


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail, rather than skip, tests that need a GPU")


@functools.cache
def why_missing(name):
    try:
        gpulab.use(name)
    except gpulab.BackendError as error:
        return str(error)
    return None


def enter(name, request):
    if reason := why_missing(name):
        if request.config.getoption("--require-gpu"):
            pytest.fail(reason, pytrace=False)
        pytest.skip(f"needs the {name} back end")
    gpulab.use(name)
    request.getfixturevalue("monkeypatch").setenv("GPULAB_BACKEND", name)  # For child processes.
    return name


@pytest.fixture(params=BACKENDS)
def backend(request):
    return enter(request.param, request)


@pytest.fixture
def sim(request):
    """For what only the simulator does."""
    return enter("sim", request)


@pytest.fixture
def cupy(request):
    """For what only exists on a GPU: streams, graphs and other libraries' device arrays."""
    enter("gpu", request)
    import cupy

    return cupy


@pytest.fixture
def no_gpu():
    if not why_missing("gpu"):
        pytest.skip("needs a machine with no GPU")


@pytest.fixture
def nvcc():
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc")
    return shutil.which("nvcc")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["GPULAB_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


def pytest_runtest_setup(item):
    if item.get_closest_marker("nvrtc") and locate.cuda_major() is None:
        pytest.skip("needs NVRTC")
