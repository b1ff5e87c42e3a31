"""What gpulab says about a variant: how it was compiled, how to launch its PTX, and where a fault lies in a helper."""

import re
import textwrap

from gpulab.errors import KernelFault
from gpulab.line_table import SourceLine, inlining_chains, is_compilers, read_source_file, short_name
from gpulab.text import quote_line
from gpulab.triton.compiling import Variant

_MAY_FAULT = re.compile(r"\s*(?:@\S+\s+)?(?:(?:ld|st|atom|red|cp)\.\S*global|call)")
_MOST_LINES = 4
_WIDTH = 56  # Of a pane, when three are side by side.


def settings(variant: Variant) -> str:
    needs = variant.metadata
    chosen = {**variant.constants, "num_warps": needs.num_warps, "num_stages": needs.num_stages}
    return ", ".join(f"{name}={getattr(value, '__name__', value)}" for name, value in chosen.items())


def launch_recipe(variant: Variant, grid: tuple[int, int, int]) -> list[str]:
    """The lines of a comment above the PTX. The last is the call."""
    needs, entry = variant.metadata, variant.kernel._only().entry
    x, y, z = grid
    shape = [str(x if y == z == 1 else (x, y) if z == 1 else grid), str(variant.threads), f"shared={needs.shared}"]
    if needs.num_ctas > 1:
        shape.append(f"cluster={needs.num_ctas}")
    if needs.launch_cooperative_grid:
        shape.append("cooperative=True")
    unused = [name for name in variant.scratch if not getattr(needs, f"{name}_size")]
    names = ["None" if parameter.name in unused else parameter.name for parameter in entry.parameters]
    facts = [f"Compiled by Triton {needs.triton_version} with {settings(variant)}."]
    if variant.multiples_of_16:
        facts.append(f"It takes these to be multiples of 16: {', '.join(variant.multiples_of_16)}.")
    facts.append("Pass a view that is not contiguous as gpulab.strided(view).")
    if needs.global_scratch_size:
        facts.append(f"global_scratch needs {needs.global_scratch_size} bytes for each block.")
    call = f"{entry.name}.configure({', '.join(shape)})({', '.join(names)})"
    return [*textwrap.wrap(" ".join([*facts, "In %%ptx, launch it with:"]), _WIDTH), call]


def reword(fault: KernelFault, variant: Variant) -> str:
    """A count of threads says little in Triton, where a thread has any number of elements."""
    rows = [row for row in str(fault).split("\n") if not row.startswith("The launch has ")]
    rows.append(_accesses_in_helpers(variant, fault.line))
    if fault.kind == "out-of-bounds" and fault.argument:
        rows.append("Does the access have a mask for each axis, and are the strides in elements?")
    return "\n".join(filter(None, rows))


def _accesses_in_helpers(variant: Variant, line: int | None) -> str:
    """A fault's line is in the kernel's own file. Quote the accesses in other files that it stands for."""
    contents = variant.kernel._contents
    assert contents.source.provenance
    own = SourceLine(contents.source.provenance.path, line or 0)
    found: dict[SourceLine, None] = {}
    for row, chain in inlining_chains(contents.source.text):
        users = [place for place in chain if not is_compilers(place.path)]
        caller = next((place for place in chain if place.path == own.path), own._replace(line=0))
        if users and users[0].path != own.path and caller == own and _MAY_FAULT.match(row):
            found[users[0]] = None
    rows, last = [], None
    for path, number in sorted(found)[:_MOST_LINES]:
        if text := read_source_file(path):
            if path != last:
                rows.append(f"{'That line calls' if line else 'It calls'} this, in {short_name(path)}:")
            rows.append(quote_line(text, number))
            last = path
    return "\n".join(rows)
