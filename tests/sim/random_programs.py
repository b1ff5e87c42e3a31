"""Seeded random PTX programs whose results the PTX specification fixes bit for bit.

Even seeds branch. A program names the lanes that are together at each depth in `%mask`, so its shuffles and votes are
defined under any schedule. Threads write only their own memory, or add to counters, and read a neighbour's only
between barriers.
"""

import itertools

import numpy as np

import gpulab
from tests.sim.draws import Draw, digest

RECORDED_SEEDS = range(64)
OPTIONS = "-O0"
"""ptxas 13.0 changes the results of a few programs when it optimises. From seed 40 it drops a load that does run."""
BLOCKS, WORDS, DEPTH = 3, 24, 4
SHAPES = [(32, 1, 1), (64, 1, 1), (96, 1, 1), (16, 4, 1), (8, 3, 4), (40, 1, 1), (5, 7, 2)]
CONSTANTS = [0, 1, 2, 3, 7, 31, 32, 33, 255, 0xFFFF, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF]
FILES = {"r": 8, "d": 3, "f": 3, "p": 3}

# <r>, <d>, <f> and <p> are registers, <v> is a 32-bit register or a constant, and <a|b> is a choice.
ARITHMETIC = [
    "<add|sub|mul.lo|mul.hi|min|max>.<s32|u32> <r>, <r>, <v>;",
    "<add|sub|mul.hi>.<s32|u32> <r>, <r>, <r>;",
    "<and|or|xor|xor>.b32 <r>, <r>, <v>;",
    "mad.<lo|hi>.<s32|u32> <r>, <r>, <v>, <r>;",
    "<not.b32|neg.s32|popc.b32|clz.b32|brev.b32|bfind.u32|mov.b32> <r>, <r>;",
    "<shl.b32|shr.u32|shr.s32> <r>, <r>, %small;",
    "shf.<l|r>.<wrap|clamp>.b32 <r>, <r>, <r>, %small;",
    "<div|rem>.<s32|u32> <r>, <r>, %divisor;",
    "bfe.<u32|s32> <r>, <r>, <0|5|17>, <1|8|13>;",
    "bfi.b32 <r>, <r>, <r>, <0|5|17>, <1|8|13>;",
    "lop3.b32 <r>, <r>, <r>, <r>, <0x96|0xe8|0xca|0x1e>;",
    "prmt.b32 <r>, <r>, <r>, <0x0123|0x5410|0x7b62>;",
    "selp.b32 <r>, <r>, <v>, <p>;",
    "setp.<lt|le|gt|ge|ne>.<s32|u32> <p>, <r>, <v>;",
    "setp.<lt|ge>.<and|or|xor>.s32 <p>, <r>, <r>, <|!><p>;",
    "<and|or|xor>.pred <p>, <p>, <p>;",
    "mad.wide.<s32|u32> <d>, <r>, <r>, <d>;",
    "<add.s64|sub.s64|mul.lo.s64|mul.hi.u64|xor.b64|max.s64> <d>, <d>, <d>;",
    "<shl.b64|shr.u64|shr.s64> <d>, <d>, %small;",
    "mov.b64 <d>, {<r>, <r>};",
    "mov.b64 {<%r0|%r1|%r2|%r3>, <%r4|%r5|%r6|%r7>}, <d>;",
    "cvt.u32.u64 <r>, <d>;",
    "cvt.<rn|rz|rm|rp>.f32.<s32|u32> <f>, <r>;",
    "<add|sub|mul>.<rn|rz|rm|rp>.f32 <f>, <f>, <f>;",
    "div.rn.f32 <f>, <f>, <f>;",
    "fma.<rn|rz>.f32 <f>, <f>, <f>, <f>;",
    "setp.<lt|geu|ne>.f32 <p>, <f>, <f>;",
    "cvt.<rzi|rni>.s32.f32 <r>, <f>;",
]
PROLOGUE = """
.func (.reg .b32 steps) collatz(.reg .b32 start) {
    .reg .b32 n, odd; .reg .pred p;
    and.b32 n, start, 15; mov.b32 steps, start;
again:
    setp.le.u32 p, n, 1; @p ret;
    and.b32 odd, n, 1; setp.eq.u32 p, odd, 1;
    @p mad.lo.u32 n, n, 3, 1;
    shr.u32 n, n, 1; add.u32 steps, steps, n;
    bra again;
}
.entry program(.param .u64 inputs, .param .u64 outputs, .param .u64 counters) {
    .reg .b32 %r<8>, %mask<5>, %trips<5>, %a, %b, %small, %divisor, %thread, %threads, %lane;
    .reg .b64 %d<3>, %inputs, %counters, %global, %shared, %local, %address;
    .reg .f32 %f<3>; .reg .pred %p<3>, %q;
    .shared .align 16 .b8 tile[1536];
    .local .align 16 .b8 own[16];
    mov.u32 %thread, %tid.z; mov.u32 %a, %ntid.y; mov.u32 %b, %tid.y; mad.lo.u32 %thread, %thread, %a, %b;
    mov.u32 %threads, %ntid.z; mul.lo.u32 %threads, %threads, %a;
    mov.u32 %a, %ntid.x; mov.u32 %b, %tid.x; mad.lo.u32 %thread, %thread, %a, %b; mul.lo.u32 %threads, %threads, %a;
    mov.u32 %lane, %laneid; mov.u32 %a, %ctaid.x; mad.lo.u32 %a, %a, %threads, %thread;
    ld.param.u64 %inputs, [inputs]; cvta.to.global.u64 %inputs, %inputs;
    ld.param.u64 %counters, [counters]; cvta.to.global.u64 %counters, %counters;
    ld.param.u64 %global, [outputs]; cvta.to.global.u64 %global, %global; mad.wide.u32 %global, %a, 96, %global;
    mov.u64 %shared, tile; mad.wide.u32 %shared, %thread, 16, %shared; mov.u64 %local, own;
    mad.wide.u32 %address, %a, 32, %inputs;
    ld.global.v4.u32 {%r0, %r1, %r2, %r3}, [%address]; ld.global.v4.u32 {%r4, %r5, %r6, %r7}, [%address+16];
    st.shared.v4.u32 [%shared], {%r0, %r2, %r4, %r6}; st.local.v4.u32 [%local], {%r1, %r3, %r5, %r7};
    mov.u32 %r7, %ctaid.x; mov.u32 %r6, 12345;
    mov.b64 %d0, {%r0, %r1}; mov.b64 %d1, {%r2, %r3}; cvt.s64.s32 %d2, %r4;
    cvt.rn.f32.s32 %f0, %r0; cvt.rn.f32.u32 %f1, %thread; mov.f32 %f2, 0.37;
    setp.lt.s32 %p0, %r0, 0; setp.lt.u32 %p1, %thread, 20; setp.eq.u32 %p2, %r7, 1;
    and.b32 %small, %r5, 63; or.b32 %divisor, %small, 1;
    vote.sync.ballot.b32 %mask0, 1, 0xffffffff;
"""
# Payloads of NaN are not specified.
SAVE = """
    setp.nan.f32 %q, %f0, %f0; @%q mov.f32 %f0, 1.0; setp.nan.f32 %q, %f1, %f1; @%q mov.f32 %f1, 1.0;
    selp.b32 %a, 1, 0, %p0; @%p1 add.u32 %a, %a, 2; @%p2 add.u32 %a, %a, 4;
    st.global.v4.u32 [%global+16], {%r0, %r1, %r2, %r3}; st.global.v4.u32 [%global+32], {%r4, %r5, %r6, %r7};
    st.global.v2.u64 [%global+48], {%d0, %d1}; st.global.u64 [%global+64], %d2;
    st.global.v2.f32 [%global+72], {%f0, %f1}; st.global.u32 [%global+80], %a;
    ld.local.u32 %a, [%local+4]; ld.shared.u32 %b, [%shared+8]; st.global.v2.u32 [%global+88], {%a, %b};
"""


class Writer:
    def __init__(self, seed):
        self.draw = Draw(f"program {seed}")
        self.branches = seed % 2 == 0
        self.labels = (f"L{number}" for number in itertools.count())
        self.lines, self.cold = [], []

    def fill(self, hole):
        if hole == "v":
            return self.fill("r") if self.draw.below(3) else str(self.draw.choice(CONSTANTS))
        return f"%{hole}{self.draw.below(FILES[hole])}" if hole in FILES else self.draw.choice(hole.split("|"))

    def emit(self, *templates):
        for template in templates:
            first, *rest = template.split("<")
            self.lines.append(
                first + "".join(self.fill(hole) + text for hole, text in (part.split(">") for part in rest))
            )

    def guard(self):
        return self.draw.choice(["", "", "", "@<p> ", "@!<p> "])

    def body(self, length, depth, together):
        """`together` says that every live thread of the block comes here, as barriers need."""
        kinds = [self.arithmetic] * 9 + [self.stir] * 3 + [self.memory] * 3 + [self.counter, self.warp, self.warp]
        kinds += [self.barrier] * together
        if self.branches:
            kinds += [self.call] + [self.choose, self.choose, self.loop, self.switch] * (depth < DEPTH - 1)
        for _ in range(length):
            self.draw.choice(kinds)(depth, together)
        if depth and self.draw.below(6) == 0:
            self.leave()

    def nested(self, depth, together):
        self.body(1 + self.draw.below(7), depth + 1, together)

    def arithmetic(self, depth, together):
        self.emit(self.guard() + self.draw.choice(ARITHMETIC))

    def stir(self, depth, together):
        """Keeps values varied, and carries earlier results into the output."""
        target = self.fill("r")
        self.emit(
            "mad.lo.u32 %a, <r>, 0x9e3779b1, %thread;",
            f"shf.l.wrap.b32 %a, %a, %a, 13; xor.b32 {target}, {target}, %a;",
            "and.b32 %small, <r>, 63; shr.u32 %divisor, <r>, <1|12|26>; or.b32 %divisor, %divisor, 1;",
        )

    def memory(self, depth, together):
        space, bits = self.draw.choice(["global", "shared", "local"]), self.draw.choice([8, 16, 32])
        self.emit(f"and.b32 %a, <r>, {16 - bits // 8}; cvt.u64.u32 %address, %a; add.u64 %address, %address, %{space};")
        suffix = f".{space}"
        if self.draw.below(3) == 0:
            self.emit(f"cvta.{space}.u64 %address, %address;")
            suffix = ""
        access = [f"ld{suffix}.<u|s>{bits} <r>, [%address];", f"st{suffix}.u{bits} [%address], <r>;"]
        self.emit(self.guard() + self.draw.choice(access))

    def counter(self, depth, together):
        self.emit("and.b32 %a, <r>, 15;")
        if self.draw.below(2):
            self.emit("mad.wide.u32 %address, %a, 4, %counters;", self.guard() + "red.global.add.u32 [%address], <r>;")
        else:
            self.emit("mad.wide.u32 %address, %a, 36, %inputs;", self.guard() + "ld.global.nc.u32 <r>, [%address];")

    def warp(self, depth, together):
        mask = f"%mask{depth}"
        if self.draw.below(2):
            votes = ["vote.sync.ballot.b32 <r>, <p>", "vote.sync.<any|all|uni>.pred <p>, <|!><p>"]
            others = ["redux.sync.<add.s32|min.u32|max.s32|xor.b32> <r>, <r>", "match.any.sync.b32 <r>, %small"]
            self.emit(f"{self.draw.choice(votes + others)}, {mask};")
            return
        # What comes from a lane that is elsewhere, or has exited, is not specified and is dropped.
        self.emit("and.b32 %b, <r>, 31;")
        self.emit(f"vote.sync.ballot.b32 %a, 1, {mask};")
        if self.draw.below(2):
            self.emit(
                "shr.u32 %a, %a, %b; and.b32 %a, %a, 1; setp.eq.u32 %q, %a, 1;",
                f"shfl.sync.idx.b32 %a, <r>, %b, 31, {mask};",
            )
        else:
            distance = 1 << self.draw.below(5)
            self.emit(f"xor.b32 %b, %lane, {distance}; shr.u32 %a, %a, %b; and.b32 %a, %a, 1; setp.eq.u32 %q, %a, 1;")
            self.emit(f"shfl.sync.bfly.b32 %a, <r>, {distance}, 31, {mask};")
        self.emit("@%q mov.b32 <r>, %a;")

    def barrier(self, depth, together):
        self.emit(
            "rem.u32 %a, <r>, %threads; mov.u64 %address, tile; mad.wide.u32 %address, %a, 16, %address;",
            "<bar|barrier>.sync 0;",
            "ld.shared.u32 <r>, [%address+<0|4|8|12>];",
            self.draw.choice(["bar.sync 0;", "bar.red.popc.u32 <r>, 0, <p>;", "bar.red.or.pred <p>, 0, <p>;"]),
        )

    def condition(self, uniform):
        if uniform:
            self.emit("mov.u32 %a, %ctaid.x; setp.<eq|ne|lt>.u32 %q, %a, <0|1|2>;")
        else:
            tests = ["and.b32 %a, <r>, <1|3|16|0x300>; setp.<eq|ne>.u32 %q, %a, 0;", "mov.pred %q, <p>;"]
            self.emit(self.draw.choice([*tests, "setp.<lt|ge>.u32 %q, %thread, <1|7|32|45>;"]))

    def choose(self, depth, together):
        uniform, other, join = self.draw.below(4) == 0, next(self.labels), next(self.labels)
        inner, outer = f"%mask{depth + 1}", f"%mask{depth}"
        self.condition(uniform)
        self.emit(f"vote.sync.ballot.b32 {inner}, %q, {outer};", f"@!%q bra {other};")
        self.nested(depth, together and uniform)
        self.emit(f"bra {join};")
        start = len(self.lines)
        self.emit(f"{other}: xor.b32 {inner}, {inner}, {outer};")
        if self.draw.below(3):
            self.nested(depth, together and uniform)
        if self.draw.below(3) == 0:  # Compilers move unlikely blocks behind the join.
            self.cold += [*self.lines[start:], f"bra {join};"]
            del self.lines[start:]
        self.emit(f"{join}:")

    def loop(self, depth, together):
        uniform, top, end = self.draw.below(3) == 0, next(self.labels), next(self.labels)
        mask, trips = f"%mask{depth + 1}", f"%trips{depth}"
        self.emit(f"mov.u32 {trips}, <2|3|%ctaid.x>;" if uniform else f"and.b32 {trips}, <r>, 3;")
        self.emit(f"mov.b32 {mask}, %mask{depth};", f"{top}:")
        self.nested(depth, together and uniform)
        if not uniform and self.draw.below(2):
            self.condition(uniform=False)
            self.emit(f"vote.sync.ballot.b32 {mask}, %q, {mask};", f"@!%q bra {end};")
            self.nested(depth, together=False)
        self.emit(f"setp.ne.u32 %q, {trips}, 0; sub.u32 {trips}, {trips}, 1;")
        self.emit(f"vote.sync.ballot.b32 {mask}, %q, {mask};", f"@%q bra {top};", f"{end}:")

    def switch(self, depth, together):
        table, join, *cases = itertools.islice(self.labels, 5)
        self.emit(f"rem.u32 %a, <r>, 3; match.any.sync.b32 %mask{depth + 1}, %a, %mask{depth};")
        self.emit(f"{table}: .branchtargets {', '.join(cases)};", f"brx.idx %a, {table};")
        for case in cases:
            self.emit(f"{case}:")
            self.nested(depth, together=False)
            self.emit(f"bra {join};")
        self.emit(f"{join}:")

    def call(self, depth, together):
        self.emit("mov.b32 %a, <r>;", self.guard() + "call (<r>), collatz, (%a);")

    def leave(self):
        stay = next(self.labels)
        self.emit("and.b32 %a, <r>, 7; setp.ne.u32 %q, %a, 5;", f"@%q bra {stay};", SAVE, "<exit|ret>;", f"{stay}:")


def source(seed):
    writer = Writer(seed)
    writer.body(40 if writer.branches else 120, depth=0, together=True)
    return "\n".join([PROLOGUE, *writer.lines, SAVE, "ret;", *writer.cold, "}"])


def run(seed, check=True):
    """The outputs and counters of a program on the current back end."""
    draw = Draw(f"inputs {seed}")
    block = draw.choice(SHAPES)
    threads = BLOCKS * int(np.prod(block))
    inputs = draw.bits(threads, 8, dtype=np.uint32)
    inputs[::5] >>= 27
    outputs, counters = np.zeros((threads, WORDS), np.uint32), np.zeros(16, np.uint32)
    gpulab.compile_ptx(source(seed), options=OPTIONS)["program"][BLOCKS, block](inputs, outputs, counters, check=check)
    return outputs, counters


def question(seed):
    return digest(source(seed), OPTIONS)


def questions():
    return {str(seed): question(seed) for seed in RECORDED_SEEDS}


def family(name):
    return int(name) // 16


def answer(name):
    return digest(*run(int(name))).encode()
