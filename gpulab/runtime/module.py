"""A module: compiled code, its kernels and its variables."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any

from numpy.typing import DTypeLike

from gpulab.backends import selection
from gpulab.compiler.source import Source, looks_like_ptx, with_options
from gpulab.display.report import Report, Reported
from gpulab.errors import BackendError, CompileError, UnknownNameError, UnsupportedError
from gpulab.runtime import registry, summary
from gpulab.runtime.contents import Contents
from gpulab.runtime.dynamo import breaks_graph
from gpulab.runtime.globals import Globals, device_array
from gpulab.runtime.kernel import Kernel


class Module(Reported):
    """Made by `compile_ptx`, `compile_cuda` or `load`. `module[name]` is a kernel."""

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._kernels: weakref.WeakValueDictionary[str, Kernel] = weakref.WeakValueDictionary()

    @property
    def kernels(self) -> Mapping[str, Kernel]:
        """The compiled kernels, by source name."""
        return MappingProxyType({name: self._kernel(name) for name in self._contents.kernels})

    @property
    def globals(self) -> Globals:
        """The `__device__` and `__constant__` variables: a mapping to read from and assign to."""
        return Globals(self._contents)

    @property
    def source(self) -> str | None:
        """The text that was compiled, or None for a cubin or a fatbin."""
        return None if self._contents.source.binary else self._contents.source.text

    @property
    def options(self) -> tuple[str, ...]:
        return self._contents.source.options

    @property
    def ptx(self) -> str | None:
        """The PTX that was assembled, or None for machine code."""
        return self._contents.first.ptx

    @property
    def log(self) -> str:
        """All that the compiler and the assembler said."""
        return self._contents.first.log

    @breaks_graph
    def __getitem__(self, name: str) -> Kernel:
        """A kernel by its source name. A template such as `"reduce<float, 256>"` is compiled on request."""
        if not isinstance(name, str):
            raise UnknownNameError(
                f'A module is indexed by a kernel\'s name, as in module["saxpy"][grid, block], not by {name!r}.'
            )
        contents = self._contents
        if "<" in name and contents.open_template(name):  # A launch can tell the rest.
            return self._kernel(name)
        found = contents.candidates(name)
        if len(found) == 1 and not contents.template(name):
            # An instance keeps the spelling that compiled: its own name may not, as for an enum argument.
            return self._kernel(found[0].entry.name if found[0].build is contents.first else name)
        if not contents.template(name) and len({f.entry.base for f in found}) != 1:
            contents.find(name)  # Raises, and lists the choices.
        return self._kernel(name)

    def _kernel(self, name: str) -> Kernel:
        with self._contents.lock:
            return self._kernels.setdefault(name, Kernel(self, name))

    def __iter__(self) -> Iterator[str]:
        return iter(self._contents.kernels)

    def symbol(self, name: str, dtype: DTypeLike | None = None) -> Any:
        """The variable itself, as a device array. Writing to the array writes to the variable."""
        return device_array(self._contents, name, dtype)

    def recompile(self, options: str | Iterable[str] | None = None) -> Module:
        """A new module from the same source, with `options` added. A later `-D` replaces an earlier one."""
        return create(with_options(self._contents.source, options or ()), None, checks=self._contents.checks)

    def unload(self) -> None:
        """Free the code and the variables. The kernels can no longer be launched."""
        registry.forget(self)
        self._contents.unload()

    def _report(self) -> Report:
        return summary.module_report(self._contents)

    def __reduce__(self) -> tuple[Any, ...]:
        from gpulab.runtime.pickling import reduce_module

        return reduce_module(self)


def create(source: Source, name: str | None, keep: bool = False, checks: bool = True) -> Module:
    """Build, load and register. If any step fails, the registry stays as it was."""
    if name is not None and not (isinstance(name, str) and name):
        raise CompileError(f"A module's name must be a string, not {name!r}. Pass options as options=[...].")
    contents = Contents(source, name or "", checks)
    try:
        first = contents.first
    except CompileError as error:
        error.args = (f"{error}\n{_hint(source, error)}".rstrip(),)
        raise
    contents.name = name or next(iter([*contents.defined, *contents.variables]), "module")
    if backend := selection.available():
        try:
            backend.check_runs(first.program)
        except (BackendError, UnsupportedError):
            pass  # It can still be read and linked. Its summary gives the reason, and so would a launch.
        else:
            contents.device_module(first)
    module = Module(contents)
    registry.add(module)
    if keep or name:
        registry.keep(module, chosen=name is not None)
    return module


def _hint(source: Source, error: CompileError) -> str:
    if source.language == "cuda" and looks_like_ptx(source.text):
        return "This looks like PTX: use %%ptx or compile_ptx."
    if source.language == "ptx" and "__global__" in source.text:
        return "This looks like CUDA C++: use %%cuda or compile_cuda."
    if source.links and ("is undefined" in str(error) or "undeclared identifier" in str(error)):
        return "Declare what you use from a linked module, as in: __device__ float twice(float);"
    return ""
