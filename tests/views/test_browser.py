"""The views in JupyterLab, as a person uses them."""

import pytest

from tests.browser import jupyterlab, lab  # noqa: F401
from tests.profile.patterns import TRANSPOSES
from tests.support import RACY_CUDA
from tests.views.fitting import keep_pictures

pytestmark = pytest.mark.cuda_cpp
START = "%load_ext gpulab\nimport time, gpulab, numpy as np\na = np.arange(1 << 16, dtype='f')\nb = 0 * a"
TOTAL = """%%cuda
__global__ void total(const float* x, float* out) {
    __shared__ float s[128];
    int t = threadIdx.x;
    s[t] = x[blockIdx.x * 128 + t];
    __syncthreads();
    for (int step = blockDim.x / 2; step > 0; step /= 2) {
        if (t < step) s[t] += s[t + step];
        __syncthreads();
    }
    if (t == 0) out[blockIdx.x] = s[0];  // costs $1 or $2 </div>
}"""
LIT = "rows => rows.filter(row => row.style.boxShadow).map(row => row.dataset.line)"


def test_profiles_an_inspection_and_a_timing(lab):
    profiles = [f"{name}[(2, 2), (32, 8)].profile(a, b, 1024)" for name in ("naive", "tiled", "padded")]
    slow = "%%cuda_time\ntime.sleep(0.4)\nnaive[1, (32, 8)](a, b, 32)"
    lab.open(START, f"%%cuda\n{TRANSPOSES}", *profiles, "tiled.inspect()", slow)
    naive, tiled, padded, inspection = [lab.run(index) for index in range(6)][2:]
    lab.expect(naive).to_contain_text("line 5 uses 4 of each 32 bytes it stores")
    lab.expect(tiled.locator("tr", has_text="tile[tx][ty + j]")).to_contain_text("load 32-way")
    drawn = "all => Promise.all(all.map(image => image.decode().then(() => image.naturalWidth > 0)))"
    assert padded.locator("img").evaluate_all(drawn) == [True] * 4

    inspection.locator('[data-pane="cuda"] [data-line="15"]').hover()
    for pane in ("ptx", "sass"):
        assert set(inspection.locator(f'[data-pane="{pane}"] [data-line]').evaluate_all(LIT)) == {"15"}
    lab.expect(inspection.locator('[data-pane="ptx"] [data-line="15"]').first).to_be_in_viewport()
    inspection.locator('[data-pane="ptx"] [data-line]', has_text="bar.sync").hover()
    lab.expect(inspection.get_by_text("Waits at barrier 0 for the block's other threads")).to_be_visible()

    widths = inspection.locator("[data-pane]").evaluate_all("panes => panes.map(pane => pane.offsetWidth)")
    assert widths[0] == min(widths) < max(widths)  # The source has the fewest lines.

    lab.start(6)
    lab.expect(lab.output(6)).to_contain_text("Timing [")
    lab.expect(lab.output(6)).to_contain_text("This is no GPU time")
    lab.expect(lab.output(6)).not_to_contain_text("Timing [")
    keep_pictures(lab, naive=naive, tiled=tiled, padded=padded, inspection=inspection, timing=lab.output(6))


def test_the_stepper_steps_after_a_reload_with_no_kernel(lab):
    lab.open(START, TOTAL, "total[2, 128].trace(a + 0.5, b)", "total[2, 128].trace(a[:230] / 7, b, block=1)")
    stepper, faulty = [lab.run(index) for index in range(4)][2:]
    lab.expect(stepper.locator("output")).to_contain_text("Step 0 of")
    [saved] = (output["data"] for output in lab.saved_outputs(3))
    assert saved.keys() == {"text/plain", "text/html"} and "read past the end of x" in saved["text/plain"]
    lab._notebook("await panel.context.save(); await panel.sessionContext.shutdown(); panel.dispose();")
    lab._notebook(  # Until JupyterLab has noted that it is closed, a reload would open it again, with a kernel.
        """while (JSON.stringify(await app.serviceManager.workspaces.fetch("default")).includes(`notebook:${argument}`))
            await new Promise(done => setTimeout(done, 100));""",
        lab.path.name,
    )
    lab.reload()
    lab.show_with_no_kernel()

    def press(name, output=stepper):
        before = output.locator("output").inner_text()
        output.get_by_role("button", name=name).click()
        lab.expect(output.locator("output")).not_to_have_text(before)

    press("Next")
    stepper.get_by_role("slider").press("ArrowRight")
    lab.expect(stepper.locator("output")).to_contain_text("Step 2 of")
    for words in ("Lanes 128 waiting", "Lanes 64 active"):
        while words not in stepper.inner_text():
            press("Line »")
    lab.expect(stepper.locator("tr", has_text="[0]").last).to_contain_text("65 67 69")
    lab.expect(stepper.locator("tr", has_text="[96]")).to_contain_text("99.5 100.5")
    lab.expect(stepper).to_contain_text("costs $1 or $2 </div>")
    press("Fault", faulty)
    lab.expect(faulty).to_contain_text("at fault")
    assert lab._notebook("return !panel.sessionContext.session?.kernel;")
    keep_pictures(lab, stepper=stepper, fault=faulty)


OTHER_VIEWS = {
    "module": f"%%cuda\n{RACY_CUDA}\n__device__ float a_table_of_coefficients[64];\n"
    "__global__ void scale(const float* __restrict__ input, float* __restrict__ output, unsigned long long n) {}",
    "modules": "gpulab.modules()",
    "sanitize": "shift[1, 64].sanitize(a)",
    "comparison": """from gpulab.tools.timing.result import Comparison, Setting, Timing
gpu = Setting("gpu", "an imagined GPU", False, True, 2e9, 1e11, 4.8e12, 67e12)
times = Comparison({name: Timing(tuple(s + np.arange(20) * 1e-7), name, gpu) for name, s in (("naive", 0.02), ("tiled", 0.004))})
times""",
    "plot": "times['tiled'].plot()",
    "fft": "%cufft --plot rfft np.sin(a[:3027].reshape(3, -1))",
    "fft_image": "%cufft --plot fft2 np.sin(a[:4096].reshape(64, -1))",
}


def test_every_other_view_fits_a_narrow_window(lab):
    lab.open(START, *OTHER_VIEWS.values())
    outputs = dict(zip(OTHER_VIEWS, [lab.run(index) for index in range(len(OTHER_VIEWS) + 1)][1:], strict=True))
    assert [outputs[name].locator("img").count() for name in ("comparison", "plot", "fft", "fft_image")] == [2, 2, 1, 1]
    keep_pictures(lab, **outputs)


def test_a_saved_notebook_shows_every_view_though_it_is_not_trusted(lab):
    views = ["total[2, 128].profile(a, b)", "total.inspect()", "total[2, 128].trace(a[:230], b, block=1)"]
    lab.open(START, TOTAL, *views)
    for index in range(5):
        lab.run(index)
    saved = [lab.saved_outputs(index) for index in range(2, 5)]
    lab.close()
    lab.open(*views)
    for index, outputs in enumerate(saved):
        lab._notebook(
            """const model = panel.content.widgets[argument.index].model;
            model.trusted = false;
            model.outputs.fromJSON(argument.outputs);""",
            {"index": index, "outputs": outputs},
        )
    profile, inspection, trace = map(lab.output, range(3))
    lab.expect(profile.locator("img").first).to_be_visible()
    lab.expect(inspection.locator("[title^='Waits at barrier 0']").first).to_be_attached()
    assert inspection.locator("[onmouseover]").count() == 0  # So it was sanitised.
    lab.expect(trace).to_contain_text("trust the notebook")
    assert trace.locator("button").count() == 0 and "customElements" not in trace.inner_text()
    lab.expect(trace.get_by_text("Registers of warp 3")).to_be_visible()
    keep_pictures(lab, saved_profile=profile, saved_inspection=inspection, saved_trace=trace)
