"""One GPU as a back end."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import cupy
import numpy as np

from gpulab.backends.arrays import ArrayView
from gpulab.backends.gpu import printing
from gpulab.backends.gpu.context import FAILURES, LOST, Context
from gpulab.backends.gpu.image import GpuImage
from gpulab.backends.gpu.queue import GpuQueue
from gpulab.backends.gpu.streams import is_capturing
from gpulab.backends.gpu.waiting import still_busy
from gpulab.backends.protocol import Image, Program, Stopwatch
from gpulab.errors import BackendError, UnsupportedError
from gpulab.toolchain import architectures
from gpulab.toolchain.locate import INSTALL


def default_ordinal() -> int:
    try:
        return int(cupy.cuda.runtime.getDevice())
    except FAILURES as error:
        raise BackendError(f"CuPy cannot use the GPU ({error}). {INSTALL}") from None


class Gpu(Context):
    name = "gpu"
    needs_ptx = False
    needs_guards = True
    is_simulated = False

    def _refuse_if_busy(self) -> None:
        """Most calls would wait for that kernel, in the driver, where Stop cannot reach them."""
        if self.waiter.abandoned:
            with self.active():
                if name := self.waiter.busy_with():
                    raise BackendError(still_busy(name))

    def check_runs(self, program: Program) -> None:
        if not self.usable:
            raise BackendError(LOST)
        self._refuse_if_busy()
        if program.cubin is None:
            raise BackendError(f"Running on a GPU needs NVIDIA's assembler, which is not installed. {INSTALL}")
        runs = architectures.ptx_runs_on if program.arch.endswith("a") else architectures.cubin_runs_on
        if not runs(program.arch, self.arch):
            raise UnsupportedError(
                f"This module is built for {program.arch}, and {self.description} is {self.arch}. "
                f"Build it for {self.arch}."
            )

    def load(self, program: Program, needs: Sequence[Image] = ()) -> GpuImage:
        self.check_runs(program)
        self.has_unlisted_memory |= program.allocates
        self.release_unused()
        with self.active():
            if program.prints:
                printing.enlarge_buffer()
            return GpuImage(self, program, needs)

    def release_unused(self) -> None:
        """The driver lets a module's pending launches end before it unloads the module.

        That wait would spoil a graph capture, so it happens here and never in a finalizer.
        """
        self.graphs.drop_finished()
        if not self.retired or not self.usable:
            return
        with self._lock, self.active():
            if self.waiter.busy_with() or is_capturing(cupy.cuda.get_current_stream(self.ordinal).ptr):
                return
            while self.retired:
                cupy.cuda.driver.moduleUnload(self.retired.pop())

    @contextlib.contextmanager
    def queue(self, stream: object = None, arrays: Sequence[ArrayView] = ()) -> Iterator[GpuQueue]:
        self._refuse_if_busy()
        with self.active():
            queue = GpuQueue(self, stream, arrays)
            try:
                yield queue
                for texture in queue.textures:
                    texture.mark_use(queue.stream)
                queue.hand_back()
            finally:
                queue.buffers.clear()
                queue.textures.clear()
            if self.textures.retired and not queue.capturing:
                self.textures.release_unused()

    def stopwatch(self, cold: bool) -> Stopwatch:
        from gpulab.backends.gpu.stopwatch import EventStopwatch

        self._refuse_if_busy()
        with self.active():
            return EventStopwatch(self, cold)

    def wrap(self, address: int, shape: tuple[int, ...], dtype: np.dtype[Any], owner: object) -> Any:
        size = dtype.itemsize * int(np.prod(shape))
        with self.active():
            memory = cupy.cuda.UnownedMemory(address, size, owner, self.ordinal)
            return _ndarray(shape, dtype, cupy.cuda.MemoryPointer(memory, 0))

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        with self.active():
            return _ndarray(shape, dtype, None)


def _ndarray(shape: tuple[int, ...], dtype: np.dtype[Any], memory: Any) -> Any:
    try:
        return cupy.ndarray(shape, dtype, memory)
    except (TypeError, ValueError):
        raise UnsupportedError(f"CuPy has no arrays of {dtype}. View the data as numbers, such as uint8.") from None
