"""Triton's PTX, made fit to read and to launch by hand. No instruction changes.

This edits the text, since its comments hold part of the line table.
"""

import os
import re
from collections.abc import Sequence

from gpulab.errors import UnsupportedError
from gpulab.line_table import file_names, inlining_chains, read_source_file
from gpulab.toolchain.source_copies import point_at_copy

SCRATCH = ("global_scratch", "profile_scratch")
"""The pointers that Triton adds after a kernel's own parameters."""
_RESERVED = ("WARP_SZ", "function_name", "inlined_at", "generic")
_DECLARED = re.compile(r"^[ \t]*\.(?!loc|file|param|b8|b32|b64)(?:[^/\n]*)", re.MULTILINE)


def name_parameters(ptx: str, kernel: str, names: Sequence[str]) -> tuple[str, list[str]]:
    """Use Python's names, and drop the scratch pointers that nothing reads. Return those that remain, too."""
    head = re.search(rf"\.entry {re.escape(kernel)}\((.*?)\)", ptx, re.DOTALL)
    rows = [row.strip() for row in head[1].split(",") if row.strip()] if head else []
    if not head or not 0 <= len(rows) - len(names) <= len(SCRATCH):
        raise UnsupportedError(
            f"This Triton gives {kernel} {len(rows)} parameters, where gpulab expected {len(names)} and its scratch "
            "pointers. Upgrade gpulab, or install triton==3.6.0."
        )
    body = ptx[head.end() :]
    taken = {*_RESERVED, *re.findall(r"(?<![.%\w])\w+", " ".join(_DECLARED.findall(ptx)))}
    kept, scratch, renamed = [], [], {}
    for position, (row, name) in enumerate(zip(rows, [*names, *SCRATCH], strict=False)):
        symbol = row.split()[-1].partition("[")[0]  # A half is declared as two bytes.
        if position >= len(names):
            if not re.search(rf"\b{re.escape(symbol)}\b", body):
                continue
            scratch.append(name)
        is_free = re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) and name not in taken
        renamed[symbol] = name if is_free else symbol
        taken.add(name)
        kept.append(f"\t{row.replace(symbol, renamed[symbol])}")
    body = re.sub(rf"\b{re.escape(kernel)}_param_\d+\b", lambda symbol: renamed[symbol[0]], body)
    return "\n".join([ptx[: head.start(1)], ",\n".join(kept), f"){body}"]), scratch


def mark_calls(ptx: str) -> str:
    """Before code that was inlined from another file, say which line of the kernel's own file called it.

    The lines inside inline assembly are dropped on the way, since they are wrong.
    """
    own, rows = file_names(ptx).get(1), []
    for row, chain in inlining_chains(ptx):
        if "@[" in row and chain and chain[0].path != own:
            rows += [f"\t.loc\t1 {place.line} 0" for place in chain if place.path == own][:1]
        rows.append(row)
    return "\n".join(rows)


def copy_cells(ptx: str) -> str:
    """A notebook's cell has a file name, and no file."""
    for path in file_names(ptx).values():
        if not os.path.isfile(path) and (text := read_source_file(path)):
            ptx = point_at_copy(ptx, os.path.basename(path), text)
    return ptx
