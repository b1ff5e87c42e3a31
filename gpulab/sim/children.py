"""The launches that kernels make. A child runs after its parent has ended, as CUDA allows."""

from collections.abc import Callable
from typing import TypeAlias

from gpulab.multiprocessor import round_up
from gpulab.ptx.analysis.values import Storage
from gpulab.ptx.tree import Function
from gpulab.sim.job import ChildLaunch

Grid: TypeAlias = Callable[[list[tuple[bool, "Grid"]]], None]
"""Runs one launch, and adds its children to the list, each after whether it is a tail launch."""


def run_family(first: Grid) -> None:
    """A grid's descendants all run before the next grid does, and its tail launches after its other children."""
    pending = [first]
    while pending:
        children: list[tuple[bool, Grid]] = []
        pending.pop()(children)
        pending += [grid for _, grid in sorted(children, key=lambda child: child[0])][::-1]


def arguments_of(child: ChildLaunch, kernel: Function) -> list[bytes]:
    """Each is aligned in the buffer."""
    values, end = [], 0
    for parameter in kernel.parameters:
        start = round_up(end, Storage.of(parameter).alignment)
        end = start + (parameter.size or 8)
        values.append(child.parameters.data[start:end].tobytes())
    return values
