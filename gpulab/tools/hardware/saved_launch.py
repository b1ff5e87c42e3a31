"""A launch written to a folder with all that it reads, and made again from there by another process."""

import contextlib
import ctypes
import pickle
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpulab.backends import selection
from gpulab.backends.arrays import host_bytes
from gpulab.backends.bare_addresses import may_hide_pointers
from gpulab.backends.descriptors import Descriptor, Encoded
from gpulab.backends.gpu import libcuda
from gpulab.backends.protocol import Argument, Backend, Program, Queue
from gpulab.backends.snapshot import read
from gpulab.compiler.build import Build
from gpulab.errors import UnsupportedError
from gpulab.launch_config import PackedArguments, Shape
from gpulab.passes.borrow_variables import SLOT_SUFFIX
from gpulab.ptx.analysis.symbols import SymbolGraph
from gpulab.runtime import staging
from gpulab.runtime.device_module import DeviceModule
from gpulab.runtime.intercept import ReadyLaunch
from gpulab.tools.replay import follows_pointers

_LAUNCH, _MEMORY = "launch.pickle", "memory.bin"
_PIECE = 64 << 20
"""Bytes. The host never holds a whole device array."""
_ALIGNMENT = 512
"""The most that any access or texture asks for."""
_LIMITS = 0, 2  # CU_LIMIT_STACK_SIZE and CU_LIMIT_MALLOC_HEAP_SIZE.
_ELSEWHERE = "means nothing in the process that Nsight Compute starts"


class _SavedSpan(NamedTuple):
    """Memory that arrays cover. Views that overlap share one."""

    size: int
    misalignment: int
    offsets: dict[int, int]
    """Of its arrays, by their indices among the arguments."""


class _SavedLaunch(NamedTuple):
    device: int | None
    limits: dict[int, int]
    builds: list[Build]
    """The kernel's is the last. A template's instance follows the module that it joins."""
    symbol: str
    shape: Shape
    arguments: list[Argument]
    spans: list[_SavedSpan]
    variables: dict[str, bytes]


def save_launch(folder: Path, first: Build, built: Build, loaded: ReadyLaunch) -> list[str]:
    """`built` stands in for the kernel's own build. Return notes on what will differ when it is made again."""
    backend = loaded.device_module.backend
    builds = [built] if loaded.found.build is first else [first, built]
    with backend.queue(loaded.stream, loaded.arrays) as queue:
        queue.wait(everything=True)
        _refuse_foreign_arguments(queue, loaded)
        variables, notes = _read_variables(queue, loaded)
        spans = _save_arrays(folder / _MEMORY, queue, loaded)
        asked = () if backend.is_simulated else _LIMITS
        limits = {limit: _limit(limit) for limit in asked}
    saved = _SavedLaunch(
        selection.specification(backend).ordinal,
        limits,
        [_loadable(each, backend) for each in builds],
        loaded.found.entry.symbol,
        loaded.shape,
        list(map(_without_objects, loaded.arguments)),
        spans,
        variables,
    )
    (folder / _LAUNCH).write_bytes(pickle.dumps(saved))
    return notes


def _limit(which: int) -> int:
    return libcuda.ask("cuCtxGetLimit", which, kind=ctypes.c_size_t)


def is_saved(folder: Path) -> bool:
    return (folder / _LAUNCH).exists()


@contextlib.contextmanager
def repeated_launch(folder: Path) -> Iterator[tuple[Queue, PackedArguments]]:
    """Make the launch once, with no guards. What it wrote can be read until the context ends."""
    saved: _SavedLaunch = pickle.loads((folder / _LAUNCH).read_bytes())
    selection.select("sim" if saved.device is None else saved.device)
    for limit, size in saved.limits.items():
        if size != _limit(limit):  # The driver refuses even the same size for a heap that is in use.
            libcuda.call("cuCtxSetLimit", limit, ctypes.c_size_t(size))
    module = DeviceModule(selection.current(), saved.variables)
    images = [module.image(built) for built in saved.builds]
    function = images[-1].function(saved.symbol, saved.symbol)
    function.check(saved.shape)
    with module.backend.queue() as queue:
        addresses = _load_arrays(folder / _MEMORY, queue, saved.spans)
        call = staging.make_call(saved.arguments, addresses, False, queue)
        queue.launch(function, saved.shape, call, True)
        yield queue, call


def _refuse_foreign_arguments(queue: Queue, loaded: ReadyLaunch) -> None:
    for argument in loaded.arguments:
        if argument.descriptor and isinstance(argument.descriptor.layout, Encoded):
            raise UnsupportedError(
                f"{argument.name} was made by another library, and {_ELSEWHERE}. "
                "Pass gpulab.texture(array) or gpulab.tensor_map(array, box)."
            )
        if argument.is_address and any(argument.data):
            raise UnsupportedError(f"{argument.name} is a bare address, which {_ELSEWHERE}. Pass the array itself.")
        if not argument.array:
            _refuse_addresses(queue, argument.name, np.frombuffer(argument.data, np.uint8))


def _refuse_addresses(queue: Queue, holder: str, data: NDArray[np.uint8]) -> None:
    if any(queue.pointees(data)):
        raise UnsupportedError(
            f"{holder} holds a bare address, which {_ELSEWHERE}. Pass the arrays themselves: "
            "each as an argument, in a tuple for a struct, or in a list for a table of pointers."
        )


def _read_variables(queue: Queue, loaded: ReadyLaunch) -> tuple[dict[str, bytes], list[str]]:
    """Those that the kernel uses. One whose initializer has addresses is left to that initializer."""
    (built, entry), values, notes = loaded.found, {}, []
    used = SymbolGraph(built.program.tree).reachable([entry.symbol]) if built.program.tree else None
    for name, placed in loaded.device_module.variables.items():
        variable = placed.variable
        if used is not None and not {variable.symbol, variable.symbol + SLOT_SUFFIX} & used:
            continue
        if not (variable.targets or variable.holds_function):
            data = read(queue, placed.address, variable.size)
            if follows_pointers(loaded):
                _refuse_addresses(queue, name, data)
            values[name] = data.tobytes()
        elif variable.listed and not variable.const:
            notes.append(f"{name} is initialised with an address, so under Nsight Compute it had its initial value.")
    return values, notes


def _save_arrays(path: Path, queue: Queue, loaded: ReadyLaunch) -> list[_SavedSpan]:
    arguments, follows, spans = loaded.arguments, follows_pointers(loaded), []
    arrays = [(index, argument.array) for index, argument in enumerate(arguments) if argument.array]
    with path.open("wb") as file:
        for on_host in (True, False):
            for start, end, members in staging.join_overlapping([a for a in arrays if a[1].on_host == on_host]):
                suspects = [arguments[i].name for i, _ in members if follows and may_hide_pointers(arguments[i])]
                for at in range(start, end, _PIECE):
                    size = min(_PIECE, end - at)
                    piece = host_bytes(at, size) if on_host else read(queue, at, size)
                    if suspects:
                        _refuse_addresses(queue, suspects[0], piece)
                    file.write(piece.data)
                offsets = {index: array.address - start for index, array in members}
                misalignment = _host_padding(loaded, offsets) if on_host else start % _ALIGNMENT
                spans.append(_SavedSpan(end - start, misalignment, offsets))
    return spans


def _host_padding(loaded: ReadyLaunch, offsets: dict[int, int]) -> int:
    """A launch copies host arrays to the start of an allocation, unless that would misalign one of them."""
    index = max(offsets, key=lambda index: loaded.arguments[index].alignment)
    strictest = loaded.arguments[index]
    assert strictest.array
    return -(offsets[index] + strictest.array.lead) % strictest.alignment


def _load_arrays(path: Path, queue: Queue, spans: list[_SavedSpan]) -> dict[int, int]:
    """Return each array's address, by its index."""
    addresses: dict[int, int] = {}
    with path.open("rb") as file:
        for size, misalignment, offsets in spans:
            start = queue.allocate(misalignment + size) + misalignment
            for done in range(0, size, _PIECE):
                piece = np.frombuffer(file.read(min(_PIECE, size - done)), np.uint8)
                queue.upload(start + done, piece)
                queue.wait()
            addresses |= {index: start + offset for index, offset in offsets.items()}
    return addresses


def _loadable(built: Build, backend: Backend) -> Build:
    """With only what loading it takes."""
    own = built.program
    tree = own.tree if backend.needs_ptx else None
    program = Program(tree, own.cubin, own.arch, own.prints, own.listing, allocates=own.allocates)
    return Build(program, None, (), built.variables, borrowed=built.borrowed)


def _without_objects(argument: Argument) -> Argument:
    """With only what packing it takes. Unpickling the user's objects would import their libraries."""
    array, descriptor = argument.array, argument.descriptor
    return argument._replace(
        value=None,
        convert=bytes,
        array=array and replace(array, owner=None, dtype=None),
        descriptor=descriptor and Descriptor(descriptor.layout, {}, descriptor.stays),
    )
