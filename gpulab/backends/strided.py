"""`gpulab.strided`: the way to pass an array that is not contiguous."""

from typing import Any


class StridedView:
    __slots__ = ("view",)

    def __init__(self, view: Any) -> None:
        self.view = view

    def __repr__(self) -> str:
        return f"gpulab.strided({self.view!r})"

    def __reduce__(self) -> Any:
        raise TypeError("A strided view cannot be pickled, since its copy would have other strides. Send its base.")


def strided(view: Any) -> StridedView:
    """Pass a transposed, sliced or reversed array as it is. The kernel gets the address of its element [0, ..., 0].

    The kernel must apply the strides itself, so pass those too. It may touch anything from the view's lowest element to
    its highest.
    """
    return StridedView(view)
