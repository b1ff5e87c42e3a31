"""The shapes of the editor's answers, which are the same for each language."""

import textwrap
from collections.abc import Sequence
from typing import Literal, NamedTuple

CompletionKind = Literal["keyword", "function", "property", "instance", "param", "class"]
"""JupyterLab has a colour for each of these."""

_WIDTH = 76  # JupyterLab's tooltip scrolls sideways beyond about this.


class Completion(NamedTuple):
    text: str
    kind: CompletionKind
    detail: str = ""


class Completions(NamedTuple):
    """Each match replaces the text from `start` to the cursor."""

    start: int
    matches: Sequence[Completion] = ()


def help_text(
    usage: str, meaning: str, operands: Sequence[str], example: str, needs: str, more: Sequence[str] = ()
) -> str:
    """`usage` and `example` are code. Each of `operands` is a line such as "mask: the lanes that take part"."""
    parts = [
        usage,
        textwrap.fill(meaning, _WIDTH),
        "\n".join(textwrap.fill(row, _WIDTH, initial_indent="  ", subsequent_indent="    ") for row in operands),
        f"Example:\n{textwrap.indent(example, '  ')}" if example else "",
        textwrap.fill(f"Needs: {needs}", _WIDTH) if needs else "",
        *more,
    ]
    return "\n\n".join(filter(None, parts))
