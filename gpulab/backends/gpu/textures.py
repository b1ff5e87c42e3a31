"""Texture objects on one GPU: over an array where it lies, or over a copy that each launch renews."""

import contextlib
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from gpulab.backends.descriptors import Descriptor, Encoded, TextureLayout
from gpulab.backends.gpu.driver import call, cuda

_FORMATS = {
    "float32": "FLOAT", "float16": "HALF", "int32": "SIGNED_INT32", "uint32": "UNSIGNED_INT32",
    "int16": "SIGNED_INT16", "uint16": "UNSIGNED_INT16", "int8": "SIGNED_INT8", "uint8": "UNSIGNED_INT8",
}  # fmt: skip
# What the hardware asks of memory that it reads in place.
_ALIGNMENT, _PITCH_ALIGNMENT, _MOST_PITCHED_ROWS, _LONGEST_PITCH = 512, 32, 65000, (1 << 21) - 32


@dataclass(eq=False)
class _Handles:
    """What the driver has made for one texture."""

    texture: Any = None
    array: Any = None
    memory: Any = None
    events: dict[int, Any] = field(default_factory=dict)
    """By stream: the end of the last launch there."""

    def is_idle(self) -> bool:
        return not any(cuda.cuEventQuery(event)[0] for event in self.events.values())

    def destroy(self) -> None:
        for event in self.events.values():
            cuda.cuEventDestroy(event)
        if self.texture is not None:
            cuda.cuTexObjectDestroy(self.texture)
        if self.array is not None:
            cuda.cuArrayDestroy(self.array)
        if self.memory is not None:
            cuda.cuMemFree(self.memory)


class DriverTexture:
    def __init__(self, layout: TextureLayout, in_place_at: int | None, retired: list[_Handles]) -> None:
        self.layout, self.in_place_at, self.handles = layout, in_place_at, _Handles()
        # Freeing can wait for the GPU, which would spoil a graph capture, so a finalizer only puts it on a list.
        weakref.finalize(self, retired.append, self.handles)
        with _despite_capture():
            self.handles.texture = call(cuda.cuTexObjectCreate, self._resource(), _sampling(layout), None)

    def _resource(self) -> Any:
        layout, resource, kinds = self.layout, cuda.CUDA_RESOURCE_DESC(), cuda.CUresourcetype
        texel_format = getattr(cuda.CUarray_format, f"CU_AD_FORMAT_{_FORMATS[layout.element]}")
        width, height, depth = (*reversed(layout.shape), 0, 0)[:3]
        if layout.is_linear_memory:
            if not self.in_place_at:
                self.handles.memory = call(cuda.cuMemAlloc, layout.size)
            resource.resType, linear = kinds.CU_RESOURCE_TYPE_LINEAR, resource.res.linear
            linear.devPtr, linear.sizeInBytes = self.in_place_at or int(self.handles.memory), layout.size
            linear.format, linear.numChannels = texel_format, layout.channels
        elif self.in_place_at:
            resource.resType, pitched = kinds.CU_RESOURCE_TYPE_PITCH2D, resource.res.pitch2D
            pitched.devPtr, pitched.format, pitched.numChannels = self.in_place_at, texel_format, layout.channels
            pitched.width, pitched.height, pitched.pitchInBytes = width, height, layout.row_bytes
        else:
            wanted = cuda.CUDA_ARRAY3D_DESCRIPTOR()
            wanted.Width, wanted.Height, wanted.Depth = width, height, depth
            wanted.Format, wanted.NumChannels = texel_format, layout.channels
            self.handles.array = call(cuda.cuArray3DCreate, wanted)
            resource.resType, resource.res.array.hArray = kinds.CU_RESOURCE_TYPE_ARRAY, self.handles.array
        return resource

    def renew(self, address: int, stream: int) -> None:
        layout, handles = self.layout, self.handles
        if handles.memory is not None:
            call(cuda.cuMemcpyAsync, handles.memory, address, layout.size, stream)
        elif handles.array is not None:
            copy, (depth, height) = cuda.CUDA_MEMCPY3D(), (1, 1, *layout.shape[:-1])[-2:]
            copy.srcMemoryType, copy.srcDevice = cuda.CUmemorytype.CU_MEMORYTYPE_DEVICE, address
            copy.srcPitch, copy.srcHeight = layout.row_bytes, height
            copy.dstMemoryType, copy.dstArray = cuda.CUmemorytype.CU_MEMORYTYPE_ARRAY, handles.array
            copy.WidthInBytes, copy.Height, copy.Depth = layout.row_bytes, height, depth
            call(cuda.cuMemcpy3DAsync, copy, stream)

    def mark_use(self, stream: int) -> None:
        """It must outlast the work that is now on this stream."""
        if stream not in self.handles.events:
            self.handles.events[stream] = call(cuda.cuEventCreate, cuda.CUevent_flags.CU_EVENT_DISABLE_TIMING)
        call(cuda.cuEventRecord, self.handles.events[stream], stream)


class Textures:
    def __init__(self) -> None:
        self.retired: list[_Handles] = []

    def encode(self, descriptor: Descriptor, layout: TextureLayout, address: int, stream: int) -> Encoded:
        in_place_at = address if descriptor.stays and _can_read_in_place(layout, address) else None
        made: DriverTexture | None = descriptor.kept.get((self, layout))
        if not made or made.in_place_at != in_place_at:
            made = descriptor.kept[self, layout] = DriverTexture(layout, in_place_at, self.retired)
        made.renew(address, stream)
        return Encoded(int(made.handles.texture).to_bytes(8, "little"), made)

    def release_unused(self) -> None:
        with _despite_capture(), contextlib.suppress(IndexError):  # Another thread may take the last one.
            for _ in range(len(self.retired)):
                if (handles := self.retired.pop(0)).is_idle():
                    handles.destroy()
                else:
                    self.retired.append(handles)


def _can_read_in_place(layout: TextureLayout, address: int) -> bool:
    has_good_rows = not layout.row_bytes % _PITCH_ALIGNMENT and layout.row_bytes <= _LONGEST_PITCH
    is_pitched = len(layout.shape) == 2 and has_good_rows and layout.shape[0] <= _MOST_PITCHED_ROWS
    return not address % _ALIGNMENT and (layout.is_linear_memory or is_pitched)


def _sampling(layout: TextureLayout) -> Any:
    sampling = cuda.CUDA_TEXTURE_DESC()
    # tex1D reads a row at y = 0, so a border along y would be blended in, and halve each value.
    modes = [layout.address.upper() if axis < len(layout.shape) else "CLAMP" for axis in range(3)]
    sampling.addressMode = [getattr(cuda.CUaddress_mode, f"CU_TR_ADDRESS_MODE_{mode}") for mode in modes]
    sampling.filterMode = getattr(cuda.CUfilter_mode, f"CU_TR_FILTER_MODE_{layout.filter.upper()}")
    coordinates = cuda.CU_TRSF_NORMALIZED_COORDINATES if layout.normalized else 0
    sampling.flags = coordinates | (cuda.CU_TRSF_READ_AS_INTEGER if "int" in layout.element else 0)
    return sampling


@contextlib.contextmanager
def _despite_capture() -> Iterator[None]:
    """A capture forbids allocating, unless the thread says that this is no part of the graph."""
    before = call(cuda.cuThreadExchangeStreamCaptureMode, cuda.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
    try:
        yield
    finally:
        cuda.cuThreadExchangeStreamCaptureMode(before)
