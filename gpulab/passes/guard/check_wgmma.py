"""Test the matrices that `wgmma` reads from shared memory.

A branch between two products makes ptxas fence each of them, and so does a guard. So a batch, from its fence to its
commit, is tested and skipped as a whole, and the arithmetic between its products goes ahead of it.
"""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from gpulab.passes.guard.clone import Clone
from gpulab.passes.guard.conditions import BoundsCheck, CheckKey, any_bad, report_each
from gpulab.passes.guard.probes import Prober
from gpulab.passes.guard.stretches import ends_stretch, stretch_from_wait
from gpulab.ptx.analysis.descriptors import definitions_in
from gpulab.ptx.analysis.wgmma import SharedMatrix, fixed_layout, is_product, shared_matrices
from gpulab.ptx.checked_abi import Extent
from gpulab.ptx.operands import Value, is_address, spaces_of, spelling
from gpulab.ptx.tree import Brackets, Instruction, Label, Name, Operand, names_in

_Batch = dict[int, Instruction]
_ProbesOf = Callable[[int, Instruction], list[BoundsCheck]]
_FIELD = 0x3FFF
"""An address or a stride, in units of 16 bytes."""


def check_wgmma(clone: Clone, prober: Prober) -> None:
    batches = [batch for batch in _batches(clone) if any(map(is_product, batch.values()))]
    definitions = definitions_in(clone.function) if batches else {}
    for batch in batches:
        _check_batch(clone, batch, functools.partial(_probes, clone, prober, definitions))


def _batches(clone: Clone) -> Iterator[_Batch]:
    batch: _Batch = {}
    in_use: set[str] = set()
    for index, statement in enumerate(clone.statements):
        if not isinstance(statement, Instruction | Label):
            continue
        if isinstance(statement, Label) or not _can_join(statement, in_use):
            yield batch
            batch, in_use = {}, set()
        if isinstance(statement, Instruction) and _can_join(statement, set()) and statement.opcode == "wgmma":
            batch[index] = statement
            in_use.update(names_in(each for each in statement.operands if isinstance(each, Brackets)))
            if "commit_group" in statement.modifiers:
                yield batch
                batch, in_use = {}, set()
    yield batch


def _can_join(instruction: Instruction, in_use: set[str]) -> bool:
    """Whether it belongs to a batch, or can go ahead of one whose products have these fragments."""
    if instruction.opcode == "wgmma":
        is_known = not is_product(instruction) or shared_matrices(instruction) is not None
        return (
            is_known and "wait_group" not in instruction.modifiers and not ("fence" in instruction.modifiers and in_use)
        )
    touches_memory = any(map(is_address, instruction.operands)) and spaces_of(instruction) != ["param"]
    return not (ends_stretch(instruction) or touches_memory) and in_use.isdisjoint(names_in(instruction.operands))


def _check_batch(clone: Clone, batch: _Batch, probes_of: _ProbesOf) -> None:
    bad, batch = _check_early(clone, batch, probes_of) or (None, batch)
    moved, probes = [], []
    for index, instruction in batch.items():
        with clone.into(clone.instead.setdefault(index, [])):
            moved.append(kept := _with_present_values(clone, instruction))
            probes += [] if bad else probes_of(index, kept)
    with clone.into(clone.instead[max(batch)]):
        bad = bad or any_bad(clone, probes, {}) or clone.make("mov.pred", 0)
        with clone.aside(when=bad, onward=(end := clone.label())):
            report_each(clone, probes)
            for instruction in moved:  # The groups that are waited for stay the same.
                if not is_product(instruction):
                    clone.add(instruction)
        for instruction in moved:
            clone.add(instruction)
        clone.place(end)


def _check_early(clone: Clone, batch: _Batch, probes_of: _ProbesOf) -> tuple[str, _Batch] | None:
    """Test ahead of the wait before the batch, if its descriptors can be had there.

    Return whether any is bad, and the batch with those descriptors: ptxas would compute the originals after the wait.
    """
    if not (stretch := stretch_from_wait(clone, min(batch))):
        return None
    early, probes = {}, []
    with clone.ahead_of(stretch.start):
        for index, statement in enumerate(clone.statements[min(batch) : max(batch) + 1], min(batch)):
            if instruction := batch.get(index):
                descriptors = [instruction.operands[matrix.operand] for matrix in _matrices(instruction)]
                if not stretch.knows([*names_in(descriptors), instruction.guard or ""]):
                    return None
                early[index] = _with_values(instruction, descriptors, stretch.value)
                probes += probes_of(index, early[index])
            if isinstance(statement, Instruction):
                stretch.follow(statement)
        with clone.aside(when=(bad := any_bad(clone, probes, {}) or clone.make("mov.pred", 0))):
            report_each(clone, probes)
    return bad, early


def _matrices(instruction: Instruction) -> list[SharedMatrix]:
    return (is_product(instruction) and shared_matrices(instruction)) or []


def _with_values(instruction: Instruction, chosen: Sequence[Operand], value_of: Callable[[str], str]) -> Instruction:
    """With other registers for its guard, and for the chosen operands."""
    operands = (Name(value_of(o.text)) if isinstance(o, Name) and o in chosen else o for o in instruction.operands)
    return replace(instruction, operands=tuple(operands), guard=instruction.guard and value_of(instruction.guard))


def _with_present_values(clone: Clone, instruction: Instruction) -> Instruction:
    """Its descriptors and predicates may be written again before it runs."""
    return _with_values(
        instruction, instruction.operands, lambda name: clone.make("mov.b64" if clone.bits(name) else "mov.pred", name)
    )


def _probes(
    clone: Clone, prober: Prober, definitions: Mapping[str, Sequence[Instruction]], index: int, product: Instruction
) -> list[BoundsCheck]:
    """`product` is the statement at that index, with copies of its descriptors."""
    original, probes = clone.statements[index], []
    assert isinstance(original, Instruction)
    conditions = ((product.guard, product.negated),) if product.guard else ()
    for matrix in _matrices(product):
        descriptor = clone.make("mov.b64", product.operands[matrix.operand])
        layout = fixed_layout(original.operands[matrix.operand], definitions)
        row, size = _extent(clone, descriptor if layout is None else layout, matrix)
        # A swizzle moves bytes within their row. A descriptor leaves out the block's rank, which an address has.
        whole_rows = clone.make("and.b32", clone.make("neg.s32", clone.make("shr.u32", row, 4)), _FIELD)
        units = clone.make("and.b32", clone.resize(descriptor, 32), whole_rows)
        start = clone.make("mad.lo.u32", units, 16, prober.own_window())
        key = CheckKey(start, "shared", prober.matrix_origins(index, product, matrix), 1, 0, conditions, size)
        probes.append(BoundsCheck(key, Extent(0, 0, 4, False), product.line, spelling(product)))
    return probes


def _extent(clone: Clone, layout: Value, matrix: SharedMatrix) -> tuple[str, str]:
    """The bytes in a row of its pattern, and from its first row to the end of its last. ptxas folds a constant layout.

    A matrix is made of groups of eight rows. With no swizzle, a row has 16 bytes, so k takes two groups.
    """
    leading, stride = (
        clone.make("shl.b32", clone.resize(clone.make("bfe.u64", layout, first, 14), 32), 4) for first in (16, 32)
    )
    swizzle = clone.resize(clone.make("shr.u64", layout, 62), 32)
    is_plain = clone.make("setp.eq.u32", swizzle, 0)
    row_bits = clone.make("selp.b32", 4, clone.make("sub.u32", 8, swizzle), is_plain)
    last_group = clone.make("mul.lo.u32", stride, matrix.rows // 8 - 1)
    plain = clone.make("add.u32", last_group, leading)
    if matrix.is_transposed:  # The rows go along k, and the two strides change places.
        further_groups = clone.make("shr.u32", 2 * matrix.rows - 1, row_bits)
        last_group = clone.make("mad.lo.u32", further_groups, leading, stride)
    row = clone.make("shl.b32", 1, row_bits)
    return row, clone.make("mad.lo.u32", row, 8, clone.make("selp.b32", plain, last_group, is_plain))
