"""Compiler options, spelled as for nvcc, sorted by the tool that takes them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from gpulab.errors import CompileError
from gpulab.toolchain import architectures

_PIECE = re.compile(
    r""""(?P<double>[^"]*)"|'(?P<single>[^']*)'|\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)|(?P<space>\s+)|."""
)
_TAKES_VALUE = {
    **dict.fromkeys(("D", "define-macro"), "D"),
    **dict.fromkeys(("U", "undefine-macro"), "U"),
    **dict.fromkeys(("I", "include-path", "isystem"), "I"),
    **dict.fromkeys(("O", "opt-level", "optimize"), "O"),
    **dict.fromkeys(("Xptxas", "ptxas-options"), "Xptxas"),
    **dict.fromkeys(("arch", "gpu-architecture", "gpu-name"), "arch"),
    **dict.fromkeys(("include", "pre-include"), "include"),
    **dict.fromkeys(("rdc", "relocatable-device-code"), "rdc"),
    **{name: name for name in ("maxrregcount", "std", "fmad", "ftz", "prec-div", "prec-sqrt", "diag-suppress")},
}
_HOST_TAKES_VALUE = ("Xcompiler", "compiler-options", "Xlinker", "linker-options")
_ALREADY_SO = ("expt-relaxed-constexpr", "extended-lambda", "expt-extended-lambda", "m64", "v", "verbose", "lcudadevrt")
_REFUSED = {
    **dict.fromkeys(("gencode", "generate-code", "code"), "choose the architecture with -arch=sm_90"),
    **dict.fromkeys(
        ("c", "compile-only", "dc", "device-c", "dlto", "dlink-time-opt"),
        "modules are built as whole programs; call another module's functions with --link or link=",
    ),
    **dict.fromkeys(("o", "output-file"), "the result is the module itself"),
}


def split_words(line: str) -> Iterator[tuple[str, int]]:
    """Yield each word and where it ends, the same way on every system.

    Quotes and parentheses hold a word together. Nothing else is special, so Windows paths stay whole.
    """
    word: list[str] = []
    for piece in _PIECE.finditer(line + " "):
        if piece["space"]:
            if word:
                yield "".join(word), piece.start()
            word = []
        elif piece[0] in "\"'":
            raise CompileError(f"The quote at {line[piece.start() :][:40]} is never closed.")
        else:
            word.append(piece[0][1:-1] if piece.lastgroup else piece[0])


def as_words(options: str | Iterable[str]) -> tuple[str, ...]:
    if isinstance(options, str):
        return tuple(word for word, _ in split_words(options))
    words: tuple[Any, ...] = (
        tuple(options) if isinstance(options, Iterable) and not isinstance(options, dict) else (options,)
    )
    if not all(isinstance(word, str) and "\0" not in word for word in words):
        raise CompileError(f'options must be strings, such as ["-DTILE=16", "-O2"], not {options!r}.')
    return words


@dataclass
class Options:
    defines: list[str] = field(default_factory=list)
    include_folders: list[str] = field(default_factory=list)
    include_files: list[str] = field(default_factory=list)
    compiler: list[str] = field(default_factory=list)
    assembler: list[str] = field(default_factory=list)
    arch: str | None = None
    relocatable: bool = False


def sort_options(words: Iterable[str], cuda: bool) -> Options:
    """An option that gpulab does not know goes to NVRTC for CUDA C++, and to ptxas for PTX."""
    options = Options()
    remaining = iter(words)
    for word in remaining:
        name, value = _name_and_value(word)
        kind = _TAKES_VALUE.get(name)
        if kind and not (value := value or next(remaining, "")):
            raise CompileError(f"The option {word} needs a value.")
        if kind in ("D", "U"):
            options.defines = [define for define in options.defines if _macro(define) != _macro(value)]
            (options.defines if kind == "D" else options.compiler).append(value if kind == "D" else f"-U{value}")
        elif kind == "I":
            options.include_folders.append(value)
        elif kind == "include" and cuda:
            options.include_files.append(value)
        elif kind == "arch":
            options.arch = None if value == "native" else architectures.normalize(value)
        elif kind == "rdc":
            if value not in ("true", "false"):
                raise CompileError(f"-rdc is true or false, not {value}. Write -rdc=true.")
            options.relocatable = value == "true"
        elif kind == "O":
            options.assembler.append(f"-O{value}")
        elif kind == "maxrregcount":
            options.assembler.append(f"-maxrregcount={value}")
        elif kind == "Xptxas":
            for passed in re.split(r"[,\s]+", value):
                if not passed.startswith("-") or _name_and_value(passed)[0] not in _ALREADY_SO:
                    options.assembler.append(passed)
        elif name in ("lineinfo", "generate-line-info"):
            options.assembler.append("-lineinfo")
        elif name in ("G", "device-debug") or (name == "g" and not cuda):
            options.compiler.append("-G")
            options.assembler += ["-g", "--dont-merge-basicblocks", "--return-at-end"]
        elif name in ("fmad", "w", "disable-warnings"):
            for tool in (options.compiler, options.assembler):
                tool.append(f"--fmad={value}" if kind else "-w")
        elif name not in _ALREADY_SO and name != "g":
            (options.compiler if cuda else options.assembler).append(f"-{name}={value}" if kind else word)
    options.compiler, options.assembler = _last_wins(options.compiler), _last_wins(options.assembler)
    return options


def take_defines(words: Iterable[str]) -> tuple[list[str], tuple[str, ...]]:
    """The macros that `-D` defines, and the other options."""
    defines, others, remaining = [], list[str](), iter(words)
    for word in remaining:
        name, value = _split(word)
        if _TAKES_VALUE.get(name) == "D" and not (others and others[-1].lstrip("-") in _HOST_TAKES_VALUE):
            defines.append(value or next(remaining, ""))
        else:
            others.append(word)
    return defines, tuple(others)


def for_kernels(words: Iterable[str]) -> tuple[str, ...]:
    """Of a whole program's options, those that change its device code. `-O` is the host compiler's there."""
    kept: list[str] = []
    remaining = iter(words)
    for word in remaining:
        name, value = _split(word)
        if name in _TAKES_VALUE or name in _HOST_TAKES_VALUE:
            value = value or next(remaining, "")
        if _TAKES_VALUE.get(name) not in (None, "O", "arch") and not (name == "std" and value < "c++17"):
            kept += [f"-{name}" if len(name) == 1 else word.partition("=")[0].split()[0], value]
        elif name in ("use_fast_math", "G", "device-debug", "w"):
            kept.append(word)
    return tuple(kept)


def _macro(define: str) -> str:
    return re.split("[=(]", define)[0]


def merge_options(old: Iterable[str], new: tuple[str, ...]) -> tuple[str, ...]:
    """Both lists, less the old macros that the new ones define again."""
    redefined = {_macro(define) for define in sort_options(new, cuda=True).defines}
    remaining = iter(old)
    joined = [word + next(remaining, "") if word == "-D" else word for word in remaining]
    return (*(word for word in joined if not (word.startswith("-D") and _macro(word[2:]) in redefined)), *new)


def _last_wins(words: list[str]) -> list[str]:
    """The tools warn about a setting that is given twice, as it is after `recompile`."""
    settings = {
        re.sub(r"(^-O|^-(?!diag)[\w-]+=).*", r"\1", word) if word[0] == "-" else i: word
        for i, word in enumerate(filter(None, words))
    }
    return list(settings.values())


def _split(word: str) -> tuple[str, str]:
    if word[:2] in ("-D", "-U", "-I") or re.fullmatch(r"-O\d+", word):
        return word[1], word[2:].strip()
    name, value = [*re.split(r"[=\s]+", word.lstrip("-"), maxsplit=1), ""][:2]
    return (name, value) if word.startswith("-") else ("", "")


def _name_and_value(word: str) -> tuple[str, str]:
    name, value = _split(word)
    if name in _REFUSED:
        raise CompileError(f"The option {word} cannot be used: {_REFUSED[name]}.")
    return name, value
