"""The function that is written for a launch's fast path, run against a stand-in for the driver. No GPU is needed."""

import ctypes
import re
import struct
from types import SimpleNamespace

import numpy as np
import pytest

import gpulab
from gpulab.backends.gpu.fast_path_source import LIBRARIES, write_fast_path
from tests.support import SAXPY_PTX

LAYOUT = struct.Struct("<fQQI")


class Array:
    def __init__(self, address, dtype="f", contiguous=True, device=0):
        self.dtype, self._c_contiguous = np.dtype(dtype), contiguous
        self.data = SimpleNamespace(ptr=address, device_id=device)


class DriverFailure(Exception):
    pass


X, Y = Array(1 << 40), Array(2 << 40)


@pytest.fixture
def driver(sim):
    """`write` makes saxpy's fast path, and `launched` gathers what it gives the driver."""
    driver = SimpleNamespace(launched=[], stream=0, failure=None)

    def launch(stream, address):
        if driver.failure:
            raise driver.failure
        first = ctypes.c_void_p.from_address(address).value
        driver.launched.append((stream, *LAYOUT.unpack(ctypes.string_at(first, LAYOUT.size))))

    def write(x=X, added=(), **names):
        host = np.zeros(4, "f")
        a, first, second, n = gpulab.compile_ptx(SAXPY_PTX)["saxpy"][1, 1]._launcher.choose((2.0, host, host, 4))[1]
        scope = {"ordinal": 0, "current": lambda _: SimpleNamespace(ptr=driver.stream), "launch": launch}
        scope |= {"prepare": lambda stream: stream + 1, "FAILURES": (DriverFailure,), **names}
        arguments = [a, first._replace(value=x), second._replace(value=Y), n]
        fast = write_fast_path(arguments, "cupy", scope, "launch(stream, address)", "stream", added)
        return fast and (lambda arguments: fast(arguments, None))

    driver.write = write
    return driver


def test_it_packs_new_values_and_prepares_any_stream_but_the_default(driver):
    fast = driver.write()
    assert fast((0.5, Y, X, 7))
    driver.stream = 10
    assert fast((3.0, X, X, 2**32 - 1))
    assert driver.launched == [(0, 0.5, 2 << 40, 1 << 40, 7), (11, 3.0, 1 << 40, 1 << 40, 2**32 - 1)]


@pytest.mark.parametrize(
    "arguments",
    [
        (2.0, Array(8, "d"), Y, 4),
        (2.0, Array(8, contiguous=False), Y, 4),
        (2.0, Array(8, device=1), Y, 4),
        (2.0, Array(6), Y, 4),
        (2.0, np.zeros(4, "f"), Y, 4),
        (2.0, None, Y, 4),
        (2.0, X, Y, -1),
        (2.0, X, Y, 2**32),
        (2.0, X, Y, 4.0),
        (1e39, X, Y, 4),
        (2.0, X, Y),
        (2.0, X, Y, 4, 0),
    ],
)
def test_it_declines_anything_else_without_launching(driver, arguments):
    assert driver.write()(arguments) is False and not driver.launched


def test_a_checked_launch_gets_its_added_words_and_waits_for_no_abandoned_kernel(driver):
    abandoned, seen = [], []

    def launch(_, address):
        seen.append(struct.unpack("<2Q", ctypes.string_at(ctypes.c_void_p.from_address(address + 32).value, 16)))

    fast = driver.write(added=["9", "p2"], abandoned=abandoned, launch=launch)
    assert fast((2.0, X, Y, 4)) and seen == [(9, 2 << 40)]
    abandoned.append("a kernel")
    assert not fast((2.0, X, Y, 4))


def test_the_drivers_refusal_is_left_to_the_general_path_and_any_other_error_is_raised(driver):
    fast, driver.failure = driver.write(), DriverFailure()
    assert fast((2.0, X, Y, 4)) is False
    driver.failure = TypeError("launchKernel() takes other arguments now")
    with pytest.raises(TypeError, match="other arguments"):
        fast((2.0, X, Y, 4))


def test_an_array_that_has_lost_an_attribute_gives_a_warning_and_the_general_path(driver):
    changed = Array(8)
    del changed._c_contiguous
    with pytest.warns(RuntimeWarning, match="slower than usual.*_c_contiguous"):
        assert driver.write(changed) is None


def test_the_installed_cupy_has_what_the_fast_path_reads():
    cupy = pytest.importorskip("cupy")
    for owner, kind in (("{a}", cupy.ndarray), ("m", cupy.cuda.MemoryPointer)):
        names = re.findall(rf"{re.escape(owner)}\.(\w+)", " ".join(LIBRARIES["cupy"]))
        assert names and all(hasattr(kind, name) for name in names)
