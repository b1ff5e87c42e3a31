"""The launches that Stop must end, for the tests and the benchmark."""

import contextlib
import signal
import threading
import time

import gpulab
from tests.support import DATA

LAUNCHES = {
    "one thread": ("loop", 1, 1),
    "a full GPU": ("loop", 4096, 256),
    "2^22 blocks": ("loop", 2**22, 256),
    "a loop in a device function": ("in_a_function", 4096, 256),
    "a loop around __syncthreads": ("barriers", 1024, 1024),
    "warps that wait at a barrier": ("one_warp_waits", 4096, 256),
    "a lock, from a full GPU": ("locked", 4096, 256),
    "a loop that sleeps": ("sleeps", 4096, 256),
    "scattered reads": ("reads", 4096, 256),
    "a recursion": ("recursion", 4096, 256),
    "a loop around grid.sync": ("grid_barriers", 32, 256),
}


def load():
    return gpulab.load(DATA / "endless.cu")


def prepare(module, kernel, grid, block, milliseconds=4000):
    launch = module[kernel].configure(grid, block, cooperative=kernel == "grid_barriers")
    module["allow"][1, 1](milliseconds)
    return launch


@contextlib.contextmanager
def stop_after(seconds):
    """Send what Jupyter's Stop button sends. Yields a list that gets the time of that."""
    pressed = []

    def press():
        pressed.append(time.perf_counter())
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    before, timer = signal.signal(signal.SIGINT, signal.default_int_handler), threading.Timer(seconds, press)
    timer.start()
    try:
        yield pressed
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, before)
