"""Names that the compiler does not know: misspelt, from another language, or in need of a header."""

import difflib
import re

from gpulab.toolchain.causes.complaint import Complaint
from gpulab.toolchain.cuda_names import CUDA_NAMES, language

_QUALIFIERS = "global device host shared constant managed restrict forceinline noinline".split()
_MAY_BE_QUALIFIER = re.compile(r"(?<![\w.>])(\w+)\s+(?=[A-Za-z_])")
_INDEX = "blockIdx.x * blockDim.x + threadIdx.x"
_NO_LENGTH = "A pointer does not know its array's length. Pass that as another parameter, such as int n."
_FROM_ELSEWHERE = {
    "print": 'C++ has no print. Write printf, with a format, as in printf("%d\\n", threadIdx.x);',
    "len": _NO_LENGTH,
    "True": "Write true, in small letters.",
    "False": "Write false, in small letters.",
    "None": "Write nullptr.",
    "elif": "Write else if.",
    **dict.fromkeys(("pi", "PI"), "CUDA has no such constant. Write M_PI, or (float)M_PI."),
    **dict.fromkeys(("np", "numpy", "math"), "Call a math function by its own name, as in sqrtf(v) or expf(v)."),
    "get_global_id": f"That is OpenCL's. Write {_INDEX}.",
    "get_local_id": "That is OpenCL's. Write threadIdx.x.",
    "barrier": "That is OpenCL's. Write __syncthreads();",
    **dict.fromkeys(("gridIdx", "blockIndex"), "Write blockIdx, which is the block's position in the grid."),
    **dict.fromkeys(("threadDim", "blockSize"), "Declare it, or write blockDim.x for the threads in a block."),
    "threadIndex": "Write threadIdx.",
}
_HOST_HEADERS = {
    "cstdio": "printf fprintf puts scanf fopen stderr",
    "cstdlib": "rand srand atoi exit",
    "iostream": "cout cerr cin endl",
    "vector": "vector",
    "string": "string",
}
_OLD_WARP_FUNCTION = re.compile(r"__(?:shfl(?:_up|_down|_xor)?|ballot|any|all)")


def misspelt_qualifier(complaint: Complaint) -> str | None:
    """Such a word stands before a type or a name. Each compiler stumbles over it in several ways."""
    if not complaint.says(r"storage class|incomplete type|undefined$|undeclared|unknown type|expected|host variable"):
        return None
    for word in _MAY_BE_QUALIFIER.findall(complaint.row):
        core = {"kernel": "global", "const": ""}.get(word.strip("_").lower(), word.strip("_").lower())
        close = difflib.get_close_matches(core, _QUALIFIERS, 1, cutoff=0.8 if word.startswith("_") else 1)
        if close and word not in (*CUDA_NAMES, "__restrict", "__inline__") and not _is_declared(complaint, word):
            detail = ", with two underscores on each side" if word.strip("_") == close[0] else ""
            return f"{word} is not a word of CUDA's. Write __{close[0]}__{detail}."
    return None


def _is_declared(complaint: Complaint, word: str) -> bool:
    return bool(re.search(rf"\b(?:struct|class|define|using|typename)\s+{word}\b", complaint.subject.text))


def unknown_name(complaint: Complaint) -> str | None:
    name = complaint.unknown
    if member := complaint.says(r"""namespace "std" has no member "(\w+)"|named '(\w+)' in namespace 'std'"""):
        return _missing_host_header(complaint, member[1] or member[2])
    if not name or _OLD_WARP_FUNCTION.fullmatch(name):  # Those have a hint of their own.
        return None
    if numba := complaint.has(rf"\b{name}\.(grid\b|(?:thread|block|grid)(?:Idx|Dim)|syncthreads)"):
        meant = {"grid": _INDEX, "syncthreads": "__syncthreads()"}.get(numba[1], f"{numba[1]}.x")
        return f"{numba[0]} is Numba's spelling. Write {meant}."
    if joined := re.fullmatch(r"(threadIdx|blockIdx|blockDim|gridDim)_?([xyzXYZ])", name):
        return f"Write {joined[1]}.{joined[2].lower()}, with a dot."
    if advice := _missing_host_header(complaint, name):
        return advice
    if name in CUDA_NAMES:
        return _not_available(complaint, name)
    own = list(complaint.visible.starting_with("").keys() - {name})
    if same := [each for each in own if each.lower() == name.lower()]:
        return f"Write {same[0]}: capitals count."
    if name in _FROM_ELSEWHERE:
        return _FROM_ELSEWHERE[name]
    return _out_of_scope(complaint, name) or _nearest(complaint, name, own) or _undeclared(complaint, name)


def _missing_host_header(complaint: Complaint, name: str) -> str | None:
    header = next((header for header, names in _HOST_HEADERS.items() if name in names.split()), None)
    if not header or not complaint.subject.is_program or (complaint.is_on_device and name != "printf"):
        return None
    steps = [] if f"<{header}>" in complaint.subject.text else [f"add #include <{header}> at the top"]
    if not header.startswith("c") and not complaint.has(rf"std::{name}\b"):
        steps.append(f"write std::{name}")
    return f"To use {name}, {', and '.join(steps)}." if steps else None


def _not_available(complaint: Complaint, name: str) -> str | None:
    known = CUDA_NAMES[name]
    if known.header and f"<{known.header}>" not in complaint.subject.text:
        return f"{name} is declared in a header. Add #include <{known.header}> at the top."
    if known.arch and complaint.says("is undefined"):
        return f"{name} needs sm_{known.arch} or later. Compile with --arch sm_{known.arch}, if your GPU allows."
    if known.place == "host" and re.match(r"cuda(?:Malloc|Free|Mem)", name) and not complaint.subject.is_program:
        return (
            f"{name} is for the host, and this cell has only device code. Remove it: a launch from Python takes "
            "NumPy arrays, and copies them there and back. Or move it to an int main()."
        )
    return None


def _out_of_scope(complaint: Complaint, name: str) -> str | None:
    if not (function := complaint.function) or complaint.has(rf"for\s*\(\s*{name}\s*="):
        return None
    declaration = re.compile(rf"\b(?:int|unsigned|long|size_t|float|double|bool|auto)[\s*]+{name}\s*[=;,\[]")
    above = range(complaint.line - 1, complaint.subject.line_of(function), -1)
    if line := next((line for line in above if declaration.search(complaint.subject.rows[line - 1])), None):
        return f"Line {line} declares {name} inside a loop or braces, and it ends with them. Declare it before them."
    return None


def _nearest(complaint: Complaint, name: str, own: list[str]) -> str | None:
    is_clang = not complaint.says("is undefined")
    if is_clang and re.match(r"cu(?:da|blas|rand)[A-Z]", name):  # It may be real, and missing from the simulator.
        return None
    known = [each for each in CUDA_NAMES if each.isidentifier() and each != "unroll"]
    folded = {each.replace("_", "").lower(): each for each in (*known, *language.CPP_KEYWORDS)}
    if meant := folded.get(name.replace("_", "").lower()):
        if meant.startswith("__") == name.startswith("__") or complaint.has(rf"\b{name}\s*\("):
            return f"Write {meant}{': capitals count' if meant.lower() == name.lower() else ''}."
    if is_clang:  # It lacks some intrinsics, whose names are close to those of others.
        known = [each for each in known if not each.startswith("__") or each.startswith(("__sync", "__shfl"))]
    if complaint.has(rf"\b{name}\s*\.\s*[xyz]\b"):
        close = difflib.get_close_matches(name, [*own, "threadIdx", "blockIdx", "blockDim", "gridDim"], 1, cutoff=0.7)
    else:
        others = [*known, *language.CPP_KEYWORDS] if len(name) > 4 else []
        close = difflib.get_close_matches(name, [*own, *others], 1, cutoff=0.8)
    return f"Did you mean {close[0]}?" if close else None


def _undeclared(complaint: Complaint, name: str) -> str | None:
    subject = complaint.subject
    later = (each for each in subject.functions if each.function == name and subject.line_of(each) > complaint.line)
    if defined := next(later, None):
        return f"{name} is defined further down, at line {subject.line_of(defined)}. Move it above its first use."
    if assigned := complaint.has(rf"(?:^|[;{{]|for\s*\()\s*{name}\s*=(?!=)([^;]*)"):
        is_index, is_whole = re.search(r"(?:Idx|Dim)\.", assigned[1]), assigned[1].strip().isdigit()
        rest = f"{name} ={complaint.written[slice(*assigned.span(1))].rstrip()};"
        if is_whole and not assigned[0].startswith("for"):  # As an int, a sum of floats would be cut in silence.
            return f"A new variable needs a type. Write float {rest} or, for whole numbers only, int {rest}"
        return f"A new variable needs a type. Write {'int' if is_index or is_whole else 'auto'} {rest}"
    if name.isupper() and not name.startswith(("CU", "_")) and not complaint.has(rf"\b{name}\s*[(*&]?\s*[A-Za-z_(]"):
        advice = f"Pass {name} as a parameter, or add #define {name} with its value."
        if complaint.has(rf"\b{name}\s*\["):
            advice = f"Pass {name} as a parameter, such as float* {name}."
        elif complaint.has(rf"\b(?:float|double|int|unsigned|char)\s+\w+\s*\[[^=;]*\b{name}\b"):
            advice = f"An array's size must be a constant, so add #define {name} with its value."
        return f"Python's variables are not seen here. {advice}"
    return None
