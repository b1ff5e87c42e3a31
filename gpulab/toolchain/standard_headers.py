"""Stand-ins for the C and C++ headers that kernels include and NVRTC lacks."""

from __future__ import annotations

import functools
import re
from pathlib import Path

PRELUDE = "gpulab_prelude.h"

# NVRTC declares these functions by itself; the headers only have to exist and fill `std`.
_FUNCTIONS = {
    "stdio": "printf",
    "stdlib": "abs labs llabs malloc free size_t",
    "string": "memcpy memset size_t",
    "stddef": "size_t ptrdiff_t",
    "time": "clock clock_t",
    "math": """abs acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 expm1
        fabs fdim floor fma fmax fmin fmod frexp hypot ilogb isfinite isinf isnan ldexp lgamma llrint llround
        log log10 log1p log2 logb lrint lround modf nearbyint nextafter pow remainder remquo rint round scalbn
        signbit sin sinh sqrt tan tanh tgamma trunc ceilf cosf expf fabsf floorf fmaxf fminf logf powf sinf
        sqrtf tanhf""",
    "stdint": """int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t intptr_t uintptr_t intmax_t
        uintmax_t""",
    "assert": "",
    "errno": "",
    "float": "",
    "inttypes": "",
    "limits": "",
    "stdbool": "",
}
# libcu++ has these, for the device. NVRTC's own `std::move` and its like take precedence.
_FROM_LIBCUDACXX = ("array", "bit", "complex", "functional", "limits", "tuple", "type_traits", "utility")
_HOST_ONLY = ("chrono", "fstream", "iomanip", "iostream", "random", "sstream", "string", "vector")
_BUILT_IN = ("cuda_runtime.h", "device_launch_parameters.h")
# The real <cub/cub.cuh> also brings the device-wide algorithms, which are host code.
_CUB_PARTS = [
    *(f"block/block_{name}" for name in "adjacent_difference discontinuity exchange histogram load merge_sort".split()),
    *(f"block/block_{name}" for name in "radix_rank radix_sort reduce scan shuffle store".split()),
    *(f"warp/warp_{name}" for name in "exchange load merge_sort reduce scan store".split()),
]
_COMPLEX = "complex abs arg conj cos exp log norm polar pow sin sqrt".split()
_ALGORITHM = """#pragma once
namespace std {
template <class _Tp> __device__ constexpr const _Tp& min(const _Tp& __a, const _Tp& __b) {
    return __b < __a ? __b : __a;
}
template <class _Tp> __device__ constexpr const _Tp& max(const _Tp& __a, const _Tp& __b) {
    return __a < __b ? __b : __a;
}
template <class _Tp> __device__ constexpr const _Tp& clamp(const _Tp& __v, const _Tp& __low, const _Tp& __high) {
    return std::min(std::max(__v, __low), __high);
}
}
"""
_INTEGER_TYPE = r"u?int(?:8|16|32|64|ptr)_t"


@functools.cache
def standard_headers() -> dict[str, str]:
    headers = {path.name: path.read_text("ascii") for path in (Path(__file__).parent / "include").glob("*.h")}
    for name, functions in _FUNCTIONS.items():
        headers.setdefault(f"{name}.h", '#include "stdint.h"\n' * (name == "inttypes"))
        imports = "".join(f"using ::{function};\n" for function in functions.split())
        headers[f"c{name}"] = f"#pragma once\n#include <{name}.h>\nnamespace std {{\n{imports}}}\n"
    for name in _FROM_LIBCUDACXX:
        headers[name] = f"#pragma once\n#include <cuda/std/{name}>\nnamespace std {{ using namespace cuda::std; }}\n"
    headers["sys/types.h"] = "typedef unsigned short ushort; typedef unsigned uint; typedef unsigned long ulong;\n"
    imports = "".join(f"using cuda::std::{name};\n" for name in _COMPLEX)
    headers["thrust/complex.h"] = f"#pragma once\n#include <cuda/std/complex>\nnamespace thrust {{\n{imports}}}\n"
    headers["algorithm"] = _ALGORITHM
    headers["cub/cub.cuh"] = "".join(f"#include <cub/{part}.cuh>\n" for part in _CUB_PARTS)
    headers.update(dict.fromkeys(_HOST_ONLY, "namespace std {}\n"))
    headers.update(dict.fromkeys(_BUILT_IN, "#include <stdint.h>\n"))
    return dict(sorted(headers.items()))


def implicit_headers(text: str) -> list[str]:
    """What nvcc makes visible with no `#include`. Code written for NVRTC often brings its own typedefs."""
    defines_own = re.search(rf"\btypedef\b[\w \t]{{1,60}}\b{_INTEGER_TYPE}\s*;|\busing\s+{_INTEGER_TYPE}\s*=", text)
    wanted = {
        "stdint.h": rf"\b(?:{_INTEGER_TYPE}|U?INT\d+_M..|SIZE_MAX)\b" if not defines_own else None,
        "math.h": r"\b(?:M_[A-Z0-9_]+|INFINITY|NAN|HUGE_VALF?)\b",
        "cmath": r"\bstd::",
        "sys/types.h": r"\bu(?:short|int|long)\b" if not re.search(r"\bulong\s*[;=]", text) else None,
        "float.h": r"\b(?:FLT|DBL)_[A-Z]",
        "limits.h": r"\b(?:[A-Z]+_(?:MAX|MIN)|CHAR_BIT)\b",
    }
    headers = standard_headers()
    return [
        name
        for name, pattern in wanted.items()
        if pattern and re.search(pattern, text) and not _redefines(text, headers["math.h" if name == "cmath" else name])
    ]


def _redefines(text: str, header: str) -> bool:
    """Whether the text declares a constant under one of the header's macro names."""
    declared = set(re.findall(r"\b(?:float|double|int)\s+([A-Z][A-Z0-9_]+)\s*=", text))
    return any(f"#define {name} " in header for name in declared)
