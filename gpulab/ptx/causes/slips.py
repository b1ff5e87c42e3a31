"""A mistake in one operand, with the code that would mend it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from gpulab.ptx.causes.names import UnknownName
from gpulab.ptx.tree import Name, Operand


class Slip(NamedTuple):
    reason: str
    instead: Operand | None = None
    before: tuple[str, ...] = ()
    """Statements to put before the instruction."""
    after: tuple[str, ...] = ()
    is_of_type: bool = False
    """Another type on the instruction might mend it too."""

    @classmethod
    def of_name(cls, name: str, unknown: UnknownName) -> Slip:
        if unknown.declaration:
            return cls(unknown.reason, Name(name), (unknown.declaration,))
        return cls(unknown.reason, Name(unknown.meant) if unknown.meant else None)

    def inside(self, wrap: Callable[[Operand], Operand]) -> Slip:
        """The same, for the operand that holds this one."""
        return self._replace(instead=self.instead and wrap(self.instead))
