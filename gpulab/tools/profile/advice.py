"""A profile's findings: what is wasted, where, and why."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

from gpulab.stored import stored
from gpulab.tools.profile.counts import BANKS, SECTOR, WORD, Counts, Request, Traffic
from gpulab.tools.profile.limits import Model
from gpulab.tools.profile.padding import RowFinder, advise
from gpulab.tools.profile.wording import many, short, where, where_all
from gpulab.tools.profile.work import CostSite, Workload, no_units

_WORTH_SAYING = 1.1
"""Traffic is wasteful if it costs this many times what it could."""
_FEW_LANES, _NOTABLE_SHARE = 0.75, 0.05
_SAVED_BY_FLOAT = 0.5
"""Of a line's other instructions. Mathematical functions are at least twice as long for doubles."""
_Saving: TypeAlias = tuple[Mapping[str, float], str]
"""The units of work that need not be spent, and the sentence that says why they are."""


@stored
class Waste(NamedTuple):
    waste: float
    """The share of the time that it costs."""
    sentence: str
    traffic: Traffic | None = None


def find_waste(counts: Counts, model: Model, find_rows: RowFinder) -> list[Waste]:
    """The costliest first."""
    work, shared = model.work, [traffic for traffic in counts.traffic.values() if traffic.space == "shared"]
    found = []
    for traffic in counts.traffic.values():
        if traffic.cost > _WORTH_SAYING * traffic.least:
            sentence = _banks(traffic, shared, find_rows) if traffic.space == "shared" else _sectors(traffic)
            found.append(Waste(model.share_saved(work.excess(CostSite(*traffic[:3]))), sentence, traffic))
    others = (
        *_idle_lanes(counts, model),
        *_collisions(counts, work),
        *_other_spaces(counts, work),
        *_doubles(work),
    )
    found += (Waste(model.share_saved(saving), sentence) for saving, sentence in others)
    return sorted(found, key=lambda finding: -finding.waste)


def _steps(request: Request) -> list[int]:
    """The bytes from each lane's address to the next's."""
    return [after - before for before, after in itertools.pairwise(request.addresses.values())]


def stride_of(request: Request) -> int | None:
    """The distance that most neighbours have."""
    steps = _steps(request)
    step, count = Counter(steps).most_common(1)[0] if steps else (0, 0)
    return abs(step) if 2 * count > len(steps) else None


def _sectors(traffic: Traffic) -> str:
    request, stride = traffic.worst, stride_of(traffic.worst)
    ordered = sorted(request.addresses.values())
    pieces = 1 + sum(after - before > request.width for before, after in itertools.pairwise(ordered))
    if pieces == 1 and ordered[0] % SECTOR:
        reason = f"a warp's addresses start {ordered[0] % SECTOR} bytes into a sector"
    elif pieces == 1:
        reason = "some warps' addresses do not fill their sectors, as when lanes share a value or are idle"
    elif stride and stride > request.width:
        reason = f"neighbouring threads are {stride} bytes apart"
    elif stride is not None:
        reason = f"a warp's addresses lie in {pieces} separate pieces"
    else:
        reason = "a warp's addresses are scattered"
    used = short(traffic.used_bytes / traffic.cost)
    return f"{where(traffic.line)} uses {used} of each {SECTOR} bytes it {traffic.kind}s: {reason}"


def _banks(traffic: Traffic, shared: list[Traffic], find_rows: RowFinder) -> str:
    request, stride = traffic.worst, stride_of(traffic.worst)
    unit, ways = max(request.width, WORD), traffic.cost / traffic.least
    banks = len({address // WORD % BANKS for address in request.addresses.values()})
    landing = "in the same bank" if banks == 1 else f"in only {banks} of the {BANKS} banks"
    if stride and stride > unit and not stride % (2 * unit):
        reason = f"neighbouring threads are {stride} bytes apart, which puts them {landing}"
        if stride >= 16 * WORD:
            reason += advise(traffic, stride, shared, find_rows)
    else:
        reason = "threads ask one bank for different words"
    amount = f"{short(ways)}-way bank conflicts{'' if ways.is_integer() else ' on average'}"
    return f"{where(traffic.line)} has {amount} when it {traffic.kind}s shared memory: {reason}"


def _part_of(work: Workload, lines: Iterable[int], share: float) -> dict[str, float]:
    """Of what the instructions of some lines ask."""
    saving = no_units()
    for line in lines:
        for unit, amount in work.spent[CostSite(line)].items():
            saving[unit] += share * amount
    return saving


def _collisions(counts: Counts, work: Workload) -> Iterator[_Saving]:
    for site in [site for site in work.spent if site.space.endswith(" atomic")]:
        space, line = site.space.split()[0], counts.lines[site.line]
        atomics, colliding = line[f"{space}_atomics"], line[f"{space}_atomic_collisions"]
        if colliding > _NOTABLE_SHARE * atomics:
            reason = f"{colliding / atomics:.0%} of them name the same address as another lane of their warp"
            yield work.excess(site), f"{where(site.line)} makes {many(atomics)} atomics on {space} memory: {reason}"


def _other_spaces(counts: Counts, work: Workload) -> Iterator[_Saving]:
    for space, what in (("local", "an array that is indexed at run time"), ("spills", "spilled registers")):
        if sites := [site for site in work.spent if site.space == space]:
            saving = no_units()
            for site in sites:
                for unit, amount in work.excess(site).items():
                    saving[unit] += amount
            busiest = sorted(sites, key=lambda site: -sum(work.spent[site].values()))[:3]
            requests, lines = many(saving["local_requests"]), where_all(site.line for site in busiest)
            yield saving, f"local memory gets {requests} requests for {what}, most of all at {lines}"
    for site in [site for site in work.spent if site.space == "const"]:
        line = counts.lines[site.line]
        if (places := line["constant_load_addresses"] / line["constant_load_requests"]) > _WORTH_SAYING:
            reason = "it serves a warp one address at a time"
            yield (
                work.excess(site),
                f"{where(site.line)} reads {short(places)} places of constant memory at once: {reason}",
            )


def _doubles(work: Workload) -> Iterator[_Saving]:
    widening, using = (
        [site.line for site, units in work.spent.items() if units.get(unit)] for unit in ("widenings", "fp64")
    )
    if widening and using:
        saving = {**_part_of(work, using, _SAVED_BY_FLOAT), "fp64": work.total()["fp64"]}
        reason = "a constant with no f, such as 0.5, is enough to cause that"
        yield saving, f"floats become doubles at {where_all(widening[:3])}: {reason}"


def _idle_lanes(counts: Counts, model: Model) -> Iterator[_Saving]:
    work, threads = model.work, model.demand.threads
    filled = threads / -(-threads // 32)
    total = sum(line["warp_instructions"] for line in counts.lines.values())
    if filled <= 32 * _FEW_LANES and total:
        sentence = f"blocks of {threads} leave {-threads % 32} lanes of a warp idle: use a multiple of 32 threads"
        idle = 1 - filled / 32
        yield {**_part_of(work, counts.lines, idle), "blocks": idle * model.blocks}, sentence

    def is_sparse(line: int) -> bool:
        count = counts.lines[line]
        return count["thread_instructions"] <= _FEW_LANES * filled * count["warp_instructions"]

    splitting = [line for line in sorted(counts.lines) if line and counts.lines[line]["divergent_branches"]]
    for sparse, group in itertools.groupby(sorted(counts.lines.keys() - {0}), is_sparse):
        lines = list(group)
        warps, lanes = (sum(counts.lines[n][f"{each}_instructions"] for n in lines) for each in ("warp", "thread"))
        if sparse and splitting and (idle := warps - lanes / filled) >= _NOTABLE_SHARE * total:
            cause = max((line for line in splitting if line <= lines[0]), default=splitting[0])
            subject = f"line {lines[0]} runs" if len(lines) == 1 else f"lines {lines[0]} to {lines[-1]} run"
            reason = f"the branch at line {cause} sends a warp's threads different ways"
            sentence = f"{subject} with {short(lanes / warps)} of 32 lanes active: {reason}"
            yield _part_of(work, lines, idle / warps), sentence
