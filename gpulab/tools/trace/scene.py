"""Chooses what to show of one step: the code around it, the lanes, some registers and the shared memory."""

from typing import Any

import numpy as np

from gpulab.display.stepping import Scene, ValueCell, ValueGrid
from gpulab.errors import KernelFault
from gpulab.ptx.glossary import explain
from gpulab.sim.tracing import ACTIVE, EXITED, JUMPS, WAITING, Key
from gpulab.tools.trace.history import History, Values

_LINES, _INSTRUCTIONS, _REGISTERS, _SHARED_ROWS = 11, 11, 7, 33
_NEAR = 1 << 18
"""An address this close to an array is shown as an index into it."""


def describe(flags: bytes) -> str:
    states = np.frombuffer(flags, np.uint8)
    counts = {"active": (ACTIVE, ACTIVE | WAITING), "waiting": (WAITING, WAITING), "exited": (EXITED, EXITED)}
    found = {name: np.count_nonzero(states & among == wanted) for name, (wanted, among) in counts.items()}
    return ", ".join(f"{count} {name}" for name, count in found.items() if count) or "none active"


def _state(flags: int, is_split: bool) -> str:
    if flags & (WAITING | EXITED):
        return "waiting" if flags & WAITING else "exited"
    return "idle" if not flags & ACTIVE else "jumping" if is_split and flags & JUMPS else "active"


def scene(history: History, index: int, warp: int | None, fault: KernelFault | None) -> Scene:
    """With no `warp`, the registers are those of the first that is at fault, or else active."""
    record, text = history.records[index], history.listing.text.rstrip().split("\n")
    is_split = len({flags & JUMPS for flags in record.flags if flags & ACTIVE}) > 1
    states = [_state(flags, is_split) for flags in record.flags]
    first = next((thread for thread, flags in enumerate(record.flags) if flags & ACTIVE), 0)
    if fault and fault.thread:
        (x, y, z), (width, height, _) = fault.thread, history.block
        states[first := x + width * (y + height * z)] = "faulting"
    warp = first // 32 if warp is None else warp
    lowest = next(number for number, row in enumerate(text) if row.strip())
    around = next((r.line for r in reversed(history.records[: index + 1]) if r.line), lowest + 1) - 1
    start = max(min(around - _LINES // 2, len(text) - _LINES), lowest)
    earliest = max(min(index - _INSTRUCTIONS // 2, len(history.records) - _INSTRUCTIONS), 0)
    steps = history.records[earliest : earliest + _INSTRUCTIONS] if history.listing.compiled else []
    return Scene(
        history.listing.language,
        dict(enumerate(text[start : start + _LINES], start + 1)),
        record.line,
        dict(enumerate((step.text for step in steps), earliest)),
        index,
        record.text,
        explain(record.instruction),
        describe(record.flags),
        states,
        warp,
        _registers(history, index, warp),
        [_shared(history, index, window) for window in history.shared],
        str(fault).splitlines()[0] if fault else None,
    )


def _number(value: Any) -> str:
    if isinstance(value, bytes):
        return f"0x{value[::-1].hex()}"
    return f"{value:.7g}" if isinstance(value, float) else str(int(value))


def _registers(history: History, index: int, warp: int) -> ValueGrid:
    record, lanes = history.records[index], slice(32 * warp, 32 * warp + 32)
    written: dict[Key, set[int]] = {}
    for write in record.writes:
        written.setdefault(write.key, set()).update(write.threads.tolist())
    known = history.keys(index)
    keys = dict.fromkeys([*(key for key in (*written, *record.reads) if key in known), *known])
    rows = []
    for key in list(keys)[:_REGISTERS]:
        label, texts = _as_addresses(history, values := history.register(key, index)[lanes])
        texts = texts or ["" if value is None else _number(value) for value in _listed(values)]
        marks = [
            "written" if thread in written.get(key, ()) else "read" if key in record.reads and flags & ACTIVE else ""
            for thread, flags in enumerate(record.flags[lanes], lanes.start)
        ]
        rows.append((history.names[key] + label, list(map(ValueCell, texts, marks))))
    return ValueGrid(f"Registers of warp {warp}", "lane", rows, merges=True)


def _listed(values: Values) -> list[Any]:
    return [
        None if unset else value for value, unset in zip(values.data.tolist(), np.ma.getmaskarray(values), strict=True)
    ]


def _as_addresses(history: History, values: Values) -> tuple[str, list[str]]:
    """The simulator's addresses mean nothing to a reader, so they become indices into their array."""
    if values.dtype.kind not in "iu" or values.itemsize < 4 or not values.count():
        return "", []
    places = [(array.name, array.address, array.size, array.itemsize) for array in history.arrays]
    leads = {array.name: array.lead for array in history.arrays}
    places += [(v.name, v.address, v.size, history.itemsize(window)) for window, v in history.shared.items()]
    low, high = int(values.min()), int(values.max())
    near = [place for place in places if place[1] - _NEAR <= low and high <= place[1] + place[2] + _NEAR]
    if not near:
        return "", []
    name, start, size, itemsize = min(near, key=lambda place: max(place[1] - low, low + 1 - place[1] - place[2], 0))
    if start < 1 << 32 and not (start <= low <= start + size and low % itemsize == 0):  # It may be just a number.
        return "", []
    start += leads.get(name, 0)
    return f" = &{name}[…]", ["" if at is None else f"{(at - start) / itemsize:.10g}" for at in _listed(values)]


def _shared(history: History, index: int, window: int) -> ValueGrid:
    variable, values = history.shared[window], history.variable(window, index)
    marks = np.full(len(values), "", object)
    marks[history.touched(window, history.line_span(index)[0], index, True)] = "recent"
    marks[history.touched(window, index, index, False)] = "read"
    marks[history.touched(window, index, index, True)] = "written"
    count = -(-len(values) // 32)
    focus = next(iter(np.flatnonzero(marks != "")), 0) // 32
    first = max(min(focus, count - _SHARED_ROWS), 0)
    rows = []
    for row in range(first, min(first + _SHARED_ROWS, count)):
        part = slice(32 * row, 32 * row + 32)
        texts = ["·" if value is None else _number(value) for value in _listed(values[part])]
        rows.append((f"[{part.start}]", list(map(ValueCell, texts, marks[part]))))
    cut = f", {len(rows)} of its {count} rows" if len(rows) < count else ""
    whole = f"{len(values):,} of {values.dtype.name}{cut}"
    return ValueGrid(f"Shared memory: {variable.name} ({whole})", "bank" if values.itemsize == 4 else "+", rows)
