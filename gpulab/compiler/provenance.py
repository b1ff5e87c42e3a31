"""What another compiler knows of the one kernel in its PTX, and the PTX cannot say."""

from typing import NamedTuple


class PythonParameter(NamedTuple):
    name: str
    type: str
    """As that compiler spells it. A pointer's starts with `*`."""
    element: str | None = None
    """NumPy's name for the number, or for what the pointer points to."""
    alignment: int = 1
    """What the code assumes of a pointer, in bytes."""


class Provenance(NamedTuple):
    path: str
    """Of the kernel's file, as `.file` has it. Empty if the PTX has no lines."""
    text: str
    """Of that file, when the kernel was defined. Faults, profiles and traces are at its lines."""
    parameters: tuple[PythonParameter, ...]
