"""clang as a compiler of kernels, with the options, headers and name expressions that NVRTC takes."""

import json
import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from gpulab.errors import CompileError
from gpulab.toolchain import cache
from gpulab.toolchain.clang import HEADERS, Clang
from gpulab.toolchain.clang_ir import WITH_TYPES, widen_copies
from gpulab.toolchain.clang_log import read_clang_log
from gpulab.toolchain.clang_ptx import tidy_ptx
from gpulab.toolchain.cpp.declarations import Declaration
from gpulab.toolchain.cpp.includes import Includes
from gpulab.toolchain.diagnostics import CELL, Diagnostic
from gpulab.toolchain.options import Options
from gpulab.toolchain.standard_headers import HOST_ONLY, implied_headers
from gpulab.toolchain.translation import DEFAULT_DEVICE, IMPLICIT, NAME_MAP, CompilerOutput, KernelCompiler

_ALWAYS = (
    *WITH_TYPES,
    "-fdebug-compilation-dir=.",  # Keeps the temporary folder out of the PTX.
    "-D_LIBCPP_REMOVE_TRANSITIVE_INCLUDES",
    # What NVRTC warns of, and refuses.
    "-Wuninitialized",
    "-Wunused-variable",
    "-Wunused-but-set-variable",
    "-Wno-unused-const-variable",
    "-Werror=gnu-imaginary-constant",
)
_FLUSH = ["-fgpu-flush-denormals-to-zero"]
_FAST_DIVISION, _FAST_ROOT = ["-mllvm", "-nvptx-prec-divf32=1"], ["-mllvm", "-nvptx-prec-sqrtf32=0"]
_SPELLINGS = {
    "G": ["-O0", "-D__CUDACC_DEBUG__"],
    "w": ["-w"],
    "describe-types": ["-g"],
    "use_fast_math": ["-D__GPULAB_FAST_MATH", *_FLUSH, *_FAST_DIVISION, *_FAST_ROOT],
    "fmad=false": ["-ffp-contract=off"],
    "ftz=true": _FLUSH,
    "prec-div=false": _FAST_DIVISION,
    "prec-sqrt=false": _FAST_ROOT,
    **{option.lstrip("-"): ["-D__GPULAB_DEFAULT_DEVICE"] for option in DEFAULT_DEVICE},
}
_CHANGES_NOTHING = re.compile(
    r"(?:fmad|prec-div|prec-sqrt)=true|ftz=false|diag-suppress=.*|restrict|extra-device-vectorization|device-int128"
)
_HOST_INCLUDE = re.compile(rf"^[ \t]*#[ \t]*include[ \t]*<(?:{'|'.join(HOST_ONLY)})>", re.MULTILINE)
_ANSWER = re.compile(r"^.* __gpulab_name_(\d+) = (?:generic\()?([\w$]+).*\n", re.MULTILINE)
_PROBE = re.compile(r"^(?!\.b64).* _ZN8__gpulab7__probe.*\n", re.MULTILINE)


class ClangKernels(KernelCompiler):
    """The first of its `words` is the architecture."""

    can_be_assembled = False
    drops_host_code = True
    debug_options = ("-G", "--describe-types")

    def __init__(self, clang: Clang) -> None:
        self.clang, self.name = clang, f"clang {clang.release.rpartition('.')[0]}"

    def words(self, source: Includes, options: Options, arch: str, relocatable: bool) -> list[str]:
        """clang keeps unused functions and leaves extern variables open unasked."""
        folders = [f"-I{os.path.abspath(os.path.expanduser(folder))}" for folder in options.include_folders]
        spelled = [word for option in self.options_for(source, options) for word in _spell(option)]
        return [arch, *folders, *spelled]

    def implicit_header(self, text: str, defines: Sequence[str]) -> str:
        """The user's macros come after the prelude, so that they cannot touch it."""
        macros = (define.partition("=") for define in defines)
        # The stand-in has only the constants, where the system's <math.h> takes a while and claims names like y1.
        implied = implied_headers(text, defines).replace("<math.h>", f'"{(HEADERS.parent / "math.h").as_posix()}"')
        return "".join(
            [
                "#include <gpulab/kernel.h>\n",
                *(f"#define {name} {value if equals else 1}\n" for name, equals, value in macros),
                "#include <assert.h>\n",
                "#include <time.h>\n" if "clock_t" in text else "",
                implied,
                "#ifdef __GPULAB_DEFAULT_DEVICE\n#pragma clang force_cuda_host_device begin\n#endif\n",
            ]
        )

    def cache_key(self, source: Includes, words: list[str], instance: str | None) -> str:
        return cache.key("clang", self.clang.version, source.digest(), words, instance)

    def compile(self, source: Includes, words: list[str], expressions: list[str]) -> CompilerOutput:
        arch, *words = words
        files = ["-ivfsoverlay", "headers.json", "-include", IMPLICIT, "-iquote", os.getcwd()]
        with tempfile.TemporaryDirectory(prefix="gpulab-") as folder:
            _write_files(Path(folder), source, expressions)
            ir, log = _run(self.clang.ptx_command(CELL, "-", [*_ALWAYS, *words, *files], arch), folder)
        if ir is None:
            return CompilerOutput(None, log, {})
        ptx, complaints = _run(self.clang.back_end_command(words, arch), given=widen_copies(ir))
        if ptx is None:
            return CompilerOutput(None, log + complaints, {})
        lowered = {expressions[int(number)]: symbol for number, symbol in _ANSWER.findall(ptx)}
        return CompilerOutput(tidy_ptx(_PROBE.sub("", _ANSWER.sub("", ptx)), CELL), log, lowered)

    def read_log(self, log: str, text: str, headers: dict[str, str]) -> list[Diagnostic]:
        return read_clang_log(log, text, headers)

    def must_be_named(self, declaration: Declaration) -> bool:
        """clang also drops a const variable that no code reads."""
        return declaration.parameters is None

    def refused_expressions(self, log: str, expressions: list[str]) -> list[str]:
        lines = {int(line) for line in re.findall(rf"^{NAME_MAP}:(\d+):", log, re.MULTILINE)}
        return [expression for line, expression in enumerate(expressions, 1) if line in lines]


def _run(command: list[str], folder: str | None = None, given: str = "") -> tuple[str | None, str]:
    """Its output, or None if it failed, and its log."""
    done = subprocess.run(command, cwd=folder, input=given.encode(), capture_output=True)
    output, log = (data.decode(errors="replace").replace("\r\n", "\n") for data in (done.stdout, done.stderr))
    return (None, log or f"clang: error: it ended with status {done.returncode}") if done.returncode else (output, log)


def _spell(option: str) -> list[str]:
    """clang's words for one of NVRTC's options."""
    bare = option.lstrip("-")
    if option.startswith("-U"):
        return [option]
    if bare.startswith("std=c++"):
        return [f"-std=gnu++{bare.removeprefix('std=c++')}"]
    if bare in _SPELLINGS or _CHANGES_NOTHING.fullmatch(bare):
        return _SPELLINGS.get(bare, [])
    raise CompileError(
        f"Unknown option {option}. Check its spelling. With clang, gpulab takes -D, -U, -I, -include, -std, -arch, -G, "
        "-w, --use_fast_math, --fmad, --ftz, --prec-div, --prec-sqrt and -default-device."
    )


def _write_files(folder: Path, source: Includes, expressions: list[str]) -> None:
    """The headers are the copies in `source`, which clang is told to see at their own paths."""

    def write(name: str, text: str) -> str:
        # A kernel can use nothing of <iostream> and its like, which take a second to read.
        (folder / name).write_bytes(_HOST_INCLUDE.sub("namespace std {}", text).encode(errors="replace"))
        return str(folder / name)

    # A name expression becomes the initial value of a pointer, which the PTX spells as a symbol.
    names = (f"__device__ const volatile void* __gpulab_name_{n} = (void*)({e});" for n, e in enumerate(expressions))
    write(CELL, "\n".join([source.text, "", f'#line 1 "{NAME_MAP}"', *names, ""]) if expressions else source.text)
    headers, copies = dict(source.headers), []
    write(IMPLICIT, headers.pop(IMPLICIT))
    for number, (path, text) in enumerate(headers.items()):
        copies.append({"type": "file", "name": str(folder / path), "external-contents": write(f"{number}.copy", text)})
    write("headers.json", json.dumps({"version": 0, "use-external-names": False, "roots": copies}, ensure_ascii=False))
