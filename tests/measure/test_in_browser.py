"""The measurements in JupyterLab: as a cell's result, and in the dashboard."""

import pytest

from tests.browser import jupyterlab, lab  # noqa: F401
from tests.views.fitting import keep_pictures

pytestmark = pytest.mark.nvrtc


def test_the_views_fit_a_narrow_window_and_the_dashboard_has_a_tab(lab):
    cells = "%cuda_measure", "%cuda_measure div.rn.f32", "%cuda_devices"
    lab.open("%load_ext gpulab\nimport gpulab\ngpulab.use('sim')", *cells)
    device, instruction, dashboard = [lab.run(index) for index in range(4)][1:]
    lab.expect(device.get_by_text("L1, to")).to_be_visible()
    assert device.locator("img").evaluate("image => image.decode().then(() => image.naturalWidth > 0)")
    lab.expect(instruction.get_by_text("MUFU").first).to_be_visible()
    dashboard.get_by_text("Measured", exact=True).click()
    lab.expect(dashboard.get_by_text("Tensor cores").first).to_be_visible()
    keep_pictures(lab, measured=device, instruction=instruction, tab=dashboard)
