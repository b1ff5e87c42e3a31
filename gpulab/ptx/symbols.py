"""Which module-level symbols each function and variable refers to."""

from __future__ import annotations

from collections.abc import Iterable

from gpulab.ptx.tree import Directive, Function, Instruction, Tree, Variable, names_in, walk


def references(item: Function | Variable) -> set[str]:
    """Every name that the item uses, less its own parameters, labels and outermost declarations."""
    if isinstance(item, Variable):
        return set(names_in([item.initializer]))
    used: set[str] = set()
    for statement, _ in walk(item.body):
        if isinstance(statement, Instruction):
            used.update(names_in(statement.operands))
        elif isinstance(statement, Variable):
            used.update(names_in([statement.initializer]))
        elif isinstance(statement, Directive) and statement.name == "calltargets":
            used.update(statement.tokens)
    return used - local_names(item)


def local_names(function: Function) -> set[str]:
    """The names that hide a module-level symbol throughout the function."""
    statements = function.body.statements if function.body else ()
    return {
        statement.name
        for statement in (*function.parameters, *function.returns, *statements)
        if not isinstance(statement, Directive) and hasattr(statement, "name")
    }


def addressed_functions(tree: Tree) -> set[str]:
    """The device functions that a pointer can lead to."""
    names = set(names_in(variable.initializer for variable in tree.variables))
    for function in tree.functions:
        for statement, _ in walk(function.body):
            if isinstance(statement, Instruction) and statement.opcode != "call":
                names.update(names_in(statement.operands))
    defined = {function.name for function in tree.functions if function.kind == "func"}
    aliases = (item.tokens for item in tree.items if isinstance(item, Directive) and item.name == "alias")
    return names & (defined | {tokens[0] for tokens in aliases if tokens and tokens[-1] in defined})


class SymbolGraph:
    """Answers what a kernel can reach, reading each function once."""

    def __init__(self, tree: Tree) -> None:
        self._uses: dict[str, set[str]] = {}
        for item in tree.items:
            if isinstance(item, Function | Variable):
                self._uses.setdefault(item.name, set()).update(references(item))
            elif isinstance(item, Directive) and item.name == "alias" and item.tokens:
                self._uses.setdefault(item.tokens[0], set()).update(item.tokens[2:])

    def reachable(self, roots: Iterable[str]) -> set[str]:
        """The roots and every name that they use, directly or not. Special registers count as names."""
        seen = set(roots)
        pending = list(seen)
        while pending:
            fresh = self._uses.get(pending.pop(), set()) - seen
            seen |= fresh
            pending += fresh
        return seen
