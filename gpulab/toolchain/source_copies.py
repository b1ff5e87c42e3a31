"""Give source that is in no file a file, for Nsight Compute, compute-sanitizer and cuda-gdb to open."""

import re

from gpulab.line_table import FILE, file_names, spell_path
from gpulab.toolchain import cache


def point_at_copy(ptx: str, name: str, text: str) -> str:
    """Have the `.file` of this name be a copy of the text in the cache. With no cache to write, nothing changes.

    The copy is filed under the PTX, not the text. An edit that leaves the PTX as it was, such as one to a comment,
    then replaces the copy, and does not run the assembler again.
    """
    own = [number for number, path in file_names(ptx).items() if re.split(r"[/\\]", path)[-1] == name]
    if not (own and (copy := cache.keep_file(cache.key("source", ptx), name, text))):
        return ptx
    return FILE.sub(lambda file: f'{file[1]}"{spell_path(str(copy))}"' if int(file[2]) == min(own) else file[0], ptx)
