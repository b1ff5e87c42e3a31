"""Tells the editor's extension which lines to mark, after a cell that had an error, a fault or a race.

A message is traced to its cell or file by the lines that it quotes. So whatever passes one on is covered too, as
`sanitize` and an exercise's check do, and an exception holds nothing more for a pickle to lose.

The marks travel as an update of a display that was never made. Any other front end drops that, and nothing saves it.
"""

import os
import re
import sys
import warnings
import weakref
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from IPython.display import update_display

from gpulab.errors import GpuLabError
from gpulab.runtime.kernel import Kernel
from gpulab.runtime.launch import Launch
from gpulab.runtime.module import Module

MIME_TYPE = "application/vnd.gpulab.marks+json"
_QUOTE = re.compile(r"^ *(\d+) \| (.*\S)", re.MULTILINE)
_VARIABLE = re.compile(r"""(?<![.'"])\b\w+""")
_LONGEST_MESSAGE = 4000


class Document(NamedTuple):
    """A cell or a file, as it was compiled. The text's lines have the numbers that messages give."""

    text: str
    cell: str | None = None
    path: str | None = None

    def has(self, line: int, quoted: str) -> bool:
        """The quote of a long line may start anywhere in it."""
        rows = self.text.split("\n", line)
        return 0 < line <= len(rows) and _squeeze(quoted) in _squeeze(rows[line - 1])


class LineMark(NamedTuple):
    """As frontend/src/editor/marks.ts reads it."""

    cell: str | None
    path: str | None
    """From the notebook's folder."""
    line: int
    text: str
    occurrence: int
    occurrences: int
    """Which of how many lines with this text it is. That finds it again after lines have moved."""
    is_warning: bool
    message: str


class Marks:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._documents: weakref.WeakKeyDictionary[Module, list[Document]] = weakref.WeakKeyDictionary()
        self._marks: dict[LineMark, str] = {}
        """Each with the cell whose run made it."""
        self._sent: list[LineMark] = []
        self._cell, self._code = "", ""
        """The id and the text of the cell that is running."""
        self._compiled: list[Document] = []
        self._show_warning = warnings.showwarning
        self._earlier_error: BaseException | None = None

    def start_cell(self, info: Any) -> None:
        """A cell with no id is from a terminal, or is being run by another cell, as under `%%capture`."""
        if not (cell := getattr(info, "cell_id", None)):
            return
        if not self._cell:
            self._shell.events.register("post_run_cell", self._end_cell)
        self._cell, self._code, self._compiled = cell, info.raw_cell, []
        self._earlier_error = getattr(sys, "last_value", None)
        self._marks = {mark: maker for mark, maker in self._marks.items() if cell not in (maker, mark.cell)}
        if warnings.showwarning != self._note_warning:
            self._show_warning, warnings.showwarning = warnings.showwarning, self._note_warning

    def compiling(self, text: str, path: str | None = None) -> None:
        """The running cell is about to compile this text: its own, unless there is a `path`."""
        self._compiled = []
        if path:
            self.including({os.path.abspath(os.path.expanduser(path)): text})
        else:
            self._compiled.append(Document(text, cell=self._cell))

    def including(self, texts: Mapping[str, str]) -> None:
        """These files, by their full paths, are compiled with it."""
        folder = Path(self._shell.starting_dir)
        for path, text in texts.items():
            if Path(path).drive == folder.drive:
                self._compiled.append(Document(text, path=Path(os.path.relpath(path, folder)).as_posix()))
        self._unmark(document for document in self._compiled if document.path)

    def compiled(self, module: Module) -> None:
        self._documents[module] = self._compiled

    def _end_cell(self, result: Any) -> None:
        if result is None:
            return
        sanitize = sys.modules.get("gpulab.tools.sanitize")  # Until something imports it, there are no findings.
        shown = getattr(sys, "last_value", None)  # An older IPython's %%time shows an error, and does not raise it.
        if error := result.error_in_exec or (None if shown is self._earlier_error else shown):
            self._note_error(error)
        elif sanitize and isinstance(result.result, sanitize.Findings):
            for finding in result.result:
                self._note(f"{finding.kind}: {finding.message}", finding.lines, is_warning=finding.kind == "race")
        if getattr(result.info, "cell_id", None) != self._cell:
            return
        self._shell.events.unregister("post_run_cell", self._end_cell)
        if warnings.showwarning == self._note_warning:
            warnings.showwarning = self._show_warning
        self._cell, self._code, self._compiled, self._earlier_error = "", "", [], None
        if self._sent != list(self._marks):
            self._sent = list(self._marks)
            data = {MIME_TYPE: {"marks": [mark._asdict() for mark in self._sent]}}
            update_display(data, raw=True, display_id="gpulab-marks")

    def _note_warning(self, message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        self._show_warning(message, category, *place, **more)
        lines = [int(line) for line, _ in _QUOTE.findall(str(message))]
        self._note(f"{category.__name__}: {message}", lines, is_warning=True)

    def _note_error(self, error: BaseException) -> None:
        """Its first quote is marked too. For an error in a header, `line` is only the line that led there."""
        if not isinstance(error, GpuLabError | AssertionError):
            return
        message, line = f"{type(error).__name__}: {error}", getattr(error, "line", None)
        if first := _QUOTE.search(message):
            self._note(message, [int(first[1]), line], is_warning=False)
        elif line and self._compiled and self._compiled[0].cell:
            self._add(self._compiled[0], line, message, is_warning=False)

    def _note(self, message: str, lines: Iterable[int | None], is_warning: bool) -> None:
        wanted = set(lines)
        quotes = [(int(line), text) for line, text in _QUOTE.findall(message) if int(line) in wanted]
        suspects = self._suspects(message) if quotes else []
        for line, text in dict.fromkeys(quotes):
            if document := next((each for each in suspects if each.has(line, text)), None):
                self._add(document, line, message, is_warning)

    def _suspects(self, message: str) -> list[Document]:
        """Likeliest first, since copies of a cell have the same lines. The message or the cell must name each."""
        words = set(re.findall(r"\w+", _QUOTE.sub("", message)))
        used = {_module_of(self._shell.user_ns.get(word)) for word in _VARIABLE.findall(self._code)}
        ranked = []
        for age, (module, documents) in enumerate(self._documents.items()):
            contents, is_new = module._contents, documents is self._compiled
            names = (re.sub(r"[<(].*", "", name) for name in (*contents.kernels, *contents.first.templates))
            is_named = any(name.rpartition("::")[2] in words for name in names)
            if is_named or is_new or module in used:
                ranked.append(((is_named, is_new or module in used, age), documents))
        found = [document for _, documents in sorted(ranked, reverse=True) for document in documents]
        did_not_build = all(documents is not self._compiled for documents in self._documents.values())
        return [*self._compiled, *found] if did_not_build else found

    def _add(self, document: Document, line: int, message: str, is_warning: bool) -> None:
        """It replaces what other cells' runs have left in that document."""
        self._unmark([document], sparing=self._cell)
        rows = [_squeeze(row) for row in document.text.split("\n")]
        if line <= len(rows) and (text := rows[line - 1]):
            place = line, text, rows[: line - 1].count(text), rows.count(text)
            self._marks[LineMark(document.cell, document.path, *place, is_warning, message[:_LONGEST_MESSAGE])] = (
                self._cell
            )

    def _unmark(self, documents: Iterable[Document], sparing: str | None = None) -> None:
        places = {(document.cell, document.path) for document in documents}
        self._marks = {
            mark: maker
            for mark, maker in self._marks.items()
            if maker == sparing or (mark.cell, mark.path) not in places
        }


def _squeeze(text: str) -> str:
    """Only what the editor and the compiler are sure to see alike: printable ASCII, with no spaces."""
    return re.sub(r"[^!-~]", "", text)


def _module_of(value: object) -> Module | None:
    value = value._launcher.kernel if type(value) is Launch else value
    return value._module if type(value) is Kernel else value if type(value) is Module else None
