"""CUDA C++ to LTO-IR, the form in which cuFFT takes a callback and links it into its own kernels."""

from __future__ import annotations

from gpulab.errors import CompileError
from gpulab.toolchain import cache, locate
from gpulab.toolchain.diagnostics import CELL
from gpulab.toolchain.includes import Includes
from gpulab.toolchain.nvrtc import _library
from gpulab.toolchain.standard_headers import standard_headers


def compile_to_lto(source: Includes, arch: str) -> bytes:
    nvrtc, version = _library()
    headers = {**standard_headers(), **dict(source.headers)}
    words = [f"-arch={arch.replace('sm_', 'compute_')}", "-std=c++17", "-dlto", "-rdc=true"]
    words += [f"-I{folder}" for folder in locate.header_folders()] + ["--no-cache"] * (version >= (12, 9))
    key = cache.key("lto", version, locate.header_stamp(), headers, source.text, words)
    if parts := cache.fetch(key):
        return parts[0]
    texts, names = [text.encode() for text in headers.values()], [name.encode() for name in headers]
    _, program = nvrtc.nvrtcCreateProgram(source.text.encode(), CELL.encode(), len(headers), texts, names)
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(words), [word.encode() for word in words])
        what = "ProgramLog" if status else "LTOIR"
        output = bytearray(getattr(nvrtc, f"nvrtcGet{what}Size")(program)[1])
        getattr(nvrtc, f"nvrtcGet{what}")(program, output)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
    if status:
        raise CompileError(output.rstrip(b"\0").decode(errors="replace"))
    cache.store(key, [bytes(output)])
    return bytes(output)
