"""The general path of a launch: it takes any arguments, and explains any refusal."""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any

from gpulab.backends.arrays import ORDERED_AFTERWARDS
from gpulab.backends.bare_addresses import UNKNOWN_MEMORY, holds_address
from gpulab.backends.output import warn_at_caller
from gpulab.backends.protocol import Argument
from gpulab.errors import CompileError, LaunchError
from gpulab.launch_config import Shape
from gpulab.ptx.analysis.symbols import SymbolGraph
from gpulab.runtime import intercept, staging
from gpulab.runtime.arguments import check_arguments
from gpulab.runtime.contents import Contents, Found
from gpulab.runtime.deduction import deduce
from gpulab.runtime.descriptor_arguments import uses_in
from gpulab.runtime.intercept import ReadyLaunch, in_turn
from gpulab.runtime.launch_cache import LaunchCache
from gpulab.runtime.layouts import layout_of
from gpulab.runtime.shape import check_shape
from gpulab.stored import restore

_CLOCKS = {"%clock", "%clock_hi", "%clock64"}


class NamedKernel:
    """What a launch needs of its `Kernel`."""

    def __init__(self, contents: Contents, name: str) -> None:
        self._contents = contents
        self._name = name

    def _candidates(self, values: Sequence[Any] | None = None) -> list[Found]:
        """The `values` of a launch can tell a template's arguments."""
        if not (open_one := self._contents.open_template(self._name)):
            return self._contents.candidates(self._name) or [self._contents.find(self._name)]
        base, declarations, given = open_one
        if values is not None and len(declarations) == 1:
            return self._contents.candidates(deduce(base, declarations[0], given, values))
        short = base.rpartition("::")[2]
        raise LaunchError(
            f'{base} is a template. Give its arguments first: {short}["float, 256"][grid, block](...), '
            f'or module["{base}<float, 256>"].'
        )

    def _deduced_besides(self, tried: Sequence[Found], values: Sequence[Any]) -> list[Found]:
        """A template whose name also stands for kernels that are already compiled."""
        base = self._contents.template(self._name)
        for declaration in self._contents.declarations_of(base) if base else ():
            with contextlib.suppress(LaunchError, CompileError):
                found = self._contents.candidates(deduce(declaration.name, declaration, [], values))
                return [each for each in found if each not in tried]
        return []

    def _only(self) -> Found:
        """This refuses a template that has no arguments yet, and a name that has overloads."""
        self._candidates()
        return self._contents.find(self._name)


class Launcher:
    __slots__ = ("cache", "kernel", "shape", "stream")

    def __init__(self, kernel: NamedKernel, cache: LaunchCache, shape: Shape, stream: object) -> None:
        self.shape = shape
        self.kernel = kernel
        self.cache = cache
        self.stream = stream

    def __reduce__(self) -> tuple[Any, ...]:
        """A bound launch pickles this, and so does Dask when it takes a partial apart to hash it."""
        if self.stream is not None:
            raise LaunchError(
                "A launch with a stream cannot be pickled. Send the kernel, and configure it on the worker."
            )
        return restore, ("restore_launcher", self.kernel, *self.shape)

    def choose(self, values: Sequence[Any]) -> tuple[Found, list[Argument]]:
        """Pick the kernel, among overloads, that accepts the arguments."""
        candidates = self.kernel._candidates(values)
        try:
            return self._choose_among(candidates, values)
        except LaunchError:
            if not (deduced := self.kernel._deduced_besides(candidates, values)):
                raise
        return self._choose_among(deduced, values)

    def _choose_among(self, candidates: Sequence[Found], values: Sequence[Any]) -> tuple[Found, list[Argument]]:
        accepted, refusals = [], []
        for found in candidates:
            try:
                entry, layouts = found.entry, functools.partial(layout_of, self.kernel._contents, found)
                uses = functools.partial(uses_in, found.build, entry.symbol)
                accepted.append((found, check_arguments(entry.plain_name, entry.parameters, values, layouts, uses)))
            except LaunchError as error:
                refusals.append(str(error))
        if len(accepted) == 1:
            return accepted[0]
        if accepted:
            names = [found.entry.name for found, _ in accepted]
            raise LaunchError(f"These arguments fit {' and '.join(names)}. Choose one, as in module[{names[0]!r}].")
        if len(candidates) > 1:
            refusals.insert(0, f"No version of {self.kernel._name} takes these arguments.")
        raise LaunchError("\n".join(refusals))

    def load(self, values: Sequence[Any]) -> ReadyLaunch | None:
        """Check everything, and load the kernel. None if there are no threads to run, as after `forall(0)`."""
        contents, cache, shape = self.kernel._contents, self.cache, self.shape
        contents.refuse_if_unloaded()
        found, arguments = self.choose(values)
        if 0 in shape.grid:
            return None
        built, entry = found
        ready = cache.ready
        if not ready or ready[1] != entry.symbol:
            check_shape(shape, entry)
        device_module = contents.device_module(built)
        image = device_module.images[built]
        if not ready or ready[:2] != (image, entry.symbol):
            ready = image, entry.symbol, image.function(entry.symbol, entry.name)
            ready[2].check(shape)
            cache.ready = ready
        return ReadyLaunch(found, device_module, ready[2], shape, self.stream, arguments)

    def run(self, values: Sequence[Any], check: bool) -> None:
        if not self.cache.launch_as_before(tuple(values), self.shape, check) and (loaded := self.load(values)):
            in_turn(functools.partial(self._launch, loaded, check), loaded)

    def _launch(self, loaded: ReadyLaunch, check: bool) -> None:
        (built, entry), device_module, function, shape, _, arguments = loaded
        arrays = [argument.array for argument in arguments if argument.array]
        in_place = not any(array.on_host or array.library not in ORDERED_AFTERWARDS for array in arrays)
        if bare := list(filter(holds_address, arguments)):
            arrays.append(UNKNOWN_MEMORY)
            certain = (
                each.name for each in bare if any(each.data) and (each.is_address or type(each.value) is not int)
            )
            self.kernel._contents.given_addresses.setdefault(entry.symbol, {}).update(dict.fromkeys(certain))
        wait = check or not in_place
        stale = device_module.stale_copies(built)
        if check:
            self._warn_of_clock(loaded)
        with device_module.backend.queue(self.stream, arrays) as queue:
            if wait and queue.capturing:
                need = "check=False" if check else "CuPy or PyTorch arrays on the device"
                raise LaunchError(f"This launch would wait for the GPU, which a graph capture forbids. Pass {need}.")
            addresses = staging.copy_in(queue, arguments)
            for copy in stale:
                queue.copy(*copy)
            call = staging.make_call(arguments, addresses, check, queue)
            queue.launch(function, shape, call, wait)
            if addresses:
                staging.copy_back(queue, entry.name, arguments, addresses)
        for argument in arguments:
            if argument.array and argument.may_write and not argument.array.protection:
                argument.array.mark_written()
        # Between overloads the choice can hang on a scalar's value, which the fast path does not look at.
        values = [argument.value for argument in arguments if not argument.place]
        if in_place and not stale and len(self.kernel._candidates(values)) == 1:
            with self.kernel._contents.lock:
                if (ready := self.cache.ready) and ready[2] is function and not intercept.turn:
                    if fast := function.fast_path(shape, self.stream, arguments, call):
                        self.cache.add(check, fast)

    def _warn_of_clock(self, loaded: ReadyLaunch) -> None:
        """Once for each kernel."""
        (built, entry), warned = loaded.found, self.kernel._contents.checked_for_clock
        if entry.symbol in warned:
            return
        warned.add(entry.symbol)
        tree, is_simulated = built.program.tree, not loaded.device_module.backend.needs_guards
        may_read = tree and "%clock" in (built.ptx or "") and (is_simulated or entry.symbol in built.program.guards)
        if tree and may_read and _CLOCKS & SymbolGraph(tree).reachable([entry.symbol]):
            counts = "the host's nanoseconds here, and on a GPU " if is_simulated else ""
            warn_at_caller(
                f"{entry.name} reads the clock, which counts {counts}the guards' cycles too. "
                "To time your own code, launch with check=False, or give the cell --no-check.",
                RuntimeWarning,
            )


def restore_launcher(kernel: NamedKernel, *shape: Any) -> Launcher:
    return Launcher(kernel, LaunchCache(kernel._contents), Shape(*shape), None)
