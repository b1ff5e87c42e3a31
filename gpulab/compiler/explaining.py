"""Gives the causes of ptxas's refusals. ptxas stays the judge: a line that it accepts is never an error."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from gpulab.errors import CompileError
from gpulab.ptx.causes import syntax
from gpulab.ptx.causes.cause import Cause
from gpulab.ptx.causes.checking import find_causes
from gpulab.ptx.tree import Tree
from gpulab.text import quote_line
from gpulab.toolchain.diagnostics import Diagnostic

_MOST_CAUSES = 20


def explain(errors: Sequence[Diagnostic], text: str, shown: str, read: Tree | CompileError) -> list[Diagnostic]:
    """`read` is what our parser made of `text`. `shown` is the user's text, before macros."""
    refused = {error.line: error for error in errors if error.line}
    if isinstance(read, CompileError):
        is_syntax = not errors or read.line in refused or any("syntax error" in error.message for error in errors)
        lines = [line for line in (read.line, *refused) if line]
        if not (is_syntax and lines):
            return list(errors)
        cause = syntax.mend(text, lines[:2]) or _parsers_cause(read)
        return [_diagnostic(cause, shown, next(iter(errors), None))]
    if not refused:  # A 32-bit address, for one, is refused with no line.
        anywhere = itertools.islice(_each_once(find_causes(read, complaints={})), _MOST_CAUSES)
        return [*(_diagnostic(cause, shown, None) for cause in anywhere), *errors]

    if unfinished := syntax.mend_punctuation(text, min(refused)):
        return [_diagnostic(unfinished, shown, refused[min(refused)])]
    causes = find_causes(read, refused, {line: error.message for line, error in refused.items()})
    found = {cause.line: cause for cause in reversed(list(itertools.islice(causes, 10 * _MOST_CAUSES)))}
    if not found:
        return list(errors)
    # One misspelt declaration makes every use of it fail, and a line that has no cause often follows from another.
    once = {cause.line for cause in _each_once(found[line] for line in sorted(found))}
    return [
        _diagnostic(found[line], shown, error) if line in found else error
        for line, error in sorted(refused.items())
        if line in once or line not in found
    ]


def forewarn(tree: Tree, shown: str) -> list[Diagnostic]:
    """What ptxas would refuse, for a machine that does not have it."""
    causes = itertools.islice(_each_once(find_causes(tree)), _MOST_CAUSES)
    found = (cause._replace(reason=f"A GPU would refuse this. {cause.reason}") for cause in causes)
    return [_diagnostic(cause, shown, None, "warning") for cause in found]


def _each_once(causes: Iterable[Cause]) -> Iterator[Cause]:
    seen = set()
    for cause in causes:
        if cause.reason not in seen or not re.search(r"declare[sd]|no label", cause.reason):
            yield cause
        seen.add(cause.reason)


def _parsers_cause(error: CompileError) -> Cause:
    reason = str(error).partition("\n")[0].partition(": ")[2]
    return Cause(error.line or 1, f"{reason[0].upper()}{reason[1:]}.")


def _diagnostic(cause: Cause, shown: str, original: Diagnostic | None, severity: str = "error") -> Diagnostic:
    rows = [quote_line(shown, cause.line)]
    rows += [f"{'Write:' if index == 0 else '':<8}{code}" for index, code in enumerate(cause.write)]
    if original:
        elsewhere = f" (line {original.line})" if original.line not in (None, cause.line) else ""
        rows.append(f"ptxas:  {original.message}{elsewhere}")
    return Diagnostic(severity, cause.reason, cause.line, None, f"line {cause.line}", "\n".join(rows))
