"""From a counting kernel's table to counters by line, and to the work that they stand for."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpulab.backends.fault_report import box_bytes
from gpulab.launch_config import Bounds, PackedArguments
from gpulab.passes.count import table as cells
from gpulab.passes.count.price_run import MOST_IN_FLIGHT, Chain
from gpulab.passes.count.table import HISTOGRAM, Atomic, CopySite, CounterTable, Probe, StraightRun
from gpulab.passes.count.workspace import READ, READ_BY_SAMPLE, WRITTEN
from gpulab.tools.profile.counts import BANKS, SECTOR, WORD, Counts, Request, Traffic
from gpulab.tools.profile.footprint import Workspace
from gpulab.tools.profile.tiles import MappedArray, plain_runs
from gpulab.tools.profile.work import CostSite, Workload

_NUMBERS = np.arange(HISTOGRAM, dtype=np.int64)
_WIDEST, _LINE = 16, 128
_TAGS_A_CYCLE = 4
_UNKNOWN_MAP = "a tensor map that is not a gpulab.tensor_map in the kernel's parameters"
_SLICE = 16
"""The neighbouring sectors that one slice of L2 serves."""
_COUNTED_UNITS = {"wgmma_bytes": "wgmma_shared_bytes", "multiply_adds": "tensor_multiply_adds"}


class _Sums(NamedTuple):
    """Over the requests of one member of a probe."""

    requests: int
    cost: int
    need: int
    spread: int
    least: int


def read_counts(
    table: CounterTable,
    copies: NDArray[np.uint64],
    call: PackedArguments,
    workspace: Workspace,
    tensor_maps: Mapping[tuple[int, int], MappedArray] | None = None,
) -> tuple[Counts, Workload]:
    """`tensor_maps` are by a parameter's position and an offset in it."""
    reader = _Reader(table, copies, call)
    for run in table.runs:
        reader.read_run(run)
    for branch in table.branches:
        if splits := int(reader.sums[branch.cell]):
            reader.counts.add(branch.line, divergent_branches=splits)
    for probe in table.probes:
        reader.read_probe(probe)
    for site in table.bulk_copies:
        reader.read_copies(
            site, workspace, tensor_maps.get(site.tensor_map) if tensor_maps and site.tensor_map else None
        )
    if reader.counts.lines:
        reader.read_whole_launch(workspace)
    return reader.counts, reader.work


class _Reader:
    def __init__(self, table: CounterTable, copies: NDArray[np.uint64], call: PackedArguments) -> None:
        self.copies, self.call, self.sums = copies, call, copies.sum(0).astype(np.int64)
        self.counts, self.work = Counts(uncounted=dict(table.uncounted)), Workload(local_bytes=table.local_bytes)
        self.sectors: dict[bool, defaultdict[Bounds | None, Counter[CostSite]]] = {
            stores: defaultdict(Counter) for stores in (False, True)
        }
        """Those that each site asks of each array, for loads and for stores."""

    def read_run(self, run: StraightRun) -> None:
        lanes = self.sums[run.cell :][:HISTOGRAM]
        if not (warps := int(lanes.sum())):
            return
        threads, loads = int(lanes @ _NUMBERS), sum(price.waits for price in run.prices)
        for line, price in zip(run.lines, run.prices, strict=True):
            self.counts.add(line, warp_instructions=warps, thread_instructions=threads)
            if price.pipe:
                self.counts.lines[line][f"{price.pipe}_instructions"] += warps
            self.work.runs[line].append(warps)
            units = self.work.spent[CostSite(line)]
            for unit, amount in price.units.items():
                units[unit] += amount * warps
                if counter := _COUNTED_UNITS.get(unit):
                    self.counts.lines[line][counter] += round(amount * warps)
            units["cycles"] += run.chain.cycles * warps / len(run.lines)
            if price.waits:
                units["waits"] += run.chain.waits * warps / loads
        for line in run.barriers:
            self.counts.add(line, barriers=warps)
            self.work.spent[CostSite(line)]["barriers"] += warps

    def read_probe(self, probe: Probe) -> None:
        costs, needs, spreads = (
            self.sums[probe.cell + at :][:HISTOGRAM] for at in (cells.COSTS, cells.NEEDS, cells.SPREADS)
        )
        if not (requests := int(costs.sum())):
            return
        least = -(-_NUMBERS * probe.width // SECTOR) if probe.space == "global" else _NUMBERS
        if probe.space == "local":
            least = -(-_NUMBERS * WORD // SECTOR)
        cost, need, spread = (int(each @ _NUMBERS) for each in (costs, needs, spreads))
        sums = _Sums(requests, cost, need, spread, int(needs @ least))
        recorded = _worst_request(probe, self.copies)
        joined = _joined(probe, recorded, sums) if probe.space == "shared" and not probe.atomic else None
        turns = _turns_in_l1(recorded, sums) if probe.space == "global" and not probe.atomic else 0
        for line, distance in probe.members:
            worst, array = _moved(recorded, distance, probe.space, self.call)
            site = CostSite(line, f"{probe.space} atomic" if probe.atomic else probe.space, probe.stores)
            if probe.atomic:
                self._atomic(site, probe, sums, array)
            elif probe.space in ("local", "const"):
                (self._local if probe.space == "local" else self._constant)(site, probe, sums)
            else:
                amounts = sums.cost, sums.least, sums.need * probe.width
                self.counts.add_traffic(Traffic(*site, requests, *amounts, worst))
                if joined:
                    self.work.add(site, "wavefronts", *joined)
                else:
                    self._global(site, sums, turns, array)

    def read_copies(self, copy: CopySite, workspace: Workspace, mapped: MappedArray | None) -> None:
        if not (count := int(self.sums[copy.cell])):
            return
        self.counts.add(copy.line, bulk_copies=count)
        if copy.is_tensor and not mapped:
            unknown = self.counts.uncounted
            unknown[_UNKNOWN_MAP] = unknown.get(_UNKNOWN_MAP, set()) | {copy.line}
            return
        moved = count * box_bytes(mapped.layout) if mapped else int(self.sums[copy.cell + 1])
        if copy.global_side is None:
            self.counts.add(copy.line, bulk_cluster_bytes=moved)
            return
        site, logged = CostSite(copy.line, "bulk", not copy.global_side), workspace.logged(copy.cell)
        if site.stores:
            self.counts.add(copy.line, bulk_store_bytes=moved)
            self.work.add(site, "store_sectors", moved / SECTOR)
            self.work.add(site, "store_lines", moved / _LINE)
        else:
            self.counts.add(copy.line, bulk_load_bytes=moved)
            self.work.add(site, "bulk_lines", moved / _LINE)
        if not (moved and logged.size):
            return
        first = mapped.address if mapped else int(plain_runs(logged)[0][0])
        for stores in (False, True) if copy.reduces else (site.stores,):
            self.sectors[stores][_array_at(first, self.call)][site] += -(-moved // SECTOR)
            for runs in mapped.rows(logged) if mapped else [plain_runs(logged)]:
                workspace.mark(WRITTEN if stores else READ, *runs)

    def _global(self, site: CostSite, sums: _Sums, turns: float, array: Bounds | None) -> None:
        fewest = max(sums.requests, sums.least * SECTOR / _LINE)
        self.work.add(site, "requests", sums.requests)
        self.work.add(site, "l1_turns", max(turns, fewest), fewest)
        self.work.add(site, "store_sectors" if site.stores else "load_sectors", sums.cost, sums.least)
        self.work.add(site, "store_lines" if site.stores else "load_lines", sums.spread, min(fewest, sums.spread))
        self.sectors[site.stores][array][site] += sums.cost

    def _local(self, site: CostSite, probe: Probe, sums: _Sums) -> None:
        kind, words = "store" if site.stores else "load", -(-probe.width // WORD)
        sectors = sums.cost * words
        self.counts.add(site.line, **{f"local_{kind}_requests": sums.requests, f"local_{kind}_sectors": sectors})
        self.work.add(site, "local_requests", sums.requests, 0)
        self.work.add(site, f"local_{kind}_sectors", sectors, 0)
        self.work.add(site, f"local_{kind}_lines", sums.spread * words, 0)

    def _constant(self, site: CostSite, _: Probe, sums: _Sums) -> None:
        self.counts.add(site.line, constant_load_requests=sums.requests, constant_load_addresses=sums.cost)
        self.work.add(site, "constant_replays", sums.cost - sums.requests, 0)

    def _atomic(self, site: CostSite, probe: Probe, sums: _Sums, array: Bounds | None) -> None:
        amounts = {
            "atomic_requests": sums.requests,
            "atomics": sums.spread,
            "atomic_collisions": sums.spread - sums.need,
        }
        self.counts.add(site.line, **{f"{probe.space}_{name}": amount for name, amount in amounts.items()})
        if probe.space == "shared":
            self.work.add(
                site, "swap_turns" if probe.atomic is Atomic.LOOP else "atomic_wavefronts", sums.cost, sums.requests
            )
            return
        self.work.add(site, "atomic_turns", sums.cost, sums.cost * sums.need / sums.spread)
        if probe.atomic is Atomic.FLOAT:
            self.work.add(site, "float_turns", sums.cost)
        for stores in (False, True):
            self.sectors[stores][array][site] += sums.cost

    def read_whole_launch(self, workspace: Workspace) -> None:
        instructions, cycles, waits = map(int, self.copies[:, cells.BUSIEST_THREAD :][:, :3].max(0))
        self.work.busiest_thread, self.work.busiest_instructions = Chain(waits / MOST_IN_FLIGHT, cycles), instructions
        _, cycles, waits = map(int, self.sums[cells.FIRST_THREADS :][:3])
        self.work.first_threads = Chain(waits / MOST_IN_FLIGHT, cycles)
        read, written = (SECTOR * workspace.total(plane) for plane in (READ, WRITTEN))
        self.counts.add(
            min(self.counts.lines.keys() - {0}, default=0),
            distinct_bytes_read=read,
            distinct_bytes_written=written,
            busiest_thread_instructions=instructions,
        )
        self._share_out("dram_reads", workspace, READ, workspace.total_in_pairs(READ))
        self._share_out("dram_writes", workspace, WRITTEN, workspace.total(WRITTEN))
        # An SM's L1 cache must fetch each sector that its blocks read, once at least.
        asked, by_sample = self.work.total()["load_sectors"], workspace.total(READ_BY_SAMPLE)
        self._share_out("l2_reads", workspace, READ_BY_SAMPLE, min(by_sample / workspace.sample_share, asked))
        every_turn, in_sector, in_slice = (
            self.work.total()["atomic_turns"],
            workspace.hottest(1),
            workspace.hottest(_SLICE),
        )
        for site, units in list(self.work.spent.items()):
            if missing := units.get("l2_reads"):
                lines = missing * units["load_lines"] / (units["load_sectors"] or math.inf)
                self.work.add(site, "l2_lines", lines, min(lines, self.work.least[site]["l2_reads"] * SECTOR / _LINE))
            if site.space == "global" and not site.stores:
                self._classify_waits(site)
            if share := units.get("atomic_turns", 0) / (every_turn or 1):
                # Warps still take turns when no two of a warp's own lanes collide.
                kept = self.work.least[site]["atomic_turns"] / units["atomic_turns"]
                turns, floats = in_slice * share, in_sector * units["float_turns"] / every_turn
                self.work.add(site, "hottest_turns", turns, turns * kept)
                self.work.add(site, "hottest_floats", floats, floats * kept)

    def _classify_waits(self, site: CostSite) -> None:
        """A warp that waits for several loads at once waits as long as the slowest takes."""
        units, waits = self.work.spent[site], self.work.spent[CostSite(site.line)]["waits"]
        in_dram, beyond_l1 = (
            min(units["requests"] * min(units[unit] / units["load_sectors"], 1), waits)
            for unit in ("dram_reads", "l2_reads")
        )
        self.work.add(site, "dram_waits", in_dram)
        self.work.add(site, "l2_waits", max(beyond_l1 - in_dram, 0))

    def _share_out(self, unit: str, workspace: Workspace, plane: int, total: float) -> None:
        """Each array's distinct sectors go to the lines that use it, as they ask for sectors."""
        asking = self.sectors[plane == WRITTEN]
        shares = {array: workspace.within(plane, array.address, array.size) if array else 0 for array in asking}
        shares[None] = max(workspace.total(plane) - sum(shares.values()), 0)
        whole = sum(shares[array] for array in asking)
        by_site: defaultdict[CostSite, float] = defaultdict(float)
        for array, sites in asking.items() if whole else ():
            for site, sectors in sites.items():
                by_site[site] += total * shares[array] / whole * sectors / sites.total()
        for site, amount in by_site.items():
            least = self.work.least[site].get("store_sectors" if site.stores else "load_sectors", amount)
            self.work.add(site, unit, amount, min(amount, least))


def _turns_in_l1(worst: Request, sums: _Sums) -> float:
    """L1 looks up four lines in a cycle, and has the banks of shared memory. The worst request shows which matters."""
    lines = len({address // _LINE for address in worst.addresses.values()})
    turns = max(max(worst.wavefronts().values()) + 1, lines / _TAGS_A_CYCLE)
    return sums.spread * min(turns / lines, 1)


def _joined(probe: Probe, worst: Request, sums: _Sums) -> tuple[float, float]:
    """Each member's wavefronts, and the fewest possible, after ptxas has joined neighbours into wider accesses."""
    costs = list(_joined_requests(worst, {distance for _, distance in probe.members}))
    if len(costs) == len(probe.members):
        return sums.cost, sums.least
    cost, least = (sum(each) / len(probe.members) for each in zip(*costs, strict=True))
    return sums.cost * cost / worst.cost, min(sums.requests * least, sums.cost * cost / worst.cost)


def _joined_requests(worst: Request, distances: set[int]) -> Iterator[tuple[int, int]]:
    known: dict[int, tuple[int, int]] = {}
    while distances:
        first, width = min(distances), _WIDEST
        while width > worst.width and (
            any((address + first) % width for address in worst.addresses.values())
            or not distances.issuperset(range(first, first + width, worst.width))
        ):
            width //= 2
        distances -= set(range(first, first + width, worst.width))
        if width not in known:
            addresses = {lane: address + first for lane, address in worst.addresses.items()}
            wide = worst._replace(addresses=addresses, width=width, pairs=worst.pairs or width > max(worst.width, WORD))
            passes = len({lane // min(wide.pass_lanes, BANKS) for lane in addresses})
            known[width] = max(wide.wavefronts().values()) + 1, passes
        yield known[width]


def _worst_request(probe: Probe, copies: NDArray[np.uint64]) -> Request:
    own = copies[copies[:, probe.cell + cells.WORST].argmax(), probe.cell :][: cells.PROBE].tolist()
    key, halves = own[cells.WORST], zip(own[cells.LOW : cells.HIGH], own[cells.HIGH :], strict=True)
    addresses = {
        lane: (high & 0xFFFFFFFF) << 32 | low & 0xFFFFFFFF
        for lane, (low, high) in enumerate(halves)
        if low >> 32 == key
    }
    block, warp = divmod(~key & (1 << cells.RANK_BITS) - 1, 32)
    return Request(addresses, probe.width, probe.pairs, key >> cells.RANK_BITS, block, warp, None)


def _moved(recorded: Request, distance: int, space: str, call: PackedArguments) -> tuple[Request, Bounds | None]:
    """The request of a probe's member, and the array that it is in."""
    modulus = 1 << (64 if space == "global" else 32)
    addresses = {lane: (address + distance) % modulus for lane, address in recorded.addresses.items()}
    array = _array_at(min(addresses.values()), call) if space == "global" else None
    return recorded._replace(addresses=addresses, array=array.name if array else None), array


def _array_at(address: int, call: PackedArguments) -> Bounds | None:
    return next((each for each in reversed(call.arrays) if each.address <= address < each.address + each.size), None)
