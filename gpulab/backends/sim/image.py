"""A module's tree loaded in the simulator, and the kernels in it."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NoReturn

from gpulab.backends.output import show_printed
from gpulab.backends.protocol import Argument, Call, Image, Program, Shape
from gpulab.backends.sim import memory
from gpulab.errors import LaunchError, UnsupportedError
from gpulab.sim import job
from gpulab.sim.job import Finding, Job, Watch
from gpulab.toolchain.cubin import read_cubin

_REGISTERS_PER_QUARTER = 16384
_RESERVED_SHARED = 1024  # What the driver takes from each block's shared memory.


class SimulatedImage:
    def __init__(self, program: Program, needs: Sequence[Image]) -> None:
        assert program.tree and program.listing
        self.tree, self.listing, self.cubin = program.tree, program.listing, program.cubin
        self.needs = needs

    @functools.cached_property
    def core(self) -> Any:
        from gpulab.sim.image import Image

        return Image(self.tree, self.listing)

    def function(self, symbol: str, name: str) -> SimulatedFunction:
        with memory.lock:
            return SimulatedFunction(self, symbol, name)

    def obstacle(self, symbol: str) -> str | None:
        return None

    def address(self, symbol: str) -> int:
        return int(self.core.address(symbol))


class SimulatedFunction:
    def __init__(self, image: SimulatedImage, symbol: str, name: str) -> None:
        self.image = image
        self.symbol = symbol
        self.name = name
        (source,) = (function for function in image.tree.functions if function.name == symbol)
        if any(directive.name in ("reqnctapercluster", "explicitcluster") for directive in source.directives):
            raise UnsupportedError(f"{name} runs in clusters, which the simulator does not have. Use a GPU.")
        self.program = image.core.program(symbol)

    def raw(self) -> NoReturn:
        raise UnsupportedError(
            'kernel.raw is a CuPy kernel, which needs a GPU, and gpulab is using the simulator. Call gpulab.use("gpu").'
        )

    def repeater(self, shape: Shape, stream: object, arguments: Sequence[Argument]) -> None:
        """The general path costs little beside the simulation."""

    def check(self, shape: Shape) -> None:
        if shape.cluster:
            raise UnsupportedError("The simulator has no clusters. Leave out cluster=, or use a GPU.")
        static, limit = self.program.shared_bytes, job.SHARED_PER_BLOCK
        if static + shape.shared > limit:
            raise LaunchError(
                f"{self.name} asks for {static} static + {shape.shared} dynamic = {static + shape.shared} bytes of "
                f"shared memory; the simulator, like an H100, gives a block {limit}. "
                f"Use at most shared={max(limit - static, 0)}."
            )
        if shape.cooperative:
            blocks, each, count = math.prod(shape.grid), self._resident_blocks(shape), job.MULTIPROCESSORS
            if blocks > each * count:
                raise LaunchError(
                    f"A cooperative grid must fit on the GPU all at once, and {blocks} blocks do not. The largest "
                    f"grid for {self.name} is {each * count} blocks ({each} on each of {count} SMs, as on an H100). "
                    "Launch at most that many, and loop over the rest."
                )

    def _resident_blocks(self, shape: Shape) -> int:
        warps = _units(math.prod(shape.block), 32)
        shared = _units(self.program.shared_bytes + shape.shared + _RESERVED_SHARED, 128) * 128
        limits = [
            job.BLOCKS_PER_MULTIPROCESSOR,
            job.THREADS_PER_MULTIPROCESSOR // 32 // warps,
            job.SHARED_PER_MULTIPROCESSOR // shared,
        ]
        if self.image.cubin and (registers := read_cubin(self.image.cubin).kernels[self.symbol].registers):
            limits.append(_REGISTERS_PER_QUARTER // (_units(registers, 8) * 256) * 4 // warps)
        return min(limits)

    def run(self, shape: Shape, call: Call, watch: Watch, findings: list[Finding]) -> None:
        """What was printed is shown, and `findings` is filled, however the run ends."""
        from gpulab.sim.running import run

        work = Job(
            self.name,
            shape.grid,
            shape.block,
            call.parameters,
            call.arrays,
            shape.shared,
            shape.cooperative,
            watch,
            findings,
        )
        try:
            run(self.program, work)
        finally:
            printed = "".join(work.printed).encode(errors="replace")
            show_printed(printed, len(printed))


def _units(amount: int, unit: int) -> int:
    return -(-amount // unit)
