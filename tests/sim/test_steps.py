"""Memory and control instructions give the bits that a GPU gave."""

import warnings

import numpy as np
import pytest

import gpulab
from gpulab.ptx.forms import Form
from gpulab.sim.decode.steps import QUALIFIERS, step
from gpulab.sim.decode.steps.table import essence
from tests.hopper.test_forms import modelled_forms
from tests.sim import step_cases, texture_cases, unsynced_cases
from tests.sim.recordings import launches

pytestmark = pytest.mark.filterwarnings("error::gpulab.RaceWarning")


def settled(probe, answer):
    rows = np.frombuffer(answer, np.uint8).reshape(probe.threads, -1).copy()
    if probe.settle:
        probe.settle(rows)
    return rows


def difference(name):
    probe = step_cases.probes()[name]
    recorded = settled(probe, launches.answer("steps", name, probe.question()))
    actual = settled(probe, step_cases.answer(name))
    for thread, byte in np.argwhere(actual != recorded)[:1]:
        column = slice(byte // 16 * 16, byte // 16 * 16 + 16)
        got, wanted = (rows[thread, column].tobytes().hex(" ", 4) for rows in (actual, recorded))
        return f"{name}: thread {thread} has {got} from byte {column.start}, and the GPU had {wanted}"
    return None


def recorded_forms():
    """What the bodies of recorded probes spell. The frame around them does not count."""
    bodies = [
        probe.body + probe.functions for name, probe in step_cases.probes().items() if name in launches.read("steps")
    ]
    bodies += [unsynced_cases.source(name) for name in unsynced_cases.NAMES if name in launches.read("unsynced")]
    bodies += [case.form for case in texture_cases.CASES]  # test_textures.py replays these.
    words = {word.rstrip(";") for body in bodies for word in body.split()}
    return {Form(opcode, tuple(modifiers)) for opcode, *modifiers in (word.split(".") for word in words)}


@pytest.mark.parametrize("names", step_cases.families(), ids=lambda names: f"{names[0]} to {names[-1]}")
def test_instructions_give_what_a_gpu_gave(backend, names):
    # A probe has its fence on both sides, and a one-way fence orders only one of them.
    warnings.filterwarnings("ignore", r"(?s).* fence\.(acquire|release)\.", gpulab.RaceWarning)
    assert [found for found in map(difference, names) if found] == []


def test_every_form_has_a_recorded_case():
    recorded = {essence(form) for form in recorded_forms()}
    # A trap loses a GPU's context, so the tests of faults cover it. The others need two launches, as the recorded
    # program dependent_launch.cu has.
    unrecorded = {str(form) for form in step.forms() if form not in recorded}
    # tests/hopper has Hopper's forms, with a recording of their own.
    unrecorded -= {str(form) for form in step.forms() if (form.opcode, form.key) in modelled_forms()}
    assert unrecorded == {"trap", "griddepcontrol.wait", "griddepcontrol.launch_dependents"}


def test_every_qualifier_has_a_recorded_case():
    recorded = {(form.opcode, word) for form in recorded_forms() for word in form.modifiers}
    assert {(opcode, word) for opcode, words in QUALIFIERS.items() for word in words} - recorded == set()
