"""How many blocks of a kernel fit on one multiprocessor, what limits that, and what would let more fit."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from gpulab import multiprocessor as hardware
from gpulab.backends import selection
from gpulab.backends.protocol import Program
from gpulab.compiler.entry import Entry
from gpulab.compiler.footprint import footprint
from gpulab.display.quantities import counted, size
from gpulab.display.report import Note, Report, Reported, Table
from gpulab.errors import UnsupportedError
from gpulab.multiprocessor import MOST_REGISTERS, MOST_THREADS, WARP, Demand, Multiprocessor
from gpulab.ptx.analysis.symbols import SymbolGraph
from gpulab.runtime.contents import Found
from gpulab.runtime.launcher import NamedKernel
from gpulab.runtime.shape import Dimensions, make_shape
from gpulab.stored import stored
from gpulab.toolchain import architectures

if TYPE_CHECKING:
    from gpulab.display.figure import Plot

_NO_REGISTERS = "Registers are left out, since NVIDIA's assembler did not build this. A GPU may fit fewer blocks."


class Curve(NamedTuple):
    """Occupancy in percent as one demand varies. Each percentage holds for the values up to its own."""

    title: str
    values: Sequence[float]
    percentages: Sequence[float]
    chosen: float


@stored
@dataclass(frozen=True, repr=False)
class Occupancy(Reported):
    """Made by `kernel.occupancy(block, shared)`."""

    _name: str
    _multiprocessor: Multiprocessor
    _demand: Demand
    backend: str
    _threads_allowed: range = range(1, MOST_THREADS + 1)
    """By the kernel's `__launch_bounds__`, `.maxntid` or `.reqntid`."""

    @property
    def _limits(self) -> dict[str, int]:
        bounds = {} if self._demand.threads in self._threads_allowed else {"launch bounds": 0}
        return bounds | self._multiprocessor.limits(self._demand)

    @property
    def blocks_per_sm(self) -> int:
        """0 if such a block cannot run at all."""
        return min(self._limits.values())

    @property
    def fraction(self) -> float:
        """The resident warps, over the most that a multiprocessor holds."""
        return self.blocks_per_sm * self._demand.warps / self._multiprocessor.warps

    @property
    def limited_by(self) -> str:
        """`"warps"`, `"blocks"`, `"registers"`, `"shared memory"` or `"barriers"`: in a tie, the first of these.

        It is `"launch bounds"` for a block that the kernel itself forbids.
        """
        return min(self._limits.items(), key=lambda limit: limit[1])[0]

    def plot(self) -> Plot:
        """A matplotlib figure of occupancy against block size, registers and shared memory."""
        from gpulab.display.figure import Plot
        from gpulab.display.theme import PALETTE

        figure, curves = Plot(9, 2.6), self._curves()
        for index, curve in enumerate(curves, 1):
            axes = figure.panel(1, len(curves), index, xlabel=curve.title, ylim=(0, 105))
            axes.step(curve.values, curve.percentages, where="pre")
            axes.plot(curve.chosen, 100 * self.fraction, "o", color=PALETTE[1], clip_on=False, zorder=3)
            axes.set_xlim(0)
        figure.axes[0].set_ylabel("Occupancy (%)")
        return figure

    def _with(self, **changes: int) -> Occupancy:
        return replace(self, _demand=self._demand._replace(**changes))

    def _curves(self) -> list[Curve]:
        def curve(title: str, field: str, values: Sequence[int], unit: int = 1) -> Curve:
            percentages = [100 * self._with(**{field: value}).fraction for value in values]
            return Curve(title, [value / unit for value in values], percentages, getattr(self._demand, field) / unit)

        threads = curve("Threads per block", "threads", [1, *range(WARP, MOST_THREADS + 1, WARP)])
        registers = curve("Registers per thread", "registers", [1, *range(8, MOST_REGISTERS, 8), MOST_REGISTERS])
        steps = sorted({0, *map(self._shared_for, range(1, self._multiprocessor.blocks + 1))})
        shared = curve("Shared memory per block (KiB)", "shared", steps, 1024)
        return [threads, registers, shared] if self._demand.registers else [threads, shared]

    def _shared_for(self, blocks: int) -> int:
        """The most that each of this many blocks can have."""
        sm = self._multiprocessor
        return min(sm.shared // blocks // sm.shared_step * sm.shared_step - sm.reserved_shared, sm.shared_per_block)

    def _headline(self) -> str:
        if not self.blocks_per_sm:
            return f"cannot run: its {self.limited_by} {'leave' if self.limited_by.endswith('s') else 'leaves'} no room"
        warps = f"{self.blocks_per_sm * self._demand.warps} of {self._multiprocessor.warps} warps"
        limit = f", limited by {self.limited_by}" if self.fraction < 1 else ""
        return f"{self.fraction:.0%} occupancy ({counted(self.blocks_per_sm, 'block')} per SM, {warps}){limit}"

    def _resources(self) -> Table:
        sm, demand, limits, fit = self._multiprocessor, self._demand, self._limits, self.blocks_per_sm
        registers = hardware.registers_taken(demand.registers) * WARP * demand.warps
        amounts: dict[str, tuple[Callable[[int], str], int, int]] = {
            "warps": (str, demand.warps, sm.warps),
            "blocks": (str, 1, sm.blocks),
            "registers": ("{:,}".format, registers, hardware.REGISTERS),
            "shared memory": (size, sm.shared_taken(demand.shared), sm.shared),
            "barriers": (str, demand.barriers, sm.barriers or 0),
        }
        rows = [
            [
                name,
                show(taken),
                show(held),
                str(limits[name]),
                "the limit" if limits[name] == fit else "",
            ]
            for name, (show, taken, held) in amounts.items()
            if name in limits
        ]
        numbers = ["A block takes", "An SM has", "Blocks that fit"]
        return Table(["Resource", *numbers, ""], rows, numeric=numbers)

    def _advice(self) -> list[str]:
        """Single changes that raise the occupancy."""
        demand, more, advice = self._demand, self.blocks_per_sm + 1, []
        registers, shared = hardware.registers_for(more * demand.warps), self._shared_for(more)
        if registers and (changed := self._with(registers=registers)).fraction > self.fraction:
            advice.append(f"{registers} registers per thread (-maxrregcount={registers}) give {changed.fraction:.0%}.")
        if shared >= 0 and (changed := self._with(shared=shared)).fraction > self.fraction:
            advice.append(f"{shared:,} bytes of shared memory per block give {changed.fraction:.0%}.")
        sizes = sorted(range(WARP, MOST_THREADS + 1, WARP), key=lambda threads: abs(threads - demand.threads))
        best = max(sizes, key=lambda threads: self._with(threads=threads).fraction)
        if (changed := self._with(threads=best)).fraction > self.fraction:
            advice.append(f"Blocks of {best} threads give {changed.fraction:.0%}.")
        return advice

    def _report(self) -> Report:
        demand, advice = self._demand, list(map(Note, self._advice()))
        asked = counted(demand.threads, "thread")
        if demand.registers:
            asked += f", {counted(demand.registers, 'register')}"
        else:
            advice.append(Note(_NO_REGISTERS, warning=True))
        opening = Note(f"{asked} and {size(demand.shared)} of shared memory, on {self._multiprocessor.arch}.")
        return Report(self._name, self._headline(), [opening, self._resources(), *advice])


class OccupancyExplanation(NamedTuple):
    """An occupancy in words, curves and a table, for a view to lay out."""

    headline: str
    curves: Sequence[Curve]
    resources: Table
    advice: Sequence[str]


def explain_occupancy(occupancy: Occupancy) -> OccupancyExplanation:
    return OccupancyExplanation(occupancy._headline(), occupancy._curves(), occupancy._resources(), occupancy._advice())


def threads_allowed(entry: Entry) -> range:
    required = math.prod(entry.required_block) if entry.required_block else None
    return range(required or 1, (required or entry.max_threads or MOST_THREADS) + 1)


def uses_dynamic_shared(program: Program, symbol: str) -> bool | None:
    """None for machine code with no PTX."""
    if not program.tree:
        return None
    unsized = {each.name for each in program.tree.variables if each.space == "shared" and not each.size}
    return bool(unsized and unsized & SymbolGraph(program.tree).reachable([symbol]))


def occupancy_of(kernel: NamedKernel, block: Dimensions, shared: int) -> Occupancy:
    shape = make_shape(1, block, shared, None, False)
    return occupancy_for(kernel._only(), math.prod(shape.block), shape.shared)


def occupancy_for(found: Found, threads: int, dynamic_shared: int) -> Occupancy:
    """On the current device, or on the architecture that the kernel was built for if that is another one."""
    entry, program, backend = found.entry, found.build.program, selection.available()
    if backend and architectures.cubin_runs_on(program.arch, backend.arch):
        multiprocessor = selection.specification(backend).multiprocessor
    elif (arch := program.arch.rstrip("af")) in hardware.ARCHITECTURES:
        multiprocessor = hardware.ARCHITECTURES[arch]
    else:
        raise UnsupportedError(f"gpulab does not know the limits of {arch}. Ask on a GPU of that architecture.")
    static, barriers = footprint(program, entry.symbol)
    demand = Demand(threads, entry.registers or 0, static + dynamic_shared, barriers)
    return Occupancy(entry.name, multiprocessor, demand, backend.name if backend else "gpu", threads_allowed(entry))
