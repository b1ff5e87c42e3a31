"""Has the driver encode a tensor map."""

import ctypes

from gpulab.backends.descriptors import Descriptor, Encoded, TensorMapLayout
from gpulab.backends.gpu import libcuda
from gpulab.backends.gpu.context import Context
from gpulab.backends.gpu.driver import DriverError
from gpulab.errors import UnsupportedError

_SIZE, _ALIGNMENT = 128, 128
# CUtensorMapDataType. The type matters only to a reducing copy, so any other goes as unsigned integers of its size.
_TYPES = {"int32": 3, "int64": 5, "float16": 6, "float32": 7, "float64": 8, "bfloat16": 9}
_UNSIGNED = {1: 0, 2: 1, 4: 2, 8: 4}
_SWIZZLES = {None: 0, 32: 1, 64: 2, 128: 3}
_NO_INTERLEAVE = _NO_L2_PROMOTION = _FILL_WITH_ZEROS = 0


def encode_tensor_map(device: Context, descriptor: Descriptor, address: int) -> Encoded:
    layout = descriptor.layout
    assert isinstance(layout, TensorMapLayout)
    last: tuple[object, Encoded] | None = descriptor.kept.get(device)
    if not last or last[0] != (layout, address):
        last = descriptor.kept[device] = (layout, address), Encoded(_encode(device, layout, address))
    return last[1]


def _encode(device: Context, layout: TensorMapLayout, address: int) -> bytes:
    if device.attribute("COMPUTE_CAPABILITY_MAJOR") < 9:
        raise UnsupportedError(
            f"Tensor maps need sm_90 or later, and {device.description} is {device.arch}. "
            "Pass the array itself, and copy with cp.async."
        )
    rank, storage = len(layout.shape), ctypes.create_string_buffer(_SIZE + _ALIGNMENT)
    start = -(-ctypes.addressof(storage) // _ALIGNMENT) * _ALIGNMENT
    status = libcuda.load().cuTensorMapEncodeTiled(
        ctypes.c_void_p(start),
        _TYPES.get(layout.element, _UNSIGNED[layout.itemsize]),
        rank,
        ctypes.c_void_p(address),
        (ctypes.c_uint64 * rank)(*reversed(layout.shape)),
        (ctypes.c_uint64 * rank)(*reversed(layout.strides[:-1])),
        (ctypes.c_uint32 * rank)(*reversed(layout.box)),
        (ctypes.c_uint32 * rank)(*[1] * rank),
        _NO_INTERLEAVE,
        _SWIZZLES[layout.swizzle],
        _NO_L2_PROMOTION,
        _FILL_WITH_ZEROS,
    )
    if status:
        raise DriverError(status)
    return ctypes.string_at(start, _SIZE)
