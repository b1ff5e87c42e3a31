"""What a kernel says when it is used as if it already had a grid and a block."""

from typing import Self

from gpulab.errors import LaunchError
from gpulab.runtime.launcher import NamedKernel


def needs_shape(name: str, method: str = "") -> str:
    short, call = name.rpartition("::")[2], f".{method}(...)" if method else "(...)"
    return (
        f"A kernel needs a shape first: {short}[grid, block]{call} or {short}.forall(n){call}. "
        f"For example, {short}[4, 256] is 4 blocks of 256 threads."
    )


class NoShapeError(LaunchError, AttributeError):
    """It is an AttributeError too, as `hasattr` requires."""

    _is_private = True


class OnlyOnLaunch:
    """Stands in a kernel for a method of its launches. A `__getattr__` would slow every other attribute down."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._method = name

    def __get__(self, kernel: NamedKernel | None, owner: type) -> Self:
        if kernel is None:
            return self
        raise NoShapeError(needs_shape(kernel._name, self._method))
