"""The dashboards in JupyterLab, on the recorded GPU and variants of it. Console errors fail each test."""

import contextlib
import re

import pytest
from PIL import Image

from tests.browser import THEMES, jupyterlab, lab  # noqa: F401
from tests.monitor.replay import Replay

pytestmark = pytest.mark.nvrtc
TILE = "%%cuda\n__global__ void tile(float* x) { __shared__ volatile float t[10000]; t[threadIdx.x] = 1; }"
POLLERS = "sum(thread.name == 'gpulab-poller' for thread in threading.enumerate())"
POLLERS_LEFT = f"for _ in range(200):\n    time.sleep(0.05 * {POLLERS})\nprint({POLLERS})"
FALL_SILENT = "get_ipython().magics_manager.registry['MonitorMagics'].recorder.start(lambda: None)"
UNTIL_TOLD = "while not os.path.exists('go'): time.sleep(0.05)\nos.remove('go')"
# It looks for the file seldom: a thread that lets go of the GIL within every switch interval is never asked to yield.
SPIN_UNTIL_TOLD = """%%time
gpulab.use(0)
while not os.path.exists('go'):
    for turn in range(10**6): pass
os.remove('go')"""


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


# Whatever sticks out of the output, is cut off or must be scrolled to sideways, and any text under 10 px.
UNREADABLE = """area => [...area.querySelectorAll('.jp-OutputArea-output *')].filter(each => {
    const style = getComputedStyle(each), box = each.getBoundingClientRect();
    if (!each.checkVisibility() || each.closest('svg, select, .slider-container') || !each.textContent.trim()) return false;
    const edge = each.closest('.jp-OutputArea-output').getBoundingClientRect().right;
    const isCut = style.overflowX !== 'visible' && each.scrollWidth > each.clientWidth + 1;
    return isCut || box.right > Math.min(edge, innerWidth) + 1 || parseFloat(style.fontSize) < 10;
}).map(each => each.className + ': ' + each.textContent.slice(0, 60))"""


@contextlib.contextmanager
def narrow(lab):
    size = lab.page.viewport_size
    lab.page.set_viewport_size({"width": 600, "height": 3000})
    try:
        lab.page.wait_for_function("document.querySelector('.jp-Notebook').clientWidth <= 600")
        yield
    finally:
        lab.page.set_viewport_size(size)


def look(lab, name, output):
    """A view must take the page's background, and must fit its width."""
    theme = next(
        key for key, each in THEMES.items() if each == lab.page.locator("body").get_attribute("data-jp-theme-name")
    )
    with Image.open(lab.screenshot(f"{name}-{theme}", output)) as picture:
        shades = picture.convert("L").histogram()
    assert sum(shades[:80] if theme == "dark" else shades[176:]) > 0.75 * sum(shades)
    assert output.evaluate(UNREADABLE) == []


def look_in_both_themes(lab, name, output):
    lab.theme("dark")
    with narrow(lab):
        look(lab, f"{name}-600", output)
    lab.theme("light")
    look(lab, name, output)


def slide(dashboard, label, value):
    readout = dashboard.locator(".widget-slider", has_text=label).locator(".widget-readout")
    readout.fill(str(value))
    readout.press("Enter")


def test_while_a_cell_is_busy_the_charts_move_and_every_control_answers_and_silence_is_not_live(lab):
    dashboard = open_with(lab, "", SPIN_UNTIL_TOLD, POLLERS_LEFT, FALL_SILENT)
    lab.expect(dashboard.locator(".gpulab-card")).to_contain_text(
        re.compile("NVIDIA H200.*sm_90.*4.81 TB/s.*66.9 TFLOP/s")
    )
    lab.expect(dashboard.locator(".gpulab-chart:visible")).to_have_count(6)
    lab.start(2)
    lab.expect(dashboard.get_by_role("row").filter(has_text="[3] gpulab.use(0)")).to_contain_text("so far")
    for _ in range(2):
        expect_movement(lab, dashboard)
    lab.expect(chart(dashboard, "Memory").locator("span", has_text="[3]")).to_be_visible()

    dashboard.get_by_role("button", name="Pause").click()
    lab.expect(status := dashboard.locator(".gpulab-status")).to_contain_text("Paused")
    paused = status.inner_text()
    lab.page.wait_for_timeout(1500)
    assert status.inner_text() == paused
    dashboard.get_by_role("button", name="Refresh").click()
    lab.expect(status).not_to_have_text(paused)
    dashboard.get_by_text("Attributes", exact=True).click()
    dashboard.get_by_placeholder("Search all").press_sequentially("persisting")
    lab.expect(dashboard.get_by_role("row")).to_have_text(["Device memory", re.compile("L2 cache size37.5 MiB")])
    dashboard.get_by_text("Occupancy", exact=True).click()
    slide(dashboard, "Threads per block", 32)
    lab.expect(dashboard).to_contain_text("50% occupancy")
    dashboard.get_by_role("button", name="Resume").click()
    dashboard.get_by_text("Activity", exact=True).click()
    lab.expect(status).to_contain_text("Live")
    expect_movement(lab, dashboard)
    # The answer to a control ends with "idle", and the cell's "busy" follows it.
    lab.page.wait_for_function("jupyterapp.shell.currentWidget.sessionContext.session.kernel.status === 'busy'")
    assert lab.is_busy(2)

    let_go(lab, 2)
    lab.expect(dashboard).not_to_contain_text("so far")
    lab.expect(dashboard).to_contain_text("python3 (this notebook)")
    lab.expect(lab.output(1).locator(".gpulab-last-picture")).to_be_hidden()
    look_in_both_themes(lab, "activity", dashboard)
    dashboard.get_by_role("button", name="Pause").click()
    lab.expect(lab.run(3)).to_have_text("0")

    dashboard.get_by_role("button", name="Resume").click()
    lab.expect(status).to_contain_text("Live")
    lab.run(4)
    lab.expect(status).to_contain_text("Not live")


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
    lab.expect(dashboard).to_contain_text("switching when this cell ends")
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
    for typed, taken in [("49,152", "49 KiB"), ("63.5 KiB", "64.5 KiB")]:  # The driver adds 1 KiB to a block.
        slide(dashboard, "Shared bytes per block", typed)
        lab.expect(dashboard.get_by_role("row").filter(has_text="shared memory")).to_contain_text(taken)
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


def test_the_snapshots_render_without_widgets(lab):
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


def expect_last_picture(lab, output):
    lab.expect(output.get_by_text("Not live")).to_be_visible()
    lab.expect(output).to_contain_text(re.compile(r"Not live.*4\.81 TB/s.*\[3\] frames = 1.*\+24 GiB"))
    lab.expect(output).not_to_contain_text(re.compile("Live|widget"), use_inner_text=True)
    lab.expect(charts := output.locator("img:visible")).to_have_count(6)
    assert charts.evaluate_all("all => Promise.all(all.map(each => each.decode().then(() => each.height)))") == [96] * 6


def test_the_last_picture_outlives_the_kernel_and_says_that_it_is_not_live(lab):
    from nbconvert import HTMLExporter

    dashboard = open_with(lab, "frame=10", "frames = 1; gpu.frame = 11")
    lab.run(2)
    lab.expect(lab.output(1).locator(".gpulab-last-picture")).to_contain_text("+24 GiB")
    lab._notebook("await panel.sessionContext.session.kernel.restart();")
    lab.expect(dashboard.locator(".gpulab-status")).to_contain_text("Not live")
    lab.expect(dashboard.get_by_text("+24 GiB")).to_be_visible()
    lab.screenshot("restarted", lab.output(1))

    lab.reopen()
    expect_last_picture(lab, lab.output(1))
    if "model not found" not in str(lab.errors):  # JupyterLab looks for the widget for some seconds.
        lab.page.wait_for_event("console", lambda message: "model not found" in message.text)
    lab.expect(lab.output(1)).not_to_contain_text("model not found")
    look_in_both_themes(lab, "reopened", lab.output(1))
    assert lab.path.stat().st_size < 60_000

    lab._notebook("await panel.sessionContext.shutdown(); panel.dispose();")
    lab.show_with_no_kernel()
    expect_last_picture(lab, lab.output(1))

    lab._notebook("panel.dispose();")
    lab.path = lab.path.rename(lab.path.with_name("untrusted.ipynb"))
    lab.path.write_text(lab.path.read_text().replace("Replay(", "Replay( "))
    lab.show_with_no_kernel()
    expect_last_picture(lab, lab.output(1))
    lab.expect(lab.output(1).locator("style")).to_have_count(0)
    look(lab, "untrusted", lab.output(1))

    with contextlib.closing(lab.page.context.browser.new_page()) as exported:
        exported.route("**/*", lambda route: route.abort())  # It asks for MathJax and RequireJS.
        exported.set_content(HTMLExporter().from_filename(str(lab.path))[0])
        expect_last_picture(lab, exported.locator(".jp-CodeCell").nth(1))
    # JupyterLab's own, for a widget that is gone and a kernel that has ended.
    logged = "widget model not found|debugger state"
    lab.errors[:] = [error for error in lab.errors if not re.search(logged, error)]
