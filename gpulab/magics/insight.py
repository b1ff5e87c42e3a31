"""`%cuda_time` and `%%cuda_time`."""

import ast
import inspect
import re
from argparse import Namespace
from types import CodeType
from typing import Any

from IPython.core.magic import Magics, line_cell_magic, magics_class, needs_local_scope, no_var_expand

from gpulab.errors import LaunchError
from gpulab.magics.line import LineParser
from gpulab.toolchain.options import split_words

_TIME = LineParser("%cuda_time", LaunchError)
_TIME.add_argument("--bytes", metavar="EXPR", help="the bytes that one run moves, as Python")
_TIME.add_argument("--flops", metavar="EXPR", help="the floating-point operations of one run, as Python")
_TIME.add_argument("--warm", action="store_true", help="leave the L2 cache as it is between samples")
_LONGEST_TITLE = 60


def _split(line: str) -> tuple[Namespace, str]:
    """The flags, and the Python after them. Their values are Python too, so quotes inside one must stay."""
    end, words, flags = 0, split_words(line), []
    while line[end:].lstrip().startswith("--"):
        start, (_, end) = end, next(words)
        flag, equals, value = line[start:end].strip().partition("=")
        if flag in _TIME.takes_value and not equals:
            start, (_, end) = end, next(words, None) or _TIME.error(f"{flag} needs a value")
            equals, value = "=", line[start:end].strip()
        is_quoted = value[:1] in ("'", '"') and value[-1] == value[0]
        flags.append(flag + equals + (value[1:-1] if is_quoted else value))
    return _TIME.parse_args(flags), line[end:].strip()


def _refuse_stray_words(flags: Namespace, statement: str) -> None:
    """Either would be a syntax error that does not name its cause."""
    if (flags.bytes or flags.flops) and re.match(r"(\*\*?|//?|[-+]|<<)\s", statement):
        raise LaunchError("A flag's value ends at a space. Put it in parentheses, as in --bytes (3 * x.nbytes).")
    if flag := re.match(r"(-[nrotcqp])\d*\s", statement):
        try:
            ast.parse(statement)
        except SyntaxError:
            raise LaunchError(
                f"{flag[1]} is a flag of %timeit. %cuda_time repeats the code until the median is steady, "
                "and returns its result: t = %cuda_time f()"
            ) from None


def _evaluate(flag: str, code: str | None, names: dict[str, Any]) -> Any:
    try:
        return eval(code, names) if code else None
    except Exception as error:
        raise LaunchError(
            f"--{flag} {code}: {type(error).__name__}: {error}. If it has spaces, put it in parentheses."
        ) from None


def _run(code: CodeType, names: dict[str, Any]) -> None:
    try:
        exec(code, names)
    except BaseException:
        names.clear()  # The notebook keeps its last error, which would keep this copy of every variable.
        raise


@magics_class
class TimeMagics(Magics):  # type: ignore[misc]
    @line_cell_magic  # type: ignore[untyped-decorator]
    @no_var_expand  # type: ignore[untyped-decorator]
    @needs_local_scope  # type: ignore[untyped-decorator]
    def cuda_time(self, line: str, cell: str | None = None, local_ns: dict[str, Any] | None = None) -> Any:
        """Measure the device time of a statement or a cell, as %timeit measures the host's.

        It sees gpulab's launches, and CuPy's and PyTorch's work. What the launches write is put back, and names that
        the code assigns are not kept. The result is a Timing, as from gpulab.time. For example:

            %cuda_time --bytes 3*x.nbytes saxpy.forall(n)(2.0, x, y, n)
        """
        from gpulab.tools.timing import time_named

        flags, statement = _split(line)
        _refuse_stray_words(flags, statement)
        if cell is not None and statement and not statement.startswith("#"):
            raise LaunchError(f"%%cuda_time takes only flags on its line. Move {statement} to the cell, or before it.")
        source = self.shell.transform_cell(statement if cell is None else cell)
        if not source.strip():
            raise LaunchError("There is nothing to time. For example: %cuda_time saxpy[4, 256](2.0, x, y, n)")
        padded = source if cell is None else f"\n{source}"
        code = compile(padded, self.shell.compile.cache(padded), "exec")
        names = {**self.shell.user_ns, **(local_ns or {})}
        title = statement if cell is None and len(statement) <= _LONGEST_TITLE else "Device time"
        try:
            return time_named(
                title,
                lambda: _run(code, dict(names)),
                _evaluate("bytes", flags.bytes, names),
                _evaluate("flops", flags.flops, names),
                not flags.warm,
            )
        finally:
            names.clear()

    cuda_time.__doc__ = f"{inspect.getdoc(cuda_time)}\n\n{_TIME.format_help()}"


def register(shell: Any) -> None:
    shell.register_magics(TimeMagics(shell))
