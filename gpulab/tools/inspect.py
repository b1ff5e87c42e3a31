"""`kernel.inspect`: its source, its PTX and its machine code, with each line tied to the one that it came from."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from gpulab.backends import selection
from gpulab.compiler.footprint import footprint
from gpulab.compiler.source import Source
from gpulab.display.code import excerpt
from gpulab.display.panes import LINES_A_FILE, Pane, Panes, Row
from gpulab.display.quantities import size
from gpulab.display.report import Note, Part, Report, Reported, Table
from gpulab.errors import UnsupportedError
from gpulab.line_table import SourceLine, short_name, users_lines
from gpulab.ptx.analysis.symbols import SymbolGraph
from gpulab.ptx.glossary import explain
from gpulab.ptx.locations import Locator, file_number
from gpulab.ptx.parser import parse
from gpulab.ptx.printer import print_statement, print_tree
from gpulab.ptx.tree import Directive, Function, Instruction, Label, Scope, Tree, Variable, walk
from gpulab.runtime.contents import Found
from gpulab.runtime.launcher import NamedKernel
from gpulab.stored import stored
from gpulab.toolchain import assembler
from gpulab.toolchain.assembler import Assembler
from gpulab.toolchain.cubin import read_cubin
from gpulab.toolchain.diagnostics import CELL
from gpulab.toolchain.disassembler import disassemble
from gpulab.tools.occupancy import Occupancy, occupancy_for, uses_dynamic_shared

_BLOCKS = (64, 128, 256, 512, 1024)
_DEBUG_LABELS = ("$L__tmp", "$L__func_")  # Only the debug sections name these.
_HEADER = ("version", "target", "address_size")
_HINT = "Point at a line to see what it became, or at a PTX instruction to see what it does."
_DYNAMIC = "Its dynamic shared memory is not counted above. kernel.occupancy(block, shared=...) counts it."


@stored
@dataclass(frozen=True, repr=False)
class Inspection(Reported):
    """One kernel and the functions that it calls, as text. What does not exist, or needs a missing tool, is None."""

    source: str | None
    ptx: str | None
    sass: str | None
    arch: str
    registers: int | None
    shared_bytes: int
    """Static shared memory for each block, or all that a Triton kernel needs."""
    spill_bytes: int | None
    backend: str | None
    _name: str
    _panes: Sequence[Pane]
    _occupancies: Sequence[tuple[int, Occupancy]]
    _notes: Sequence[str]

    def _report(self) -> Report:
        has_dynamic = _DYNAMIC in self._notes
        uses = {
            "Registers": "unknown" if self.registers is None else str(self.registers),
            "Shared memory": f"{size(self.shared_bytes)} + dynamic" if has_dynamic else size(self.shared_bytes),
            "Spills": "unknown" if self.spill_bytes is None else size(self.spill_bytes),
        }
        if self._occupancies:
            limits = dict.fromkeys(each.limited_by for _, each in self._occupancies if each.fraction < 1)
            blocks = " / ".join(str(threads) for threads, _ in self._occupancies)
            fractions = " / ".join(f"{each.fraction:.0%}" for _, each in self._occupancies)
            bound = "at most " if has_dynamic else ""
            cause = f", limited by {' or '.join(limits)}" if limits else ""
            uses[f"Occupancy with blocks of {blocks}"] = bound + fractions + cause
        panes = Panes(self._panes, _HINT if self.ptx else "This module is machine code alone.")
        parts: list[Part] = [Table(list(uses), [list(uses.values())]), panes, *map(Note, self._notes)]
        return Report(self._name, f"for {self.arch}", parts)


def inspect(kernel: NamedKernel, dynamic_shared: int = 0, comments: Sequence[str] = ()) -> Inspection:
    """The last two are for PTX that another compiler wrote: what its launch needs, and the lines that say how."""
    source, notes = kernel._contents.source, []
    loaded = kernel._only()
    built, entry = found = _with_lines(loaded, source)
    program = built.program
    if program.arch != loaded.build.program.arch:
        notes.append(f"To run here, this PTX is assembled for {loaded.build.program.arch} instead.")
    if not dynamic_shared and uses_dynamic_shared(program, entry.symbol):
        notes.append(_DYNAMIC)
    if comments:
        notes.append(f"To edit the PTX, paste it into a %%ptx cell, and launch it with {comments[-1]}")
    panes, lines = _text_panes(found, source, comments)
    try:
        if not program.cubin:
            raise UnsupportedError(f"Showing SASS needs {built.why_no_cubin}")
        code = disassemble(program.cubin, entry.symbol)
        panes.append(Pane("SASS", "sass", [Row(text, lines.get(at or 0), at) for text, at in code]))
    except UnsupportedError as error:
        notes.append(str(error))
    try:
        occupancies = [(threads, occupancy_for(found, threads, dynamic_shared)) for threads in _block_sizes(found)]
    except UnsupportedError as error:
        occupancies = []
        notes.append(str(error))
    texts, backend = {pane.language: pane.joined() for pane in panes}, selection.available()
    return Inspection(
        source=texts.get("cuda", texts.get("python")),
        ptx=texts.get("ptx"),
        sass=texts.get("sass"),
        arch=program.arch,
        registers=entry.registers,
        shared_bytes=footprint(program, entry.symbol).static_shared + dynamic_shared,
        spill_bytes=entry.spill_bytes,
        backend=backend.name if backend else None,
        _name=entry.name,
        _panes=panes,
        _occupancies=occupancies,
        _notes=notes,
    )


def _block_sizes(found: Found) -> list[int]:
    if required := found.entry.required_block:
        return [required[0] * required[1] * required[2]]
    most = found.entry.max_threads or _BLOCKS[-1]
    return [*(threads for threads in _BLOCKS if threads < most), most]


def _with_lines(found: Found, source: Source) -> Found:
    """Assemble again, with line information, which does not change the code, and for the architecture asked for."""
    built, entry = found
    if not (built.ptx and built.program.cubin):
        return found
    arch = source.arch or built.program.arch
    options = [option for option in source.settings.assembler if option != "-lineinfo"]
    cubin, log = Assembler(arch, options if "-g" in options else [*options, "-lineinfo"]).assemble(built.ptx)
    if not cubin:
        return found
    reached = SymbolGraph(built.program.tree).reachable([entry.symbol]) if built.program.tree else {entry.symbol}
    spills = sum(count for name, count in assembler.spill_bytes(log).items() if name in reached)
    return Found(
        replace(built, program=built.program._replace(cubin=cubin, arch=arch)),
        replace(entry, registers=read_cubin(cubin).kernels[entry.symbol].registers, spill_bytes=spills),
    )


def _text_panes(found: Found, source: Source, comments: Sequence[str]) -> tuple[list[Pane], dict[int, int]]:
    """The source and the PTX, and the source's line for each line of the text that was assembled."""
    built, own = found.build, found.build.program.tree
    if not built.ptx:
        return [], {}
    if not own:
        return [Pane("PTX", "ptx", [Row(text, None, at) for at, text in enumerate(built.ptx.split("\n"), 1)])], {}
    tree, text = parse(built.ptx), source.numbered.split("\n")
    reached = SymbolGraph(tree).reachable([found.entry.symbol])
    # The two trees differ only in their lines. Those of `own` are the user's, or 0 in a linked function.
    pairs = [pair for pair in zip(tree.functions, own.functions, strict=True) if pair[0].name in reached]
    pairs.sort(key=lambda pair: pair[0].kind != "entry")
    rows = [*(Row(f"// {comment}") for comment in comments), *_preamble(tree, reached)] if source.provenance else []
    lines: dict[int, int] = {}
    for assembled, written in pairs:
        if rows:
            rows.append(Row(""))
        if source.language == "ptx" and written.line and not (source.binary or source.provenance):
            rows += _as_written(assembled, written, text, lines)
        else:
            is_users = source.language == "cuda" and written.line
            rows += _printed(assembled, Locator(file_number(tree.items, CELL) if is_users else None), lines)
    if source.language == "cuda":
        return [Pane("CUDA C++", "cuda", _excerpt(text, set(lines.values()))), Pane("PTX", "ptx", rows)], lines
    texts = {source.provenance.path: source.provenance.text} if source.provenance and source.provenance.path else {}
    assembled_at = {own_line: line for line, own_line in lines.items()}
    places = users_lines(built.ptx, texts)
    tied = [row._replace(ptx=row.ptx or assembled_at.get(row.line or 0)) for row in rows]
    if shown := {row.ptx: places[row.ptx] for row in tied if row.ptx and row.ptx in places}:
        pane, numbers = _named_source(shown, texts)
        return [pane, Pane("PTX", "ptx", [row._replace(line=numbers.get(row.ptx or 0)) for row in tied])], numbers
    return [Pane("PTX", "ptx", rows)], lines


def _excerpt(text: Sequence[str], wanted: set[int], start: int = 0) -> list[Row]:
    return [Row(text[line - 1], start + line) if line else Row("...") for line in excerpt(text, wanted)]


def _named_source(places: Mapping[int, SourceLine], texts: Mapping[str, str]) -> tuple[Pane, dict[int, int]]:
    """The files that the PTX names, and the number that their pane has for each line of the PTX."""
    used = {place.path for place in places.values()}
    starts = {path: index * LINES_A_FILE for index, path in enumerate(path for path in texts if path in used)}
    first = next(iter(starts))
    is_python = first.endswith((".py", ">"))
    rows: list[Row] = []
    for path, start in starts.items():
        if start:
            rows += [Row(""), Row(f"{'#' if is_python else '//'} In {short_name(path)}")]
        rows += _excerpt(texts[path].split("\n"), {line for file, line in places.values() if file == path}, start)
    numbers = {at: starts[path] + line for at, (path, line) in places.items()}
    return Pane("Python" if is_python else os.path.basename(first), "python" if is_python else "cuda", rows), numbers


def _preamble(tree: Tree, reached: set[str]) -> list[Row]:
    """What must stand before the functions, for them to be a module."""
    header = [item for item in tree.items if isinstance(item, Directive) and item.name in _HEADER]
    named = [item for item in tree.items if isinstance(item, Variable | Function) and item.name in reached]
    variables = [item for item in named if isinstance(item, Variable)]
    called = {item.name: item for item in named if isinstance(item, Function) and item.kind != "entry"}
    declarations = [replace(function, body=None) for function in called.values()]
    return [Row(row) for row in print_tree(Tree((*header, *variables, *declarations))).text.split("\n") if row]


def _printed(function: Function, locator: Locator, lines: dict[int, int]) -> Iterator[Row]:
    head = print_tree(Tree((replace(function, body=None),))).text.strip().removesuffix(";").strip()
    yield from map(Row, [*head.split("\n"), "{"])
    for statement in _with_braces(function.body):
        if isinstance(statement, str):
            yield Row(f"    {statement}")
        elif isinstance(statement, Directive) and statement.name == "loc":
            if locator.follow(statement.tokens) and function.body:
                lines.setdefault(function.body.line, locator.line or 0)  # The machine code's prologue.
        elif isinstance(statement, Instruction):
            lines |= {statement.line: locator.line} if locator.line else {}
            yield Row(f"    {print_statement(statement)}", locator.line, statement.line, explain(statement))
        elif not (isinstance(statement, Label) and statement.name.startswith(_DEBUG_LABELS)):
            yield Row(("" if isinstance(statement, Label) else "    ") + print_statement(statement))
    yield Row("}")


def _with_braces(scope: Scope | None) -> Iterator[Instruction | Label | Directive | Variable | str]:
    """An inner scope keeps its braces only if it declares a name, which may be declared again in the next."""
    for statement in scope.statements if scope else ():
        if not isinstance(statement, Scope):
            yield statement
        elif any(isinstance(inner, Variable | Label) for inner in statement.statements):
            yield from ("{", *_with_braces(statement), "}")
        else:
            yield from _with_braces(statement)


def _as_written(assembled: Function, written: Function, text: Sequence[str], lines: dict[int, int]) -> Iterator[Row]:
    meanings: dict[int, list[str]] = {}
    last = written.line
    for (theirs, _), (ours, _) in zip(walk(assembled.body), walk(written.body), strict=True):
        last = max(last, ours.line)
        if isinstance(ours, Instruction):
            lines[theirs.line] = ours.line
            meanings.setdefault(ours.line, []).append(explain(ours))
    last = next((n for n in range(last, len(text) + 1) if "}" in text[n - 1].rpartition(";")[2]), last)
    for line in range(written.line, min(last, len(text)) + 1):
        yield Row(text[line - 1], line, None, ". ".join(meanings.get(line, ())))
