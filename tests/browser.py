"""JupyterLab in headless Chromium, driven as a person would drive it.

    from tests.browser import jupyterlab, lab  # noqa: F401

    def test_a_slider_shows(lab):
        lab.open("import ipywidgets", "ipywidgets.IntSlider()")
        lab.run(0)
        lab.expect(lab.run(1).locator(".widget-slider")).to_be_visible()

An error in the browser's console fails the test. Where something is not installed the test is skipped, unless
GPULAB_REQUIRE_BROWSER is set. GPULAB_SCREENSHOTS names a folder to keep the screenshots in.
"""

import contextlib
import importlib.util
import itertools
import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support import environment

THEMES = {"light": "JupyterLab Light", "dark": "JupyterLab Dark"}
_PATIENCE = 60  # Seconds. A loaded two-core machine starts a kernel slowly.
_SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none"},  # Keep every cell in the page.
    "@jupyterlab/statusbar-extension/plugin": {"visible": False},
}
_WITH_NO_KERNEL = re.compile(r".*reading 'kernel'\)\n.*/@jupyter-widgets/")
"""ipywidgets' extension fails so in any notebook that has no kernel."""
_numbers = itertools.count(1)


def _chromium():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


def _require_tools():
    missing = [name for name in ("playwright", "jupyterlab") if not importlib.util.find_spec(name)]
    if missing := missing + ["chromium"] * (not _chromium()):
        reason = f"needs {' and '.join(missing)}"
        if os.environ.get("GPULAB_REQUIRE_BROWSER"):
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason)


@contextlib.contextmanager
def _server(folder):
    """Yields the address and the token of a server on the loopback interface, at a port that the system chose."""
    for name, values in _SETTINGS.items():
        path = folder / "settings" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    (folder / "notebooks").mkdir()
    places = {
        "IPYTHONDIR": "ipython",
        "JUPYTER_CONFIG_DIR": "config",
        "JUPYTER_DATA_DIR": "data",
        "JUPYTER_RUNTIME_DIR": "runtime",
        "JUPYTERLAB_SETTINGS_DIR": "settings",
        "JUPYTERLAB_WORKSPACES_DIR": "workspaces",
    }
    token, log = secrets.token_hex(16), folder / "server.log"
    command = [
        *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--expose-app-in-browser"),
        *("--ip=127.0.0.1", "--port=0", f"--ServerApp.root_dir={folder / 'notebooks'}"),
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    variables = environment(
        JUPYTER_TOKEN=token, GPULAB_BACKEND="sim", **{name: str(folder / place) for name, place in places.items()}
    )
    with log.open("w") as output:
        process = subprocess.Popen(command, env=variables, stdout=output, stderr=output, stdin=subprocess.DEVNULL)
    try:
        deadline = time.monotonic() + _PATIENCE
        while not (found := re.search(r"http://127\.0\.0\.1:[1-9]\d*", log.read_text())):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        yield found[0], token
    finally:
        process.terminate()
        try:
            process.wait(20)
        except subprocess.TimeoutExpired:
            process.kill()


class Lab:
    """One browser tab. Cells are numbered from 0, and kernels start on the simulator."""

    def __init__(self, page, folder):
        from playwright.sync_api import expect

        expect.set_options(timeout=_PATIENCE * 1000 // 2)
        page.set_default_timeout(_PATIENCE * 1000)
        self.page, self.folder, self.expect = page, folder, expect
        self.errors = []
        page.on("pageerror", lambda error: self.errors.append(error.stack or str(error)))
        page.on("console", lambda message: message.type == "error" and self.errors.append(message.text))

    def _notebook(self, script, argument=None):
        """Run JavaScript with `app`, the open notebook as `panel`, and `argument`."""
        prelude = "const app = window.jupyterapp, panel = app.shell.currentWidget;"
        return self.page.evaluate(f"async argument => {{ {prelude} {script} }}", argument)

    def write(self, *sources):
        """Make a new notebook of these cells, at `self.path`. None of them has run."""
        empty = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
        notebook = {
            "cells": [{**empty, "id": f"cell-{index}", "source": source} for index, source in enumerate(sources)],
            "metadata": {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}},
            "nbformat": 4,
            "nbformat_minor": 5,
        }
        self.path = self.folder / "notebooks" / f"notebook{next(_numbers)}.ipynb"
        self.path.write_text(json.dumps(notebook))

    def open(self, *sources):
        """Make a new notebook, and open it with a new kernel."""
        self.write(*sources)
        self._show()
        self.expect(self.page.locator(".jp-Notebook .jp-CodeCell")).to_have_count(len(sources))

    def reopen(self):
        """Save the notebook, end its kernel, and open it again with a new one."""
        self._notebook("await panel.context.save();")
        self.close()
        self._show()

    def _show(self):
        self._notebook(
            """const opened = await app.commands.execute("docmanager:open", {path: argument});
            await opened.context.ready;
            await opened.sessionContext.ready;
            await opened.sessionContext.session.kernel.info;
            app.shell.collapseLeft();""",
            self.path.name,
        )

    def show_with_no_kernel(self):
        session = self._notebook(
            """const kernelPreference = {shouldStart: false, canStart: false};
            const opened = await app.commands.execute("docmanager:open", {path: argument, kernelPreference});
            await opened.context.ready;
            app.shell.collapseLeft();
            return opened.sessionContext.session;""",
            self.path.name,
        )
        assert session is None

    def reload(self):
        self.page.reload()
        self.wait_for_jupyterlab()

    def wait_for_jupyterlab(self):
        self.page.wait_for_function("window.jupyterapp !== undefined")
        self.page.evaluate("async () => { await window.jupyterapp.restored; }")
        self.expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)

    def cell(self, index):
        return self.page.locator(".jp-Notebook .jp-CodeCell").nth(index)

    def output(self, index):
        return self.cell(index).locator(".jp-Cell-outputArea")

    def start(self, index):
        """Run a cell without waiting for it."""
        self._notebook(
            'panel.content.activeCellIndex = argument; window.running = app.commands.execute("notebook:run-cell");',
            index,
        )

    def is_busy(self, index):
        return "*" in self.cell(index).locator(".jp-InputPrompt").inner_text()

    def run(self, index, may_fail=False):
        """Run a cell to its end, and return its output area as a Playwright locator."""
        self.start(index)
        self.page.evaluate(
            "seconds => Promise.race([window.running, new Promise((_, no) => setTimeout(no, seconds * 1000, 'hung'))])",
            _PATIENCE,
        )
        failures = [each["traceback"] for each in self.saved_outputs(index) if each["output_type"] == "error"]
        assert may_fail or not failures, "\n".join(failures[0])
        return self.output(index)

    def saved_outputs(self, index):
        """What the notebook's file would hold for this cell."""
        return self._notebook("return panel.content.widgets[argument].model.toJSON().outputs;", index)

    def clear(self, index):
        self._notebook("panel.content.widgets[argument].model.outputs.clear();", index)

    def interrupt(self):
        self._notebook("await panel.sessionContext.session.kernel.interrupt();")

    def theme(self, name):
        """`"light"` or `"dark"`."""
        if self.page.locator("body").get_attribute("data-jp-theme-name") != THEMES[name]:
            self._notebook('await app.commands.execute("apputils:change-theme", {theme: argument});', THEMES[name])
            self.expect(self.page.locator("body")).to_have_attribute("data-jp-theme-name", THEMES[name])
            self.expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)

    def screenshot(self, name, locator):
        """Save a picture of part of the page, and return its path."""
        path = Path(os.environ.get("GPULAB_SCREENSHOTS") or self.folder) / f"{name}.png"
        self.page.mouse.move(0, 0)
        locator.screenshot(path=path)
        return path

    def close(self):
        """Close the notebook unsaved, and end its kernel."""
        self._notebook(
            """if (!panel?.sessionContext) return;
            for (const cell of panel.content.widgets) cell.model.outputs?.clear();  // While widgets can still say so.
            await new Promise(done => setTimeout(done, 100));
            panel.context.model.dirty = false;
            await panel.sessionContext.shutdown();
            panel.dispose();"""
        )


@pytest.fixture(scope="module")
def jupyterlab(tmp_path_factory):
    """One server and one page for a file of tests, since starting them takes seconds."""
    _require_tools()
    from playwright.sync_api import sync_playwright

    folder = tmp_path_factory.mktemp("lab")
    with _server(folder) as (address, token), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=_chromium())
        lab = Lab(browser.new_page(viewport={"width": 1200, "height": 1500}), folder)
        lab.page.goto(f"{address}/lab?token={token}")
        lab.wait_for_jupyterlab()
        yield lab
        browser.close()


@pytest.fixture
def lab(jupyterlab):
    jupyterlab.theme("light")
    jupyterlab.errors.clear()
    yield jupyterlab
    errors = [error for error in jupyterlab.errors if not _WITH_NO_KERNEL.match(error)]
    jupyterlab.close()
    assert not errors, "The browser's console has errors:\n" + "\n".join(errors)
