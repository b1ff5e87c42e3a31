"""Tab and Shift-Tab at the end of a 2000-line cell that does not parse, against IPython in Python. Needs no GPU."""

import statistics

from IPython.core.completer import provisionalcompleter
from IPython.core.interactiveshell import InteractiveShell
from measuring import seconds

from gpulab.magics import editor

LINES, TURNS = 2000, 15
PTX = "%%ptx\n.entry k(.param .u64 x) {\n    .reg .f32 %f<4000>;\n    .reg .b64 %rd<9>;\n" + "".join(
    f"    .reg .f32 %sum{n};\nstep{n}:\n    ld.global.f32 %f{n}, [%rd1+{n}\n    add.f32 %sum{n}, %f{n}, 1.0  // It's\n"
    for n in range(LINES // 4)
)
CUDA = "%%cuda\n__global__ void k(float* x, int n) {\n" + "".join(
    f"    float sum{n} = x[threadIdx.x + {n};\n    x[{n}] = sum{n} * 2.0f;  // It's {n}\n" for n in range(LINES // 2)
)
PYTHON = "import math\n" + "".join(f"sum{n} = math.sqrt({n})\nprint(sum{n})\n" for n in range(LINES // 2))
TAB = {
    "A PTX opcode": PTX + "    l",
    "Its modifiers": PTX + "    cvt.",
    "A register": PTX + "    add.f32 %",
    "A label": PTX + "    bra st",
    "A CUDA intrinsic": CUDA + "    __shfl",
    "A CUDA variable": CUDA + "    x[0] = su",
}
SHIFT_TAB = {"A PTX instruction": PTX + "    mma.sync", "A CUDA intrinsic": CUDA + "    __shfl_down_sync(mask, "}

shell = InteractiveShell.instance()
shell.run_line_magic("load_ext", "gpulab")


def tab(cell):
    with provisionalcompleter():
        assert list(shell.Completer.completions(cell, len(cell)))


def shift_tab(cell):
    assert editor.explain(cell, len(cell))


def milliseconds(press, cell):
    """The cell differs each time, as it does while someone types."""
    return [1e3 * seconds(press, cell.replace("\n", "\n" * (turn + 1), 1)) for turn in range(TURNS)]


if __name__ == "__main__":
    peer = statistics.median(milliseconds(tab, PYTHON + "print(math.sq"))
    print(f"\nTab in a Python cell takes {peer:.0f} ms. In ms: the first press, the median, and that against Python")
    for key, press, cells in (("Tab", tab, TAB), ("Shift-Tab", shift_tab, SHIFT_TAB)):
        for name, cell in cells.items():
            times = milliseconds(press, cell)
            median = statistics.median(times)
            print(f"  {key:<10} {name:<20} {times[0]:6.1f} {median:6.1f} {median / peer:7.3f}x")
