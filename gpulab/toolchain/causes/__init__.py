"""The cause of a compiler's complaint about CUDA C++, and what to write instead. The compiler judges what is valid.

Each rule takes a `Complaint`, and answers if it knows that mistake. NVRTC and nvcc word their messages alike.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from gpulab.text import quote_line
from gpulab.toolchain.causes import declarations, expressions, host_code, spelling
from gpulab.toolchain.causes.complaint import Complaint, Rule, Subject
from gpulab.toolchain.diagnostics import CELL, Diagnostic

_RULES: tuple[Rule, ...] = (
    spelling.misspelt_qualifier,
    expressions.unmatched_bracket,
    *declarations.RULES,
    *host_code.RULES,
    *expressions.RULES,
    spelling.unknown_name,
)
_MOST_EXPLAINED = 12


def with_causes(diagnostics: Sequence[Diagnostic], text: str, is_program: bool = False) -> list[Diagnostic]:
    """The errors that only follow from an explained one are left out. `text` is the user's, with its line numbers."""
    subject, kept = Subject(text, is_program), list[Diagnostic]()
    explained: list[Complaint] = []
    for diagnostic in diagnostics:
        if diagnostic.file != CELL or not diagnostic.line or len(kept) > _MOST_EXPLAINED:
            kept.append(diagnostic)
            continue
        complaint, is_error = Complaint(subject, diagnostic.message, diagnostic.line), diagnostic.severity == "error"
        if is_error and any(_follows(complaint, earlier) for earlier in explained):
            continue
        if not (cause := next(filter(None, (rule(complaint) for rule in _RULES)), None)):
            kept.append(diagnostic)
            continue
        advice, line = (cause, diagnostic.line) if isinstance(cause, str) else cause
        if line != diagnostic.line:
            advice += f"\n{quote_line(text, line)}"
        # The compiler's notes and guesses are about symptoms.
        message = re.split(r"\n|; did you mean", diagnostic.message)[0]
        if is_error:
            explained.append(complaint)
        if not any((each.advice, each.severity) == (advice, diagnostic.severity) for each in kept):
            kept.append(replace(diagnostic, message=message, line=line, advice=advice))
    return kept


def _follows(later: Complaint, earlier: Complaint) -> bool:
    """It is on the same line, or about what the earlier line failed to declare, or after the parser lost its way."""
    if later.line == earlier.line:
        return True
    if earlier.says(r'expected a "\("') and later.says("expected") and later.function is earlier.function:
        return True
    if (container := earlier.has(r"\bstd::(\w+)\s*<")) and later.function is earlier.function:
        if later.says(rf"\b{container[1]}<"):
            return True
    launched = later.says(r"kernel call to non-global function '(\w+)'")
    return (launched[1] if launched else later.unknown) in re.findall(r"\w+", earlier.row)
