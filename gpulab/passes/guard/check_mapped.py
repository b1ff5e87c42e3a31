"""Test a pointer of unknown origin against the memory that is really mapped.

No list of all that memory can be had beforehand, so a thread that meets a new address asks the host, which is polling
anyway. The answers are kept in the page for the rest of the launch. `ptx/checked_abi.py` has their layout.

For a kernel that takes a list of arrays, the answers can be the arrays themselves. Each address remembers its last.
"""

import functools

from gpulab.passes.guard.clone import MARK, Clone
from gpulab.passes.guard.probes import Prober
from gpulab.passes.guard.report_faults import report, report_aside
from gpulab.passes.guard.stretches import Stretch
from gpulab.ptx import checked_abi as abi
from gpulab.ptx.checked_abi import ANYWHERE, FaultSite
from gpulab.ptx.operands import CallOperands, at
from gpulab.ptx.parser import parse
from gpulab.ptx.tree import Brackets, Function, Name

_LOOK_UP = f"look_up{MARK}"
_PATIENCE = 500_000_000
"""Nanoseconds. Under a profiler the host cannot answer. Every address is then trusted."""
_WORKSPACE_BYTES = 8
"""The driver keeps a grid's barrier in memory that it does not list, and passes its address in two `%envreg`s."""
# It gives 0 for an address that is not mapped, and otherwise a place in the ring of ranges, from 1.
# One thread asks at a time. If the address is not mapped it keeps its turn, since the launch is about to be stopped.
_TEXT = f"""
.func (.reg .b32 %mapped) {_LOOK_UP}(.reg .b64 %page, .reg .b64 %address, .reg .b32 %bits) {{
    .reg .b32 %known, %a, %b;
    .reg .b64 %granule, %start, %size, %at, %host, %now, %end;
    .reg .pred %p, %asking;
    mov.u32 %mapped, 1; mov.pred %asking, 0;
    isspacep.global %p, %address;
    @!%p ret;
    mov.u32 %a, %envreg2; mov.u32 %b, %envreg1; mov.b64 %start, {{%a, %b}};
    sub.u64 %start, %address, %start; setp.lt.u64 %p, %start, {_WORKSPACE_BYTES};
    @%p ret;
    shr.u64 %granule, %address, %bits;
again:
    mov.u32 %a, %smid; and.b32 %a, %a, {abi.COPIES - 1}; mad.wide.u32 %at, %a, {abi.COPY_STRIDE}, %page;
    ld.volatile.global.u32 %a, [%at]; setp.eq.u32 %p, %a, 0;
    @%p exit;
    @%asking bra listen;
    ld.volatile.global.u32 %known, [%page+{abi.KNOWN}]; min.u32 %a, %known, {abi.MOST_RANGES};
scan:
    setp.eq.u32 %p, %a, 0;
    @%p bra unknown;
    sub.u32 %a, %a, 1; mad.wide.u32 %at, %a, 16, %page;
    ld.volatile.global.v2.u64 {{%start, %size}}, [%at+{abi.RANGES}];
    sub.u64 %start, %address, %start; setp.lt.u64 %p, %start, %size;
    @%p bra found;
    bra scan;
unknown:
    ld.volatile.global.u64 %start, [%page+{abi.UNMAPPED}]; setp.eq.u64 %p, %start, %granule;
    @%p bra refused;
    ld.volatile.global.u32 %a, [%page+{abi.ASKED}]; setp.ne.u32 %p, %a, %known;
    @%p bra nap;
    add.u32 %b, %known, 1; atom.global.cas.b32 %a, [%page+{abi.ASKED}], %known, %b; setp.eq.u32 %asking, %a, %known;
    @!%asking bra nap;
    ld.global.u64 %host, [%page+{abi.ALARM}];
    st.volatile.global.u64 [%host+{abi.QUESTION}], %address;
    mov.u64 %end, %globaltimer; add.u64 %end, %end, {_PATIENCE};
nap:
    nanosleep.u32 2000;
    bra again;
listen:
    ld.volatile.global.u64 %at, [%host+{abi.QUESTION}]; setp.eq.u64 %p, %at, 0;
    @%p bra answered;
    mov.u64 %now, %globaltimer; setp.lt.u64 %p, %now, %end;
    @%p bra nap;
    mov.u64 %start, 0; mov.u64 %size, -1;
    bra keep;
answered:
    membar.sys;
    ld.volatile.global.v2.u64 {{%start, %size}}, [%host+{abi.ANSWER}]; setp.ne.u64 %p, %size, 0;
    @%p bra keep;
    st.volatile.global.u64 [%page+{abi.UNMAPPED}], %granule;
refused:
    mov.u32 %mapped, 0;
    ret;
keep:
    and.b32 %a, %known, {abi.MOST_RANGES - 1}; mad.wide.u32 %at, %a, 16, %page;
    st.volatile.global.v2.u64 [%at+{abi.RANGES}], {{%start, %size}};
    membar.gl;
    add.u32 %b, %known, 1; st.volatile.global.u32 [%page+{abi.KNOWN}], %b;
found:
    add.u32 %mapped, %a, 1;
    and.b64 %at, %granule, {abi.MOST_GRANULES - 1}; mad.lo.u64 %at, %at, 8, %page;
    st.global.u64 [%at+{abi.GRANULES}], %granule;
}}
"""


@functools.cache
def look_up() -> Function:
    return parse(_TEXT).functions[0]


def check_mapped(clone: Clone, prober: Prober) -> None:
    """The test for null and for alignment has gone before."""
    remembered: dict[str, tuple[str, str]] = {}
    for index, instruction in clone.flow.body.instructions():
        for access in prober.accesses(instruction):
            if prober.origins_of(index, instruction, access) == (ANYWHERE,):
                with clone.ahead_of(index):
                    key, touch, line, spelled = prober.probe(Stretch(clone, index), index, instruction, access)
                    address = clone.make("add.s64", clone.resize(key.register, 64), touch.offset)
                    runs = clone.make("mov.pred", 1)
                    for predicate, negated in key.conditions:
                        runs = clone.make("and.pred", runs, clone.make("not.pred", predicate) if negated else predicate)
                    site = FaultSite("unmapped", line, spelled, key.space, touches=(touch,))
                    if clone.kernel.is_exact:
                        if key.register not in remembered:
                            with clone.into(clone.prologue):
                                remembered[key.register] = clone.make("mov.b64", 0), clone.make("mov.b64", 0)
                        _require_in_range(clone, address, runs, site, *remembered[key.register])
                    else:
                        _require_mapped(clone, address, runs, site)


def check_pointer(clone: Clone, address: str, is_used: str, site: FaultSite) -> None:
    """For one that the driver's code will follow."""
    start, size = clone.bounds(ANYWHERE, "generic")
    outside = clone.make("setp.ge.u64", clone.make("sub.s64", address, start), size)
    clone.emit("bra", report_aside(clone, site, address), when=clone.make("and.pred", is_used, outside))
    if clone.kernel.can_ask:
        _require_mapped(clone, address, is_used, site)


def _require_mapped(clone: Clone, address: str, is_used: str, site: FaultSite) -> None:
    granule = clone.make("shr.u64", address, abi.GRANULE_BITS)
    slot = clone.make("mad.lo.u64", clone.make("and.b64", granule, abi.MOST_GRANULES - 1), 8, clone.page())
    is_new = clone.make("setp.ne.u64", clone.make("ld.global.u64", at(slot, abi.GRANULES)), granule)
    clone.emit("bra", asking := clone.label(), when=clone.make("and.pred", is_used, is_new))
    clone.place(onward := clone.label())
    with clone.into(clone.cold):
        clone.place(asking)
        clone.emit("bra", onward, when=clone.make("setp.ne.u32", _look_up(clone, address), 0))
        report(clone, clone.kernel.site(site), address)


def _require_in_range(clone: Clone, address: str, is_used: str, site: FaultSite, start: str, size: str) -> None:
    """If the ring has moved on meanwhile, the range that is remembered is another good one."""
    is_new = clone.make("setp.ge.u64", clone.make("sub.s64", address, start), size)
    clone.emit("bra", asking := clone.label(), when=clone.make("and.pred", is_used, is_new))
    clone.place(onward := clone.label())
    with clone.into(clone.cold):
        clone.place(asking)
        place = _look_up(clone, address)
        clone.emit("bra", refused := clone.label(), when=clone.make("setp.eq.u32", place, 0))
        entry = at(clone.make("mad.wide.u32", place, 16, clone.page()), abi.RANGES - 16)
        clone.emit("ld.volatile.global.v2.u64", Brackets("{", (Name(start), Name(size))), entry)
        clone.emit("bra", onward)
        clone.place(refused)
        report(clone, clone.kernel.site(site), address)


def _look_up(clone: Clone, address: str) -> str:
    found, clone.kernel.asks = clone.register("b32"), True
    # A refusal holds for a whole granule, which would otherwise take in good arrays too.
    arguments = clone.page(), address, clone.make("mov.u32", 0 if clone.kernel.is_exact else abi.GRANULE_BITS)
    clone.emit("call", *CallOperands([Name(found)], _LOOK_UP, list(map(Name, arguments))).operands())
    return found
