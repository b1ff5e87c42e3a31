"""Where a fault happened: the user's line, and the thread."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gpulab import stories
from gpulab.errors import KernelFault
from gpulab.sim.routine import Place
from gpulab.stories import Story
from gpulab.text import quote_line

if TYPE_CHECKING:
    from gpulab.sim.groups import Group
    from gpulab.sim.launch import Launch


def at(place: Place) -> str:
    return stories.at(place.line, place.spelling)


def quote(launch: Launch, *places: Place) -> str:
    """The places' lines, each ending with a newline."""
    lines = sorted({place.line for place in places if place.line})
    return "".join(f"{shown}\n" for line in lines if (shown := quote_line(launch.program.listing.text, line)))


def fault(group: Group, place: Place, lane: int, story: Story) -> KernelFault:
    launch, place = group.batch.launch, group.frame.locate(place)
    thread, block = launch.coordinates(group.batch.first + int(group.ids[lane]))
    return story.tell(launch.job.name, launch.program.listing.text, place.line, place.spelling, thread, block)
