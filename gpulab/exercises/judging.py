"""Whether what a run left in its arguments is right."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpulab import exercises
from gpulab.display.report import Report
from gpulab.exercises.failure import CheckFailed
from gpulab.exercises.mismatch import Mismatch
from gpulab.exercises.problem import Case, copies
from gpulab.exercises.sizes import show_size
from gpulab.exercises.task import parameters
from gpulab.launch_config import Shape

_TOLERANCES = {2: 1e-2, 4: 1e-4, 8: 1e-10}
"""By the size of a float."""


def refuse_spoiled_inputs(case: Case, results: Sequence[Any], call: str) -> None:
    for slot, result in zip(case.slots, results, strict=True):
        before = slot.before
        if slot.answer is None and isinstance(before, np.ndarray) and _differs(before, result).any():
            changed = np.flatnonzero(_differs(before, result))
            index = tuple(int(n) for n in np.unravel_index(changed[0], before.shape))
            raise CheckFailed(
                f"The input {slot.name} was changed, in {changed.size:,} of {before.size:,} elements. "
                f"{slot.name}{list(index)} was {before[index]}, and is now {result[index]}.\n"
                f"The caller still needs its inputs: only read them. The exercise calls {call}.",
                "spoiled",
                name=slot.name,
                index=index,
                found=result[index].item(),
                expected=before[index].item(),
            )


def _differs(old: NDArray[Any], new: NDArray[Any]) -> NDArray[np.bool_]:
    """By bits, so that a NaN equals itself. A struct goes by its members, since a copy does not keep its padding."""
    if old.dtype.names:
        members = (_differs(old[name], new[name]) for name in old.dtype.names)
        return np.asarray(np.any([each.any(axis=tuple(range(old.ndim, each.ndim))) for each in members], axis=0))
    before, after = (np.frombuffer(each.tobytes(), np.uint8).reshape(*old.shape, old.itemsize) for each in (old, new))
    return np.asarray((before != after).any(axis=-1))


def compare_elements(
    case: Case,
    results: Sequence[Any],
    magnitudes: Sequence[float],
    tolerance: float | None,
    shape: Shape | None,
    hint: str = "",
) -> None:
    """`shape` is that of the launch, if there was just one. A `hint` replaces the one that the pattern suggests."""
    block = math.prod(shape.block) if shape else 0
    threads = block * math.prod(shape.grid) if shape else 0
    for position, answer, typical in zip(case.answered, case.answers, magnitudes, strict=True):
        slot, result = case.slots[position], results[position]
        allowed = _TOLERANCES.get(result.real.itemsize, 0.0) if tolerance is None else tolerance
        before = np.ascontiguousarray(slot.before)
        mismatch = Mismatch(slot.name, result, answer, before, allowed, typical, block, threads, slot.marked)
        if mismatch.states.any():
            rows = [mismatch.headline(), hint or mismatch.hint()]
            has_pattern = result.size > 1
            if has_pattern and exercises.show:
                exercises.show(Report("Not yet", f"the output at size {show_size(case.size)}", [mismatch.picture()]))
            elif has_pattern:
                rows.append(mismatch.as_text())
            index = mismatch.first
            found, expected = result[index].item(), answer[index].item()
            raise CheckFailed("\n".join(rows), "wrong", name=slot.name, index=index, found=found, expected=expected)


def compare_by(compare: Callable[..., Any], case: Case, results: Sequence[Any]) -> None:
    """With the instructor's own comparison."""
    if reason := _objection(compare, case, [results[position] for position in case.answered]):
        if own := _objection(compare, case, case.answers):
            raise ValueError(
                f"The exercise's compare rejects the reference's own answer, at size {show_size(case.size)}: {own}"
            )
        raise CheckFailed(reason, "wrong")


def _objection(
    compare: Callable[..., Any], case: Case, results: Sequence[NDArray[Any]], is_probe: bool = False
) -> str | None:
    def as_returned(arrays: Sequence[NDArray[Any]]) -> Any:
        return tuple(copies(arrays)) if len(arrays) > 1 else arrays[0].copy()

    inputs = copies(case.inputs) if len(parameters(compare)) > 2 else []
    try:
        verdict = compare(as_returned(results), as_returned(case.answers), *inputs)
    except AssertionError as error:
        verdict = str(error).strip() or False
    except Exception as error:  # As when an index that was never written is used.
        return f"The exercise could not compare the result. {type(error).__name__}: {error}"
    if verdict is None and (is_probe or _rejects_nonsense(compare, case)):  # It only asserts.
        return None
    if isinstance(verdict, str) and verdict:
        return verdict
    if np.asarray(verdict).dtype != bool:
        raise TypeError(
            f"An exercise's compare must return True, False or a sentence that says what is wrong, not {verdict!r:.40}."
        )
    if np.all(verdict):
        return None
    found, wanted = (", ".join(_brief(array) for array in arrays) for arrays in (results, case.answers))
    return f"The exercise's comparison rejects the result.\nIt is {found}.\nOne right answer is {wanted}."


def _rejects_nonsense(compare: Callable[..., Any], case: Case) -> bool:
    """One that has only forgotten its `return` does not."""
    flipped = [(~np.frombuffer(each.tobytes(), np.uint8)).view(each.dtype).reshape(each.shape) for each in case.answers]
    with np.errstate(all="ignore"):
        return _objection(compare, case, flipped, is_probe=True) is not None


def _brief(array: NDArray[Any]) -> str:
    return np.array2string(array.ravel(), threshold=8, edgeitems=4, precision=5, max_line_width=200)
