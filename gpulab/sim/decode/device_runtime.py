"""CUDA's device runtime: the calls with which a kernel launches kernels. `sim/children.py` has their order."""

import functools
import struct
from collections.abc import Callable

import numpy as np

from gpulab.launch_config import Shape
from gpulab.sim.decode.system_calls import SYSTEM_CALLS
from gpulab.sim.engine.groups import Group
from gpulab.sim.engine.regions import Place
from gpulab.sim.heap import Allocation
from gpulab.sim.job import ChildLaunch
from gpulab.sim.status import Refusal, Status, error_text

_PARAMETER_BYTES = 4096
_TAIL_STREAM = 3


def _thread(group: Group, lane: int) -> int:
    return group.batch.first + int(group.ids[lane])


def _fail(group: Group, lane: int, status: Status) -> int:
    group.batch.launch.last_errors[_thread(group, lane)] = status
    return status


def _give(group: Group, lane: int, out: int, data: bytes) -> int:
    """Write a call's result where the thread asked for it."""
    region, start = group.batch.memory.find("generic", out)
    if not region or not 0 <= out - start <= region.size - len(data):
        return _fail(group, lane, Status.cudaErrorInvalidValue)
    thread = int(group.ids[lane])
    copy = thread // group.batch.launch.block_size if region.space == "shared" else thread
    region.bytes[region.stride * copy + out - start :][: len(data)] = np.frombuffer(data, np.uint8)
    return 0


def _get_buffer(group: Group, place: Place, lane: int, function: int, grid: bytes, block: bytes, shared: int) -> int:
    shape = Shape(struct.unpack_from("<3I", grid), struct.unpack_from("<3I", block), shared)
    child = ChildLaunch(function, shape, Allocation(_PARAMETER_BYTES, "a launch's arguments"), place.line)
    group.batch.launch.prepared[child.parameters.address] = child
    return child.parameters.address


def _launch(group: Group, _: Place, lane: int, buffer: int, stream: int) -> int:
    launch = group.batch.launch
    try:
        launch.job.launch_child(launch.prepared.pop(buffer)._replace(is_tail=stream == _TAIL_STREAM))
    except Refusal as refusal:
        return _fail(group, lane, refusal.status)
    return 0


def _peek_at_error(group: Group, _: Place, lane: int) -> int:
    return group.batch.launch.last_errors.get(_thread(group, lane), 0)


def _get_error(group: Group, _: Place, lane: int) -> int:
    return group.batch.launch.last_errors.pop(_thread(group, lane), 0)


@functools.cache
def _kept(text: str) -> Allocation:
    kept = Allocation(len(text) + 1, "an error's text")
    kept.data[:] = np.frombuffer(f"{text}\0".encode(), np.uint8)
    return kept


def _create(group: Group, _: Place, lane: int, out: int, flags: int) -> int:
    """Children run one at a time, so every stream can be the default one, and no event is needed."""
    return _give(group, lane, out, bytes(8))


def _malloc(group: Group, place: Place, lane: int, out: int, size: int) -> int:
    if not (address := SYSTEM_CALLS["malloc"][1](group, place, lane, size)):
        return _fail(group, lane, Status.cudaErrorMemoryAllocation)
    return _give(group, lane, out, address.to_bytes(8, "little"))


DEVICE_RUNTIME: dict[str, tuple[int, Callable[..., int]]] = {
    "__cudaCDP2GetParameterBufferV2": (4, _get_buffer),
    "__cudaCDP2LaunchDeviceV2": (2, _launch),
    "__cudaCDP2PeekAtLastError": (0, _peek_at_error),
    "__cudaCDP2GetLastError": (0, _get_error),
    "__cudaCDP2GetErrorString": (1, lambda *given: _kept(error_text(given[-1])).address),
    "__cudaCDP2GetErrorName": (1, lambda *given: _kept(error_text(given[-1], is_name=True)).address),
    "__cudaCDP2GetDevice": (1, lambda group, _, lane, out: _give(group, lane, out, bytes(4))),
    "__cudaCDP2StreamCreateWithFlags": (2, _create),
    "__cudaCDP2StreamWaitEvent": (3, lambda *_: 0),
    "__cudaCDP2StreamDestroy": (1, lambda *_: 0),
    "__cudaCDP2EventCreateWithFlags": (2, _create),
    "__cudaCDP2EventRecord": (2, lambda *_: 0),
    "__cudaCDP2EventDestroy": (1, lambda *_: 0),
    "__cudaCDP2Malloc": (2, _malloc),
    "__cudaCDP2Free": SYSTEM_CALLS["free"],
}
"""As in `system_calls.py`."""
