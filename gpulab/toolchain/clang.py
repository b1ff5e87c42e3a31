"""The clang in the `ziglang` wheel, and its command lines.

The wheel also holds libc++, each system's C headers and a linker, so nothing is taken from the machine. `zig c++` knows
where those are, and only `zig clang` compiles CUDA. So the first is asked what to tell the second.
"""

from __future__ import annotations

import functools
import importlib.util
import os
import platform
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeAlias

from gpulab.errors import BackendError
from gpulab.toolchain import architectures, cache

HEADERS = Path(__file__).parent / "include" / "clang"
"""gpulab's own CUDA headers."""
INSTALL_CLANG = 'From the gpulab folder, run pip install ".[cpu]".'

File: TypeAlias = str | os.PathLike[str]

_PTX_VERSION = 88
# nvcc accepts all of these, and lets code read one type as another.
_LENIENT = (
    "-fno-strict-aliasing",
    "-D_USE_MATH_DEFINES",
    "-Wno-c++11-narrowing",
    "-Wno-register",
    "-Wno-reserved-user-defined-literal",
    "-Wno-writable-strings",
    "-Wno-vla-cxx-extension",
    "-Wno-deprecated-declarations",
    "-Wno-pass-failed",
)
# A null pointer, an endless loop or an overrun of the heap should reach the simulator, not be optimised away.
_LITERAL = (
    "-fno-delete-null-pointer-checks",
    "-fno-strict-return",
    "-fno-finite-loops",
    "-fno-builtin-malloc",
    "-fno-builtin-free",
)


class TargetSystem(NamedTuple):
    triple: str
    words: tuple[str, ...]
    """The include folders and macros of its C and C++ libraries."""


@dataclass(frozen=True)
class Clang:
    """`words` are clang's own options, such as -D, -I, -O, -std and -include. `target` is zig's name for a system."""

    path: str
    release: str
    """Such as 22.1.8."""

    @functools.cached_property
    def version(self) -> str:
        """Changes with the wheel, and with gpulab's headers and options."""
        files = sorted(path for path in (*HEADERS.parent.rglob("*"), Path(__file__)) if path.is_file())
        return cache.key(self.release, os.stat(self.path).st_size, this_target(), [path.read_bytes() for path in files])

    def ptx_command(
        self, source: File, ptx_out: File, words: Sequence[str], arch: str, target: str | None = None
    ) -> list[str]:
        """Device code to PTX with line tables, with no header included."""
        device = ["--cuda-device-only", "-S", "-O3", "-gline-directives-only", *_LITERAL]
        return [*self._cuda(arch, target), *device, *words, os.fspath(source), "-o", os.fspath(ptx_out)]

    def back_end_command(self, words: Sequence[str], arch: str, ir: str = "-", ptx_out: str = "-") -> list[str]:
        """Optimises LLVM's IR, and writes PTX. By default those are standard input and output."""
        chip = ["--target=nvptx64-nvidia-cuda", f"-march={arch}", f"--cuda-feature=+ptx{_PTX_VERSION}"]
        optimised = ["-O3", "-ffp-contract=fast"]
        files = ["-xir", ir, "-o", ptx_out]
        return [self.path, "clang", *chip, f"--cuda-path={HEADERS}", *optimised, *words, "-w", "-S", *files]

    def device_command(self, source: File, ptx_out: File, words: Sequence[str], target: str | None = None) -> list[str]:
        """The device side of a whole program. As with nvcc, -O is only for the host."""
        words = ["-include", "gpulab/program.h", *(word for word in words if not re.fullmatch(r"-O\w?", word))]
        return self.ptx_command(source, ptx_out, words, architectures.DEFAULT, target)

    def host_command(
        self, source: File, object_out: File, words: Sequence[str], ptx: File | None = None, target: str | None = None
    ) -> list[str]:
        """The host side of a .cu file, which embeds and registers `ptx`. With no `ptx`, a plain C or C++ file.

        The file is embedded as it is, with neither its length nor a NUL after it.
        """
        if ptx is not None:
            start = [*self._cuda(architectures.DEFAULT, target), "--cuda-host-only", "-include", "gpulab/program.h"]
            start += ["-Xclang", "-fcuda-include-gpubinary", "-Xclang", os.fspath(ptx)]
        elif Path(source).suffix == ".c":
            start = [*self._start(target), "-x", "c"]
            words = [word for word in words if not re.match(r"-std=\w+\+\+", word)]
        else:
            start = [*self._start(target), "-x", "c++", "-std=gnu++17", *_LENIENT]
        lines = ["-gdwarf-4", "-gline-tables-only", "-fasynchronous-unwind-tables", "-fno-omit-frame-pointer"]
        return [*start, "-c", "-fPIC", *lines, *words, os.fspath(source), "-o", os.fspath(object_out)]

    def link_command(self, objects: Sequence[File], out: File, target: str | None, with_libcxx: bool) -> list[str]:
        """The first link with libc++ for a target builds it, which takes a minute. zig keeps it in its own cache."""
        start = [self.path, "c++" if with_libcxx else "cc", "-target", target or this_target()]
        return [*start, "-O2", "-g", "-w", *map(str, objects), "-o", os.fspath(out)]

    def _start(self, target: str | None) -> list[str]:
        system = _ask_zig(self.path, target or this_target())
        plain = ["-nostdinc", "-fno-color-diagnostics", "-Wno-unused-command-line-argument"]
        return [self.path, "clang", f"--target={system.triple}", *plain, "-isystem", str(HEADERS), *system.words]

    def _cuda(self, arch: str, target: str | None) -> list[str]:
        # A folder with no toolkit keeps clang from finding one. The SDK's version chooses how kernels are launched.
        no_toolkit = ["-nocudainc", "-nocudalib", f"--cuda-path={HEADERS}", "-Xclang", "-target-sdk-version=12.0"]
        chip = [f"--cuda-gpu-arch={arch}", f"--cuda-feature=+ptx{_PTX_VERSION}"]
        return [*self._start(target), "-x", "cuda", "-std=gnu++17", *no_toolkit, *chip, *_LENIENT]


def is_forced() -> bool:
    """Whether the user wants clang even where NVIDIA's compilers are installed."""
    choice = os.environ.get("GPULAB_COMPILER", "").strip().lower()
    if choice not in ("", "auto", "clang"):
        raise BackendError(f"GPULAB_COMPILER is {choice!r}. Set it to clang or auto, or unset it.")
    return choice == "clang"


@functools.cache
def find_clang() -> Clang | None:
    package = importlib.util.find_spec("ziglang")
    if not package or not package.origin:
        return None
    path = str(Path(package.origin).with_name("zig.exe" if sys.platform == "win32" else "zig"))
    release = re.search(r"clang version ([\d.]+)", _run([path, "clang", "--version"]))
    return Clang(path, release[1]) if release else None


@functools.cache
def this_target() -> str:
    """zig's name for this machine. Its own `native` would read the headers of a compiler that may not be there."""
    processor = "aarch64" if platform.machine().lower() in ("arm64", "aarch64") else "x86_64"
    if sys.platform == "win32":
        return f"{processor}-windows-gnu"
    if sys.platform == "darwin":
        return f"{processor}-macos.13.0"
    return f"{processor}-linux-gnu.2.28" if platform.libc_ver()[0] == "glibc" else f"{processor}-linux-musl"


@functools.cache
def _ask_zig(path: str, target: str) -> TargetSystem:
    with tempfile.TemporaryDirectory(prefix="gpulab-") as folder:
        Path(folder, "empty.cpp").touch()
        caches = dict.fromkeys(("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"), folder)
        answer = _run([path, "c++", "-target", target, "-###", "-c", "empty.cpp"], folder, os.environ | caches)
    quoted = re.findall(r'"(-triple|-isystem|-D)" "((?:[^"\\]|\\.)*)"', answer)
    pairs = [(option, re.sub(r"\\(.)", r"\1", value)) for option, value in quoted]
    if not pairs:
        raise BackendError(f"The ziglang package cannot compile for {target}: {answer.strip()[:300]}\n{INSTALL_CLANG}")
    (_, triple), *rest = pairs
    return TargetSystem(triple, tuple(word for pair in rest for word in pair))


def _run(command: list[str], folder: str | None = None, environment: dict[str, str] | None = None) -> str:
    try:
        done = subprocess.run(command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError as error:
        raise BackendError(
            f"Cannot run {command[0]}: {error.strerror}. Run pip install --force-reinstall ziglang."
        ) from None
    return (done.stdout + done.stderr).decode(errors="replace")
