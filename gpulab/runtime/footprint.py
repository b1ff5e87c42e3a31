"""What each block of a kernel takes from a multiprocessor, whatever its launch: shared memory and barriers."""

from __future__ import annotations

import struct
from typing import NamedTuple

from gpulab.backends.protocol import Program
from gpulab.ptx.symbols import SymbolGraph
from gpulab.ptx.tree import Tree, Variable, walk

_BARRIER_COUNT = 0x4C
_RESERVED_SHARED = 1024


class Footprint(NamedTuple):
    static_shared: int
    barriers: int = 0


def footprint(program: Program, symbol: str) -> Footprint:
    if program.cubin:
        return _assembled(program.cubin, symbol)
    assert program.tree
    return Footprint(_declared_shared(program.tree, symbol))


def _assembled(cubin: bytes, symbol: str) -> Footprint:
    """The cubin has passed `read_cubin`, so its offsets are sound."""
    table, count, names = struct.unpack_from("<Q12xHH", cubin, 40)
    headers = [struct.unpack_from("<I4xQ8xQQ", cubin, table + 64 * index) for index in range(count)]
    strings = cubin[headers[names][2] :][: headers[names][3]]
    sections = {strings[at : strings.index(b"\0", at)].decode(): rest for at, *rest in headers}
    *_, shared = sections.get(f".nv.shared.{symbol}", [0])
    if shared and ".nv.shared.reserved.0" in sections:  # From sm_90, the section starts with the driver's part.
        shared -= _RESERVED_SHARED
    # Older cubins keep the barrier count in the code section's flags, and newer ones in a record of its own.
    barriers = sections[f".text.{symbol}"][0] >> 20 & 0x1F
    _, position, size = sections.get(f".nv.info.{symbol}", (0, 0, 0))
    end = position + size
    while position < end:
        form, attribute, value = struct.unpack_from("<BBH", cubin, position)
        barriers = value if attribute == _BARRIER_COUNT else barriers
        position += 4 + (value if form == 4 else 0)
    return Footprint(max(shared, 0), barriers)


def _declared_shared(tree: Tree, symbol: str) -> int:
    reached = SymbolGraph(tree).reachable([symbol])
    inner = [each for function in tree.functions if function.name in reached for each, _ in walk(function.body)]
    declared = [*inner, *(variable for variable in tree.variables if variable.name in reached)]
    return sum(each.size or 0 for each in declared if isinstance(each, Variable) and each.space == "shared")
