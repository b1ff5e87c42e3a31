"""What `launch.profile` returns."""

from collections.abc import Sequence
from numbers import Integral

from gpulab.display import warps
from gpulab.display.code import excerpt
from gpulab.display.heat_map import HeatCell, HeatMap, HeatRow
from gpulab.display.quantities import counted
from gpulab.display.report import Folded, Note, Part, Problem, Report, Reported
from gpulab.errors import UnknownNameError, list_choices
from gpulab.stored import stored
from gpulab.text import Listing
from gpulab.tools.profile.advice import find_waste, short, stride_of, where
from gpulab.tools.profile.counts import COUNTERS, Counts, Traffic
from gpulab.tools.profile.padding import RowFinder

_MOST_FINDINGS, _OPEN_PICTURES, _MOST_PICTURES = 8, 4, 24
_COLUMNS = {
    "Executed": "Instructions that warps executed for this line",
    "Lanes": "How many of a warp's 32 lanes were active, on average",
    "Sectors/request": "The 32-byte pieces of global memory that one warp's access touches, on average",
    "Bank conflicts": "How many times longer the accesses to shared memory take than they would with no conflict",
}


@stored
class _Counters(dict[str, int]):
    def __missing__(self, name: str) -> int:
        raise UnknownNameError(f"There is no counter {name!r}. {list_choices(str(name), self)}")


@stored
class Lines(dict[int, dict[str, int]]):
    """The counters of each line that ran. Those of any other line are 0."""

    def __missing__(self, line: object) -> dict[str, int]:
        if not isinstance(line, Integral):
            raise UnknownNameError(f"Give the line first, as in lines[9][{line!r}].")
        return _Counters(dict.fromkeys(COUNTERS, 0))


@stored
class Profile(Reported):
    """`totals[counter]`, `lines[line][counter]`, and `findings` as sentences, worst first.

    Line 0 stands for code that belongs to no line of the source, such as a header's or a linked function.
    """

    def __init__(
        self,
        name: str,
        listing: Listing,
        threads: int,
        counts: Counts,
        notes: Sequence[str],
        backend: str,
        place: str,
        find_rows: RowFinder = dict,
    ) -> None:
        self.backend = backend
        self.lines = Lines({n: _Counters({c: counts.lines[n][c] for c in COUNTERS}) for n in sorted(counts.lines)})
        self.totals = _Counters({name: sum(line[name] for line in self.lines.values()) for name in COUNTERS})
        self._found = find_waste(counts, threads, find_rows)
        self.findings = tuple(finding.sentence for finding in self._found)
        self._name, self._listing, self._counts, self._notes, self._place = name, listing, counts, notes, place

    def _report(self) -> Report:
        parts: list[Part] = [Problem(str(n), text) for n, text in enumerate(self.findings[:_MOST_FINDINGS], 1)]
        if len(self.findings) > _MOST_FINDINGS:
            parts.append(Note(f".findings holds {len(self.findings) - _MOST_FINDINGS} more."))
        if not self.findings:
            parts.append(Note("No line wastes much: not sectors, not shared memory's banks, and not lanes."))
        if self.lines:
            parts.append(HeatMap(_COLUMNS, self._rows(), self._listing.language))
        blamed = [finding.traffic for finding in self._found if finding.traffic]
        others = sorted((t for t in self._counts.traffic.values() if t not in blamed), key=lambda t: t[:3])
        pictures = [_picture(traffic, traffic in blamed) for traffic in [*blamed, *others][:_MOST_PICTURES]]
        parts += pictures[:_OPEN_PICTURES]
        if rest := pictures[_OPEN_PICTURES:]:
            parts.append(Folded(f"{len(rest)} more", rest))
        for opcode, lines in self._counts.uncounted.items():
            if ran := sorted(lines & self.lines.keys()):
                parts.append(Note(f"The memory traffic of {opcode} is not counted ({', '.join(map(where, ran[:6]))})."))
        summary = f"{counted(self.totals['warp_instructions'], 'warp instruction')} of PTX, counted on {self._place}"
        return Report(self._name, summary, [*parts, *map(Note, self._notes)])

    def _rows(self) -> list[HeatRow | None]:
        text = self._listing.text.split("\n")
        rows = [HeatRow(n, text[n - 1], self._cells(n)) if n else None for n in excerpt(text, self.lines)]
        return [*rows, HeatRow(None, "// in other files", self._cells(0))] if 0 in self.lines else rows

    def _cells(self, line: int) -> list[HeatCell]:
        if not (executed := self.lines[line]["warp_instructions"]):
            return [HeatCell()] * len(_COLUMNS)
        lanes = self.lines[line]["thread_instructions"] / executed
        most = max(counts["warp_instructions"] for counts in self.lines.values())
        cells = [HeatCell(f"{executed:,}", executed / most, is_bad=False), HeatCell(short(lanes), 1 - lanes / 32)]
        for space in ("global", "shared"):
            both = [t for stores in (False, True) if (t := self._counts.traffic.get((line, space, stores)))]
            told = [traffic for traffic in both if space == "global" or traffic.excess]
            text = ", ".join(f"{traffic.kind} {_rate(traffic)}" for traffic in told) or ("none" if both else "")
            cells.append(HeatCell(text, max((traffic.excess / traffic.cost for traffic in both), default=0)))
        return cells


def _rate(traffic: Traffic) -> str:
    if traffic.space == "global":
        return short(traffic.cost / traffic.requests)
    return f"{short(traffic.cost / traffic.least)}-way"


def _picture(traffic: Traffic, is_bad: bool) -> warps.Drawing:
    request = traffic.worst
    array = f" {'to' if traffic.stores else 'from'} {request.array}" if request.array else ""
    title = f"{where(traffic.line).capitalize()}, {traffic.space} {traffic.kind}{array}"
    whose = f"warp {request.warp} of block {request.block}"
    if (apart := stride_of(request)) and apart != request.width:
        whose += f", lanes {apart} bytes apart"
    if traffic.space == "global":
        return warps.sectors(title, whose, request.addresses, request.width, is_bad)
    served, size = request.wavefronts(), request.pass_lanes
    first = {min(row for other, row in served.items() if other // size == lane // size) for lane in served}
    return warps.banks(title, whose, request.addresses, request.width, served, set(served.values()) - first)
