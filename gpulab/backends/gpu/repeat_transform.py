"""The fast path of a transform, for CuPy arrays and PyTorch tensors laid out as in a call that went well.

It declines anything else before it has queued any work, so every refusal comes from the general path.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import cupy

from gpulab.backends.fourier import Call, Repeater
from gpulab.backends.gpu.driver import DriverError
from gpulab.backends.gpu.streams import is_capturing, torch_stream_getter
from gpulab.backends.strided import COMPLEX_OF, Strided, dense

if TYPE_CHECKING:
    from gpulab.backends.gpu.device import Device

_FAILURES = (DriverError, cupy.cuda.driver.CUDADriverError, cupy.cuda.runtime.CUDARuntimeError)
_TEMPLATE = """
def repeat(x, out):
    try:
        if not ({source_fits} and not (p := {source_address}) % source_alignment):
            return None
        stream = {stream}
        if context() != own_context or abandoned or (stream and is_capturing(stream)){alarmed}:
            return None
        if out is None:
            {allocate}
        elif not ({takes_out} and {target_fits} and not (q := {target_address}) % target_alignment and {placed}):
            return None
        {scratch}
    except Exception:
        return None
    try:
        with lock:
            run(stream, p, q{scratch_addresses})
    except FAILURES as error:
        raise device.translate(error.status) from None
    {after}
    return out
"""
_CUPY = {
    "fits": (
        "type({a}) is ndarray and {a}.shape == {side}_shape and {a}.dtype is {side}_dtype and {strides} "
        "and (m := {a}.data).device_id == ordinal"
    ),
    "address": "m.ptr",
    "stream": "current(ordinal).ptr",
    "allocate": "out = {empty}; q = out.data.ptr",
    "scratch": ("alloc({size})", "{name}.ptr"),
    "after": "",
}
_TORCH = {
    "fits": (
        "type({a}) is Tensor and {a}.shape == {side}_shape and {a}.dtype is {side}_dtype and {strides} "
        "and {a}.get_device() == ordinal and not ({a}.requires_grad or {a}.is_conj() or {a}.is_neg())"
    ),
    "address": "{a}.data_ptr()",
    "stream": "current(ordinal)",
    "allocate": "out = {empty}; q = out.data_ptr()",
    "scratch": ("x.new_empty({size}, dtype=uint8)", "{name}.data_ptr()"),
    "after": "out.is_inference() or touch(out)",
}


def _is_plain(array: Strided) -> bool:
    return array.lies_like(dense(array.element, array.shape))


def make_repeater(device: Device, lock: object, call: Call) -> Repeater | None:
    if type(call.input) is cupy.ndarray:
        words, (scope, strides, empty) = _CUPY, _for_cupy(call)
    elif type(call.input) is getattr(sys.modules.get("torch"), "Tensor", None):
        words, (scope, strides, empty) = _TORCH, _for_torch(call)
    else:
        return None
    scope |= {"run": call.run, "lock": lock, "alarm": call.alarm, "FAILURES": _FAILURES, "is_capturing": is_capturing}
    scope |= {"device": device, "ordinal": device.ordinal, "abandoned": device.waiter.abandoned}
    scope |= {"context": cupy.cuda.driver.ctxGetCurrent, "own_context": cupy.cuda.driver.ctxGetCurrent()}
    parts: dict[str, Any] = {}
    for side, name, array in (("source", "x", call.source), ("target", "out", call.target)):
        scope |= {
            f"{side}_shape": array.shape,
            f"{side}_alignment": array.itemsize * (1 + (array.element in COMPLEX_OF)),
        }
        parts[f"{side}_fits"] = str(words["fits"]).format(a=name, side=side, strides=strides[side].format(a=name))
        parts[f"{side}_address"] = str(words["address"]).format(a=name)
    (source_low, source_high), (low, high) = call.source.span, call.target.span
    placed = ["p == q" if call.in_place else f"not {source_low - high} < q - p < {source_high - low}"]
    placed += [f"not {start - high} < q < {end - low}" for start, end in call.avoids]
    make, address = words["scratch"]
    source = _TEMPLATE.format(
        **parts,
        stream=words["stream"],
        alarmed="" if call.alarm is None else " or alarm.tobytes() != quiet",
        allocate=str(words["allocate"]).format(empty=empty) if call.takes[0] else "return None",
        takes_out=call.takes[1],
        placed=" and ".join(placed),
        scratch="; ".join(f"s{n} = {make.format(size=size)}" for n, size in enumerate(call.scratch)),
        scratch_addresses="".join(f", {address.format(name=f's{n}')}" for n in range(len(call.scratch))),
        after=words["after"],
    )
    scope["quiet"] = None if call.alarm is None else bytes(call.alarm.nbytes)
    exec(compile(source, "<gpulab transform>", "exec"), scope)
    repeat: Repeater = scope.pop("repeat")  # Left in its own globals, it would be a cycle that holds the work area.
    return repeat


def _for_cupy(call: Call) -> tuple[dict[str, Any], dict[str, str], str]:
    """The names that the function uses, its tests of the strides, and how it makes a result."""
    target = call.target
    scope = {"ndarray": cupy.ndarray, "alloc": cupy.cuda.alloc, "current": cupy.cuda.get_current_stream}
    scope |= {"source_dtype": call.input.dtype, "target_dtype": cupy.dtype(target.element)}
    strides = {
        side: "{a}._c_contiguous" if _is_plain(array) else f"{{a}}.strides == {array.byte_strides}"
        for side, array in (("source", call.source), ("target", target))
    }
    rest = "" if _is_plain(target) else f", alloc({target.nbytes}), {target.byte_strides}"
    return scope, strides, f"ndarray(target_shape, target_dtype{rest})"


def _for_torch(call: Call) -> tuple[dict[str, Any], dict[str, str], str]:
    torch = sys.modules["torch"]
    scope = {"Tensor": torch.Tensor, "uint8": torch.uint8, "touch": torch.autograd.graph.increment_version}
    scope |= {"source_dtype": call.input.dtype, "target_dtype": getattr(torch, call.target.element)}
    scope["current"] = torch_stream_getter()
    strides = {
        side: "{a}.is_contiguous()" if _is_plain(array) else f"{{a}}.stride() == {array.strides}"
        for side, array in (("source", call.source), ("target", call.target))
    }
    return scope, strides, f"x.new_empty_strided(target_shape, {call.target.strides}, dtype=target_dtype)"
