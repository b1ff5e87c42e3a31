"""Records what a GPU computes for every per-thread instruction form.

    python -m tests.sim.recordings.record_instructions tests/sim/recordings/instructions.xz

The file is a line of JSON, with the GPU's name and for each form the size of its results and a digest of its
operands, then those results.
"""

import functools
import json
import lzma
import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import gpulab
from tests.sim.draws import digest
from tests.sim.recordings import instruction_cases, instruction_kernels

RECORDING = Path(__file__).with_name("instructions.xz")
FORMS_IN_A_MODULE = 100


class Recorded(NamedTuple):
    operands: str
    """Their digest."""
    results: bytes


def read(path=RECORDING):
    """The GPU's name, and what it gave for each form."""
    head, _, data = lzma.decompress(path.read_bytes()).partition(b"\n")
    header, recorded, start = json.loads(head), {}, 0
    for form, (operands, size) in header["forms"].items():
        recorded[form] = Recorded(operands, data[start : start + size])
        start += size
    return header["gpu"], recorded


def write(path, gpu, recorded):
    forms = {form: (entry.operands, len(entry.results)) for form, entry in recorded.items()}
    head = json.dumps({"gpu": gpu, "forms": forms}).encode()
    path.write_bytes(lzma.compress(b"".join([head, b"\n", *(entry.results for entry in recorded.values())])))


def record(forms, count):
    gpulab.use("gpu")
    try:
        module, recorded = gpulab.compile_ptx(instruction_kernels.module_of(forms)), {}
        for form in forms:
            cases = instruction_cases.cases_of(form, count)
            results = instruction_kernels.launch(module, form, cases)
            recorded[str(form)] = Recorded(digest(cases), b"".join(row.tobytes() for row in results))
    except gpulab.GpuLabError as error:
        print(f"{forms[0]} to {forms[-1]} failed: {error}", flush=True)
        return {}
    return recorded


def record_all(forms, count=instruction_cases.RANDOM):
    groups = [forms[start : start + FORMS_IN_A_MODULE] for start in range(0, len(forms), FORMS_IN_A_MODULE)]
    with ProcessPoolExecutor(8, multiprocessing.get_context("spawn")) as pool:
        parts = pool.map(functools.partial(record, count=count), groups)
        return {form: entry for part in parts for form, entry in part.items()}


def main(path):
    forms = instruction_kernels.thread_forms()
    recorded = record_all(forms)
    gpu = subprocess.check_output(["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"], text=True).splitlines()[
        0
    ]
    write(path, gpu, recorded)
    print(f"Recorded {len(recorded)} of {len(forms)} forms on {gpu}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
