"""Assemble a module together with the guarded copies of its kernels.

The user's PTX comes first and is not changed, so its machine code and its messages are what they would be alone.
The copies take the assembler longer than the kernels do. Where the two share no variable, the kernels are therefore
assembled alone as well, and the whole in the background.
"""

from __future__ import annotations

import functools
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

from gpulab.backends.protocol import GuardedModule, PendingGuards
from gpulab.compiler.entry import Entry
from gpulab.compiler.signature import Kind
from gpulab.multiprocessor import registers_for, warps_with
from gpulab.passes.guard.clone import MARK
from gpulab.passes.limit_registers import limit_registers
from gpulab.passes.pipeline import Pointers, guard_kernels
from gpulab.ptx.analysis.symbols import addressed_functions
from gpulab.ptx.checked_abi import GuardedKernel
from gpulab.ptx.header import read_header
from gpulab.ptx.printer import print_tree
from gpulab.ptx.tree import Tree
from gpulab.toolchain.assembler import Assembled, Assembler, first_complaint, frame_bytes
from gpulab.toolchain.cubin import read_cubin

UNGUARDED = "Its memory accesses are not checked on a GPU, and Stop cannot end it"
_WARPS_OF_LARGEST_BLOCK, _MOST_WARPS = 32, 64
_LITERALS = "$str", "__unnamed_"
_MOST_PENDING = 4
_workers, _places = ThreadPoolExecutor(_MOST_PENDING, "gpulab-assembler"), threading.Semaphore(_MOST_PENDING)
"""A build that finds no place free assembles its copies itself, so no launch waits behind other modules."""
_LOG_ENTRY = re.compile(r"^(?=ptxas |info\s*: )", re.MULTILINE)


class Guards(NamedTuple):
    kernels: Mapping[str, GuardedKernel] = {}
    refusals: Mapping[str, str] = {}
    text: str = ""
    pending: PendingGuards | None = None

    def describe(self, entry: Entry) -> Entry:
        """Add what the guards cannot check to the entry."""
        if guarded := self.kernels.get(entry.symbol):
            return replace(entry, unchecked=(*entry.unchecked, *guarded.unchecked))
        if reason := self.refusals.get(entry.symbol):
            return replace(entry, unchecked=(*entry.unchecked, _unguarded(reason)))
        return entry


class _Background:
    def __init__(self, tool: Assembler, work: Callable[[Assembler], tuple[Assembled, Guards]]) -> None:
        self._tool, self._work = tool, work
        self._future = _workers.submit(self._run)
        self._future.add_done_callback(lambda _: _places.release())

    def _run(self) -> GuardedModule:
        with self._tool:
            assembled, guards = self._work(self._tool)
        return GuardedModule(assembled.cubin, guards.kernels, {s: _unguarded(r) for s, r in guards.refusals.items()})

    def is_ready(self) -> bool:
        return self._future.done()

    def wait(self) -> GuardedModule:
        return self._future.result()


def _unguarded(reason: str) -> str:
    return f"{UNGUARDED}: {reason}."


def assemble_guarded(
    tool: Assembler, ptx: str, tree: Tree, entries: Sequence[Entry], file: str | None, at_once: bool = False
) -> tuple[Assembled, Guards]:
    """With `at_once`, nothing is left to the background."""
    pointers = {entry.symbol: _pointers(entry) for entry in entries}

    @functools.cache
    def copies(symbols: tuple[str, ...]) -> tuple[Tree, Guards]:
        added, kernels, refusals = guard_kernels(tree, {s: pointers[s] for s in symbols}, file, read_header(ptx))
        return added, Guards(kernels, refusals, print_tree(added).text if kernels else "")

    work = functools.partial(_assemble_both, ptx, tuple(pointers), copies)
    has_state = any(v.space != "shared" and not v.name.startswith(_LITERALS) for v in tree.variables)
    if at_once or has_state or addressed_functions(tree):
        return work(tool)
    tool.begin(ptx)
    guards = copies(tuple(pointers))[1]
    if not guards.kernels or not _places.acquire(blocking=False):
        return work(tool)
    pending = _Background(tool.split(), work)
    return tool.assemble(ptx), guards._replace(pending=pending)


def _assemble_both(
    ptx: str, every: tuple[str, ...], copies: Callable[[tuple[str, ...]], tuple[Tree, Guards]], tool: Assembler
) -> tuple[Assembled, Guards]:
    def attempt(symbols: Sequence[str]) -> tuple[Assembled, Guards]:
        added, guards = copies(tuple(symbols))
        kernels, refusals, text = dict(guards.kernels), guards.refusals, guards.text
        if not kernels:
            return tool.assemble(ptx), guards
        assembled = tool.assemble(f"{ptx}\n{text}")
        if assembled.cubin and (limits := _register_limits(assembled.cubin, kernels)):
            text = print_tree(limit_registers(added, limits)).text
            assembled = tool.assemble(f"{ptx}\n{text}")
        if assembled.cubin:
            sizes = frame_bytes(assembled.log)
            for symbol, kernel in kernels.items():
                frames = {name: max(size, sizes.get(name, 0)) for name, size in kernel.frames.items()}
                kernels[symbol] = replace(kernel, frames=frames)
            assembled = assembled._replace(log=_users_log(assembled.log, ptx.count("\n") + 1))
        return assembled, Guards(kernels, refusals, text)

    def blame(symbols: Sequence[str], failed: Assembled) -> dict[str, str]:
        """Find the copies at fault by halving, so that the other kernels keep theirs."""
        blamed: dict[str, str] = {}
        for half in (symbols[: len(symbols) // 2], symbols[len(symbols) // 2 :]) if len(symbols) > 1 else ():
            if not (built := attempt(half)[0]).cubin:
                blamed |= blame(half, built)
        return blamed or dict.fromkeys(symbols, _refusal(failed.log))

    assembled, guards = attempt(every)
    if assembled.cubin or not guards.kernels:
        return assembled, guards
    if not (plain := tool.assemble(ptx)).cubin:
        return plain, Guards()
    refusals = {**guards.refusals, **blame(list(guards.kernels), assembled)}
    assembled, guards = attempt([symbol for symbol in every if symbol not in refusals])
    if assembled.cubin:
        return assembled, guards._replace(refusals=refusals)
    return plain, Guards({}, dict.fromkeys(guards.kernels, _refusal(assembled.log)) | refusals)


def _refusal(log: str) -> str:
    return f"the assembler refused its guarded copy ({first_complaint(log)})"


def _pointers(entry: Entry) -> Pointers:
    likely = {position: p.typed for position, p in enumerate(entry.parameters) if p.kind is Kind.POINTER}
    declared = frozenset(position for position, typed in likely.items() if typed)
    return Pointers(declared, frozenset(likely), any(parameter.pointee for parameter in entry.parameters))


def _register_limits(cubin: bytes, kernels: Mapping[str, GuardedKernel]) -> dict[str, int]:
    """For the copies that have so many registers that they could not run where the user's kernel can."""
    built, limits = read_cubin(cubin).kernels, {}
    for symbol, guarded in kernels.items():
        fit = warps_with(built[symbol].registers or 1)
        limit = registers_for(min(fit, _MOST_WARPS if guarded.waits else _WARPS_OF_LARGEST_BLOCK))
        bounded = built[symbol].max_block or built[symbol].required_block
        if (built[guarded.symbol].registers or 0) > limit and (guarded.waits or not bounded):
            limits[guarded.symbol] = limit
    return limits


def _users_log(log: str, last_line: int) -> str:
    kept, hiding = [], False
    for entry in _LOG_ENTRY.split(log):
        line = re.search(r", line (\d+);", entry)
        ours = MARK in entry or bool(line and int(line[1]) > last_line)
        # These two follow the entry that names their function.
        hiding = hiding if re.search(r": (Used \d+ registers|Compile time)", entry) else ours
        if not hiding:
            kept.append(entry)
    return "".join(kept)
