"""Every form of `mbarrier`, of the fences, and of the accesses to another block's shared memory."""

import re

import numpy as np

from gpulab.ptx.tree import type_size
from tests.hopper.frame import CLUSTER_SYNC, Case, expect, forms, random_bytes, spelled, wait
from tests.sim.step_cases import is_hoppers

DTYPES = {"u": "u", "b": "u", "s": "i", "f": "f"}
REDUCTIONS = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "inc": lambda old, limit: np.where(old >= limit, 0, old + 1),
    "dec": lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1),
}


def reduce_bytes(name, element, cells, given):
    """In place."""
    if element.startswith("bf16"):
        a, b = ((each.view("u2").astype("u4") << 16).view("f4") for each in (cells, given))
        bits = REDUCTIONS[name](a, b).view("u4")
        cells.view("u2")[:] = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    else:
        dtype = f"{DTYPES[element[0]]}{int(re.findall(r'[0-9]+', element)[0]) // 8}"
        cells.view(dtype)[:] = REDUCTIONS[name](cells.view(dtype), given.view(dtype))


def address(form, offset, remote=True):
    """Set up an address in the tile for this form's state space, and return its register."""
    base = "there" if remote else "at"
    if form.which("shared", "shared::cluster"):
        return f"add.u32 r7, {base}, {offset};", "r7"
    return f"add.u32 r7, {base}, {offset}; cvt.u64.u32 d7, r7; cvta.shared::cluster.u64 d7, d7;", "d7"


def remote_accesses():
    """Each form has 16 bytes in the tile, and 32 of data: its operand, and then its result.

    A pair of halves is added in the block's own tile, since the hardware cannot add one in another's.
    """
    chosen = forms("ld", "st", "atom", "red", having=["shared::cluster"], lacking=["async"]) + forms(
        "st", "red", having=["async"]
    )
    rows, sent = [], 0
    for number, form in enumerate(chosen):
        size, count = type_size(form.type), int((form.which("v2", "v4") or "v1")[1])
        kind, names = (
            f"b{8 * size}",
            [f"{dict(zip((1, 2, 4, 8, 16), 'hhrdw', strict=True))[size]}{n}" for n in range(count)],
        )
        value = f"{{{', '.join(names)}}}" if count > 1 else names[0]
        setup, cell = address(form, 16 * number, remote="x2" not in form.type)
        rows += [setup, *(f"ld.global.{kind} {name}, [data+{32 * number + size * n}];" for n, name in enumerate(names))]
        if "async" in form:
            spelled = str(form).replace("red.async", "red.async.relaxed.cluster")
            barrier = "peers_signal" if cell == "r7" else "d6"
            rows += [
                "cvt.u64.u32 d6, peers_signal; cvta.shared::cluster.u64 d6, d6;",
                f"{spelled} [{cell}], {value}, [{barrier}];",
            ]
            sent += size * count
        elif form.opcode in ("st", "red"):
            rows.append(f"{form} [{cell}], {value};")
        else:
            rows.append(f"{form} {value}, [{cell}]{f', {value}' * (form.opcode == 'atom') * (1 + ('cas' in form))};")
            rows += [f"st.global.{kind} [data+{32 * number + 16 + size * n}], {name};" for n, name in enumerate(names)]

    def model(tiles, data, _):
        for rank in range(2):
            for number, form in enumerate(chosen):
                width = type_size(form.type) * int((form.which("v2", "v4") or "v1")[1])
                owner = rank if "x2" in form.type else 1 - rank
                cell, given, result = (
                    a[:width]
                    for a in (tiles[owner, 16 * number :], data[rank, 32 * number :], data[rank, 32 * number + 16 :])
                )
                if form.opcode in ("ld", "atom"):
                    result[:] = cell
                if name := form.which(*REDUCTIONS):
                    reduce_bytes(name, form.type, cell, given)
                elif form.opcode == "st" or "exch" in form:
                    cell[:] = given

    body = "\n".join([expect(sent), *rows, wait()])
    return Case(
        "remote accesses", body, random_bytes(2, 16 * len(chosen)), random_bytes(2, 32 * len(chosen), seed=1), model
    )


def _probe(parity, offset):
    return f"mbarrier.test_wait.parity.shared.b64 p, [r6], {parity}; selp.u32 r0, 1, 0, p; st.global.u8 [data+{offset}], r0;"


def _scenario(form, cell):
    """The barrier's count, and steps that each end with the parity of the phase that is then open."""
    arrive, state = "mbarrier.arrive.shared.b64 d1, [r6];", "_" if "shared::cluster" in form else "d0"
    announce, complete = (f"mbarrier.{each}.shared.b64 [r6], 48;" for each in ("expect_tx", "complete_tx"))
    if form.which("arrive", "arrive_drop"):
        after = [(arrive, 0)] if "arrive_drop" in form else [(arrive, 1), (arrive, 0)]
        if "expect_tx" in form:
            return 2, [(f"{form} {state}, [{cell}], 48;", 0), (arrive, 0), (complete, 1), *after]
        return 2, [(f"{form} {state}, [{cell}]{', 1' * ('noComplete' in form)};", 0), (arrive, 1), *after]
    if "expect_tx" in form:
        return 1, [(f"{form} [{cell}], 48;", 0), (arrive, 0), (complete, 1)]
    if "complete_tx" in form:
        return 1, [(announce, 0), (arrive, 0), (f"{form} [{cell}], 48;", 1)]
    if "init" in form:
        return 1, [(f"mbarrier.inval.shared.b64 [r6]; {form} [{cell}], 2; {arrive}", 0), (arrive, 1)]
    if "inval" in form:
        return 1, [(arrive, 1), (f"{form} [{cell}]; mbarrier.init.shared.b64 [r6], 1;", 0)]
    if "pending_count" in form:  # Its answer, 3, is what the last arrival needs.
        counted = f"mbarrier.arrive.noComplete.shared.b64 d0, [r6], 2; {form} r1, d0; sub.u32 r1, r1, 2;"
        return 3, [(counted, 0), ("mbarrier.arrive.shared.b64 d1, [r6], r1;", 1)]
    # A wait. The second arrival is made only if it fails, and the last two only if it then succeeds.
    asked = f"{form} q, [{cell}], {'0' if 'parity' in form else 'd1'};"
    return 2, [(f"{arrive} {asked} @!q {arrive}", 1), (f"{asked} @q {arrive} @q {arrive}", 0)]


def barriers():
    """Each form gets a new barrier, and its steps note the parities. Its memory is opaque, so that is put back."""
    rows, parities = ["mov.u32 r6, at;"], []
    for form in forms("mbarrier"):
        setup, cell = address(form, 0, remote=False)
        count, steps = _scenario(form, cell)
        rows += [setup, f"mbarrier.init.shared.b64 [r6], {count};"]
        for text, parity in steps:
            rows += [text, _probe(0, len(parities))]
            parities.append(parity)
        rows.append("mbarrier.inval.shared.b64 [r6];")

    def model(_, data, __):
        data[:] = parities

    body = "\n".join([*rows, "st.shared.u64 [r6], 0;"])
    return Case("mbarriers", body, np.zeros((2, 16), np.uint8), np.full((2, len(parities)), 9, np.uint8), model)


def copies_that_arrive():
    chosen, rows = forms("cp", having=["mbarrier", "arrive"]), []
    for number, form in enumerate(chosen):
        barrier = "signal" if "shared" in form else "d6"
        rows += [
            f"cp.async.ca.shared.global [tile+{16 * number}], [data+{16 * number}], 16;",
            f"cvta.shared.u64 d6, bar; {form} [{barrier}];",
        ]
        rows += [] if "noinc" in form else ["mbarrier.arrive.shared.b64 _, [bar];"]
        rows.append(wait(number % 2))

    def model(tiles, data, _):
        tiles[:] = data

    return Case(
        "cp.async that arrives",
        "\n".join(rows),
        random_bytes(2, 16 * len(chosen)),
        random_bytes(2, 16 * len(chosen), seed=1),
        model,
    )


def places():
    """Addresses, ranks and special registers, with the instructions that leave nothing to see."""
    generic = "cvta.shared.u64 d1, tile; mapa.u64 d2, d1, peer;"
    answers = {
        "mov.u32 r0, at;": lambda rank: (rank << 24) + 1024,
        "mov.u32 r0, signal;": lambda rank: (rank << 24) + 1024 + 16,
        "mov.u32 r0, there;": lambda rank: (1 - rank << 24) + 1024,
        "getctarank.shared::cluster.u32 r0, there;": lambda rank: 1 - rank,
        f"{generic} getctarank.u64 r0, d2;": lambda rank: 1 - rank,
        "cvt.u64.u32 d3, at; mapa.shared::cluster.u64 d3, d3, 1; getctarank.shared::cluster.u64 r0, d3;": lambda _: 1,
        "cvta.to.shared::cluster.u64 d3, d2; cvt.u32.u64 r0, d3;": lambda rank: (1 - rank << 24) + 1024,
        "isspacep.shared p, d1; selp.u32 r0, 1, 0, p;": lambda _: 1,
        "isspacep.shared p, d2; selp.u32 r0, 1, 0, p;": lambda _: 0,
        "isspacep.shared::cluster p, d2; selp.u32 r0, 1, 0, p;": lambda _: 1,
        "isspacep.shared::cluster p, data; selp.u32 r0, 1, 0, p;": lambda _: 0,
        "isspacep.param p, map; selp.u32 r0, 1, 0, p;": lambda _: 1,
        "isspacep.param p, data; selp.u32 r0, 1, 0, p;": lambda _: 0,
        "mov.pred p, %is_explicit_cluster; selp.u32 r0, 1, 0, p;": lambda _: 1,
        "mov.u32 r0, %cluster_nctarank;": lambda _: 2,
        "mov.u32 r0, %cluster_ctaid.x;": lambda rank: rank,
        "elect.sync r0|p, 1; selp.u32 r0, r0, 9, p;": lambda _: 0,
    }
    rows = [f"{text} st.global.u32 [data+{4 * number}], r0;" for number, text in enumerate(answers)]
    for form in filter(is_hoppers, forms("fence", "membar")):
        rows.append(
            f"{form} [map], 128;" if "tensormap::generic" in form and "acquire" in form else f"{spelled(form)};"
        )
    rows += [
        "prefetch.tensormap [map]; mov.b64 d4, map_; prefetch.param.tensormap [d4]; prefetch.const.tensormap [fixed];"
    ]
    arrivals, waits = forms("barrier", having=["cluster", "arrive"]), forms("barrier", having=["cluster", "wait"])
    rows += [f"{form}; {waits[number % len(waits)]};" for number, form in enumerate(arrivals)]

    def model(_, data, __):
        data.view("u4")[:] = [[answer(rank) for answer in answers.values()] for rank in range(2)]

    return Case("places", "\n".join(rows), random_bytes(2, 16), random_bytes(2, 4 * len(answers)), model)


def election():
    """Of all lanes, and of the odd ones."""
    body = f"""mad.wide.u32 d0, thread, 2, data; mov.u32 r2, 7;
    elect.sync r0|p, 0xffffffff; selp.u32 r1, 64, 0, p; add.u32 r0, r0, r1; st.global.u8 [d0], r0;
    and.b32 r1, thread, 1; setp.eq.u32 q, r1, 1;
    @q elect.sync r2|p, 0xaaaaaaaa;
    st.global.u8 [d0+1], r2; {CLUSTER_SYNC}"""

    def model(_, data, __):
        data[:] = np.tile([[64, 7], [0, 1], *[[0, 7], [0, 1]] * 15], (2, 1)).ravel()

    return Case("elect", body, random_bytes(2, 16), random_bytes(2, 128), model, threads=64)


def cases():
    return [remote_accesses(), barriers(), copies_that_arrive(), places(), election()]
