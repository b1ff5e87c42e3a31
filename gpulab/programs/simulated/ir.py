"""Changes to the host code's LLVM IR. They do on any system what ELF's line table and linker do on Linux."""

import functools
import re
from collections.abc import Mapping

from gpulab.programs.lines import Row

WRAPPED = "malloc calloc realloc free fread fwrite _Znwm _Znam _ZdlPv _ZdaPv _ZdlPvm _ZdaPvm".split()
"""Those that `native/host_arrays.cpp` wraps. On Windows a final `m` is a `y`."""
_WRAPPED_NAME = rf"@({'|'.join(re.sub('m$', '[my]', name) for name in WRAPPED)})(?![\w.$])"
_LINE_BITS = 20
_NODE = re.compile(r"^!(\d+) = (?:distinct )?!DI\w+\((.*)\)$", re.MULTILINE)
_FIELD = re.compile(r'\b(line|scope|file|inlinedAt|filename): (?:!?(\d+)|"([^"]*)")')
_MARKED = re.compile(
    r"^  (?:%\S+ = )?(?:(?:tail call|call|load|store|atomicrmw|[su]div|[su]rem) |invoke .*\n).*!dbg !(\d+)",
    re.MULTILINE,
)


def wrap_allocators(ir: str) -> str:
    """A program that defines one itself keeps them all."""
    if re.search(rf"^define [^@]*{_WRAPPED_NAME}", ir, re.MULTILINE):
        return ir
    return re.sub(_WRAPPED_NAME, lambda name: f"@__wrap_{re.sub('y$', 'm', name[1])}", ir)


def mark_lines(ir: str, texts: Mapping[str, str]) -> str:
    """Have the code store its line before each instruction that calls or can crash."""
    nodes = {key: {name: a or b for name, a, b in _FIELD.findall(fields)} for key, fields in _NODE.findall(ir)}
    numbers = {name: number for number, name in enumerate(texts)}

    @functools.cache
    def mark(location: str) -> int | None:
        """Code that was inlined from a library's header is at the line that called it."""
        node = nodes[location]
        file = re.split(r"/|\\(?:\\|5C)", nodes[nodes[node["scope"]]["file"]]["filename"])[-1]
        if file in numbers and (line := int(node["line"])):
            return numbers[file] << _LINE_BITS | line
        return mark(node["inlinedAt"]) if "inlinedAt" in node else None

    def marked(instruction: re.Match[str]) -> str:
        value = mark(instruction[1])
        return f"  store volatile i32 {value}, ptr @gpulab_line\n{instruction[0]}" if value else instruction[0]

    return _MARKED.sub(marked, ir) + "\n@gpulab_line = external thread_local global i32\n"


def rows_of_marks(texts: Mapping[str, str]) -> list[Row]:
    """A line table in which a mark stands for an address."""
    return [
        (number << _LINE_BITS | line, name, line, True)
        for number, (name, text) in enumerate(texts.items())
        for line in range(1, text.count("\n") + 2)
    ]
