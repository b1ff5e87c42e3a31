"""Whether views fit their window, in JupyterLab."""

import itertools
import os

from tests.browser import THEMES

CLIPPED = """area => {
    const edge = area.getBoundingClientRect().right + 1, all = [area, ...area.querySelectorAll("*")];
    const isClipped = each => each.getBoundingClientRect().right > edge
        || (each.scrollWidth > each.clientWidth + 1 && getComputedStyle(each).overflowX !== "visible");
    // A plot's text is 13 pixels high at the picture's own width.
    const isShrunk = each => each.matches("img[src^='data:image/png']") && each.width < 0.7 * each.getAttribute("width");
    return all.filter(each => each.checkVisibility() && (isClipped(each) || isShrunk(each))).map(each => each.outerHTML.slice(0, 300));
}"""


def keep_pictures(lab, **outputs):
    """In a wide window and a narrow one, where nothing may be cut off. Only pictures that are kept need both themes."""
    is_kept, size = "GPULAB_SCREENSHOTS" in os.environ, lab.page.viewport_size
    try:
        for theme, width in itertools.product(THEMES if is_kept else ["light"], (1280, 600)):
            lab.theme(theme)
            lab.page.set_viewport_size({**size, "width": width})
            lab.page.wait_for_function(
                "width => width - 120 < jupyterapp.shell.currentWidget.node.offsetWidth && jupyterapp.shell.currentWidget.node.offsetWidth < width",
                arg=width,
            )
            for name, output in outputs.items():
                if is_kept:
                    lab.screenshot(f"{name}-{theme}-{width}", output)
                assert output.evaluate(CLIPPED) == [], f"{name} at {width} pixels"
    finally:
        lab.page.set_viewport_size(size)
