"""Runs a kernel's counting copy, and reads its table."""

import functools
import math
import weakref
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpulab import multiprocessor
from gpulab.backends import selection
from gpulab.backends.protocol import LoadedKernel
from gpulab.backends.snapshot import read
from gpulab.compiler.build import Build
from gpulab.errors import UnsupportedError
from gpulab.launch_config import PackedArguments
from gpulab.passes.borrow_variables import SLOT_SUFFIX
from gpulab.passes.count import table as cells
from gpulab.passes.count.table import HISTOGRAM, TABLE, CounterTable, Probe
from gpulab.passes.pipeline import count_kernel
from gpulab.ptx.header import read_header, write_header
from gpulab.ptx.printer import print_tree
from gpulab.ptx.tree import Instruction, walk
from gpulab.runtime.contents import Contents, Found
from gpulab.runtime.device_module import DeviceModule
from gpulab.runtime.intercept import ReadyLaunch
from gpulab.runtime.launcher import Launcher
from gpulab.toolchain import architectures, assembler
from gpulab.toolchain.assembler import Assembler
from gpulab.toolchain.cubin import read_cubin
from gpulab.tools.profile.counts import Counts, Request, Traffic
from gpulab.tools.profile.padding import shared_rows
from gpulab.tools.profile.result import Profile
from gpulab.tools.replay import Replay, silenced

_NUMBERS = np.arange(HISTOGRAM, dtype=np.uint64)
_LARGEST_BLOCK, _FULL_SM = 32, 64  # Warps.
_OLD_WARP = ("shfl", "vote")
_OLDEST_VERSION, _OLDEST_TARGET = (6, 2), "sm_50"
"""That the counting can be written in."""


class CountingKernel(NamedTuple):
    """A counting copy on a device. It is a module of its own, so that an edit never waits for it to be assembled."""

    device_module: DeviceModule
    function: LoadedKernel
    table: CounterTable
    address: int
    waits: bool


_counters: weakref.WeakKeyDictionary[DeviceModule, dict[str, CountingKernel]] = weakref.WeakKeyDictionary()


def profile(launcher: Launcher, values: Sequence[Any]) -> Profile:
    contents = launcher.kernel._contents
    found = launcher.choose(values)[0]
    if found.build.program.tree is None:
        reason = "this module is machine code" if contents.source.binary else "gpulab cannot read this module's"
        raise UnsupportedError(f"profile adds its counting to the PTX, and {reason}. launch.time works on it.")
    listing, counts, notes = found.build.program.listing, Counts(), []
    if loaded := launcher.load(values):
        with contents.lock:
            counter = counter_for(contents, loaded)
            skipped = counter.device_module.take_values(loaded.device_module)
            notes = [f"{name} points to code or text, so it had its initial value." for name in skipped]
            counts = _count(loaded, counter)
    assert listing
    shape, backend = launcher.shape, selection.current()
    threads, rows = math.prod(shape.block), functools.partial(shared_rows, contents.source, found)
    return Profile(found.entry.name, listing, threads, counts, notes, backend.name, backend.description, rows)


def counter_for(contents: Contents, loaded: ReadyLaunch) -> CountingKernel:
    known, (built, entry) = _counters.setdefault(loaded.device_module, {}), loaded.found
    if entry.symbol not in known:
        guarded = built.program.guards.get(entry.symbol)
        waits = entry.synchronizes_grid or bool(guarded and guarded.waits)
        counting, table = build_counting(loaded.found, contents, waits, not loaded.device_module.backend.needs_ptx)
        device_module = DeviceModule(loaded.device_module.backend, {})
        if built is not contents.first:
            device_module.image(contents.first)
        image = device_module.image(counting)
        function = image.function(entry.symbol, entry.name)
        known[entry.symbol] = CountingKernel(device_module, function, table, image.address(TABLE), waits)
    return known[entry.symbol]


def build_counting(found: Found, contents: Contents, waits: bool, assembles: bool) -> tuple[Build, CounterTable]:
    (built, entry), program = found, found.build.program
    assert program.tree and program.listing
    # Counting takes registers. The copy must launch where the kernel can, with as many blocks if they wait for another.
    warps = min(multiprocessor.warps_with(entry.registers or 1), _FULL_SM if waits else _LARGEST_BLOCK)
    file = program.listing.file if program.listing.compiled else None
    registers, (version, target) = min(multiprocessor.registers_for(warps), 255), _header_for(built)
    tree, table = count_kernel(program.tree, entry.symbol, file, registers, architectures.number(target) >= 70)
    cubin, symbols = None, {variable.name for variable in tree.variables}
    if assembles:
        text = write_header(print_tree(tree).text, version, target)
        options = [word for word in contents.source.settings.assembler if word.startswith(("-O", "--fmad="))]
        cubin, log = Assembler(program.arch, options).assemble(text)
        if not cubin:
            raise UnsupportedError(
                f"{entry.name} cannot be profiled: the assembler refused the counting that gpulab adds to it "
                f"({assembler.first_complaint(log)}). launch.time works on it."
            )
        symbols &= read_cubin(cubin).variables.keys()
    counting = replace(
        built,
        program=program._replace(tree=tree, cubin=cubin, guards={}, guard_text="", pending=None),
        variables={name: variable for name, variable in built.variables.items() if variable.symbol in symbols},
        borrowed=tuple(variable for variable in built.borrowed if variable.symbol + SLOT_SUFFIX in symbols),
    )
    return counting, table


def _header_for(built: Build) -> tuple[tuple[int, int], str]:
    """The machine's, unless the kernel has `shfl` or `vote` without `.sync`, which only its own older header allows."""
    assert built.program.tree
    instructions = (s for f in built.program.tree.functions for s, _ in walk(f.body) if isinstance(s, Instruction))
    own = read_header(built.ptx or "")
    if own.version and own.target and any(i.opcode in _OLD_WARP and "sync" not in i.modifiers for i in instructions):
        return max(own.version, _OLDEST_VERSION), max(own.target, _OLDEST_TARGET, key=architectures.number)
    return assembler.newest_ptx_version(), built.program.arch


def _count(loaded: ReadyLaunch, counter: CountingKernel) -> Counts:
    backend, table = loaded.device_module.backend, counter.table
    shape = loaded.shape if counter.waits else loaded.shape._replace(cooperative=False)
    size = 8 * table.copies * table.cells
    counter.function.check(shape)
    with Replay(backend) as replay:
        replay.check(loaded)
        replay.rewind()
        call = replay.checked[0].call(loaded)
        with backend.queue(loaded.stream, loaded.arrays) as queue, silenced(loaded):
            queue.upload(counter.address, np.zeros(size, np.uint8))
            queue.launch(counter.function, shape, call, True)
            copies = read(queue, counter.address, size).view(np.uint64).reshape(table.copies, -1)
        replay.finish()
    if copies[:, cells.STRAY_CALL].any():
        raise UnsupportedError(
            f"{loaded.found.entry.name} calls a function through a pointer that an earlier launch stored. profile runs "
            "a copy of the code, which that pointer does not lead to. Set the pointer in this kernel or an initializer."
        )
    return read_counts(table, copies, call)


def read_counts(table: CounterTable, copies: NDArray[np.uint64], call: PackedArguments) -> Counts:
    sums, counts = copies.sum(0), Counts(uncounted=table.uncounted)
    for run in table.runs:
        lanes = sums[run.cell :][:HISTOGRAM]
        if warps := int(lanes.sum()):
            threads = int(lanes @ _NUMBERS)
            for line in run.lines:
                counts.add(line, warp_instructions=warps, thread_instructions=threads)
    for branch in table.branches:
        if splits := int(sums[branch.cell]):
            counts.add(branch.line, divergent_branches=splits)
    for probe in table.probes:
        costs, needs = (sums[probe.cell + start :][:HISTOGRAM] for start in (cells.COSTS, cells.NEEDS))
        if requests := int(costs.sum()):
            least = -(-_NUMBERS.astype(np.int64) * probe.width // 32) if probe.space == "global" else _NUMBERS
            amounts = int(costs @ _NUMBERS), int(needs @ least.astype(np.uint64)), int(needs @ _NUMBERS) * probe.width
            for line, distance in probe.members:
                worst = _worst_request(probe, copies, distance, call)
                counts.add_traffic(Traffic(line, probe.space, probe.stores, requests, *amounts, worst))
    return counts


def _worst_request(probe: Probe, copies: NDArray[np.uint64], distance: int, call: PackedArguments) -> Request:
    own = copies[copies[:, probe.cell + cells.WORST].argmax(), probe.cell :][: cells.PROBE].tolist()
    key, halves = own[cells.WORST], zip(own[cells.LOW : cells.HIGH], own[cells.HIGH :], strict=True)
    addresses = {
        lane: (high & 0xFFFFFFFF) << 32 | low & 0xFFFFFFFF
        for lane, (low, high) in enumerate(halves)
        if low >> 32 == key
    }
    modulus = 1 << (64 if probe.space == "global" else 32)
    addresses = {lane: (address + distance) % modulus for lane, address in addresses.items()}
    first, name = min(addresses.values()), None
    for array in call.arrays if probe.space == "global" else ():
        if array.address <= first < array.address + array.size:
            name = array.name
    block, warp = divmod(~key & (1 << cells.RANK_BITS) - 1, 32)
    return Request(addresses, probe.width, probe.pairs, key >> cells.RANK_BITS, block, warp, name)
