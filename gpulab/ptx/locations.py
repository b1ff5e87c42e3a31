"""Which line of the user's CUDA C++ a PTX statement came from, according to `.file` and `.loc` directives."""

import re
from collections.abc import Iterable, Mapping, Sequence

from gpulab.ptx.tree import Directive, Function, Item, integer, walk


def file_number(items: Iterable[Item], name: str) -> int | None:
    """The number by which `.loc` knows the user's text. Linked modules' texts have the same name and higher ones."""
    files = (item.tokens for item in items if isinstance(item, Directive) and item.name == "file")
    own = (int(tokens[0]) for tokens in files if re.split(r"[/\\]", tokens[1].strip('"'))[-1] == name)
    return min(own, default=None)


def first_file(items: Sequence[Item], function: Function, names: Iterable[str]) -> str | None:
    """Of these files, the one from which a function has code first."""
    numbered = {str(file_number(items, name)): name for name in names}
    places = (each.tokens[0] for each, _ in walk(function.body) if isinstance(each, Directive) and each.name == "loc")
    return next((numbered[number] for number in places if number in numbered), None)


class Locator:
    """Follows one function's `.loc` directives. Code inlined from a header is at the innermost line of the user's."""

    def __init__(self, file: int | None) -> None:
        self.file = file
        self.line: int | None = None
        self._lines: dict[tuple[int, ...], int | None] = {}

    def follow(self, tokens: Sequence[str]) -> int | None:
        own = tuple(integer(token) or 0 for token in tokens[:3])
        if (line := self._users_line(own)) is not None:
            self.line = line or self.line
        elif "inlined_at" in tokens:
            caller = tuple(integer(token) or 0 for token in tokens[tokens.index("inlined_at") + 1 :])
            line = self._users_line(caller)
            self.line = self._lines.get(caller, self.line) if line is None else line
        self._lines[own] = self.line
        return self.line

    def _users_line(self, place: tuple[int, ...]) -> int | None:
        return place[1] if place[0] == self.file else None


class JoinedLocator(Locator):
    """For several files of the user's. `starts` says, by a file's number, how many lines come before it."""

    def __init__(self, starts: Mapping[int, int]) -> None:
        super().__init__(None)
        self._starts = starts

    def _users_line(self, place: tuple[int, ...]) -> int | None:
        return place[1] and self._starts[place[0]] + place[1] if place[0] in self._starts else None
