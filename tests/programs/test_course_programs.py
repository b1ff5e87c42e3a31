"""Whole programs in the styles of the usual CUDA courses print what is expected, and raise no false alarm.

Each NAME.out was recorded by record.py, on an H200 with CUDA 13.0.
These comments in a program tell the test about it:

    // flags: --args "8"          for %cuda_run
    // needs NVIDIA's headers     clang cannot build it
    // wrong calls: 3             how many failed calls the simulator must point out
    // raises: KernelFault        how the cell ends
"""

import re
import shlex
import shutil
import warnings
from pathlib import Path

import pytest

from gpulab.display.report import Note, Report
from gpulab.programs.output import ProgramOutput
from gpulab.programs.simulated.compilers import find_compiler
from gpulab.toolchain.nvcc import find_nvcc
from tests.magics.conftest import _shell, shell  # noqa: F401

pytestmark = pytest.mark.sweep
COURSE = Path(__file__).with_name("course")
PROGRAMS = {path.stem: path for path in COURSE.glob("*.cu")} | {p.parent.name: p for p in COURSE.glob("*/main.cu")}
FAILED_CALL = re.compile(r"\w+ (failed with cudaError|did not run \(cudaError)")
LEFT_OUT = re.compile("captured into a graph|it launches kernels")


def comment(text, label):
    found = re.search(rf"^// {label}: (.*)", text, re.MULTILINE)
    return found[1] if found else ""


def run_line(path, flags=""):
    return f"%cuda_run {flags} {comment(path.read_text(), 'flags')} {shlex.quote(path.name)}"


def skip_unless_buildable(text, backend):
    compiler = find_compiler() if backend == "sim" else find_nvcc()
    if not compiler:
        pytest.skip("needs a compiler for host code")
    if backend == "sim" and compiler.name == "clang" and "// needs NVIDIA's headers" in text:
        pytest.skip("needs NVIDIA's headers")


@pytest.fixture
def printed(monkeypatch):
    """What the program prints, without gpulab's reports around it."""
    pieces = []
    monkeypatch.setattr(ProgramOutput, "show", lambda _, text: pieces.append(text))
    return pieces


@pytest.fixture
def warning_notes(monkeypatch):
    """The warnings in the reports that the cell shows."""
    messages, as_text = {}, Report.__repr__

    def record(report):
        messages.update({part.message: None for part in report.parts if isinstance(part, Note) and part.warning})
        return as_text(report)

    monkeypatch.setattr(Report, "__repr__", record)
    return messages


@pytest.fixture
def run(request, printed, tmp_path, monkeypatch):
    def run(path, backend, flags=""):
        skip_unless_buildable(text := path.read_text(), backend)
        monkeypatch.chdir(shutil.copytree(path.parent, tmp_path / "course"))  # Some programs write files.
        with warnings.catch_warnings(record=True) as raised:
            warnings.simplefilter("always")
            result = request.getfixturevalue("shell").run_cell(run_line(path, flags))
        if type(result.error_in_exec).__name__ != (comment(text, "raises") or "NoneType"):
            result.raise_error()
            pytest.fail("The cell raised nothing")
        assert "".join(printed) == path.with_suffix(".out").read_text()
        assert [str(warning.message) for warning in raised] == []

    return run


@pytest.mark.parametrize("name", sorted(PROGRAMS))
def test_a_program_prints_its_answer_with_no_false_alarm(name, backend, run, warning_notes):
    run(path := PROGRAMS[name], backend)
    assert not [note for note in warning_notes if not FAILED_CALL.match(note)], "\n".join(warning_notes)
    if backend == "sim":
        assert len(warning_notes) == int(comment(path.read_text(), "wrong calls") or 0), list(warning_notes)


@pytest.mark.parametrize("name", sorted(name for name in PROGRAMS if not name.startswith("wrong_")))
def test_guards_and_counting_change_no_answer_on_a_gpu(name, cupy, run, warning_notes):
    run(PROGRAMS[name], "gpu", "--check --profile")
    assert not [note for note in warning_notes if not LEFT_OUT.search(note)]
