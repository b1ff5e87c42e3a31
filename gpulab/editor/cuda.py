"""What Tab and Shift-Tab answer in CUDA C++."""

import re
import textwrap
from collections.abc import Iterable, Iterator

from gpulab.editor.answers import Completion, Completions, help_text
from gpulab.text import blank_comments, line_at
from gpulab.toolchain.cpp.visible import OwnName, VisibleNames
from gpulab.toolchain.cuda_names import CUDA_NAMES, language
from gpulab.toolchain.cuda_names.cuda_name import CudaName

_REACH = 2000
"""How many characters before the cursor can belong to its expression."""
_WORD = re.compile(r"\w*")
# These two are matched against reversed text, since a pattern cannot search backwards.
_OWNER = re.compile(r"\s*(\.|>-|::)\s*(?:\](?:[^][]|\][^][]*\[)*\[\s*)*(\w*)")
_CALLED = re.compile(r"\s*(?:>>>[^;{}]*?<<<\s*|>[\w\s,:*]*<\s*)?(?=\w)")
_GROUPS = {
    r"thread_block_tile|tiled_partition": ("group", "tile"),
    r"thread_block|grid_group|this_grid": ("group",),
    r"cudaDeviceProp": ("cudaDeviceProp",),
}
"""By the words of a variable's declaration, the names under which the table has its members."""
_VECTOR = re.compile(
    r"\b(?:dim|(?:__)?half|(?:__)?nv_bfloat16|u?(?:char|short|int|long|longlong)|float|double)([1-4])\b"
)


def complete(text: str, cursor: int) -> Completions:
    code = _code_before(text, cursor)
    if code is None:
        return Completions(cursor)
    start = _word_start(code, cursor)
    typed, line = code[start:], code[code.rfind("\n") + 1 :]
    if header := re.fullmatch(r"\s*#\s*include\s*<([\w./]*)", line):
        names = (Completion(name, "class", "header") for name in language.HEADERS)
        return Completions(cursor - len(header[1]), _matching(names, header[1]))
    if directive := re.fullmatch(r"\s*#\s*(pragma\s+)?\w*", line):
        words = ["once", "unroll"] if directive[1] else language.DIRECTIVES
        return Completions(start, _matching((Completion(word, "keyword") for word in words), typed))
    if typed[:1].isdigit():
        return Completions(cursor)
    visible = VisibleNames(code[:start])
    known = _members(code, start, visible)
    if known is None:
        known = [*visible.starting_with(typed).values(), *_unqualified(code)]
        plain = [Completion(word, "keyword") for word in language.CPP_KEYWORDS]
        plain += [Completion(word, "class") for word in language.CPP_TYPES]
        return Completions(start, _matching([*map(_completion, known), *plain], typed))
    return Completions(start, _matching(map(_completion, known), typed))


def explain(text: str, cursor: int) -> str | None:
    """Help for CUDA's name at the cursor, or else for the innermost call around it, or else for the cell's own name."""
    code = blank_comments(text, literals=True)
    end = cursor + len(_word(code, cursor))
    visible = VisibleNames(code[:end] + ";")
    here = _look_up(code, end, visible)
    if here is None or (isinstance(here, OwnName) and here.kind != "function"):
        here = next(_calls_around(code, cursor, visible), here)
    if isinstance(here, OwnName):
        return _own_help(text, here)
    return _help(here) if here else None


def _code_before(text: str, cursor: int) -> str | None:
    """With comments and literals blanked. None if the cursor is in one, as a letter typed there would then be too."""
    code = blank_comments(text[:cursor] + "x", literals=True)
    in_character = re.search(r"(?<!\w)'\\?\w?x$", code[-5:])
    return code[:-1] if code.endswith("x") and not in_character else None


def _word(code: str, start: int) -> str:
    found = _WORD.match(code, start)
    return found[0] if found else ""


def _backwards(code: str, end: int) -> str:
    return code[max(0, end - _REACH) : end][::-1]


def _word_start(code: str, end: int) -> int:
    return end - len(_word(_backwards(code, end), 0))


def _matching(candidates: Iterable[Completion], typed: str) -> list[Completion]:
    """The first of each name. Case counts unless nothing then matches, so that `threadi` gives `threadIdx`."""
    loose: dict[str, Completion] = {}
    for each in candidates:
        if each.text.lower().startswith(typed.lower()):
            loose.setdefault(each.text, each)
    return [each for each in loose.values() if each.text.startswith(typed)] or list(loose.values())


def _last_part(name: CudaName | OwnName) -> str:
    return name.name.rpartition("::")[2]


def _completion(name: CudaName | OwnName) -> Completion:
    if isinstance(name, OwnName):
        return Completion(name.name, name.kind, " ".join(name.type.split()))
    return Completion(_last_part(name), name.kind, "" if name.usage == name.name else name.usage)


def _inside(*owners: str) -> list[CudaName]:
    prefixes = tuple(f"{owner}::" for owner in owners)
    return [each for name, each in CUDA_NAMES.items() if name.startswith(prefixes)]


def _unqualified(code: str) -> list[CudaName]:
    opened = re.findall(r"using\s+namespace\s+(?:\w+::)*(\w+)", code)
    return [each for name, each in CUDA_NAMES.items() if name.isidentifier()] + _inside(*opened)


def _members(code: str, start: int, visible: VisibleNames) -> list[CudaName | OwnName] | None:
    """What can follow the `.`, `->` or `::` before `start`. None if there is no such sign."""
    found = _OWNER.match(_backwards(code, start))
    if not found or (found[1] == "::" and not found[2]):
        return None
    owner = found[2][::-1]
    if found[1] == "::":
        alias = re.search(rf"namespace\s+{owner}\s*=\s*(?:\w+::)*(\w+)", code)
        owner = alias[1] if alias else owner
        return [CUDA_NAMES["wmma"]] if owner == "nvcuda" else [*visible.members_of(owner).values(), *_inside(owner)]
    variable = _look_up(code, start - found.start(2), visible) if owner else None
    if variable is None:
        return []
    kind = variable.type if isinstance(variable, OwnName) else variable.usage
    if isinstance(variable, OwnName) and "auto" in kind.split():
        kind = code[variable.start : variable.end].replace("make_", "")
    for pattern, owners in _GROUPS.items():
        if re.search(pattern, kind):
            return [*_inside(*owners)]
    if vector := _VECTOR.search(kind):
        # Help for a component is help for the whole.
        whole = variable if isinstance(variable, CudaName) else CUDA_NAMES.get(vector[0])
        whole = whole or CudaName("", "class", vector[0], "A vector type.", "")
        return [whole._replace(name=axis, kind="property") for axis in "xyzw"[: int(vector[1])]]
    return [member for word in re.findall(r"\w+", kind) for member in visible.members_of(word).values()]


def _look_up(code: str, end: int, visible: VisibleNames) -> CudaName | OwnName | None:
    """What the name that ends here means."""
    start = _word_start(code, end)
    if not (word := code[start:end]):
        return None
    known = _members(code, start, visible)
    if known is None:
        return visible.find(word) or CUDA_NAMES.get(word) or _named(_unqualified(code), word)
    return _named(known, word)


def _named(known: Iterable[CudaName | OwnName], word: str) -> CudaName | OwnName | None:
    return next((each for each in known if _last_part(each) == word), None)


def _calls_around(code: str, cursor: int, visible: VisibleNames) -> Iterator[CudaName | OwnName]:
    """From the innermost outwards. A call that has just been closed comes first."""
    before = _backwards(code, cursor)
    depth, configured = -1 if before.startswith(")") else 0, False
    for mark in re.finditer(r"[(){};]|<<<|>>>", before):
        if mark[0] in "{};":
            return
        if mark[0] == "<<<" and not configured:
            yield language.LAUNCH
        configured = mark[0] == ">>>" or (configured and mark[0] != "<<<")
        depth += (mark[0] == ")") - (mark[0] == "(")
        if depth < 0:
            depth = 0
            if (called := _CALLED.match(before, mark.end())) and (
                name := _look_up(code, cursor - called.end(), visible)
            ):
                is_constructed = isinstance(name, OwnName) and name.kind == "instance"
                yield CUDA_NAMES.get(name.type.strip(), name) if isinstance(name, OwnName) and is_constructed else name


def _help(name: CudaName) -> str:
    needs = "host code, in a cell with main()" if name.place == "host" else "any architecture"
    if name.arch:
        needs = f"sm_{name.arch} or later"
    if name.header:
        needs += f", and #include <{name.header}>"
    operands = [f"{operand}: {meaning}" for operand, meaning in name.operands]
    usage = textwrap.fill(name.usage, 76, subsequent_indent="    ")
    return help_text(usage, name.meaning, operands, name.example, needs)


def _own_help(text: str, name: OwnName) -> str:
    """Its declaration, under the comment that is just above that."""
    first = text.rfind("\n", 0, name.start) + 1
    above = text[max(0, first - _REACH) : first].split("\n")[:-1]
    comment: list[str] = []
    while above and above[-1].lstrip().startswith("//"):
        comment.insert(0, above.pop().strip())
    rest_of_line = text[name.end : name.end + 200].partition("\n")[0]
    written = text[name.start : name.end][:_REACH] + rest_of_line.partition("{")[0]
    return help_text("\n".join([*comment, written.strip()]), f"From line {line_at(text, name.start)}.", (), "", "")
