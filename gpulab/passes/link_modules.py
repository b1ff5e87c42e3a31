"""Copy into a module the device functions and variables that it needs from other modules.

Linking on the tree leaves one whole program for the assembler, which can then inline across cells.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeGuard

from gpulab.errors import CompileError
from gpulab.passes.rename_symbols import map_statements, rename_symbols
from gpulab.ptx.analysis.symbols import references
from gpulab.ptx.tree import Directive, Function, Item, Statement, Tree, Variable

Symbol = Function | Variable


@dataclass(eq=False)
class _Unit:
    name: str
    tree: Tree
    keeps_lines: bool = False
    defined: dict[str, Symbol] = field(init=False)
    declared: dict[str, Symbol] = field(init=False)
    renames: dict[str, str] = field(default_factory=dict)
    taken: set[str] = field(default_factory=set)
    shared: set[str] = field(default_factory=set)
    """Its weak definitions for which an earlier unit's serve."""

    def __post_init__(self) -> None:
        symbols = [item for item in self.tree.items if isinstance(item, Function | Variable)]
        self.defined = {item.name: item for item in symbols if _is_definition(item)}
        self.declared = {item.name: item for item in symbols if item.name not in self.defined}


def _is_definition(item: Symbol) -> bool:
    if isinstance(item, Function):
        return item.body is not None
    return "extern" not in item.linkage or item.space == "shared"  # Dynamic shared memory is spelled extern.


def _is_kernel(item: Symbol) -> bool:
    return isinstance(item, Function) and item.kind == "entry"


def _is_announced(item: Item) -> TypeGuard[Function]:
    """A kernel has a prototype only where another one launches it."""
    return isinstance(item, Function) and item.kind == "entry" and item.body is None


def link_modules(main: Tree, libraries: Sequence[tuple[str, Tree]], source_name: Callable[[str], str]) -> Tree:
    """Return `main` with what it reaches in the named libraries.

    `source_name` turns a C++ symbol into its plain name, so that PTX and C++ can call each other with no
    `extern "C"`.
    """
    linker = _Linker(_Unit("this module", main), [_Unit(*library) for library in libraries], source_name)
    linker.refuse_duplicates()
    linker.resolve_all()
    return Tree(tuple(linker.items()))


def link_program(files: Sequence[Tree]) -> Tree:
    """All that the files of one program define. They have no debug data, and keep the lines on their nodes."""
    main, *others = (_Unit(f"file {number}", tree, keeps_lines=True) for number, tree in enumerate(files, 1))
    linker = _Linker(main, others, str)
    for unit in others:
        for item in unit.defined.values():
            if "weak" in item.linkage and item.name in linker.in_use:  # A template's instance, which each file has.
                unit.shared.add(item.name)
            else:
                linker.take(unit, item)
    linker.resolve_all()
    return Tree(tuple(linker.items()))


class _Linker:
    def __init__(self, main: _Unit, libraries: list[_Unit], source_name: Callable[[str], str]) -> None:
        self.main = main
        self.libraries = libraries
        self.source_name = source_name
        self.in_use = set(main.defined)
        self.pending: list[tuple[_Unit, Symbol]] = [(main, item) for item in main.defined.values()]
        self.launched = {item.name for unit in (main, *libraries) for item in unit.tree.items if _is_announced(item)}
        self.by_name: dict[str, list[tuple[_Unit, Symbol]]] = defaultdict(list)
        for unit in (main, *libraries):
            for item in unit.defined.values():
                if not _is_kernel(item) or item.name in self.launched:
                    self.by_name[source_name(item.name)].append((unit, item))

    def refuse_duplicates(self) -> None:
        owners: dict[str, _Unit] = {}
        for unit in (*self.libraries, self.main):
            for name, item in unit.defined.items():
                exported = "visible" in item.linkage or (_is_kernel(item) and "weak" not in item.linkage)
                if exported and owners.setdefault(name, unit) is not unit:
                    raise self.duplicate(name, owners[name], unit, item.line if unit is self.main else None)

    def duplicate(self, name: str, first: _Unit, second: _Unit, line: int | None) -> CompileError:
        fix = "Rename one, or link only one of them."
        if first.name == second.name:
            fix += f" If {first.name} was edited, run the cells that link it again."
        twice = f"{self.source_name(name)} is defined twice, in {first.name} and in {second.name}."
        return CompileError(f"{twice} {fix}", line)

    def resolve_all(self) -> None:
        while self.pending:
            unit, item = self.pending.pop()
            for name in sorted(references(item)):
                if name in unit.defined:
                    self.take(unit, unit.defined[name])
                elif name not in unit.renames and (found := self.find(unit, name)):
                    self.check_match(unit, unit.declared.get(name), *found)
                    unit.renames[name] = self.take(*found)
                elif name in unit.declared and name not in unit.renames:
                    unit.taken.add(name)  # vprintf and its like, or an error for the assembler to report.

    def find(self, user: _Unit, name: str) -> tuple[_Unit, Symbol] | None:
        if name.startswith("%"):
            return None
        plain = self.source_name(name)
        candidates = [(unit, item) for unit, item in self.by_name.get(plain, ()) if unit is not user]
        exact = [pair for pair in candidates if pair[1].name == name]
        # Two different C++ symbols are two overloads, never each other.
        candidates = exact or [pair for pair in candidates if plain in (name, pair[1].name)]
        candidates = [pair for pair in candidates if "visible" in pair[1].linkage] or candidates
        if len(candidates) > 1 and not (exact and all("weak" in item.linkage for _, item in candidates)):
            if candidates[0][0] is not candidates[1][0]:
                raise self.duplicate(name, candidates[0][0], candidates[1][0], None)
            symbols = ", ".join(item.name for _, item in candidates)
            raise CompileError(f"{plain} is overloaded in {candidates[0][0].name}. Call one of: {symbols}.")
        return candidates[0] if candidates else None

    def check_match(self, user: _Unit, declared: Symbol | None, owner: _Unit, defined: Symbol) -> None:
        if declared is None or _outline(declared) == _outline(defined):
            return
        if isinstance(declared, Variable) and isinstance(defined, Variable):
            if declared.space == defined.space and not declared.size:
                return
        raise CompileError(
            f"{self.source_name(declared.name)} is declared in {user.name} as {_outline(declared)}, "
            f"but {owner.name} defines it as {_outline(defined)}. Make the declaration match.",
            declared.line if user is self.main else None,
        )

    def take(self, unit: _Unit, item: Symbol) -> str:
        """Mark a definition as needed, and return its name in the linked module."""
        if unit is not self.main and item.name not in unit.taken and item.name not in unit.shared:
            unit.taken.add(item.name)
            name = item.name
            while name in self.in_use:
                name += "$linked"
            self.in_use.add(name)
            if name != item.name:
                unit.renames[item.name] = name
            self.pending.append((unit, item))
        return unit.renames.get(item.name, item.name)

    def items(self) -> Iterator[Item]:
        """The header, every prototype, the libraries' variables, `main`, and the libraries' functions."""
        header = [i for i in self.main.tree.items if isinstance(i, Directive) and i.name in _HEADER]
        own = [
            rename_symbols(item, self.main.renames) if isinstance(item, Function | Variable) else item
            for item in self.main.tree.items
            if item not in header and getattr(item, "name", None) not in self.main.renames
        ]
        files = [int(i.tokens[0]) for i in own if isinstance(i, Directive) and i.name == "file"]
        copied: list[Item] = []
        for unit in reversed(self.libraries):
            copied += _copy(unit, offset=max([1, *files]))
            files = [*files, *(int(i.tokens[0]) for i in copied if isinstance(i, Directive))]
        variables = [item for item in copied if isinstance(item, Variable)]
        prototypes = {
            item.name: replace(item, body=None)
            for item in (*copied, *own)
            if isinstance(item, Function) and (item.kind == "func" or item.name in self.launched)
        }
        yield from header
        yield from prototypes.values()
        yield from variables
        for item in (*own, *(item for item in copied if not isinstance(item, Variable))):
            if not (isinstance(item, Function) and item.body is None):
                yield item


_HEADER = ("version", "target", "address_size")


def _outline(item: Symbol) -> str:
    if isinstance(item, Variable):
        return f"{item.size} bytes in .{item.space}"
    taken, returned = ([f"{p.size} bytes" for p in group] for group in (item.parameters, item.returns))
    return f"a function from ({', '.join(taken)}) to ({', '.join(returned)})"


def _copy(unit: _Unit, offset: int) -> Iterator[Item]:
    """What is needed of a library. Its lines become 0, and its files are numbered after `offset`."""

    def move(statement: Statement) -> Statement:
        if isinstance(statement, Directive) and statement.name in ("loc", "file"):
            # The rest of a .loc points into the library's debug sections, which stay behind.
            rest = statement.tokens[1 : 3 if statement.name == "loc" else None]
            return Directive(statement.name, (str(int(statement.tokens[0]) + offset), *rest))
        return replace(statement, line=0)

    for item in unit.tree.items:
        if isinstance(item, Directive) and item.name == "file" and unit.taken:
            yield Directive("file", (str(int(item.tokens[0]) + offset), *item.tokens[1:]))
        elif isinstance(item, Function | Variable) and item.name in unit.taken:
            if item.name in unit.defined and not _is_definition(item):
                continue
            item = replace(rename_symbols(item, unit.renames), line=0)
            if isinstance(item, Function) and item.body is not None and not unit.keeps_lines:
                item = replace(item, body=map_statements(item.body, move))
            yield item
