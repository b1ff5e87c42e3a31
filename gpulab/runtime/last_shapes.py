"""The shape that each kernel was last given. The occupancy explorer reads its block and its dynamic shared memory."""

import weakref

from gpulab.launch_config import Shape
from gpulab.runtime.contents import Contents

_shapes: weakref.WeakKeyDictionary[Contents, dict[str, Shape]] = weakref.WeakKeyDictionary()


def last_shapes(contents: Contents) -> dict[str, Shape]:
    """By a `Kernel`'s name. Configuring and the general path write to it, and the fast path does not."""
    return _shapes.setdefault(contents, {})
