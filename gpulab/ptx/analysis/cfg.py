"""The control-flow graph of a function, and the questions that are asked of graphs: reach, dominators and loops."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from gpulab.ptx.analysis.effects import effects_of
from gpulab.ptx.analysis.scopes import Body
from gpulab.ptx.tree import Directive, Instruction, Label

Node = TypeVar("Node")
_LISTS = ("callprototype", "calltargets", "branchtargets")


@dataclass(eq=False)
class BasicBlock:
    """The statements from `start` up to `end`. Only the first can be a branch's target, and only the last a branch."""

    start: int
    end: int
    last: Instruction | None = None
    """The instruction that ends it, if it does not just run into a label."""
    successors: list[BasicBlock] = field(default_factory=list)
    """The targets of `last`, and then the block that it falls through to."""


class ControlFlow:
    """`blocks` are in source order. The first is the entry, and the last is an empty one where `ret` leads."""

    def __init__(self, body: Body) -> None:
        self.body = body
        self.blocks = [BasicBlock(0, 0)]
        self.labelled: dict[int, BasicBlock] = {}
        """By the index of each label that can be jumped to. Others name a list or a prototype."""
        for index, statement in enumerate(body.statements):
            if isinstance(statement, Label) and not self._list_at(index):
                self.blocks.append(self.labelled.setdefault(index, BasicBlock(index, index)))
            self.blocks[-1].end = index + 1
            if isinstance(statement, Instruction) and effects_of(statement).ends_block:
                self.blocks[-1].last = statement
                self.blocks.append(BasicBlock(index + 1, index + 1))
        self.blocks.append(BasicBlock(len(body.statements), len(body.statements)))
        for block, following in zip(self.blocks, self.blocks[1:], strict=False):
            if block.last and effects_of(block.last).jumps:
                block.successors = [self.labelled[at] for at in self.targets(block.end - 1) if at in self.labelled]
            elif block.last and block.last.opcode == "ret":
                block.successors = [self.blocks[-1]]
            if not block.last or block.last.guard:
                block.successors.append(following)

    def _list_at(self, label: int) -> Directive | None:
        following = self.body.statements[label + 1 : label + 2]
        return next((each for each in following if isinstance(each, Directive) and each.name in _LISTS), None)

    def target_names(self, index: int) -> list[str]:
        """The labels that the branch at this index names, itself or in its list."""
        branch = self.body.statements[index]
        assert isinstance(branch, Instruction)
        names = [getattr(operand, "text", "") for operand in branch.operands[-1:]]
        if branch.opcode != "brx":
            return names
        label = self.body.label(index, names[0]) if names else None
        listed = None if label is None else self._list_at(label)
        return list(listed.tokens[::2]) if listed else []

    def targets(self, index: int) -> list[int | None]:
        """The indices of those labels. One that does not exist is None."""
        return [self.body.label(index, name) for name in self.target_names(index)]

    @functools.cached_property
    def back_edges(self) -> dict[int, int]:
        """From the index of each branch that can go backward, to that of its earliest target."""
        earliest = {b.end - 1: min(s.start for s in b.successors) for b in self.blocks if b.last and b.successors}
        return {branch: target for branch, target in earliest.items() if target < branch}

    @functools.cached_property
    def jumps(self) -> dict[int, list[int]]:
        """From the index of each branch to those of its labels, and from a label's to those of its branches."""
        found: dict[int, list[int]] = {}
        for branch in (block.end - 1 for block in self.blocks if block.last and effects_of(block.last).jumps):
            for label in self.targets(branch):
                if label is not None:
                    found.setdefault(branch, []).append(label)
                    found.setdefault(label, []).append(branch)
        return found

    def instructions(self, block: BasicBlock) -> dict[int, Instruction]:
        """By their indices."""
        statements = enumerate(self.body.statements[block.start : block.end], block.start)
        return {index: each for index, each in statements if isinstance(each, Instruction)}

    def edges(self) -> dict[BasicBlock, list[BasicBlock]]:
        return {block: block.successors for block in self.blocks}


def reached_from(roots: Iterable[Node], edges: Mapping[Node, Iterable[Node]], wall: Node | None = None) -> set[Node]:
    """The roots, and all that they lead to without passing `wall`."""
    found, pending = set(), list(roots)
    while pending:
        if (node := pending.pop()) not in found and node is not wall:
            found.add(node)
            pending += edges.get(node, ())
    return found


def reversed_edges(edges: Mapping[Node, Iterable[Node]]) -> dict[Node, list[Node]]:
    backward: dict[Node, list[Node]] = {node: [] for node in edges}
    for node, successors in edges.items():
        for successor in successors:
            backward.setdefault(successor, []).append(node)
    return backward


def dominators(entry: Node, edges: Mapping[Node, Collection[Node]]) -> dict[Node, Node]:
    """The immediate dominator of each node that can be reached. The entry is its own."""
    order = [node for part in reversed(_components(entry, edges.__getitem__, None)) for node in part]
    predecessors, found, changed = reversed_edges(edges), {entry: entry}, True
    rank = {node: number for number, node in enumerate(order)}
    while changed:
        changed = False
        for node in order[1:]:
            common, *others = (predecessor for predecessor in predecessors[node] if predecessor in found)
            for other in others:
                while other is not common:
                    common, other = (found[common], other) if rank[common] > rank[other] else (common, found[other])
            changed |= found.get(node) is not common
            found[node] = common
    return found


class LoopEnd(NamedTuple, Generic[Node]):
    """Follows the last node of a loop. The first of its `nodes` is its header."""

    nodes: list[Node]


def loop_order(entry: Node, successors: Callable[[Node], Iterable[Node]]) -> Iterator[Node | LoopEnd[Node]]:
    """A topological order in which each loop's nodes stay together.

    Plain reverse postorder would put what follows a loop ahead of some of the loop.
    """
    headers: set[Node] = set()

    def forward(node: Node) -> list[Node]:
        return [successor for successor in successors(node) if successor not in headers]

    pending: list[list[Node] | LoopEnd[Node]] = [*_components(entry, forward, None)]
    while pending:
        if isinstance(part := pending.pop(), LoopEnd):
            yield part
        elif len(part) == 1 and part[0] not in forward(part[0]):
            yield part[0]
        else:
            headers.add(part[0])
            pending += [LoopEnd(part), *_components(part[0], forward, set(part))]


def _components(root: Node, successors: Callable[[Node], Iterable[Node]], inside: set[Node] | None) -> list[list[Node]]:
    """Tarjan's strongly connected components, last first, each in the order that its nodes were entered."""
    number, lowest = {root: 0}, {root: 0}
    open_nodes, closed, found = [root], set[Node](), []
    path = [(root, iter(successors(root)), 0)]
    while path:
        node, remaining, height = path[-1]
        for successor in remaining:
            if successor in closed or (inside is not None and successor not in inside):
                continue
            if successor not in number:
                number[successor] = lowest[successor] = len(number)
                path.append((successor, iter(successors(successor)), len(open_nodes)))
                open_nodes.append(successor)
                break
            lowest[node] = min(lowest[node], number[successor])
        else:
            path.pop()
            if lowest[node] == number[node]:
                found.append(open_nodes[height:])
                closed.update(found[-1])
                del open_nodes[height:]
            else:
                parent = path[-1][0]
                lowest[parent] = min(lowest[parent], lowest[node])
    return found
