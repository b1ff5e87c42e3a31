"""Source, PTX and machine code, coloured as the notebook's editor would."""

import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from gpulab.display.markup import escape, span
from gpulab.display.theme import SYNTAX

_OPENS_FUNCTION = re.compile(r"__global__|__device__[^;=]*\(|\.entry\b|\.func\b|^\s*def \w+\(")
_LONGEST_LEAD = 16
_ASSEMBLY = re.compile(
    r"""(?P<comment>//[^\n]*|/\*.*?\*/)|(?P<string>"[^"\n]*")|(?P<modifier>\.[A-Za-z_0-9][\w:]*)
    |(?P<register>%[\w$]+(?:\.[xyzw]\b)?|\b(?:U?[RP](?:\d+|Z|T)|SR_\w+)\b)|(?P<number>\b\d(?:\w|\.\d)*)
    |(?P<word>[A-Za-z_$][\w$]*:?)|(?P<other>\s+|.)""",
    re.VERBOSE | re.DOTALL,
)


def _assembly_tokens(text: str) -> Iterator[tuple[str, str]]:
    """An opcode is the first word of a statement. Pygments has no lexer for SASS."""
    starting, guarded = True, False
    for token in _ASSEMBLY.finditer(text):
        kind, value = token.lastgroup or "", token[0]
        if kind in ("word", "register") and guarded:
            guarded = False
        elif kind == "word" and starting and not value.endswith(":"):
            kind, starting = "keyword", False
        elif kind == "modifier":
            starting = False
        starting |= value in ";{" or "\n" in value
        guarded |= value == "@"
        yield kind, value


@functools.cache
def _lexer(language: str) -> Any:
    from pygments.lexers.c_like import CudaLexer  # type: ignore[import-untyped, unused-ignore]
    from pygments.lexers.python import PythonLexer  # type: ignore[import-untyped, unused-ignore]

    return (PythonLexer if language == "python" else CudaLexer)(stripnl=False, ensurenl=False)


def _source_tokens(text: str, language: str) -> Iterator[tuple[str, str]]:
    kinds = {"Comment.Preproc": "modifier", "Name.Builtin": "register", "Keyword": "keyword"}
    kinds |= {"Comment": "comment", "Literal.Number": "number", "Literal.String": "string"}
    for token, value in _lexer(language).get_tokens(text):
        yield next((kind for prefix, kind in kinds.items() if str(token).startswith(f"Token.{prefix}")), ""), value


def highlight(lines: Sequence[str], language: str) -> list[str]:
    """The HTML of each line. `language` is `cuda`, `python`, `ptx` or `sass`."""
    rows, text = [""], "\n".join(lines)
    for kind, value in _source_tokens(text, language) if language in ("cuda", "python") else _assembly_tokens(text):
        for index, piece in enumerate(value.split("\n")):
            if index:
                rows.append("")
            rows[-1] += span("", escape(piece), color=SYNTAX[kind]) if piece and kind in SYNTAX else escape(piece)
    # nbconvert shortens text that is nothing but spaces, so an indent goes inside the span that follows it.
    return [re.sub(r"^(\s+)(<span[^>]*>)", r"\2\1", row) for row in rows[: len(lines)]]


def excerpt(text: Sequence[str], wanted: Iterable[int]) -> list[int | None]:
    """The numbers of the wanted lines and of those that lead up to them in their functions. None is a gap."""
    shown: list[int | None] = []
    last = 0
    for line in sorted(line for line in wanted if 0 < line <= len(text)):
        before = range(line, max(last, line - _LONGEST_LEAD), -1)
        opening = next((number for number in before if _OPENS_FUNCTION.search(text[number - 1])), None)
        start = opening or (last + 1 if last and line - last <= _LONGEST_LEAD else line)
        if last and start > last + 1:
            if text[last].strip() == "}":
                shown.append(last := last + 1)
            if start > last + 1:
                shown.append(None)
        shown += range(start, line + 1)
        last = line
    return [*shown, last + 1] if 0 < last < len(text) and text[last].strip() == "}" else shown
