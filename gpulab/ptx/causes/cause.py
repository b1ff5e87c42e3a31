"""What is wrong at one line, and the phrases that causes have in common."""

import difflib
from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Cause(NamedTuple):
    line: int
    reason: str
    write: Sequence[str] = ()
    """Code to put in place of the statement, or of the line if that cannot be parsed."""


def either(words: Iterable[str], most: int = 12) -> str:
    *others, last = listed = list(dict.fromkeys(words))
    if len(listed) > most:
        return f"{', '.join(listed[:most])} and others"
    return f"{', '.join(others)} or {last}" if others else last


def dotted(words: Iterable[str]) -> str:
    return either(f".{word}" for word in words)


def likeness(typed: str, meant: str) -> float:
    """From 0 to 1. The same letters in another order or case count as nearly the same word."""
    typed, meant = typed.lower(), meant.lower()
    ratio = difflib.SequenceMatcher(None, typed, meant).ratio()
    return max(ratio, 0.9) if sorted(typed) == sorted(meant) else ratio


def closest(typed: str, choices: Iterable[str], least: float = 0.6) -> str | None:
    best = max(choices, key=lambda choice: likeness(typed, choice), default=None)
    return best if best and likeness(typed, best) >= least else None


C_TYPES = {"float": "f32", "double": "f64", "half": "f16", "int": "s32", "uint": "u32", "unsigned": "u32"}
C_TYPES |= {"long": "s64", "short": "s16", "char": "s8", "byte": "b8", "bool": "pred", "size_t": "u64", "ptr": "u64"}
C_TYPES |= {f"{prefix}{bits}": f"s{bits}" for prefix in ("i", "int") for bits in (8, 16, 32, 64)}
C_TYPES |= {f"uint{bits}": f"u{bits}" for bits in (8, 16, 32, 64)}
C_TYPES |= {f"{prefix}{bits}": f"f{bits}" for prefix in ("fp", "float") for bits in (16, 32, 64)}
"""What other languages call PTX's types."""
