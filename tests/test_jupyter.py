"""In a real Jupyter kernel, as a user would run it."""

import re
import time

import pytest

from tests.support import RACY_CUDA, ROOT, SAXPY_CUDA, environment, run_python

nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
jupyter_kernels = pytest.importorskip("tests.jupyter_kernels")
pytestmark = pytest.mark.cuda_cpp


SPIN = """__global__ void spin(volatile int* x) {
    unsigned long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    printf("started\\n");
    x[1] = 7;
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (x[0] == 0 && now - start < 8000000000);
}"""


def execute(notebook, folder, **settings):
    settings["config"] = jupyter_kernels.without_ports()
    client = nbclient.NotebookClient(notebook, timeout=300, resources={"metadata": {"path": str(folder)}}, **settings)
    client.execute(env=environment(IPYTHONDIR=str(folder)))
    return [cell.outputs for cell in notebook.cells if cell.cell_type == "code"]


def run_cells(folder, *sources):
    cells = map(nbformat.v4.new_code_cell, ["%load_ext gpulab", *sources])
    return execute(nbformat.v4.new_notebook(cells=list(cells)), folder, allow_errors=True)[1:]


def printed(outputs):
    return "".join(output.text for output in outputs if output.output_type == "stream")


def test_printf_lands_in_its_own_cell_once(backend, tmp_path):
    _, first, between, second = run_cells(
        tmp_path,
        '%%cuda\n__global__ void say(int n) { printf("kernel %d\\n", n); }',
        "print('before'); say[1, 1](1); print('after')",
        "import time; time.sleep(0.5)",
        "say[1, 2](2)",
    )
    assert [printed(cell) for cell in (first, between, second)] == ["before\nkernel 1\nafter\n", "", "kernel 2\n" * 2]


def test_a_race_is_reported_in_its_cell_each_time_and_a_fault_is_a_short_error(sim, tmp_path):
    _, races, (fault,), (findings,) = run_cells(
        tmp_path,
        f"%%cuda\n{RACY_CUDA}",
        "import numpy as np\nfor _ in range(2):\n    shift[1, 64](np.ones(64, 'f'))",
        "shift[1, 1](np.ones(0, 'f'))",
        "shift[1, 64].sanitize(np.ones(64, 'f'))",
    )
    assert printed(races).count(":3: RaceWarning") == printed(races).count("tile[i] = x[i];") == 2
    assert fault.ename == "KernelFault" and not any(".py" in line for line in fault.traceback)
    assert all("[race]" in findings.data[view] for view in ("text/plain", "text/html"))


def test_stop_ends_an_endless_kernel_and_the_notebook_goes_on(backend, tmp_path):
    manager, client = jupyter_kernels.start_kernel(env=environment(IPYTHONDIR=str(tmp_path)), cwd=str(tmp_path))

    def run(code, **settings):
        return client.execute_interactive(code, timeout=60, **settings)["content"]

    messages = []

    def stop_once_running(message):
        messages.append(message["content"])
        if "launching" in message["content"].get("text", ""):
            time.sleep(2.5)
            manager.interrupt_kernel()

    try:
        run("%load_ext gpulab\nimport numpy as np\nx = np.zeros(2, 'i')")
        assert run(f"%%cuda --run spin[1, 1](np.ones(2, 'i'))\n{SPIN}")["status"] == "ok"
        stopped = run("print('launching', flush=True); spin[1, 1](x)", output_hook=stop_once_running)
        assert stopped["ename"] == "KeyboardInterrupt" and not any("gpulab/sim" in row for row in stopped["traceback"])
        shown = "".join(message.get("text", "") for message in messages)
        assert "started" in shown and "spin has been running for 2 s" in shown and "cannot" not in stopped["evalue"]
        assert run("assert not x.any(); x[0] = 1; spin[1, 1](x); assert x[1] == 7")["status"] == "ok"
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_a_notebook_with_no_gpu_is_told_once(no_gpu, monkeypatch, tmp_path):
    monkeypatch.delenv("GPULAB_BACKEND", raising=False)
    (notice, _), (_,) = run_cells(tmp_path, *[f"%%cuda\n{SAXPY_CUDA}"] * 2)
    assert "using its simulator" in notice.data["text/html"]


def test_summaries_have_both_views_and_mistakes_are_short_errors(backend, tmp_path):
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
    blocks = re.findall(r"```(python|cuda|ptx)\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    outputs = run_cells(tmp_path, *(code for _, code in blocks))
    errors = [output.ename for cell in outputs for output in cell if output.output_type == "error"]
    assert errors == ["KernelFault"]  # The launch of one thread too many.
    assert "array([0.5, 2.5, 4.5, 6.5]" in outputs[-1][-1].data["text/plain"]


def test_the_packages_walkthrough_runs(backend):
    code = "import gpulab, textwrap; exec(textwrap.dedent(gpulab.__doc__.split('script:')[1].split('Arguments')[0])); print(y[2])"
    assert run_python(code) == "5.0\n"
