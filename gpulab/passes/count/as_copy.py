"""Rename a counting kernel and what it calls, so that they can join the module that they were made from.

They then share its variables, and a pointer to one of its functions still means the same.
"""

from dataclasses import replace

from gpulab.passes.count.table import TABLE
from gpulab.passes.rename_symbols import map_statements, rename_symbols
from gpulab.passes.survey import instructions_of
from gpulab.ptx.analysis.cfg import reached_from
from gpulab.ptx.operands import CallOperands
from gpulab.ptx.tree import Function, Instruction, Item, Statement, Tree, Variable


def as_copy(counting: Tree, kernel: str, suffix: str) -> list[Item]:
    """The kernel's name and the table's both gain `suffix`."""
    functions = {function.name: function for function in counting.functions}
    callees = {
        name: {CallOperands.read(each).target for each in instructions_of(function) if each.opcode == "call"}
        & functions.keys()
        for name, function in functions.items()
    }

    def redirect(statement: Statement) -> Statement:
        if isinstance(statement, Instruction) and statement.opcode == "call":
            if (call := CallOperands.read(statement)).target in functions:
                return replace(statement, operands=call._replace(target=call.target + suffix).operands())
        return statement

    def copy(function: Function) -> Function:
        assert function.body
        linkage = ("visible",) if function.kind == "entry" else ()
        return replace(
            function, name=function.name + suffix, linkage=linkage, body=map_statements(function.body, redirect)
        )

    copies = [copy(functions[name]) for name in sorted(reached_from([kernel], callees))]
    prototypes = [replace(function, body=None) for function in copies if function.kind == "func"]
    table = next(variable for variable in counting.variables if variable.name == TABLE)
    items: list[Function | Variable] = [table, *prototypes, *copies]
    return [rename_symbols(item, {TABLE: TABLE + suffix}) for item in items]
