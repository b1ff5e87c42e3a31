"""Give each instruction the line of the user's that it came from, and drop all other debug data."""

from collections.abc import Mapping
from dataclasses import replace

from gpulab.passes.rename_symbols import map_statements
from gpulab.ptx.locations import JoinedLocator, file_number
from gpulab.ptx.tree import Directive, Function, Item, Scope, Section, Statement, Tree


def take_source_lines(tree: Tree, starts: Mapping[str, int]) -> Tree:
    """The user's files are numbered as one text. `starts` says how many lines come before each."""
    numbered = {number: start for name, start in starts.items() if (number := file_number(tree.items, name))}

    def locate(function: Function) -> Function:
        locator = JoinedLocator(numbered)

        def change(statement: Statement) -> Statement:
            if _is_directive(statement, "loc"):
                assert isinstance(statement, Directive)
                locator.follow(statement.tokens)
            return replace(statement, line=locator.line or 0)

        return replace(function, body=function.body and _without_locations(map_statements(function.body, change)))

    kept = (item for item in tree.items if not isinstance(item, Section) and not _is_directive(item, "file"))
    return Tree(tuple(locate(item) if isinstance(item, Function) else item for item in kept))


def _is_directive(item: Item | Statement, name: str) -> bool:
    return isinstance(item, Directive) and item.name == name


def _without_locations(scope: Scope) -> Scope:
    kept = (statement for statement in scope.statements if not _is_directive(statement, "loc"))
    return Scope(tuple(_without_locations(each) if isinstance(each, Scope) else each for each in kept), scope.line)
