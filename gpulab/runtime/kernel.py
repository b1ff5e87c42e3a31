"""A kernel: what it takes, what it uses, and the ways to give it a shape."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, NoReturn, overload

from gpulab.compiler.signature import show_signature
from gpulab.display.report import Report, Reported
from gpulab.errors import LaunchError, trims_frames
from gpulab.launch_config import GRID_LIMITS, Shape, Triple
from gpulab.runtime import summary
from gpulab.runtime.contents import Found
from gpulab.runtime.dynamo import DYNAMO, breaks_graph, is_tracing, modules, untraced
from gpulab.runtime.last_shapes import last_shapes
from gpulab.runtime.launch import Launch, launch, launch_of
from gpulab.runtime.launch_cache import LaunchCache
from gpulab.runtime.launcher import Launcher, NamedKernel
from gpulab.runtime.no_shape import OnlyOnLaunch, needs_shape
from gpulab.runtime.shape import Dimensions, check_shape, dimensions, make_shape

if TYPE_CHECKING:
    from gpulab.runtime.module import Module
    from gpulab.tools.inspect import Inspection
    from gpulab.tools.occupancy import Occupancy

_BY_ADDRESS = (
    "{} was given as an address, so it is checked against its whole allocation, which may hold other arrays. "
    "Pass the array, or gpulab.strided(view)."
)
_MOST_CACHES = 256
_MOST_BLOCKS, _MOST_ROWS, _ = GRID_LIMITS
_new_tuple = tuple.__new__
"""A named tuple's own constructor is written in Python."""


def _keep(known: dict[object, Any], key: object, value: object) -> None:
    if len(known) >= _MOST_CACHES:
        known.clear()
    known[key] = value


def _stream_key(stream: Any) -> object:
    """PyTorch makes a new object each time that it is asked for the current stream."""
    if (handle := getattr(stream, "cuda_stream", None)) is None and (handle := getattr(stream, "ptr", None)) is None:
        if isinstance(stream, int | float | str):
            raise LaunchError(f"stream must be a CuPy or PyTorch stream, such as cupy.cuda.Stream(), not {stream!r}.")
        protocol = None if isinstance(stream, type) else getattr(stream, "__cuda_stream__", None)
        handle = (protocol() if callable(protocol) else protocol) or object()
    return type(stream), handle


def _is_plain(value: object) -> bool:
    """Made of ints alone. As keys, 4.0 and True would find the caches for 4 and 1."""
    return type(value) is int or (type(value) is tuple and set(map(type, value)) == {int})


def _plain_grid(grid: Any) -> Triple | None:
    """None unless it is a tuple of ints that every GPU allows."""
    if type(grid) is tuple and len(grid) <= 3 and _is_plain(grid):
        x, y, z = (*grid, 1, 1)[:3]
        if 0 < x <= _MOST_BLOCKS and 0 < y <= _MOST_ROWS and 0 < z <= _MOST_ROWS:
            return x, y, z
    return None


class Kernel(NamedKernel, Reported):
    """Made by `module[name]`. Launch it with `kernel[grid, block](*arguments)`.

    The name of an overloaded kernel stands for all its versions, and the arguments pick one. The name of a
    template takes its arguments as a string, `reduce["float, 256"]`, or as many as the arrays do not tell.
    """

    def __init__(self, module: Module, name: str) -> None:
        super().__init__(module._contents, name)
        self._module = module

    @property
    def signature(self) -> str:
        """The name and parameters, as in `saxpy(float a, const float* x, float* y, int n)`."""
        entries = [found.entry for found in self._candidates()]
        return "\n".join(show_signature(entry.plain_name, entry.parameters) for entry in entries)

    @property
    def registers(self) -> int | None:
        """Registers a thread, or None where NVIDIA's assembler is not installed or clang compiled it."""
        return self._only().entry.registers

    @property
    def spill_bytes(self) -> int | None:
        """Bytes of registers spilled to local memory, or None for a cubin, which does not record them."""
        return self._only().entry.spill_bytes

    @property
    def unchecked(self) -> tuple[str, ...]:
        """What gpulab cannot check in this kernel on the current back end, with the reasons."""
        reasons: list[str] = []
        for built, entry in self._candidates():
            refusal = built.program.pending and built.program.pending.wait().refusals.get(entry.symbol)
            reasons += [*entry.unchecked, refusal] if refusal else entry.unchecked
            reasons += map(_BY_ADDRESS.format, self._contents.given_addresses.get(entry.symbol, ()))
        return tuple(dict.fromkeys(reasons))

    @property
    def raw(self) -> Any:
        """The same loaded kernel as a `cupy.RawKernel`, which checks nothing."""
        built, entry = self._only()
        return self._contents.device_module(built).images[built].function(entry.symbol, entry.name).raw()

    def occupancy(self, block: Dimensions, shared: int = 0) -> Occupancy:
        """How many blocks of this size fit on one multiprocessor, and what limits that. `shared` is in bytes."""
        from gpulab.tools.occupancy import occupancy_of

        return occupancy_of(self, block, shared)

    def configure(
        self,
        grid: Dimensions,
        block: Dimensions,
        shared: int = 0,
        stream: object = None,
        cluster: Dimensions | None = None,
        cooperative: bool = False,
    ) -> Launch:
        """Give the kernel a shape. `shared` is in bytes; `stream` is a CuPy or PyTorch stream."""
        if cluster is None and cooperative is False and type(shared) is int:
            return self._remembered(grid, block, shared, stream)
        return self._launch(make_shape(grid, block, shared, cluster, cooperative), stream)

    def forall(self, n: Dimensions, block: Dimensions = 256) -> Launch:
        """Enough blocks for `n` threads. With none to run, the launch only checks its arguments."""
        if type(n) is type(block) is int and 0 < n <= _MOST_BLOCKS and block > 0:
            return self._remembered(-(-n // block), block)
        counts, shape = dimensions(n, "n"), make_shape(1, block, 0, None, False)
        if min(counts) < 0:
            raise LaunchError(f"n is {n}. It is a number of threads, 0 or more.")
        x, y, z = (-(-count // size) for count, size in zip(counts, shape.block, strict=True))
        return self.configure((x, y, z), block) if x * y * z else self._launch(shape._replace(grid=(x, y, z)), None)

    @overload
    def __getitem__(self, key: str) -> Kernel: ...
    @overload
    def __getitem__(self, key: tuple[Dimensions, Dimensions]) -> Launch: ...
    def __getitem__(self, key: Any) -> Launch | Kernel:
        if isinstance(key, tuple) and len(key) == 2:
            return self._remembered(key[0], key[1])
        if isinstance(key, str) and self._is_template():
            return self._module[f"{self._name}<{key}>"]
        raise LaunchError(
            f"Write {self._name}[grid, block], each an integer or a tuple. "
            "For shared memory or a stream, use configure(grid, block, shared=..., stream=...)."
        )

    def _remembered(self, grid: Any, block: Any, shared: int = 0, stream: object = None) -> Launch:
        """Check a block once, though it is written out for every launch of a loop, and perhaps with another grid."""
        if DYNAMO in modules and is_tracing():
            made: Launch = untraced(self._remembered)(grid, block, shared, stream)
            return made
        if type(grid) is int and 0 < grid <= _MOST_BLOCKS:
            triple: Triple | None = grid, 1, 1
        else:
            triple = _plain_grid(grid)
        if not (triple and (type(block) is int or _is_plain(block))):
            return self._launch(make_shape(grid, block, shared, None, False), stream)
        key = self._name, block, shared, None if stream is None else _stream_key(stream)
        if known := self._contents.for_any_grid.get(key):
            shape = _new_tuple(Shape, (triple, known[1], shared, None, False))
            if shared:
                self._last_shapes[self._name] = shape
            return Launch(launch, Launcher(self, known[0], shape, stream))
        made = self._launch(make_shape(grid, block, shared, None, False), stream)
        if not self._depends_on_grid(made._launcher.shape):
            _keep(self._contents.for_any_grid, key, (made._launcher.cache, made.block))
        return made

    @functools.cached_property
    def _last_shapes(self) -> dict[str, Shape]:
        return last_shapes(self._contents)

    @breaks_graph
    def _is_template(self) -> bool:
        return bool(self._contents.template(self._name))

    def _settled(self) -> list[Found]:
        """Empty for a template, whose instance a launch chooses."""
        return [] if self._contents.open_template(self._name) else self._candidates()

    def _depends_on_grid(self, shape: Shape) -> bool:
        """Whether one grid can be refused and another not."""
        if shape.cluster or shape.cooperative or 0 in shape.grid:
            return True
        settled = self._settled()
        if not settled:
            return any("__cluster_dims__" in text for text in self._contents.source.includes.texts)
        return any(each.entry.required_cluster for each in settled)

    @breaks_graph
    def _launch(self, shape: Shape, stream: object) -> Launch:
        handle = None if stream is None else _stream_key(stream)
        key = self._name, shape if self._depends_on_grid(shape) else shape[1:], handle
        if not (cache := self._contents.launch_caches.get(key)):
            if len(candidates := self._settled()) == 1:
                check_shape(shape, candidates[0].entry)
            _keep(self._contents.launch_caches, key, cache := LaunchCache(self._contents))
        self._last_shapes[self._name] = shape
        return launch_of(Launcher(self, cache, shape, stream))

    @trims_frames
    def inspect(self) -> Inspection:
        """The source, the PTX and the machine code side by side, with what the kernel uses. It needs no GPU."""
        from gpulab.tools.inspect import inspect

        return inspect(self)

    def __call__(self, *arguments: object, **keywords: object) -> NoReturn:
        del arguments, keywords
        raise LaunchError(needs_shape(self._name))

    def __lshift__(self, _: object) -> NoReturn:
        """`kernel<<4, 256>>(x)` is valid Python."""
        raise LaunchError(needs_shape(self._name))

    if not TYPE_CHECKING:
        bind, profile, sanitize, time, timeline, trace = (OnlyOnLaunch() for _ in range(6))

    def __dir__(self) -> list[str]:
        return [name for name in super().__dir__() if not isinstance(vars(Kernel).get(name), OnlyOnLaunch)]

    def _report(self) -> Report:
        return summary.kernel_report(self._contents, self._name)

    def __reduce__(self) -> tuple[Any, ...]:
        from gpulab.runtime.pickling import restore_kernel

        return restore_kernel, (self._module, self._name)
