"""The math library, and the intrinsics for floats, integers and 16-bit floats."""

from collections.abc import Iterator

from gpulab.toolchain.cuda_names.cuda_name import CudaName, function

_ANY, _ANGLE, _POSITIVE, _UNIT = "any number", "an angle in radians", "above 0", "from -1 to 1"
_MATH = {
    "sqrt": ("the square root of x", {"x": "0 or more"}),
    "rsqrt": ("1 / sqrt(x)", {"x": _POSITIVE}),
    "cbrt": ("the cube root of x", {"x": _ANY}),
    "rcbrt": ("1 / cbrt(x)", {"x": "not 0"}),
    "hypot": ("sqrt(x * x + y * y), with no overflow on the way", {"x": "one side", "y": "the other"}),
    "norm3d": ("the length of a vector", dict.fromkeys("xyz", "a component")),
    "exp": ("e to the power x", {"x": _ANY}),
    "exp2": ("2 to the power x", {"x": _ANY}),
    "exp10": ("10 to the power x", {"x": _ANY}),
    "expm1": ("exp(x) - 1, accurately near 0", {"x": _ANY}),
    "log": ("the natural logarithm of x", {"x": _POSITIVE}),
    "log2": ("the logarithm of x to base 2", {"x": _POSITIVE}),
    "log10": ("the logarithm of x to base 10", {"x": _POSITIVE}),
    "log1p": ("log(1 + x), accurately near 0", {"x": "above -1"}),
    "pow": ("x to the power y. For a square, x * x is far faster", {"x": "the base", "y": "the exponent"}),
    "sin": ("the sine of x", {"x": _ANGLE}),
    "cos": ("the cosine of x", {"x": _ANGLE}),
    "tan": ("the tangent of x", {"x": _ANGLE}),
    "sinpi": ("sin(pi * x), with no rounding of pi", {"x": "an angle in half turns"}),
    "cospi": ("cos(pi * x), with no rounding of pi", {"x": "an angle in half turns"}),
    "asin": ("the angle whose sine is x, in radians", {"x": _UNIT}),
    "acos": ("the angle whose cosine is x, in radians", {"x": _UNIT}),
    "atan": ("the angle whose tangent is x, in radians", {"x": _ANY}),
    "atan2": ("the angle of the point (x, y), from -pi to pi", {"y": "up", "x": "across"}),
    "sinh": ("the hyperbolic sine of x", {"x": _ANY}),
    "cosh": ("the hyperbolic cosine of x", {"x": _ANY}),
    "tanh": ("the hyperbolic tangent of x", {"x": _ANY}),
    "asinh": ("the inverse of sinh", {"x": _ANY}),
    "acosh": ("the inverse of cosh", {"x": "1 or more"}),
    "atanh": ("the inverse of tanh", {"x": _UNIT}),
    "erf": ("the error function of x", {"x": _ANY}),
    "erfc": ("1 - erf(x), accurately for a large x", {"x": _ANY}),
    "erfinv": ("the inverse of erf", {"x": _UNIT}),
    "normcdf": ("the chance that a standard normal number is below x", {"x": _ANY}),
    "normcdfinv": ("the inverse of normcdf", {"x": "from 0 to 1"}),
    "tgamma": ("the gamma function of x", {"x": _ANY}),
    "lgamma": ("the logarithm of the gamma function's size", {"x": _ANY}),
    "fabs": ("x without its sign", {"x": _ANY}),
    "floor": ("x rounded down", {"x": _ANY}),
    "ceil": ("x rounded up", {"x": _ANY}),
    "trunc": ("x rounded towards 0", {"x": _ANY}),
    "round": ("the nearest whole number, with halves going away from 0. rint is faster", {"x": _ANY}),
    "rint": ("the nearest whole number, with halves going to the even one", {"x": _ANY}),
    "nearbyint": ("the same as rint", {"x": _ANY}),
    "fmin": ("the smaller number. If one is NaN, it gives the other", dict.fromkeys("xy", _ANY)),
    "fmax": ("the larger number. If one is NaN, it gives the other", dict.fromkeys("xy", _ANY)),
    "fdim": ("x - y, or 0 if that is negative", dict.fromkeys("xy", _ANY)),
    "fmod": ("the remainder of x / y, with the sign of x", {"x": _ANY, "y": "not 0"}),
    "remainder": ("x less the nearest multiple of y", {"x": _ANY, "y": "not 0"}),
    "copysign": ("x with the sign of y", {"x": "gives the size", "y": "gives the sign"}),
    "nextafter": ("the next number after x", {"x": "where to start", "y": "which way to go"}),
    "fma": ("x * y + z, rounded once", {"x": "a factor", "y": "a factor", "z": "what is added"}),
}
_ROUNDINGS = {"rn": "to the nearest", "rz": "towards 0", "ru": "up", "rd": "down"}
_ARRAYS = {"float": "x", "double": "d", "int": "counts", "long long": "counts"}
"""The array of each type that examples use. Other integers use `bits`."""


def _call(result: str, name: str, kind: str, meaning: str, operands: dict[str, str], arch: int = 0) -> CudaName:
    """A function whose operands all have one type."""
    places = [f"{_ARRAYS.get(kind, 'bits')}[{index}]" for index in ("i", "0", "1")[: len(operands)]]
    example = f"{_ARRAYS.get(result, 'bits')}[i] = {name}({', '.join(places)});"
    usage = f"{result} {name}({', '.join(f'{kind} {operand}' for operand in operands)})"
    return CudaName(name, "function", usage, meaning, example, (*operands.items(),), arch)


def _library() -> Iterator[CudaName]:
    for name, (what, operands) in _MATH.items():
        yield _call("float", f"{name}f", "float", f"Returns {what}.", operands)
        yield _call("double", name, "double", f"Returns {what}. Given floats, it is {name}f.", operands)
    for kind, suffix, array in [("float", "f", "x"), ("double", "", "d")]:
        for name, angle in [("sincos", _ANGLE), ("sincospi", "an angle in half turns")]:
            yield function(
                f"void {name}{suffix}({kind} x, {kind}* sine, {kind}* cosine)",
                "Computes a sine and a cosine together, for less than the cost of both.",
                f"{kind} sine, cosine;\n{name}{suffix}({array}[i], &sine, &cosine);",
                x=angle,
                sine="where the sine goes",
                cosine="where the cosine goes",
            )
        usage, example = f"{kind} ldexp{suffix}({kind} x, int power)", f"y[i] = ldexp{suffix}({array}[i], 3);"
        yield function(usage, "Returns x times a power of 2.", example, x=_ANY, power="the exponent")
        usage, example = f"{kind} frexp{suffix}({kind} x, int* power)", f"y[i] = frexp{suffix}({array}[i], &counts[i]);"
        meaning = "Splits x into a fraction whose size is from 0.5 up to 1, which it returns, and a power of 2."
        yield function(usage, meaning, example, x=_ANY, power="where the exponent goes")
        usage, example = f"{kind} modf{suffix}({kind} x, {kind}* whole)", f"y[i] = modf{suffix}(2.5f, &{array}[i]);"
        yield function(usage, "Returns the part of x after the point.", example, x=_ANY, whole="where the rest goes")
    for name, what in [("isnan", "NaN"), ("isinf", "infinite"), ("isfinite", "neither infinite nor NaN")]:
        yield _call("bool", name, "float", f"Returns whether x is {what}.", {"x": "a float or a double"})
    for name, which in [("min", "smaller"), ("max", "larger")]:
        usage, example = f"T {name}(T a, T b)", f"counts[i] = {name}(i, n - 1);"
        yield function(usage, f"Returns the {which} number.", example, a="an integer or a float", b="the same type")
    yield function("T abs(T x)", "Returns x without its sign.", "counts[i] = abs(i - n);", x="an integer or a float")


def _floats() -> Iterator[CudaName]:
    for name in ("exp", "exp10", "log", "log2", "log10", "pow", "sin", "cos", "tan"):
        meaning = f"A faster and less accurate {name}f, from the special function unit. --use_fast_math picks it."
        operands = _MATH[name][1]
        if _ANGLE in operands.values():
            operands = {"x": f"{_ANGLE}; the error grows outside -pi to pi"}
        yield _call("float", f"__{name}f", "float", meaning, operands)
    yield function(
        "void __sincosf(float x, float* sine, float* cosine)",
        "A faster and less accurate sincosf.",
        "float sine, cosine;\n__sincosf(x[i], &sine, &cosine);",
        x=_ANGLE,
        sine="where the sine goes",
        cosine="where the cosine goes",
    )
    operands = {"x": _ANY, "y": "smaller in size than 2 to the 126, or the result is 0"}
    yield _call("float", "__fdividef", "float", "A faster and less accurate x / y.", operands)
    yield _call("float", "__saturatef", "float", "Clamps x to between 0 and 1.", {"x": "NaN gives 0"})
    yield _call("float", "__frsqrt_rn", "float", "Returns 1 / sqrt(x), rounded to the nearest.", {"x": _POSITIVE})
    for mode, rounded in _ROUNDINGS.items():
        for kind in ("float", "double"):
            for name, formula in [
                *[("add", "x + y"), ("sub", "x - y"), ("mul", "x * y"), ("div", "x / y")],
                *[("rcp", "1 / x"), ("sqrt", "sqrt(x)")],
            ]:
                meaning = f"Returns {formula}, rounded {rounded}."
                if name in ("add", "sub", "mul"):
                    meaning += " The compiler never merges it into an fma."
                operands = {operand: f"a {kind}" for operand in "xy" if operand in formula}
                yield _call(kind, f"__{kind[0]}{name}_{mode}", kind, meaning, operands)
            name = f"__fmaf_{mode}" if kind == "float" else f"__fma_{mode}"
            yield _call(kind, name, kind, f"Returns x * y + z, rounded once, {rounded}.", _MATH["fma"][1])
        types = {"uint": "unsigned", "ll": "long long"}
        for pair in "float2int float2uint float2ll double2int double2float int2float uint2float ll2float".split():
            source, result = (types.get(name, name) for name in pair.split("2"))
            meaning = f"Converts {source} to {result}, rounding {rounded}."
            yield _call(result, f"__{pair}_{mode}", source, meaning, {"x": "the value to convert"})
    types = {"uint": "unsigned", "longlong": "long long"}
    for first, second in [("float", "int"), ("float", "uint"), ("double", "longlong")]:
        for old, new in [(first, second), (second, first)]:
            source, result = types.get(old, old), types.get(new, new)
            meaning = f"Takes the same bits as {result}. It costs no instruction."
            yield _call(result, f"__{old}_as_{new}", source, meaning, {"x": "the bits"})


def _integers() -> Iterator[CudaName]:
    for name, result, meaning in [
        ("popc", "int", "Counts the bits that are set."),
        ("clz", "int", "Counts the zeros above the highest bit that is set."),
        ("ffs", "int", "Returns the position of the lowest bit that is set, counting from 1; or 0 if none is."),
        ("brev", "", "Reverses the order of the bits."),
    ]:
        for suffix, kind, bits in [("", "unsigned", 32), ("ll", "unsigned long long", 64)]:
            yield _call(result or kind, f"__{name}{suffix}", kind, meaning, {"x": f"{bits} bits"})
    factors = dict.fromkeys("xy", "a factor")
    for sign, kind, wide in [("", "int", "long long"), ("u", "unsigned", "unsigned long long")]:
        yield _call(kind, f"__{sign}mulhi", kind, "Returns the upper 32 bits of the 64-bit product.", factors)
        yield _call(wide, f"__{sign}mul64hi", wide, "Returns the upper 64 bits of the 128-bit product.", factors)
        meaning = "Multiplies the low 24 bits of each. On today's GPUs, x * y is no slower."
        yield _call(kind, f"__{sign}mul24", kind, meaning, factors)
        operands = {"x": "one number", "y": "the other", "z": "what is added"}
        yield _call("unsigned", f"__{sign}sad", kind, "Returns the distance between x and y, plus z.", operands)
        meaning = "Returns (x + y + 1) >> 1, with no overflow."
        yield _call(kind, f"__{sign}rhadd", kind, meaning, {"x": "one number", "y": "the other"})
    selector = "four hex digits, each the number of a byte from 0 to 7; the lowest digit picks the lowest byte"
    operands = {"x": "bytes 0 to 3", "y": "bytes 4 to 7", "selector": selector}
    yield _call("unsigned", "__byte_perm", "unsigned", "Builds a word from any four of eight bytes.", operands)
    operands = {"low": "the lower 32 bits", "high": "the upper 32 bits", "shift": "taken modulo 32"}
    for side, meaning in [("l", "left, and returns the upper"), ("r", "right, and returns the lower")]:
        meaning = f"Shifts two words as one to the {meaning} word. With the same word twice, it rotates."
        yield _call("unsigned", f"__funnelshift_{side}", "unsigned", meaning, operands)
    operands = {"a": "four bytes", "b": "four bytes", "c": "what is added"}
    yield _call("int", "__dp4a", "int", "Returns the dot product of two sets of four bytes, plus c.", operands, 61)
    for half, which in [("lo", "lower"), ("hi", "upper")]:
        operands = {"a": "two 16-bit numbers", "b": f"its {which} two bytes are used", "c": "what is added"}
        yield _call("int", f"__dp2a_{half}", "int", "Returns the dot product of two pairs, plus c.", operands, 61)
    for name, what in [
        ("add", "sums, which wrap around"),
        ("sub", "differences, which wrap around"),
        ("addus", "unsigned sums, which stop at the largest value"),
        ("subus", "unsigned differences, which stop at 0"),
        ("absdiffu", "unsigned distances"),
        ("avgu", "unsigned means, rounded up"),
        ("minu", "unsigned minima"),
        ("maxu", "unsigned maxima"),
    ]:
        for count, parts in [(2, "two 16-bit numbers"), (4, "four bytes")]:
            meaning = f"Takes each word as {parts}, and returns their {what}."
            yield _call("unsigned", f"__v{name}{count}", "unsigned", meaning, dict.fromkeys("ab", parts))


def _halves() -> Iterator[CudaName]:
    one, two = "half h = __float2half(x[i]);\n", "half2 pair = __floats2half2_rn(x[0], x[1]);\n"
    for usage, meaning, example in [
        ("half __float2half(float x)", "Rounds a float to the nearest half.", f"{one}y[i] = __half2float(h);"),
        ("half __float2half_rn(float x)", "The same as __float2half.", "half h = __float2half_rn(x[i]);"),
        ("half __double2half(double x)", "Rounds a double to the nearest half.", "half h = __double2half(d[i]);"),
        ("half __int2half_rn(int x)", "Rounds an int to the nearest half.", "half h = __int2half_rn(i);"),
        ("float __half2float(half x)", "Widens a half, exactly.", f"{one}y[i] = __half2float(h);"),
        ("int __half2int_rn(half x)", "Rounds a half to the nearest int.", f"{one}counts[i] = __half2int_rn(h);"),
        ("half2 __floats2half2_rn(float low, float high)", "Rounds two floats into a pair.", two.strip()),
        ("half2 __float2half2_rn(float x)", "Rounds a float into both of a pair.", "half2 p = __float2half2_rn(1);"),
        ("half2 __float22half2_rn(float2 x)", "Rounds a float2.", "half2 p = __float22half2_rn(make_float2(1, 2));"),
        ("half2 __halves2half2(half low, half high)", "Makes a pair.", f"{one}half2 pair = __halves2half2(h, h);"),
        ("float2 __half22float2(half2 x)", "Widens both of a pair.", f"{two}float2 both = __half22float2(pair);"),
        ("float __low2float(half2 x)", "Widens the first of a pair.", f"{two}y[i] = __low2float(pair);"),
        ("float __high2float(half2 x)", "Widens the second of a pair.", f"{two}y[i] = __high2float(pair);"),
        ("half __low2half(half2 x)", "Returns the first of a pair.", f"{two}half h = __low2half(pair);"),
        ("half __high2half(half2 x)", "Returns the second of a pair.", f"{two}half h = __high2half(pair);"),
        ("unsigned short __half_as_ushort(half x)", "Returns a half's bits.", f"{one}bits[i] = __half_as_ushort(h);"),
        ("half __ushort_as_half(unsigned short x)", "Takes bits as a half.", "half one = __ushort_as_half(0x3c00);"),
    ]:
        yield function(usage, meaning, example)
    for name, what, names, arch in [
        ("add", "a + b", "ab", 0),
        ("sub", "a - b", "ab", 0),
        ("mul", "a * b", "ab", 0),
        ("fma", "a * b + c, rounded once", "abc", 53),
        ("neg", "-a", "a", 0),
        ("abs", "a without its sign", "a", 0),
        ("min", "the smaller of a and b", "ab", 0),
        ("max", "the larger of a and b", "ab", 0),
    ]:
        for kind, start, variable, where in [("half", one, "h", ""), ("half2", two, "pair", ", for both of a pair")]:
            full = f"__h{name}{kind[4:]}"
            usage = f"{kind} {full}({', '.join(f'{kind} {operand}' for operand in names)})"
            example = f"{start}{variable} = {full}({', '.join(variable for _ in names)});"
            operands = ((", ".join(names), f"{kind}, or __nv_bfloat16{kind[4:]} with <cuda_bf16.h>"),)
            yield function(usage, f"Returns {what}{where}.", example, arch)._replace(operands=operands)
    meaning, example = "Returns a / b.", f"{one}h = __hdiv(h, h);"
    yield function("half __hdiv(half a, half b)", meaning, example, a="the dividend", b="the divisor")
    for name, sign in [("eq", "=="), ("ne", "!="), ("lt", "<"), ("le", "<="), ("gt", ">"), ("ge", ">=")]:
        usage, example = f"bool __h{name}(half a, half b)", f"{one}bits[i] = __h{name}(h, __float2half(1));"
        yield function(usage, f"Returns a {sign} b, which is false if either is NaN.", example)
    for name in ("sqrt", "rsqrt", "exp", "exp2", "log", "log2", "sin", "cos"):
        what, operand = _MATH[name][0], _MATH[name][1]["x"]
        arch = 0 if name in ("sqrt", "rsqrt", "exp2") else 53
        yield function(f"half h{name}(half x)", f"Returns {what}.", f"{one}h = h{name}(h);", arch, x=operand)


def _bfloats() -> Iterator[CudaName]:
    one = "__nv_bfloat16 b = __float2bfloat16(x[i]);\ny[i] = __bfloat162float(b);"
    two = "__nv_bfloat162 pair = __floats2bfloat162_rn(x[0], x[1]);\nfloat2 both = __bfloat1622float2(pair);"
    yield function("__nv_bfloat16 __float2bfloat16(float x)", "Rounds a float to the nearest bfloat16.", one)
    yield function("float __bfloat162float(__nv_bfloat16 x)", "Widens a bfloat16, exactly.", one)
    yield function("__nv_bfloat162 __floats2bfloat162_rn(float low, float high)", "Rounds two floats into a pair.", two)
    yield function("float2 __bfloat1622float2(__nv_bfloat162 x)", "Widens both of a pair.", two)


def _constants() -> Iterator[CudaName]:
    for kind, name, meaning in [
        ("float", "INFINITY", "Larger than every other float."),
        ("float", "NAN", "Not a number. It equals nothing, not even itself."),
        ("float", "FLT_MAX", "The largest finite float, about 3.4e38. The lowest is -FLT_MAX."),
        ("float", "FLT_MIN", "The smallest normal float above 0, about 1.2e-38."),
        ("float", "FLT_EPSILON", "The step from 1 to the next float, about 1.2e-7."),
        ("double", "DBL_MAX", "The largest finite double, about 1.8e308."),
        ("double", "M_PI", "Pi, as a double. Write (float)M_PI to keep a calculation in floats."),
        ("int", "INT_MAX", "The largest int, 2147483647."),
        ("int", "INT_MIN", "The lowest int, -2147483648."),
        ("unsigned", "UINT_MAX", "The largest unsigned, 4294967295."),
    ]:
        yield CudaName(name, "instance", f"{kind} {name}", meaning, f"{_ARRAYS.get(kind, 'bits')}[i] = {name};")


NAMES = [
    *_library(),
    *_floats(),
    *_integers(),
    *(each._replace(header="cuda_fp16.h") for each in _halves()),
    *(each._replace(header="cuda_bf16.h") for each in _bfloats()),
    *_constants(),
]
