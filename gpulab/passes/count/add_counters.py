"""Put the counting code into each function, around its straight runs, branches and accesses."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from gpulab.passes.borrow_variables import SLOT_SUFFIX
from gpulab.passes.count import snippets, workspace
from gpulab.passes.count.find_retries import find_retries
from gpulab.passes.count.foresee_ptxas import joined_blocks, sunk_loads, unrolled_loops
from gpulab.passes.count.price_run import (
    MOST_IN_FLIGHT,
    Chain,
    UnrolledTrip,
    added_chain,
    longest_chain,
    price_run,
    price_trip,
)
from gpulab.passes.count.probe_accesses import AccessProber
from gpulab.passes.count.snippets import CHOICE, RETRIES, take_guard
from gpulab.passes.count.table import HISTOGRAM, TABLE, Branch, CounterTable, StraightRun
from gpulab.passes.survey import Survey, instructions_of
from gpulab.ptx.analysis.cfg import ControlFlow
from gpulab.ptx.analysis.effects import effects_of, is_block_barrier, is_mbarrier_wait, read_by
from gpulab.ptx.analysis.pipes import Price
from gpulab.ptx.analysis.scopes import Body
from gpulab.ptx.analysis.symbols import functions_by_name
from gpulab.ptx.operands import instruction_from, spaces_of
from gpulab.ptx.tree import (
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
_FURTHEST = 512
"""Instructions. No load is taken to overlap one that lies further back."""


def add_counters(
    tree: Tree, survey: Survey, additions: Callable[[ControlFlow], Mapping[int, list[Statement]]]
) -> tuple[Tree, CounterTable]:
    """`additions` gives other code to put ahead of a function's statements."""
    local = sum(variable.size or 0 for variable in survey.variables.values() if variable.space == "local")
    table = CounterTable(has_callees=any(survey.callees.values()), local_bytes=local)
    defined = functions_by_name(tree)
    flows = {function.name: ControlFlow(Body(function)) for function in survey.functions}
    bodies = {name: _Instrumenter(survey, flow, table).body(additions(flow)) for name, flow in flows.items()}
    for name, function in defined.items():
        body: tuple[Statement, ...] = (Instruction("trap"),)  # A table of pointers may name it, but nothing calls it.
        if name in bodies:
            registers = (*snippets.REGISTERS, *workspace.REGISTERS)
            body = (*registers, snippets.prologue(table), workspace.prologue(), *bodies[name])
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


@dataclass
class _PlacedRun:
    place: int
    """In the new body, which is kept for its counting."""
    is_retried: bool
    is_joined: bool
    trip: UnrolledTrip | None
    """Of the unrolled loop that it is in."""
    instructions: list[Instruction] = field(default_factory=list)


class _Instrumenter:
    """Adds the counting to one function."""

    def __init__(self, survey: Survey, flow: ControlFlow, table: CounterTable) -> None:
        self.survey, self.flow, self.table = survey, flow, table
        self.function, self.statements = flow.body.function, flow.body.statements
        self.callees_exit = any(i.opcode == "exit" for other in survey.functions[1:] for i in instructions_of(other))
        self.accesses = AccessProber(survey, flow.body, table)
        self.retries = find_retries(flow)
        self.reads = Counter(name for instruction in instructions_of(self.function) for name in read_by(instruction))

    def body(self, additions: Mapping[int, list[Statement]]) -> list[Statement]:
        body: list[Statement] = []
        runs: list[_PlacedRun] = []
        run: _PlacedRun | None = None
        only_exit, after_call, is_joined = self._only_exit(), False, False
        joins, sunk = joined_blocks(self.flow, self.reads), sunk_loads(self.flow, self.reads)
        trips: dict[int, UnrolledTrip] = {}
        for span, trip in unrolled_loops(self.flow, joins).items():
            trips |= dict.fromkeys(span, price_trip(trip, self.reads))
        if self.retries:
            body += (Variable("reg", RETRIES, (".pred",)), instruction_from("mov.pred", RETRIES, 0))
        for index, statement in enumerate(self.statements):
            body += additions.get(index, ())
            is_joined = index in joins or (is_joined and index not in self.flow.labelled)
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
            if statement is only_exit and runs:
                runs[0].instructions.append(statement)
            elif not _is_added(statement):
                if run is None:
                    runs.append(run := _PlacedRun(len(body), index in self.retries, is_joined, trips.get(index)))
                    is_joined = False
                    body += (Scope(()), *self.accesses.start_run())
                run.instructions.append(statement)
                if index not in self.retries:
                    body += (*self._branch(statement), *self.accesses.count(statement, index in sunk))
            body += (*self._end(statement), statement, *self._note_failure(statement))
            self.accesses.follow(statement)
            effects = effects_of(statement)
            after_call |= effects.calls and self.callees_exit
            if effects.ends_block or effects.barrier:
                run = None
        if self._falls_off_the_end():
            body += self._end(Instruction("ret"))
        for run, prices, chain in self._priced(runs):
            body[run.place] = self._count_run(run.instructions, prices, chain, run.is_retried)
        return body

    def _priced(self, runs: list[_PlacedRun]) -> Iterator[tuple[_PlacedRun, list[Price], Chain]]:
        earlier: list[Instruction] = []
        earlier_prices: list[Price] = []
        for run in runs:
            if not run.is_joined or len(earlier) >= _FURTHEST:
                earlier, earlier_prices = [], []
            prices = price_run(run.instructions, self.reads, run.trip is not None)
            first, earlier, earlier_prices = len(earlier), earlier + run.instructions, earlier_prices + prices
            chain = added_chain(earlier, earlier_prices, first) if first else longest_chain(earlier, prices, False)
            yield run, prices, run.trip.left_of(chain) if run.trip else chain

    def _note_failure(self, wait: Instruction) -> Iterator[Statement]:
        if self.retries and is_mbarrier_wait(wait):
            yield instruction_from("not.pred", RETRIES, wait.operands[0], when=wait.guard, negated=wait.negated)

    def _count_run(self, instructions: list[Instruction], prices: list[Price], chain: Chain, is_retried: bool) -> Scope:
        barriers = [each.line for each in instructions if is_block_barrier(each)]
        lines = [each.line for each in instructions]
        self.table.runs.append(run := StraightRun(self.table.reserve(HISTOGRAM), lines, prices, barriers, chain))
        amounts = zip(
            workspace.TALLIES, (len(instructions), chain.cycles, round(chain.waits * MOST_IN_FLIGHT)), strict=True
        )
        tallying = [instruction_from("add.u64", tally, tally, amount) for tally, amount in amounts if amount]
        if is_retried:
            once = (replace(each, guard=RETRIES, negated=True) for each in tallying)
            return Scope((snippets.count_first_tries(run.cell), *once))
        if self.retries:
            tallying.append(instruction_from("mov.pred", RETRIES, 0))
        return Scope((snippets.count_lanes(run.cell), *tallying))

    def _end(self, instruction: Instruction) -> Iterator[Statement]:
        if instruction.opcode in _LEAVES:
            ends_thread = instruction.opcode == "exit" or self.function.kind == "entry"
            yield take_guard(instruction)
            yield workspace.end_thread(self.table.has_callees) if ends_thread else workspace.end_function()

    def _falls_off_the_end(self) -> bool:
        last = next((each for each in reversed(self.statements) if isinstance(each, Instruction | Label)), None)
        return not (isinstance(last, Instruction) and effects_of(last).ends_block and not last.guard)

    def _only_exit(self) -> Instruction | None:
        """Every warp ends there once. Whether its lanes meet first is up to ptxas, so it counts with the start."""
        ends = [instruction for instruction in instructions_of(self.function) if instruction.opcode in _LEAVES]
        code = [statement for statement in self.statements if isinstance(statement, Instruction | Label)]
        if self.function.kind != "entry" or self.callees_exit or len(ends) != 1 or isinstance(code[0], Label):
            return None
        return ends[0] if ends[0] is code[-1] and not ends[0].guard else None

    def _branch(self, instruction: Instruction) -> Iterator[Statement]:
        indexed = instruction.opcode == "brx"
        if indexed or (instruction.guard and instruction.opcode in ("bra", *_LEAVES)):
            self.table.branches.append(branch := Branch(self.table.reserve(1), instruction.line))
            yield instruction_from("mov.u32", CHOICE, instruction.operands[0]) if indexed else take_guard(instruction)
            yield snippets.count_split(branch.cell, indexed)
