"""Forms, which are opcodes with their modifiers, and the patterns that list them.

A pattern is written `add{.rn|.rz}{.ftz}(.f32|.f64)`, with `{}` optional and `()` required.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

_TYPE = re.compile(r"pred|(?:[bsuf]|bf|tf)\d+(?:x\d)?|u?e\dm\d(?:x\d)?")
_PART = re.compile(r"\{([^}]*)\}|\(([^)]*)\)|([^{(]+)")
_SYNONYMS = {"shared::cta": "shared", "param::entry": "param", "param::func": "param"}


def is_type(word: str) -> bool:
    return bool(_TYPE.fullmatch(word))


@dataclass(frozen=True)
class Form:
    """An opcode with its modifiers, such as `add.rn.f32`."""

    opcode: str
    modifiers: tuple[str, ...]

    @classmethod
    def read(cls, spelling: str) -> Form:
        opcode, *modifiers = spelling.split(".")
        return cls(opcode, tuple(modifiers))

    def __str__(self) -> str:
        return ".".join((self.opcode, *self.modifiers))

    def __contains__(self, modifier: str) -> bool:
        return modifier in self.modifiers

    @property
    def types(self) -> tuple[str, ...]:
        return tuple(filter(_TYPE.fullmatch, self.modifiers))

    @property
    def type(self) -> str:
        return self.types[0]

    def which(self, *choices: str) -> str | None:
        """The first modifier that is among the choices."""
        return next((word for word in self.modifiers if word in choices), None)

    @property
    def key(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The assembler takes modifiers in any order. Only that of types and matrix layouts has a meaning."""
        layouts = tuple(word for word in self.modifiers if word in ("row", "col"))
        return tuple(sorted(self.modifiers)), self.types + layouts

    def without(self, ignored: Container[str]) -> Form:
        """With the short name of each state space, too."""
        return Form(self.opcode, tuple(_SYNONYMS.get(word, word) for word in self.modifiers if word not in ignored))


def _choices(pattern: str) -> list[list[str]]:
    return [
        ["", *optional.split("|")] if optional else required.split("|") if required else [fixed]
        for optional, required, fixed in _PART.findall(pattern)
    ]


def expand(pattern: str) -> Iterator[Form]:
    return (Form.read("".join(parts)) for parts in itertools.product(*_choices(pattern)))


def omit(pattern: str, ignored: Container[str]) -> str:
    """The pattern of the same forms, with some modifiers left out."""
    parts = []
    for choices in _choices(pattern):
        kept = dict.fromkeys(re.sub(r"\.([\w:]+)", lambda m: "" if m[1] in ignored else m[0], each) for each in choices)
        listed = "|".join(filter(None, kept))
        parts.append(listed if len(kept) == 1 else f"{{{listed}}}" if "" in kept else f"({listed})")
    return "".join(parts)


class Slot(NamedTuple):
    """A place for one modifier."""

    words: tuple[str, ...]
    is_required: bool

    def takes(self, word: str) -> bool:
        return word in self.words or _SYNONYMS.get(word) in self.words


def sequences(pattern: str) -> Iterator[tuple[Slot, ...]]:
    """The modifiers of a pattern with one opcode. A choice such as `(.f32.f16|.f64.f32)` gives a sequence for each."""
    parts: list[list[list[Slot]]] = []
    for choices in _choices(pattern):
        words = [choice.split(".")[1:] for choice in choices]
        if len(words) > 1 and all(len(each) <= 1 for each in words):
            parts.append([[Slot(tuple(each[0] for each in words if each), [] not in words)]])
        else:
            parts.append([[Slot((word,), True) for word in each] for each in words])
    return (tuple(itertools.chain(*chosen)) for chosen in itertools.product(*parts))


class FormFit(NamedTuple):
    """How some modifiers fill a sequence of slots."""

    slots: tuple[Slot, ...]
    filled: dict[int, str]
    extra: list[str]

    @property
    def missing(self) -> list[int]:
        return [index for index, slot in enumerate(self.slots) if slot.is_required and index not in self.filled]

    @property
    def is_exact(self) -> bool:
        return not (self.extra or self.missing)


def fit(modifiers: Sequence[str], slots: tuple[Slot, ...]) -> FormFit:
    """A type goes only in the next slot for types, and any other modifier in the first free slot that takes it."""
    for_types = (index for index, slot in enumerate(slots) if is_type(slot.words[0]))
    filled: dict[int, str] = {}
    extra = []
    for word in modifiers:
        for index in itertools.islice(for_types, 1) if is_type(word) else range(len(slots)):
            if index not in filled and slots[index].takes(word):
                filled[index] = word
                break
        else:
            extra.append(word)
    return FormFit(slots, filled, extra)
