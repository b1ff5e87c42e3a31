import pytest

import gpulab
from gpulab.toolchain.options import as_words, merge_options, sort_options


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('-a "b c"  \'d "e"\'', ["-a", "b c", 'd "e"']),
        (r'-I C:\temp\new -I"C:\Program Files\x\"', ["-I", r"C:\temp\new", "-IC:\\Program Files\\x\\"]),
        ("-DSHAPE=(4, (1, 2)) $x {y} a(b", ["-DSHAPE=(4, (1, 2))", "$x", "{y}", "a(b"]),
        ('""', [""]),
    ],
)
def test_words_are_taken_literally(line, words):
    assert list(as_words(line)) == words


def test_each_option_reaches_its_tool():
    words = "-D A=1 -DB -DA=2 -I inc -O3 -O2 --maxrregcount 32 -Xptxas -v,-dlcm=cg -std c++20 --use_fast_math -arch=compute_80"
    options = sort_options(as_words(words), cuda=True)
    assert (options.defines, options.include_folders, options.arch) == (["B", "A=2"], ["inc"], "sm_80")
    assert options.compiler == ["-std=c++20", "--use_fast_math"]
    assert options.assembler == ["-O2", "-maxrregcount=32", "-dlcm=cg"]


def test_merging_replaces_a_macro_and_keeps_the_rest():
    assert merge_options(("-D", "N=1", "-DM=1", "-O2"), ("-DN=2",)) == ("-DM=1", "-O2", "-DN=2")


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (["-D"], "needs a value"),
        (["-dc"], "--link"),
        (["-rdc=yes"], "-rdc=true"),
        (["-Xptxas", "-o,elsewhere"], "cannot be used"),
        (["-gencode=arch=compute_80,code=sm_80"], "-arch=sm_90"),
        (["-arch=hopper"], "not an architecture"),
        ([32], "must be strings"),
        ({"N": 1}, "must be strings"),
        ('-D "A', "never closed"),
    ],
)
def test_bad_options_say_what_to_write(options, reason):
    with pytest.raises(gpulab.CompileError, match=reason):
        gpulab.compile_ptx("", options=options)
