"""How much padding removes a bank conflict, found by trying each amount on the warp's own addresses."""

import functools
import math
import re
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from gpulab.compiler.build import Build
from gpulab.compiler.source import Source, from_text
from gpulab.errors import CompileError
from gpulab.runtime.contents import Found
from gpulab.text import blank_comments
from gpulab.tools.profile.counts import BANKS, WORD, Request, Traffic

_DECLARATION = re.compile(r"\b__shared__\b[^;{}]*;")
_ARRAY = re.compile(r"(\w+)((?:\s*\[[^\]]*\]){2,})")
_ANSWER = re.compile(r"// row of (\w+): (\d+), (\d+)")


class SharedRows(NamedTuple):
    """Those of a shared array that has two dimensions or more."""

    size: int
    itemsize: int
    lines: frozenset[int]
    """Where the source indexes the array."""


RowFinder: TypeAlias = Callable[[], Mapping[str, SharedRows]]
_known: weakref.WeakKeyDictionary[Build, dict[str, dict[str, SharedRows]]] = weakref.WeakKeyDictionary()


def shared_rows(source: Source, kernel: Found) -> dict[str, SharedRows]:
    known = _known.setdefault(kernel.build, {})
    if kernel.entry.symbol not in known:
        known[kernel.entry.symbol] = _ask_compiler(source, kernel)
    return known[kernel.entry.symbol]


def _ask_compiler(source: Source, kernel: Found) -> dict[str, SharedRows]:
    """PTX declares every array as bytes. The compiler knows the dimensions, through any macros and templates."""
    text = blank_comments(source.numbered) if source.language == "cuda" else ""
    asking = _DECLARATION.sub(functools.partial(_ask, text), text)
    if asking == text or not (compiler := kernel.build.compiler):
        return {}
    try:
        includes = from_text("cuda", asking, source.options, home=source.home).includes
        instance = kernel.entry.name if "<" in kernel.entry.name else None
        arch = kernel.build.program.arch
        ptx = compiler.translate(includes, source.settings, arch, bool(source.links), instance).ptx
    except CompileError:  # A header may be gone.
        return {}
    own = ptx.partition(f".entry {kernel.entry.symbol}(")[2].partition("\n}\n")[0]
    answers = set(_ANSWER.findall(own) or _ANSWER.findall(ptx))
    names, rows = [name for name, _, _ in answers], text.split("\n")
    return {
        name: SharedRows(
            int(size), int(item), frozenset(n for n, row in enumerate(rows, 1) if re.search(rf"\b{name}\s*\[", row))
        )
        for name, size, item in answers
        if names.count(name) == 1
    }


def _ask(text: str, declaration: re.Match[str]) -> str:
    if text.count("{", 0, declaration.start()) == text.count("}", 0, declaration.start()):  # Outside a function.
        return declaration[0]
    arrays = [(name, name + "[0]" * (sizes.count("[") - 1)) for name, sizes in _ARRAY.findall(declaration[0])]
    return declaration[0] + "".join(
        f' asm volatile("// row of {name}: %0, %1" :: "n"(sizeof({row})), "n"(sizeof({row}[0])));'
        for name, row in arrays
    )


def advise(traffic: Traffic, stride: int, every: Sequence[Traffic], find_rows: RowFinder) -> str:
    """The end of a finding, or nothing if no padding helps. `every` is all the traffic of shared memory.

    The padding keeps the array's widest access aligned. Splitting that up can cost more than the conflict did.
    """
    request = traffic.worst
    arrays = {name: rows for name, rows in find_rows().items() if traffic.line in rows.lines}
    layouts = {(rows.size, rows.itemsize) for rows in arrays.values() if rows.size <= stride + stride // 2}
    if arrays and len(layouts) != 1:
        return ""
    row, itemsize = layouts.pop() if layouts else (stride, 1)
    touching = [t for t in every if not arrays or any(t.line in rows.lines for rows in arrays.values())]
    unit = math.lcm(WORD, itemsize, *(each.worst.width for each in touching))
    least = len({lane // request.pass_lanes for lane in request.addresses})
    best, left = 0, _wavefronts(request, row, 0)
    for amount in range(WORD, BANKS * WORD + 1, WORD):
        if left > least and (row + amount) % unit == 0 and (tried := _wavefronts(request, row, amount)) < left:
            best, left = amount, tried
    if not best:
        return ""
    change = f"padding each row by {best} bytes" if arrays else f"padding by {best} bytes after every {row}"
    if left == least:
        return f"; {change} would spread them over all the banks"
    return f"; {change} would leave {-(-left // least)}-way conflicts, and keep the {unit}-byte accesses whole"


def _wavefronts(request: Request, row: int, padding: int) -> int:
    first = min(request.addresses.values())
    moved = {lane: at + round((at - first) / row) * padding for lane, at in request.addresses.items()}
    return max(request._replace(addresses=moved).wavefronts().values()) + 1
