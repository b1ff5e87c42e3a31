import pytest

from gpulab.editor import ptx_completion, ptx_help
from gpulab.ptx import instruction_set
from gpulab.ptx.forms import Form

CELL = """\
.global .u32 counter;
.func (.reg .f32 y) twice(.reg .f32 v) { .reg .u32 %theirs; OTHER: ret; }
.entry k(.param .u64 x,
         .param .u32 n) {
    .reg .pred %done;   // .reg .u32 %commented;
    .reg .u32 %r<3>, %total;
    .reg .f32 %f<12>, %term;
    .reg .u64 %table;
    .shared .align 4 .f32 tile[4 * 8];
    it's not PTX at all ((
LOOP:
    ^
DONE:
"""


def at(typed, cell=CELL):
    """`^` in what is typed is the cursor. With none, that is at its end."""
    before, _, after = cell.replace("^", typed if "^" in typed else f"{typed}^").partition("^")
    return before + after, len(before)


def offered(typed, cell=CELL):
    text, cursor = at(typed, cell)
    start, matches = ptx_completion.complete(text, cursor)
    assert all(each.text.startswith(text[start:cursor]) for each in matches)
    return [each.text for each in matches]


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("sh", "shf shfl shl shr"),
        ("@!%done br", "bra brev brkpt brx"),
        ("AGAIN: sel", "selp"),
        ("{ mov.u32 %r0, 1; pop", "popc"),
        ("mul.", "lo hi wide rn rz rm rp ftz sat f32 f16 f16x2 bf16 bf16x2 f64 f32x2"),
        ("mul.wide.", "u16 u32 s16 s32"),
        ("fma.", "rn rz rm rp"),
        ("and.", "pred b16 b32 b64"),
        ("shfl.", "sync"),
        ("shfl.sync.", "down up bfly idx"),
        ("ld.gl", "global"),
        ("ld.shared.v4.f", "f32"),
        ("ld.shared.n", ""),
        ("ld.global.n", "nc"),
        ("ld.global.f32.", ""),
        ("atom.global.inc.", "u32"),
        ("cp.async.bulk.tensor.2d.shared::c", "shared::cluster shared::cta"),
        ("ld.shared::", "shared::cta shared::cluster"),
        ("cp.async.bulk.shared::cta.global.", "mbarrier::complete_tx::bytes"),
        ("mma.sync.aligned.m8n8k4.col.row.", "f16 f32"),
        ("cvt.rzi.s32.", "f32 f16 f64 bf16"),
        ("mad.u32.", "lo hi wide"),
        ("mov.u32 %r0, %ti", "%tid.x %tid.y %tid.z"),
        ("mov.u32 %r0, %ctaid.", "%ctaid.x %ctaid.y %ctaid.z"),
        ("mov.u32 %r", "%r0 %r1 %r2"),
        ("add.f32 %f1", "%f1 %f10 %f11"),
        ("add.f32 %f0,\n        %te", "%term"),
        ("mov.u32 %r0, 0\n    ad", "add addc"),
        ("mov.u32 %th", ""),
        ("mov.u32 %com", ""),
        ("ld.param.u64 %table, [", "x n"),
        ("ld.shared.f32 %f0, [t^];", "tile"),
        ("red.add.u32 [c", "counter"),
        ("@%done bra ", "LOOP DONE"),
        ("@", "%done"),
        ("call (%f0), tw", "twice"),
        (".re", ".reg .reqntid .reqnctapercluster"),
        (".reg .f", ".f32 .f64 .f16 .f16x2"),
        (".shared .align 8 .p", ""),
        (".reg .u32 %", ""),
        ("// ad", ""),
        ("/* one\n ld.^ */", ""),
    ],
)
def test_tab_offers_what_can_stand_there(typed, expected):
    assert offered(typed) == expected.split()


def test_registers_that_fit_the_operand_come_first():
    assert offered("add.f32 %f0, %t")[:3] == ["%term", "%total", "%table"]
    assert offered("ld.global.v2.f32 {%f0, %f1}, [%t")[0] == "%table"
    assert offered("selp.u32 %r0, %r1, %r2, %")[0] == "%done"


def test_thousands_of_families_of_registers_are_not_all_spelled_out():
    declarations = "".join(f".reg .u32 %r{number}_<100>;\n" for number in range(2000))
    assert len(offered("mov.u32 %", f".entry k() {{\n{declarations}^")) < 4000


def test_a_kernel_on_one_line_and_its_head_are_completed():
    assert offered("%a", ".entry k() { .reg .u32 %abc; mov.u32 ^") == ["%abc", "%aggr_smem_size"]
    assert offered(".pa", ".entry k(.param .u64 x, ^") == [".param"]
    assert offered(".en", "^") == [".entry"]


@pytest.mark.parametrize("opcode", ["add", "cvt", "ld", "atom", "mma", "cp", "mbarrier"])
def test_taking_any_offered_modifier_leads_to_a_whole_form(opcode):
    for choose in (min, max, lambda words: words[len(words) // 2]):
        typed = opcode
        while words := offered(f"{typed}."):
            typed += f".{choose(words)}"
        assert instruction_set.find(Form.read(typed)), typed


@pytest.mark.parametrize(
    ("typed", "parts"),
    [
        (
            "fm^a.rn.f32 %f0, %f1, %f2, %f3;",
            ["fma.rn.f32 d, a, b, c;", "d = a * b + c", "rounded to nearest", "any GPU"],
        ),
        ("fma.rn.f32 %f0, %f1, %f2, %f3;", ["Example:\n  fma.rn.f32 %f1, %f2, %f3, %f4;"]),
        ("mul.wide.u32 %table, ", ["d: a .u64 register, written", "a: a .u32 register or a constant"]),
        ("@%done shfl.sync.do^wn.b32", ["d, a, b, clamp, mask;", "0xffffffff is the whole warp"]),
        ("shfl.sync.up.b32", ["%r1, %r2, 1, 0, 0xffffffff;"]),
        ("cvt.rn.f16x2.f32", ["a in the upper half and b in the lower"]),
        ("membar.cta", ["__threadfence_block()"]),
        ("ld.global.f16", ["gpulab knows no ld.global.f16"]),
        ("redux", ["sm_80 (Ampere) or later", "redux.sync(.and|.or|.xor).b32"]),
        ("atom.global.add.f64 ", ["sm_60 or later"]),
        ("wgmma.fence", ["--arch sm_90a"]),
        ("ld.global.v4.", ["ld.global.v4.f32 {d0, d1, d2, d3}, [a];"]),
        ("mov.u32 %r0, %nt^id.y;", ["blockDim.y", "mov.u32 %r1, %ntid.y;"]),
        ("add.u32 %to^tal, 1, 2;", ["%total: .reg .u32", "d = a + b"]),
        (".sha^red .f32 more[4];", ["a block's threads share"]),
    ],
)
def test_shift_tab_explains_the_instruction_or_the_name(typed, parts):
    told = ptx_help.explain(*at(typed))
    assert [part for part in parts if part not in told] == [], told


@pytest.mark.parametrize("typed", ["", "// add.f32", "nonsense.f32 ", "((("])
def test_shift_tab_is_silent_elsewhere(typed):
    assert ptx_help.explain(*at(typed)) is None


def test_every_opcode_has_help_that_fits_a_tooltip():
    for opcode in instruction_set.rows():
        told = ptx_help.explain(opcode, len(opcode))
        assert "Example:" in told and "Needs:" in told and "?" not in told, told


def test_no_place_in_a_broken_cell_raises():
    text = at('mma.sync.{%f0, [x+, @ ..:: "é\n call (a, .reg')[0]
    for cursor in range(len(text) + 1):
        assert 0 <= ptx_completion.complete(text, cursor).start <= cursor
        assert ptx_help.explain(text, cursor) != ""
