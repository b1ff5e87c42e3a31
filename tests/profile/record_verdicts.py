"""Records Nsight Compute's view of `pairs.cu`, beside the work that gpulab counts in the same launches.

On an H100 or an H200: python -m tests.profile.record_verdicts
The other GPU's measurements are kept. Both have 132 SMs, so they count the same work.
"""

import csv
import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from unittest import mock

import gpulab
from gpulab.backends import selection
from gpulab.backends.sim.specification import SIMULATED
from gpulab.backends.specification import Specification
from gpulab.multiprocessor import Demand
from gpulab.passes.count.price_run import Chain
from gpulab.tools.profile import counting
from gpulab.tools.profile.limits import Model
from gpulab.tools.profile.rates import documented
from gpulab.tools.profile.work import CostSite, Workload
from tests.profile import pairs

RECORDING = Path(__file__).with_name("nsight_verdicts.json")
_ATTRIBUTES = "MULTIPROCESSOR_COUNT", "CLOCK_RATE", "MEMORY_CLOCK_RATE", "GLOBAL_MEMORY_BUS_WIDTH", "L2_CACHE_SIZE"
_BUSY = {
    "compute": "sm__throughput.avg",
    "memory": "gpu__compute_memory_throughput.avg",
    "dram": "gpu__dram_throughput.avg",
    "l1": "l1tex__throughput.avg",
    "l2": "lts__throughput.avg",
    "busiest l2": "lts__throughput.max",
    "l2 atomics": "lts__d_atomic_input_cycles_active.max",
    "constant": "idc__request_cycles_active.avg",
    "issue": "sm__issue_active.avg",
    "logic": "sm__pipe_alu_cycles_active.avg",
    "multiplier": "sm__pipe_fmaheavy_cycles_active.avg",
    "fp32": "sm__pipe_fma_cycles_active.avg",
    "fp64": "sm__pipe_fp64_cycles_active.avg",
    "tensor": "sm__pipe_tensor_cycles_active.avg",
    "special": "sm__inst_executed_pipe_xu.avg",
}
METRICS = {
    "nanoseconds": "gpu__time_duration.sum",
    **{name: f"{metric}.pct_of_peak_sustained_elapsed" for name, metric in _BUSY.items()},
    "instructions": "smsp__inst_executed.sum",
    "wavefronts": "l1tex__data_pipe_lsu_wavefronts.sum",
    "shared wavefronts": "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum",
    "shared atomic wavefronts": "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_atom.sum",
    "sectors": "l1tex__t_sectors.sum",
    "local loads": "l1tex__t_sectors_pipe_lsu_mem_local_op_ld.sum",
    "local stores": "l1tex__t_sectors_pipe_lsu_mem_local_op_st.sum",
    "reductions": "l1tex__t_sectors_pipe_lsu_mem_global_op_red.sum",
}


def each_launch():
    arrays = pairs.arrays(pairs.FULL)
    for name in pairs.NAMES:
        launch, n = pairs.prepare(name, pairs.FULL)
        yield launch, (*arrays, n)


def ask_nsight():
    command = ["ncu", "--clock-control", "none", "--csv", "--page", "raw", "--print-units", "base"]
    command += ["--metrics", ",".join(METRICS.values()), sys.executable, "-m", __spec__.name, "--launch"]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    _, *rows = csv.DictReader(line for line in printed.splitlines() if line.startswith('"'))  # The first has units.
    by_name = {row["Kernel Name"]: row for row in rows}
    return [
        {key: float(by_name[name][metric].replace(",", "")) for key, metric in METRICS.items()} for name in pairs.NAMES
    ]


def counted(launch, arguments):
    """What `model_of` needs, with all the lines as one."""
    with mock.patch.object(counting, "Model", wraps=Model) as making:
        launch.profile(*arguments)
    work, blocks, demand, _ = making.call_args.args
    sites = defaultdict(lambda: defaultdict(float))
    for site, units in work.spent.items():
        for unit, amount in units.items():
            sites[f"{site.space}/{site.stores:d}"][unit] += amount
    spent = {site: {unit: round(amount) for unit, amount in units.items() if amount} for site, units in sites.items()}
    threads = work.busiest_thread, work.first_threads
    return {"blocks": blocks, "demand": demand, "spent": spent, "threads": threads, "local_bytes": work.local_bytes}


def model_of(recorded, attributes):
    busiest, first = (Chain(*each) for each in recorded["threads"])
    work = Workload(busiest_thread=busiest, first_threads=first, local_bytes=recorded["local_bytes"])
    for site, units in recorded["spent"].items():
        for unit, amount in units.items():
            work.add(CostSite(1, site[:-2], site.endswith("1")), unit, amount)
    return Model(
        work,
        recorded["blocks"],
        Demand(*recorded["demand"]),
        documented(Specification("", None, {**SIMULATED.attributes, **attributes})),
    )


def store(device, description, works, measured):
    entries = json.loads(RECORDING.read_text())
    entries["devices"][device] = description
    for name, work, metrics in zip(pairs.NAMES, works, measured, strict=True):
        entries[name] = {"nsight": entries.get(name, {}).get("nsight", {}) | {device: metrics}, **work}
    RECORDING.write_text(
        "{\n" + ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items()) + "\n}\n"
    )


def record():
    version = subprocess.run(["ncu", "--version"], stdout=subprocess.PIPE, text=True).stdout.splitlines()[-1]
    known = selection.specification(selection.current()).attributes
    description = {"nsight_compute": version, "attributes": {name: known[name] for name in _ATTRIBUTES}}
    store(selection.current().description, description, [counted(*each) for each in each_launch()], ask_nsight())


if __name__ == "__main__":
    gpulab.use("gpu")
    if sys.argv[1:] == ["--launch"]:
        for launch, arguments in each_launch():
            launch(*arguments, check=False)
    else:
        record()
