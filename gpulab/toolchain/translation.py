"""CUDA C++ to PTX, along with the C++ types of its kernels and variables: all that NVRTC and clang share of that."""

import contextlib
import json
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from gpulab.errors import CompileError
from gpulab.toolchain import cache
from gpulab.toolchain.causes import with_causes
from gpulab.toolchain.causes.declarations import refuse_unmarked_kernels
from gpulab.toolchain.cpp.declarations import Declaration, find_declarations, host_constants
from gpulab.toolchain.cpp.includes import Includes
from gpulab.toolchain.cpp.mangling import CppType, Symbol, demangle
from gpulab.toolchain.diagnostics import CELL, Diagnostic, as_error
from gpulab.toolchain.library_variables import drop_unused, library_test
from gpulab.toolchain.options import Options
from gpulab.toolchain.standard_headers import PRELUDE

IMPLICIT = "gpulab_implicit.h"
NAME_MAP = "__nv_name_map"
"""The file in which a compiler reports a name expression that does not compile."""
DEFAULT_DEVICE = "-default-device", "--device-as-default-execution-space"
"""With this option, whatever has no `__device__` is taken to have it."""

_BUILTINS = ("void", "bool", "char", "signed", "short", "int", "unsigned", "long", "float", "double")
_DEFINED = re.compile(
    r"^(?:\.visible |\.weak )?\.(?:(entry) |(?:global|const) [^=;\n]*?)([\w$]+)\s*[(\[=;]", re.MULTILINE
)


class Described(NamedTuple):
    """A type, with the layout of what is left once pointers and dimensions are taken off it."""

    type: CppType
    size: int | None = None
    align: int | None = None
    underlying: str | None = None
    """An enumeration's integer type."""


@dataclass(frozen=True)
class Translation:
    ptx: str
    log: str
    warnings: tuple[Diagnostic, ...]
    declarations: tuple[Declaration, ...]
    constants: set[str]
    """Names that the PTX has variables for, though the source declares them as plain constants."""
    types: dict[str, tuple[Described, ...]]
    """By source name: a kernel's parameters, or the one type of a variable."""
    instance: str | None
    """The symbol of the template instance that was asked for."""
    instance_types: tuple[Described, ...] | None

    def types_of(self, symbol: str) -> tuple[Described, ...] | None:
        """The parameter types of a kernel."""
        if symbol == self.instance:
            return self.instance_types
        name = demangle(symbol)
        return self.types.get(str(name), self.types.get(_of_same_type(name)))


class CompilerOutput(NamedTuple):
    ptx: str | None
    log: str
    lowered: dict[str, str]
    """The symbol that each name expression, such as `&table`, stands for."""


class KernelCompiler(ABC):
    name: str
    """With its release, as in NVRTC 12.9."""
    can_be_assembled: bool
    """Whether its PTX is complete, so that ptxas and a GPU can take it."""
    drops_host_code = False
    """Whether a function with no `__device__` or `__global__` is passed over, rather than refused."""
    debug_options: tuple[str, ...] = ("-G",)
    """With these, its PTX describes every type."""

    @abstractmethod
    def words(self, source: Includes, options: Options, arch: str, relocatable: bool) -> list[str]:
        """The compiler's own options."""

    @abstractmethod
    def implicit_header(self, text: str, defines: Sequence[str]) -> str:
        """What comes before this text."""

    @abstractmethod
    def cache_key(self, source: Includes, words: list[str], instance: str | None) -> str: ...

    @abstractmethod
    def compile(self, source: Includes, words: list[str], expressions: list[str]) -> CompilerOutput: ...

    @abstractmethod
    def read_log(self, log: str, text: str, headers: dict[str, str]) -> list[Diagnostic]: ...

    @abstractmethod
    def refused_expressions(self, log: str, expressions: list[str]) -> list[str]: ...

    def words_to_retry(self, words: list[str], errors: Sequence[Diagnostic]) -> list[str] | None:
        """Other options, if these errors are for code that nvcc accepts."""
        return None

    def must_be_named(self, declaration: Declaration) -> bool:
        """Naming a static variable keeps the optimiser from assuming that it never changes."""
        return declaration.writable

    def options_for(self, source: Includes, options: Options) -> list[str]:
        """Most libraries need -default-device, and finding that out takes a compile."""
        return with_default_device(options.compiler) if source.library else options.compiler

    def translate(
        self, source: Includes, options: Options, arch: str, relocatable: bool = False, instance: str | None = None
    ) -> Translation:
        """Compile to PTX. `relocatable` keeps unused device functions and leaves extern variables open."""
        try:
            return self._translate(source, options, arch, relocatable, instance)
        except CompileError as error:
            # A library that was not scanned may count on what nvcc declares with no #include.
            diagnostics = self.diagnostics(error.log or "", source)
            undefined = (
                d for d in diagnostics if re.search("is undefined|undeclared identifier|more than one", d.message)
            )
            if any(d.file in source.library for d in undefined) and not source.as_own_code().library:
                with contextlib.suppress(CompileError):
                    options = replace(options, compiler=with_default_device(options.compiler))
                    return self._translate(source.as_own_code(), options, arch, relocatable, instance)
            raise

    def _translate(
        self, source: Includes, options: Options, arch: str, relocatable: bool, instance: str | None
    ) -> Translation:
        everything = "\n".join(source.texts)
        declarations = tuple(declaration for text in source.texts for declaration in find_declarations(text))
        constants = host_constants(everything) - {_last(declaration.name) for declaration in declarations}
        implicit = IMPLICIT, self.implicit_header(everything, options.defines)
        source = replace(source, headers=(*source.headers, implicit))
        words = self.words(source, options, arch, relocatable)
        key = source.complete and self.cache_key(source, words, instance)
        if key and (parts := cache.fetch(key)):
            result = CompilerOutput(*json.loads(parts[0]))
        else:
            mentioned = set(re.findall(r"\w+", everything)) - constants
            result = self._compile_and_describe(source, words, relocatable, declarations, instance, mentioned)
            if key:
                cache.store(key, [json.dumps(result).encode()])
        assert result.ptx is not None
        if self.drops_host_code and not any(word in DEFAULT_DEVICE for word in self.options_for(source, options)):
            refuse_unmarked_kernels(source.numbered)
        types = _read_types(result)
        noticed = [d for d in self.diagnostics(result.log, source) if _concerns_user(d, source, declarations)]
        warnings = tuple(with_causes(noticed, source.numbered))
        symbol, instance_types = result.lowered.get(instance or ""), types.get(instance or "")
        return Translation(result.ptx, result.log, warnings, declarations, constants, types, symbol, instance_types)

    def diagnostics(self, log: str, source: Includes) -> list[Diagnostic]:
        return self.read_log(log, source.numbered, dict(source.headers))

    def _compile_and_describe(
        self,
        source: Includes,
        words: list[str],
        relocatable: bool,
        declarations: Sequence[Declaration],
        instance: str | None,
        mentioned: set[str],
    ) -> CompilerOutput:
        """Types must be asked for before compiling. Guess the names, and compile again only for those missed."""
        counts = Counter(declaration.name for declaration in declarations)
        sure = [d for d in declarations if counts[d.name] == 1 and not d.template and not d.conditional]
        asked = [_probe(d.name) for d in sure] + [f"&{d.name}" for d in sure if self.must_be_named(d)]
        required = [instance] if instance else []
        result = self._compile_asking(source, words, required, asked + [_probe(name) for name in required])
        is_librarys = library_test(source)
        if result.ptx and not relocatable:  # Another module may use what this one does not.
            result = result._replace(ptx=drop_unused(result.ptx, is_librarys))
        known, missed = _read_types(result), []
        qualified = {_last(d.name): d.name for d in declarations} | {name: name for name in counts}
        for is_kernel, symbol in _DEFINED.findall(result.ptx or ""):
            name = demangle(symbol)
            if is_kernel:  # A mangled name that holds only built-in types already says everything.
                wanted = name.parameters is None or not all(map(_is_builtin, name.parameters))
            else:
                wanted = _last(name.name) in mentioned and not is_librarys(symbol)
            if wanted and symbol != result.lowered.get(instance or "") and str(name) not in known:
                ambiguous = counts[name.name] > 1 and name.parameters
                missed.append(_probe(_of_same_type(name) if ambiguous else qualified.get(symbol, str(name))))
        if missed:
            result.lowered.update(self._compile_asking(source, words, [], missed).lowered)
        return result

    def _compile_asking(
        self, source: Includes, words: list[str], required: list[str], optional: list[str]
    ) -> CompilerOutput:
        """Compile, giving up the optional name expressions that turn out not to compile."""
        while True:
            result = self.compile(source, words, required + optional)
            if result.ptx is not None:
                return result
            diagnostics = self.diagnostics(result.log, source)
            errors = [d for d in diagnostics if d.severity == "error"]
            if other_words := self.words_to_retry(words, errors):
                words = other_words
                continue
            ours = [d for d in errors if d.file in (NAME_MAP, PRELUDE) or "__gpulab" in d.message]
            if not optional or not ours or len(ours) < len(errors):
                raise _failure(result.log, [d for d in errors if d not in ours], ours, source, required)
            failed = self.refused_expressions(result.log, required + optional)
            kept = [name for name in optional if name not in failed]
            optional = kept if len(kept) < len(optional) else []


def with_default_device(words: list[str]) -> list[str]:
    return words if any(word in DEFAULT_DEVICE for word in words) else [*words, DEFAULT_DEVICE[0]]


def _probe(name: str) -> str:
    return f"&__gpulab::__probe<__gpulab::__describe<decltype(({name}))>::__type>"


def _of_same_type(kernel: Symbol) -> str:
    """An expression with the type of a kernel whose own name is ambiguous."""
    return f"*(void (*)({', '.join(map(str, kernel.parameters or ()))}))0"


def _last(name: str) -> str:
    return name.rpartition("::")[2]


def _read_types(result: CompilerOutput) -> dict[str, tuple[Described, ...]]:
    symbols = {symbol for _, symbol in _DEFINED.findall(result.ptx or "")}
    names = {str(demangle(symbol)) for symbol in symbols}
    types = {}
    for expression, symbol in result.lowered.items():
        match = re.search(r"decltype\(\((.*)\)\)", expression)
        if match and (described := _read_probe(symbol)) is not None:
            types[match[1]] = described
            # extern "C" leaves the namespace out of the symbol.
            if _last(match[1]) in symbols and match[1] not in names:
                types.setdefault(_last(match[1]), described)
    return types


def _concerns_user(warning: Diagnostic, source: Includes, declarations: Sequence[Declaration]) -> bool:
    """Static kernels and variables look unused to the compiler, which cannot see what Python does."""
    if warning.message.startswith("Architectures prior to"):  # It is the user's GPU, and NVRTC has no flag for this.
        return False
    unused = re.match(r'(?:function|variable) "(.*)" .* never referenced', warning.message)
    unused = unused or re.match(r"unused variable '(.*)'", warning.message)
    if unused and any(_last(d.name) == _last(unused[1]) for d in declarations):
        return False
    return warning.file in (None, CELL, *source.own_headers) or warning.line is not None


def _is_builtin(kind: CppType) -> bool:
    while kind.target:
        kind = kind.target
    return kind.name.partition(" ")[0] in _BUILTINS


def _failure(
    log: str, errors: list[Diagnostic], ours: list[Diagnostic], source: Includes, required: list[str]
) -> CompileError:
    if required and not errors:
        reason = ours[0].message if ours else log.strip()
        return CompileError(f"Cannot instantiate {required[0]}: {reason}. Check its template arguments.", None, log)
    error = as_error(
        with_causes(errors, source.numbered), log, f"Cannot instantiate {required[0]}:" if required else ""
    )
    if error.line is None and errors and errors[0].file:
        # An error in a header belongs to the line that includes it, or else the first that includes any.
        rows = enumerate(source.numbered.split("\n"), 1)
        includes = [(n, row) for n, row in rows if re.match(r"\s*#\s*include", row)]
        ranked = sorted(includes, key=lambda pair: (f'"{errors[0].file}"' not in pair[1], '"' not in pair[1]))
        error.line = ranked[0][0] if ranked else None
    return error


def _read_probe(symbol: str) -> tuple[Described, ...] | None:
    answer = demangle(symbol)
    if not answer.arguments:
        return None
    items = [item.arguments for item in answer.arguments[0].arguments[0].arguments]
    return tuple(
        Described(kind, int(size.name) or None, int(align.name) or None, None if base.name == "void" else base.name)
        for kind, size, align, base in items
    )
