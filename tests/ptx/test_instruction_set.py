"""The table of forms, against ptxas."""

import collections
import re

import pytest

from gpulab.ptx import glossary, instruction_set
from gpulab.ptx.causes.checking import find_causes
from gpulab.ptx.examples import example
from gpulab.ptx.forms import Form, omit
from gpulab.ptx.instruction_set import Architecture
from gpulab.ptx.operand_rules import operand_rules
from gpulab.ptx.parser import parse
from gpulab.ptx.special_registers import SPECIAL_REGISTERS
from gpulab.toolchain import assembler, locate

HEAD = """\
.func (.param .b32 r) f(.param .b32 a) { ret; }
.entry k() {
    .reg .b32 %r<200>; .reg .b64 %rd<20>; .reg .f32 %f<200>; .reg .f64 %fd<30>; .reg .pred %p<9>; .reg .b16 %rs<30>;
    .reg .f16 %h<30>; .reg .b128 %rq<9>; .param .b32 result; .param .b32 input; .param .align 16 .b8 argument[16];
    DONE: cases: .branchtargets DONE;
"""
TARGETS = [
    Architecture(int(name.rstrip("a")), name[-1] == "a")
    for name in "50 52 53 60 61 70 72 75 80 86 89 90 90a 100 100a".split()
]


def forms_of(row):
    """Each modifier once, among the first choices of those that must be there."""
    for slots in row.sequences:
        first = [slot.words[0] if slot.is_required else None for slot in slots]
        changed = (
            [*first[:index], word, *first[index + 1 :]] for index, slot in enumerate(slots) for word in slot.words
        )
        yield from (Form(row.opcode, tuple(filter(None, words))) for words in (first, *changed))


CASES = {form: row for rows in instruction_set.rows().values() for row in reversed(rows) for form in forms_of(row)}


def refused(lines, target):
    """ptxas gives all its errors in one run. The last line has one, so that it never starts to generate code."""
    head = f".version {'.'.join(map(str, assembler.newest_ptx_version()))}\n.target {target}\n.address_size 64\n{HEAD}"
    with assembler.Assembler(str(target), (), 1) as tool:
        log = tool.assemble(head + "\n".join([*lines, "nothing; }"])).log
    found = collections.defaultdict(list)
    for line, message in re.findall(r"line (\d+); (?:error|fatal) *: (.*)", log):
        found[int(line) - head.count("\n") - 1].append(message)
    assert len(lines) in found, log[-300:]
    return found


@pytest.mark.nvrtc
def test_every_example_assembles_from_its_architecture_on_and_not_before():
    if locate.cuda_major() != 12:
        pytest.skip("CUDA 13 does not build for the oldest architectures")
    cases = {example(row, form): row.architecture(form) for form, row in CASES.items() if not row.is_removed}
    for name, special in SPECIAL_REGISTERS.items():
        register = {"u32": "%r1", "u64": "%rd1", "pred": "%p1"}[special.type]
        cases[f"mov.{special.type} {register}, {name}{'.x' if special.has_axes else ''};"] = Architecture(
            special.architecture
        )
    errors = {target: refused(list(cases), target) for target in TARGETS}
    first = {
        text: next((each for each in TARGETS if index not in errors[each]), None) for index, text in enumerate(cases)
    }
    assert len(cases) > 2000
    assert {text: first[text] for text, stated in cases.items() if first[text] != max(stated, TARGETS[0])} == {}


def test_no_example_has_a_cause_and_each_has_a_meaning():
    current = {form: row for form, row in CASES.items() if not row.is_removed}
    tree = parse(HEAD + "\n".join(example(row, form) for form, row in current.items()) + "}")
    assert list(find_causes(tree)) == []
    told = (glossary.meaning(form, list(map(str, operand_rules(row, form)))) for form, row in CASES.items())
    assert {text for text in told if "?" in text or "no description" in text} == set()


@pytest.mark.parametrize(
    ("spelling", "is_valid"),
    [
        ("atom.add.global.relaxed.u32.gpu", True),
        ("ld.shared::cta.v2.f32", True),
        ("cvt.rn.f32.f64", True),
        ("cvt.f64.f32", True),
        ("cvt.f32.f64", False),
        ("ld.shared.nc.f32", False),
        ("ld.relaxed.global.u32", False),
        ("add.rn.rn.f32", False),
    ],
)
def test_modifiers_come_in_any_order_but_types_do_not(spelling, is_valid):
    assert (instruction_set.find(Form.read(spelling)) is not None) == is_valid


def test_a_pattern_can_be_given_without_some_modifiers():
    assert (
        omit("ld(.relaxed|.acquire){.global|.nc}.mmio(.b8|.b16)", {"relaxed", "acquire", "nc", "mmio"})
        == "ld{.global}(.b8|.b16)"
    )
