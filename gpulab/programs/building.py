"""Builds a program for a GPU, with nvcc."""

import json
import os
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from gpulab.errors import UnsupportedError
from gpulab.programs.build_log import failure
from gpulab.programs.lines import read_rows
from gpulab.programs.project import Project
from gpulab.programs.workbench import (
    SAMPLES_HEADERS,
    SHARED_NATIVE,
    Executable,
    Workbench,
    build_once,
    own_version,
    refuse_shell_characters,
)
from gpulab.toolchain import architectures, cache
from gpulab.toolchain.nvcc import INSTALL_COMPILER, Nvcc, find_nvcc, how_to_install

_WATCH, _HOOKS = SHARED_NATIVE / "watch.c", Path(__file__).with_name("instrumented") / "hooks.cpp"
_HOOKED = re.compile(r"^[A-Z]+\((\w+)", re.MULTILINE)
_LAUNCHES = ("cudaLaunchKernel", "cudaLaunchKernel_ptsz", "__cudaLaunchKernel", "__cudaLaunchKernel_ptsz")
_LIBRARIES = {name: name for name in ("cublasLt", "cufft", "curand", "cusparse")}
_LIBRARIES |= {"cublas_v2": "cublas", "cusolverDn": "cusolver"}
"""By header."""
_CHOOSES_ARCH = re.compile(r"--?(?:arch|gpu-architecture|gencode|generate-code)\b")


def build_program(project: Project, device_arch: str, has_hooks: bool = False) -> Executable:
    """With hooks, through which gpulab takes over its launches, the executable has one more part: its line table."""
    if has_hooks and sys.platform != "linux":
        raise UnsupportedError(
            'On a GPU, --check and --profile need Linux. Leave them out, or call gpulab.use("sim"), which has both.'
        )
    if not (nvcc := find_nvcc()):
        raise UnsupportedError(f"A cell with main() needs nvcc, which is not installed. {how_to_install()}")
    is_chosen = any(map(_CHOOSES_ARCH.match, project.options))
    arch = None if is_chosen else architectures.normalize(project.arch or device_arch)
    words = [f"-arch={arch}", *_options(project, nvcc)] if arch else list(_options(project, nvcc))
    if has_hooks:
        words += _hook_options(project)
    built = build_once(project, (nvcc, words, own_version()), lambda: _compile(project, nvcc, words, has_hooks))
    return built._replace(arch=arch)


def _hook_options(project: Project) -> Iterator[str]:
    yield from ("-Xcompiler=-g1", "-ldl")
    if not {"-G", "--device-debug"} & {*project.options}:
        yield "-lineinfo"
    yield from (f"-Xlinker=--wrap={name}" for name in _HOOKED.findall(_HOOKS.read_text("utf-8")))


def _options(project: Project, nvcc: Nvcc) -> Iterator[str]:
    yield from ("--extended-lambda", "-Wno-deprecated-gpu-targets", "-I.", *SAMPLES_HEADERS, *project.objects)
    yield from (os.path.join(".", os.path.relpath(path)) for path in project.sources)
    if project.shares_device_code:
        yield "-rdc=true"
    texts = [text for found in (project.cell, *project.sources.values()) for text in found.texts]
    included = re.findall(r'^[ \t]*#[ \t]*include\s*[<"](\w+)\.h[>"]', "\n".join(texts), re.MULTILINE)
    implied = dict.fromkeys(f"-l{_LIBRARIES[name]}" for name in included if name in _LIBRARIES)
    yield from map(nvcc.as_installed, (*project.options, *(word for word in implied if word not in project.options)))
    yield from nvcc.linking()
    if sys.platform == "linux":
        yield str(_WATCH)
        yield from (f"-Xlinker=--wrap={name}" for name in ("main", "exit", "cudaDeviceReset", *_LAUNCHES))


def _compile(project: Project, nvcc: Nvcc, words: list[str], has_hooks: bool) -> list[bytes]:
    with Workbench(project, words) as bench:
        refuse_shell_characters(bench.options)
        hooks = [_compile_hooks(bench, project, nvcc)] if has_hooks else []
        command = [nvcc.path, bench.source, *hooks, "-include", bench.macros, *bench.options, "-o", bench.program]
        if not bench.run(command) or not os.path.exists(bench.program):
            if sys.platform != "win32" and not (shutil.which("g++") or any("ccbin" in word for word in words)):
                raise UnsupportedError(
                    f"nvcc needs a C++ compiler for the host code, and there is no g++. {INSTALL_COMPILER}"
                )
            raise failure(bench.log, project)
        parts = [Path(bench.program).read_bytes(), bench.log.encode()]
    return [*parts, json.dumps(read_rows(parts[0], project.texts)).encode()] if has_hooks else parts


def _compile_hooks(bench: Workbench, project: Project, nvcc: Nvcc) -> str:
    """Apart from the user's macros and warnings."""
    output, key = Path(bench.path("hooks.o")), cache.key("hooks", nvcc, own_version())
    if parts := cache.fetch(key):
        output.write_bytes(parts[0])
    elif bench.run([nvcc.path, "-c", str(_HOOKS), "-o", str(output), "-Wno-deprecated-gpu-targets"]):
        cache.store(key, [output.read_bytes()])
    else:
        raise failure(bench.log, project)
    return str(output)
