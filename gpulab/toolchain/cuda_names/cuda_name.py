"""One row of the table."""

from typing import Literal, NamedTuple

ExamplePlace = Literal["kernel", "file", "host"]
"""Where an example goes: in a kernel, outside any function, or in a host function."""


class CudaName(NamedTuple):
    name: str
    kind: Literal["keyword", "function", "property", "instance", "class"]
    usage: str
    meaning: str
    example: str
    """It may use `float *x, *y`, `double* d`, `int* counts`, `unsigned* bits` and `int i, n`."""
    operands: tuple[tuple[str, str], ...] = ()
    arch: int = 0
    """The first architecture that has it, as 80 for sm_80. It is 0 if all do."""
    header: str = ""
    place: ExamplePlace = "kernel"


def function(
    usage: str,
    meaning: str,
    example: str,
    /,
    arch: int = 0,
    header: str = "",
    place: ExamplePlace = "kernel",
    **operands: str,
) -> CudaName:
    """`usage` is its declaration."""
    name = usage.partition("(")[0].partition("<")[0].split()[-1]
    return CudaName(name, "function", usage, meaning, example, tuple(operands.items()), arch, header, place)
