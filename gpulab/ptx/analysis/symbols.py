"""Which module-level symbols each function and variable refers to."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from gpulab.ptx.analysis.cfg import reached_from
from gpulab.ptx.tree import Directive, Function, Instruction, Tree, Variable, names_in, walk

DEVICE_RUNTIME_PREFIX = "__cudaCDP"
"""Of the functions through which a kernel launches kernels, or calls CUDA in any other way."""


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


def aliases(tree: Tree) -> dict[str, str]:
    """From each `.alias` to the function that it stands for."""
    listed = (item.tokens for item in tree.items if isinstance(item, Directive) and item.name == "alias")
    return {tokens[0]: tokens[-1] for tokens in listed if tokens}


def functions_by_name(tree: Tree) -> dict[str, Function]:
    """Those that have a body. An alias gets a copy under its own name."""
    found = {function.name: function for function in tree.functions}
    return found | {alias: replace(found[name], name=alias) for alias, name in aliases(tree).items() if name in found}


def recursive_functions(callees: Mapping[str, set[str]]) -> set[str]:
    return {name for name, called in callees.items() if name in reached_from(called, callees)}


def addressed_functions(tree: Tree) -> set[str]:
    """The device functions that a pointer can lead to."""
    names = set(names_in(variable.initializer for variable in tree.variables))
    for function in tree.functions:
        for statement, _ in walk(function.body):
            if isinstance(statement, Instruction) and statement.opcode != "call":
                names.update(names_in(statement.operands))
    return {name for name, function in functions_by_name(tree).items() if function.kind == "func" and name in names}


class SymbolGraph:
    """Answers what a kernel can reach, reading each function once."""

    def __init__(self, tree: Tree) -> None:
        self._uses: dict[str, set[str]] = {}
        for item in tree.items:
            if isinstance(item, Function | Variable):
                self._uses.setdefault(item.name, set()).update(references(item))
        for alias, target in aliases(tree).items():
            self._uses.setdefault(alias, set()).add(target)

    def reachable(self, roots: Iterable[str]) -> set[str]:
        """The roots and every name that they use, directly or not. Special registers count as names."""
        return reached_from(roots, self._uses)
