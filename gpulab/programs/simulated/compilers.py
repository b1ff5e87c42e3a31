"""The commands that build a program for the simulator: its device code as PTX, and no CUDA library linked."""

import re
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from gpulab.programs.lines import Row, read_rows
from gpulab.programs.project import Project
from gpulab.programs.simulated.ir import WRAPPED, mark_lines, rows_of_marks, wrap_allocators
from gpulab.programs.workbench import SAMPLES_HEADERS, SHARED_NATIVE, refuse_shell_characters
from gpulab.toolchain import architectures
from gpulab.toolchain.clang import HEADERS, Clang, find_clang, is_forced
from gpulab.toolchain.clang_ir import WITH_TYPES, widen_copies
from gpulab.toolchain.clang_ptx import tidy_ptx
from gpulab.toolchain.nvcc import Nvcc, find_nvcc
from gpulab.toolchain.options import for_kernels, sort_options

NATIVE = Path(__file__).with_name("native")
_INCLUDES = f"-I{NATIVE}", f"-I{SHARED_NATIVE}"
_CHOOSES_ARCH = re.compile(r"--?(?:arch|gpu-architecture|gencode|generate-code|code|gpu-code|cudart)(=.*)?")
_LEVEL = re.compile(r"-O\d")
_MAY_HAVE_LAMBDA = re.compile(r"\]\s*__(?:host|device)__|#\s*define(?:.*\\\n)*.*__device__|EXTENDED_LAMBDA")
_LINKS_CUDA = re.compile(r"-l(?:cu(?!rl|rses|ps)|nv|nccl|npp).*")
_NAMES_LIBCXX = re.compile(rb"_ZN?[VKRO]*St|_Z[nd][wal]|_ZT[IV]|__cxa_(?!atexit)|__gxx_|__dynamic_cast")
"""The symbols of `std`, of `new` and `delete`, of run-time types and of exceptions."""
_WITHOUT_LIBCXX = "-DWITHOUT_CPP_LIBRARY", "-fno-exceptions", "-fno-threadsafe-statics"


class Compiler(Protocol):
    name: str
    version: object

    def compile(self, source: str, output: str, options: Sequence[str], project: Project) -> Iterator[list[str]]:
        """Each command must run before the next is asked for."""

    def line_table(self, executable: bytes, texts: Mapping[str, str]) -> list[Row]: ...

    def for_linking(self, objects: Sequence[str]) -> "Compiler":
        """One that builds the runtime and links it with no more than these need."""

    def compile_runtime(self, source: str, output: str) -> list[str]: ...

    def link(self, objects: Sequence[str], output: str, options: Sequence[str]) -> list[str]: ...


def for_simulator(options: Sequence[str]) -> list[str]:
    """Less those that choose a GPU or one of CUDA's libraries."""
    kept, remaining = [], iter(options)
    for word in remaining:
        if (found := _CHOOSES_ARCH.fullmatch(word)) and not found[1]:
            next(remaining, None)
        elif not found and not _LINKS_CUDA.fullmatch(word):
            kept.append(word)
    return kept


class NvccCompiler:
    name = "nvcc"

    def __init__(self, nvcc: Nvcc) -> None:
        self._path = nvcc.path
        self.version: object = nvcc

    def compile(self, source: str, output: str, options: Sequence[str], project: Project) -> Iterator[list[str]]:
        refuse_shell_characters([source, *options])
        lines = [] if {"-G", "--device-debug"} & {*options} else ["-lineinfo"]
        words = ["-rdc=true"] if project.shares_device_code else []
        words += ["-gencode=arch=compute_90,code=compute_90", *lines, "-Xcompiler=-g1"]
        if any(map(_MAY_HAVE_LAMBDA.search, project.texts.values())):  # This option adds half to a short build.
            words.append("--extended-lambda")
        words += [*SAMPLES_HEADERS, "-isystem", str(HEADERS)]  # For a library whose real header is not installed.
        words.append("-DCCCL_DISABLE_NVTX")  # Thrust would take the stand-in there for NVTX's whole header.
        yield [self._path, "-c", source, "-o", output, "-include", str(NATIVE / "older_api.h"), *words, *options]

    def line_table(self, executable: bytes, texts: Mapping[str, str]) -> list[Row]:
        return read_rows(executable, texts)

    def for_linking(self, objects: Sequence[str]) -> Compiler:
        return self

    def compile_runtime(self, source: str, output: str) -> list[str]:
        return [self._path, "-c", source, "-o", output, *_INCLUDES]

    def link(self, objects: Sequence[str], output: str, options: Sequence[str]) -> list[str]:
        alone = "--no-device-link", "--cudart=none", "--cudadevrt=none"
        return [
            self._path,
            *objects,
            "-o",
            output,
            *options,
            *alone,
            "-lpthread",
            *(f"-Xlinker=--wrap={n}" for n in WRAPPED),
        ]


class ClangCompiler:
    name = "clang"

    def __init__(self, clang: Clang, target: str | None = None, with_libcxx: bool = True) -> None:
        """`target` is zig's name for another system."""
        self._clang, self._target, self._with_libcxx = clang, target, with_libcxx
        self.version: object = clang.version, target, with_libcxx

    def compile(self, source: str, output: str, options: Sequence[str], project: Project) -> Iterator[list[str]]:
        words, ptx = (
            [*_for_clang(options), *SAMPLES_HEADERS, f"-I{NATIVE / 'for_clang'}"],
            f"{output}.ptx" if source.endswith(".cu") else None,
        )
        if ptx and project.shares_device_code:  # Both sides name a file's static symbols after its id.
            words += ["-fgpu-rdc", "--no-offload-new-driver", f"-cuid={Path(output).stem}"]
        if ptx:
            yield from self._compile_device(source, Path(ptx), words)
        ir = Path(f"{output}.ll")
        yield self._clang.host_command(source, ir, [*words, "-S", "-emit-llvm"], ptx, self._target)
        ir.write_text(mark_lines(wrap_allocators(ir.read_text("utf-8")), project.texts), "utf-8")
        yield self._clang.host_command(ir, output, [*filter(_LEVEL.fullmatch, words), "-x", "ir"], None, self._target)

    def _compile_device(self, source: str, ptx: Path, words: Sequence[str]) -> Iterator[list[str]]:
        ir = ptx.with_suffix(".device.ll")
        yield self._clang.device_command(source, ir, [*WITH_TYPES, *words], self._target)
        ir.write_text(widen_copies(ir.read_text("utf-8")), "utf-8")
        yield self._clang.back_end_command([], architectures.DEFAULT, str(ir), str(ptx))
        # Nothing but the zero tells where the embedded text ends.
        ptx.write_text(tidy_ptx(ptx.read_text("utf-8"), Path(source).name) + "\0", "utf-8")

    def line_table(self, executable: bytes, texts: Mapping[str, str]) -> list[Row]:
        return rows_of_marks(texts)

    def for_linking(self, objects: Sequence[str]) -> Compiler:
        with_libcxx = any(_NAMES_LIBCXX.search(Path(each).read_bytes()) for each in objects)
        return ClangCompiler(self._clang, self._target, with_libcxx)

    def compile_runtime(self, source: str, output: str) -> list[str]:
        words = [*_INCLUDES, "-g0", "-DMARKS_LINES", *(() if self._with_libcxx else _WITHOUT_LIBCXX)]
        return self._clang.host_command(source, output, words, None, self._target)

    def link(self, objects: Sequence[str], output: str, options: Sequence[str]) -> list[str]:
        return self._clang.link_command(objects, output, self._target, self._with_libcxx)


def _for_clang(options: Sequence[str]) -> Iterator[str]:
    """Of nvcc's options, those that change what a program means. The rest tune NVIDIA's tools or the system's."""
    kept = sort_options(for_kernels(options), cuda=True)
    yield from (f"-I{folder}" for folder in kept.include_folders)
    yield from (word for file in kept.include_files for word in ("-include", file))
    yield from (word for word in kept.compiler if word.startswith(("-U", "-std=")))
    yield from filter(_LEVEL.fullmatch, options)


def find_compiler() -> Compiler | None:
    """nvcc's host compiler must be g++, since the runtime is written for that and for clang."""
    if not is_forced() and sys.platform == "linux" and shutil.which("g++") and (nvcc := find_nvcc()):
        return NvccCompiler(nvcc)
    return ClangCompiler(clang) if (clang := find_clang()) else None
