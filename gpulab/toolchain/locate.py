"""Where ptxas and the CUDA headers are: NVIDIA's wheels first, then a toolkit on the system.

Everything comes from the CUDA major version of the installed cuda-bindings. cuda-pathfinder would fall back
to a toolkit of another major version, whose headers and cubins then fail in obscure ways.
"""

import functools
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gpulab.errors import UnsupportedError

INSTALL = (
    'From the gpulab folder, run pip install ".[cuda12]" on a machine with a GPU, and pip install ".[cpu]" on one '
    'without. Beside PyTorch, or anything else on CUDA 13, run pip install ".[cuda13]" instead.'
)
WHERE_NVIDIAS_RUN = (
    'On Linux and Windows, run pip install ".[cpu]" from the gpulab folder, and leave GPULAB_COMPILER unset. NVIDIA '
    "has no compilers for macOS, so there use a Linux machine, such as Colab."
)
_PTXAS = "ptxas.exe" if sys.platform == "win32" else "ptxas"


class Ptxas(NamedTuple):
    path: str
    version: tuple[int, int, int]


@functools.cache
def cuda_major() -> int | None:
    try:
        from cuda import bindings
    except ImportError:
        return None
    return int(bindings.__version__.split(".")[0])


def _wheel_roots() -> Iterator[Path]:
    major = cuda_major()
    names = [f"cu{major}"] if major and major > 12 else ["cuda_runtime", "cuda_nvcc", "cuda_cccl", "curand"]
    for folder in sys.path:
        yield from (root for name in names if (root := Path(folder, "nvidia", name)).is_dir())


def system_roots() -> Iterator[Path]:
    yield from (Path(os.environ[name]) for name in ("CUDA_HOME", "CUDA_PATH") if os.environ.get(name))
    yield Path(sys.prefix)  # conda
    if found := shutil.which("ptxas"):
        yield Path(found).resolve().parent.parent
    yield from (Path("/usr/local/cuda"), *sorted(Path("/usr/local").glob("cuda-*"), reverse=True))
    yield Path("/opt/cuda")


@functools.cache
def find_ptxas() -> Ptxas | None:
    for root in (*_wheel_roots(), *system_roots()):
        path = root / "bin" / _PTXAS
        try:
            banner = subprocess.run([path, "--version"], capture_output=True, text=True, timeout=30).stdout
        except (OSError, subprocess.TimeoutExpired):
            continue
        match = re.search(r"V(\d+)\.(\d+)\.(\d+)", banner)
        if match and cuda_major() in (None, int(match[1])):
            return Ptxas(str(path), (int(match[1]), int(match[2]), int(match[3])))
    return None


def find_device_runtime() -> str:
    """The library that a kernel calls to launch kernels."""
    name = "cudadevrt.lib" if sys.platform == "win32" else "libcudadevrt.a"
    for root in (*_wheel_roots(), *system_roots()):
        for folder in (root / "lib", root / "lib64", root / "lib" / "x64", *root.glob("targets/*/lib")):
            if (folder / name).is_file():
                return str(folder / name)
    raise UnsupportedError(f"A kernel that launches kernels needs {name}, which is not installed. {INSTALL}")


@functools.cache
def find_disassemblers() -> tuple[str, ...]:
    """Any major version will do, and its wheel does not follow that of the others."""
    wheels = [root for folder in sys.path for root in sorted(Path(folder, "nvidia").glob("cu*"))]
    paths = (root / "bin" / _PTXAS.replace("ptxas", "nvdisasm") for root in (*wheels, *system_roots()))
    found = [str(path.resolve()) for path in paths if path.is_file()]
    return tuple(dict.fromkeys(filter(None, [*found, shutil.which("nvdisasm")])))


@functools.cache
def header_folders() -> tuple[str, ...]:
    folders = [root / "include" for root in _wheel_roots()]
    wanted = ("cuda_fp16.h", "crt/mma.h", "nv/target")
    if not all(any((folder / name).exists() for folder in folders) for name in wanted):
        candidates = (f for root in system_roots() for f in (root / "include", *root.glob("targets/*/include")))
        folders += [folder for folder in candidates if _major_of(folder) == cuda_major()][:1]
    # CUDA 13 keeps CUB, Thrust and libcu++ one level down.
    return tuple(str(f) for folder in folders for f in (folder, folder / "cccl") if f.is_dir())


def _major_of(folder: Path) -> int | None:
    try:
        match = re.search(rb"#define CUDART_VERSION\s+(\d+)", (folder / "cuda_runtime_api.h").read_bytes())
    except OSError:
        return None
    return int(match[1]) // 1000 if match else None


@functools.cache
def header_stamp() -> tuple[tuple[str, int], ...]:
    """Changes when a wheel or the toolkit is reinstalled."""
    return tuple((folder, os.stat(folder).st_mtime_ns) for folder in header_folders())
