"""What guards cost: device time against the unguarded kernel and compute-sanitizer, a tiny launch, and Stop."""

import contextlib
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import cupy
import numpy as np
from measuring import SAXPY, TILED_MATMUL, hardware, interleaved, seconds, show

import gpulab
from gpulab.backends import selection

sys.path.append(str(Path(__file__).parent.parent))
from tests.guards import endless

SOURCE = f"""{SAXPY}
__global__ void naive(const float* a, const float* b, float* c, int n) {{
    int row = blockIdx.y * 16 + threadIdx.y, column = blockIdx.x * 16 + threadIdx.x;
    float sum = 0;
    for (int k = 0; k < n; k++) sum += a[row * n + k] * b[k * n + column];
    c[row * n + column] = sum;
}}
{TILED_MATMUL}"""
BATCH = 200


def workloads():
    """Each launch, and the array that it writes."""
    module = gpulab.compile_cuda(SOURCE)
    x, y = cupy.ones(2**26, "f"), cupy.zeros(2**26, "f")
    a, b, c = map(cupy.asarray, np.random.default_rng(0).integers(0, 4, (3, 2048, 2048)).astype("f"))
    return {
        "saxpy 2^26": (module["saxpy"].forall(x.size).bind(2.0, x, y, x.size), y),
        "naive matmul 2048": (module["naive"][(128, 128), (16, 16)].bind(a, b, c, 2048), c),
        "tiled matmul 2048": (module["matmul"][(128, 128), (16, 16)].bind(a, b, c, 2048), c),
    }


def device_seconds(launch, check):
    start, end, waiter = cupy.cuda.Event(), cupy.cuda.Event(), selection.current().waiter

    def wait(*arguments):
        """A checked launch waits. The end event goes in before that, or it would count the host's reaction too."""
        end.record()
        type(waiter).wait(waiter, *arguments)

    with mock.patch.object(waiter, "wait", wait):
        launch(check=False)  # Keeps the GPU busy while the timed launch is queued.
        start.record()
        launch(check=check)
    if not check:
        end.record()
    end.synchronize()
    return cupy.cuda.get_elapsed_time(start, end) / 1e3


def result(launch, output, check):
    output[...] = 0
    launch(check=check)
    return output.copy()


def device_time():
    command = ["compute-sanitizer", "--tool", "memcheck", sys.executable, __file__, "plain"]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    sanitized = json.loads(next(line for line in printed.splitlines() if line.startswith("{")))
    for name, (launch, output) in workloads().items():
        assert (result(launch, output, True) == result(launch, output, False)).all() and output.any()
        samplers = {
            "unguarded": lambda _, launch=launch: device_seconds(launch, False),
            "guarded": lambda _, launch=launch: device_seconds(launch, True),
        }
        medians = interleaved(samplers, 30) | {"compute-sanitizer": sanitized[name]}
        show(f"Device time, {name} ({hardware()})", medians, "unguarded")
        print(f"  guarded is {sanitized[name] / medians['guarded']:.0f}x faster than compute-sanitizer")


def tiny_launch():
    x, y = cupy.zeros(1024, "f"), cupy.zeros(1024, "f")
    launch, raw = gpulab.compile_cuda(SAXPY)["saxpy"][4, 256], cupy.RawKernel(SAXPY, "saxpy")
    a, n, synchronize = np.float32(2), np.int32(1024), cupy.cuda.get_current_stream().synchronize

    def checked():
        for _ in range(BATCH):
            launch(2.0, x, y, 1024)

    def peer():
        for _ in range(BATCH):
            raw((4,), (256,), (a, x, y, n))
            synchronize()

    samplers = {"gpulab": lambda _: seconds(checked) / BATCH, "RawKernel and a wait": lambda _: seconds(peer) / BATCH}
    show(f"A whole checked launch ({hardware()})", interleaved(samplers, 100), "RawKernel and a wait")


def stop_delay():
    module, finished = endless.load(), cupy.zeros(1, "i")
    print(f"\nFrom Stop to KeyboardInterrupt, the median and the longest of 5 ({hardware()})")
    for name, shape in endless.LAUNCHES.items():
        delays = []
        for _ in range(5):
            launch = endless.prepare(module, *shape)
            with contextlib.suppress(KeyboardInterrupt), endless.stop_after(0.1) as pressed:
                launch(finished)
            delays.append(1e3 * (time.perf_counter() - pressed[0]))
        print(
            f"  {name:<32}{statistics.median(delays):8.1f} ms{max(delays):8.1f} ms{' (not stopped)' * finished.item()}"
        )
        finished[0] = 0


if __name__ == "__main__":
    if sys.argv[1:] == ["plain"]:
        print(json.dumps({name: device_seconds(launch, False) for name, (launch, _) in workloads().items()}))
    else:
        tiny_launch()
        stop_delay()
        device_time()
