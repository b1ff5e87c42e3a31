"""Everything that a module is built from, with no reference to files that may change."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from gpulab.compiler.provenance import Provenance
from gpulab.errors import CompileError
from gpulab.ptx.macros import expand_macros
from gpulab.text import Listing, blank_comments, clean, read_file
from gpulab.toolchain import architectures
from gpulab.toolchain.cpp.device_code import device_code, has_host_code
from gpulab.toolchain.cpp.includes import Includes, find_file, gather_includes
from gpulab.toolchain.diagnostics import CELL
from gpulab.toolchain.options import Options, as_words, merge_options, sort_options

LANGUAGES = {"ptx": "PTX", "cuda": "CUDA C++", "cubin": "cubin", "fatbin": "fatbin"}


@dataclass(frozen=True)
class Source:
    language: str
    text: str
    """As the user wrote it."""
    includes: Includes
    """As the compiler gets it: lines at their editor numbers, and headers attached or expanded."""
    binary: bytes = b""
    options: tuple[str, ...] = ()
    arch: str | None = None
    links: tuple[tuple[str, Source], ...] = ()
    """What is linked, directly or not, by name. These have no links of their own."""
    home: str = ""
    """The folder against which relative includes are resolved."""
    first_line: int = 1
    provenance: Provenance | None = None
    """For PTX that gpulab had another compiler write."""

    @property
    def listing(self) -> Listing:
        """The text whose lines messages quote."""
        if self.provenance and self.provenance.path:
            return Listing(self.provenance.text, compiled=True, file=os.path.basename(self.provenance.path))
        return Listing(self.numbered, compiled=self.language == "cuda", file=CELL)

    @property
    def numbered(self) -> str:
        """The user's text, moved down so that its lines have the numbers that the editor shows."""
        return "\n" * (self.first_line - 1) + self.text

    @property
    def settings(self) -> Options:
        return sort_options(self.options, cuda=self.language == "cuda")


def from_text(
    language: str,
    text: object,
    options: str | Iterable[str] = (),
    arch: object = None,
    links: tuple[tuple[str, Source], ...] = (),
    home: str | None = None,
    first_line: int = 1,
) -> Source:
    if not isinstance(text, str | bytes):
        hint = " To compile a file, use gpulab.load(path)." if isinstance(text, os.PathLike) else ""
        raise CompileError(f"The source must be text, not {type(text).__name__}.{hint}")
    words, home = as_words(options), home or os.getcwd()
    settings = sort_options(words, cuda=language == "cuda")
    folders = _folders(settings)
    numbered = clean(("\n" * (first_line - 1) + text) if isinstance(text, str) else text)
    if language == "cuda":
        includes = gather_includes(numbered, home, folders, settings.include_files)
        includes = device_code(includes) if has_host_code(includes) else includes
    else:

        def include(name: str) -> str | None:
            path = find_file(name, [home, *folders])
            return read_file(path) if path else None

        includes = Includes(expand_macros(numbered, settings.defines, include))
    chosen = settings.arch if arch is None else architectures.normalize(arch)
    return Source(language, numbered[first_line - 1 :], includes, b"", words, chosen, links, home, first_line)


def from_binary(language: str, data: bytes, options: str | Iterable[str], arch: object, linked: bool) -> Source:
    words = as_words(options)
    if linked:
        raise CompileError(f"A {language} cannot be linked to other modules. Load its PTX or CUDA C++ instead.")
    if language == "cubin" and (words or arch):
        raise CompileError("A cubin is already assembled, so it takes no options. Load its PTX or CUDA C++ instead.")
    chosen = sort_options(words, cuda=False).arch if arch is None else architectures.normalize(arch)
    return Source(language, "", Includes(""), data, words, chosen)


def read_path(path: Path) -> bytes:
    try:
        if path.exists() and not path.is_file():
            raise CompileError(f"{path} is not a file. Give the path of a .ptx, .cu, .cubin or .fatbin file.")
        return path.read_bytes()
    except (OSError, ValueError) as error:
        shown = str(path)
        if "\n" in shown or ";" in shown:
            raise CompileError(
                "load takes a path or bytes. For source text, use compile_ptx or compile_cuda."
            ) from None
        reason = getattr(error, "strerror", error)
        raise CompileError(f"Cannot read {shown}: {reason}. The working folder is {os.getcwd()}.") from None


def looks_like_ptx(text: str) -> bool:
    code = blank_comments(text, literals=True)
    return bool(re.search(r"(?<!\S)\.(?:version|entry|func)\b", code)) and not re.search(r"__(global|device)__", code)


def with_options(old: Source, options: str | Iterable[str]) -> Source:
    added = as_words(options)
    words, arch = merge_options(old.options, added), sort_options(added, cuda=True).arch or old.arch
    if old.binary:
        return from_binary(old.language, old.binary, words, arch, linked=False)
    if all(os.path.exists(path) for path, _ in old.includes.headers):
        return from_text(old.language, old.text, words, arch, old.links, old.home, old.first_line)
    if not any(os.path.exists(path) for path, _ in old.includes.headers):  # As on a worker, with a pickle's copies.
        return replace(old, options=words, arch=arch)
    folders = _folders(sort_options(words, cuda=True))
    includes = gather_includes(old.includes.text, old.home, folders, copies=dict(old.includes.headers))
    if has_host_code(replace(includes, text=old.text)):
        includes = device_code(includes)
    return replace(old, includes=includes, options=words, arch=arch)


def _folders(settings: Options) -> list[str]:
    return [os.path.abspath(os.path.expanduser(folder)) for folder in settings.include_folders]
