"""A register that is read before it is written: `sanitize` names it, and so does the fault that follows."""

import re
import warnings

import numpy as np
import pytest

import gpulab
from tests.support import fault_of

START = """\
.entry k(.param .u64 x) {
    .reg .pred %p, %low; .reg .u32 %t, %i, %n, %v; .reg .u64 %base, %at, %own; .reg .f32 %sum;
    ld.param.u64 %base, [x]; mov.u32 %t, %tid.x; setp.lt.u32 %low, %t, 4; mad.wide.u32 %own, %t, 4, %base;
"""
INDEXED = "mad.wide.u32 %at, %i, 4, %base; // read\nst.global.u32 [%at], %t;"
FAULTY = {
    "address": ("%at", "st.global.u32 [%at], %t; // read", "Nothing writes %at."),
    "index": ("%i", INDEXED, "Nothing writes %i."),
    "too late": ("%i", f"{INDEXED}\nmov.u32 %i, %t;", "only written further down, at line 6."),
    "one path": ("%i", f"@!%low bra skip;\nmov.u32 %i, %t;\nskip:\n{INDEXED}", "is written at line 5, but"),
    "under a guard": ("%i", f"@%low mov.u32 %i, %t;\n{INDEXED}", "is written at line 4, but"),
    "predicate": ("%p", "@%p bra done; // read\nst.global.u32 [%own+4000], %t;\ndone:", "the branch at line 4"),
    "guard": ("%p", "@!%p st.global.u32 [%own+4000], %t; // read", "Nothing writes %p."),
    "loop bound": (
        "%n",
        "mov.u32 %i, 0;\nagain:\nmad.wide.u32 %at, %i, 4, %base;\nld.global.u32 %v, [%at];\nadd.u32 %i, %i, 1;\n"
        "setp.lt.u32 %p, %i, %n; // read\n@%p bra again;",
        "the branch at line 10",
    ),
}
QUIET = {
    "sum": ("%sum", "add.f32 %sum, %sum, 1.0; // read\nst.global.f32 [%own], %sum;"),
    "stored": ("%v", "@%low ld.global.u32 %v, [%own];\nst.global.u32 [%own], %v; // read"),
    "shuffled": (
        "%v",
        "@%low mov.u32 %v, 1;\nshfl.sync.down.b32 %i, %v, 1, 31, -1; // read\n@%low st.global.u32 [%own], %i;",
    ),
    "chosen": ("%v", "selp.u32 %i, %t, %v, %low; // read\nst.global.u32 [%own], %i;"),
    "chosen by !": ("%v", "@%low mov.u32 %v, 1;\nselp.u32 %i, %v, 0, !%low; // read\nst.global.u32 [%own], %i;"),
    "let through": (
        "%v",
        "@%low mov.u32 %v, 1;\nsetp.eq.and.u32 %p, %v, 1, !%low; // read\n@%p st.global.u32 [%own], %t;",
    ),
    "endless": ("%n", "mov.u32 %i, 0;\nagain:\nadd.u32 %i, %i, 1;\nsetp.lt.u32 %p, %i, %n; // read\n@%p bra again;"),
}
SOUND = {
    "never used": "add.u32 %i, %v, 1;",
    "same guard": "@%low ld.global.u32 %v, [%own];\nadd.u32 %v, %v, 1;\n@%low st.global.u32 [%own], %v;",
    "both guards": "@%low mov.u32 %v, 1;\n@!%low mov.u32 %v, 2;\nst.global.u32 [%own], %v;",
    "same branch": "@%low bra a;\nmov.u32 %v, 1;\na:\n@%low bra b;\nst.global.u32 [%own], %v;\nb:",
    "not chosen": "@%low mov.u32 %v, 1;\nselp.u32 %i, %v, 0, %low;\nst.global.u32 [%own], %i;",
    "masked": "@%low setp.eq.u32 %p, %t, 1;\nand.pred %p, %p, %low;\n@%p st.global.u32 [%own], %t;",
    "masked in setp": "@%low mov.u32 %v, 1;\nsetp.eq.and.u32 %p, %v, 1, %low;\n@%p st.global.u32 [%own], %t;",
    "outvoted in setp": "@%low mov.u32 %v, 1;\nsetp.eq.or.u32 %p, %v, 1, !%low;\n@%p st.global.u32 [%own], %t;",
    "negated mask": "@%low setp.eq.u32 %p, %t, 1;\nor.pred %p, %p, !%low;\n@%p st.global.u32 [%own], %t;",
    "negated choice": "@%low mov.u32 %v, 1;\nselp.u32 %i, 0, %v, !%low;\nst.global.u32 [%own], %i;",
    "slct": "@%low mov.u32 %v, 1;\nsub.u32 %n, 3, %t;\nslct.u32.s32 %i, %v, 0, %n;\nst.global.u32 [%own], %i;",
    "times zero": "@%low mov.u32 %v, 1;\nselp.u32 %n, 1, 0, %low;\nmul.lo.u32 %i, %v, %n;\nst.global.u32 [%own], %i;",
    "float mask": "@%low mov.u32 %v, 1;\nselp.b32 %sum, 0, -1, %low;\nor.b32 %i, %v, %sum;\nst.global.u32 [%own], %i;",
    "broadcast": "@%low mov.u32 %v, 1;\nshfl.sync.idx.b32 %v, %v, 0, 31, -1;\nst.global.u32 [%own], %v;",
    "cleared": "xor.b32 %v, %v, %v;\nst.global.u32 [%own], %v;",
    "path not taken": "setp.lt.u32 %p, %t, 99;\n@%p mov.u32 %v, 1;\nst.global.u32 [%own], %v;",
}


def launch_of(body):
    return gpulab.compile_ptx(f"{START}{body}\nret;\n}}")["k"][1, 32]


def line_of_read(body):
    return (START + body).partition("// read")[0].count("\n") + 1


def array():
    return np.zeros(32, np.uint32)


def skip_real_gpu(checker):
    if checker == "gpu":
        pytest.skip("a GPU's registers start with whatever was left there, so there may be no fault")


def quietly(launch, **settings):
    """The simulator also warns of what `sanitize` finds."""
    with warnings.catch_warnings(action="ignore"):
        return str(fault_of(lambda: launch(array(), **settings)))


@pytest.mark.parametrize("name", FAULTY)
def test_the_fault_names_the_register_and_its_line(checker, name):
    register, body, reason = FAULTY[name]
    skip_real_gpu(checker)
    for check in (True, False) if checker == "sim" else (True,):
        said = quietly(launch_of(body), check=check)
        assert re.search(f"{register} (was|may have been) read before .*, at line {line_of_read(body)}\\.", said)
        assert reason in said


@pytest.mark.parametrize("name", [*FAULTY, *QUIET])
def test_sanitize_names_it_and_its_advice_works(sim, name):
    register, body, *_ = (FAULTY | QUIET)[name]
    found = launch_of(body).sanitize(array())[0]
    assert (found.kind, found.lines[0]) == ("uninitialized", line_of_read(body))
    assert f"k read {register} before anything wrote it" in found.message
    fixed = launch_of(re.search("as in (.*)", found.message)[1] + body)
    assert "uninitialized" not in [each.kind for each in fixed.sanitize(array())]


def test_the_thread_is_one_that_really_missed_the_write(sim):
    assert launch_of(QUIET["stored"][1]).sanitize(array())[0].threads == ((4, 0, 0),)
    assert launch_of(QUIET["shuffled"][1]).sanitize(array())[0].threads == ((3, 0, 0),)


def test_a_checked_launch_warns_and_an_endless_loop_is_stopped(sim):
    with pytest.warns(UserWarning, match="read %sum before"):
        launch_of(QUIET["sum"][1])(array())
    assert "%n was read before" in quietly(launch_of(QUIET["endless"][1]))


@pytest.mark.parametrize("name", SOUND)
def test_a_value_that_never_matters_is_no_finding(sim, name):
    assert launch_of(SOUND[name]).sanitize(array()) == []


@pytest.mark.parametrize(
    "body",
    [
        "st.global.u32 [%own+4000], %v;",
        "@%low mov.u64 %at, %own;\n@%low st.global.u32 [%at+4000], %t;",
        "@%low mov.u64 %at, %own;\n@!%low mov.u64 %at, %base;\nst.global.u32 [%at+4000], %t;",
        "@%low bra a;\nmov.u64 %at, %own;\na:\n@%low bra b;\nst.global.u32 [%at+4000], %t;\nb:",
    ],
)
def test_a_fault_with_another_cause_blames_no_register(checker, body):
    assert "before anything wrote" not in quietly(launch_of(body))


def test_it_is_followed_into_a_function(checker):
    skip_real_gpu(checker)
    function = ".func clear(.reg .u64 %p) { st.global.u32 [%p], 0; ret; }"
    launch = gpulab.compile_ptx(f"{function} {START}call clear, (%at);\n}}")["k"][1, 32]
    assert re.search("%at .* before anything wrote it, at line 4", quietly(launch))


def test_each_call_starts_with_fresh_registers(sim):
    text = """.func (.reg .u32 %r) f(.reg .u32 %a) { .reg .pred %q; setp.eq.u32 %q, %a, 0; @%q mov.u32 %r, 1; ret; }
    .entry k(.param .u32 n) { .reg .u32 %i, %n, %v; .reg .pred %p; mov.u32 %i, 0; ld.param.u32 %n, [n];
    again: call (%v), f, (%i); add.u32 %i, %i, 1; setp.lt.u32 %p, %i, %n; @%p bra again; }"""
    launch = gpulab.compile_ptx(text)["k"][1, 2]
    assert launch.sanitize(1) == []
    assert "read %r before" in launch.sanitize(2)[0].message


@pytest.mark.cuda_cpp
def test_a_compilers_undefined_values_are_no_finding(sim):
    source = """struct __align__(16) Padded { int a; char b; };
    __global__ void k(Padded* out, int n) {
        Padded p; int last;
        for (int i = 0; i < (int)threadIdx.x; i++) last = out[32 + i].a;
        p.a = threadIdx.x ? last : 0; p.b = n;
        out[threadIdx.x] = p;
    }"""
    module = gpulab.compile_cuda(source, options="-G")
    for kernel in (module["k"], gpulab.compile_ptx(gpulab.compile_cuda(source).ptx)["k"]):
        assert kernel[1, 32].sanitize(np.zeros((64, 4), np.int32), 1) == []
