"""Every per-thread instruction form against what a GPU computed."""

import itertools

import numpy as np
import pytest

import gpulab
from gpulab.ptx.forms import expand
from gpulab.sim.operation import operation
from gpulab.toolchain.assembler import Assembler
from tests.sim.draws import Draw, digest
from tests.sim.recordings import instruction_kernels, record_instructions
from tests.sim.recordings.instruction_cases import cases_of
from tests.sim.recordings.instruction_replay import TOLERANCE_OF, differences, simulate

FORMS = instruction_kernels.thread_forms()
OPCODES = sorted({form.opcode for form in FORMS})


@pytest.fixture(scope="module")
def recorded():
    return record_instructions.read()[1]


def samples_of(opcode):
    """The first, the last and one other form of each of the opcode's patterns."""
    forms = [list(expand(pattern)) for pattern in operation.patterns(opcode)]
    return list(dict.fromkeys(form for each in forms for form in (each[0], Draw(each[0]).choice(each), each[-1])))


def test_every_form_is_recorded_on_the_present_operands(recorded):
    present = {str(form): digest(cases_of(form)) for form in FORMS}
    assert {form: entry.operands for form, entry in recorded.items() if form in present} == present


def test_only_approximate_forms_have_a_tolerance():
    assert set(TOLERANCE_OF) == {form for form in FORMS if form.which("approx", "full")}


def test_no_form_has_two_meanings():
    patterns = [pattern for opcode in OPCODES for pattern in operation.patterns(opcode)]
    assert sum(len(list(expand(pattern))) for pattern in patterns) == len(FORMS)


@pytest.mark.parametrize("opcode", OPCODES)
def test_a_form_computes_what_the_gpu_did(opcode, recorded):
    wrong = []
    for form in (form for form in FORMS if form.opcode == opcode):
        cases = cases_of(form)
        wrong += differences(form, cases, simulate(form, cases), recorded[str(form)])
    assert not wrong, "\n".join(wrong[:20])


@pytest.mark.parametrize("opcode", OPCODES)
def test_the_recording_kernels_give_the_recorded_results(backend, opcode, recorded):
    forms, wrong = samples_of(opcode), []
    module = gpulab.compile_ptx(instruction_kernels.module_of(forms))
    for form in forms:
        cases = cases_of(form)
        wrong += differences(form, cases, instruction_kernels.launch(module, form, cases), recorded[str(form)])
    assert not wrong, "\n".join(wrong[:20])


@pytest.mark.parametrize("opcode", OPCODES)
def test_a_value_that_all_threads_share_acts_as_if_each_had_a_copy(opcode):
    for form in samples_of(opcode):
        cases, draw = cases_of(form), Draw(form)
        for shared in itertools.product((False, True), repeat=len(cases)):
            picked = cases[:, draw.bits(16) % cases.shape[1]]
            rows = [row[:1] if one else row for row, one in zip(picked, shared, strict=True)]
            copies = [np.resize(row, 16) for row in rows]
            for got, expected in zip(simulate(form, rows), simulate(form, copies), strict=True):
                assert (got == expected).all(), (str(form), rows)


@pytest.mark.parametrize("name", ["fma.rn.f32", "fma.rn.f64", "fma.rm.f64", "fma.rz.f64"])
def test_a_single_thread_fuses_as_the_gpu_did(name, recorded):
    (form,) = expand(name)
    cases = cases_of(form)
    results = np.concatenate([simulate(form, case[:, None])[0] for case in cases.T])
    assert not differences(form, cases, [results], recorded[name])


@pytest.mark.nvrtc
def test_the_assembler_accepts_every_form():
    body = "\n".join(map(instruction_kernels.instruction_of, FORMS))
    text = f"{instruction_kernels.HEADER}.entry every() {{\n{instruction_kernels.REGISTERS}{body}\nret;\n}}"
    assembled = Assembler("sm_90", ()).assemble(text)
    assert assembled.cubin, assembled.log
