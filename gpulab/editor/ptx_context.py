"""What is around the cursor in PTX, found with patterns, since a cell that is being typed does not parse."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from gpulab.text import blank_comments

_NAME = r"[A-Za-z_$%][\w$]*"
_FUNCTION = re.compile(r"\.(?:entry|func)\b")
_BEFORE_STATEMENT = re.compile(rf"(?:[\s{{}}]|{_NAME}\s*:(?!:))*+")
_INSTRUCTION = re.compile(r"(?:@!?[\w$%]*\s+)?(?P<form>[\w.:]*)(?P<operands>\s.*)?", re.DOTALL)
_DECLARATION = re.compile(
    r"\.(?<![\w.]\.)(?P<space>reg|param|shared|local|global|const)\b(?P<qualifiers>(?:[ \t]*(?:\.\w+|\d+))*+)[ \t]*"
    rf"(?P<names>{_NAME}(?:<\d+>|(?:\[[^\]\n]*\])*)(?:\s*,\s*{_NAME}(?:<\d+>|(?:\[[^\]\n]*\])*))*)"
)
_LABEL = re.compile(rf"^[ \t]*+({_NAME})[ \t]*:(?!:)", re.MULTILINE)
_DEVICE_FUNCTION = re.compile(rf"\.func\s*(?:\([^()]*\))?\s*({_NAME})")


class DeclaredName(NamedTuple):
    name: str
    space: str
    type: str
    length: int | None

    def spellings(self, prefix: str) -> Iterator[str]:
        if self.length is None:
            return iter([self.name] if self.name.startswith(prefix) else [])
        is_possible = self.name.startswith(prefix) or prefix.startswith(self.name)
        numbered = (f"{self.name}{number}" for number in range(min(self.length, 10_000) if is_possible else 0))
        return (name for name in numbered if name.startswith(prefix))


class Surroundings:
    def __init__(self, text: str, cursor: int) -> None:
        self.cursor = cursor
        # A mark at the cursor is blanked only if it is inside a comment or a string.
        marked = blank_comments(f"{text[:cursor]}\1{text[cursor:]}", literals=True)
        self.is_in_code = marked[cursor] == "\1"
        self.code = marked[:cursor] + marked[cursor + 1 :]

    @functools.cached_property
    def statement_start(self) -> int:
        """A line starts a statement, with or without a semicolon before it, unless it continues a list."""
        code = self.code
        start = code.rfind("\n", 0, self.cursor) + 1
        while start and code[(above := code.rfind("\n", 0, start - 1) + 1) : start].rstrip().endswith(","):
            start = above
        start = max(start, code.rfind(";", start, self.cursor) + 1)
        if opening := re.compile(r".*\.(?:entry|func)\b[^{]*\{", re.DOTALL).match(code, start, self.cursor):
            start = opening.end()
        skipped = _BEFORE_STATEMENT.match(code, start, self.cursor)
        return skipped.end() if skipped else start

    @property
    def typed(self) -> str:
        """The statement up to the cursor."""
        return self.code[self.statement_start : self.cursor]

    def instruction(self, text: str) -> re.Match[str] | None:
        """With the groups `form` and `operands`."""
        return None if text.startswith((".", "#", ")", "(")) else _INSTRUCTION.fullmatch(text)

    @functools.cached_property
    def _function(self) -> tuple[int, int]:
        """Where the function that the cursor is in starts, and where the next does."""
        starts = [found.start() for found in _FUNCTION.finditer(self.code)]
        start = max((each for each in starts if each < self.cursor), default=0)
        return start, min((each for each in starts if each >= self.cursor), default=len(self.code))

    def declared(self) -> Iterator[DeclaredName]:
        """This function's own names, and memory that is declared above it."""
        start, end = self._function
        for found in (*_DECLARATION.finditer(self.code, start, end), *_DECLARATION.finditer(self.code, 0, start)):
            if found.start() >= start or found["space"] in ("global", "const", "shared"):
                kind = re.search(r"\.(pred|[bsuf]\d+\w*)", found["qualifiers"])
                for name, count in re.findall(rf"(?:^|,)\s*({_NAME})(?:<(\d+)>)?", found["names"]):
                    number = int(count) if count else None
                    yield DeclaredName(name, found["space"], kind[1] if kind else "", number)

    def labels(self) -> list[str]:
        return _LABEL.findall(self.code, *self._function)

    def functions(self) -> list[str]:
        return _DEVICE_FUNCTION.findall(self.code)
