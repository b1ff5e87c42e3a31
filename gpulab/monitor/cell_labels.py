"""A few words by which to know a cell."""

import re

_LONGEST = 36
# Lines that say nothing about what a cell does.
_WRAPPER = r"%%(time|timeit|capture|prun|debug|memit|cuda_time)\b"
_PREAMBLE = r"#|import\s[^;]*$|from\s+\S+\s+import\s[^;]*$|%(re)?load_ext\b|%matplotlib\b"
_DOCSTRING_OR_IMPORT_LIST = re.compile(r"^(\"\"\"|''').*?\1|^from\s+\S+\s+import\s*\(.*?\)", re.DOTALL | re.MULTILINE)
_KERNEL_NAME = re.compile(r"(?:__global__\s+void|\.entry)\s+(?:__\w+__\s*\([^)]*\)\s*)*([\w$]+)")


def cell_label(code: str) -> str:
    """Its first line that does something. A cell in another language goes by its magic, and its first kernel."""
    lines = [line for line in map(str.strip, _DOCSTRING_OR_IMPORT_LIST.sub("", code).splitlines()) if line]
    body = [line for line in lines if not re.match(_WRAPPER, line)]
    telling = [line for line in body if not re.match(_PREAMBLE, line)]
    label = (telling or body or [code.strip().partition("\n")[0]])[0]
    if label.startswith("%%") and (kernel := _KERNEL_NAME.search(code)):
        label = f"{label.split()[0]} {kernel[1]}"
    return label if len(label) <= _LONGEST else f"{label[: _LONGEST - 3]}..."
