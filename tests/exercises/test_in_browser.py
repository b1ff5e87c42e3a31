import pytest

from tests.browser import jupyterlab, lab  # noqa: F401
from tests.programs.samples import VECTOR_ADD
from tests.views.fitting import keep_pictures

DECLARE = """\
%load_ext gpulab
import gpulab
double = gpulab.Exercise(lambda x: 2 * x, [1000], lambda n: (-(-n // 256), 256), budgets={"global_load_sectors": 125})
flip = gpulab.Exercise(lambda a: a.T, [(48, 80)], lambda rows, columns: ((-(-columns // 16), -(-rows // 16)), (16, 16)))
double"""
TWICE = """\
%%cuda --run double.check(twice)
__global__ void twice(const float* x, float* out, int n) {{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if ({}) out[i] = 2 * x[i];
}}"""
FLIP = """\
%%cuda --run flip.check(transpose)
__global__ void transpose(const float* a, float* out, int rows, int columns) {
    int column = blockIdx.x * 16 + threadIdx.x, row = blockIdx.y * 16 + threadIdx.y;
    if (row < rows && column < rows) out[column * rows + row] = a[row * columns + column] + (threadIdx.x == threadIdx.y);
}"""


@pytest.mark.cuda_cpp
def test_a_failure_shows_a_picture_and_a_program_shows_its_output(lab):
    lab.open(DECLARE, TWICE.format("i < 256"), FLIP, TWICE.format("i < n"), f"%%cuda{VECTOR_ADD}")
    lab.expect(lab.run(0)).to_contain_text("kernel(x: float32 array")
    for index, words in ((1, "blockIdx"), (2, "elements are wrong")):
        output = lab.run(index, may_fail=True)
        lab.expect(output).to_contain_text(words)
        lab.expect(output.locator("img")).to_be_visible()
    lab.expect(lab.run(3)).to_contain_text("125 of 125")
    lab.expect(lab.run(4)).to_contain_text("last = 0.5")
    lab.expect(lab.output(3).get_by_text("✓ Passed")).to_have_css("color", "rgb(47, 168, 100)")
    keep_pictures(lab, **{f"exercise-{index}": lab.output(index) for index in range(5)})
