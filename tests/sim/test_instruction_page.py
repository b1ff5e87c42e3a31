"""The table of instructions in the manual."""

from tests.sim import instruction_page


def test_the_page_lists_what_the_simulator_runs():
    page = instruction_page.PAGE.read_text(encoding="utf-8")
    assert page == instruction_page.render(), "Run python -m tests.sim.instruction_page"
