"""Threads that run together, and their registers.

A group holds compact arrays, one element for each of its threads. When groups meet, what they have written goes
to their frame, whose arrays span the batch, and is fetched from there when it is next read.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gpulab.sim.engine.regions import Place
from gpulab.sim.engine.routine import Block, Routine, Writer
from gpulab.sim.operation import Indices, Lanes

if TYPE_CHECKING:
    from gpulab.sim.engine.batch import Batch

POISON = 0xFF
"""What memory and registers hold before they are written: NaN as a float, so that it spoils a result."""


def undefined(dtype: np.dtype[Any]) -> Lanes:
    return np.full(dtype.itemsize, 0 if dtype.kind == "b" else POISON, np.uint8).view(dtype)


def gather(values: Lanes, indices: Indices) -> Lanes:
    """For indices that are known to be in range. NumPy's loop for this mode is a quarter faster than its default."""
    return values.take(indices, mode="wrap")


def pick(values: Lanes, lanes: Indices | None) -> Lanes:
    return values if lanes is None or len(values) == 1 else gather(values, lanes)


class Frame:
    """The registers of one routine, for all the threads that reached it by the same chain of calls."""

    __slots__ = tuple("callees caller depth occupants owned path place registers results resume routine".split())

    def __init__(self, routine: Routine, caller: Frame | None = None, call: tuple[int, ...] = ()) -> None:
        self.routine = routine
        self.caller = caller
        self.path: tuple[int, ...] = caller.path + call if caller else ()
        self.registers: dict[int, Lanes] = {}
        self.owned: set[int] = set()
        """The registers whose arrays nothing else refers to, so that they can be changed in place."""
        self.callees: dict[tuple[int, ...], Frame] = {}
        self.occupants = 0
        self.place: Place | None = None
        """The innermost call that has a line."""
        self.resume: Block | None = None
        """The caller's block that ends with the call."""
        self.results: Sequence[Writer] = ()
        self.depth: int = sum(frame.routine is routine for frame in caller.chain()) if caller else 0
        """How many times the routine has called itself."""

    def chain(self) -> list[Frame]:
        frames = [self]
        while frames[-1].caller:
            frames.append(frames[-1].caller)
        return frames

    def vacate(self, count: int) -> None:
        self.occupants -= count
        if not self.occupants and self.caller:
            del self.caller.callees[self.path[len(self.caller.path) :]]

    def locate(self, place: Place) -> Place:
        """An instruction in a header's function is shown at the user's call."""
        return place if place.line or not self.place else place._replace(line=self.place.line)


class Group(dict[int, Any]):
    """Maps registers to their values. `ids` are its threads' positions in the batch, in ascending order."""

    __slots__ = ("batch", "dirty", "frame", "ids", "spreads", "whole")

    def __init__(self, batch: Batch, frame: Frame, ids: Indices) -> None:
        self.batch = batch
        self.frame = frame
        self.ids = ids
        self.whole = len(ids) == batch.size
        self.dirty: set[int] = set()
        """The registers that the frame does not have yet."""
        self.spreads: dict[int, Any] = {}
        """By register: what memory has worked out about the addresses in it."""

    def __missing__(self, slot: int) -> Lanes:
        stored = self.frame.registers.get(slot)
        if stored is None:
            return undefined(self.frame.routine.dtypes[slot])
        if self.whole:
            self.frame.owned.discard(slot)
        self[slot] = value = self.select(stored)
        return value

    def select(self, values: Lanes) -> Lanes:
        """This group's part of an array that spans the batch."""
        return values if self.whole or len(values) == 1 else gather(values, self.ids)

    def spread(self, values: Lanes) -> Lanes:
        return values if len(values) == len(self.ids) else np.broadcast_to(values, self.ids.shape)

    def flush(self, live: Iterable[int]) -> None:
        frame = self.frame
        registers, alone = frame.registers, len(self.ids) == frame.occupants
        for slot in self.dirty.intersection(live):
            value, stored = self[slot].view(frame.routine.dtypes[slot]), registers.get(slot)
            if stored is None and not alone and slot in frame.routine.entry.live:  # Others may read it unwritten.
                stored = undefined(value.dtype)
            if self.whole or (len(value) == 1 and (alone or stored is None)):
                registers[slot] = value
                frame.owned.discard(slot)
            elif stored is None or len(stored) + len(value) > 2 or stored.tobytes() != value.tobytes():
                if stored is None or slot not in frame.owned:
                    registers[slot] = fresh = np.zeros(self.batch.size, value.dtype)
                    if stored is not None:
                        fresh[:] = stored
                    frame.owned.add(slot)
                registers[slot][self.ids] = value
        self.dirty.clear()

    def part(self, lanes: Indices, live: frozenset[int]) -> Group:
        """A group of some of these threads."""
        group = Group(self.batch, self.frame, lanes if self.whole else gather(self.ids, lanes))
        group.dirty = self.dirty & live
        for slot in group.dirty:
            group[slot] = pick(self[slot], lanes)
        return group


def join(groups: Sequence[Group], live: frozenset[int]) -> Group:
    """One group from several that stand at the same block of the same frame."""
    batch, frame = groups[0].batch, groups[0].frame
    for group in groups:
        group.flush(live)
    count = sum(len(group.ids) for group in groups)
    if count == frame.occupants:
        for slot in frame.registers.keys() - live:
            del frame.registers[slot]
    if count == batch.size:
        return Group(batch, frame, batch.ids)
    return Group(batch, frame, np.sort(np.concatenate([group.ids for group in groups]), kind="stable"))
