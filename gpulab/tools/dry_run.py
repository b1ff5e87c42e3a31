"""A launch on the simulator that leaves no trace, whichever back end is current."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from gpulab.backends import selection
from gpulab.backends.arrays import ArrayView
from gpulab.backends.protocol import Argument, Backend, Queue
from gpulab.backends.snapshot import read
from gpulab.compiler.build import Build
from gpulab.errors import KernelFault, LaunchError, UnsupportedError
from gpulab.launch_config import PackedArguments, Shape
from gpulab.runtime import staging
from gpulab.runtime.contents import Contents, Found
from gpulab.runtime.device_module import DeviceModule
from gpulab.runtime.shape import check_shape
from gpulab.sim.job import Finding, Watch

if TYPE_CHECKING:
    from gpulab.backends.sim.image import Runner

_ALIGNMENT = 256  # What a GPU's allocator guarantees.


class DryRun(NamedTuple):
    """A launch that is ready on the simulator. It can run any number of times, each from the same memory."""

    purpose: str
    function: Any
    shape: Shape
    call: PackedArguments
    notes: list[str]

    def run(self, watch: Watch, *runner: Runner) -> tuple[list[Finding], KernelFault | None]:
        findings, fault, stray = selection.simulator().dry_run(self.function, self.shape, self.call, watch, *runner)
        if fault and stray and selection.is_on_gpu(stray):
            where = f", at line {fault.line}" if fault.line else ""
            raise UnsupportedError(
                f"{self.function.name} uses the GPU address {stray:#x}{where}. "
                f"{self.purpose} copies the arrays among the arguments to the simulator, and cannot follow a GPU "
                "address that is held in an integer, an array, a struct or a variable. This is not a bug in the "
                'kernel. Pass the array itself, or call gpulab.use("sim") and make the arrays with gpulab.to_device.',
                fault.line,
            )
        return findings, fault


@contextlib.contextmanager
def staged(
    purpose: str, contents: Contents, kernel: Found, shape: Shape, arguments: Sequence[Argument]
) -> Iterator[DryRun]:
    (built, entry), simulator = kernel, selection.simulator()
    check_shape(shape, entry)
    device_module, notes = _stand_in(contents, built, simulator)
    function = device_module.images[built].function(entry.symbol, entry.name)
    function.check(shape)
    with simulator.queue() as queue:
        addresses = staging.copy_in(queue, arguments)
        addresses |= _copy_over(purpose, simulator, queue, arguments)
        for copy in device_module.stale_copies(built):
            queue.copy(*copy)
        call = staging.make_call(arguments, addresses, True, queue)
        yield DryRun(purpose, function, shape, call, notes)


def _stand_in(contents: Contents, built: Build, simulator: Backend) -> tuple[DeviceModule, list[str]]:
    """The module on the simulator, with the values that its variables have now, and notes on any that lack them."""
    current = contents.loaded()
    if current and current.backend is simulator:
        return contents.device_module(built), []
    device_module = DeviceModule(simulator, contents.values)
    device_module.image(contents.first)
    device_module.image(built)
    if current is None or not device_module.variables:
        return device_module, []
    if not current.backend.usable:
        return device_module, ["The GPU context is lost, so variables had their initial values."]
    with contents.lock:
        skipped = device_module.take_values(current)
    return device_module, [
        f"{name} points to code or text on the GPU, so it had its initial value." for name in skipped
    ]


def _copy_over(purpose: str, simulator: Backend, queue: Queue, arguments: Sequence[Argument]) -> dict[int, int]:
    """Copy the arrays that are on other devices. They keep their overlaps and their alignment."""
    held: dict[Backend, list[tuple[int, ArrayView]]] = {}
    for position, argument in enumerate(arguments):
        if argument.array and not argument.array.on_host:
            held.setdefault(selection.holding(argument.array), []).append((position, argument.array))
    held.pop(simulator, None)
    addresses: dict[int, int] = {}
    for backend, arrays in held.items():
        with backend.queue(None, [array for _, array in arrays]) as source:
            if source.capturing:
                raise LaunchError(f"{purpose} copies its arrays, which a graph capture forbids. End the capture first.")
            source.wait(everything=True)
            for start, end, members in staging.join_overlapping(arrays):
                data = read(source, start, end - start)
                base = queue.allocate(start % _ALIGNMENT + data.size) + start % _ALIGNMENT
                queue.upload(base, data)
                addresses |= {position: base + array.address - start for position, array in members}
    return addresses
