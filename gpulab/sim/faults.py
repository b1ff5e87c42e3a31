"""How a fault reads: what happened, the user's line, and the thread."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gpulab.errors import KernelFault
from gpulab.sim.routine import Place
from gpulab.text import quote_line

if TYPE_CHECKING:
    from gpulab.sim.groups import Group
    from gpulab.sim.launch import Launch


def at(place: Place) -> str:
    return f"at line {place.line}" if place.line else f"at {place.spelling}, in code from another file"


def quote(launch: Launch, *places: Place) -> str:
    """The places' lines, each ending with a newline."""
    lines = sorted({place.line for place in places if place.line})
    return "".join(f"{shown}\n" for line in lines if (shown := quote_line(launch.program.listing.text, line)))


def fault(
    group: Group,
    place: Place,
    lane: int,
    kind: str,
    headline: str,
    story: str,
    argument: str | None = None,
    index: int | None = None,
) -> KernelFault:
    """`headline` follows the kernel's name, and `story` the thread's."""
    launch, place = group.batch.launch, group.frame.locate(place)
    thread, block = launch.coordinates(group.batch.first + int(group.ids[lane]))
    message = (
        f"{launch.job.name} {headline}, {at(place)}\n{quote(launch, place)}Thread {thread} of block {block} {story}"
    )
    return KernelFault(message, kind, place.line, thread, block, argument, index)
