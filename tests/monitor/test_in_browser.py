"""The dashboards in JupyterLab, on the recorded GPU and variants of it. Console errors fail each test."""

import re

import pytest
from PIL import Image

from tests.browser import THEMES, jupyterlab, lab  # noqa: F401
from tests.monitor.replay import Replay

pytestmark = pytest.mark.nvrtc
TILE = "%%cuda\n__global__ void tile(float* x) { __shared__ volatile float t[10000]; t[threadIdx.x] = 1; }"
POLLERS = "sum(thread.name == 'gpulab-poller' for thread in threading.enumerate())"
POLLERS_LEFT = f"for _ in range(200):\n    time.sleep(0.05 * {POLLERS})\nprint({POLLERS})"
UNTIL_TOLD = "while not os.path.exists('go'): time.sleep(0.05)\nos.remove('go')"


def open_with(lab, variant, *cells):
    """Cell 1 is the dashboard, and `cells` start at 2."""
    replay = "" if variant is None else f"from tests.monitor.replay import Replay\ngpu = Replay({variant})\n"
    lab.open(f"{replay}import os, threading, time, gpulab, numpy as np\n%load_ext gpulab", "%cuda_devices", *cells)
    lab.run(0)
    dashboard = lab.run(1).locator(".jp-OutputArea-child").first
    lab.expect(dashboard.locator(".gpulab-status")).to_contain_text("Live")
    return dashboard


def let_go(lab, index):
    (lab.folder / "notebooks" / "go").touch()
    lab.expect(lab.cell(index).locator(".jp-InputPrompt")).not_to_contain_text("*")


def chart(dashboard, title):
    return dashboard.locator(f".gpulab-chart[data-title='{title}']")


def expect_movement(lab, dashboard):
    line = chart(dashboard, "Power").locator(".gpulab-line")
    lab.expect(line).not_to_have_attribute("d", line.get_attribute("d"))


def look_in_both_themes(lab, name, output):
    """A view must take the page's background, and must fit its width."""
    for theme in THEMES:
        lab.theme(theme)
        with Image.open(lab.screenshot(f"{name}-{theme}", output)) as picture:
            shades = picture.convert("L").histogram()
        assert sum(shades[:80] if theme == "dark" else shades[176:]) > 0.75 * sum(shades)
    assert output.evaluate(
        "area => [...area.querySelectorAll('.jp-OutputArea-output')].every(each => each.scrollWidth <= each.clientWidth + 1)"
    )
    lab.theme("light")


def slide(dashboard, label, value):
    readout = dashboard.locator(".widget-slider", has_text=label).locator(".widget-readout")
    readout.fill(str(value))
    readout.press("Enter")


def test_the_charts_move_while_a_cell_is_busy_and_obey_pause_and_refresh(lab):
    spin = "gpulab.use(0)\nwhile not os.path.exists('go'): sum(range(10**5))\nos.remove('go')"
    dashboard = open_with(lab, "", spin, POLLERS_LEFT)
    lab.expect(dashboard.locator(".gpulab-card")).to_contain_text(
        re.compile("NVIDIA H200.*sm_90.*4.81 TB/s.*66.9 TFLOP/s")
    )
    lab.expect(dashboard.locator(".gpulab-chart:visible")).to_have_count(6)
    lab.start(2)
    lab.expect(dashboard.get_by_role("row").filter(has_text="[3] gpulab.use(0)")).to_contain_text("so far")
    for _ in range(2):
        expect_movement(lab, dashboard)
    lab.expect(chart(dashboard, "Memory").locator("span", has_text="[3]")).to_be_visible()
    assert lab.is_busy(2)
    let_go(lab, 2)
    lab.expect(dashboard).not_to_contain_text("so far")
    lab.expect(dashboard).to_contain_text("python3 (this notebook)")
    look_in_both_themes(lab, "activity", dashboard)

    dashboard.get_by_role("button", name="Pause").click()
    lab.expect(status := dashboard.locator(".gpulab-status")).to_contain_text("Paused")
    lab.expect(lab.run(3)).to_have_text("0")
    paused = status.inner_text()
    lab.page.wait_for_timeout(1500)
    assert status.inner_text() == paused
    dashboard.get_by_role("button", name="Refresh").click()
    lab.expect(status).not_to_have_text(paused)
    dashboard.get_by_role("button", name="Resume").click()
    lab.expect(status).to_contain_text("Live")
    expect_movement(lab, dashboard)


def test_with_eight_gpus_the_picker_changes_the_device_and_looking_does_not(lab):
    state = "print(gpulab.devices().current.ordinal, sorted(gpu.contexts))"
    dashboard = open_with(lab, "cards=range(7, -1, -1)", state, f"{UNTIL_TOLD}\n{state}", "gpulab.use(1)")
    picker, shown, cards = (
        dashboard.get_by_label("Run kernels on"),
        dashboard.get_by_label("Show"),
        dashboard.locator(".gpulab-card"),
    )
    lab.expect(cards).to_have_count(8)
    lab.expect(cards.first).to_contain_text(f"GPU-{Replay.uuid(7)}")
    shown.select_option(index=5)
    lab.expect(lab.run(2)).to_have_text("0 []")
    picker.select_option(index=3)
    lab.expect(cards.filter(has_text="current")).to_contain_text("GPU 3")
    lab.expect(lab.run(2)).to_have_text("3 [3]")
    look_in_both_themes(lab, "eight", dashboard)

    lab.start(3)
    lab.expect(dashboard).to_contain_text("so far")
    picker.select_option(index=6)
    lab.page.wait_for_timeout(500)
    let_go(lab, 3)
    lab.expect(lab.output(3)).to_have_text("3 [3]")
    lab.expect(cards.filter(has_text="current")).to_contain_text("GPU 6")
    lab.run(4)
    lab.expect(picker).to_have_value("GPU 1: NVIDIA H200")


def test_attributes_are_searched_and_the_explorer_follows_its_controls(lab):
    dashboard = open_with(lab, "", TILE, TILE.replace("10000", "1001"))
    dashboard.get_by_text("Attributes", exact=True).click()
    lab.expect(dashboard.get_by_role("row").filter(has_text="Shared memory per SM")).to_contain_text("228 KiB")
    look_in_both_themes(lab, "attributes", dashboard)
    dashboard.get_by_placeholder("Search all 147 attributes").fill("persisting")
    lab.expect(dashboard.get_by_role("row")).to_have_text(["Device memory", re.compile("L2 cache size37.5 MiB")])

    dashboard.get_by_text("Occupancy", exact=True).click()
    lab.expect(dashboard).to_contain_text("100% occupancy")
    slide(dashboard, "Registers per thread", 128)
    lab.expect(dashboard).to_contain_text("25% occupancy (2 blocks per SM, 16 of 64 warps), limited by registers")
    slide(dashboard, "Threads per block", 100)
    lab.expect(dashboard).to_contain_text("25% occupancy (4 blocks per SM, 16 of 64 warps)")
    slide(dashboard, "Threads per block", 225)
    lab.expect(dashboard).to_contain_text("25% occupancy (2 blocks per SM, 16 of 64 warps)")
    dashboard.locator(".widget-slider", has_text="Threads per block").locator(".noUi-handle, .ui-slider-handle").press(
        "ArrowLeft"
    )
    lab.expect(dashboard).to_contain_text("22% occupancy (2 blocks per SM, 14 of 64 warps)")
    lab.run(2)
    dashboard.get_by_label("Kernel", exact=True).select_option("tile")
    lab.expect(dashboard).to_contain_text("(5 blocks per SM, 35 of 64 warps), limited by shared memory")
    look_in_both_themes(lab, "occupancy", dashboard)
    dashboard.get_by_label("Architecture").select_option("sm_75")
    lab.expect(dashboard).to_contain_text("(1 block per SM, 7 of 32 warps), limited by shared memory")
    lab.run(3)
    lab.expect(dashboard).to_contain_text("4,004 bytes of static shared memory")
    lab.expect(dashboard.locator(".widget-readout").last).to_have_text("4004")


def test_mig_and_missing_fields_say_why_and_names_stay_text(lab):
    variant = "mig=True, answers={'Pcie': {'error': 3}, 'Power': {'error': 4}, 'CurrentClocks': 0x24}"
    name = "gpulab.use(0); gpu.process_name = '<img src=x onerror=console.error(1)> $a$'"
    dashboard = open_with(lab, variant, name)
    lab.run(2)
    for text in (
        f"MIG-{Replay.uuid(0)}",
        "Utilisation: unavailable, as NVML does not report it under MIG",
        "Power: unavailable, as this user may not read it",
        "PCIe: unavailable, as this GPU does not report it",
        "held down by: power limit, temperature",
        "<img src=x onerror=console.error(1)> $a$ (this notebook)",
    ):
        lab.expect(dashboard).to_contain_text(text)
    lab.expect(dashboard.locator(".gpulab-chart:visible")).to_have_count(3)
    look_in_both_themes(lab, "mig", dashboard)


def test_with_no_gpu_the_cell_that_took_the_memory_is_shown_and_a_cleared_view_stops_the_poller(lab, no_gpu):
    allocate = "x = gpulab.to_device(np.ones((1024, 1024), 'f')); row = x[0]\nx + 1"
    dashboard = open_with(lab, None, allocate, "%cuda_memory", "%cuda_doctor", "%cuda_devices", POLLERS_LEFT)
    lab.expect(dashboard.locator(".gpulab-card")).to_contain_text("simulated")
    lab.run(2)
    lab.expect(dashboard.get_by_role("row").filter(has_text="[3] x = ")).to_contain_text("+8 MiB")
    look_in_both_themes(lab, "simulated", dashboard)
    lab.expect(memory := lab.run(3)).to_contain_text(re.compile(r"Shared with row.*Out\[3\]"))
    lab.expect(memory.locator(".gpulab-bar")).to_be_visible()
    look_in_both_themes(lab, "arrays", memory)
    lab.expect(doctor := lab.run(4)).to_contain_text("Remedy:")
    look_in_both_themes(lab, "doctor", doctor)

    lab.expect(lab.run(5).locator(".gpulab-status")).to_contain_text("Live")
    lab.expect(dashboard).to_contain_text("a newer %cuda_devices is the live one")
    lab.expect(dashboard.get_by_role("button", name="Pause")).to_have_count(0)
    saved = lab.saved_outputs(5)[0]["data"]
    assert "Simulated device" in saved["text/html"] and "Simulated device" in saved["text/plain"]
    lab.clear(5)
    lab.expect(lab.run(6)).to_have_text("0")


def test_the_snapshots_render_without_widgets_and_outlive_the_kernel(lab):
    pools = """from gpulab.backends.gpu import pools
gpu.contexts.add(0)
pools.read = lambda _: pools.Pools(pools.Pool(20 << 30, 4 << 30, 64 << 30), pools.Pool(1 << 30, 1 << 30), None, 2, 1 << 28)"""
    open_with(lab, "frame=15", f"{pools}\n%cuda_memory", "%cuda_devices --static")
    lab.expect(memory := lab.run(2)).to_contain_text("The pool's limit is 64 GiB")
    widths = [piece.bounding_box()["width"] for piece in memory.locator(".gpulab-bar > div").all()]
    assert len(widths) == 8 and widths[1] / sum(widths) == pytest.approx(4 / 140.4, rel=0.1)
    look_in_both_themes(lab, "memory", memory)
    lab.expect(static := lab.run(3)).to_contain_text("kernels 100%")
    look_in_both_themes(lab, "static", static)
    static.get_by_text("more attributes").click()
    lab.expect(static.get_by_text("Textures and surfaces")).to_be_visible()

    assert not lab.errors
    lab.reopen()
    lab.expect(lab.output(1)).to_contain_text("model not found")  # As for any widget whose kernel is gone.
    lab.output(1).get_by_text("saved with the notebook").click()
    lab.expect(lab.output(1).get_by_text("4.81 TB/s")).to_be_visible()
    lab.errors[:] = [error for error in lab.errors if "widget model not found" not in error]
