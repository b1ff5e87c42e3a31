"""A launch on the simulator that leaves no trace, whichever back end is current."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gpulab.backends import selection
from gpulab.backends.arrays import ArrayView
from gpulab.backends.protocol import Argument, Backend, Queue, Shape
from gpulab.errors import LaunchError, UnsupportedError
from gpulab.runtime import staging
from gpulab.runtime.build import Build
from gpulab.runtime.contents import Contents, Found
from gpulab.runtime.findings import Findings
from gpulab.runtime.residence import Residence
from gpulab.runtime.shape import check_shape

_ALIGNMENT = 256  # What a GPU's allocator guarantees.


def sanitize(contents: Contents, kernel: Found, shape: Shape, arguments: Sequence[Argument]) -> Findings:
    (built, entry), simulator = kernel, selection.simulator()
    contents.refuse_if_unloaded()
    if 0 in shape.grid:  # forall(0)
        return Findings([], entry.name, simulator.name)
    check_shape(shape, entry)
    residence, notes = _stand_in(contents, built, simulator)
    function = residence.images[built].function(entry.symbol, entry.name)
    function.check(shape)
    with simulator.queue() as queue:
        addresses = staging.copy_in(queue, entry.parameters, arguments) | _copy_over(simulator, queue, arguments)
        for copy in residence.stale_copies(built):
            queue.copy(*copy)
        call = staging.make_call(entry.parameters, arguments, addresses, checked=True)
        findings, fault, stray = queue.rehearse(function, shape, call)
    if fault and stray and selection.is_on_gpu(stray):
        line = next(iter(fault.lines), None)
        raise UnsupportedError(
            f"{entry.name} uses the GPU address {stray:#x}{f', at line {line}' if line else ''}. "
            "sanitize copies the arrays among the arguments to the simulator, and cannot follow a GPU address that is "
            "held in an integer, an array, a struct or a variable. This is not a bug in the kernel. "
            'Pass the array itself, or call gpulab.use("sim") and make the arrays with gpulab.to_device.',
            line,
        )
    if fault:
        findings.append(fault)
        notes.append("A fault ends the run, so sanitize again once it is fixed.")
    return Findings(findings, entry.name, simulator.name, notes)


def _stand_in(contents: Contents, built: Build, simulator: Backend) -> tuple[Residence, list[str]]:
    """The module on the simulator, with the values that its variables have now, and notes on any that lack them."""
    current = contents.loaded()
    if current and current.backend is simulator:
        return contents.residence(built), []
    residence = Residence(simulator, contents.values)
    residence.image(contents.first)
    residence.image(built)
    if current is None:
        return residence, []
    if not current.backend.usable:
        return residence, ["The GPU context is lost, so variables had their initial values."] * bool(residence.homes)
    with contents.lock:
        skipped = residence.take_values(current)
    return residence, [f"{name} points to code or text on the GPU, so it had its initial value." for name in skipped]


def _copy_over(simulator: Backend, queue: Queue, arguments: Sequence[Argument]) -> dict[int, int]:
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
                raise LaunchError("sanitize copies its arrays, which a graph capture forbids. End the capture first.")
            source.wait(everything=True)
            for start, end, members in staging.join_overlapping(arrays):
                data = np.empty(end - start, np.uint8)
                source.download(start, data)
                source.wait()
                base = queue.allocate(start % _ALIGNMENT + data.size) + start % _ALIGNMENT
                queue.upload(base, data)
                addresses |= {position: base + array.address - start for position, array in members}
    return addresses
