"""What the runtime asks of a back end. It never asks which one it has."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpulab.backends.arrays import ArrayView
from gpulab.backends.descriptors import Descriptor, Encoded
from gpulab.backends.strided import StridedView
from gpulab.launch_config import PackedArguments, Shape
from gpulab.ptx.checked_abi import GuardedKernel
from gpulab.ptx.tree import Tree
from gpulab.text import Listing

FastPath: TypeAlias = Callable[[tuple[Any, ...], Shape], bool]
"""Launches and returns True, or declines and returns False having done nothing. The shape may have another grid."""


class GuardedModule(NamedTuple):
    """A second cubin, with the guarded copies."""

    cubin: bytes | None
    kernels: Mapping[str, GuardedKernel]
    refusals: Mapping[str, str]
    """For a kernel whose copy the assembler refused, a sentence that says so."""


class PendingGuards(Protocol):
    def is_ready(self) -> bool: ...

    def wait(self) -> GuardedModule: ...


class Program(NamedTuple):
    """One module in every form that exists of it."""

    tree: Tree | None
    cubin: bytes | None
    arch: str
    prints: bool
    listing: Listing | None = None
    """None for machine code."""
    unreadable_line: int | None = None
    """Where the parser gave up on the user's PTX, leaving no tree."""
    allocates: bool = False
    """It calls `malloc`."""
    guards: Mapping[str, GuardedKernel] = {}
    """By a kernel's symbol, its guarded copy in the cubin."""
    guard_text: str = ""
    """The PTX of those copies."""
    pending: PendingGuards | None = None
    """With this, the copies are not in the cubin, and may still be being assembled."""


class MemberKey(NamedTuple):
    """From a tuple, a dict or a ctypes struct to one of its values."""

    key: int | str
    is_attribute: bool = False

    def take(self, holder: Any) -> Any:
        return getattr(holder, str(self.key)) if self.is_attribute else holder[self.key]


class MemberPlace(NamedTuple):
    """Where a member lies in the argument that holds it, and how Python gives it there."""

    holder: int
    """Its index among the arguments."""
    offset: int
    step: MemberKey


class Argument(NamedTuple):
    """An argument that has passed its checks. A launch's list has their members after them, each after its holder."""

    name: str
    value: Any
    convert: Callable[[Any], bytes]
    """Checks and packs another value that is not an array, for the same parameter."""
    data: bytes = b""
    format: str | None = None
    """A `struct` code that checks and packs any value of this one's type as `convert` would."""
    array: ArrayView | None = None
    alignment: int = 1
    may_write: bool = False
    place: MemberPlace | None = None
    """Of a member."""
    has_members: bool = False
    """A struct, whose `data` is zeros for them to fill; or a list of pointers, whose `array` is."""
    is_address: bool = False
    """It is an integer that is given for a pointer."""
    descriptor: Descriptor | None = None
    """Of a texture or a tensor map. The kernel gets that, and not the address of the `array` behind it."""

    @property
    def given_array(self) -> Any:
        """The object that was passed, without `gpulab.strided` or `gpulab.tensor_map`."""
        if self.descriptor and self.descriptor.convert:
            return self.value._array
        return self.value.view if isinstance(self.value, StridedView) else self.value


def origin_of(arguments: Sequence[Argument], index: int) -> tuple[int, int | None]:
    """A position and an offset, as `Bounds` has them."""
    offset: int | None = None
    while place := arguments[index].place:
        index = place.holder
        offset = -1 if offset == -1 or arguments[index].array else (offset or 0) + place.offset
    return index, offset


class LoadedKernel(Protocol):
    def check(self, shape: Shape) -> None:
        """Raise a LaunchError if the device cannot run this shape; otherwise get ready to."""

    def fast_path(
        self, shape: Shape, stream: object, arguments: Sequence[Argument], call: PackedArguments
    ) -> FastPath | None:
        """A fast way to make this call again with arguments of the same kinds, if there is one."""

    def raw(self) -> Any: ...


class Image(Protocol):
    """A loaded module. It is unloaded some time after the last reference to it goes."""

    def function(self, symbol: str, name: str) -> LoadedKernel: ...

    def obstacle(self, symbol: str) -> str | None:
        """Why a kernel cannot run here, if that is quick to find out."""

    def address(self, symbol: str) -> int: ...


class Queue(Protocol):
    """Work in order on one stream."""

    capturing: bool

    def allocate(self, size: int) -> int:
        """Device memory, never at address 0. It lasts until the queue closes, by when the caller has waited."""

    def upload(self, address: int, data: NDArray[np.uint8]) -> None: ...

    def download(self, address: int, data: NDArray[np.uint8]) -> None: ...

    def copy(self, destination: int, source: int, size: int) -> None: ...

    def encode(self, descriptor: Descriptor, address: int) -> Encoded:
        """Make a texture or a tensor map ready for this queue's launch, over the array at this device address."""

    def launch(self, function: Any, shape: Shape, call: PackedArguments, wait: bool) -> None:
        """With `wait`, return when the kernel has ended and what it printed is on `sys.stdout`.

        A checked call raises `KernelFault`. Stop raises `KeyboardInterrupt`, and ends the kernel if it can.
        """

    def wait(self, everything: bool = False) -> None:
        """Wait for this queue, or for every stream."""

    def pointees(self, data: NDArray[np.uint8]) -> Iterable[tuple[int, int]]:
        """The start and the size of the device's allocations that some data may point into."""


class Stopwatch(Protocol):
    """Times one callable, again and again."""

    includes_host: bool
    """The callable waits for the device, so the host's time between its parts cannot be left out."""

    def cover(self, queue: Any, prints: bool) -> None:
        """The callable launches on this queue's stream too. What it `prints` there is dropped."""

    def measure(self, work: Callable[[], object]) -> float:
        """The seconds that the device took for what `work` gave it, or NaN if this try has failed.

        The first call is only good as a warm-up.
        """


class Backend(Protocol):
    name: str
    description: str
    arch: str
    usable: bool
    """False once the context is lost."""
    needs_ptx: bool
    """It cannot run machine code."""
    needs_guards: bool
    """It does not check a kernel's accesses itself."""
    is_simulated: bool
    """Its time says nothing about a GPU's."""

    def make_current(self) -> None:
        """Have the array libraries allocate here."""

    def check_runs(self, program: Program) -> None:
        """Raise the reason, if this program cannot be loaded here."""

    def load(self, program: Program, needs: Sequence[Image] = ()) -> Image:
        """The new image keeps those that it `needs` loaded."""

    def release_unused(self) -> None:
        """Unload the images that nothing refers to any more."""

    def queue(self, stream: object = None, arrays: Sequence[ArrayView] = ()) -> AbstractContextManager[Queue]:
        """A queue that runs after whatever is still writing `arrays`."""

    def stopwatch(self, cold: bool) -> Stopwatch:
        """With `cold`, each measurement starts with none of its data in the cache."""

    def wrap(self, address: int, shape: tuple[int, ...], dtype: np.dtype[Any], owner: object) -> Any:
        """A device array over memory that `owner` keeps alive."""

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any: ...
