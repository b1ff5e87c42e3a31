"""What the bounds assume of ptxas, against the machine code that it makes."""

import re

import numpy as np
import pytest

import gpulab

KERNEL = """.entry k(.param .u64 px, .param .u32 pn, .param .u32 ps) {{
    .reg .b64 %x, %a, %wide, %end; .reg .b32 %n, %s, %i, %j, %t; .reg .f32 %v, %sum; .reg .pred %p, %q;
    ld.param.u64 %x, [px]; ld.param.u32 %n, [pn]; ld.param.u32 %s, [ps]; cvta.to.global.u64 %x, %x;
    mov.u32 %t, %tid.x; mad.wide.u32 %a, %t, 32, %x; mov.f32 %sum, 0.0;
    mov.u32 %i, 0; mov.u64 %wide, 0; cvt.u64.u32 %end, %n;
    {}
    ret;
}}"""
TRIP = "ld.global.f32 %v, [%a]; add.f32 %sum, %sum, %v; add.s64 %a, %a, 1024;"
COUNT = "add.s32 %i, %i, 1; setp.lt.s32 %p, %i, %n;"
LOOP = f"L: {TRIP} {{}} @%p bra L;"
IF = "{} setp.ne.u32 %p, %t, 0; @%p bra END; red.global.add.f32 [%x], %v; END: {}"
LOAD = "ld.global.f32 %v, [%a];"


def kernel_of(body):
    return gpulab.compile_ptx(KERNEL.format(body))["k"]


def profile_of(kernel):
    return kernel[1, 32].profile(np.zeros(1 << 15, np.float32), 64, 1)


@pytest.mark.nvdisasm
@pytest.mark.parametrize(
    ("loop", "is_unrolled"),
    [
        (LOOP.format(COUNT), True),
        (LOOP.format("add.s32 %i, 1, %i; setp.lt.s32 %p, %i, %n;"), True),
        (LOOP.format("add.s64 %wide, %wide, 1; setp.ne.s64 %p, %wide, %end;"), True),
        (LOOP.format("sub.s32 %n, %n, 1; setp.gt.s32 %p, %n, 0;"), True),
        (LOOP.format("add.s32 %j, %i, 1; setp.lt.s32 %p, %j, %n; mov.u32 %i, %j;"), True),
        ("mov.u32 %j, 1;" + LOOP.format("add.s32 %i, %i, %j; setp.lt.s32 %p, %i, %n;"), True),
        (LOOP.format(f"setp.lt.f32 %q, %v, 2.0; @%q bra SKIP; mul.f32 %sum, %sum, %v; SKIP: {COUNT}"), True),
        (f"L: setp.ge.s32 %p, %i, %n; @%p bra END; {TRIP} add.s32 %i, %i, 1; bra L; END:", True),
        (LOOP.format(f'.pragma "nounroll"; {COUNT}'), False),
        (LOOP.format("add.s32 %i, %i, %s; setp.lt.s32 %p, %i, %n;"), False),
        (LOOP.format("add.s32 %i, %i, 1; add.s32 %j, %i, %s; setp.le.s32 %p, %j, %n;"), False),
        (LOOP.format(f"{COUNT} setp.ne.s32 %q, %t, %n; and.pred %p, %p, %q;"), False),
    ],
)
def test_a_loop_waits_in_every_trip_unless_ptxas_unrolls_it(backend, loop, is_unrolled):
    kernel = kernel_of(f"{loop} st.f32 [%a], %sum;")
    assert (kernel.inspect().sass.count("LDG") > 1) == is_unrolled
    assert (profile_of(kernel).limits["parallelism"] < 64 * 100e-9) == is_unrolled


@pytest.mark.nvdisasm
@pytest.mark.parametrize(
    ("before", "after", "is_sunk"),
    [
        (LOAD, "", True),
        (f"{LOAD} shfl.sync.bfly.b32 %t, %t, 0, 31, -1;", "", True),
        (f"{LOAD} bar.sync 0;", "", False),
        (f"{LOAD} st.global.f32 [%a], %sum;", "", False),
        (LOAD, "st.global.f32 [%a+4], %v;", False),
        ("ld.volatile.global.f32 %v, [%a];", "", False),
        ("ld.global.cv.f32 %v, [%a];", "", True),
    ],
)
@pytest.mark.filterwarnings("ignore::gpulab.RaceWarning")
def test_a_load_that_only_one_lane_uses_is_only_that_lanes_traffic(backend, before, after, is_sunk):
    kernel = kernel_of(IF.format(before, after))
    assert bool(re.search(r"@!?P\d+ +(EXIT|BRA).*LDG|@!?P\d+ +LDG", kernel.inspect().sass, re.DOTALL)) == is_sunk
    assert profile_of(kernel).totals["distinct_bytes_read"] == (32 if is_sunk else 32 * 32)
