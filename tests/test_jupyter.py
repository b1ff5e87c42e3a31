"""In a real Jupyter kernel, as a user would run it."""

import re

import pytest

from tests.support import ROOT, SAXPY_CUDA, environment, run_python

nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
pytestmark = pytest.mark.nvrtc


def execute(notebook, folder, **settings):
    client = nbclient.NotebookClient(notebook, timeout=120, resources={"metadata": {"path": str(folder)}}, **settings)
    client.execute(env=environment(IPYTHONDIR=str(folder)))
    return [cell.outputs for cell in notebook.cells if cell.cell_type == "code"]


def run_cells(folder, *sources):
    cells = map(nbformat.v4.new_code_cell, ["%load_ext gpulab", *sources])
    return execute(nbformat.v4.new_notebook(cells=list(cells)), folder, allow_errors=True)[1:]


def printed(outputs):
    return "".join(output.text for output in outputs if output.output_type == "stream")


def test_the_first_notebook_runs_top_to_bottom(backend, tmp_path):
    outputs = execute(nbformat.read(ROOT / "notebooks" / "01_first_kernel.ipynb", 4), tmp_path)
    assert "x.astype(np.float32)" in printed(outputs[3])
    assert "block 1, thread 2: i = 5" in printed(outputs[7])
    assert not [output for cell in outputs for output in cell if output.get("name") == "stderr"]


def test_printf_lands_in_its_own_cell_once(backend, tmp_path):
    _, first, between, second = run_cells(
        tmp_path,
        '%%cuda\n__global__ void say(int n) { printf("kernel %d\\n", n); }',
        "print('before'); say[1, 1](1); print('after')",
        "import time; time.sleep(0.5)",
        "say[1, 2](2)",
    )
    assert [printed(cell) for cell in (first, between, second)] == ["before\nkernel 1\nafter\n", "", "kernel 2\n" * 2]


def test_summaries_have_both_views_and_mistakes_are_short_errors(tmp_path):
    (summary,), (compiling,), (launching,), (still_there,) = run_cells(
        tmp_path,
        f"%%cuda\n{SAXPY_CUDA}",
        f"\n%%cuda\n\n{SAXPY_CUDA.replace('x[i] +', 'z[i] +')}",
        "saxpy[4, 256](2.0)",
        "saxpy.signature",
    )
    assert all("const float* x" in summary.data[view] for view in ("text/plain", "text/html"))
    assert (compiling.ename, launching.ename) == ("CompileError", "LaunchError")
    assert "line 6:" in compiling.evalue
    assert not any(".py" in line for line in compiling.traceback + launching.traceback)
    assert "saxpy(float a" in still_there.data["text/plain"]


def test_the_readmes_examples_run(backend, tmp_path):
    blocks = re.findall(r"```(python|cuda)\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    outputs = run_cells(tmp_path, *(code for _, code in blocks))
    assert blocks and not [output for cell in outputs for output in cell if output.output_type == "error"]
    assert "array([1., 3., 5." in outputs[-1][-1].data["text/plain"]


def test_the_packages_walkthrough_runs(backend):
    code = "import gpulab, textwrap; exec(textwrap.dedent(gpulab.__doc__.split('script:')[1].split('Arguments')[0])); print(y[2])"
    assert run_python(code) == "5.0\n"
