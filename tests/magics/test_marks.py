"""Which lines the kernel asks the editor to mark."""

import warnings

import pytest

from gpulab.magics import marks

pytestmark = pytest.mark.usefixtures("sim")

TWICE = """\
%%ptx
.entry twice(.param .u64 x) {
    .reg .u32 %i;
    .reg .u64 %p;
    .reg .f32 %v;
    ld.param.u64 %p, [x];
    mov.u32 %i, %tid.x;
    mad.wide.u32 %p, %i, 4, %p;
    ld.global.f32 %v, [%p];
    add.f32 %v, %v, %v;
    st.global.f32 [%p], %v;
}"""
RACY = """\
%%cuda
__global__ void shift(float* x) {
    __shared__ float s[64];
    s[threadIdx.x] = x[threadIdx.x];
    x[threadIdx.x] = s[63 - threadIdx.x];
}"""
OVERRUN = "twice[1, 9](x[:8])"


class Notebook:
    def __init__(self, shell):
        self.shell, self.updates = shell, []

    def run(self, cell, code):
        """The cell or file, and the line, of each mark that then stands."""
        self.shell.run_cell(code, cell_id=cell)
        return [(mark["cell"] or mark["path"], mark["line"]) for mark in self.marks]

    @property
    def marks(self):
        return self.updates[-1][marks.MIME_TYPE]["marks"] if self.updates else []


@pytest.fixture
def notebook(shell, monkeypatch, tmp_path):
    made = Notebook(shell)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(shell, "starting_dir", str(tmp_path))
    monkeypatch.setattr(shell.magics_manager.registry["GpuLabMagics"], "marks", marks.Marks(shell))
    monkeypatch.setattr(marks, "update_display", lambda data, **_: made.updates.append(data))
    return made


@pytest.mark.parametrize("again", [("kernel", TWICE), ("launch", "twice[1, 8](x)")])
def test_a_fault_is_marked_until_either_cell_runs_well(notebook, again):
    assert notebook.run("kernel", TWICE) == [] and not notebook.updates
    assert notebook.run("launch", OVERRUN) == [("kernel", 9)]
    assert notebook.marks[0]["message"].startswith("KernelFault: twice read past the end of x")
    assert notebook.run("other", "1 / 0") == [("kernel", 9)] and len(notebook.updates) == 1
    assert notebook.run(*again) == []


@pytest.mark.parametrize(
    "launch",
    [
        "%%capture\n" + OVERRUN,
        "%%time\n" + OVERRUN,
        "%cuda_time " + OVERRUN,
        "twice[1, 9].sanitize(x[:8])",
        "helper()",
        "%reload_ext gpulab\n" + OVERRUN,
    ],
)
def test_any_way_to_a_fault_marks_it(notebook, launch):
    notebook.run("kernel", TWICE)
    notebook.run("helper", f"def helper(): {OVERRUN}")
    assert notebook.run("launch", launch) == [("kernel", 9)]


def test_copies_of_a_cell_are_told_apart(notebook):
    notebook.run("first", TWICE.replace("%%ptx", "%%ptx -n first"))
    notebook.run("second", TWICE)
    notebook.run("renamed", TWICE.replace("twice", "thrice"))
    assert notebook.run("launch", OVERRUN) == [("second", 9)]
    assert notebook.run("launch", "first['twice'][1, 9](x[:8])") == [("first", 9)]
    assert notebook.run("copy", TWICE.replace("%%ptx", f"%%ptx --run {OVERRUN}")) == [("first", 9), ("copy", 9)]


def test_code_from_a_string_marks_no_cell_that_looks_like_it(notebook):
    notebook.run("kernel", TWICE)
    notebook.shell.user_ns["text"] = TWICE.removeprefix("%%ptx").replace("twice", "other")
    assert notebook.run("launch", "import gpulab; gpulab.compile_ptx(text)['other'][1, 9](x[:8])") == []


@pytest.mark.parametrize("lead", ["", "\n\n", "%%time\n"])
def test_a_compile_error_is_marked_at_the_editors_line(notebook, lead):
    line = 10 + lead.count("\n")
    assert notebook.run("kernel", lead + TWICE.replace("add.f32", "nonsense.f32")) == [("kernel", line)]


def test_a_line_is_told_from_others_with_its_text(notebook):
    notebook.run("kernel", TWICE.replace("    mov", "ld.global.f32  %v, [%p];\n    mov"))
    assert notebook.run("launch", OVERRUN) == [("kernel", 10)]
    assert (notebook.marks[0]["occurrence"], notebook.marks[0]["occurrences"]) == (1, 2)


@pytest.mark.cuda_cpp
def test_a_race_marks_both_accesses_and_still_warns(notebook, monkeypatch):
    shown = []
    monkeypatch.setattr(warnings, "showwarning", show := lambda message, *_: shown.append(message))
    notebook.run("kernel", RACY)
    assert sorted(notebook.run("launch", "shift[1, 64](x)"))[:2] == [("kernel", 4), ("kernel", 5)]
    assert shown and warnings.showwarning is show
    assert all(mark["is_warning"] for mark in notebook.marks)


@pytest.mark.cuda_cpp
def test_a_header_is_marked_until_it_is_compiled_again(notebook, tmp_path):
    (tmp_path / "lib").mkdir()
    (header := tmp_path / "lib/one.cuh").write_text("\n__device__ int one() { return uno; }")
    (tmp_path / "lib/k.cu").write_text('#include "one.cuh"\n__global__ void k(int* x) { *x = one(); }')
    assert ("lib/one.cuh", 2) in notebook.run("load", "%cd -q lib\n%cuda_load k.cu")
    header.write_text("__device__ int one() { return 1; }")
    assert notebook.run("another", "%cuda_load k.cu") == []


@pytest.mark.cuda_cpp
def test_a_programs_fault_is_marked_in_its_file(notebook, tmp_path):
    (tmp_path / "p.cu").write_text(
        "__global__ void k(int* x) {\n    x[threadIdx.x] = 1;\n}\n"
        "int main() {\n    int* x;\n    cudaMalloc(&x, 16);\n    k<<<1, 5>>>(x);\n    cudaDeviceSynchronize();\n}"
    )
    assert notebook.run("run", "%cuda_run p.cu") == [("p.cu", 2)]


def test_a_front_end_with_no_cell_ids_gets_nothing(notebook):
    notebook.run(None, TWICE)
    notebook.run(None, OVERRUN)
    assert not notebook.updates
