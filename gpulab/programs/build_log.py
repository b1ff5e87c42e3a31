"""What the compilers and the linker said of a program, as errors and warnings at the user's lines."""

import os
import re

from gpulab.errors import CompileError, UnsupportedError
from gpulab.programs.project import Project
from gpulab.toolchain import locate
from gpulab.toolchain.causes import with_causes
from gpulab.toolchain.diagnostics import NO_WAIT_IN_KERNEL, Diagnostic, as_error, read_nvrtc_log

_HOST_COMPILER = re.compile(r"^(\S[^:\n]*):(\d+):(?:\d+:)? (?:fatal )?(error|warning): ", re.MULTILINE)
_WRONG_SIDE = re.compile(
    r"^(?:(?:In file incl|\S.* note: ).*\n)*?\S.* note: .*(call to __\w+__ function .*)", re.MULTILINE
)
"""clang tells only in a note that a function is for the host."""
_UNDEFINED = re.compile(r"[uU]ndefined reference to [`'](.*?)'|undefined symbol: (.*)")
_MISSING = "No such file or directory|cannot open source file|file not found"
_HINTS = {
    r"'(?:thrust|cub|cuda)/.*' file not found|'mma\.h' file not found": (
        f"That header needs nvcc and g++, and this program was built by clang. {locate.WHERE_NVIDIAS_RUN}"
    ),
    rf"\b(?:cu(?:rand|fft|sparse|solver|dnn|blas)|npp)\w*\.h.*(?:{_MISSING})": (
        "That library's headers are not installed. They come with the CUDA Toolkit, and its host functions need a GPU."
    ),
    rf"\bhelper_\w+\.h.*(?:{_MISSING})": (
        "That header belongs to NVIDIA's cuda-samples, not to CUDA. Copy it into the notebook's folder."
    ),
    r"\b(?:sdk[A-Z]|gpuGetMax|gpuDevice|checkCudaCap|getCmdLine|_ConvertSMVer)\w*['\"]": (
        "That belongs to NVIDIA's cuda-samples, and gpulab's stand-ins for their headers lack it. Copy the real "
        "headers into the notebook's folder."
    ),
    _MISSING: "Write the header with %%writefile, or add its folder with -I.",
    r'function\("cudaDeviceSynchronize"\) from a __|"cudaDeviceSynchronize" is undefined in device': NO_WAIT_IN_KERNEL,
    "requires separate compilation mode": 'Add -c "-rdc=true".',
    r"device-side kernel|cudaStreamTailLaunch|requires -fgpu-rdc|to __global__ function .* in __(?:global|device)__": (
        "A kernel that launches kernels needs nvcc and g++, and this program was built by clang."
    ),
}


def undefined_symbols(log: str) -> list[str]:
    return list(dict.fromkeys((gnu or llvm).replace("__device_stub__", "") for gnu, llvm in _UNDEFINED.findall(log)))


def read_log(log: str, project: Project) -> list[Diagnostic]:
    """nvcc's front end words its messages as NVRTC does. The host compiler's are brought into that form."""
    headers = {path: found.text for path, found in project.sources.items()} | dict(project.cell.headers)
    headers |= {os.path.join(".", os.path.relpath(path)): text for path, text in headers.items()}
    log = re.sub(r"^ *\d* \|.*\n", "", _HOST_COMPILER.sub(r"\1(\2): \3: ", log), flags=re.MULTILINE)
    log = _WRONG_SIDE.sub(r"  \1", log)
    diagnostics = list(dict.fromkeys(read_nvrtc_log(log, project.numbered, headers)))
    return with_causes(diagnostics, project.numbered, is_program=True)


def failure(log: str, project: Project) -> Exception:
    if dropped := re.search(r"Unsupported gpu architecture '(?:compute|sm)_([5-6]\d|7[02])'", log):
        return UnsupportedError(
            f"This nvcc cannot build for sm_{dropped[1]}, which CUDA 13 dropped. Install the CUDA 12 Toolkit, or run "
            "`conda install -c conda-forge cuda-nvcc=12.9`, and put that nvcc first on PATH."
        )
    if missing := undefined_symbols(log):
        example = '-c "-Xcompiler -fopenmp"' if missing[0].startswith("omp_") else '-c "helper.cu" or -c "-lcublas"'
        return CompileError(
            f"Nothing defines {', '.join(missing[:5])}. Name its source file or its library, as in {example}.", log=log
        )
    error = as_error(read_log(log, project), log, hints=False)
    if hint := next((hint for pattern, hint in _HINTS.items() if re.search(pattern, str(error))), None):
        error.args = (f"{error}\n{hint}",)
    return error
