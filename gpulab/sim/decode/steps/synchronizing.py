"""Barriers and fences."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from gpulab.ptx.forms import Form
from gpulab.ptx.operands import spaces_of
from gpulab.sim.decode.site import Site, constant
from gpulab.sim.decode.steps.accesses import check_fetched_address
from gpulab.sim.decode.steps.computing import build, wait_for_warp
from gpulab.sim.decode.steps.table import handles
from gpulab.sim.engine.barriers import Barrier
from gpulab.sim.engine.groups import Group
from gpulab.sim.engine.regions import AccessKind, AccessSite
from gpulab.sim.engine.routine import Block
from gpulab.sim.engine.waiting import Waiter
from gpulab.sim.engine.warp_sync import WarpInstruction, warp_masks
from gpulab.sim.operation import Lanes, WarpOperation, operation
from gpulab.sim.ops.warp import elect_lowest

_REDUCTIONS: dict[str | None, Callable[[Lanes, Lanes], Lanes]] = {
    "popc": lambda agreed, _: agreed.astype(np.uint32),
    "and": lambda agreed, voters: agreed == voters,
    "or": lambda agreed, _: agreed > 0,
}
_NOTHING = WarpOperation((), ("b32",), lambda warps, members: None, masked=True)


@handles("(bar|barrier)(.sync|.arrive|.red.popc.u32)")
def barrier(form: Form, site: Site) -> None:
    reduce = _REDUCTIONS.get(form.which("popc", "and", "or"))
    operands = list(site.expect(3, 4) if reduce else site.expect(2) if "arrive" in form else site.expect(1, 2))
    vote = site.source(operands.pop(), "pred") if reduce else constant(np.zeros(1, np.bool_))
    write = site.target(operands.pop(0), form.type) if reduce else None
    number = site.source(operands[0], "u32")
    expected = site.source(operands[1], "u32") if operands[1:] else constant(np.zeros(1, np.uint32))
    place = site.step.place
    instruction = Barrier("arrive" not in form, form.opcode == "bar" or "aligned" in form, reduce, write)

    def leave(group: Group, block: Block) -> Block | None:
        waiter = Waiter(group, block, place, instruction, (number(group), expected(group), vote(group)))
        return group.batch.barriers.arrive(waiter)

    site.step.leave = leave


@handles("bar.warp.sync")
def warp_barrier(_: Form, site: Site) -> None:
    access = AccessSite(site.step.place, "generic", AccessKind.READ)
    wait_for_warp(site, WarpInstruction(_NOTHING, (), access, access), [site.source(site.expect(1)[0], "b32")])


@handles("activemask.b32")
def active_mask(_: Form, site: Site) -> None:
    write = site.target(site.expect(1)[0], "b32")
    site.step.act = lambda group: write(group, _active_lanes(group))


def _active_lanes(group: Group) -> Lanes:
    return warp_masks(group.batch, group.ids)[group.batch.warp_of[group.ids]]


@handles("shfl.down.b32", "vote.all.pred")
def among_active_lanes(form: Form, site: Site) -> None:
    """Before Volta these had no mask, and waited for nobody."""
    synchronized = operation.find(Form(form.opcode, ("sync", *form.modifiers)))
    assert synchronized
    build(synchronized, site, members=_active_lanes)


@handles("(membar|fence).cta")
def fence(form: Form, site: Site) -> None:
    """Memory here is always in order, so only the race detector has something to note."""
    site.expect(0)
    beyond_block, releases = "cta" not in form, "acquire" not in form

    def act(group: Group) -> None:
        for observer in group.batch.observers if releases else ():
            observer.fenced(group.ids, beyond_block)

    site.step.act = act


@handles("fence.proxy.alias")
def proxy_fence(form: Form, site: Site) -> None:
    """With the fences that order only shared memory, for a relaxed arrival, which counts as a release anyway."""
    site.expect(0)
    spaces = ["shared"] if "async::generic" in form else spaces_of(form) or ["shared", "global"]

    def act(group: Group) -> None:
        for observer in group.batch.observers if form.which("async", "async::generic") else ():
            observer.proxy_fenced(group.ids, spaces)

    site.step.act = act


@handles("fence.proxy.tensormap::generic.acquire.gpu", "membar.proxy.alias")
def refresh(form: Form, site: Site) -> None:
    """There is no cache here that could be stale."""
    check_fetched_address(site, "generic")


@handles("elect.sync")
def elect(_: Form, site: Site) -> None:
    build(WarpOperation(("u32", "pred"), ("b32",), elect_lowest, masked=True), site)


@handles("griddepcontrol.wait")
def depend_on_grid(form: Form, site: Site) -> None:
    """A launch starts only when the one before it has ended."""


@handles("nanosleep.u32")
def sleep(_: Form, site: Site) -> None:
    """PTX allows a sleep to last no time at all."""
    site.source(site.expect(1)[0], "u32")
