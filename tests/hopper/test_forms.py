"""Each Hopper instruction against a model of it, on the simulator and on a GPU."""

import functools
import re

import numpy as np
import pytest

from gpulab.backends import selection
from gpulab.ptx.forms import Form
from gpulab.ptx.parser import parse
from gpulab.ptx.tree import Instruction, walk
from gpulab.sim.decode.steps.table import essence
from tests.hopper import barrier_cases, copy_cases, pipeline, wgmma_cases
from tests.hopper.frame import forms

pytestmark = pytest.mark.filterwarnings("error")
CASES = [*barrier_cases.cases(), *copy_cases.cases(), *wgmma_cases.cases()]


def assert_as_modelled(case, check=True):
    for found, expected in zip(case.run(check), case.expected(), strict=True):
        np.testing.assert_array_equal(found, expected, case.name)


@functools.cache
def modelled_forms():
    """Each as its opcode and its key."""
    functions = (function for case in CASES for function in parse(case.ptx).functions)
    used = [
        Form(each.opcode, each.modifiers)
        for f in functions
        for each, _ in walk(f.body)
        if isinstance(each, Instruction)
    ]
    used += forms("wgmma", having=["mma_async"])  # These are `every_shape`, which takes a while to write out.
    used += map(Form.read, re.findall(r"setmaxnreg[\w.]+", pipeline.SOURCE))
    return {(form.opcode, essence(form).key) for form in used}


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, id=case.name, marks=pytest.mark.sweep if n > 5 and n % 4 else ())
        for n, case in enumerate(CASES)
    ],
)
def test_an_instruction_does_what_its_model_does_with_no_finding(hopper, case):
    assert_as_modelled(case, check=hopper == "sim")


@pytest.mark.sweep
def test_guards_raise_no_alarm_and_change_no_result(guarded):
    if selection.current().arch != "sm_90":
        pytest.skip("needs a Hopper GPU")
    for case in CASES[:: 1 if guarded == "gpu" else 5]:
        assert_as_modelled(case)


@pytest.mark.sweep
def test_so_does_wgmma_in_every_shape(hopper):
    for case in wgmma_cases.every_shape()[:: 1 if hopper == "gpu" else 7]:
        assert_as_modelled(case, check=False)
