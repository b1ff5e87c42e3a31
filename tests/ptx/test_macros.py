import pytest

import gpulab
from gpulab.ptx.macros import expand_macros


def expand(text, *defines, **files):
    return expand_macros(text, defines, files.get)


def test_macros_expand_and_lines_stay_put():
    text = '#define B A+1\n#ifdef A\nadd %A, B, "A";\n#else\nno;\n#endif\n#include "lib"\nC;'
    lines = expand(text, "A=4", lib="#define C 9\none; // A\ntwo A;").split("\n")
    assert lines == ["", "", 'add %A, 4+1, "A";', "", "", "", "one; two 4;", "9;"]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("\n#if 1", "cannot use #if"),
        ("\n#define F(x) x", "cannot use #define"),
        ("\n#endif", "no #ifdef"),
        ("\n#ifdef A", "no #endif"),
        ('\n#include "missing"', "add its folder with -I"),
        ('\n#include "itself"', "nest more than"),
    ],
)
def test_what_cannot_be_expanded_is_refused_at_its_line(text, reason):
    with pytest.raises(gpulab.CompileError, match=reason) as caught:
        expand(text, itself='#include "itself"')
    assert caught.value.line == 2


def test_runaway_expansion_is_refused():
    defines = [f"M{i}={' '.join([f'M{i + 1}'] * 2)}{' ' * 1000}" for i in range(40)]
    with pytest.raises(gpulab.CompileError, match="16 MiB"):
        expand("M0", *defines)
