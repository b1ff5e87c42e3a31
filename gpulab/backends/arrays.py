"""One description for arrays of every library. A library is only touched if the user has imported it."""

import functools
import math
import sys
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpulab.backends.output import warn_at_caller
from gpulab.errors import LaunchError

ORDERED_AFTERWARDS = ("cupy", "torch")
"""Libraries whose later work can be made to wait for gpulab's. For the rest, gpulab itself waits."""
_DLPACK_HOST = (1, 3)  # Plain and page-locked host memory.


@dataclass(slots=True)
class ArrayView:
    owner: Any
    library: str
    """`numpy`, `cupy`, `torch`, `jax`, `sim`, or `other` for what only has `__cuda_array_interface__`."""
    address: int
    shape: tuple[int, ...]
    element: str
    """NumPy's name for the type, such as `float32`, also for types that NumPy lacks, such as `bfloat16`."""
    itemsize: int
    dtype: np.dtype[Any] | None
    contiguous: bool
    on_host: bool
    device: int | None = None
    protection: str | None = None
    """Why the array must not be written: `read-only`, `immutable` or `grad`."""
    extent: int | None = None
    """After `as_strided`: the bytes from its lowest element, which `address` then is, to the end of its highest."""
    lead: int = 0
    """And the bytes from the lowest to its element [0, ..., 0]."""

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.itemsize if self.extent is None else self.extent

    @property
    def strides(self) -> tuple[int, ...]:
        """In bytes."""
        if self.contiguous:
            return tuple(self.itemsize * math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape)))
        if self.library == "torch":
            return tuple(step * self.itemsize for step in self.owner.stride())
        return tuple(self.owner.__cuda_array_interface__["strides"] if self.library == "other" else self.owner.strides)

    def as_strided(self) -> "ArrayView":
        """All the memory that lies between its elements too."""
        if self.contiguous or not self.size:
            return replace(self, contiguous=True)
        reaches = [(length - 1) * step for length, step in zip(self.shape, self.strides, strict=True)]
        lead, extent = -sum(reach for reach in reaches if reach < 0), sum(map(abs, reaches)) + self.itemsize
        return replace(self, address=self.address - lead, contiguous=True, extent=extent, lead=lead)

    def mark_written(self) -> None:
        """Tell the library that the contents have changed behind its back."""
        if self.library == "torch" and not self.owner.is_inference():
            sys.modules["torch"].autograd.graph.increment_version(self.owner)
        elif self.library == "jax":
            _refresh_host_copy(self.owner)


def _refresh_host_copy(array: Any) -> None:
    """JAX keeps the last host copy, trusting that arrays never change, and has no public way to drop it."""
    if not hasattr(array, "_npy_value"):
        warn_at_caller(
            "A kernel wrote a JAX array, and this version of JAX may go on showing the host its old contents. "
            "Read it as np.asarray(x.copy()), or upgrade gpulab.",
            RuntimeWarning,
        )
    elif array._npy_value is not None:
        array._npy_value = np.asarray(array.copy())


def host_bytes(address: int, size: int) -> NDArray[np.uint8]:
    """Host memory as an array. The caller keeps its owner alive."""
    if not size:
        return np.empty(0, np.uint8)
    interface = {"data": (address, False), "shape": (size,), "typestr": "|u1", "version": 3}
    return np.asarray(SimpleNamespace(__array_interface__=interface))


@functools.lru_cache(maxsize=256)
def _element(dtype: np.dtype[Any]) -> str:
    return dtype.name  # NumPy computes this in Python, slowly.


def _view(owner: Any, library: str, address: int, contiguous: bool, on_host: bool) -> ArrayView:
    dtype = owner.dtype
    return ArrayView(owner, library, address, owner.shape, _element(dtype), dtype.itemsize, dtype, contiguous, on_host)


def _class(library: str, name: str) -> Any:
    """A library's class, or something that nothing is an instance of if the library is not imported."""
    return getattr(sys.modules.get(library), name, ())


def describe(value: Any) -> ArrayView | None:
    """Describe an array, or return None for anything else."""
    if isinstance(value, int | float | np.generic) or value is None:
        return None
    if isinstance(value, np.ndarray):
        view = _view(value, "numpy", value.ctypes.data, value.flags.c_contiguous, on_host=True)
        view.protection = None if value.flags.writeable else "read-only"
        return view
    if isinstance(value, _class("cupy", "ndarray")):
        view = _view(value, "cupy", value.data.ptr, value.flags.c_contiguous, on_host=False)
        view.device = value.data.device_id
        return view
    if isinstance(value, _class("gpulab.backends.sim.array", "DeviceArray")):
        return _view(value, "sim", value.data.ptr, value.flags.c_contiguous, on_host=False)
    if isinstance(value, _class("torch", "Tensor")):
        return _describe_torch(value)
    if isinstance(value, _class("jax", "Array")):
        return _describe_jax(value)
    if hasattr(value, "__dlpack_device__") and not isinstance(value, type):
        return describe(_from_dlpack(value))
    if isinstance(interface := getattr(value, "__cuda_array_interface__", None), dict):
        return _describe_interface(value, interface)
    return None


def _from_dlpack(value: Any) -> Any:
    try:
        if value.__dlpack_device__()[0] in _DLPACK_HOST:
            return np.from_dlpack(value)
        import cupy

        return cupy.from_dlpack(value)  # CuPy passes its current stream to the producer.
    except (BufferError, ImportError, RuntimeError, TypeError, ValueError) as error:
        raise LaunchError(
            f"this {type(value).__name__} cannot share its memory ({error}). Pass a NumPy copy."
        ) from None


def _describe_torch(tensor: Any) -> ArrayView:
    torch = sys.modules["torch"]
    if tensor.layout is not torch.strided or not (tensor.is_cuda or tensor.is_cpu):
        raise LaunchError(f"a {tensor.layout} tensor on {tensor.device} has no plain memory. Use .to_dense().cuda().")
    if tensor.is_conj() or tensor.is_neg():
        raise LaunchError("this tensor is a lazy view of other values. Pass .resolve_conj().resolve_neg().")
    element = str(tensor.dtype).removeprefix("torch.")
    return ArrayView(
        tensor,
        "torch",
        tensor.data_ptr(),
        tuple(tensor.shape),
        element,
        tensor.element_size(),
        np.dtype(element) if element in np.sctypeDict else None,
        tensor.is_contiguous(),
        tensor.is_cpu,
        tensor.get_device() if tensor.is_cuda else None,
        "grad" if tensor.requires_grad and torch.is_grad_enabled() else None,
    )


def _describe_jax(array: Any) -> ArrayView:
    if isinstance(array, sys.modules["jax"].core.Tracer):
        raise LaunchError("a JAX tracer has no memory. Launch the kernel outside jax.jit.")
    if array.is_deleted():
        raise LaunchError("this JAX array has been deleted or donated. Pass a live one.")
    device, *others = array.devices()
    if others:
        raise LaunchError("this JAX array is spread over several devices. Move it to one with jax.device_put.")
    # JAX does not reveal its stream, so waiting is the one way to be ordered after it.
    address = array.block_until_ready().unsafe_buffer_pointer()
    view = _view(array, "jax", address, contiguous=True, on_host=device.platform == "cpu")
    if view.on_host:
        view.protection = "immutable"
    else:
        view.device = device.local_hardware_id
    return view


def _describe_interface(owner: Any, interface: dict[str, Any]) -> ArrayView:
    typestr = interface["typestr"]
    dtype = np.dtype(interface["descr"] if "V" in typestr and "descr" in interface else typestr)
    shape, strides = tuple(interface["shape"]), interface.get("strides")
    dense = [dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    contiguous = strides is None or all(n == 1 or s == d for n, s, d in zip(shape, strides, dense, strict=True))
    address, read_only = interface["data"]
    view = ArrayView(owner, "other", address, shape, _element(dtype), dtype.itemsize, dtype, contiguous, False)
    view.protection = "read-only" if read_only else None
    return view


def make_contiguous(value: Any) -> Any:
    """The array in C order and native byte order, copied by its own library if it must be."""
    if isinstance(value, _class("torch", "Tensor")):
        return value.detach().resolve_conj().resolve_neg().contiguous()
    view = describe(value)
    if view is None or view.library == "numpy":
        array = np.asarray(value if view is None else view.owner)
        return np.asarray(array, array.dtype.newbyteorder("="), order="C")
    if view.contiguous:
        return view.owner
    if view.library == "sim":
        return view.owner.copy()
    import cupy

    return cupy.ascontiguousarray(cupy.asarray(view.owner))
