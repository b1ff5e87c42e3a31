"""The parts of an instruction that have a meaning beyond its spelling: addresses, calls, spaces and types."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from gpulab.ptx.constants import Constant, evaluate, signed
from gpulab.ptx.forms import Form
from gpulab.ptx.tree import Brackets, Expression, Instruction, Name, Number, Operand, integer, type_size

MALFORMED = (LookupError, ValueError, StopIteration, RecursionError, AssertionError)
"""What reading an instruction can raise before the assembler has accepted it."""
_SPACES = ("global", "shared", "local", "const", "param")


def spelling(instruction: Instruction) -> str:
    return ".".join((instruction.opcode, *instruction.modifiers))


def is_address(operand: Operand) -> bool:
    return isinstance(operand, Brackets) and operand.opener == "["


def constant(operand: Operand) -> int | None:
    if isinstance(operand, Number) and (value := integer(operand.text)) is not None:  # Nearly always.
        return signed(value)
    base, offset = split_sum(operand) or ("", 0)
    return offset if base is None else None


def split_sum(operand: Operand) -> tuple[str | None, int] | None:
    """The name and the constant in `a+4`, `[a+-4]`, `[a+4*16]`, `a` or `8`. None for anything else."""
    if isinstance(operand, Brackets) and operand.opener == "[" and len(operand.items) == 1:
        operand = operand.items[0]
    base, parts = None, operand.parts if isinstance(operand, Expression) else (operand,)
    if isinstance(first := parts[0], Name) and "." not in first.text and parts[1:2] in ((), ("+",), ("-",)):
        base, parts = first.text, parts[1:]
    try:
        offset = evaluate(Expression(parts), _no_symbol) if parts else 0
    except ValueError:
        return None
    return (base, signed(offset)) if isinstance(offset, int) else None


def constant_value(operand: Operand) -> Constant | None:
    """An integer or a float, or None if the operand has a name in it."""
    try:
        return evaluate(operand, _no_symbol)
    except (ValueError, RecursionError):
        return None


def _no_symbol(name: str, generic: bool) -> int:
    raise ValueError(f"{name} is not a number")


class CallOperands(NamedTuple):
    results: Sequence[Operand]
    target: str
    arguments: Sequence[Operand]

    @classmethod
    def read(cls, instruction: Instruction) -> CallOperands:
        operands = instruction.operands
        position, target = next((index, o.text) for index, o in enumerate(operands) if isinstance(o, Name))
        results, arguments = operands[:position], operands[position + 1 : position + 2]
        return cls(_listed(results), target, _listed(arguments))

    def operands(self) -> tuple[Operand, ...]:
        results = [Brackets("(", tuple(self.results))] if self.results else []
        return (*results, Name(self.target), Brackets("(", tuple(self.arguments)))


def _listed(operands: Sequence[Operand]) -> Sequence[Operand]:
    return operands[0].items if operands and isinstance(operands[0], Brackets) else ()


def spaces_of(instruction: Instruction | Form) -> list[str]:
    words = (modifier.partition("::")[0] for modifier in instruction.modifiers)
    return [word for word in words if word in _SPACES]


def element_size(instruction: Instruction) -> int:
    return next(filter(None, map(type_size, instruction.modifiers)), 0)


Value = str | int | Operand


def at(base: str, offset: int = 0) -> Brackets:
    return Brackets("[", (Expression((Name(base), "+", Number(str(offset)))) if offset else Name(base),))


def _as_operand(value: Value) -> Operand:
    if isinstance(value, int):
        return Number(str(value)) if value >= 0 else Expression(("-", Number(str(-value))))
    return Name(value) if isinstance(value, str) else value


def instruction_from(spelling: str, *operands: Value, when: str | None = None, negated: bool = False) -> Instruction:
    opcode, *modifiers = spelling.split(".")
    return Instruction(opcode, tuple(modifiers), tuple(map(_as_operand, operands)), when, negated)
