"""The part of the C preprocessor that hand-written PTX uses: constants, `#ifdef` and `#include`.

ptxas runs no preprocessor. Every line keeps its number: an included file is folded onto one line.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable

from gpulab.errors import CompileError
from gpulab.text import MAX_BYTES, blank_comments, error_at

_DIRECTIVE = re.compile(r"[ \t]*#[ \t]*(\w*)[ \t]*(.*)")
_WORD = re.compile(r'"[^"]*"?|[\w$%]+')
_DEFINITION = re.compile(r"([A-Za-z_]\w*)(?:\s+(.*))?")
_MAX_DEPTH = 64
_MAX_STEPS = 2_000_000
_SUPPORTED = "#define NAME value, #undef, #ifdef, #ifndef, #else, #endif and #include"


def expand_macros(text: str, defines: Iterable[str], include: Callable[[str], str | None]) -> str:
    """Expand `text`, given `NAME=value` strings and a function that returns an included file's text."""
    macros = {}
    for define in defines:
        name, equals, value = define.partition("=")
        if not name.isidentifier():
            raise CompileError(f"-D{define}: a PTX macro is a name and a value, such as -DTILE=16.")
        macros[name] = value if equals else "1"
    if not macros and not ("#" in text and re.search(r"^[ \t]*#", blank_comments(text), re.MULTILINE)):
        return text
    return "\n".join(_Expander(macros, include).lines(text, 0))


class _Expander:
    def __init__(self, macros: dict[str, str], include: Callable[[str], str | None]) -> None:
        self.macros = macros
        self.include = include
        self.steps = self.size = 0

    def lines(self, text: str, depth: int) -> list[str]:
        output = []
        conditions: list[tuple[bool, int]] = []
        for number, line in enumerate(blank_comments(text).split("\n"), 1):
            active = all(taken for taken, _ in conditions)
            try:
                if directive := _DIRECTIVE.match(line):
                    word, rest = directive[1], directive[2].strip()
                    is_condition = self.condition(word, rest, conditions, number)
                    output.append(self.command(word, rest, depth) if active and not is_condition else "")
                else:
                    output.append(self.substitute(line.rstrip(), ()) if active else "")
            except CompileError as error:
                raise error if depth else error_at(text, number, str(error)) from None
        if conditions:
            raise error_at(text, conditions[-1][1], "this condition has no #endif")
        return output

    def condition(self, word: str, rest: str, conditions: list[tuple[bool, int]], line: int) -> bool:
        if word in ("if", "elif"):
            raise CompileError(f"PTX cannot use #{word}; it has {_SUPPORTED}")
        if word in ("ifdef", "ifndef"):
            if len(conditions) == _MAX_DEPTH:
                raise CompileError(f"conditions nest more than {_MAX_DEPTH} deep")
            conditions.append(((rest in self.macros) == (word == "ifdef"), line))
        elif word in ("else", "endif"):
            if not conditions:
                raise CompileError(f"#{word} has no #ifdef before it")
            taken, opened = conditions.pop()
            if word == "else":
                conditions.append((not taken, opened))
        else:
            return False
        return True

    def command(self, word: str, rest: str, depth: int) -> str:
        if word == "define" and (definition := _DEFINITION.fullmatch(rest)):
            self.macros[definition[1]] = definition[2] or ""
        elif word == "undef":
            self.macros.pop(rest, None)
        elif word == "include":
            text = self.include(rest[1:-1])
            if text is None:
                raise CompileError(f"cannot find {rest}; add its folder with -I")
            self.spend(text, depth)
            return " ".join(line for line in self.lines(text, depth + 1) if line)
        elif word != "line" and not word.isdigit():
            shown = f"#{word} {rest[:40]}".rstrip()
            raise CompileError(f"PTX cannot use {shown}; it has {_SUPPORTED}. A comment starts with //")
        return ""

    def substitute(self, text: str, expanding: tuple[str, ...]) -> str:
        def replace(word: re.Match[str]) -> str:
            if word[0] not in self.macros or word[0] in expanding:
                return word[0]
            self.spend(self.macros[word[0]], len(expanding))
            return self.substitute(self.macros[word[0]], (*expanding, word[0]))

        return _WORD.sub(replace, text) if self.macros else text

    def spend(self, text: str, depth: int) -> None:
        self.steps += 1
        self.size += len(text)
        if depth >= _MAX_DEPTH:
            raise CompileError(f"macros or includes nest more than {_MAX_DEPTH} deep")
        if self.steps > _MAX_STEPS or self.size > MAX_BYTES:
            raise CompileError("macros and includes expand beyond the limit of 16 MiB")
