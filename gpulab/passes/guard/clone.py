"""The guarded copy of one function while it is written, and what the copies for one kernel share.

A device function gets two more parameters: its caller's line, and the address of a table in the kernel's local memory.
The table holds the page's address, an allowance, and the ranges that the function cannot name itself.
"""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from gpulab.passes.survey import Survey, instructions_of, statements_of
from gpulab.ptx.analysis.cfg import ControlFlow
from gpulab.ptx.analysis.values import Origin, PassedPointer, Storage
from gpulab.ptx.checked_abi import BOX, FIRST_WORD, FaultSite, Word
from gpulab.ptx.operands import Value, at, instruction_from, spaces_of
from gpulab.ptx.tree import Brackets, Function, Instruction, Label, Number, Scope, Statement, Variable, type_size

MARK = "$guarded"
"""In the name of everything that guarding adds."""
EXTRA, TABLE, CALLER = f"launch{MARK}", f"%table{MARK}", f"%caller{MARK}"
TABLE_ALLOWANCE = 8
_TABLE_VARIABLE = f"table{MARK}"
_MOST_WORDS = 64


@dataclass
class GuardState:
    survey: Survey
    suffix: str
    """Follows the names of its device functions."""
    can_sleep: bool
    flows: dict[str, ControlFlow]
    sites: list[FaultSite] = field(default_factory=list)
    words: dict[Word, int] = field(default_factory=dict)
    """Where each lies in the added parameter."""
    cells: dict[Origin, int] = field(default_factory=dict)
    """Where each lies in the table."""
    gaps: dict[str, set[int]] = field(default_factory=dict)
    """What is not checked, with the lines."""
    hazards: dict[str, set[int]] = field(default_factory=dict)
    """By function, the statements that are guarded for something other than an address."""
    asks: bool = False
    is_exact: bool = False

    @functools.cached_property
    def can_ask(self) -> bool:
        """Whether a thread can wait for the host. The driver does not know the addresses of a kernel's parameters."""
        kernel = self.survey.functions[0]
        moves = (each for each in instructions_of(kernel) if each.opcode == "cvta" and "param" in spaces_of(each))
        return self.can_sleep and self.survey.may_exit and not any(moves)

    def hazard(self, function: str, index: int) -> None:
        self.hazards.setdefault(function, set()).add(index)

    def site(self, site: FaultSite) -> int:
        self.sites.append(site)
        return len(self.sites)

    def gap(self, reason: str, line: int) -> None:
        self.gaps.setdefault(reason, set()).add(line)

    def word(self, origin: PassedPointer, span: int) -> Brackets:
        return at(EXTRA, self.words.setdefault(Word(origin, span), FIRST_WORD + 8 * len(self.words)))

    def cell_at(self, origin: Origin) -> int:
        return self.cells.setdefault(origin, FIRST_WORD + 16 * len(self.cells))


class Lease(NamedTuple):
    """The registers of `wind_down.py`."""

    end: str
    """A cycle."""
    is_stopped: str
    """As the launch was when the lease began."""
    has_faulted: str
    """This thread has, and so signals no more, even before it may pass a wait."""


class Clone:
    """Passes add code around the function's statements, which keep their indices until `finish`."""

    def __init__(self, kernel: GuardState, function: Function) -> None:
        self.kernel, self.function = kernel, function
        self.is_entry = function.kind == "entry"
        self.statements = statements_of(function)
        self.flow = kernel.flows[function.name]
        self.declared = self.flow.body.outermost
        self.prologue: list[Statement] = []
        self.opening: list[Statement] = []
        """After the prologue, which only defines values."""
        self.cold: list[Statement] = []
        """After the function's end."""
        self.before: dict[int, list[Statement]] = {}
        self.instead: dict[int, list[Statement]] = {}
        self._counts: dict[str, int] = {}
        self._values: dict[tuple[Value, ...], str] = {}
        self._output = self.prologue
        self.allowance = self.register("b32")
        self.lease: Lease | None = None

    def register(self, kind: str) -> str:
        self._counts[kind] = self._counts.get(kind, 0) + 1
        return f"%{kind}{MARK}{self._counts[kind] - 1}"

    def label(self) -> str:
        return self.register("label").replace("%", "$")

    def bits(self, register: str) -> int:
        found = self.declared.find(register)
        return 8 * ((found.size if found else type_size(register[1:].partition("$")[0])) or 0)

    @contextlib.contextmanager
    def into(self, output: list[Statement]) -> Iterator[None]:
        outer, self._output = self._output, output
        yield
        self._output = outer

    def ahead_of(self, index: int) -> contextlib.AbstractContextManager[None]:
        return self.into(self.before.setdefault(index, []))

    @contextlib.contextmanager
    def aside(self, when: str, negated: bool = False, onward: str | None = None) -> Iterator[None]:
        """Code that seldom runs. It goes after the function's end, and comes back here, or to the label `onward`."""
        self.emit("bra", label := self.label(), when=when, negated=negated)
        if not onward:
            self.place(onward := self.label())
        code: list[Statement] = [Label(label)]
        with self.into(code):
            yield
            self.emit("bra", onward)
        self.cold += code

    def or_skipped(self, predicate: str, instruction: Instruction) -> str:
        """The predicate, or else that the instruction's own guard leaves it out."""
        if not (guard := instruction.guard):
            return predicate
        return self.make("or.pred", predicate, guard if instruction.negated else self.make("not.pred", guard))

    def add(self, statement: Statement) -> None:
        self._output.append(statement)

    def emit(self, spelling: str, *operands: Value, when: str | None = None, negated: bool = False) -> None:
        self.add(instruction_from(spelling, *operands, when=when, negated=negated))

    def make(self, spelling: str, *operands: Value) -> str:
        """Emit an instruction whose result is a new register."""
        size = next(filter(None, map(type_size, spelling.split("."))), 0) * (2 if ".wide" in spelling else 1)
        result = self.register("pred" if spelling.startswith("setp") or not size else f"b{8 * size}")
        self.emit(spelling, result, *operands)
        return result

    def fixed(self, spelling: str, *operands: Value) -> str:
        """A value that is the same throughout the function."""
        if (spelling, *operands) not in self._values:
            with self.into(self.prologue):
                self._values[spelling, *operands] = self.make(spelling, *operands)
        return self._values[spelling, *operands]

    def resize(self, register: str, bits: int) -> str:
        return register if self.bits(register) == bits else self.make(f"cvt.u{bits}.u{self.bits(register)}", register)

    def page(self) -> str:
        return self.fixed("ld.param.u64", at(EXTRA)) if self.is_entry else self.fixed("ld.local.u64", at(TABLE))

    def table(self) -> str:
        return self.fixed("mov.u64", _TABLE_VARIABLE) if self.is_entry else TABLE

    def bounds(self, origin: Origin, space: str) -> tuple[str, str | int]:
        """The start and the size of an origin, as an instruction for `space` sees them."""
        if isinstance(origin, PassedPointer):
            if self.is_entry:
                start, size = (self.fixed("ld.param.u64", self.kernel.word(origin, span)) for span in (0, 1))
            else:
                start, size = (self.fixed("ld.local.u64", at(TABLE, self.kernel.cell_at(origin) + n)) for n in (0, 8))
            return start, size
        if origin.borrowed:
            start = self.fixed("ld.global.u64", at(origin.symbol))
        elif origin.owner in (None, self.function.name):
            start = self.fixed("mov.u64", origin.symbol)
        else:
            start = self.fixed("ld.local.u64", at(TABLE, self.kernel.cell_at(origin)))
        if space != "global":
            start = self.fixed(f"cvta.{origin.space}.u64" if space == "generic" else "cvt.u32.u64", start)
        if origin.size is not None:
            return start, origin.size
        size = self.fixed("mov.u32", "%dynamic_smem_size")
        return start, self.fixed("cvt.u64.u32", size) if space == "generic" else size

    def box_bytes(self, tensor_map: tuple[int, int]) -> str:
        """Only in the kernel itself."""
        return self.fixed("ld.param.u32", self.kernel.word(PassedPointer(*tensor_map), BOX))

    def limit(self, origin: Origin, size: str, span: int) -> str:
        """At how many places `span` bytes can start. The host works that out where it can, which shortens a kernel."""
        if self.is_entry and isinstance(origin, PassedPointer) and len(self.kernel.words) < _MOST_WORDS:
            return self.fixed("ld.param.u64", self.kernel.word(origin, span))
        bits = self.bits(size)
        return self.fixed(f"max.s{bits}", self.fixed(f"sub.s{bits}", size, span - 1), 0)

    def _fill_table(self) -> None:
        if self.is_entry:
            self.emit("st.local.u64", at(self.table()), self.page())
            self.emit("st.local.u32", at(self.table(), TABLE_ALLOWANCE), 0)
        for origin, offset in self.kernel.cells.items():
            if isinstance(origin, Storage) and origin.owner == self.function.name:
                self.emit("st.local.u64", at(self.table(), offset), self.fixed("mov.u64", origin.symbol))
            elif isinstance(origin, PassedPointer) and self.is_entry:
                start, size = self.bounds(origin, "global")
                self.emit("st.local.u64", at(self.table(), offset), start)
                self.emit("st.local.u64", at(self.table(), offset + 8), size)

    def finish(self) -> tuple[Function, list[Variable]]:
        """The function, and the shared variables that must now be declared outside it. Finish the kernel last."""
        function, kernel = self.function, self.kernel
        declarations: list[Statement] = []
        if len(kernel.survey.functions) > 1:
            self._fill_table()
        if self.is_entry:
            name, added = function.name + MARK, [_words("param", EXTRA, FIRST_WORD + 8 * len(kernel.words))]
            if len(kernel.survey.functions) > 1:
                declarations.append(_words("local", _TABLE_VARIABLE, FIRST_WORD + 16 * len(kernel.cells)))
        else:
            name = function.name + kernel.suffix
            added = [Variable("reg", TABLE, (".b64",)), Variable("reg", CALLER, (".b32",))]
        self._counts.pop("label", None)
        declarations += [Variable("reg", f"%{kind}{MARK}", (f".{kind}",), count=n) for kind, n in self._counts.items()]
        body: list[Statement] = []
        shared = []
        for index, statement in enumerate(self.statements):
            if isinstance(statement, Variable) and statement.space == "shared":
                shared.append(statement)
            elif isinstance(statement, Variable) and statement.space != "param":
                declarations.append(statement)
            else:
                body += (*self.before.get(index, ()), *self.instead.get(index, (statement,)))
        scope = Scope((*declarations, *self.prologue, *self.opening, *body, Instruction("ret"), *self.cold))
        directives = tuple(directive for directive in function.directives if directive.name != "noreturn")
        linkage = ("visible",) if self.is_entry else ()
        parameters = (*function.parameters, *added)
        copy = replace(function, name=name, parameters=parameters, directives=directives, body=scope, linkage=linkage)
        return copy, shared

    def place(self, label: str) -> None:
        self.add(Label(label))


def _words(space: str, name: str, size: int) -> Variable:
    return Variable(space, name, (".align", "8", ".b8"), (Number(str(size)),))
