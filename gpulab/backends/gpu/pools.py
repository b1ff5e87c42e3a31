"""What the array libraries' allocators hold on one GPU, and how to make them give it back.

Only libraries that are already loaded are asked, and only about a GPU on which this process has a context.
"""

import contextlib
import ctypes
import os
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from gpulab.backends.gpu import libcuda
from gpulab.backends.telemetry import Usage


class Pool(NamedTuple):
    used: int = 0
    idle: int = 0
    limit: int | None = None


class Pools(NamedTuple):
    """None stands for a library that is not in use."""

    cupy: Pool = Pool()
    torch: Pool | None = None
    jax: Pool | None = None
    plans: int = 0
    """In this thread's CuPy plan cache."""
    plan_bytes: int = 0
    """Their work areas, which are part of what CuPy's pool has in use."""


@contextlib.contextmanager
def _on(ordinal: int) -> Iterator[None]:
    """Leaving `with cupy.cuda.Device(n)` would create a context on the device before, used or not."""
    device = libcuda.ask("cuDeviceGet", ordinal)
    context = libcuda.ask("cuDevicePrimaryCtxRetain", device, kind=ctypes.c_void_p)
    try:
        libcuda.call("cuCtxPushCurrent_v2", ctypes.c_void_p(context))
        try:
            yield
        finally:
            libcuda.load().cuCtxPopCurrent_v2(None)
    finally:
        libcuda.load().cuDevicePrimaryCtxRelease_v2(device)


def _cupy_on(ordinal: int) -> contextlib.AbstractContextManager[None]:
    """A lost context cannot be entered, but the pools of the current device can still be read."""
    cupy = sys.modules["cupy"]
    with contextlib.suppress(cupy.cuda.runtime.CUDARuntimeError):
        if cupy.cuda.runtime.getDevice() == ordinal:
            return contextlib.nullcontext()
    return _on(ordinal)


def _cupy_pools() -> list[Any]:
    """The one that allocates now, if the user has set their own, and then the default."""
    cupy = sys.modules["cupy"]
    default, chosen = cupy.get_default_memory_pool(), getattr(cupy.cuda.get_allocator(), "__self__", None)
    is_pool = isinstance(chosen, (cupy.cuda.MemoryPool, cupy.cuda.MemoryAsyncPool))
    return [chosen, default] if is_pool and chosen is not default else [default]


def _plan_cache() -> Any:
    cupy = sys.modules["cupy"]
    return cupy.fft.config.get_plan_cache()


def torch_cuda() -> Any:
    """`torch.cuda`, if PyTorch is using a GPU."""
    torch = sys.modules.get("torch")
    return torch.cuda if torch and torch.cuda.is_initialized() else None


def jax_has_started() -> bool | None:
    """None if this version does not tell. Asking JAX for its devices would start it, and it would take the GPU."""
    if not sys.modules.get("jax"):
        return False
    started = getattr(sys.modules.get("jax._src.xla_bridge"), "backends_are_initialized", None)
    return bool(started()) if started else None


def _jax_pool(ordinal: int) -> Pool | None:
    for device in sys.modules["jax"].local_devices() if jax_has_started() else ():
        if device.platform == "gpu" and device.local_hardware_id == ordinal and (counts := device.memory_stats()):
            used = counts["bytes_in_use"]
            return Pool(used, max(counts.get("pool_bytes", used) - used, 0))
    return None


def _coming_limit(ordinal: int) -> int | None:
    """What CuPy's pool will start with: bytes, or a percentage of the device."""
    text = os.environ.get("CUPY_GPU_MEMORY_LIMIT", "")
    try:
        if text.endswith("%"):
            return int(float(text[:-1]) / 100 * (libcuda.specification(ordinal).memory or 0)) or None
        return int(text) or None
    except ValueError:
        return None


def read(ordinal: int) -> Pools:
    pools = Pools(torch=Pool() if sys.modules.get("torch") else None)
    if not libcuda.has_context(ordinal):
        return pools._replace(cupy=Pool(limit=_coming_limit(ordinal)))
    if sys.modules.get("cupy"):
        with _cupy_on(ordinal):
            every, cache = _cupy_pools(), _plan_cache()
            used, idle = sum(pool.used_bytes() for pool in every), sum(pool.free_bytes() for pool in every)
            pools = pools._replace(
                cupy=Pool(used, idle, every[0].get_limit() or None),
                plans=cache.get_curr_size(),
                plan_bytes=cache.get_curr_memsize(),
            )
    if torch := torch_cuda():
        used = torch.memory_allocated(ordinal)
        pools = pools._replace(torch=Pool(used, torch.memory_reserved(ordinal) - used))
    return pools._replace(jax=_jax_pool(ordinal))


def driver_usage(ordinal: int) -> Usage:
    """For where NVML does not know. It needs a context."""
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    with _on(ordinal):
        libcuda.call("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
    return Usage(total.value, total.value - free.value, 0, free.value)


def release(ordinal: int) -> None:
    """Plans go first, since their work areas return to the pool."""
    if not libcuda.has_context(ordinal):
        return
    with _on(ordinal):
        if sys.modules.get("cupy"):
            _plan_cache().clear()
            for pool in _cupy_pools():
                pool.free_all_blocks()
        if torch := torch_cuda():
            torch.empty_cache()
