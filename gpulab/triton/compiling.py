"""Have Triton compile a function for one kind of arguments, and load its PTX as a module."""

import hashlib
import linecache
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend
from triton.compiler.errors import CompilationError
from triton.errors import TritonError
from triton.runtime.jit import create_function_from_signature

from gpulab.compiler.provenance import Provenance, PythonParameter
from gpulab.compiler.source import from_text
from gpulab.errors import CompileError, LaunchError, list_choices
from gpulab.line_table import file_names, is_compilers, read_source_file
from gpulab.multiprocessor import WARP
from gpulab.runtime.kernel import Kernel
from gpulab.runtime.module import create
from gpulab.text import quote_line
from gpulab.triton import tidying
from gpulab.triton.arguments import PLAIN, Pointer, for_launch, for_triton, leaves, pick
from gpulab.triton.descriptors import DescriptorParameter, find_descriptors


class Variant(NamedTuple):
    """The function, compiled for some types, constants and options."""

    kernel: Kernel
    metadata: Any
    """Triton's, with the shared memory, the warps and the other needs of a launch."""
    scratch: Sequence[str]
    """The scratch pointers that the PTX still takes."""
    constants: Mapping[str, object]
    """What was compiled in, by name."""
    multiples_of_16: Sequence[str]
    paths: Sequence[tuple[int, ...]]
    """Where a call has the value for each of the PTX's parameters."""
    descriptors: Mapping[int, DescriptorParameter]

    @property
    def threads(self) -> int:
        return int(WARP * self.metadata.num_warps)


class _SourceInFile(ASTSource):  # type: ignore[misc]
    """Triton's cache does not tell the same text in two files apart, so its PTX can name the wrong one."""

    def hash(self) -> str:
        return hashlib.sha256(f"{super().hash()} {self.fn.fn.__code__.co_filename!a}".encode()).hexdigest()


class Specializer:
    """Makes and keeps one function's variants for one compute capability, such as 90."""

    def __init__(self, function: Any, capability: int) -> None:
        self.function = function
        self.target = GPUTarget("cuda", capability, WARP)
        self.backend = make_backend(self.target)
        self.bind = create_function_from_signature(function.signature, function.params, self.backend)
        self.constexprs = {parameter.name for parameter in function.params if parameter.is_constexpr}
        self.both = vars(self.backend.parse_options({})).keys() & function.arg_names
        """Parameters that are options too, such as `num_stages`."""
        self.variants: dict[object, Variant] = {}

    def specialize(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> tuple[Variant, list[Any]]:
        """The variant for a call, and the values for its PTX's parameters, less the scratch pointers."""
        names, see = self.function.arg_names, self._seen_by_triton
        if len(arguments) > len(names):
            raise self._mismatch(arguments, keywords)
        positional = [
            each if type(each) in PLAIN else see(name, each) for name, each in zip(names, arguments, strict=False)
        ]
        named = {name: each if type(each) in PLAIN else see(name, each) for name, each in keywords.items()}
        try:
            bound, specialization, options = self.bind(*positional, **named)
        except TypeError as error:
            raise self._mismatch(arguments, keywords, error) from None
        except OverflowError:
            raise LaunchError(f"An integer given to {self.function.__name__} does not fit in 64 bits.") from None
        options |= {name: named[name] for name in self.both & named.keys()}
        values = [*bound.values()]
        # As keys, 1, 1.0 and True are the same, and so are two arrays that were reinterpreted as one type.
        kinds = [each.element if type(each) is Pointer else type(each) for each in values]
        try:
            variant = self.variants.get(key := (*specialization, *kinds, str(options)))
        except TypeError:
            raise LaunchError(
                f"A constexpr of {self.function.__name__} is a list or a dict, which can change. Pass a tuple."
            ) from None
        if variant is None:
            variant = self.variants[key] = self._build(bound, specialization, options)
        self._refuse_changed_globals()
        values = pick(values, variant.paths)
        for at, descriptor in variant.descriptors.items():
            values[at : at + 1] = [for_launch(each.value) for each in descriptor.expand(values[at])]
        return variant, values

    def _seen_by_triton(self, name: str, value: Any) -> Any:
        if name in self.constexprs or name not in self.function.arg_names:
            return value.item() if type(value).__module__ == "numpy" and value.shape == () else value
        return for_triton(name, value)

    def _mismatch(self, arguments: Sequence[Any], keywords: Mapping[str, Any], cause: object = "") -> LaunchError:
        name, names = self.function.__name__, self.function.arg_names
        try:
            self.function.signature.bind(*arguments, **{key: None for key in keywords if key in names})
        except TypeError as error:
            cause = error
        return LaunchError(f"{name} cannot take these arguments: {cause}.\n    {name}({', '.join(names)})")

    def _refuse_changed_globals(self) -> None:
        for (name, _), (compiled, scope) in self.function.used_global_vals.items():
            if scope.get(name) != compiled:
                raise LaunchError(
                    f"{name} was {compiled} when {self.function.__name__} was compiled, and is now {scope.get(name)}. "
                    "Define the function again, and call from_triton on that."
                )

    def _build(self, bound: dict[str, Any], specialization: Any, options: dict[str, Any]) -> Variant:
        # What was compiled in is not passed: constexprs, None, and integers that are 1.
        every = leaves(bound, specialization, bound.values())
        function, passed = self.function, [each for each, _ in every if each.type != "constexpr"]
        compiled = self._compile(bound, specialization, options)
        metadata, paths = compiled.metadata, [each.path for each in passed]
        descriptors = find_descriptors(passed, metadata)
        for at, descriptor in descriptors.items():
            passed[at : at + 1] = descriptor.expand(passed[at].value)
        ptx, scratch = tidying.name_parameters(compiled.asm["ptx"], metadata.name, [each.name for each in passed])
        ptx = tidying.copy_cells(tidying.mark_calls(ptx))
        parameters = (*(each.parameter() for each in passed), *(PythonParameter(name, "*u8") for name in scratch))
        provenance = Provenance(file_names(ptx).get(1, ""), _file_text(function), parameters)
        words = [*([] if metadata.enable_fp_fusion else ["--fmad=false"]), *(metadata.ptx_options or "").split()]
        target = re.search(r"^\.target (\w+)", ptx, re.MULTILINE)
        module = create(replace(from_text("ptx", ptx, words, target and target[1]), provenance=provenance), None)
        kinds = dict(zip(bound, specialization, strict=True))
        constants = {name: value for name, value in bound.items() if kinds[name][0] == "constexpr"}
        multiples = [each.name for each in passed if each.is_multiple_of_16]
        return Variant(module[metadata.name], metadata, scratch, constants, multiples, paths, descriptors)

    def _compile(self, bound: dict[str, Any], specialization: Any, options: dict[str, Any]) -> Any:
        function = self.function
        options = {**options, "debug": bool(options.get("debug", function.debug) or triton.knobs.runtime.debug)}
        known = vars(self.backend.parse_options({}))
        if unknown := next((name for name in options if name not in known), None):
            choices = list_choices(unknown, [*function.arg_names, "num_warps", "num_stages", "num_ctas", "maxnreg"])
            raise LaunchError(f"{function.__name__} has no parameter {unknown}, and Triton no such option. {choices}")
        try:
            parsed = self.backend.parse_options(options)
        except (AssertionError, TypeError, ValueError) as error:
            raise LaunchError(f"Triton refuses the options of {function.__name__}: {error}") from None
        every = list(leaves(bound, specialization, bound.values()))
        described = (
            {name: kind for name, (kind, _) in zip(bound, specialization, strict=True)},
            {each.path: each.value for each, _ in every if each.type == "constexpr"},
            {each.path: self.backend.parse_attr(facts) for each, facts in every if facts is not None},
        )
        try:
            compiled = triton.compile(ASTSource(function, *described), self.target, vars(parsed))
            if not _names_own_files(compiled.asm["ptx"], function):
                compiled = triton.compile(_SourceInFile(function, *described), self.target, vars(parsed))
        except (TritonError, RuntimeError) as error:
            raise _compile_error(function, error) from None
        return compiled


def _names_own_files(ptx: str, function: Any) -> bool:
    paths, own = list(file_names(ptx).values()), function.fn.__code__.co_filename
    are_here = all(is_compilers(path) or read_source_file(path) for path in paths[1:])
    return not paths or (are_here and os.path.normpath(paths[0]) == os.path.normpath(own))


def _file_text(function: Any) -> str:
    """The function's file. If that was edited since, the function's own lines are still those that Triton read."""
    rows, start = list(linecache.getlines(function.fn.__code__.co_filename)), function.starting_line_number - 1
    rows += ["\n"] * (start - len(rows))
    rows[start : start + len(function.raw_src)] = function.raw_src
    return "".join(rows)


def _compile_error(function: Any, error: BaseException) -> CompileError:
    """Triton raises one error for each call on the way to the mistake, with lines that count from each `def`."""
    chain = [error]
    while chain[-1].__cause__:
        chain.append(chain[-1].__cause__)
    located = [
        each for each in chain if isinstance(each, CompilationError) and each.src and hasattr(each.node, "lineno")
    ]
    reason = getattr(chain[-1], "error_message", None) or str(chain[-1])
    log = "\n".join(map(str, chain))
    if not located:
        return CompileError(f"Triton cannot compile {function.__name__}: {reason}", None, log)
    decorators = next(index for index, row in enumerate(function.raw_src) if row.lstrip().startswith("def "))
    line = function.starting_line_number + decorators + located[0].node.lineno - 1
    rows = [f"line {line}: {reason}", quote_line(_file_text(function), line)]
    for inner in located[1:]:
        code = inner.src.split("\n")
        rows.append(f"in {code[0].removeprefix('def ').partition('(')[0]}: {code[inner.node.lineno - 1].strip()}")
    return CompileError("\n".join(rows), line, log)
