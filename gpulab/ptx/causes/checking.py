"""Goes through a tree for statements that ptxas would refuse."""

import re
from collections.abc import Container, Iterator, Mapping

from gpulab.ptx.causes.cause import Cause
from gpulab.ptx.causes.declarations import check_directive, check_twice, check_variable
from gpulab.ptx.causes.instructions import InstructionCheck
from gpulab.ptx.causes.names import FunctionNames, StatementPlace
from gpulab.ptx.tree import Directive, Function, Instruction, Item, Scope, Statement, Tree, Variable, walk

_OF_SPELLING = re.compile(
    r"(?i)modifier|qualifier|unexpected (instruction|number)|known instr|syntax|without '|illegal type"
)
"""With none of these, ptxas may well know the opcode and its modifiers, whether or not our table does."""


def find_causes(
    tree: Tree, lines: Container[int] | None = None, complaints: Mapping[int, str] | None = None
) -> Iterator[Cause]:
    """The causes at some lines, or at all. `complaints` are ptxas's by line, if it has seen the text."""

    def is_suspect(line: int) -> bool:
        return lines is None or line in lines

    def declaration(each: Item | Statement) -> Cause | None:
        if isinstance(each, Variable) and is_suspect(each.line):
            return check_variable(each)
        return check_directive(each) if isinstance(each, Directive) and is_suspect(each.line) else None

    for item in tree.items:
        if not isinstance(item, Function):
            yield from filter(None, [declaration(item)])
            continue
        head: list[Statement] = [*item.returns, *item.parameters, *item.directives]
        yield from filter(None, map(declaration, head))
        for given in item.parameters if item.kind == "entry" else ():
            if given.space != "param" and is_suspect(given.line):
                yield Cause(given.line, f"A kernel's parameters are .param, and {given.name} is .{given.space}.")
        if item.body is None:
            continue
        inner = (each.statements for each, _ in walk(item.body) if isinstance(each, Scope))
        for statements in ((*item.returns, *item.parameters, *item.body.statements), *inner):
            yield from (cause for cause in check_twice(statements) if is_suspect(cause.line))
        names = FunctionNames(tree, item)
        for index, each in enumerate(names.body.statements):
            if isinstance(each, Instruction) and is_suspect(each.line):
                may_be_misspelt = complaints is None or bool(_OF_SPELLING.search(complaints.get(each.line, "")))
                cause = InstructionCheck(StatementPlace(names, index), each).check(
                    complaints is not None, may_be_misspelt
                )
            elif isinstance(each, Variable) and each.linkage and is_suspect(each.line):
                cause = Cause(
                    each.line, f"{each.name} must be declared outside any function. Move it above {item.name}."
                )
            else:
                cause = declaration(each)
            yield from filter(None, [cause])
