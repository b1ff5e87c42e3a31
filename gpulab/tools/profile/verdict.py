"""The sentence that opens a profile: which resource is the limit, at which lines, and what to do about it."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from gpulab.display.quantities import counted, duration, size
from gpulab.stored import stored
from gpulab.tools.profile.counts import SECTOR
from gpulab.tools.profile.limits import Bound, Model, priced
from gpulab.tools.profile.wording import many, short, where, where_all

NAMES = {
    "dram": "DRAM",
    "cache": "the caches",
    "shared": "shared memory",
    "local": "local memory",
    "atomics": "atomics",
    "fp32": "fp32 arithmetic",
    "fp64": "fp64 arithmetic",
    "tensor": "the tensor cores",
    "special": "the special function units",
    "issue": "instruction issue",
    "parallelism": "parallelism",
}
_EXPLAINS, _LAUNCH = 0.4, 3e-6
"""A bound explains a time if it is this share of what is left after the seconds that any launch takes."""
_MAIN_LINES, _ALL_LINES, _MOST_LINES = 0.75, 0.95, 3
_WASTEFUL, _CLOSE = 1.5, 0.7
_SCATTERED = 2
"""A warp that spans two rows of a 16 x 16 block takes L1 somewhat longer, and is not scattered."""
_FEW_LANES, _LARGE_BLOCK = 20, 512
_SHORT_THREAD, _FEW_WAITS = 100, 2
"""With fewer instructions and no more waits for memory, a thread has no work to share out."""
_LINE = 128


@stored
class Verdict(NamedTuple):
    sentence: str
    is_explained: bool
    measured: float | None
    device: str
    source: str
    facts: tuple[tuple[str, str], ...]


def judge(model: Model, measured: float | None, lanes: float) -> Verdict:
    """`lanes` is how many are active in a warp, on average."""
    limit, explainer = model.bounds[0], _Explainer(model, lanes)
    least, name = limit.seconds(model.total), NAMES[limit.resource]
    sentence = f"Limited by {name}: {explainer.explain(limit)}"
    if not (is_explained := measured is None or least >= _EXPLAINS * (measured - _LAUNCH)):
        assert measured
        sentence = (
            f"No limit explains the time of {duration(measured)}; profile(..., hardware=True) shows what the warps "
            f"wait for. The nearest is {name}, at {least / measured:.0%} of it: {explainer.explain(limit)}"
        )
    elif measured and least < _EXPLAINS * measured and measured < 2 * _LAUNCH:
        sentence = f"Most of its {duration(measured)} is what any launch takes. Beyond that, it is l{sentence[1:]}"
    if limit.resource == "parallelism" and not model.fills and (then := model.when_full[0]).resource != "parallelism":
        sentence += f" With the GPU full, it would be limited by {NAMES[then.resource]}: {explainer.explain(then)}"
    return Verdict(sentence, is_explained, measured, model.rates.device, model.rates.source, _facts(model))


def _facts(model: Model) -> tuple[tuple[str, str], ...]:
    total, sms = model.total, model.rates.multiprocessors
    waves = model.blocks / (model.resident * sms)
    extent = f"{short(waves)} waves" if waves > 1 else f"{waves:.0%} of one wave"
    extent = extent if waves >= 0.01 else "under 1% of one wave"
    launch = f"{counted(model.blocks, 'block')}, with room for {model.resident} on each of {sms} SMs: {extent}"
    rows = [("Launch", launch), ("Busiest thread", counted(model.work.busiest_instructions, "instruction"))]
    if total["dram_reads"] or total["dram_writes"]:
        read, written = (size(SECTOR * total[unit]) for unit in ("dram_reads", "dram_writes"))
        rows.insert(1, ("DRAM traffic", f"at least {read} read, and {written} written"))
    return tuple(rows)


class _Explainer:
    def __init__(self, model: Model, lanes: float) -> None:
        self.model, self.total, self.lanes = model, model.total, lanes

    def explain(self, bound: Bound) -> str:
        """What the launch does, and the remedy."""
        explain = {
            "dram": self._dram,
            "cache": self._cache,
            "shared": self._shared,
            "local": self._local,
            "atomics": self._atomics,
            "parallelism": self._parallelism,
        }.get(bound.resource, self._arithmetic)
        return explain(bound)

    def _at(self, prices: Mapping[str, float]) -> str:
        """The few lines that make most of a bound."""
        by_line: defaultdict[int, float] = defaultdict(float)
        for site, units in self.model.work.spent.items():
            by_line[site.line] += priced(units, prices)
        lines, whole, share = [], sum(by_line.values()), 0.0
        for line in sorted(by_line, key=lambda line: -by_line[line])[:_MOST_LINES]:
            if share < _MAIN_LINES * whole:
                lines.append(line)
                share += by_line[line]
        if not lines:
            return "in all"
        extent = "at" if share > _ALL_LINES * whole else "mostly at" if 2 * share > whole else "most of all at"
        return f"{extent.removesuffix('at')}in {where(0)}" if lines == [0] else f"{extent} {where_all(lines)}"

    def _dram(self, bound: Bound) -> str:
        moved = size(SECTOR * (self.total["dram_reads"] + self.total["dram_writes"]))
        fact = f"it moves {moved}, {self._at(bound.prices)}"
        if (waste := self.model.waste({"dram_reads": 1, "dram_writes": 1})) >= _WASTEFUL:
            return (
                f"{fact}, which is {short(waste)} times what it uses. Split a struct into arrays, or sort the indices."
            )
        if self.model.fills and self.model.limits["parallelism"] > _CLOSE * self.model.limits["dram"]:
            return (
                f"{fact}. Loading 16 bytes in each thread will bring it nearer that bound. Beyond it, move fewer bytes."
            )
        return f"{fact}. Only fewer bytes will make it much faster: use smaller types, or join it with the next kernel."

    def _cache(self, bound: Bound) -> str:
        at, total = self._at(bound.prices), self.total
        coalesce = "Have neighbouring threads touch neighbouring addresses, through a tile in shared memory if need be."
        if bound.cause == "constant":
            return (
                f"the lanes of a warp read different places of constant memory, {at}, and it serves one at a time. "
                "Keep that table in shared or global memory."
            )
        if bound.cause == "bulk copies":
            return (
                f"bulk copies bring {size(_LINE * total['bulk_lines'])} from L2, {at}. "
                "Give each block a larger tile, so that it does more with each byte."
            )
        if bound.cause == "l1":
            if (waste := self.model.waste(bound.prices)) >= _SCATTERED:
                return f"scattered requests take L1 {short(waste)} times as long as they need, {at}. {coalesce}"
            return (
                f"L1 serves {many(total['requests'])} requests, {at}, and most are for data that it has served before. "
                "Give each thread several outputs, so that it reuses values in registers."
            )
        moved = size(SECTOR * total["store_sectors" if "store_sectors" in bound.prices else "l2_reads"])
        if self.model.waste(bound.prices) >= _WASTEFUL:
            return f"scattered requests move {moved} through L2, {at}. {coalesce}"
        return f"{moved} passes through L2, {at}. Give each block a larger tile, or join it with the next kernel."

    def _shared(self, bound: Bound) -> str:
        at, total = self._at(bound.prices), self.total
        if total["wgmma_bytes"] > _LINE * (total["shuffles"] + total["wavefronts"]):
            return f"wgmma reads {size(total['wgmma_bytes'])} from it, {at}. Use a larger n, or keep A in registers."
        if total["shuffles"] > total["wavefronts"]:
            return (
                f"{many(total['shuffles'])} shuffles pass through it, {at}. Have each thread combine more values first."
            )
        fact = f"it takes {many(total['wavefronts'])} wavefronts, {at}"
        if (waste := self.model.waste(bound.prices)) >= _WASTEFUL:
            return (
                f"{fact}, since bank conflicts multiply them by {short(waste)}. Pad the array, or change its indexing."
            )
        return f"{fact}. Give each thread several outputs, so that it reuses values in registers."

    def _local(self, bound: Bound) -> str:
        at = self._at(bound.prices)
        if 2 * self.total["spills"] > self.total["local_requests"]:
            return f"registers are saved there, {at}. Allow more registers, keep fewer values, or do not recurse."
        return (
            f"an array is indexed at run time, {at}, so it cannot stay in registers. "
            "Unroll until every index is a constant, or give each thread a column of shared memory."
        )

    def _atomics(self, bound: Bound) -> str:
        at, total = self._at(bound.prices), self.total
        fewer = "Each block has combined its values already, so launch fewer blocks, with a grid-stride loop."
        if bound.cause == "one address":
            updates = many(sum(total[unit] for unit in bound.prices))
            combine = (
                "Combine each block's values first, with shuffles or in shared memory, and send one atomic for them."
            )
            return (
                f"{updates} turns at a few places go one at a time, {at}. {fewer if self._is_combined() else combine}"
            )
        if bound.cause == "global atomics":
            remedy = fewer if self._is_combined() else "Combine values in shared memory first."
            return f"L2 performs {many(total['atomic_turns'])} of them, {at}. {remedy}"
        why = (
            "Atomics on floats or 64 bits are loops there. " if total["swap_turns"] > total["atomic_wavefronts"] else ""
        )
        turns = many(total["swap_turns"] + total["atomic_wavefronts"])
        return f"they take {turns} turns in shared memory, {at}. {why}Combine each warp's values with shuffles first."

    def _is_combined(self) -> bool:
        """Whether each block visits each sector of the result about once, after its threads have met."""
        spent, total = self.model.work.spent, self.total
        sectors = sum(units.get("dram_writes", 0) for site, units in spent.items() if site.space == "global atomic")
        has_met = total["barriers"] or total["shuffles"]
        return bool(has_met) and 0.5 * sectors <= total["atomic_turns"] / self.model.blocks <= _WASTEFUL * sectors

    def _arithmetic(self, bound: Bound) -> str:
        at, resource = self._at(bound.prices), bound.resource
        if resource == "tensor":
            products = sum(amount for unit, amount in self.total.items() if unit.startswith("tensor."))
            hopper = self.total["warp_mma"] and self.model.rates.multiprocessor.arch == "sm_90"
            remedy = "Use a narrower type, or wgmma." if hopper else "Only a narrower type is faster."
            return f"they do {many(products)} multiply-adds, {at}. {remedy}"
        kind = (
            "instructions"
            if resource == "issue"
            else "of their instructions"
            if resource == "special"
            else f"{resource} instructions"
        )
        if bound.cause == "multiplier":
            return f"integer products fill the multiplier, {at}. Use fewer; 64 bits and divisions take several each."
        fact = f"warps run about {many(self.total[resource])} {kind}, {at}"
        if self.lanes < _FEW_LANES:
            return f"{fact}, with {short(self.lanes)} of 32 lanes active. Give the lanes of a warp the same work."
        return (
            f"{fact}. "
            + {
                "fp32": "Only fewer operations, a narrower type or the tensor cores will make it much faster.",
                "fp64": "If float is enough, write 0.5f for 0.5, and call expf for exp.",
                "special": "Reuse the results of divisions, roots, sines and conversions, or use a recurrence.",
                "issue": "Only fewer will help, and kernel.inspect() shows what each line has become.",
            }[resource]
        )

    def _parallelism(self, bound: Bound) -> str:
        model, demand = self.model, self.model.demand
        sms, multiprocessor = model.rates.multiprocessors, model.rates.multiprocessor
        at = self._at({"waits": model.wait, "cycles": 1 / model.rates.clock})
        typical = self.total["cycles"] + self.total["waits"] * model.wait * model.rates.clock
        is_uneven = bound.fixed * model.rates.clock > 2 * typical / (model.blocks * demand.warps)
        is_short = model.work.busiest_instructions < _SHORT_THREAD and model.work.busiest_thread.waits <= _FEW_WAITS
        if bound.cause == "busiest thread" and is_uneven and not is_short:
            busiest = counted(model.work.busiest_instructions, "instruction")
            return f"one thread runs {busiest}, long after most have ended. Share its work among a warp or a block."
        if bound.cause == "block starts":
            remedy = "Use larger blocks, or give" if demand.threads <= _LARGE_BLOCK else "Launch fewer, and give"
            return (
                f"starting {counted(model.blocks, 'block')} of {counted(demand.threads, 'thread')} takes longer than "
                f"the work. {remedy} each thread more elements."
            )
        if not model.fills:
            wanted = (
                f"Its threads are short already, and it takes a larger input to fill {model.resident * sms:,} blocks."
                if is_short
                else f"Spread the work over {model.resident * sms:,} blocks or more."
            )
            if model.blocks < sms:
                idle = f"{'leaves' if model.blocks == 1 else 'leave'} {sms - model.blocks} of {sms} SMs idle"
                return (
                    f"{counted(model.blocks, 'block')} {idle}, with too few warps to cover the latency {at}. {wanted}"
                )
            return f"{model.blocks:,} blocks give an SM too few warps to cover the latency {at}. {wanted}"
        first = model.work.first_threads.cycles / model.blocks
        if bound.cause == "first thread" and first > 3 * self.total["cycles"] / (model.blocks * demand.warps):
            return (
                f"the rest of each block waits while its first warp works, {at}. Share that work among all its threads."
            )
        warps = model.resident * demand.warps
        if 2 * warps <= multiprocessor.warps:
            room = multiprocessor.limits(demand)
            cause = min(room, key=room.__getitem__)
            remedy = {"blocks": "Use larger blocks.", "registers": "Use fewer registers."}.get(
                cause, f"Use less {cause}."
            )
            reason = "the limit on blocks" if cause == "blocks" else cause
            held = f"an SM holds {counted(warps, 'warp')}"
            return f"because of {reason}, {held}, too few to cover the latency {at}. {remedy}"
        return (
            f"each warp waits for one result at a time, {at}. "
            "Give each thread several independent elements, and load them all before using any, as a float4 does."
        )
