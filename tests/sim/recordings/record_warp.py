"""Records what a GPU computes for every warp-wide instruction form.

python -m tests.sim.recordings.record_warp tests/sim/recordings/warp.xz

The file is a line of JSON with the GPU's name and the size of each form's results, then those results.
"""

import json
import lzma
import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import gpulab
from tests.sim.recordings import warp_cases, warp_kernels

RECORDING = Path(__file__).with_name("warp.xz")


def launch(module, form, sources, memory):
    """The kernel's results, or its memory if it stores."""
    words = warp_kernels.kernel_of(form).results
    results = np.zeros((len(sources), max(words, 1), 32), np.uint32)
    module[warp_kernels.name_of(form)][len(sources), 32](sources, results, memory)
    return results if words else memory.view(np.uint32)


def read(path=RECORDING):
    """The GPU's name, and the words of each form's results."""
    head, _, data = lzma.decompress(path.read_bytes()).partition(b"\n")
    header = json.loads(head)
    parts = np.split(np.frombuffer(data, "<u4"), np.cumsum(list(header["words"].values()))[:-1])
    return header["gpu"], dict(zip(header["words"], parts, strict=True))


def record(forms):
    gpulab.use("gpu")
    module = gpulab.compile_ptx(warp_kernels.module_of(forms))
    recorded = {}
    for form in forms:
        try:
            recorded[str(form)] = launch(module, form, *warp_cases.cases_of(form))
        except gpulab.GpuLabError as error:
            print(f"{form} failed: {error}", flush=True)
    return recorded


def main(path):
    forms, families, recorded = warp_kernels.warp_forms(), {}, {}
    for form in forms:
        families.setdefault(warp_kernels.family_of(form), []).append(form)
    # A fault loses the context, so each family has a process of its own.
    with ProcessPoolExecutor(len(families), multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for results in pool.map(record, families.values()):
            recorded |= results
    query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    gpu = subprocess.check_output(query, text=True).splitlines()[0]
    header = json.dumps({"gpu": gpu, "words": {form: results.size for form, results in recorded.items()}})
    data = b"".join([header.encode(), b"\n", *(results.tobytes() for results in recorded.values())])
    path.write_bytes(lzma.compress(data, preset=9 | lzma.PRESET_EXTREME))
    print(f"Recorded {len(recorded)} of {len(forms)} forms on {gpu}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
