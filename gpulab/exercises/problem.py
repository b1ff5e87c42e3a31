"""One trial of an exercise: the arguments of the call, and the right answers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpulab.exercises.inputs import ONE_NEGATIVE, ONE_POSITIVE
from gpulab.exercises.sizes import Size


class NoAnswer(ValueError):
    """The reference's result is empty, as a stencil's is for the least size."""


class CallSlot(NamedTuple):
    """One argument of the solution."""

    name: str
    before: Any
    answer: NDArray[Any] | None = None
    """What it must hold afterwards. None if it must be left alone."""
    marked: bool = False
    """Whether `before` is a marker, and not a value for the kernel to use."""


class Case(NamedTuple):
    size: Size
    kind: str
    """Of the random inputs."""
    inputs: list[Any]
    """As the reference takes them."""
    slots: list[CallSlot]
    constants: dict[str, Any]
    answered: list[int]
    """The positions of the slots that have answers, in the reference's order."""

    @property
    def answers(self) -> list[NDArray[Any]]:
        return [answer for position in self.answered if (answer := self.slots[position].answer) is not None]

    @property
    def _ordered_inputs(self) -> list[NDArray[Any]]:
        return [each for each in self.inputs if isinstance(each, np.ndarray) and each.dtype.kind in "iuf" and each.size]

    def asks_for_extreme(self) -> bool:
        """Whether all that is asked for is an input's maximum or minimum."""
        extremes = [end for each in self._ordered_inputs if each.size > 1 for end in (each.max(), each.min())]
        return [answer.size for answer in self.answers] == [1] and self.answers[0].item() in extremes

    def describe_extremes(self) -> str:
        """Where each occurs once."""
        values = max(self._ordered_inputs, key=np.size, default=None)
        if values is None:
            return ""
        if self.kind in (ONE_NEGATIVE, ONE_POSITIVE):
            return f"Here only input element {np.abs(values).argmax():,} has the other sign."
        return f"Here only input element {values.argmax():,} is the largest, and only {values.argmin():,} the smallest."

    def arguments(self) -> list[Any]:
        return copies([slot.before for slot in self.slots])

    def describe_call(self, callee: str) -> str:
        def kind_of(value: Any) -> str:
            return f"{value.dtype} array" if isinstance(value, np.ndarray) else type(value).__name__

        return f"{callee}({', '.join(f'{slot.name}: {kind_of(slot.before)}' for slot in self.slots)})"


def copies(values: Sequence[Any]) -> list[Any]:
    """So that code which writes its input cannot change a later run."""
    return [value.copy() if isinstance(value, np.ndarray) else value for value in values]


def split_answers(returned: Any, updates: int, outputs: int) -> list[NDArray[Any]]:
    """The reference's result as one array for each input that is updated, and then one for each output."""
    count = updates + outputs
    if count > 1 and not (isinstance(returned, tuple | list) and len(returned) == count):
        given = len(returned) if isinstance(returned, tuple | list) else 1
        order = f": the {updates} in in_place, and then the outputs" if updates else ""
        fix = f" If it is right, give outputs={given - updates}." if given >= max(updates, 1) else ""
        raise ValueError(f"The reference must return a tuple of {count} arrays{order}. It returns {given}.{fix}")
    answers = [np.array(each, ndmin=1, order="C") for each in (returned if count > 1 else [returned])]
    for answer in answers:
        if answer.dtype.kind not in "biufc" or not answer.size:
            raise (ValueError if answer.size else NoAnswer)(
                f"An exercise's reference must return one array of numbers for each output, "
                f"not {answer.dtype} {answer.shape}."
            )
    return answers


def refuse_unlike_parts(returned: Any) -> None:
    """A tuple for one output is stacked into one array, as `(a.min(), a.max())` should be. Not every tuple can be."""
    if isinstance(returned, tuple):
        parts = [np.asarray(part) for part in returned]
        if len({(part.shape, part.dtype if part.ndim else None) for part in parts}) > 1:
            raise ValueError(
                f"The reference returns {len(parts)} results that differ in shape or type, and the exercise has one "
                f"output. Give outputs={len(parts)}, or join them with np.stack."
            )


def updated_slot(name: str, before: Any, answer: NDArray[Any]) -> CallSlot:
    if not (isinstance(before, np.ndarray) and before.shape == answer.shape):
        raise ValueError(
            f"{name} is updated in place, so it must be an array with the shape of the reference's result for it, "
            f"{answer.shape}. It has the shape {np.shape(before)}."
        )
    return CallSlot(name, before, answer.astype(before.dtype))


def output_slot(name: str, answer: NDArray[Any], initial: float | None) -> CallSlot:
    blank = np.empty_like(answer)
    if initial is not None or answer.dtype.kind in "fc":
        blank[...] = np.nan if initial is None else initial
        if initial is None and answer.dtype.kind == "f":  # A NaN that no arithmetic gives.
            blank.view(f"u{blank.itemsize}")[...] |= 0x55
    elif answer.dtype.kind == "b":
        blank[...] = ~answer
    else:
        blank.view(np.uint8)[...] = 0xAB
    return CallSlot(name, blank, answer, marked=initial is None)
