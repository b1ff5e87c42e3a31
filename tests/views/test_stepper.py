"""The stepper's controls, with whichever ipywidgets is installed. `test_browser.py` has how it looks."""

import gpulab
from gpulab.widgets import stepper
from tests.support import SAXPY_PTX, vectors

TWO_A_LINE = ".entry k() {\n.reg .b32 %a;\nmov.u32 %a, 1; mov.u32 %a, 2;\nmov.u32 %a, 3; mov.u32 %a, 4;\nret; }"


def test_the_buttons_move_by_instruction_and_by_line_and_stop_at_the_ends(sim):
    view = stepper.Stepper(gpulab.compile_ptx(TWO_A_LINE)["k"][1, 1].trace())
    start, line_back, back, forward, line_forward, end = view.buttons
    moves = [back, line_forward, line_forward, back, line_back, forward, end, forward, line_forward, line_back, start]
    assert [button.click() or view.position.value for button in moves] == [0, 1, 3, 2, 1, 2, 4, 4, 4, 3, 0]


def test_the_scene_follows_the_controls(sim):
    x, y = vectors(64)
    view = stepper.Stepper(gpulab.compile_ptx(SAXPY_PTX)["saxpy"][1, 64].trace(0.123456, x, y, 64))
    view.position.value, view.warp.value = len(view.trace) - 2, 1
    assert "Registers of warp 1" in view.scene.value and 'title="4.950592">4.95<' in view.scene.value


def test_old_steppers_are_closed_so_that_their_traces_can_go(sim):
    trace = gpulab.compile_ptx(TWO_A_LINE)["k"][1, 1].trace()
    views = [stepper.Stepper(trace) for _ in range(stepper._MOST_OPEN + 1)]
    assert [view.view.comm is None for view in views[:2]] == [True, False]
    for view, is_closed in zip(views, (True, False), strict=False):
        parts = view.view.layout, view.position.style, view.buttons[0], view.buttons[0].layout
        assert [part.comm is None for part in parts] == [is_closed] * 4
