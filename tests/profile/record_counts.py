"""Records Nsight Compute's counts for `patterns.py`. On a GPU: python -m tests.profile.record_counts [FILE]"""

import csv
import json
import subprocess
import sys
from pathlib import Path

import gpulab
from gpulab.backends import selection
from tests.profile import patterns

RECORDING = Path(__file__).with_name("nsight_counts.json")
NAMES = [*patterns.KERNELS, *patterns.WARPS]
METRICS = {
    "global_load_requests": "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum",
    "global_load_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "global_store_requests": "l1tex__t_requests_pipe_lsu_mem_global_op_st.sum",
    "global_store_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",
    "shared_load_requests": "smsp__inst_executed_op_shared_ld.sum",
    "shared_load_wavefronts": "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_ld.sum",
    "shared_store_requests": "smsp__inst_executed_op_shared_st.sum",
    "shared_store_wavefronts": "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_st.sum",
}


def launch_all():
    for name in NAMES:
        launch, arguments = patterns.prepare(name)
        launch(*arguments, check=False)


def record(path):
    command = ["ncu", "--clock-control", "none", "--cache-control", "none", "--csv", "--page", "raw"]
    command += ["--metrics", ",".join(METRICS.values()), sys.executable, "-m", __spec__.name, "--launch"]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    _, *rows = csv.DictReader(line for line in printed.splitlines() if line.startswith('"'))  # The first has units.
    counts = [[round(float(row[metric].replace(",", ""))) for metric in METRICS.values()] for row in rows]
    version = subprocess.run(["ncu", "--version"], stdout=subprocess.PIPE, text=True).stdout.splitlines()[-1]
    head = {"device": selection.current().description, "nsight_compute": version, "counters": list(METRICS)}
    lines = (
        f"{json.dumps(key)}: {json.dumps(value)}" for key, value in [*head.items(), *zip(NAMES, counts, strict=True)]
    )
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    gpulab.use("gpu")
    if sys.argv[1:] == ["--launch"]:
        launch_all()
    else:
        record(Path(sys.argv[1]) if sys.argv[1:] else RECORDING)
