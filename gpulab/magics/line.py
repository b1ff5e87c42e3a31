"""A magic's line, taken literally and read the same way on every system."""

from __future__ import annotations

import argparse
import inspect
import itertools
from collections.abc import Callable
from typing import Any, NoReturn

from IPython.core.magic import no_var_expand

from gpulab.errors import GpuLabError, trims_frames
from gpulab.toolchain.options import split_words


class LineParser(argparse.ArgumentParser):
    """argparse, with values that may start with a dash, and `--run` taking the rest of the line."""

    def __init__(self, prog: str, error: type[GpuLabError]) -> None:
        super().__init__(prog=prog, add_help=False, allow_abbrev=False)
        self.error_type = error
        self.flags: dict[str, str] = {}
        """Each with its help."""
        self.takes_value: set[str] = set()
        self.replaced: dict[str, str] = {}
        """Another tool's flags, with the way to do the same here."""
        self.takes_rest = False
        """The words after the first that is no flag are a program's, and go in `rest`."""

    def add_argument(self, *flags: str, **settings: Any) -> argparse.Action:
        action = super().add_argument(*flags, **settings)
        if action.help != argparse.SUPPRESS:
            self.flags |= dict.fromkeys(action.option_strings, action.help or "")
        if action.nargs is None:
            self.takes_value.update(action.option_strings)
        return action

    def error(self, message: str) -> NoReturn:
        self.usage = None  # While it parses, argparse keeps the usage here, and would read its % as a format.
        may_be_option = "unrecognized arguments: -" in message and "-c" in self.takes_value
        hint = ' Give compiler options as -c "...".' if may_be_option else ""
        raise self.error_type(f"{self.prog}: {message}.{hint}\n{self.format_usage().strip()}")

    def read(self, line: str) -> argparse.Namespace:
        words: list[str] = []
        code, rest = None, []
        pieces = split_words(line)
        for word, end in pieces:
            if word.startswith("#"):
                break
            if way := self.replaced.get(flag := word.partition("=")[0]):
                raise self.error_type(f"{self.prog}: {flag} is nvcc4jupyter's. {way}.")
            if word == "--run" and word in self.takes_value:
                code = line[end:].strip() or self.error("--run needs some Python after it")
                break
            if word in self.takes_value:
                value = next(pieces, None) or self.error(f"{word} needs a value")
                word = f"{word}={value[0]}"
            elif word[:2] in ("-D", "-I") and word[:2] in self.takes_value:
                word = f"{word[:2]}={word[2:]}"
            words.append(word)
            if self.takes_rest and not word.startswith("-"):
                rest = list(itertools.takewhile(lambda each: not each.startswith("#"), (each for each, _ in pieces)))
                break
        arguments = self.parse_intermixed_args(words)
        arguments.run = code or getattr(arguments, "run", None)
        arguments.rest = rest
        return arguments


PARSERS: dict[str, LineParser] = {}
"""By the magic's name, such as `%%ptx`."""


def magic(kind: Any, parser: LineParser) -> Callable[[Callable[..., Any]], Any]:
    """Register a method as a magic whose line is never expanded, and add its flags to its help."""

    def decorate(method: Callable[..., Any]) -> Any:
        PARSERS[parser.prog] = parser
        method.__doc__ = f"{inspect.getdoc(method)}\n\n{parser.format_help()}"
        return kind(no_var_expand(trims_frames(method)))

    return decorate
