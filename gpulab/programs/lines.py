"""The lines of the user's files, and which of them host code came from, according to a DWARF line table."""

import bisect
import io
import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from gpulab.text import quote_line
from gpulab.toolchain.diagnostics import CELL

Row: TypeAlias = tuple[int, str, int, bool]
"""From this distance into the executable: the file and the line, and whether the code is that line's own."""


class HostLine(NamedTuple):
    """A line of 0 is not known."""

    file: str = CELL
    line: int = 0
    quoted: str = ""

    @property
    def prefix(self) -> str:
        """For a message that gives only the number of a line."""
        return "" if self.file == CELL else f"In {self.file}, "

    def at(self, lead: str = " at ") -> str:
        where = "" if self.file == CELL else f" of {self.file}"
        return f"{lead}line {self.line}{where}" if self.line else ""

    def tell(self, headline: str, *details: str) -> str:
        return "\n".join(filter(None, [headline + self.at(", at "), self.quoted, *details]))


def read_rows(executable: bytes, files: Iterable[str]) -> list[Row]:
    """Of an ELF file. Code from a library's header belongs to the user's last line before it."""
    from elftools.elf.elffile import ELFFile

    elf, own, rows = ELFFile(io.BytesIO(executable)), set(files), list[Row]()
    start, dwarf = next(elf.iter_segments("PT_LOAD"))["p_vaddr"], elf.get_dwarf_info()
    for program in filter(None, map(dwarf.line_program_for_CU, dwarf.iter_CUs() if dwarf.has_debug_info else ())):
        names = [os.path.basename(os.fsdecode(entry.name)) for entry in program["file_entry"]]
        if own.isdisjoint(names):
            continue
        names, file, line = names if program["version"] >= 5 else ["", *names], "", 0
        for state in (entry.state for entry in program.get_entries() if entry.state):
            if is_own := names[state.file] in own and bool(state.line) and not state.end_sequence:
                file, line = names[state.file], state.line
            elif state.end_sequence:
                file, line = "", 0
            if not rows or rows[-1][1:] != (file, line, is_own):
                rows.append((state.address - start, file, line, is_own))
    return sorted(rows, key=lambda row: (row[0], bool(row[2])))


class LineTable:
    def __init__(self, rows: Sequence[Row], texts: Mapping[str, str]) -> None:
        self._rows, self.texts = rows, texts
        self._starts = [row[0] for row in rows]

    def place(self, frames: Iterable[int]) -> HostLine:
        """The innermost frame in the user's own code, or else in what was inlined there."""
        rows = [self._rows[index - 1] for frame in frames if (index := bisect.bisect(self._starts, frame))]
        known = [row for row in rows if row[3]] or [row for row in rows if row[2]]
        if not known:
            return HostLine()
        _, file, line, _ = known[0]
        return HostLine(file, line, quote_line(self.texts[file], line))


class JoinedTexts:
    """The user's files, with their lines numbered as if they were one. A line of 0 is not known."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self.texts = texts
        lengths = (text.count("\n") + 1 for text in texts.values())
        self.starts = dict(zip(texts, itertools.accumulate(lengths, initial=0), strict=False))
        """How many lines come before each."""

    def place(self, line: int) -> HostLine:
        file = next((name for name in reversed(self.starts) if self.starts[name] < line), CELL)
        return HostLine(file, line - self.starts[file])

    def line_in(self, file: str, line: int) -> int:
        """0 if it is another file's."""
        return place.line if (place := self.place(line)).file == file else 0
