"""The device code that a program registers is replaced by the same code, with guarded and counting copies added.

All are in one module, so the copies share the program's variables, and CUDA's runtime finds its own names there.
"""

import itertools
import struct
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from gpulab.compiler.assemble import Guards, assemble_guarded
from gpulab.compiler.entry import Entry, read_entries
from gpulab.errors import UnsupportedError
from gpulab.multiprocessor import registers_for
from gpulab.passes.count.table import MARK, CounterTable
from gpulab.passes.link_modules import link_program
from gpulab.passes.pipeline import ON_NODES, counting_copy
from gpulab.passes.take_source_lines import take_source_lines
from gpulab.programs.channel import Channel
from gpulab.programs.lines import JoinedTexts
from gpulab.programs.starting import Invocation
from gpulab.ptx.analysis.symbols import DEVICE_RUNTIME_PREFIX
from gpulab.ptx.analysis.usage import trace_parameters
from gpulab.ptx.checked_abi import GuardedKernel
from gpulab.ptx.header import read_header, write_header
from gpulab.ptx.parser import parse
from gpulab.ptx.printer import print_tree
from gpulab.ptx.tree import Function, Instruction, Item, Tree, walk
from gpulab.toolchain import architectures, assembler, fatbin
from gpulab.toolchain.assembler import Assembler
from gpulab.toolchain.cpp.mangling import demangle
from gpulab.toolchain.library_variables import belongs_to_toolkit

_LINKED = 2
"""The version of a fatbin's wrapper that lists the fatbins from which it was linked."""
_SHORT = 1000  # Instructions.
_LARGEST_BLOCK, _FULL_SM = 32, 64  # Warps.


class CountingCopy(NamedTuple):
    suffix: str
    table: CounterTable


class InstrumentedCode(NamedTuple):
    """By the symbols of its kernels."""

    fatbin: bytes = b""
    entries: Mapping[str, Entry] = {}
    first_lines: Mapping[str, int] = {}
    guarded: Mapping[str, GuardedKernel] = {}
    counting: Mapping[str, CountingCopy] = {}
    unguarded: Mapping[str, str] = {}
    uncounted: Mapping[str, str] = {}
    """These two hold the reasons."""
    allocates: bool = False


def read_ptx(channel: Channel, wrapper: int, arch: str) -> list[str]:
    """The PTX of each source file in a fatbin that is being registered."""
    version, start, listed = struct.unpack("<4xiQQ", channel.read(wrapper, 24).data)
    starts = [start]
    if version == _LINKED:
        words = (int.from_bytes(channel.read(listed + 8 * index, 8).data, "little") for index in itertools.count())
        starts = list(itertools.takewhile(bool, words))
    texts = []
    for members in filter(None, map(channel.read_fatbin, starts)):
        if not (portable := [member for member in members if member.is_ptx]):
            raise UnsupportedError("the program holds no PTX. Leave out -gencode and -code")
        texts.append(fatbin.unpack(fatbin.choose(portable, arch)).rstrip(b"\0").decode(errors="replace"))
    return texts


def instrument(
    texts: Sequence[str], sources: JoinedTexts, arch: str, options: Sequence[str], invocation: Invocation
) -> InstrumentedCode:
    """`options` are the assembler's."""
    trees = [take_source_lines(parse(text), sources.starts) for text in texts]
    tree = link_program([each for each in trees if not _is_device_runtime(each)]) if len(trees) > 1 else trees[0]
    lines = {function.name: _lines_of(function) for function in tree.functions if function.kind == "entry"}
    kernels = [kernel for kernel in tree.functions if kernel.name in lines and _is_wanted(kernel, lines[kernel.name])]
    if not kernels:
        return InstrumentedCode()
    usages = {kernel.name: trace_parameters(kernel) for kernel in kernels}
    every = read_entries(tree, None, None, {}, usages, generated=True, caveats=())
    entries = {entry.symbol: entry for entry in every if entry.symbol in usages}
    added, counting, uncounted = _count(tree, entries, arch) if invocation.profiles else ([], {}, {})
    tree = Tree((*tree.items, *added))
    copies = [replace(entries[symbol], symbol=symbol + copy.suffix) for symbol, copy in counting.items()]

    own = read_header(texts[0])
    machine = own.target if own.target and own.target.endswith("a") else arch
    ptx = write_header(print_tree(tree).text, assembler.newest_ptx_version(), machine)
    with Assembler(machine, options) as tool:
        if invocation.checks:
            (cubin, log), guards = assemble_guarded(tool, ptx, tree, [*entries.values(), *copies], ON_NODES, True)
        else:
            (cubin, log), guards = tool.assemble(ptx), Guards()
    if not cubin:
        raise UnsupportedError(f"the assembler refused its code ({assembler.first_complaint(log)})")
    data = fatbin.holding(cubin, machine)
    first_lines = {symbol: next(filter(None, lines[symbol]), 0) for symbol in entries}
    return InstrumentedCode(
        data, entries, first_lines, guards.kernels, counting, guards.refusals, uncounted, "malloc" in ptx
    )


def _lines_of(kernel: Function) -> list[int]:
    """One for each instruction."""
    return [statement.line for statement, _ in walk(kernel.body) if isinstance(statement, Instruction)]


def _is_wanted(kernel: Function, lines: Sequence[int]) -> bool:
    """Copies of Thrust's sorts take minutes to assemble. A short kernel of a library's may be all the user's lambda."""
    return not belongs_to_toolkit(demangle(kernel.name).name) or (any(lines) and len(lines) <= _SHORT)


def _is_device_runtime(tree: Tree) -> bool:
    """The assembler links that itself."""
    return any(function.name.startswith(DEVICE_RUNTIME_PREFIX) for function in tree.functions)


def _count(
    tree: Tree, entries: Mapping[str, Entry], arch: str
) -> tuple[list[Item], dict[str, CountingCopy], dict[str, str]]:
    added: list[Item] = []
    counting, refusals = {}, {}
    for number, (symbol, entry) in enumerate(entries.items()):
        registers, suffix = registers_for(_FULL_SM if entry.synchronizes_grid else _LARGEST_BLOCK), f"{MARK}{number}"
        try:
            items, table = counting_copy(tree, symbol, suffix, registers, architectures.number(arch) >= 70)
        except UnsupportedError as error:
            refusals[symbol] = str(error)
        else:
            added += items
            counting[symbol] = CountingCopy(suffix, table)
    return added, counting, refusals
