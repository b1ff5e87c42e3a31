"""One GPU's primary context, which CuPy, PyTorch and JAX share, and what is pending in it."""

import contextlib
import threading
from collections.abc import Iterator

import cupy

from gpulab.backends.fault_report import USUAL_PLACE
from gpulab.backends.gpu import driver, heap, watchdog
from gpulab.backends.gpu.driver import DriverError, call, cuda, explain
from gpulab.backends.gpu.graphs import GraphHolds
from gpulab.backends.gpu.textures import Textures
from gpulab.backends.gpu.waiting import StreamWaiter
from gpulab.errors import BackendError, LaunchError, OutOfMemory
from gpulab.fault_messages import NEAR_NULL

FAILURES = (DriverError, cupy.cuda.driver.CUDADriverError, cupy.cuda.runtime.CUDARuntimeError)
LOST = "The GPU context was lost earlier, so nothing more can run on it in this process."
_RESTART = "Restart the Python kernel to use the GPU again. Host arrays and compiling still work."
_FINDING = (
    "To find the fault, launch with check=True, or call kernel[grid, block].sanitize(...), which works now. "
    "For what kernel.unchecked lists, and for other libraries' kernels, run under compute-sanitizer."
)


class Context:
    def __init__(self, ordinal: int) -> None:
        self.ordinal = ordinal
        self.usable = True
        self.last_kernel: str | None = None
        self.retired: list[int] = []
        """The handles of modules that wait to be unloaded."""
        self.graphs = GraphHolds()
        self.textures = Textures()
        self.waiter = StreamWaiter()
        self._lock = threading.Lock()
        try:
            self._handle = call(cuda.cuDeviceGet, ordinal)
            self._context = call(cuda.cuDevicePrimaryCtxRetain, self._handle)
        except DriverError as error:
            raise BackendError(
                f"Cannot open GPU {ordinal} ({explain(error.status)}). See with nvidia-smi what else is using it."
            ) from None
        self.arch = f"sm_{self.attribute('COMPUTE_CAPABILITY_MAJOR')}{self.attribute('COMPUTE_CAPABILITY_MINOR')}"
        self.description = call(cuda.cuDeviceGetName, 256, self._handle).split(b"\0")[0].decode()
        self.uses_any_host_memory = self.has_unlisted_memory = bool(self.attribute("PAGEABLE_MEMORY_ACCESS"))
        """Kernels can use memory that the driver does not list: any of the host's, or blocks from their `malloc`."""
        self.lowest_address = NEAR_NULL if self.has_unlisted_memory else 1 << 32
        """Below this, a pointer of unknown origin is taken to be null. Only host memory can lie under 4 GiB."""
        self.heap: tuple[int, int] | None = None
        """A range that holds the blocks from `malloc`, once that has been found."""
        self.time_limit = watchdog.time_limit(bool(self.attribute("KERNEL_EXEC_TIMEOUT")))

    def attribute(self, name: str) -> int:
        attribute = getattr(cuda.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(call(cuda.cuDeviceGetAttribute, attribute, self._handle))

    def make_current(self) -> None:
        call(cuda.cuCtxSetCurrent, self._context)

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        """Work in this device's context from any thread, with CUDA's failures as gpulab's errors."""
        if not self.usable:
            raise BackendError(LOST)
        before = None
        try:
            before = call(cuda.cuCtxGetCurrent)
            if int(before) != int(self._context):
                self.make_current()
            yield
        except cupy.cuda.memory.OutOfMemoryError as error:
            message = f"{self.description}: {error} Delete arrays that you no longer need."
            raise OutOfMemory(message, getattr(error, "_size", None)) from None
        except FAILURES as error:
            raise self.translate(error.status) from None
        finally:
            if before is not None and int(before) not in (0, int(self._context)):
                cuda.cuCtxSetCurrent(before)

    def translate(self, status: int) -> BackendError | LaunchError:
        if status in driver.FATAL:
            self.usable = False
            suspect = f"The last kernel that gpulab launched was {self.last_kernel}."
            finding = watchdog.ADVICE if status == driver.TIMEOUT else _FINDING
            return BackendError(
                f"The GPU context is lost: a kernel {driver.FATAL[status]} ({explain(status).partition(':')[0]}). "
                f"{suspect if self.last_kernel else 'gpulab had launched none.'}\n{_RESTART}\n{finding}"
            )
        if status in driver.CAPTURE_ERRORS:
            return LaunchError(f"A graph capture is in the way ({explain(status)}). End the capture first.")
        if status == driver.OUT_OF_MEMORY:
            return OutOfMemory(
                f"{self.description} is out of memory. Delete arrays that you no longer need, "
                "then call cupy.get_default_memory_pool().free_all_blocks()."
            )
        return BackendError(f"The driver refused a call on {self.description} ({explain(status)}).")

    def owns(self, address: int) -> bool:
        if not self.usable:  # The driver no longer answers. This is where it places memory.
            return 1 << 44 <= address < 1 << 48
        with self.active():
            return self.allocation_at(address) is not None

    def mapped_around(self, address: int) -> tuple[int, int]:
        """The start and the size of the memory at an address. The size is 0 if a kernel would fault there."""
        status, start, size = cuda.cuMemGetAddressRange(address)
        if not status:
            return int(start), int(size)
        start, size = heap.EVERYWHERE if self.uses_any_host_memory else self.heap or USUAL_PLACE
        return (start, size) if 0 <= address - start < size else (0, 0)

    def find_heap(self, is_certain: bool = False) -> None:
        """Only if it is in use, or `is_certain` to be, since its size cannot be changed afterwards."""
        if not (self.heap or self.uses_any_host_memory) and (is_certain or heap.is_in_use()):
            self.heap = heap.locate()

    def allocation_at(self, address: int) -> tuple[int, int] | None:
        """The start and the size of the memory around an address. Mappings in one reserved range count as one."""
        status, start, size = cuda.cuMemGetAddressRange(address)
        if status:
            return None
        kinds = cuda.CUpointer_attribute
        wanted = [kinds.CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, kinds.CU_POINTER_ATTRIBUTE_RANGE_SIZE]
        status, reserved = cuda.cuPointerGetAttributes(len(wanted), wanted, address)
        if not status and int(reserved[0]) <= int(start) and int(reserved[1]) > size:
            start, size = reserved
        return int(start), int(size)

    def stack_of(self, least: int) -> int:
        limit = cuda.CUlimit.CU_LIMIT_STACK_SIZE
        if call(cuda.cuCtxGetLimit, limit) < least:
            call(cuda.cuCtxSetLimit, limit, least)
        return int(call(cuda.cuCtxGetLimit, limit))
