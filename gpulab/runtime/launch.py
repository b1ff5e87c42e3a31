"""A kernel with a shape, ready to be called."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from gpulab.backends.protocol import Argument, Triple
from gpulab.errors import GpuLabError, LaunchError
from gpulab.runtime import staging
from gpulab.runtime.arguments import check_arguments
from gpulab.runtime.contents import Found
from gpulab.runtime.plan import Plan, decline
from gpulab.runtime.shape import check_shape

if TYPE_CHECKING:
    from gpulab.runtime.kernel import Kernel

_ORDERED_AFTERWARDS = ("cupy", "torch")
"""Libraries whose later work can be made to wait for a launch. For the rest, the launch itself waits."""


class Launch:
    """Made by `kernel[grid, block]`, `kernel.configure` or `kernel.forall`. Call it with the arguments."""

    __slots__ = ("_checks", "_kernel", "_plan", "_stream")

    def __init__(self, kernel: Kernel, plan: Plan, stream: object, checks: bool) -> None:
        self._kernel = kernel
        self._plan = plan
        self._stream = stream
        self._checks = checks

    @property
    def grid(self) -> Triple:
        return self._plan.shape.grid

    @property
    def block(self) -> Triple:
        return self._plan.shape.block

    def __call__(self, *arguments: Any, check: bool | None = None) -> None:
        """Check the arguments and run the kernel.

        With `check=True`, the default unless the cell said `--no-check`, this waits for the kernel and shows
        what it prints. With `check=False` and CuPy or PyTorch arrays, it returns at once.
        """
        if check is None:
            check = self._checks
        if not check and self._plan.repeat(arguments):
            return
        try:
            self._run(arguments, check)
        except GpuLabError as error:
            del arguments
            raise _without_frames(error) from None

    def bind(self, *arguments: Any) -> Callable[..., None]:
        """Return this launch with its arguments fixed. They are checked now; `check=` can still be given."""
        try:
            self._choose(arguments)
        except GpuLabError as error:
            del arguments
            raise _without_frames(error) from None
        return functools.partial(self, *arguments)

    def __repr__(self) -> str:
        return f"<launch of {self._kernel._name}: grid {self.grid}, block {self.block}>"

    def __reduce__(self) -> tuple[Any, ...]:
        from gpulab.runtime.pickling import reduce_launch

        return reduce_launch(self._kernel, self._plan.shape, self._stream)

    def _choose(self, values: Sequence[Any]) -> tuple[Found, list[Argument]]:
        """Pick the kernel, among overloads, that accepts the arguments."""
        candidates = self._kernel._candidates()
        accepted, refusals = [], []
        for found in candidates:
            try:
                accepted.append((found, check_arguments(found.entry.plain_name, found.entry.parameters, values)))
            except LaunchError as error:
                refusals.append(str(error))
        if len(accepted) == 1:
            return accepted[0]
        if accepted:
            names = [found.entry.name for found, _ in accepted]
            raise LaunchError(f"These arguments fit {' and '.join(names)}. Choose one, as in module[{names[0]!r}].")
        opening = [f"No version of {self._kernel._name} takes these arguments."] * (len(candidates) > 1)
        raise LaunchError("\n".join(opening + refusals))

    def _run(self, values: Sequence[Any], check: bool) -> None:
        contents, plan, shape = self._kernel._contents, self._plan, self._plan.shape
        contents.refuse_if_unloaded()
        (built, entry), arguments = self._choose(values)
        if 0 in shape.grid:  # forall(0)
            return
        ready = plan.ready
        if not ready or ready[1] != entry.symbol:
            check_shape(shape, entry)
        residence = contents.residence(built)
        image = residence.images[built]
        if not ready or ready[:2] != (image, entry.symbol):
            ready = image, entry.symbol, image.function(entry.symbol, entry.name)
            ready[2].check(shape)
            plan.ready = ready
        arrays = [argument.array for argument in arguments if argument.array]
        wait = check or any(array.on_host or array.library not in _ORDERED_AFTERWARDS for array in arrays)
        stale = residence.stale_copies(built)
        with residence.backend.queue(self._stream, arrays) as queue:
            if wait and queue.capturing:
                need = "check=False" if check else "CuPy or PyTorch arrays on the device"
                raise LaunchError(f"This launch would wait for the GPU, which a graph capture forbids. Pass {need}.")
            addresses = staging.copy_in(queue, entry.parameters, arguments)
            for copy in stale:
                queue.copy(*copy)
            parameters = [
                addresses.get(i, a.array.address).to_bytes(8, "little") if a.array else a.data
                for i, a in enumerate(arguments)
            ]
            queue.launch(ready[2], shape, parameters, wait)
            if addresses:
                staging.copy_back(queue, entry.name, entry.parameters, arguments, addresses)
        for argument in arguments:
            if argument.array and argument.may_write and not argument.array.protection:
                argument.array.mark_written()
        # Between overloads the choice can hang on a scalar's value, which the fast path does not look at.
        if not (wait or stale) and len(self._kernel._candidates()) == 1:
            with contents.lock:
                if plan.ready is ready:
                    plan.repeat = ready[2].repeater(shape, self._stream, arguments) or decline


def _without_frames(error: GpuLabError) -> GpuLabError:
    """A notebook keeps its last exception, whose frames would keep the user's arrays alive."""
    error.__context__ = None
    return error.with_traceback(None)
