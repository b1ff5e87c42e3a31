"""Source that PTX names in `.file`: another compiler's for gpulab, and gpulab's for NVIDIA's tools."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gpulab
from gpulab.toolchain import assembler, cache
from tests.support import SAXPY_CUDA, environment, fault_of

PYTHON = "# A comment.\ndef fill(out):\n    out[1] = 42\n"
PTX = """\
.entry fill(.param .u64 out) {
    .reg .u64 %address;
    .loc 1 2 0
    ld.param.u64 %address, [out];
    .loc 1 3 4
    st.global.f32 [%address+4], 42.0;
}
.file 1 "PATH"
"""


def named_file(module):
    return Path(re.search(r'\.file\s+1 "(.*)"', module.ptx)[1])


def test_ptx_shows_the_file_that_it_names_and_keeps_its_own_line_numbers(backend, tmp_path):
    (path := tmp_path / "fill.py").write_text(PYTHON)
    fill = gpulab.compile_ptx(PTX.replace("PATH", path.as_posix()))["fill"]
    inspection = fill.inspect()
    assert inspection.source == "def fill(out):\n    out[1] = 42"
    assert re.search(r"3 \| +st\.global", repr(inspection))
    assert inspection.sass is None or re.search(r"3 \| +STG", repr(inspection))
    fault = fault_of(fill[1, 1], np.zeros(1, np.float32))
    assert fault.line == 6 and "fill.py:\n    3 |     out[1] = 42" in str(fault)


@pytest.mark.parametrize("name", ["missing.py", ".", "short.py", r"odd\x.py"])
def test_ptx_whose_file_is_missing_or_too_short_is_shown_alone(sim, tmp_path, name):
    (tmp_path / "short.py").write_text("pass")
    fill = gpulab.compile_ptx(PTX.replace("PATH", f"{tmp_path.as_posix()}/{name}"))["fill"]
    assert fill.inspect().source is None
    assert "compiled from" not in str(fault_of(fill[1, 1], np.zeros(1, np.float32)))


def test_ptx_from_nvcc_shows_its_file(sim, nvcc, tmp_path):
    (path := tmp_path / "saxpy.cu").write_text(SAXPY_CUDA)
    subprocess.run([nvcc, "-ptx", "-lineinfo", "-o", tmp_path / "saxpy.ptx", path], check=True)
    assert gpulab.load(tmp_path / "saxpy.ptx")["saxpy"].inspect().source.strip() == SAXPY_CUDA.strip()


@pytest.mark.nvrtc
def test_the_cubin_names_a_file_that_has_the_source(backend):
    module = gpulab.compile_cuda(SAXPY_CUDA + "// Named.")
    path = named_file(module)
    assert path.read_text() == SAXPY_CUDA + "// Named."
    assert path.parent.name.encode() in module._contents.first.program.cubin
    assert "y[i]" in gpulab.compile_ptx(module.ptx)["saxpy"].inspect().source


@pytest.mark.nvrtc
def test_an_edit_to_a_comment_updates_the_file_and_assembles_nothing(sim, monkeypatch):
    before = named_file(gpulab.compile_cuda(SAXPY_CUDA + "// One."))
    monkeypatch.setattr(assembler._PtxasProcess, "result", None)
    assert named_file(gpulab.compile_cuda(SAXPY_CUDA + "// Two.")) == before
    assert before.read_text().endswith("// Two.")


def test_copies_count_towards_the_size_of_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GPULAB_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("GPULAB_CACHE_MB", "1")
    for number in range(40):
        assert cache.keep_file(cache.key(number), "cell.cu", "x" * 100_000)
    assert 0 < sum(path.stat().st_size for path in tmp_path.glob("*/cell.cu")) <= 2**20


OVERRUN = f"""
import cupy, gpulab
cupy.cuda.set_allocator(None)
x = cupy.zeros(128, cupy.float32)
gpulab.compile_cuda({SAXPY_CUDA!r})["saxpy"][BLOCKS, 128](2.0, x, x, 1 << 30, check=False)
cupy.cuda.runtime.deviceSynchronize()
"""


def under(tool, *options, blocks):
    if not shutil.which(tool):
        pytest.skip(f"needs {tool}")
    command = [tool, *options, sys.executable, "-c", OVERRUN.replace("BLOCKS", str(blocks))]
    done = subprocess.run(command, capture_output=True, text=True, env=environment(), timeout=120)
    if refusal := re.search("Device not supported|ERR_NVGPUCTRPERM|Failed to initialize the profiler", done.stdout):
        pytest.skip(f"{tool}: {refusal[0]}")
    return done.stdout + done.stderr


def test_compute_sanitizer_names_a_file_that_exists(cupy):
    output = under(
        "compute-sanitizer", "--strip-paths", "no", "--report-api-errors", "no", "--show-backtrace", "no", blocks=2
    )
    place = re.search(r" in (\S*cell\.cu):(\d+)", output)
    assert place, output
    path, line = place.groups()
    assert "y[i]" in Path(path).read_text().split("\n")[int(line) - 1]


def test_nsight_compute_shows_the_source(cupy, tmp_path):
    report = tmp_path / "saxpy.ncu-rep"
    under("ncu", "--clock-control", "none", "-k", "saxpy", "--import-source", "yes", "-o", report, blocks=1)
    command = ["ncu", "--import", report, "--page", "source", "--print-source", "cuda"]
    assert "y[i]" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
