"""Runs a launch on the simulator, and then the launches that it has made."""

import functools
import time
from typing import NamedTuple

from gpulab.backends.sim import memory as simulator
from gpulab.display.progress import showing_time
from gpulab.errors import KernelFault, RaceWarning
from gpulab.launch_config import PackedArguments, Shape
from gpulab.programs.lines import HostLine
from gpulab.programs.simulated.code import RegisteredKernel
from gpulab.programs.simulated.faults import explain
from gpulab.programs.simulated.mirrors import mirrored
from gpulab.programs.simulated.profiling import profile
from gpulab.programs.simulated.runtime import FailedCall, Runtime
from gpulab.programs.simulated.shapes import require_launchable
from gpulab.programs.wording import add_launch, reword
from gpulab.sim.children import Grid, arguments_of, run_family
from gpulab.sim.job import ChildLaunch, Job, Watch
from gpulab.sim.run import run
from gpulab.sim.status import Refusal
from gpulab.text import quote_line

_WATCHED_LAUNCHES = 16
"""Of each kernel. Later ones are watched only for races in shared memory, which keeps a long loop quick."""
_MANY_THREADS = 1 << 14
_SHORT = 2
"""Seconds. A longer launch shows its own progress."""


class QueuedGrid(NamedTuple):
    function: RegisteredKernel
    shape: Shape
    values: list[bytes]
    place: HostLine


def run_grid(runtime: Runtime, grid: QueuedGrid) -> None:
    with simulator.lock, mirrored(runtime, grid.values) as values:
        run_family(functools.partial(_run_alone, runtime, grid._replace(values=values)))


def _accept(runtime: Runtime, parent: RegisteredKernel, children: list[tuple[bool, Grid]], child: ChildLaunch) -> None:
    listing = parent.module.listing
    place = HostLine(listing.file, child.line or 0, quote_line(listing.text, child.line or 0))
    try:
        function = runtime.code.child(parent, child.function)
        require_launchable(function, child.shape, is_child=True)
    except Refusal as refusal:
        runtime.failures.setdefault(("launch", place), FailedCall("launch", place, refusal, is_seen=True))
        raise
    values = arguments_of(child, function.module.functions[function.entry.symbol])
    grid = QueuedGrid(function, child.shape, values, place)
    children.append((child.is_tail, functools.partial(_run_alone, runtime, grid)))


def _run_alone(runtime: Runtime, grid: QueuedGrid, children: list[tuple[bool, Grid]]) -> None:
    if runtime.fault_status:
        return
    function, shape, values, place = grid
    names = [f"argument {position + 1}" for position in range(len(values))]
    watch = Watch.EVERYTHING_AT_FIRST if function.launches < _WATCHED_LAUNCHES else Watch.SHARED_RACES
    arguments, title = PackedArguments(values, names, (), checked=True), function.name + place.at(", launched at ")
    accept = functools.partial(_accept, runtime, function, children)
    job = Job(function.name, shape, arguments, watch, written={}, launch_child=accept)
    if runtime.profiles is not None and not function.launches:
        runtime.profiles.append(profile(runtime.memory, function, job))
    function.launches += 1
    if shape.threads >= _MANY_THREADS:
        runtime.channel.catch_up()
    start, prefix = time.perf_counter(), HostLine(function.module.listing.file).prefix
    try:
        with showing_time(f"{title}," if place.line else title, job.share_done, runtime.output.end_line):
            runtime.repeats.run(function.module, function.entry.symbol, job, lambda: run(function.kernel, job))
    except KernelFault as fault:
        status = explain(runtime, fault, job)
        add_launch(fault, shape.threads, place, prefix)
        if not status:
            raise
        runtime.fault, runtime.fault_status = runtime.fault or fault.with_traceback(None), status
    finally:
        runtime.seconds[title] += time.perf_counter() - start
        runtime.printed += job.printed
        for finding in job.findings:
            category = RaceWarning if finding.kind == "race" else UserWarning
            runtime.warn_once((function, finding.kind, finding.lines), prefix + reword(finding.message), category)
    for address, (first, end) in (job.written or {}).items():
        runtime.timeline.wrote(runtime.memory.find(address), first, end, title, is_kernels=True)
    if (total := sum(runtime.seconds.values())) > runtime.next_notice and time.perf_counter() - start < _SHORT:
        runtime.output.end_line()
        runtime.output.show(f"[Simulating has so far taken {runtime.describe_time()}.]\n")
        runtime.next_notice = 2 * total
