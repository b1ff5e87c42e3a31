"""What a rule is given: one message of the compiler's, and the code that it is about."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from gpulab.text import blank_comments, line_at
from gpulab.toolchain.cpp.scanner import Statement, bare, statements
from gpulab.toolchain.cpp.visible import VisibleNames

_UNKNOWN = re.compile(
    r"""identifier "(\w+)" is undefined$|(?:undeclared identifier|unknown type name|no template named) '(\w+)'""",
    re.MULTILINE,
)
_LONGEST_ROW = 400


@dataclass
class Subject:
    """The text that was compiled."""

    text: str
    is_program: bool

    @cached_property
    def code(self) -> str:
        return bare(self.text)

    @cached_property
    def rows(self) -> list[str]:
        return self.code.split("\n")

    @cached_property
    def functions(self) -> list[Statement]:
        """Those that are defined outside any class."""
        return [each for each in statements(self.code) if each.function and each.body]

    def line_of(self, statement: Statement) -> int:
        return line_at(self.code, statement.start)


@dataclass
class Complaint:
    subject: Subject
    message: str
    line: int

    def says(self, pattern: str) -> re.Match[str] | None:
        return re.search(pattern, self.message)

    def has(self, pattern: str) -> re.Match[str] | None:
        return re.search(pattern, self.row)

    @cached_property
    def row(self) -> str:
        """Its line, without comments or literals."""
        return "".join(self.subject.rows[self.line - 1 : self.line])[:_LONGEST_ROW]

    @cached_property
    def written(self) -> str:
        """The same with its literals, or as a directive."""
        return blank_comments(self.subject.text[self._start : self._start + len(self.row)])

    @cached_property
    def unknown(self) -> str:
        """The name that the compiler does not know, if that is the complaint."""
        found = _UNKNOWN.search(self.message)
        return found[1] or found[2] if found else ""

    @cached_property
    def visible(self) -> VisibleNames:
        """As of the last statement on its line."""
        end = self._start + len(self.row.rstrip("} \t"))
        return VisibleNames(blank_comments(self.subject.text[:end], literals=True))

    @cached_property
    def function(self) -> Statement | None:
        """The last function that has begun by the end of its line, unless that ended on an earlier line."""
        begun = (each for each in reversed(self.subject.functions) if each.start < self._start + len(self.row))
        return next((each for each in begun if each.end > self._start), None)

    @property
    def is_on_device(self) -> bool:
        if not self.subject.is_program or self.says(r"in device code|(?:from|in) (?:a )?__(?:global|device)__"):
            return True
        return bool(self.function and re.search("__global__|__device__", self.function.head))

    @cached_property
    def _start(self) -> int:
        return sum(len(row) + 1 for row in self.subject.rows[: self.line - 1])


class Elsewhere(NamedTuple):
    """Advice that is about another line than the compiler's."""

    advice: str
    line: int


Rule = Callable[[Complaint], str | Elsewhere | None]
