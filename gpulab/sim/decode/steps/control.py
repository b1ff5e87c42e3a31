"""Branches, and the ends of functions and threads."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gpulab import fault_messages
from gpulab.ptx.forms import Form
from gpulab.sim.decode.site import Site
from gpulab.sim.decode.steps.table import handles
from gpulab.sim.engine.faults import fault
from gpulab.sim.engine.groups import Group
from gpulab.sim.engine.routine import Block, DecodedInstruction, Leave, Reader


def _either(condition: Reader, if_true: int) -> Leave:
    def leave(group: Group, block: Block) -> Block | None:
        chosen = condition(group)
        count = np.count_nonzero(chosen)
        if count == len(chosen):
            return block.successors[if_true]
        if not count:
            return block.successors[1 - if_true]
        ways = (chosen.nonzero()[0], block.successors[if_true]), ((~chosen).nonzero()[0], block.successors[1 - if_true])
        group.batch.scheduler.split(group, block, ways)
        return None

    return leave


def skip(site: Site) -> DecodedInstruction:
    """The threads for which an instruction's guard is false branch around it."""
    site.step.leave, site.step.skips = _either(site.guard(), if_true=1), True
    return site.step


@handles("bra", "ret", "exit")
def jump(form: Form, site: Site) -> None:
    """The decoder knows where each leads."""
    if site.expect(1 if form.opcode == "bra" else 0):
        site.check_targets()
    site.step.jumps = site.step.decides = True
    if site.instruction.guard:
        site.step.leave = _either(site.guard(), if_true=0)


@handles("brx.idx")
def branch_by_index(_: Form, site: Site) -> None:
    read, step = site.source(site.expect(2)[0], "u32"), site.step
    site.check_targets()
    step.decides = True

    def leave(group: Group, block: Block) -> Block | None:
        choices, count = read(group), len(block.successors)
        if (beyond := choices >= count).any():
            lane = int(beyond.argmax())
            raise fault(group, step.place, lane, fault_messages.bad_branch(int(choices[lane]), count))
        taken = np.unique(choices).tolist()
        if len(taken) == 1:
            return block.successors[int(taken[0])]
        group.batch.scheduler.split(group, block, [(np.flatnonzero(choices == n), block.successors[n]) for n in taken])
        return None

    step.leave = leave


@handles("trap")
def trap(_: Form, site: Site) -> None:
    site.expect(0)
    place, message = site.step.place, fault_messages.trap(site.context.module.listing.compiled)

    def leave(group: Group, block: Block) -> None:
        raise fault(group, place, 0, message)

    site.step.leave = leave


def retire(group: Group, _: Block) -> None:
    group.batch.retire(group)


def returning(results: Sequence[int]) -> Leave:
    def leave(group: Group, _: Block) -> None:
        frame = group.frame
        assert frame.caller and frame.resume
        resumed = Group(group.batch, frame.caller, group.ids)
        for write, slot in zip(frame.results, results, strict=False):
            write(resumed, group[slot])
        resumed.dirty = set(resumed)
        frame.vacate(len(group.ids))
        group.batch.scheduler.schedule(resumed, frame.resume.successors[0])

    return leave
