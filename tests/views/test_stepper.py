"""What the stepper's output holds. `test_stepper_in_browser.py` steps through it."""

import re

import numpy as np
import pytest

import gpulab
from gpulab.display.value_grid import ValueCell, ValueGrid, number_text
from gpulab.tools.trace import packing

LOOP = """.entry k(.param .u64 x) {{
    .shared .align 4 .b32 s[1024];
    .reg .b32 %t, %i, %at;
    .reg .b64 %x;
    .reg .f32 %v;
    mov.u32 %t, %tid.x; mov.u32 %i, 0; mov.u32 %at, s; mad.lo.u32 %at, %t, 4, %at;
    ld.param.u64 %x, [x]; mad.wide.u32 %x, %t, 4, %x; ld.global.f32 %v, [%x];
again:
    {}
    bra again;
}}"""
CHAOS = "fma.rn.f32 %v, %v, %v, -1.9; st.shared.f32 [%at], %v;"


def looping(body, threads, limit):
    x = np.random.default_rng(0).random(threads, np.float32)
    return gpulab.compile_ptx(LOOP.format(body))["k"][1, threads].trace(x, limit=limit)


@pytest.mark.parametrize(
    ("value", "shown"),
    [(16, "16"), (100.5, "100.5"), (1000.25, "1000.25"), (1000000.5, "1000000.5"), (2**24, "16777216"), (0.1, "0.1"),
     (1 / 3, "0.3333…"), (-12345.678, "-12345.6…"), (0.00123456, "0.001234…"), (1.2345678e-9, "1.234…e-09"), (3e20, "3e+20")],
)  # fmt: skip
def test_a_number_is_exact_or_ends_in_an_ellipsis(value, shown):
    html = ValueGrid("", "", "", [("", [ValueCell(number_text(np.float32(value)), "")])]).html()
    assert f">{shown} <" in html


def test_a_long_trace_of_many_warps_is_small(sim):
    html = looping("add.u32 %i, %i, %t; add.u64 %x, %x, 4096;", 1024, 3000)._repr_html_()
    assert len(html) < 300_000 and "leaves out" not in html  # Its registers' values are 12 MB.


def test_values_that_do_not_fit_are_named(sim, monkeypatch):
    monkeypatch.setattr(packing, "MOST_BYTES", 40_000)
    html = looping(CHAOS, 256, 300)._repr_html_()
    assert "leaves out the shared variable s and the registers of 6 of the 8 warps" in html
    assert len(re.search(r'data-trace="([^"]*)', html)[1]) < 42_000


def test_the_script_cannot_end_its_own_element_or_reach_the_network(sim):
    script = looping("", 1, 5)._repr_html_().partition("<script>")[2].rpartition("</script>")[0]
    assert "customElements" in script and not re.search(r"</|<!--|https?:|fetch\(|import\(", script)
