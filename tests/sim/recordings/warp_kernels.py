"""A small PTX kernel for each form of the warp-wide instructions.

A block is one warp and runs one case. It reads `sources[case, word, lane]` and writes `results[case, word, lane]`,
or `memory[case, byte]` if the instruction stores.
"""

import re
from typing import NamedTuple

from gpulab.sim.operation import WarpOperation, operation

WINDOW = 2048
"""The bytes of memory that each case has."""
RUNS, EXITS, PASSES_BY = range(3)
"""What a lane does, in the first word of a case for a masked instruction."""
NO_STRIDE = 0xFFFFFFFF
BITS = {"s8": 8, "u8": 8, "e4m3": 8, "e5m2": 8, "f16": 16, "bf16": 16, "tf32": 32, "f32": 32, "s32": 32, "f64": 64}


class Kernel(NamedTuple):
    body: list[str]
    sources: int
    results: int


def warp_forms():
    return [form for form in operation.forms() if isinstance(operation.find(form), WarpOperation)]


def family_of(form):
    return f"wmma.{form.modifiers[0]}" if form.opcode == "wmma" else form.opcode


def name_of(form):
    return re.sub(r"\W+", "_", str(form))


def shape_of(form):
    return tuple(map(int, re.search(r"m(\d+)n(\d+)k(\d+)", str(form)).groups()))


def words_in(form, matrix, element):
    """How many 32-bit words of a matrix each lane holds."""
    m, n, k = shape_of(form)
    if form.opcode == "wmma" and matrix in "ab" and element == "f16":
        return 8
    products = 4 if (m, n, k) == (8, 8, 4) and element != "f64" else 1
    return products * {"a": m * k, "b": k * n}.get(matrix, m * n) * BITS[element] // 1024


def elements_of(form):
    """The types of a product's A, B, C and D."""
    d, *factors, c = form.types
    return *(factors or ("f16", "f16")), c, d


def _vector(prefix, first, words, element=None):
    if element == "f64":
        return "{" + ", ".join(f"%wide_{prefix}{i}" for i in range(first, first + words, 2)) + "}"
    return "{" + ", ".join(f"%{prefix}{i}" for i in range(first, first + words)) + "}"


def _pack(first, words):
    return [f"mov.b64 %wide_s{i}, {{%s{i}, %s{i + 1}}};" for i in range(first, first + words, 2)]


def _unpack(words):
    return [f"mov.b64 {{%d{i}, %d{i + 1}}}, %wide_d{i};" for i in range(0, words, 2)]


def _masked_kernel(form):
    """The words are the role, the mask and the operands. A whole warp also runs the spellings with literals."""
    value = "%wide_s2" if "b64" in form else "%s2"
    if form.opcode == "shfl":
        general = ["$d|$p, %s2, %s3, %s4, %s1"]
        limits = (0, 31, 0x1800, 0x181F, 0x0C0B)
        literal = [f"$d|$p, %s2, {b}, {c}, -1" for b, c in zip((1, 16, 3, 37, -3), limits, strict=True)]
        literal += ["$d, %s2, 2, 31, 0xffffffff", "$d, %s2, %s3, 31, -1", "$d, 77, 1, 31, -1"]
    elif form.opcode == "vote":
        result = "$d" if "ballot" in form else "$p"
        general, literal = [f"{result}, %flag, %s1", f"{result}, !%flag, %s1"], [f"{result}, %flag, -1"]
    elif form.opcode == "elect":
        general, literal = ["$d|$p, %s1"], ["$d|$p, -1", "_|$p, 0xffffffff"]
    else:
        general = [f"$d|$p, {value}, %s1" if "all" in form else f"$d, {value}, %s1"]
        literal = [f"$d, {value}, -1"]
    body = [
        *_pack(2, 2),
        "and.b32 %word, %s2, 1;",
        "setp.ne.u32 %flag, %word, 0;",
        f"setp.eq.u32 %test, %s0, {EXITS};",
        "@%test exit;",
        f"setp.eq.u32 %test, %s0, {PASSES_BY};",
        "@%test bra done;",
    ]
    results = 0
    for index, operands in enumerate(general + literal):
        if index == len(general):
            body += ["setp.ne.u32 %test, %s1, 0xffffffff;", "@%test bra done;"]
        body.append(f"{form} {operands.replace('$d', f'%d{results}').replace('$p', '%answer')};")
        results += "$d" in operands
        if "$p" in operands:
            body.append(f"selp.u32 %d{results}, 1, 0, %answer;")
            results += 1
    return Kernel([*(f"mov.b32 %d{i}, 0;" for i in range(results)), *body, "done:"], 5, results)


def _product_kernel(form):
    elements = elements_of(form)
    a, b, c, d = (words_in(form, *pair) for pair in zip("abcd", elements, strict=True))
    operands = [
        _vector("d", 0, d, elements[3]),
        _vector("s", 0, a, elements[0]),
        _vector("s", a, b, elements[1]),
        _vector("s", a + b, c, elements[2]),
    ]
    body = [f"{form} {', '.join(operands)};"]
    return Kernel([*_pack(0, a + b + c), *body, *_unpack(d)] if "f64" in form else body, a + b + c, d)


def _copy(source, destination):
    lines = []
    for offset in range(0, WINDOW, 512):
        lines.append(f"ld.{source}.v4.b32 {{%t0, %t1, %t2, %t3}}, [%{source}_lane+{offset}];")
        lines.append(f"st.{destination}.v4.b32 [%{destination}_lane+{offset}], {{%t0, %t1, %t2, %t3}};")
    return lines


def _memory_kernel(form):
    """The words are the offset in bytes, the stride, whether to use shared memory, and the registers to store."""
    stores = form.opcode == "stmatrix" or "store" in form
    if form.opcode == "wmma":
        words = words_in(form, form.modifiers[1], form.type)
    else:
        words = int(form.which("x1", "x2", "x4")[1])
    operands = f"[%address], {_vector('s', 3, words, form.type)}"
    if not stores:
        operands = f"{_vector('d', 0, words, form.type)}, [%address]"
    access = [f"{form} {operands};"]
    if form.opcode == "wmma":
        branch = [f"setp.eq.u32 %test, %s1, {NO_STRIDE};", "@%test bra.uni dense;"]
        access = [*branch, f"{form} {operands}, %s1;", "bra.uni moved;", "dense:", *access, "moved:"]
    if "f64" in form:
        access = [*_pack(3, words), *access] if stores else [*access, *_unpack(words)]
    if "global" in form:
        base = ["mov.u64 %address, %global;"]
    elif form.which("shared", "shared::cta"):
        base = ["mov.u64 %address, %shared;"]
    else:
        base = ["cvta.shared.u64 %address, %shared;", "cvta.global.u64 %offset, %global;"]
        base.append("selp.u64 %address, %address, %offset, %flag;")
    body = [
        f".shared .align 128 .b8 window[{WINDOW}];",
        "ld.param.u64 %global, [memory];",
        "cvta.to.global.u64 %global, %global;",
        f"mad.wide.u32 %global, %case, {WINDOW}, %global;",
        "mov.u64 %shared, window;",
        "mad.wide.u32 %global_lane, %lane, 16, %global;",
        "mad.wide.u32 %shared_lane, %lane, 16, %shared;",
        *_copy("global", "shared"),
        "setp.ne.u32 %flag, %s2, 0;",
        *base,
        "mad.wide.u32 %address, %s0, 1, %address;",
        "bar.sync 0;",
        *access,
    ]
    if stores:
        return Kernel([*body, "bar.sync 0;", "@!%flag exit;", *_copy("shared", "global")], 3 + words, 0)
    return Kernel(body, 3, words)


def kernel_of(form):
    if family_of(form) in ("mma", "wmma.mma"):
        return _product_kernel(form)
    if form.opcode == "movmatrix":
        return Kernel([f"{form} %d0, %s0;"], 1, 1)
    return _memory_kernel(form) if form.opcode in ("wmma", "ldmatrix", "stmatrix") else _masked_kernel(form)


def _point_at(parameter, words):
    return [
        f"ld.param.u64 %address, [{parameter}];",
        "cvta.to.global.u64 %address, %address;",
        f"mad.lo.u32 %word, %case, {32 * words}, %lane;",
        "mad.wide.u32 %address, %word, 4, %address;",
    ]


def _entry(form):
    body, sources, results = kernel_of(form)
    lines = [
        ".reg .pred %test, %flag, %answer;",
        ".reg .b32 %case, %lane, %word, %s<32>, %d<16>, %t<4>;",
        ".reg .b64 %address, %offset, %global, %shared, %global_lane, %shared_lane, %wide_s<32>, %wide_d<16>;",
        "mov.u32 %case, %ctaid.x;",
        "mov.u32 %lane, %tid.x;",
        *_point_at("sources", sources),
        *(f"ld.global.b32 %s{i}, [%address+{128 * i}];" for i in range(sources)),
        *body,
        *_point_at("results", results),
        *(f"st.global.b32 [%address+{128 * i}], %d{i};" for i in range(results)),
        "ret;",
    ]
    head = f".visible .entry {name_of(form)}(.param .u64 sources, .param .u64 results, .param .u64 memory) {{"
    return "\n    ".join([head, *lines]) + "\n}\n"


def module_of(forms):
    return ".version 8.7\n.target sm_90\n.address_size 64\n" + "".join(map(_entry, forms))
