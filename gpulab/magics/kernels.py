"""`%%ptx`, `%%cuda`, `%cuda_load`, `%cuda_run` and `%cuda_modules`."""

from __future__ import annotations

import argparse
import ast
import os
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from IPython.core.magic import Magics, cell_magic, line_magic, magics_class
from IPython.display import display

from gpulab.backends.output import warn_at_caller
from gpulab.compiler.source import Source, from_text, read_path
from gpulab.errors import CompileError, LaunchError, headline
from gpulab.magics.edits import CellVersion, Edits
from gpulab.magics.line import LineParser, magic
from gpulab.magics.marks import Marks
from gpulab.magics.namespace import bind, compile_statements, is_variable_name, unbind_unloaded
from gpulab.runtime import compiling, registry, summary
from gpulab.runtime.kernel import Kernel
from gpulab.runtime.module import Module, create
from gpulab.text import clean
from gpulab.toolchain.cpp.device_code import defines_main
from gpulab.toolchain.options import as_words

_MAIN_NOT_RUN = "Only the kernels were loaded, and main() did not run. To run it, use %cuda_run."
_PROFILE = "Profile a kernel with kernel[grid, block].profile(...), which needs no permissions"
_NO_CHECK = "With --no-check, a GPU runs these kernels with no guards and no Stop, unless a launch says check=True."


def _build_parser(prog: str, path: str = "") -> LineParser:
    parser = LineParser(prog, CompileError)
    if path:
        parser.add_argument("path", help=path)
    add = parser.add_argument
    add("-n", "--name", help="also bind the module under this name")
    add("--link", action="append", default=[], metavar="NAME", help="use an earlier module's device functions")
    add("-D", action="append", default=[], metavar="MACRO[=VALUE]", help="define a macro")
    add("-I", action="append", default=[], metavar="FOLDER", help="look for included files here too")
    add(
        "-c",
        "--options",
        "--compiler-args",
        dest="options",
        action="append",
        default=[],
        help='options as for nvcc, such as "-O2 -maxrregcount=32"',
    )
    add("--arch", help="the architecture to compile for, such as sm_90a (default: your GPU's)")
    add("--no-check", action="store_true", help="make check=False the default for these kernels")
    add("--run", metavar="EXPR", help="last on the line: Python to evaluate once the kernels are bound")
    return parser


_PTX, _CUDA = _build_parser("%%ptx"), _build_parser("%%cuda")
_LOAD = _build_parser("%cuda_load", "a .ptx, .cu, .cubin or .fatbin file")
_RUN = _build_parser("%cuda_run", "a .cu file with main(). The words after it are the program's arguments.")
_RUN.takes_rest = True
for _parser in (_CUDA, _RUN):
    _parser.add_argument("--args", default="", help='the arguments for main(), such as "1024 --verbose"')
    _parser.add_argument("--stdin", default="", metavar="TEXT", help="the input for main(), with \\n between lines")
    _parser.add_argument("--check", action="store_true", help="on a GPU, guard each kernel that main() launches")
    _parser.add_argument("--profile", action="store_true", help="show a profile of each kernel that main() launches")
    _parser.add_argument("--extended-lambda", "--expt-extended-lambda", action="store_true", help=argparse.SUPPRESS)
_CUDA.replaced = {
    **dict.fromkeys(("-t", "--timeit"), "Time a kernel with %cuda_time kernel[grid, block](...)"),
    **dict.fromkeys(
        ("-p", "-l", "--profiler", "-a", "--profiler-args"),
        f"Give a program --profile. {_PROFILE}",
    ),
    **dict.fromkeys(("-g", "--group"), 'Write further files with %%writefile, and name them as in -c "helper.cu"'),
}
_MODULES = LineParser("%cuda_modules", LaunchError)
_MODULES.add_argument("--unload", action="append", default=[], metavar="NAME", help="unload this module")
_MODULES.add_argument("--reset", action="store_true", help="drop every module and cached FFT plan, but no array")


@magics_class
class GpuLabMagics(Magics):  # type: ignore[misc]
    def __init__(self, shell: Any) -> None:
        super().__init__(shell)
        self.raw_cell = ""
        self.cell_id: str | None = None
        self.cell_number = 0
        self.edits = Edits()
        before = shell.magics_manager.registry.get(type(self).__name__)  # %reload_ext
        self.marks: Marks = before.marks if before else Marks(shell)

    def remember_cell(self, info: Any) -> None:
        self.raw_cell, self.cell_id = info.raw_cell or "", getattr(info, "cell_id", None)
        self.cell_number = len(self.shell.history_manager.input_hist_raw)
        self.marks.start_cell(info)

    @magic(cell_magic, _PTX)
    def ptx(self, line: str, cell: str) -> Any:
        """Compile and load the cell as PTX, and bind each kernel under its own name.

        The .version, .target and .address_size lines may be left out. For example:

            %%ptx --run fill[1, 1](out)
            .entry fill(.param .u64 out) {
                .reg .u64 %address;
                ld.param.u64 %address, [out];
                st.f32 [%address], 42.0;
            }
        """
        return self._cell("ptx", _PTX.read(line), cell)

    @magic(cell_magic, _CUDA)
    def cuda(self, line: str, cell: str) -> Any:
        """Compile and load the cell as CUDA C++, and bind each kernel under its own name.

        A cell with main() is also built and run, with or without a GPU. For example:

            %%cuda --run twice.forall(len(x))(x, len(x))
            __global__ void twice(float* x, int n) {
                int i = blockIdx.x * blockDim.x + threadIdx.x;
                if (i < n) x[i] *= 2;
            }
        """
        return self._cell("cuda", _CUDA.read(line), cell)

    @magic(line_magic, _LOAD)
    def cuda_load(self, line: str) -> Any:
        """Load a .ptx, .cu, .cubin or .fatbin file, and bind each kernel under its own name.

        For example:

            %cuda_load kernels/matmul.cu -D TILE=32 -n matmuls
        """
        flags = _LOAD.read(line)
        source = compiling.read_source(flags.path, _options(flags), flags.arch, self._links(flags))
        self.marks.compiling(source.text, flags.path)
        identity = Path(flags.path).expanduser().resolve(), flags.name, *_options(flags)
        return self._finish(flags, source, CellVersion(identity, flags.path))

    @magic(line_magic, _RUN)
    def cuda_run(self, line: str) -> Any:
        """Build and run a .cu file's main(), and bind each kernel under its own name.

        For example:

            %cuda_run -D TILE=32 matmul.cu 512 --verify
        """
        flags = _RUN.read(line)
        text = clean(read_path(path := Path(flags.path).expanduser()))
        if not defines_main(text):
            raise CompileError(f"{flags.path} has no main(). To load its kernels, use %cuda_load {flags.path}.")
        self.marks.compiling(text, flags.path)
        flags.I = [os.path.relpath(path.parent), *flags.I]
        return self._program(flags, text, 1, CellVersion((path.resolve(), flags.name, *_options(flags)), flags.path))

    @magic(line_magic, _MODULES)
    def cuda_modules(self, line: str) -> Any:
        """Show the modules that are loaded, or unload some.

        For example:

            %cuda_modules --unload saxpy
        """
        flags = _MODULES.read(line)
        named = [registry.find(found) if isinstance(found := self._module(n), str) else found for n in flags.unload]
        for module in registry.live() if flags.reset else named:
            module.unload()
        if flags.reset:
            from gpulab.fft import cache as fft_cache

            fft_cache.release()
        unbind_unloaded(self.shell.user_ns)
        return registry.modules()

    def _module(self, name: str) -> Module | str:
        """A variable that holds a module or one of its kernels, or else a name for the registry."""
        value = self.shell.user_ns.get(name)
        return value if isinstance(value, Module) else value._module if isinstance(value, Kernel) else name

    def _links(self, flags: argparse.Namespace) -> list[Module | str]:
        return [self._module(name) for given in flags.link for name in given.split(",")]

    def _cell(self, language: str, flags: argparse.Namespace, cell: str) -> Any:
        links = compiling.resolve_links(self._links(flags))
        first_line = _first_line(self.raw_cell, f"%%{language}", cell)
        self.marks.compiling("\n" * (first_line - 1) + cell)
        # Python can run many of these magics in one cell. With no id, only its --run tells that a cell is the same.
        is_typed = self.raw_cell.lstrip().startswith(f"%%{language}")
        identity = (self.cell_id or (flags.run and (language, flags.name, flags.run))) if is_typed else None
        run = CellVersion(identity, f"cell [{self.cell_number}]")
        if language == "cuda" and defines_main(cell):
            return self._program(flags, cell, first_line, run)
        if language == "cuda" and (flags.args or flags.stdin):
            raise CompileError("--args and --stdin are for a program, and this cell has no main().")
        if language == "cuda" and flags.profile:
            raise CompileError(f"--profile is for a program, and this cell has no main(). {_PROFILE}.")
        if language == "cuda" and flags.check:
            raise CompileError("--check is for a program, and this cell has no main(). Its kernels have guards anyway.")
        source = from_text(language, cell, _options(flags), flags.arch, links, None, first_line)
        return self._finish(flags, source, run)

    def _finish(self, flags: argparse.Namespace, source: Source, cell: CellVersion) -> Any:
        run, has_main = _check(flags), source.language == "cuda" and defines_main(source.text)
        self.marks.including(source.includes.own_headers)
        self._bind(flags, source, cell, [_MAIN_NOT_RUN] if has_main else [])
        return run(self.shell.user_ns) if run else None

    def _bind(self, flags: argparse.Namespace, source: Source, cell: CellVersion, warnings: Sequence[str] = ()) -> None:
        module, names = create(source, flags.name, keep=True, checks=not flags.no_check), self.shell.user_ns
        self.marks.compiled(module)
        warnings = [*warnings, *bind(module, flags.name, names), *([_NO_CHECK] if flags.no_check else [])]
        if removed := self.edits.add(module, cell, names):
            warnings.append(f"No longer in this code, and so no longer bound: {', '.join(removed)}.")
        warnings += self.edits.describe_older(flags.run or "", module, names)
        display(summary.module_report(module._contents, warnings))
        registry.release_unused()
        self.edits.refuse_removed(flags.run or "", module, names)

    def _program(self, flags: argparse.Namespace, cell: str, first_line: int, this: CellVersion) -> Any:
        from gpulab.programs.cell import run_cell
        from gpulab.programs.project import make_project
        from gpulab.programs.starting import Invocation

        if flags.link:
            raise CompileError(
                'A cell with main() cannot use --link. Name a source file instead, as in -c "helper.cu".'
            )
        run = _check(flags)
        if late := [word for word in flags.rest if word in ("--args", "--stdin", "--check", "--profile")]:
            warn_at_caller(
                f"{late[0]} comes after the path, so it goes to main(). For gpulab's, put it before the path.",
                UserWarning,
            )
        typed = flags.stdin.replace("\\n", "\n").removesuffix("\n") + "\n" if flags.stdin else ""
        project = make_project(cell, first_line, _options(flags), flags.arch)
        self.marks.including({path: found.numbered for path, found in project.sources.items()})
        for found in (project.cell, *project.sources.values()):
            self.marks.including(found.own_headers)
        run_cell(
            project,
            Invocation((*as_words(flags.args), *flags.rest), typed, flags.profile, flags.check),
            lambda source: self._bind(flags, source, this),
            display,
        )
        return run(self.shell.user_ns) if run else None


def _check(flags: argparse.Namespace) -> Callable[[dict[str, Any]], Any] | None:
    """Find the line's mistakes before anything is replaced, and return `--run` compiled."""
    if flags.name is not None and not is_variable_name(flags.name):
        raise CompileError(f"-n {flags.name}: a module's name must be one that Python allows for a variable.")
    return _prepare(flags.run) if flags.run else None


def _options(flags: argparse.Namespace) -> list[str]:
    return [
        *(f"-D{define}" for define in flags.D),
        *(f"-I{folder}" for folder in flags.I),
        *(word for options in flags.options for word in as_words(options)),
    ]


def _first_line(raw_cell: str, magic: str, body: str) -> int:
    """The editor's number for the body's first line. IPython may drop blank lines around the magic's line."""
    rows, lines = raw_cell.replace("\r\n", "\n").split("\n"), body.split("\n")
    start = next((i for i, row in enumerate(rows) if row.split()[:1] == [magic]), None)
    blanks = next((i for i, text in enumerate(lines) if text.strip()), None)
    if start is None or blanks is None:
        return 2
    matches = (i for i in range(start + 1, len(rows)) if rows[i].strip() == lines[blanks].strip())
    return max(1, next(matches, start + 1 + blanks) - blanks + 1)


def _prepare(code: str) -> Callable[[dict[str, Any]], Any]:
    """Compile `--run` before the kernel, so that a slip in it replaces nothing."""
    try:
        compiled = compile_statements(ast.parse(code).body, "<--run>")
    except SyntaxError as error:
        raise CompileError(f"--run {code}: this is not valid Python ({error.msg}). --run must come last.", 1) from None

    def run(namespace: dict[str, Any]) -> Any:
        try:
            return compiled(namespace)
        except Exception as error:
            if traceback.extract_tb(error.__traceback__)[-1].filename == "<--run>":  # A traceback would add nothing.
                rows = [f"At --run {code}", headline(type(error), error)]
                vars(error)["_render_traceback_"] = rows.copy
            raise

    return run
