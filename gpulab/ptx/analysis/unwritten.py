"""Whether a fault can come from a register that was read before anything wrote it. It is asked only after a fault.

The search goes backward from the instruction, along every path, and follows each value to those that it is made from.
"""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpulab.fault_messages import UnwrittenRead
from gpulab.ptx.analysis.cfg import ControlFlow, reached_from, reversed_edges
from gpulab.ptx.analysis.effects import effects_of, has_result, written_by
from gpulab.ptx.analysis.scopes import Body
from gpulab.ptx.operands import CallOperands, is_address, spelling
from gpulab.ptx.tree import Function, Instruction, names_in

_MOST_STATES = 50_000
_Facts = frozenset[tuple[str, bool]]
"""The values that a path needs its predicates to have."""


def writing_lines(body: Body, register: str) -> tuple[int, ...]:
    name = register.partition(".")[0]
    return tuple(dict.fromkeys(each.line for _, each in body.instructions() if name in written_by(each)))


def unwritten_behind(functions: Sequence[Function], line: int, spelled: str) -> UnwrittenRead | None:
    """`functions` hold the instruction that has this line and spelling, and the calls that lead to it."""
    routes = [_Routes(function) for function in functions]
    here = [(each, index, found) for each in routes for index, found in each.body.instructions() if found.line == line]
    for each, index, instruction in [place for place in here if spelling(place[2]) == spelled] or here:
        addresses = [operand for operand in instruction.operands if is_address(operand)]
        names = names_in(addresses or instruction.operands[has_result(instruction) :])
        queries = [_Query(each, index, name, index, each.facts(instruction), None) for name in names]
        if found := _search([*queries, *each.steering(index)], routes):
            return found
    return None


class _Query(NamedTuple):
    """Has `name` been written when the statement at `at` is reached? That at `reader` reads it."""

    routes: "_Routes"
    at: int
    name: str
    reader: int
    facts: _Facts
    branch: int | None


class _Routes:
    """The ways through one function, backward."""

    def __init__(self, function: Function) -> None:
        self.body = Body(function)
        self._flow = ControlFlow(self.body)
        self._predecessors = reversed_edges(self._flow.edges())
        self._starting = {block.start: block for block in self._flow.blocks if block.end > block.start}
        guards = Counter(each.guard for _, each in self.body.instructions())
        self._reused = {guard for guard, count in guards.items() if guard and count > 1}
        """Only these can contradict themselves along a path."""

    def facts(self, instruction: Instruction, runs: bool = True) -> _Facts:
        guard = instruction.guard
        return frozenset([(guard, runs != instruction.negated)] if guard and guard in self._reused else [])

    def before(self, index: int) -> Iterator[tuple[int, _Facts]]:
        """The statements that can run just before this one. The function's start is -1."""
        if not index:
            yield -1, frozenset()
        if index not in self._starting:
            yield from [(index - 1, frozenset[tuple[str, bool]]())] if index else []
            return
        pending, seen = [self._starting[index]], set()
        while pending:
            block = pending.pop()
            for earlier in self._predecessors[block]:
                if earlier.end == earlier.start and earlier not in seen:
                    seen.add(earlier)
                    pending.append(earlier)
                elif earlier.last and earlier.last.guard and earlier.successors.count(block) == 1:
                    yield earlier.end - 1, self.facts(earlier.last, runs=block is not earlier.successors[-1])
                elif earlier.end > earlier.start:
                    yield earlier.end - 1, frozenset()

    def steering(self, index: int) -> Iterator[_Query]:
        """This statement's guard, and those of the branches that can come before it."""
        block = next(each for each in self._flow.blocks if each.start <= index < each.end)
        earlier = reached_from(self._predecessors[block], self._predecessors)
        for at in (index, *sorted(each.end - 1 for each in earlier if each.last)):
            if isinstance(statement := self.body.statements[at], Instruction) and statement.guard:
                yield _Query(self, at, statement.guard, at, frozenset(), None if at == index else statement.line)


def _search(queries: Sequence[_Query], everything: Sequence[_Routes]) -> UnwrittenRead | None:
    """What feeds the first queries is found first."""
    seen: set[object] = set()
    for first in queries:
        pending = deque([first])
        while pending and len(seen) < _MOST_STATES:
            query = pending.popleft()
            body = query.routes.body
            variable, declared_at = body.declaration(query.reader, query.name)
            if not variable or (key := (query.routes, query.at, query.name, declared_at, query.facts)) in seen:
                continue
            seen.add(key)
            for index, facts in query.routes.before(query.at):
                if index >= 0:
                    pending += _across(query._replace(at=index, facts=query.facts | facts))
                elif variable in body.function.parameters:
                    pending += _at_calls(query, body.function.parameters.index(variable), everything)
                elif variable.space == "reg":
                    line, writes = body.statements[query.reader].line, writing_lines(body, query.name)
                    return UnwrittenRead(query.name, variable.type or "pred", line, writes, query.branch)
    return None


def _is_possible(facts: _Facts) -> bool:
    return len(dict(facts)) == len(facts)


def _across(query: _Query) -> Iterator[_Query]:
    """From just after the statement at `query.at` to just before it."""
    routes, index, body = query.routes, query.at, query.routes.body
    if not _is_possible(query.facts):
        return
    if not isinstance(instruction := body.statements[index], Instruction):
        yield query
        return
    passes = instruction.opcode == "st" and "param" in instruction.modifiers
    written = names_in(instruction.operands[:1]) if passes else written_by(instruction)
    facts = frozenset(fact for fact in query.facts if fact[0] not in written)
    if query.name not in written or body.variable(index, query.name) is not body.variable(query.reader, query.name):
        yield query._replace(facts=facts)
        return
    if instruction.guard:
        yield _Query(routes, index, instruction.guard, index, facts, query.branch)
        if _is_possible(skipped := facts | routes.facts(instruction, runs=False)):
            yield query._replace(facts=skipped)
    if _is_possible(ran := facts | routes.facts(instruction)) and not effects_of(instruction).calls:
        for name in names_in(instruction.operands[1:]):
            yield _Query(routes, index, name, index, ran, query.branch)


def _at_calls(query: _Query, position: int, everything: Sequence[_Routes]) -> Iterator[_Query]:
    for routes in everything:
        for index, instruction in routes.body.instructions():
            if effects_of(instruction).calls:
                call = CallOperands.read(instruction)
                if call.target == query.routes.body.function.name:
                    for name in names_in(call.arguments[position : position + 1]):
                        yield _Query(routes, index, name, index, routes.facts(instruction), query.branch)
