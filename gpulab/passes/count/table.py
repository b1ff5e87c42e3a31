"""The table that a counting kernel fills, and what each part of it means.

It is made of 64-bit cells. A histogram has a cell for each number from 0 to 32, so one addition records a whole event.
There are several copies, chosen by the SM, since all of a GPU adding to one cell would queue at one slice of the cache.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

MARK = "$counted"
TABLE = f"table{MARK}"
STRAY_CALL = 0
"""The cell that is set by a call through a pointer to another module's function."""
HISTOGRAM = 33
COSTS, NEEDS, WORST, LOW, HIGH, PROBE = 0, 33, 66, 67, 99, 131
"""A probe's cells: two histograms, the key of its worst request, and the halves of that request's 32 addresses.

A request costs sectors or wavefronts. It needs distinct elements of global memory, or passes through shared memory.
"""
RANK_BITS = 26
"""A key is a cost, followed by this many bits that are highest for the first warp of the grid."""
_MOST_COPIES, _MOST_BYTES = 64, 8 << 20


class StraightRun(NamedTuple):
    """Instructions that a warp executes one after another. Its cells are a histogram of the active lanes."""

    cell: int
    lines: list[int]
    """One for each instruction."""


class Branch(NamedTuple):
    """Its cell counts the warps that it split."""

    cell: int
    line: int


class Probe(NamedTuple):
    """Accesses that always cost the same: they differ by constants that keep the sectors' or the banks' pattern."""

    cell: int
    space: str
    stores: bool
    width: int
    pairs: bool
    """Lanes that agree with a neighbour can halve its passes through shared memory."""
    members: list[tuple[int, int]]
    """The line of each, and its distance from the address that is recorded."""


@dataclass
class CounterTable:
    cells: int = STRAY_CALL + 1
    runs: list[StraightRun] = field(default_factory=list)
    branches: list[Branch] = field(default_factory=list)
    probes: list[Probe] = field(default_factory=list)
    uncounted: dict[str, set[int]] = field(default_factory=dict)
    """The opcodes whose traffic is left out, with their lines."""

    def reserve(self, cells: int) -> int:
        self.cells += cells
        return self.cells - cells

    def with_lines(self, change: Callable[[int], int]) -> "CounterTable":
        return CounterTable(
            self.cells,
            [run._replace(lines=list(map(change, run.lines))) for run in self.runs],
            [branch._replace(line=change(branch.line)) for branch in self.branches],
            [probe._replace(members=[(change(line), far) for line, far in probe.members]) for probe in self.probes],
            {opcode: set(map(change, lines)) for opcode, lines in self.uncounted.items()},
        )

    @property
    def copies(self) -> int:
        """A power of two."""
        return 1 << max(min(_MOST_COPIES, _MOST_BYTES // (8 * self.cells)), 1).bit_length() - 1
