"""Put the counting code into each function, around its straight runs, branches and accesses."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from gpulab.passes.borrow_variables import SLOT_SUFFIX
from gpulab.passes.count import snippets
from gpulab.passes.count.snippets import ADDRESS, CHOICE, TAKES
from gpulab.passes.count.table import HISTOGRAM, PROBE, TABLE, Branch, CounterTable, Probe, StraightRun
from gpulab.passes.survey import Survey, instructions_of
from gpulab.ptx.analysis.cfg import ControlFlow
from gpulab.ptx.analysis.effects import Access, accesses_of, effects_of, written_by
from gpulab.ptx.analysis.scopes import Body
from gpulab.ptx.analysis.symbols import functions_by_name
from gpulab.ptx.operands import instruction_from, spaces_of, split_sum
from gpulab.ptx.tree import (
    Expression,
    Function,
    Instruction,
    Item,
    Label,
    Number,
    Scope,
    Statement,
    Tree,
    Variable,
    names_in,
)

_LEAVES = ("ret", "exit")
_COUNTED = frozenset({"ld", "ldu", "st", "ldmatrix", "stmatrix", "cp"})
_SECTOR = 32


def add_counters(
    tree: Tree, survey: Survey, additions: Callable[[ControlFlow], Mapping[int, list[Statement]]]
) -> tuple[Tree, CounterTable]:
    """`additions` gives other code to put ahead of a function's statements."""
    table, defined = CounterTable(), functions_by_name(tree)
    flows = {function.name: ControlFlow(Body(function)) for function in survey.functions}
    bodies = {name: _Instrumenter(survey, flow, table).body(additions(flow)) for name, flow in flows.items()}
    for name, function in defined.items():
        body: tuple[Statement, ...] = (Instruction("trap"),)  # A table of pointers may name it, but nothing calls it.
        if name in bodies:
            body = (*snippets.REGISTERS, snippets.prologue(table), *bodies[name])
        defined[name] = replace(function, body=Scope(body))
    declared = {item.name: item for item in tree.items if isinstance(item, Function)} | defined
    items: tuple[Item, ...] = (
        *(replace(function, body=None) for function in declared.values() if _needs_prototype(function, survey)),
        *tree.variables,
        Variable("global", TABLE, (".align", "8", ".u64"), (Number(str(table.copies * table.cells)),)),
        *defined.values(),
    )
    return Tree(items), table


def _needs_prototype(function: Function, survey: Survey) -> bool:
    return function.kind == "func" or function.name in survey.used


def _is_added(instruction: Instruction) -> bool:
    """By an earlier pass: the choice among a pointer's functions, or the way to another module's variable."""
    names = names_in(instruction.operands)
    return any(name.lstrip("%").startswith("$call") or name.endswith(SLOT_SUFFIX) for name in names)


class _Instrumenter:
    """Adds the counting to one function."""

    def __init__(self, survey: Survey, flow: ControlFlow, table: CounterTable) -> None:
        self.survey, self.flow, self.table = survey, flow, table
        self.function, self.statements, self.declared = flow.body.function, flow.body.statements, flow.body.outermost
        self.callees_exit = any(i.opcode == "exit" for other in survey.functions[1:] for i in instructions_of(other))
        self.writes: Counter[str | None] = Counter()
        self.probes: dict[object, tuple[int, list[Probe]]] = {}
        """Those of the present run, each with the offset that it records."""

    def body(self, additions: Mapping[int, list[Statement]]) -> list[Statement]:
        body: list[Statement] = []
        first, only_exit, after_call = len(self.table.runs), self._only_exit(), False
        run: StraightRun | None = None
        for index, statement in enumerate(self.statements):
            body += additions.get(index, ())
            if index in self.flow.labelled:
                run = None
            if not isinstance(statement, Instruction):
                body.append(statement)
                continue
            if statement.opcode == "trap" and statement.operands:
                body.append(snippets.note_stray_call())
                continue
            if after_call and spaces_of(statement) != ["param"]:  # ptxas wants a call's results read at once.
                run, after_call = None, False
            if statement is only_exit and len(self.table.runs) > first:
                self.table.runs[first].lines.append(statement.line)
            elif not _is_added(statement):
                if run is None:
                    self.table.runs.append(run := StraightRun(self.table.reserve(HISTOGRAM), []))
                    self.probes.clear()
                    body.append(snippets.count_lanes(run.cell))
                run.lines.append(statement.line)
                body += (*self._branch(statement), *self._accesses(statement))
            body.append(statement)
            self.writes.update(written_by(statement))
            effects = effects_of(statement)
            after_call |= effects.calls and self.callees_exit
            if effects.ends_block or effects.barrier:
                run = None
        return body

    def _only_exit(self) -> Instruction | None:
        """Every warp ends there once. Whether its lanes meet first is up to ptxas, so it counts with the start."""
        ends = [instruction for instruction in instructions_of(self.function) if instruction.opcode in _LEAVES]
        code = [statement for statement in self.statements if isinstance(statement, Instruction | Label)]
        if self.function.kind != "entry" or self.callees_exit or len(ends) != 1 or isinstance(code[0], Label):
            return None
        return ends[0] if ends[0] is code[-1] and not ends[0].guard else None

    def _guard(self, instruction: Instruction) -> Instruction:
        if not instruction.guard:
            return instruction_from("setp.eq.u32", TAKES, 0, 0)
        return instruction_from("not.pred" if instruction.negated else "mov.pred", TAKES, instruction.guard)

    def _branch(self, instruction: Instruction) -> Iterator[Statement]:
        indexed = instruction.opcode == "brx"
        if indexed or (instruction.guard and instruction.opcode in ("bra", *_LEAVES)):
            self.table.branches.append(branch := Branch(self.table.reserve(1), instruction.line))
            yield instruction_from("mov.u32", CHOICE, instruction.operands[0]) if indexed else self._guard(instruction)
            yield snippets.count_split(branch.cell, indexed)

    def _accesses(self, instruction: Instruction) -> Iterator[Statement]:
        accesses = accesses_of(instruction, self.declared.find)
        if accesses is not None and all(access.space in ("local", "const") for access in accesses):
            return
        access = accesses[-1] if accesses and instruction.opcode in _COUNTED else None
        place = split_sum(instruction.operands[access.operand]) if access else None
        if not (accesses and access and place) or {"bulk", "mbarrier"} & set(instruction.modifiers):
            self.table.uncounted.setdefault(instruction.opcode, set()).add(instruction.line)
            return
        # Of a cp.async, only the load is a request. It has the width of the copy's destination.
        yield from self._request(instruction, access._replace(width=accesses[0].width), *place)

    def _request(self, instruction: Instruction, access: Access, base: str | None, offset: int) -> Iterator[Statement]:
        register = self.declared.find(base or "")
        variable = None if register and register.space == "reg" else self.survey.variables.get(base or "")
        space = variable.space if variable else access.space
        if space not in ("global", "shared", "generic"):
            return
        period = max(access.width, 4) if space == "shared" else _SECTOR
        inputs = (base, instruction.guard, *names_in([access.unless, access.extent]))
        key = (
            *((name, self.writes[name]) for name in inputs),
            (instruction.opcode, instruction.negated, access._replace(operand=0, element=0), offset % period),
        )
        if key not in self.probes:
            self.probes[key] = offset, []
            for counted in ("global", "shared") if space == "generic" else (space,):
                pairs = instruction.opcode == "ld" and access.width > 4
                probe = Probe(self.table.reserve(PROBE), counted, access.writes, access.width, pairs, [])
                self.table.probes.append(probe)
                self.probes[key][1].append(probe)
                is_narrow = not variable and register is not None and register.size == 4
                yield instruction_from("cvt.u64.u32" if is_narrow else "mov.u64", ADDRESS, base or 0)
                yield instruction_from("add.s64", ADDRESS, ADDRESS, offset)
                yield self._guard(instruction)
                yield from _narrow_down(access, counted if space == "generic" else None)
                yield snippets.count_request(probe)
        recorded, probes = self.probes[key]
        for probe in probes:
            probe.members.append((instruction.line, offset - recorded))


def _narrow_down(access: Access, space: str | None) -> Iterator[Statement]:
    """Leave out the lanes that touch nothing, and those whose generic address is not in `space`."""
    if access.lanes < 32:
        yield instruction_from("mov.u32", CHOICE, "%laneid")
        yield instruction_from("setp.lt.and.u32", TAKES, CHOICE, access.lanes, TAKES)
    if access.extent:
        yield instruction_from("setp.ne.and.u32", TAKES, access.extent, 0, TAKES)
    if access.unless:
        yield instruction_from("selp.u32", CHOICE, 1, 0, names_in([access.unless])[0])
        yield instruction_from("setp.eq.and.u32", TAKES, CHOICE, int(isinstance(access.unless, Expression)), TAKES)
    if space:
        yield snippets.keep_space(space)
