"""What each loaded kernel asks of a multiprocessor, as plain numbers that keep no kernel alive."""

import contextlib
import math
import weakref
from typing import NamedTuple

from gpulab.compiler.build import Build
from gpulab.compiler.footprint import footprint
from gpulab.errors import GpuLabError
from gpulab.launch_config import Shape
from gpulab.runtime import registry
from gpulab.runtime.contents import Contents, Found
from gpulab.runtime.last_shapes import last_shapes
from gpulab.tools.occupancy import threads_allowed, uses_dynamic_shared


class KernelNeeds(NamedTuple):
    name: str
    arch: str
    """What it was built for."""
    registers: int | None
    static_shared: int
    barriers: int
    threads_allowed: range
    uses_dynamic_shared: bool | None
    """None for machine code with no PTX."""
    last_threads: int | None = None
    """In a block. None until it is given a shape."""
    last_dynamic_shared: int = 0


_as_built: weakref.WeakKeyDictionary[Build, dict[str, KernelNeeds]] = weakref.WeakKeyDictionary()
"""The explorer asks every second, and reading a cubin is slow."""


def loaded_kernels() -> dict[str, KernelNeeds]:
    """By a label that names the module too, where that has another name."""
    kernels = {}
    for module in registry.live():
        contents = module._contents
        with contextlib.suppress(GpuLabError):  # It cannot be built for the current device.
            shapes = _shapes_by_symbol(contents)
            for name, found in contents.kernels.items():
                needs = _needs(found)
                if shape := shapes.get(found.entry.symbol):
                    needs = needs._replace(last_threads=math.prod(shape.block), last_dynamic_shared=shape.shared)
                kernels[name if name == contents.name else f"{name} in {contents.name}"] = needs
    return kernels


def _shapes_by_symbol(contents: Contents) -> dict[str, Shape]:
    """A name that leaves the choice to the arguments stands for all its overloads, or all its instances."""
    shapes: dict[str, Shape] = {}
    for name, shape in last_shapes(contents).copy().items():
        if template := contents.open_template(name):
            meant = [found for found in contents.kernels.values() if found.entry.base == template[0]]
        else:
            meant = contents.candidates(name)
        shapes |= {found.entry.symbol: shape for found in meant}
    return shapes


def _needs(found: Found) -> KernelNeeds:
    entry, program, known = found.entry, found.build.program, _as_built.setdefault(found.build, {})
    if entry.symbol not in known:
        static, barriers = footprint(program, entry.symbol)
        dynamic = uses_dynamic_shared(program, entry.symbol)
        known[entry.symbol] = KernelNeeds(
            entry.name, program.arch, entry.registers, static, barriers, threads_allowed(entry), dynamic
        )
    return known[entry.symbol]
