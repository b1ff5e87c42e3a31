"""Choose the probes for a function's accesses to memory. Those that always cost the same share one."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterator

from gpulab.passes.count import requests, workspace
from gpulab.passes.count.log_copies import count_copy
from gpulab.passes.count.snippets import ADDRESS, CHOICE, PIECE, TAKES, take_guard
from gpulab.passes.count.table import PROBE, Atomic, CopySite, CounterTable, Probe
from gpulab.passes.survey import Survey
from gpulab.ptx.analysis.cfg import reached_from
from gpulab.ptx.analysis.copies import BulkCopy
from gpulab.ptx.analysis.descriptors import MapFinder
from gpulab.ptx.analysis.effects import Access, accesses_of, effects_of, fragment_shape, read_by, written_by
from gpulab.ptx.analysis.scopes import Body
from gpulab.ptx.analysis.wgmma import is_product, shared_matrices
from gpulab.ptx.operands import constant, instruction_from, split_sum
from gpulab.ptx.tree import Expression, Instruction, Statement, names_in

_COUNTED = frozenset({"ld", "ldu", "st", "ldmatrix", "stmatrix", "cp", "atom", "red", "wmma"})
_SECTOR, _WIDEST = 32, 16
_BY_LANE = ("%tid", "%laneid", "%lanemask_lt", "%lanemask_le", "%lanemask_eq", "%lanemask_ge", "%lanemask_gt")


class AccessProber:
    def __init__(self, survey: Survey, body: Body, table: CounterTable) -> None:
        self.survey, self.body, self.table = survey, body, table
        self.writes: Counter[str | None] = Counter()
        self.probes: dict[object, tuple[int, list[Probe]]] = {}
        """Those of the present run, each with the offset that it records."""
        self.put_off: list[Statement] = []

    def start_run(self) -> list[Statement]:
        """The code to put ahead of it."""
        self.probes.clear()
        marks, self.put_off = self.put_off, []
        return marks

    def follow(self, instruction: Instruction) -> None:
        self.writes.update(written_by(instruction))

    def count(self, instruction: Instruction, is_sunk: bool) -> Iterator[Statement]:
        """The code to put ahead of an instruction. A sunk load only touches its sectors in the next run."""
        if (accesses := accesses_of(instruction, self.body.outermost.find)) == []:
            return
        if copy := BulkCopy.read(instruction):
            yield from self._bulk_copy(copy)
            return
        if "mbarrier" in (instruction.opcode, *instruction.modifiers):
            return
        if is_product(instruction) and shared_matrices(instruction):  # Its price has its traffic.
            return
        access = (
            accesses[-1 if instruction.opcode == "cp" else 0] if accesses and instruction.opcode in _COUNTED else None
        )
        place = split_sum(instruction.operands[access.operand]) if access else None
        if access and place and instruction.opcode == "wmma":
            yield from self._fragment(instruction, access, *place)
            return
        if access and not (access.width or access.extent):  # A cp.async that only fills with zeros.
            return
        if not (accesses and access and place) or "bulk" in instruction.modifiers:
            self.table.uncounted.setdefault(instruction.opcode, set()).add(instruction.line)
            return
        # Of a cp.async, only the load is a request. It has the width of the copy's destination.
        yield from self._request(instruction, access._replace(width=accesses[0].width), *place, is_sunk)

    @functools.cached_property
    def _maps(self) -> MapFinder:
        return MapFinder(self.body.function)

    def _bulk_copy(self, copy: BulkCopy) -> Iterator[Statement]:
        instruction, side = copy.instruction, copy.global_side
        tensor_map = self._maps.origin(copy) if copy.is_tensor else None
        place = split_sum(instruction.operands[side]) if side is not None and not copy.is_tensor else None
        base, offset = place or (None, 0)
        reduces = "reduce" in instruction.modifiers
        site = CopySite(self.table.reserve(2), instruction.line, side, reduces, copy.is_tensor, tensor_map)
        self.table.bulk_copies.append(site)
        yield instruction_from("mov.u64", ADDRESS, base or 0)
        yield instruction_from("add.s64", ADDRESS, ADDRESS, offset)
        yield take_guard(instruction)
        yield count_copy(copy, site.cell, is_logged=bool(tensor_map or place))

    def _fragment(self, instruction: Instruction, access: Access, base: str | None, offset: int) -> Iterator[Statement]:
        """As `ldmatrix` would read it: each lane takes 16 bytes, and its neighbours take those of the next rows."""
        rows, length, bits = fragment_shape(instruction)
        width = min(length * bits // 8, _WIDEST)
        pieces, register = rows * length * bits // 8 // width, self.body.outermost.find(base or "")
        variable = None if register and register.space == "reg" else self.survey.variables.get(base or "")
        is_narrow = not variable and register is not None and register.size == 4
        stride = instruction.operands[2] if len(instruction.operands) > 2 else length
        yield instruction_from("cvt.u64.u32" if is_narrow else "mov.u64", PIECE, base or 0)
        yield instruction_from("mov.u32", CHOICE, stride)
        yield requests.find_piece(rows, bits, width)
        self.writes[PIECE] += 1
        space = variable.space if variable else access.space
        each = Access(access.operand, space, access.writes, width, width, width, lanes=min(pieces, 32))
        for first in range(0, pieces, 32):
            yield from self._request(instruction, each, PIECE, offset + first // rows * width)

    def _request(
        self, instruction: Instruction, access: Access, base: str | None, offset: int, is_sunk: bool = False
    ) -> Iterator[Statement]:
        register = self.body.outermost.find(base or "")
        variable = None if register and register.space == "reg" else self.survey.variables.get(base or "")
        space, is_atomic = variable.space if variable else access.space, effects_of(instruction).atomic
        is_narrow = not variable and register is not None and register.size == 4

        def aim_at(counted: str) -> Iterator[Statement]:
            yield instruction_from("cvt.u64.u32" if is_narrow else "mov.u64", ADDRESS, base or 0)
            yield instruction_from("add.s64", ADDRESS, ADDRESS, offset)
            yield take_guard(instruction)
            yield from _narrow_down(access, counted if space == "generic" else None)

        period = _SECTOR if space in ("global", "generic") else max(access.width, 4)
        inputs = (base, instruction.guard, *names_in([access.unless, access.extent]))
        key = (
            *((name, self.writes[name]) for name in inputs),
            (instruction.opcode, instruction.negated, access._replace(operand=0, element=0), offset % period),
            is_atomic and id(instruction),  # Each notes its own sectors.
            space,
        )
        spaces = self._spaces_behind_generic(instruction) if space == "generic" else [space]
        if key not in self.probes:
            self.probes[key] = offset, []
            for counted in spaces:
                pairs = instruction.opcode == "ld" and access.width > 4
                atomic = self._kind_of_atomic(instruction, counted, base) if is_atomic else None
                probe = Probe(self.table.reserve(PROBE), counted, access.writes, access.width, pairs, [], atomic)
                self.table.probes.append(probe)
                self.probes[key][1].append(probe)
                yield from (*aim_at(counted), requests.count_request(probe))
        if "global" in spaces:
            marking = *aim_at("global"), workspace.mark_sector(is_atomic or not access.writes, access.writes)
            if is_sunk:
                self.put_off += marking
            else:
                yield from marking
        recorded, probes = self.probes[key]
        for probe in probes:
            probe.members.append((instruction.line, offset - recorded))

    def _spaces_behind_generic(self, instruction: Instruction) -> list[str]:
        can_be_local = self.table.local_bytes and instruction.opcode in ("ld", "st")
        return ["global", "shared", "local"] if can_be_local else ["global", "shared"]

    def _kind_of_atomic(self, instruction: Instruction, space: str, base: str | None) -> Atomic:
        modifiers = set(instruction.modifiers)
        if modifiers & {"cas", "exch"}:
            return Atomic.PLAIN
        is_integer = bool(modifiers & {"u32", "s32", "b32", "u64", "s64", "b64"})
        if space == "shared" and not (is_integer and instruction.modifiers[-1].endswith("32")):
            return Atomic.LOOP
        if not is_integer:
            return Atomic.FLOAT
        adds_one = space == "shared" and "add" in modifiers and constant(instruction.operands[-1]) == 1
        is_reduced_first = not modifiers & {"inc", "dec"} and base not in self._varying
        return Atomic.COMBINED if adds_one or is_reduced_first else Atomic.PLAIN

    @functools.cached_property
    def _varying(self) -> set[str]:
        """The registers that ptxas cannot know to be the same in all lanes."""
        users: defaultdict[str, list[str]] = defaultdict(list)
        for _, instruction in self.body.instructions():
            differs = instruction.opcode in ("atom", "shfl") or "local" in instruction.modifiers
            for name in _BY_LANE[:1] if differs else read_by(instruction):
                users[name] += written_by(instruction)
        return reached_from(_BY_LANE, users)


def _narrow_down(access: Access, space: str | None) -> Iterator[Statement]:
    """Leave out the lanes that touch nothing, and those whose generic address is not in `space`."""
    if access.lanes < 32:
        yield instruction_from("mov.u32", CHOICE, "%laneid")
        yield instruction_from("setp.lt.and.u32", TAKES, CHOICE, access.lanes, TAKES)
    if access.extent:
        yield instruction_from("setp.ne.and.u32", TAKES, access.extent, 0, TAKES)
    if access.unless:
        yield instruction_from("selp.u32", CHOICE, 1, 0, names_in([access.unless])[0])
        yield instruction_from("setp.eq.and.u32", TAKES, CHOICE, int(isinstance(access.unless, Expression)), TAKES)
    if space:
        yield requests.keep_space(space)
