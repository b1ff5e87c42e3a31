"""The source files that PTX names in `.file` and `.loc`, and the line of theirs that each of its lines came from.

This reads the text and not a tree, since Triton 3.6 says only in a comment where a function was inlined.
"""

import codecs
import linecache
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from gpulab.text import MAX_BYTES, quote_line

FILE = re.compile(r'^([ \t]*\.file\s+(\d+)\s+)"(.*)"', re.MULTILINE)
_LOC = re.compile(r"\s*\.loc\s+(\d+)\s+(\d+)\s+(\d+)(?:[^/]*inlined_at\s+(\d+)\s+(\d+)\s+(\d+))?")
_CALLER_IN_COMMENT = re.compile(r"@\[ (.+?):(\d+)(?::\d+)?(?= )")
_INLINE_ASM = re.compile(r"// begin inline asm.*?(?:// end inline asm|\Z)", re.DOTALL)
_FUNCTION = re.compile(r"\s*(?:\.\w+\s+)?\.(?:entry|func)\b")
_OF_A_COMPILER = re.compile(
    r"/triton/language/|-packages/(?:numba\w*|nvidia|torch/_inductor)/|/cuda[-\d.]*/.*include/|^/usr/include/"
)


class SourceLine(NamedTuple):
    path: str
    line: int


def file_names(ptx: str) -> dict[int, str]:
    """By their numbers. PTX writes a path as a C string."""
    return {int(number): _unescape(path) for _, number, path in FILE.findall(ptx)}


def _unescape(path: str) -> str:
    doubled = re.sub(r"\\(\\|[0-3][0-7]{2}|\")|\\", lambda escape: escape[0] if escape[1] else r"\\", path)
    return os.fsdecode(codecs.decode(os.fsencode(doubled), "unicode_escape").encode("latin-1"))


def spell_path(path: str) -> str:
    """As `.file` takes it, in ASCII."""
    plain = os.fsencode(path.replace(os.sep, "/"))
    return "".join(chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\' else f"\\{byte:03o}" for byte in plain)


def is_compilers(path: str) -> bool:
    """The file is part of a compiler's own library, as `tl.sum` and `atomicAdd` are."""
    return bool(_OF_A_COMPILER.search(path.replace("\\", "/")))


def short_name(path: str) -> str:
    """For a file beside the kernel's own. Those of a notebook's cells are numbers that its user never sees."""
    name = os.path.basename(path)
    return "another cell" if re.fullmatch(r"\d+\.py|<ipython-input.*>", name) else name


def read_source_file(path: str) -> str | None:
    """None if it is not here. A notebook's cell is no file, and only Python's line cache has it."""
    try:
        if not os.path.isfile(path):
            return "".join(linecache.getlines(path)) if path in linecache.cache else None
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read(MAX_BYTES)
    except (OSError, ValueError):
        return None


def drop_lines_of_inline_asm(ptx: str) -> str:
    """Newer LLVM counts on for each line of an `asm` string, as if that stood in the source. Triton's do not."""
    return _INLINE_ASM.sub(lambda asm: re.sub(r"(?m)^[ \t]*\.loc\s.*", "", asm[0]), ptx)


def inlining_chains(ptx: str) -> Iterator[tuple[str, tuple[SourceLine, ...]]]:
    """Each line of the PTX, with the line that it came from and then those of the calls that it was inlined at."""
    paths = file_names(ptx)
    by_name = {os.path.basename(path): path for _, path in sorted(paths.items(), reverse=True)}
    known: dict[tuple[str, ...], tuple[SourceLine, ...]] = {}
    chain: tuple[SourceLine, ...] = ()
    for row in drop_lines_of_inline_asm(ptx).split("\n"):
        if _FUNCTION.match(row):
            chain = ()
        elif (loc := _LOC.match(row)) and int(loc[2]):  # Line 0 is code that the compiler made up or merged.
            own, caller = loc.groups()[:3], loc.groups()[3:]
            if caller[0]:
                callers = known.get(caller) or (SourceLine(paths.get(int(caller[0]), ""), int(caller[1])),)
            else:
                named = _CALLER_IN_COMMENT.findall(row)
                callers = tuple(SourceLine(by_name.get(name, ""), int(line)) for name, line in named)
            chain = known[own] = (SourceLine(paths.get(int(own[0]), ""), int(own[1])), *callers)
        yield row, chain


def users_lines(ptx: str, texts: dict[str, str]) -> dict[int, SourceLine]:
    """For each line of the PTX, the innermost line of the user's that it came from, if its file is here.

    `texts` has the files that are already known, by path, and gets those that are read.
    """
    paths = file_names(ptx)
    for number, path in paths.items():
        is_users = number == min(paths) or not is_compilers(path)
        if is_users and path not in texts and (text := read_source_file(path)):
            texts[path] = text
    if not texts:
        return {}
    lengths, found = {path: text.count("\n") + 1 for path, text in texts.items()}, {}
    latest = None
    for number, (_, chain) in enumerate(inlining_chains(ptx), 1):
        inside = (place for place in chain if place.line <= lengths.get(place.path, 0))
        if latest := next(inside, latest) if chain else None:
            found[number] = latest
    return found


def quote_origin(ptx: str, line: int) -> str:
    """Show the source that this line of PTX was compiled from, or nothing if there is none here."""
    texts: dict[str, str] = {}
    if not (place := users_lines(ptx, texts).get(line)):
        return ""
    return f"That was compiled from {place.path}:\n{quote_line(texts[place.path], place.line)}"
