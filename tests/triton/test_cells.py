import linecache
import re
from pathlib import Path

import numpy as np
import pytest

import gpulab

pytest.importorskip("triton")

CELL = """\
import triton, triton.language as tl

@triton.jit
def fill(out):
    tl.store(out + tl.arange(0, 32), 1.0)
"""


def define(name, monkeypatch):
    """As IPython runs a cell: only the line cache has its text."""
    monkeypatch.setitem(linecache.cache, name, (len(CELL), None, CELL.splitlines(keepends=True), name))
    exec(compile(CELL, name, "exec"), names := {"__name__": "__main__"})
    return gpulab.from_triton(names["fill"])


def test_a_cell_has_its_lines_and_a_file_whichever_cell_triton_cached(backend, monkeypatch, tmp_path):
    for name in "<ipython-input-3-ab12>", str(tmp_path / "ipykernel_7" / "cell 123.py"):
        fill = define(name, monkeypatch)
        with pytest.raises(gpulab.KernelFault, match=r"5 \| +tl\.store"):
            fill[(1,)](np.zeros(31, np.float32))
        assert fill.inspect().source.startswith("def fill(out):")
        named = re.search(r'\.file\s+1 "(.*)"', fill._latest[0].kernel._module.ptx)[1]
        copy = Path(named)
        assert (copy.name, copy.read_text()) == (Path(name).name, CELL)
