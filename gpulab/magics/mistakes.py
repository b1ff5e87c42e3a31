"""CUDA C++ and PTX where Python is expected: a launch with `<<<`, or a magic that is missing or out of place.

Python would call each of these invalid syntax, and point somewhere else. Any other cell passes through untouched.
"""

import ast
import re
import warnings
from typing import Any

from gpulab.errors import CompileError
from gpulab.text import error_at, line_at
from gpulab.toolchain.cpp.scanner import blank, split_at_commas

_STRING_OR_COMMENT = re.compile(
    r"""#[^\n]*|("{3}|'{3})(?:\\.|.)*?(?:\1|\Z)|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.DOTALL
)
_MAGIC = re.compile(r"^[ \t]*(%%?)(cuda|ptx)(?![\w?])", re.MULTILINE)
_LANGUAGES = {
    ("cuda", "CUDA C++"): re.compile(
        r"^[ \t]*(?:(?:extern|static|inline|void|template *<.*>)[ \t]+)*"
        r"(?:_{1,2}(?:global|device|host|constant|managed)_{0,2}[ \t]+\w|int[ \t]+main *\(|void[ \t]+\w+ *\()",
        re.MULTILINE,
    ),
    ("ptx", "PTX"): re.compile(
        r"^[ \t]*\.(?:version +\d|target +sm_|(?:visible|reg) +\.|entry +\w|func +(?:\( *\.|\w))", re.MULTILINE
    ),
}
_LAUNCH = re.compile(r"(?:<([\w ,]+)>)?[ \t]*<<<([^;]{1,400}?)>>>[ \t]*(?=\(|\.|;|$)", re.MULTILINE)
_TAKES_PYTHON = re.compile(r"[ \t]*(?:%%?(?:cuda_\w+|time|timeit)\b|%%(?:cuda|ptx)\b.*--run)")
_SIZES = {"char": 1, "half": 2, "short": 2, "int": 4, "unsigned": 4, "float": 4, "double": 8}


class MistakeFinder:
    """One of IPython's input transformers, which changes nothing."""

    has_side_effects = True  # A terminal then leaves it out when it asks whether the input is complete.

    def __init__(self, shell: Any) -> None:
        self._manager = shell.input_transformer_manager
        self._is_checking = False

    def __call__(self, lines: list[str]) -> list[str]:
        if not self._is_checking and (error := self._mistake("".join(lines))):
            raise error
        return lines

    def _mistake(self, cell: str) -> CompileError | None:
        if cell.lstrip().startswith("%%"):  # Only its first line can hold Python that IPython will not show us again.
            end = cell.find("\n", cell.index("%%"))
            cell = cell if end < 0 else cell[:end]
        code = _STRING_OR_COMMENT.sub(lambda found: blank(found[0]), cell)
        launches = [found for found in _LAUNCH.finditer(code) if re.search(r"[\w\]]$", code[: found.start()][-1:])]
        for launch in launches:
            if _TAKES_PYTHON.match(code, code.rfind("\n", 0, launch.start()) + 1):
                return _chevrons(cell, launch)
        if cell.lstrip().startswith("%%"):
            return None
        launches = [each for each in launches if not re.match(r"\s*[!%]", code[: each.start()].rpartition("\n")[2])]
        error = _misplaced_magic(cell, code) or _missing_magic(cell, code)
        error = error or (_chevrons(cell, launches[0]) if launches else None)
        return error if error and not self._is_python(cell) else None

    def _is_python(self, cell: str) -> bool:
        self._is_checking = True
        try:
            with warnings.catch_warnings(action="ignore"):
                ast.parse(self._manager.transform_cell(cell))
        except SyntaxError:
            return False
        finally:
            self._is_checking = False
        return True


def register(shell: Any) -> None:
    """It goes first, to see the lines as the editor numbers them."""
    transforms = shell.input_transformer_manager.cleanup_transforms
    others = [each for each in transforms if type(each).__module__ != __name__]  # %reload_ext
    transforms[:] = [MistakeFinder(shell), *others]


def _error(cell: str, position: int, problem: str, advice: str) -> CompileError:
    error = error_at(cell, line_at(cell, position), problem)
    return CompileError(f"{error}\n{advice}", error.line)


def _misplaced_magic(cell: str, code: str) -> CompileError | None:
    magic = _MAGIC.search(code)
    if not magic or (magic[1] == "%" and not any(pattern.search(code) for pattern in _LANGUAGES.values())):
        return None
    name, is_first = f"%%{magic[2]}", not cell[: magic.start()].strip()
    if is_first:
        return _error(cell, magic.start(1), "a magic for a whole cell has two percent signs.", f"Write {name}.")
    above = code[: magic.start()]
    advice = "Move what is above it to a cell of its own."
    if not re.sub(r"(?s)//[^\n]*|/\*.*?\*/", "", above).strip():
        advice = "Move the comment below it, and start that with //."
    elif any(pattern.search(above) for pattern in _LANGUAGES.values()) and not _MAGIC.search(above):
        advice = "Move it to the top."
    if magic[1] == "%":
        advice += f" Write {name}, with two percent signs."
    return _error(cell, magic.start(1), f"{name} must be the very first line of its cell.", advice)


def _missing_magic(cell: str, code: str) -> CompileError | None:
    for (magic, language), pattern in _LANGUAGES.items():
        if found := pattern.search(code):
            advice = f"Write %%{magic} as the cell's first line."
            if re.search(r"^(?:import |from \w|def |[\w.]+ *= *[^;]*$)", code, re.MULTILINE):
                advice += " Move its Python to another cell."
            return _error(cell, found.start(), f"this is {language}, in a cell that is run as Python.", advice)
    return None


def _chevrons(cell: str, launch: re.Match[str]) -> CompileError:
    start = cell.rfind("\n", 0, launch.start()) + 1
    shape = [_as_python(part).strip() for part in split_at_commas(cell[slice(*launch.span(2))])]
    shape = [re.sub(r"(?<!/)/(?!/)", "//", part) for part in shape]
    grid, block = (*shape, "block")[:2]
    options = [f"{name}={value}" for name, value in zip(("shared", "stream"), shape[2:], strict=False) if value != "0"]
    shaped = f".configure({grid}, {block}, {', '.join(options)})" if options else f"[{grid}, {block}]"
    template = f'["{launch[1].strip()}"]' if launch[1] else ""
    arguments = re.sub(r";\s*(?://.*)?$", "", cell[launch.end() :].partition("\n")[0].rstrip())
    line = f"{cell[start : launch.start()].lstrip()}{template}{shaped}{_as_python(arguments) or '()'}"
    return _error(cell, launch.start(), "<<<...>>> is C++, and this is Python.", f"Write:\n    {line}")


def _as_python(code: str) -> str:
    code = re.sub(r"\bsizeof\((\w+)\)", lambda size: str(_SIZES.get(size[1], size[0])), code)
    return re.sub(r"\bdim3(?=\()|(?<![\w.])(\d+\.\d*(?:e-?\d+)?|\.\d+)f\b", lambda found: found[1] or "", code)
