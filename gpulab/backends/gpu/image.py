"""A cubin loaded through CuPy's RawModule, and the kernels in it."""

from __future__ import annotations

import functools
import itertools
import math
import os
import tempfile
import weakref
from collections.abc import Sequence
from typing import Any

import cupy

from gpulab.backends.gpu.checked_launch import CheckedLaunch
from gpulab.backends.gpu.context import Context
from gpulab.backends.gpu.driver import call, cuda, explain
from gpulab.backends.gpu.fast_path import make_fast_path
from gpulab.backends.gpu.function import DriverFunction
from gpulab.backends.output import warn_at_caller
from gpulab.backends.proofs import Proofs
from gpulab.backends.protocol import Argument, FastPath, Image, Program
from gpulab.errors import BackendError
from gpulab.launch_config import PackedArguments, Shape
from gpulab.toolchain.temporary import plain_folder

_INVALID_IMAGE = (200, 209, 218, 222, 300, 500)
_loads = itertools.count()


class _HeldKernel(cupy.RawKernel):  # type: ignore[misc]
    """A RawKernel that keeps its module loaded."""

    image: GpuImage


class GpuImage:
    def __init__(self, device: Context, program: Program, needs: Sequence[Image]) -> None:
        if program.pending and program.pending.is_ready() and not program.pending.wait().refusals:
            program = _with_guards(program)
        assert program.cubin
        self.device = device
        self.prints = program.prints
        self.guards, self.pending = program.guards, program.pending
        self._program = program
        self.needs = needs
        # RawModule loads only by path and remembers each path for good, so no path is used twice.
        descriptor, path = tempfile.mkstemp(prefix=f"gpulab-{next(_loads)}-", suffix=".cubin", dir=plain_folder())
        try:
            with open(descriptor, "wb") as file:
                file.write(program.cubin)
            self.raw = cupy.RawModule(path=path)
            self.module = self.raw.module
        except cupy.cuda.driver.CUDADriverError as error:
            if error.status not in _INVALID_IMAGE:
                raise
            raise BackendError(
                f"The driver refused the cubin ({explain(error.status)}). "
                "Build it with a CUDA version that the driver supports, or update the driver."
            ) from None
        finally:
            os.unlink(path)
        self.handle = self.module.ptr
        weakref.finalize(self, _retire, self.module, device.retired)

    def function(self, symbol: str, name: str) -> GpuFunction:
        with self.device.active():
            return GpuFunction(self, symbol, name)

    @functools.cached_property
    def twin(self) -> GpuImage:
        """The image of the pending guards."""
        program = _with_guards(self._program)
        with self.device.active():
            return GpuImage(self.device, program, ())

    def obstacle(self, symbol: str) -> None:
        """Whatever loads, runs."""

    def address(self, symbol: str) -> int:
        with self.device.active():
            return int(call(cuda.cuModuleGetGlobal, self.handle, symbol.encode())[0])


def _with_guards(program: Program) -> Program:
    assert program.pending
    cubin, kernels, _ = program.pending.wait()
    return program._replace(cubin=cubin, guards=kernels, pending=None)


def _retire(module: Any, retired: list[int]) -> None:
    """Take the handle from CuPy, whose memo would keep the module loaded until the process ends."""
    retired.append(module.ptr)
    module.ptr = 0


class GpuFunction(DriverFunction):
    image: GpuImage

    def __init__(self, image: GpuImage, symbol: str, name: str) -> None:
        super().__init__(image.device, image.handle, symbol, name, image)
        self._copy: GpuFunction | None = None

    @functools.cached_property
    def proofs(self) -> Proofs:
        """A GPU that drives a display has less time, and is often slow at float64."""
        share = 1 if self.device.time_limit == math.inf else 1 / 8
        return Proofs(self.image.guards[self.symbol], share * self.device.attribute("MULTIPROCESSOR_COUNT"))

    def guarded(self, shape: Shape, call: PackedArguments) -> CheckedLaunch | None:
        """None for a call that is not checked, a kernel that has no guarded copy, and a launch that needs none."""
        if not (call.checked and self.symbol in self.image.guards):
            return None
        if not self._copy:
            pending = self.image.pending
            if pending and not pending.is_ready() and self.proofs.covers_meanwhile(shape, call, pending.is_ready):
                return None
            home = self.image.twin if pending else self.image
            if not (guarded := home.guards.get(self.symbol)):
                warn_at_caller(f"{self.name}: {pending and pending.wait().refusals[self.symbol]}", RuntimeWarning)
                self.image.guards = {
                    symbol: each for symbol, each in self.image.guards.items() if symbol != self.symbol
                }
                return None
            self.proofs.guarded, self._copy = guarded, GpuFunction(home, guarded.symbol, self.name)
        return CheckedLaunch(self, self._copy, self.proofs, self.image._program, shape, call)

    def raw(self) -> Any:
        with self.device.active():
            kernel = _HeldKernel(None, self.symbol)
            kernel.__setstate__(self.image.raw.get_function(self.symbol).__getstate__())
            kernel.image = self.image
            kernel.compile()
            return kernel

    def fast_path(
        self, shape: Shape, stream: object, arguments: Sequence[Argument], call: PackedArguments
    ) -> FastPath | None:
        with self.device.active():
            guarded = None if self.image.prints else self.guarded(shape, call)
        return None if call.checked and not guarded else make_fast_path(self, guarded, shape, stream, arguments)
