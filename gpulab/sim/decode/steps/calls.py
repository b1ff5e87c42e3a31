"""Calls: direct, through a pointer, and into the driver's system calls and libdevice."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpulab.errors import UnsupportedError
from gpulab.fault_messages import bad_call, missing_argument, stack_overflow
from gpulab.ptx.analysis.symbols import DEVICE_RUNTIME_PREFIX
from gpulab.ptx.forms import Form
from gpulab.ptx.tree import Brackets, Instruction, Name, Operand
from gpulab.sim.decode.bindings import DecodeContext, Register, Vector
from gpulab.sim.decode.device_runtime import DEVICE_RUNTIME
from gpulab.sim.decode.libdevice import LIBDEVICE
from gpulab.sim.decode.site import Site
from gpulab.sim.decode.steps.moves import as_bytes, pack
from gpulab.sim.decode.steps.table import handles
from gpulab.sim.decode.system_calls import SYSTEM_CALLS
from gpulab.sim.engine.faults import fault
from gpulab.sim.engine.groups import Frame, Group, pick
from gpulab.sim.engine.regions import VARIABLE_WINDOWS, Place
from gpulab.sim.engine.routine import Block, DecodedInstruction, Reader, Writer
from gpulab.sim.operation import DTYPES, Lanes, storage
from gpulab.sim.symbols import ModuleSymbol

_DEEPEST = 1024
_SPARE_WINDOWS = 64


def _fit(value: Lanes, dtype: np.dtype[Any]) -> Lanes:
    if value.itemsize == dtype.itemsize:
        return value
    fitted, size = np.zeros(len(value), dtype), min(value.itemsize, dtype.itemsize)
    as_bytes(fitted)[:, :size] = as_bytes(value)[:, :size]
    return fitted


def _list(operands: list[Operand]) -> Sequence[Operand]:
    """Take a leading `(a, b)` off the operands."""
    first = operands[0] if operands else None
    if not (isinstance(first, Brackets) and first.opener == "("):
        return ()
    del operands[0]
    return first.items


def _read_whole(site: Site, found: Register | Vector) -> Reader:
    """A call passes a vector register as one wide value."""
    if isinstance(found, Register):
        return site.read(found, found.dtype)
    readers = [site.read(register, register.dtype) for register in found.registers]
    return lambda group: pack([read(group) for read in readers])


def _write_whole(site: Site, found: Register | Vector) -> Writer:
    if isinstance(found, Register):
        write, dtype = site.write(found), found.dtype
        return lambda group, value: write(group, _fit(value, dtype))
    writers, element = [site.write(register) for register in found.registers], found.registers[0].dtype
    whole = storage(element.itemsize * len(writers))

    def write_elements(group: Group, value: Lanes) -> None:
        elements = as_bytes(_fit(value, whole)).view(element)
        for position, write in enumerate(writers):
            write(group, elements[:, position].copy())

    return write_elements


def copy_step(context: DecodeContext, target: Register | Vector, source: Register | Vector) -> DecodedInstruction:
    """Between a function's vector register and the wide value that is passed for it."""
    site = Site(context, Instruction("mov"))
    read, write = _read_whole(site, source), _write_whole(site, target)
    site.step.act, site.step.instruction = lambda group: write(group, read(group)), None
    return site.step


def _argument(site: Site, operand: Operand, type_name: str | None) -> Reader:
    if isinstance(found := site.find(operand), Register | Vector):
        return _read_whole(site, found)
    return site.source(operand, type_name or ("f32" if getattr(operand, "text", "").startswith("0f") else "b64"))


def _result(site: Site, operand: Operand) -> Writer:
    if not isinstance(found := site.find(operand), Register | Vector):
        raise ValueError("a call's results must be registers or .param variables")
    return _write_whole(site, found)


@handles("call")
def call(_: Form, site: Site) -> None:
    operands, module, step = list(site.operands), site.context.module, site.step
    results = [_result(site, operand) for operand in _list(operands)]
    if not operands or not isinstance(callee := operands.pop(0), Name):
        raise ValueError("a call needs a function or a register, as in: call (result), name, (a, b);")
    given, found = _list(operands), site.find(callee)
    function = module.functions.get(callee.text) if isinstance(found, ModuleSymbol) else None
    if function and (len(given), len(results)) != (len(function.parameters), len(function.returns)):
        raise ValueError(
            f"{callee.text} has {len(function.parameters)} parameters and {len(function.returns)} results, "
            f"not {len(given)} and {len(results)}"
        )
    types = [parameter.type for parameter in function.parameters] if function else [None] * len(given)
    arguments = [_argument(site, operand, type_name) for operand, type_name in zip(given, types, strict=True)]
    if function:
        site.context.routine.callees.add(callee.text)
        step.polls = step.contends = module.polls(callee.text)
        number = found.address if isinstance(found, ModuleSymbol) else 0

        def leave(group: Group, block: Block) -> None:
            values = [read(group) for read in arguments]
            group.flush(block.live_after - step.writes)
            _enter(group, block, step.place, number, values, results)

        step.leave = leave
    elif isinstance(found, ModuleSymbol) and callee.text in LIBDEVICE:
        _call_libdevice(site, callee.text, given, results)
    elif isinstance(found, ModuleSymbol):
        _call_system(site, callee.text, arguments, results)
    else:
        _call_pointer(site, site.source(callee, "u64"), arguments, results)


def _call_libdevice(site: Site, name: str, given: Sequence[Operand], results: Sequence[Writer]) -> None:
    function = LIBDEVICE[name]
    if (len(given), len(results)) != (len(function.sources), 1):
        raise ValueError(f"{name} has {len(function.sources)} parameters and 1 result")
    sources = [(_argument(site, each, kind), DTYPES[kind]) for each, kind in zip(given, function.sources, strict=True)]

    def act(group: Group) -> None:
        results[0](group, function.compute(*[_fit(read(group), dtype).view(dtype) for read, dtype in sources]))

    site.step.act = act


def _call_system(site: Site, name: str, arguments: Sequence[Reader], results: Sequence[Writer]) -> None:
    if not (known := SYSTEM_CALLS.get(name) or DEVICE_RUNTIME.get(name)):
        if name.startswith(DEVICE_RUNTIME_PREFIX):
            call = name.replace(f"{DEVICE_RUNTIME_PREFIX}2", "cuda")
            raise UnsupportedError(f"The simulator does not have {call} inside a kernel. Use a GPU.")
        raise UnsupportedError(
            f"The simulator cannot call {name}, which has no body here. Link the module that has it, or use a GPU."
        )
    (count, serve), place = known, site.step.place
    if len(arguments) != count:
        raise ValueError(f"{name} has {count} parameters, not {len(arguments)}")

    missing = site.context.prints.read(site.context.index).missing if name == "vprintf" else None

    def act(group: Group) -> None:
        if missing:
            raise fault(group, place, 0, missing_argument(missing.text, missing.size))
        values = [group.spread(read(group)).tolist() for read in arguments]
        returned = [serve(group, place, *each) for each in zip(range(len(group.ids)), *values, strict=True)]
        for write in results:
            write(group, np.array(returned, np.int64))

    site.step.act = act


def _call_pointer(site: Site, pointer: Reader, arguments: Sequence[Reader], results: Sequence[Writer]) -> None:
    step = site.step
    site.context.routine.calls_pointers = step.polls = True

    def leave(group: Group, block: Block) -> None:
        callees, addresses = group.batch.launch.kernel.callees, pointer(group)
        values = [read(group) for read in arguments]
        group.flush(block.live_after - step.writes)
        for address in np.unique(addresses).tolist():
            lanes = np.flatnonzero(group.spread(addresses) == address)
            if address not in callees or len(callees[address].parameters) != len(values):
                raise fault(group, step.place, int(lanes[0]), bad_call(address))
            callers = group.part(lanes, frozenset())
            _enter(callers, block, step.place, address, [pick(value, lanes) for value in values], results)

    step.leave = leave


def _enter(
    group: Group, block: Block, place: Place, address: int, values: Sequence[Lanes], results: Sequence[Writer]
) -> None:
    batch, caller, key = group.batch, group.frame, (block.rank, address)
    frame = caller.callees.get(key)
    if frame is None:
        if len(caller.path) >= 2 * _DEEPEST or len(batch.memory.local) > VARIABLE_WINDOWS - _SPARE_WINDOWS:
            message = f"is {len(caller.path) // 2} calls deep. Does the recursion end? A GPU's stack is smaller still."
            raise fault(group, place, 0, stack_overflow(message))
        caller.callees[key] = frame = Frame(batch.launch.kernel.callees[address], caller, key)
        frame.place, frame.resume, frame.results = caller.locate(place), block, results
    frame.occupants += len(group.ids)
    entered, routine = Group(batch, frame, group.ids), frame.routine
    for slot, value in zip(routine.parameters, values, strict=True):
        entered[slot] = _fit(value, routine.dtypes[slot])
    entered.dirty = set(entered)
    batch.scheduler.schedule(entered, routine.entry)
