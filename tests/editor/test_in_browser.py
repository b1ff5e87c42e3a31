"""The editor's extension, as it is installed, in JupyterLab and in Notebook 7."""

import json
import re

import pytest

from tests.browser import Lab, jupyterlab, lab  # noqa: F401

SETUP = "%load_ext gpulab\nimport numpy as np\nx = np.ones(32, np.float32)"
TWICE = """\
%%ptx
.entry twice(.param .u64 x) {
    .reg .u32 %i;
    .reg .u64 %p;
    .reg .f32 %v;
    ld.param.u64 %p, [x];
    mov.u32 %i, %tid.x;  // It's one for each thread.
    mad.wide.u32 %p, %i, 4, %p;
    ld.global.f32 %v, [%p];
    add.f32 %v, %v, %v;
    st.global.f32 [%p], %v;
}"""
LOAD = "ld.global.f32 %v, [%p];"
SUM = """\
%%cuda -n sums
#include <cstdint>
/* A warp's sum,
   which isn't exact. */
__global__ void sum(const float* x, float* total,
                    int n) {
    float value = 0.0f;
    for (int i = threadIdx.x; i < n; i += blockDim.x)
        if (x[i] != '{')
            value += x[i];
    switch (n) {
        case 0:
            return;
        default:
            value = value +
                __shfl_down_sync(0xffffffff, value, 1);
    }
    if (value > 0) {
        printf("}");
    } else
        atomicAdd(total, value);
}"""
COUNT = """\
%%ptx
.version 8.0
.visible .entry count(
    .param .u64 out
)
{
    .reg .b32 %r<3>;  // Don't {
    mov.b64 {%r1, %r2}, %clock64;
again:
    add.u32 %r1, %r1, 1;
    @!%p bra again;
    {
        .reg .pred %q;
    }
    ret;
}"""


def text_of(editor):
    return "\n".join(editor.locator(".cm-line").all_text_contents())


def click_line(editor, number):
    editor.locator(".cm-line").nth(number - 1).click()
    editor.page.keyboard.press("End")


def colours(editor, text, name):
    """That of some text, and the theme's colour of this name."""
    return editor.locator(".cm-line span", has_text=text).last.evaluate(
        """(span, name) => {
            const style = getComputedStyle(span), probe = document.body.appendChild(document.createElement("span"));
            probe.style.color = style.getPropertyValue(`--jp-mirror-editor-${name}-color`);
            const pair = [style.color, getComputedStyle(probe).color];
            probe.remove();
            return pair;
        }""",
        name,
    )


def marked(editor):
    return editor.locator(".cm-line.gpulab-error")


def expect_mark(lab, editor, number, text):
    lab.expect(marked(editor)).to_have_text([text])
    lab.expect(editor.locator(".cm-lineNumbers .gpulab-error")).to_have_text([str(number)])


def expect_language(lab, editor, name):
    lab.expect(editor.locator(".cm-content")).to_have_attribute("data-language", name)


def type_lines(page, text):
    """With no indentation of its own."""
    for number, line in enumerate(text.split("\n")):
        if number:
            page.keyboard.press("Enter")
        if line := line.strip():
            page.keyboard.insert_text(line[0])
            page.keyboard.insert_text(line[1:])


def test_typing_is_indented_and_coloured_in_both_themes(lab):
    lab.open("", "", "x = 1  # Python")
    for index, source in enumerate([COUNT, SUM]):
        click_line(lab.cell(index), 1)
        type_lines(lab.page, source)
        assert text_of(lab.cell(index)) == source.replace("\n   which", "\nwhich")
    expected = [
        {"add": "keyword", "%r2": "variable-2", "%clock64": "atom", ".entry": "meta", "Don't {": "comment", "ret": "keyword"},
        {"__global__": "meta", "threadIdx.x": "atom", "exact": "comment", "else": "keyword", "0.0f": "number", "'{'": "string"},
    ]  # fmt: skip
    for theme in ("light", "dark"):
        lab.theme(theme)
        for index, styles in enumerate(expected):
            found = {text: colours(lab.cell(index), text, name) for text, name in styles.items()}
            assert {text: pair for text, pair in found.items() if pair[0] != pair[1]} == {}
        lab.screenshot(f"editor-{theme}", lab.page.locator(".jp-Notebook"))
    lab.expect(lab.cell(0).locator(".cm-lineNumbers .cm-gutterElement").last).to_have_text("16")
    lab.expect(lab.cell(2).locator(".cm-lineNumbers")).to_have_count(0)


def test_comments_and_tab_follow_the_magic(lab):
    lab.open(TWICE, "x = 1", "%%writefile a.cu\nint x;", "%%writefile a.txt\nx", "%%ptxas\nx", "\n%%time\n%%cuda\nx")
    for index, name in enumerate(["ptx", "python", "cuda", "python", "python", "cuda"]):
        expect_language(lab, lab.cell(index), name)
    cell, press = lab.cell(0), lab.page.keyboard.press
    click_line(cell, 9)
    press("Control+/")
    assert text_of(cell) == TWICE.replace(LOAD, f"// {LOAD}")
    press("Control+/")
    press("Home")
    press("Tab")
    assert text_of(cell) == TWICE.replace(LOAD, f"    {LOAD}")
    press("Shift+Tab")
    assert text_of(cell) == TWICE

    press("Control+a")
    press("Control+/")
    expect_language(lab, cell, "python")
    assert all(line.startswith("# ") for line in text_of(cell).split("\n"))
    lab.expect(cell.locator(".cm-lineNumbers")).to_have_count(0)
    press("Control+/")
    expect_language(lab, cell, "ptx")
    assert text_of(cell) == TWICE

    click_line(lab.cell(1), 1)
    press("Control+/")
    assert text_of(lab.cell(1)) == "# x = 1"


def test_tab_and_shift_tab_reach_the_kernel(lab):
    typed = {
        "%%ptx\n    ld.": "global",
        "%%ptx\n    ld.global.": "f32",
        "%%ptx\n    mov.u32 %i, %ti": "%tid.y",
        "%%cuda\n    __shfl": "__shfl_xor_sync",
    }
    lab.open(SETUP, *typed, "%%ptx\n    mad.wide.u32")
    lab.run(0)
    for index, wanted in enumerate(typed.values(), 1):
        click_line(lab.cell(index), 2)
        lab.page.keyboard.press("Tab")
        choice = lab.page.locator(".jp-Completer:visible .jp-Completer-match", has_text=wanted).first
        choice.click()
        lab.expect(lab.cell(index).locator(".cm-line").last).to_contain_text(wanted)
    assert text_of(lab.cell(2)) == "%%ptx\n    ld.global.f32"
    assert text_of(lab.cell(3)) == "%%ptx\n    mov.u32 %i, %tid.y"
    for index, wanted in {4: "lane", 5: "mad.wide.u32"}.items():
        click_line(lab.cell(index), 2)
        lab.page.keyboard.press("Shift+Tab")
        lab.expect(tooltip := lab.page.locator(".jp-Tooltip")).to_contain_text(wanted)
        lab.expect(tooltip).to_contain_text("Example:")
        lab.screenshot(f"editor-help-{index}", tooltip)
        lab.page.keyboard.press("Escape")


def test_typing_after_tab_narrows_the_kernels_matches_and_no_others(lab):
    head = "%%ptx\n.entry k(.param .u64 x, .param .u64 y) {\n"
    typed = {f"{head}mov.u32 %i, %tid.": ("y", "%tid.y"), f"{head}ld.param.u64 %p, [": ("y", "y")}
    lab.open(SETUP, *typed)
    lab.run(0)
    matches = lab.page.locator(".jp-Completer:visible .jp-Completer-match")
    for index, (before, (more, match)) in enumerate(typed.items(), 1):
        click_line(lab.cell(index), 3)
        lab.page.keyboard.press("Tab")
        lab.expect(matches.first).to_be_visible()
        lab.page.keyboard.type(more)
        lab.expect(matches).to_have_text([match])
        lab.page.keyboard.press("Enter")
        assert text_of(lab.cell(index)) == before + more


def test_a_fault_is_marked_where_the_kernel_was_defined(lab):
    lab.open(SETUP, TWICE, "twice[1, 33](x)", TWICE.replace("twice", "other"))
    cell, keyboard = lab.cell(1), lab.page.keyboard
    for index in (0, 1, 3):
        lab.run(index)
    click_line(cell, 2)
    type_lines(lab.page, "\n// Added since it ran.")
    lab.run(2, may_fail=True)
    expect_mark(lab, cell, 10, LOAD)
    lab.expect(marked(lab.cell(3))).to_have_count(0)
    assert [output["output_type"] for output in lab.saved_outputs(2)] == ["error"]
    marked(cell).locator("span").first.hover()
    lab.expect(lab.page.locator(".gpulab-message")).to_contain_text("twice read past the end of x")

    click_line(cell, 9)
    keyboard.press("Enter")
    expect_mark(lab, cell, 11, LOAD)
    click_line(cell, 11)
    keyboard.press("Control+d")
    lab.expect(marked(cell)).to_have_count(0)
    keyboard.press("Control+z")
    lab.expect(marked(cell)).to_have_text([LOAD])
    marked(cell).click()
    type_lines(lab.page, "// Hm.")
    lab.expect(marked(cell)).to_have_text([f"{LOAD}// Hm."])
    lab.run(1)
    lab.expect(marked(cell)).to_have_count(0)

    click_line(lab.cell(3), 10)
    type_lines(lab.page, "\nnonsense.f32 %v;")
    lab.run(3, may_fail=True)
    expect_mark(lab, lab.cell(3), 11, "nonsense.f32 %v;")
    lab._notebook("await panel.sessionContext.restartKernel();")
    lab.expect(marked(lab.cell(3))).to_have_count(0)


def test_a_file_is_coloured_and_marked(lab):
    source = TWICE.replace("%%ptx", "%%writefile twice.ptx")
    lab.open(SETUP, source, "%cuda_load twice.ptx --run twice[1, 33](x)")
    lab.run(0)
    lab.run(1)
    lab.run(2, may_fail=True)
    expect_mark(lab, lab.cell(1), 9, LOAD)
    (lab.path.parent / "sum.cuh").write_text("int x;")
    editor = lab.page.locator(".jp-FileEditor")
    lab._notebook('await app.commands.execute("docmanager:open", {path: "twice.ptx"});')
    expect_language(lab, editor, "ptx")
    expect_mark(lab, editor, 8, LOAD)
    close_file(lab)
    lab._notebook('await app.commands.execute("docmanager:open", {path: "sum.cuh"});')
    expect_language(lab, editor, "cuda")
    click_line(editor, 1)
    lab.page.keyboard.press("Control+/")
    assert text_of(editor) == "// int x;"
    close_file(lab)


def close_file(lab):
    lab._notebook("panel.context.model.dirty = false; panel.dispose();")
    lab._show()


def test_marks_outlast_a_reload_in_a_windowed_notebook(lab):
    lab.open(SETUP, "twice[1, 33](x)", *["x\n" * 20] * 12, TWICE)
    for index in (0, 14):
        lab.run(index)
    lab.run(1, may_fail=True)
    lab._notebook("panel.content.activeCellIndex = 0; await panel.context.save();")
    settings = lab.folder / "settings/@jupyterlab/notebook-extension/tracker.jupyterlab-settings"
    usual = settings.read_text()
    try:
        settings.write_text(json.dumps({"windowingMode": "full"}))
        lab.reload()
        lab._show()
        lab.expect(lab.cell(0)).to_contain_text("%load_ext")
        lab.expect(lab.page.locator("[data-language=ptx]")).to_have_count(0)
        lab._notebook("await panel.content.scrollToItem(14);")
        expect_mark(lab, lab.page.locator(".jp-Notebook"), 9, LOAD)
    finally:
        settings.write_text(usual)


def test_notebook_7_has_the_same(lab):
    pytest.importorskip("notebook")
    (lab.folder / "notebooks/seven.ptx").write_text(TWICE.removeprefix("%%ptx\n"))
    lab.write(SETUP, "", "%cuda_load seven.ptx --run twice[1, 33](x)")
    address = re.match(r"http://[^/]+", lab.page.url)[0]
    with lab.page.context.browser.new_context(storage_state=lab.page.context.storage_state()) as context:
        seven, file = Lab(context.new_page(), lab.folder), context.new_page()
        seven.page.goto(f"{address}/notebooks/{lab.path.name}")
        seven.expect(seven.page.locator(".jp-Notebook-ExecutionIndicator")).to_have_attribute("data-status", "idle")
        click_line(seven.cell(0), 1)
        seven.page.keyboard.press("Control+Enter")
        click_line(seven.cell(1), 1)
        type_lines(seven.page, TWICE.replace("add.f32", "nonsense.f32"))
        seven.page.keyboard.press("Control+Enter")
        expect_mark(seven, seven.cell(1), 10, "nonsense.f32 %v, %v, %v;")
        click_line(seven.cell(1), 10)
        seven.page.keyboard.press("Control+/")
        assert text_of(seven.cell(1)) == TWICE.replace("add.f32", "// nonsense.f32")
        seven.screenshot("editor-notebook-7", seven.page.locator("#main"))

        file.goto(f"{address}/edit/seven.ptx")
        expect_language(seven, file, "ptx")
        click_line(seven.cell(2), 1)
        seven.page.keyboard.press("Control+Enter")
        expect_mark(seven, file, 8, LOAD)
