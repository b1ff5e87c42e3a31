"""A probe for any form of the instructions that move data: mov, cvta, isspacep, loads, stores, atomics and cp.async."""

import functools
import itertools
import re

import numpy as np

from tests.sim.draws import Draw
from tests.sim.step_probes import Probe

MANTISSAS = {"f16": 10, "bf16": 7, "f32": 23, "f64": 52}


def space_of(form):
    return next(
        (word.split("::")[0] for word in form.modifiers if re.match(r"global|shared|local|const|param", word)), None
    )


def bits_of(kind):
    first, *times = re.findall(r"\d+", kind)
    return int(first) * (int(times[0]) if times else 1)


def count_of(form):
    return int((form.which("v2", "v4", "v8") or "v1")[1:])


def registers(bits, count, first=0):
    return [f"%b{bits}_{first + k}" for k in range(count)]


def braced(names):
    return names[0] if len(names) == 1 else f"{{{', '.join(names)}}}"


def transfer(opcode, names, base, offset):
    """Move registers to or from global memory one by one, with the plainest instructions."""
    lines = []
    for k, name in enumerate(names):
        bits = int(re.match(r"%b(\d+)", name)[1])
        place = f"[{base}+{offset + k * bits // 8}]"
        if bits == 128 and opcode == "ld":
            lines.append(f"ld.global.v2.b64 {{%d2, %d3}}, {place}; mov.b128 {name}, {{%d2, %d3}};")
        elif bits == 128:
            lines.append(f"mov.b128 {{%d2, %d3}}, {name}; st.global.v2.b64 {place}, {{%d2, %d3}};")
        else:
            lines.append(
                f"ld.global.b{bits} {name}, {place};" if opcode == "ld" else f"st.global.b{bits} {place}, {name};"
            )
    return "\n".join(lines)


def fetch(names, offset=0):
    return transfer("ld", names, "%in", offset)


def keep(names, offset=0):
    return transfer("st", names, "%out", offset)


def widths(form):
    """Integers may sit in wider registers."""
    bits = bits_of(form.type)
    return [bits] if "f" in form.type or bits == 128 else [width for width in (8, 16, 32, 64) if width >= bits]


def generic(bases):
    """Point `%at` into a different space in each lane."""
    lines = [f"rem.u32 %r4, %t, {len(bases)};"]
    for k, (space, base) in enumerate(bases.items()):
        lines.append(
            f"cvta.{space}.u64 %d0, {base}; setp.eq.u32 %p, %r4, {k}; selp.b64 %at, %d0, {'%at' if k else '0'}, %p;"
        )
    return "\n".join(lines)


def through_call(before, after):
    return f"""{{ .param .align 16 .b8 given[16]; .param .align 16 .b8 result[16];
        {before} call.uni (result), echo, (given); {after} }}"""


def load(form):
    space = space_of(form)
    bases = {"global": "%in", "shared": "%shared", "local": "%local", "const": "%const"}
    if not space and (form.opcode == "ldu" or form.which("volatile", "relaxed", "acquire") or "::" in str(form)):
        bases = {"global": "%in"}
    lines = [f"mov.b64 %at, {bases[space]};" if space in bases else generic(bases)]
    if form.opcode == "ldu":  # Every lane must give the same address.
        lines.append("mad.wide.s32 %at, %t, -64, %at;")
    offset = 16 - bits_of(form.type) // 8 * count_of(form)
    for k, width in enumerate(widths(form)):
        names = registers(width, count_of(form))
        if space != "param":
            lines += [f"{form} {braced(names)}, [%at+{offset}];", keep(names, 32 * k)]
            continue
        if "param::func" not in form:
            lines += [f"{form} {braced(names)}, [record+{16 + offset}];", keep(names, 32 * k)]
        if "param::entry" not in form and width < 128:  # ptxas reads only half of a .b128 that a call returns.
            inner = registers(width, count_of(form), first=8)
            call = through_call(
                "st.param.v4.b32 [given], {%r0, %r1, %r2, %r3};", f"{form} {braced(inner)}, [result+{offset}];"
            )
            lines += [call, "setp.ge.u32 %p, %t, 16;", keep(inner, 32 * k).replace("st.global", "@%p st.global")]
    yield Probe(str(form), "\n".join(lines))


def store(form):
    """Stores land amid other bytes, which must survive."""
    space = space_of(form)
    bases = {"global": "%d2", "shared": "%shared", "local": "%local"}
    if not space and (form.which("volatile", "relaxed", "release") or "::" in str(form)):
        bases = {"global": "%d2"}
    size, lines, old = bits_of(form.type) // 8 * count_of(form), [], "{%r0, %r1, %r2, %r3}"
    offset = size % 16
    for k, width in enumerate(widths(form)):
        names, new = registers(width, count_of(form)), "{%r4, %r5, %r6, %r7}"
        lines += [fetch(names, 32)]
        if space == "param":
            pieces = " ".join(
                f"st.param.b8 [given+{byte}], %r0;" for byte in range(16) if not offset <= byte < offset + size
            )
            lines.append(
                through_call(f"{pieces} {form} [given+{offset}], {braced(names)};", f"ld.param.v4.b32 {new}, [result];")
            )
        else:
            lines.append(f"add.u64 %d2, %out, {16 * k};")
            lines.append(f"mov.b64 %at, {bases[space]};" if space else generic(bases))
            plain = f".{space}" if space else ""
            lines += [f"st{plain}.v4.b32 [%at], {old};", f"{form} [%at+{offset}], {braced(names)};"]
            lines.append(f"ld{plain}.v4.b32 {new}, [%at];")
        lines.append(f"st.global.v4.b32 [%out+{64 + 16 * k}], {new};")
    yield Probe(str(form), "\n".join(lines))


def edges(kind):
    """Sixteen bit patterns."""
    bits = min(bits_of(kind), 64)
    sign, noise = 1 << bits - 1, [int(word) >> 64 - bits for word in Draw(kind).bits(4)]
    if kind not in MANTISSAS:
        half = 1 << bits // 2
        return [
            0,
            1,
            2,
            5,
            half - 1,
            half,
            sign - 1,
            sign,
            sign + 1,
            2 * sign - half,
            2 * sign - 2,
            2 * sign - 1,
            *noise,
        ]
    normal = 1 << MANTISSAS[kind]
    infinity, one = sign - normal, (sign >> 1) - normal
    tie = one - (MANTISSAS[kind] + 1) * normal
    positive = [
        0,
        1,
        normal - 1,
        normal,
        tie,
        one,
        one + 1,
        infinity - 1,
        infinity,
        infinity + normal // 2 + 1,
        one + noise[0] % normal,
    ]
    return positive + [sign + value for value in (0, 1, normal + 1, one, infinity)]


def element_of(form):
    kind = form.type.removesuffix("x2")
    return kind, np.dtype(f"u{min(bits_of(kind), 64) // 8}")


def atomic_operands(form):
    """In 16-byte columns: every pair of edge cases, a value to swap in, and an operand that all threads share."""
    kind, dtype = element_of(form)
    pairs = np.array(list(itertools.product(edges(kind), repeat=2)), dtype)
    rows = np.zeros((256, 4, 16 // dtype.itemsize), dtype)
    for k in range(rows.shape[2]):
        rows[:, :2, k] = np.roll(pairs, 17 * k, axis=0)
    rows[:, 2] = Draw("swapped").bits(*rows[:, 2].shape, dtype=dtype)
    rows[:, 3] = edges(kind)[5 if kind in MANTISSAS else 3]
    return rows.reshape(256, -1).view(np.uint8)


def settle_atomic(form, rows):
    """Which contender comes first is open, and so is the payload of a NaN."""
    kind, dtype = element_of(form)
    elements = rows.view(dtype).reshape(256, 8, -1)
    elements[:, 3] = np.sort(elements[:, 3].reshape(64, 4, -1), axis=0).reshape(256, -1)
    if kind in MANTISSAS:
        magnitude = (1 << bits_of(kind) - 1) - 1
        elements[elements & magnitude > edges(kind)[8]] = magnitude


def atomic(form):
    """Each thread alone on its own cell, then 64 threads to a cell with one operand, then with their own operands.

    The 16-byte columns of the output hold a cell and what was returned, for each of the three.
    """
    bits, count = bits_of(form.type), count_of(form)
    result, operand, swapped = (registers(bits, count, first * count) for first in range(3))
    destination = f"{braced(result)}, " * (form.opcode == "atom")
    commutes = form.which("and", "or", "xor", "min", "max") or ("add" in form and "f" not in form.type)
    for space in [space_of(form)] if space_of(form) else ["global"] if count > 1 else ["global", "shared"]:
        lines = [fetch(swapped, 32)]
        for phase, column in enumerate([16, 48, 16][: 3 if commutes else 2]):
            own = "mov.b64 %d0, %shared;" if space == "shared" else f"add.u64 %d0, %out, {32 * phase};"
            start = "{0, 0, 0, 0}" if phase == 1 else "{%r0, %r1, %r2, %r3}"
            lines += [own, f"st.{space}.v4.b32 [%d0], {start};", "bar.sync 0;", fetch(operand, column)]
            lines.append(
                f"and.b32 %r4, %t, {0xFC if phase else 0}; mad.wide.s32 %at, %r4, {-16 if space == 'shared' else -128}, %d0;"
            )
            if not space_of(form):
                lines.append(f"cvta.{space}.u64 %at, %at;")
            sources = braced(operand)
            if "cas" in form:
                lines.append(fetch(swapped, 48 if phase else 32))
                lines.append(transfer("ld", operand, "%out", 112) if phase else "")  # Zeros, so that one thread wins.
                sources += f", {braced(swapped)}"
            lines += [f"{form} {destination}[%at], {sources};", "bar.sync 0;"]
            lines.append(
                f"ld.{space}.v4.b32 {{%r4, %r5, %r6, %r7}}, [%d0]; st.global.v4.b32 [%out+{32 * phase}], {{%r4, %r5, %r6, %r7}};"
            )
            if destination and phase < 2:
                lines.append(keep(result, 32 * phase + 16))
        name = str(form) if space_of(form) else f"{form}@{space}"
        yield Probe(
            name,
            "\n".join(lines),
            256,
            "",
            functools.partial(atomic_operands, form),
            functools.partial(settle_atomic, form),
        )


def move(form):
    if form.type == "pred":
        body = """setp.lt.s32 %p, %r0, 0; mov.pred %q, %p; selp.b32 %r4, 3, 4, %q; mov.pred %q, 1; selp.b32 %r5, 3, 4, %q;
            @%p mov.pred %q, 0; selp.b32 %r6, 3, 4, %q; st.global.v4.b32 [%out], {%r4, %r5, %r6, %r0};"""
        yield Probe(str(form), body)
        return
    bits, count = bits_of(form.type), count_of(form)
    source, copy = registers(bits, count), registers(bits, count, count)
    lines = [fetch(source)]
    if bits < 128:
        lines += [f"{form} {braced(copy)}, {braced(source)};", keep(copy)]
    if count == 1 and bits < 128 and form.type not in ("f16", "f16x2"):
        lines += [f"{form} {copy[0]}, {'-1.1' if 'f' in form.type else '-2'};", keep(copy, 16)]
    if count == 1 and form.type[0] == "b":
        for k, parts in enumerate(parts for parts in (2, 4) if bits // parts >= 8):
            pieces = registers(bits // parts, parts, first=4)
            lines += [f"{form} {braced(pieces)}, {source[0]};", keep(pieces, 32 + 48 * k)]
            lines += [f"{form} {copy[0]}, {braced(pieces[::-1])};", keep(copy, 48 + 48 * k)]
            lines += [f"{form} {braced(['_', *pieces[1:]])}, {copy[0]};", keep(pieces, 64 + 48 * k)]
    yield Probe(str(form), "\n".join(lines))


def convert_address(form):
    """Addresses differ between devices, so what they point to is recorded."""
    space = space_of(form)
    base = {"global": "%in", "param": "%d1"}.get(space, f"%{space}")
    lines = ["mov.u64 %d1, record;" * (space == "param")]
    if "to" in form:
        lines += [
            f"cvta.{space}.u64 %at, {base}; add.u64 %at, %at, 4;",
            f"{form} %at, %at; ld.{space}.b32 %r4, [%at+4]; mov.b32 %r5, 0;",
        ]
    else:
        symbol = {"global": "variable", "shared": "tile", "local": "own", "const": "table", "param": "record"}[space]
        lines += [
            f"bar.sync 0; {form} %at, {base}; ld.b32 %r4, [%at+4];",
            f"{form} %at, {symbol}+8; ld.b32 %r5, [%at];",
        ]
    yield Probe(str(form), "\n".join([*lines, "st.global.v2.b32 [%out], {%r4, %r5};"]))


def ask_space(form):
    # Constants and parameters lie inside the global window, at a place that is the driver's choice.
    bases = {"global": "%in", "shared": "%shared", "local": "%local"} | ({"const": "%const"} if "const" in form else {})
    yield Probe(str(form), f"{generic(bases)}\n{form} %p, %at; selp.b32 %r4, 1, 2, %p; st.global.b32 [%out], %r4;")


def copy_async(form):
    """Each size: whole, with a constant and a varying source size, and with ignore-src."""
    for size in (16,) if "cg" in form else (4, 8, 16):
        lines = [f"rem.u32 %r4, %t, {size + 1}; setp.lt.s32 %p, %r0, 0;"]
        for k, extra in enumerate(["", f", {size - 3}", ", 0", ", %r4", ", %p"]):
            lines += [
                "st.shared.v4.b32 [%shared], {%r0, %r1, %r2, %r3};",
                f"{form} [%shared+{size % 16}], [%in+{32 + size}], {size}{extra};",
                "cp.async.wait_all;" if k % 2 else "cp.async.commit_group; cp.async.wait_group 0;",
                f"ld.shared.v2.b64 {{%d2, %d3}}, [%shared]; st.global.v2.b64 [%out+{16 * k}], {{%d2, %d3}};",
            ]
        yield Probe(f"{form}@{size}", "\n".join(lines))
