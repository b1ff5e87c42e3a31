"""PTX to a cubin, with ptxas: the whole-program build that nvcc makes.

Where there is no ptxas, nvJitLink stands in. It only builds relocatable code, which can run slower. It also builds any
module whose kernels launch kernels, since that must be linked with CUDA's device runtime.
"""

from __future__ import annotations

import contextlib
import functools
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gpulab.errors import BackendError
from gpulab.toolchain import cache
from gpulab.toolchain.locate import INSTALL, find_device_runtime, find_ptxas
from gpulab.toolchain.temporary import plain_folder

SLOWER = "ptxas was not found, so nvJitLink built this as relocatable code, which can run slower. " + INSTALL
_CALLS_CUDA = re.compile(r"\.extern\s+\.func\s*(?:\([^)]*\))?\s*__cudaCDP")


class Assembled(NamedTuple):
    cubin: bytes | None
    """None if the assembler refused the text."""
    log: str


@functools.cache
def version() -> tuple[int, ...] | None:
    """The CUDA version of the assembler in use, or None if there is no assembler."""
    if ptxas := find_ptxas():
        return ptxas.version
    try:
        from cuda.bindings import nvjitlink

        return tuple(nvjitlink.version())
    except Exception:  # Each release of cuda-bindings reports a missing library with another class.
        return None


def newest_ptx_version() -> tuple[int, int]:
    major, minor, *_ = version() or (13, 0)
    return major - 4, minor - (major == 12 and minor >= 6)  # CUDA 12.6 brought no new PTX.


def spill_bytes(log: str) -> dict[str, int]:
    """The bytes of spill stores in each function."""
    found = re.findall(r"Function properties for (\S+)\s\D*\d+ bytes stack frame, (\d+) bytes spill stores", log)
    return {name: int(count) for name, count in found}


def frame_bytes(log: str) -> dict[str, int]:
    """The stack that each function takes for itself."""
    return {name: int(count) for name, count in re.findall(r"Function properties for (\S+)\s\D*(\d+) bytes stack", log)}


def first_complaint(log: str) -> str:
    """Without its file and line, for code that the user did not write."""
    found = re.search(r"(?:error|fatal)\s*: (.*)", log)
    return found[1] if found else "with no reason"


class Assembler:
    """Assembles for one architecture with one set of options.

    ptxas spends half of a small job starting up, before it reads its input. Entering this context starts it,
    so that this time passes while NVRTC and the parser work. `jobs` is how many to start.
    """

    def __init__(self, arch: str, options: Sequence[str], jobs: int = 1) -> None:
        self.arch = arch
        self.options = tuple(options)
        self._jobs = jobs
        self._waiting: list[_PtxasProcess] = []
        self._begun: dict[str, _PtxasProcess] = {}

    def __enter__(self) -> Assembler:
        for _ in range(self._jobs if find_ptxas() and sys.platform == "linux" else 0):
            self._waiting.append(_PtxasProcess(self.arch, self.options))
        return self

    def __exit__(self, *_: object) -> None:
        for process in (*self._waiting, *self._begun.values()):
            process.close()
        self._waiting, self._begun = [], {}

    def begin(self, ptx: str) -> None:
        """Give a started job the text now, for which `assemble` will be called."""
        if self._waiting:
            self._begun[ptx] = self._waiting.pop()
            self._begun[ptx].feed(ptx)

    def split(self) -> Assembler:
        """Another, for another thread, which takes over the jobs that have no text yet."""
        other = Assembler(self.arch, self.options, jobs=0)
        self._waiting, other._waiting = [], self._waiting
        return other

    def assemble(self, ptx: str) -> Assembled:
        name = cache.key("assemble", version(), self.arch, self.options, ptx)
        if parts := cache.fetch(name):
            return Assembled(parts[0], parts[1].decode())
        if _CALLS_CUDA.search(ptx):
            result = _link(_ascii(ptx), self.arch, self.options, find_device_runtime())
        elif find_ptxas():
            if ptx not in self._begun:
                self._waiting = self._waiting or [_PtxasProcess(self.arch, self.options)]
                self.begin(ptx)
            with contextlib.closing(self._begun.pop(ptx)) as process:
                result = process.result()
        else:
            result = _link(_ascii(ptx), self.arch, self.options)
        if result.cubin:
            cache.store(name, [result.cubin, result.log.encode()])
        return result


def _ascii(ptx: str) -> bytes:
    """NVIDIA's lexer rejects other bytes, even in a comment."""
    return ptx.encode("ascii", "replace")


class _PtxasProcess:
    """One run of ptxas. On Linux it starts at once and waits for its input on a pipe."""

    def __init__(self, arch: str, options: Sequence[str]) -> None:
        ptxas = find_ptxas()
        assert ptxas
        self.folder = tempfile.TemporaryDirectory(prefix="gpulab-", dir=plain_folder())
        self.output, self.log = Path(self.folder.name, "module.cubin"), Path(self.folder.name, "log")
        self.input = "/dev/stdin" if sys.platform == "linux" else os.path.join(self.folder.name, "module.ptx")
        self.command = [ptxas.path, "-v", f"-arch={arch}", "-o", str(self.output), self.input, *options]
        self.process = self.start() if sys.platform == "linux" else None

    def start(self) -> subprocess.Popen[bytes]:
        try:
            with self.log.open("wb") as log:
                return subprocess.Popen(self.command, stdin=subprocess.PIPE, stdout=log, stderr=log)
        except OSError as error:
            raise BackendError(f"Cannot run {self.command[0]}: {error.strerror}. {INSTALL}") from None

    def feed(self, ptx: str) -> None:
        if self.process is None:
            Path(self.input).write_bytes(_ascii(ptx))
            self.process, ptx = self.start(), ""
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError), self.process.stdin as pipe:  # It may have refused an option.
            pipe.write(_ascii(ptx))

    def result(self) -> Assembled:
        assert self.process
        self.process.wait()
        log = self.log.read_text("utf-8", "replace").replace(self.input, "module.ptx")
        if self.process.returncode < 0:
            log += f"ptxas fatal   : ptxas crashed with signal {-self.process.returncode}\n"
        built = self.process.returncode == 0 and self.output.exists()
        return Assembled(self.output.read_bytes() if built else None, log)

    def close(self) -> None:
        if self.process and self.process.returncode is None:
            with self.process:
                self.process.kill()
        self.folder.cleanup()


def _link(ptx: bytes, arch: str, options: Sequence[str], library: str | None = None) -> Assembled:
    from cuda.bindings import nvjitlink

    words = [f"-arch={arch}", "-no-cache", *(f"-Xptxas={option}" for option in ("-v", *options))]
    try:
        handle = nvjitlink.create(len(words), words)
    except nvjitlink.nvJitLinkError:
        return Assembled(None, f"ptxas fatal   : nvJitLink does not accept {' '.join(words)}\n")

    def get(what: str) -> bytes:
        buffer = bytearray(getattr(nvjitlink, f"get_{what}_size")(handle))
        if buffer:
            getattr(nvjitlink, f"get_{what}")(handle, buffer)
        return bytes(buffer)

    try:
        nvjitlink.add_data(handle, nvjitlink.InputType.PTX, ptx, len(ptx), "module.ptx")
        if library:
            nvjitlink.add_file(handle, nvjitlink.InputType.LIBRARY, library)
        nvjitlink.complete(handle)
        cubin = get("linked_cubin")
    except nvjitlink.nvJitLinkError:
        cubin = None
    log = (get("error_log") + get("info_log")).replace(b"\0", b"").decode(errors="replace")
    nvjitlink.destroy(handle)
    return Assembled(cubin, log)
