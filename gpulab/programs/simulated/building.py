"""Builds a program for the simulator, linking it with gpulab's own CUDA runtime."""

import difflib
import json
import os
import re
from pathlib import Path

from gpulab.display.progress import showing_time
from gpulab.errors import UnsupportedError
from gpulab.programs.build_log import failure, undefined_symbols
from gpulab.programs.project import Project
from gpulab.programs.simulated.compilers import NATIVE, Compiler, for_simulator
from gpulab.programs.simulated.stubs import CUDAS, known_names, write_stubs
from gpulab.programs.workbench import Executable, Workbench, build_once, own_version
from gpulab.toolchain import cache

_UNDECLARED = re.compile(rf"""(?:identifier|unknown type name) ['"]({CUDAS.pattern})['"]""")


def build_simulated(project: Project, compiler: Compiler) -> Executable:
    """The executable has one more part: its line table."""
    return build_once(project, (compiler.version, own_version()), lambda: _build(project, compiler))


def _build(project: Project, compiler: Compiler) -> list[bytes]:
    with Workbench(project, for_simulator(project.options)) as bench:
        sources = [bench.source, *(os.path.join(".", os.path.relpath(path)) for path in project.sources)]
        objects = [bench.path(f"{number}.o") for number in range(len(sources))]
        options = ["-include", bench.macros, "-I.", *bench.options]
        for source, output in zip(sources, objects, strict=True):
            if not all(map(bench.run, compiler.compile(source, output, options, project))):
                raise _failure(bench.log, project, compiler)
        log, objects = bench.log, [*objects, *project.objects]
        linker = compiler.for_linking(objects)
        with showing_time("The linker, which is slow only the first time,"):  # zig then builds its libraries.
            _link(bench, linker, project, [*objects, *_runtime(bench, linker, project)])
        data = Path(bench.program).read_bytes()
    return [data, log.encode(), json.dumps(compiler.line_table(data, project.texts)).encode()]


def _runtime(bench: Workbench, compiler: Compiler, project: Project) -> list[str]:
    """The stubs are compiled apart from CUDA's header, which gives their names other types."""
    key = cache.key("runtime", compiler.version, own_version())
    stubs = bench.write(
        "stubs.cpp", f'#include "channel.cpp"\n#include "host_arrays.cpp"\n{write_stubs(known_names())}'
    )
    outputs = {stubs: Path(bench.path("stubs.o")), str(NATIVE / "structs.cpp"): Path(bench.path("structs.o"))}
    if parts := cache.fetch(key):
        for output, part in zip(outputs.values(), parts, strict=True):
            output.write_bytes(part)
    elif all(bench.run(compiler.compile_runtime(source, str(output))) for source, output in outputs.items()):
        cache.store(key, [output.read_bytes() for output in outputs.values()])
    else:
        raise failure(bench.log, project)
    return list(map(str, outputs.values()))


def _link(bench: Workbench, compiler: Compiler, project: Project, objects: list[str]) -> None:
    """Each CUDA function that the linker misses gets a stub. Some linkers name only the first few."""
    added: set[str] = set()
    while True:
        bench.log = ""
        if bench.run(compiler.link(objects, bench.program, bench.options)):
            return
        spelled = (name if CUDAS.fullmatch(name) else name.removeprefix("_") for name in undefined_symbols(bench.log))
        if not (missing := sorted({name for name in spelled if CUDAS.fullmatch(name)} - added)):
            raise failure(bench.log, project)
        added.update(missing)
        source = bench.write(f"missing{len(added)}.cpp", write_stubs(missing))
        objects.append(f"{source}.o")
        bench.run(compiler.compile_runtime(source, objects[-1]))


def _failure(log: str, project: Project, compiler: Compiler) -> Exception:
    """gpulab's own headers declare only what the simulator has. Those of cuBLAS and cuRAND serve nvcc too."""
    error, found = failure(log, project), _UNDECLARED.search(log)
    if not found or not (compiler.name == "clang" or found[1].startswith(("cublas", "curand"))):
        return error
    if meant := difflib.get_close_matches(found[1], known_names(), 1, cutoff=0.93):
        error.args = (f"{error}\nDid you mean {meant[0]}?",)
        return error
    lack = f"The simulator does not have {found[1]}. If that is spelled right, it needs a GPU."
    return UnsupportedError(f"{error}\n{lack}", getattr(error, "line", None))
