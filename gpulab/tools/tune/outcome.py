"""From the trials to a `Tuning`, with what the user should know about it."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Mapping
from enum import Enum, auto

from gpulab.backends.output import warn_at_caller
from gpulab.display.quantities import counted, duration
from gpulab.display.report import Note
from gpulab.errors import LaunchError
from gpulab.runtime.contents import Contents
from gpulab.tools.timing import setting_for
from gpulab.tools.timing.result import Timing
from gpulab.tools.tune.judging import Judge
from gpulab.tools.tune.result import Rejection, Tuning
from gpulab.tools.tune.trial import Trial, TrialLog
from gpulab.tools.tune.variants import Variants

_MOST_QUOTED = 3


class Ending(Enum):
    SEARCHED = auto()
    STOPPED = auto()
    REMEMBERED = auto()


def conclude(variants: Variants, log: TrialLog, judge: Judge, ending: Ending, seconds: float) -> Tuning:
    space, setting = variants.space, setting_for(judge.backend, cold=True)
    trials = {at: each if each.same_as is None else log.trials[each.same_as] for at, each in sorted(log.trials.items())}
    rejected = tuple(Rejection(dict(space.choice(at)), each.reason) for at, each in trials.items() if each.reason)
    if not (ranking := log.ranking()):
        raise LaunchError(_why_none(variants.kernel._name, rejected))
    timed = [at for at, each in trials.items() if each.samples and not each.reason]
    timed.sort(key=lambda at: (trials[at].rank, at != ranking[0]))
    timings = tuple(
        (dict(choice), Timing(tuple(trials[at].samples), str(choice), setting, _limit=trials[at].limit))
        for at, choice in zip(timed, map(space.choice, timed), strict=True)
    )
    warnings = [*_names_with_no_effect(variants, log.trials), *_work_that_all_skip(judge)]
    for warning in warnings:
        warn_at_caller(warning, RuntimeWarning)
    best = space.choice(ranking[0])
    make_shape = variants.shape(best)
    assert make_shape
    launch = variants.launch_to_keep(best, make_shape())
    warnings += _doubts(judge, trials[ranking[0]], rejected, len(timings))
    warnings += _variables_not_passed_on(variants, launch._launcher.kernel._contents)
    notes = (*(Note(each, warning=True) for each in warnings), Note(_account(space.size, log, ending, seconds)))
    return Tuning(launch, rejected, variants.kernel._name, space.values, timings, notes)


def _why_none(name: str, rejected: tuple[Rejection, ...]) -> str:
    if not rejected:
        return "The launch function returned None for every candidate. Return (grid, block) for those to try."
    kinds = {each._kind: each for each in reversed(rejected)}
    quoted = list({id(each): each for each in (*reversed(kinds.values()), *rejected)}.values())[:_MOST_QUOTED]
    rest = [f"... and {len(rejected) - len(quoted):,} more."] if len(rejected) > len(quoted) else []
    return "\n".join([f"Every candidate for {name} was rejected.", *map(repr, quoted), *rest])


def _account(size: int, log: TrialLog, ending: Ending, seconds: float) -> str:
    trials = log.trials.values()
    tried = "all" if len(trials) == size else f"{len(trials):,} of"
    if ending is Ending.REMEMBERED:
        text = f"Remembered from a search of {tried} {counted(size, 'candidate')}. Only the winner was checked again."
    else:
        verb = "Stopped after" if ending is Ending.STOPPED else "Tried"
        text = f"{verb} {tried} {counted(size, 'candidate')}, in {duration(seconds)}."
    if len(trials) < size:
        text += " The same call goes on from here" + ("." if ending is Ending.STOPPED else ", if given more seconds.")
    if left_out := sum(not (each.reason or each.identity) for each in trials):
        text += f" The launch function left out {left_out:,}."
    if repeats := sum(each.same_as is not None for each in trials):
        text += f" {repeats:,} had the same code and shape as another, and took its result."
    return text


def _names_with_no_effect(variants: Variants, trials: Mapping[int, Trial]) -> Iterator[str]:
    choices = {at: variants.space.choice(at) for at, each in trials.items() if each.identity or each.reason}
    for name in variants.space.values:
        alike = collections.defaultdict(list)
        for at, choice in choices.items():
            alike[repr({**choice, name: None})].append(trials[at].identity)
        compared = [identities for identities in alike.values() if len(identities) > 1 and any(identities)]
        if compared and all(len(set(identities)) == 1 for identities in compared):
            if name in (*variants.in_source, *variants.in_template):
                fix = (
                    f"Check that {variants.kernel._name} itself uses it. #ifdef does not see a value: write #if {name}."
                )
            else:
                fix = (
                    f"It only goes to the launch function. To set it in the source, make it a macro: #define {name} 1."
                )
            yield f"{name} changed neither the code nor the shape, so it was not tuned. {fix}"


def _work_that_all_skip(judge: Judge) -> Iterator[str]:
    """It may be a border, which the reference has from the array's earlier contents."""
    if judge.fewest_unwritten and judge.answers.reference is not None:
        names = " and ".join(output.name for output in judge.answers.cleared)
        yield (
            f"No candidate writes {judge.fewest_unwritten:,} of the elements of {names}, which only look right because "
            "they held the answer already. Check that the launch function covers them, or tune on outputs of zeros."
        )


def _doubts(judge: Judge, winner: Trial, rejected: tuple[Rejection, ...], passed: int) -> Iterator[str]:
    if judge.answers.doubt:
        yield judge.answers.doubt
    if winner.warning:
        yield f"From the winner's run: {winner.warning}"
    if judge.answers.reference is None and sum("the first candidate" in each.reason for each in rejected) > passed:
        yield (
            "Most candidates differ from the first, which may itself be wrong. Give the right answer as reference=. "
            "With a dict, as in reference={'out': expected}, other arrays are not compared."
        )


def _variables_not_passed_on(variants: Variants, winner: Contents) -> Iterator[str]:
    for name, data in variants.variables.items():
        if name in winner.variables and winner.variables[name][1].size != len(data):
            yield (
                f"The size of {name} depends on the candidate, so it did not get the values that it has in your "
                "module. Give it one size, the largest that any candidate needs."
            )
