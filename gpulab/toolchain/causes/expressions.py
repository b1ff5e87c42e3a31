"""Mistakes inside a statement: with the built-in variables, with calls, and from habits of Python."""

import re

from gpulab.toolchain.causes.complaint import Complaint, Elsewhere
from gpulab.toolchain.cpp.scanner import split_at_commas
from gpulab.toolchain.cuda_names import CUDA_NAMES

_BUILT_IN = r"\b(threadIdx|blockIdx|blockDim|gridDim)\b"
_ABOUT_BUILT_IN = r"\b(?:uint3|dim3|__(?:thread|block|grid)(?:Idx|Dim))\b|operator ?\[\]|non-scalar arg"
_NO_OVERLOAD = (
    r"""no instance of (?:overloaded )?function (?:template )?"(\w+)"|no matching function for call to '(\w+)'"""
)


def unmatched_bracket(complaint: Complaint) -> str | None:
    """It comes before the other rules, since it can make any expression look wrong."""
    earlier = "".join(complaint.subject.rows[max(0, complaint.line - 20) : complaint.line - 1]).rstrip()
    if not complaint.row.rstrip().endswith(";") or not earlier.endswith((";", "{", "}")) or complaint.has("[{}]"):
        return None
    for opening, closing in ("[]", "()"):
        extra = complaint.row.count(opening) - complaint.row.count(closing)
        if extra and "for" not in re.findall(r"\w+", complaint.row + earlier[-80:].rpartition("{")[2]):
            has, lacks = (opening, closing) if extra > 0 else (closing, opening)
            return f"This line has a {has} with no {lacks} to match it."
    return None


def _built_in_variable(complaint: Complaint) -> str | None:
    if complaint.says("apparent call|called object type"):
        if called := complaint.has(rf"{_BUILT_IN}(\.[xyz])?\s*\("):
            return f"{called[1]} is a variable, not a function. Write {called[1]}{called[2] or '.x'}."
    if complaint.says("modifiable lvalue|no setter defined|not assignable"):
        if assigned := complaint.has(rf"{_BUILT_IN}\.[xyz](?=\s*(?:[-+*/]?=[^=]|\+\+|--))"):
            return f"{assigned[0]} is set by the launch. Copy it to a variable, as in int i = {assigned[0]};"
    if not complaint.says(_ABOUT_BUILT_IN):
        return None
    if used := complaint.has(rf"{_BUILT_IN}(?!\.[xyz]\b)(?:\s*(?:\.|->)\s*(\w+)|\[([012])\])?"):
        axis = "xyz"[int(used[3])] if used[3] else (used[2] or "").lower()
        axis = axis if axis in ("x", "y", "z") else "x"
        return f"{used[1]} is three numbers: .x, .y and .z. Write {used[1]}.{axis}."
    return None


def _not_called(complaint: Complaint) -> str | None:
    if complaint.says("has no effect|must be directly called|result unused|could not be resolved|cannot determine"):
        named = complaint.has(r"(?:^|[;{)]|else)\s*(\w+)\s*;")
        if named and named[1] in CUDA_NAMES and CUDA_NAMES[named[1]].kind == "function":
            return f"With no brackets, {named[1]} is not called, and does nothing. Write {named[1]}();"
    return None


def _wrong_arguments(complaint: Complaint) -> str | None:
    if named := complaint.says(_NO_OVERLOAD):
        name = named[1] or named[2]
    elif complaint.says("too (?:few|many) arguments"):
        called = re.findall(r"(\w+)\s*\(", complaint.row)
        called = [each for each in called if each not in ("if", "for", "while", "sizeof")]
        name = called[0] if len(called) == 1 else ""
    else:
        return None
    call = complaint.has(rf"(?<![\w.:>]){name}\s*\(((?:[^()]|\([^()]*\))*)\)")
    if name not in CUDA_NAMES or not call or complaint.visible.find(name) or complaint.says("call to __host__"):
        return None
    known, arguments = CUDA_NAMES[name], [each.strip() for each in split_at_commas(call[1])]
    if name.startswith("atomic"):
        target = re.fullmatch(r"(\*?)(\w+)(\[[^][]*\])?", arguments[0])
        own = target and complaint.visible.find(target[2])
        if target and own and (target[1] or target[3] or not re.search(r"[*\[]", _declaration(complaint, target[2]))):
            address = target[2] if target[1] else f"&{arguments[0]}"
            return f"{name} takes an address. Write {name}({', '.join([address, *arguments[1:]])})."
        return f"It is {known.usage}. Both have the same type T, which is {dict(known.operands)['value']}."
    required = sum("=" not in parameter for parameter in known.usage.split(","))
    if "unsigned mask," in known.usage and len(arguments) == required - 1:
        return f"First comes a mask of the lanes that take part. Write {name}(0xffffffff, {call[1].strip()})."
    return f"It is {known.usage}."


def _declaration(complaint: Complaint, name: str) -> str:
    """Its type, and the bracket after its name if it is an array."""
    own = complaint.visible.find(name)
    is_array = own and re.search(rf"\b{name}\s*\[", complaint.subject.code[own.start : own.end])
    return f"{own.type if own else ''}{'[' if is_array else ''}"


def _arrays(complaint: Complaint) -> str | None:
    if complaint.says("must have pointer-to-object type|subscripted value is not an array"):
        twice = complaint.has(r"(\w+)\[([^][]+)\]\[([^][]+)\]")
        if twice and "*" in _declaration(complaint, twice[1]):
            row = twice[2] if twice[2].isalnum() else f"({twice[2]})"
            return (
                f"{twice[1]} is a pointer, and knows nothing of rows. Pass the number of columns as int width, and "
                f"write {twice[1]}[{row} * width + {twice[3]}]."
            )
    if complaint.says("must have class type|is not a structure or union"):
        if asked := complaint.has(r"(\w+)\.(?:size|length|shape)\b"):
            return f"{asked[1]} does not know its length. Pass that as another parameter, such as int n."
    return None


def _pointers(complaint: Complaint) -> str | None:
    def is_pointer(name: str) -> bool:
        return bool(re.search(r"[*\[]", _declaration(complaint, name)))

    if complaint.says("apparent call|called object type"):
        for name, index in re.findall(r"(?<![\w.>])(\w+)\s*\(([^(),]+)\)", complaint.row):
            if (own := complaint.visible.find(name)) and own.kind != "function" and is_pointer(name):
                return f"An index goes in square brackets. Write {name}[{index}]."
    if complaint.says("modifiable lvalue|read-only variable is not assignable"):
        stored = complaint.has(r"(?:^|[;{)]|else)\s*(\w+)\s*\[[^][]*\]\s*[-+*/]?=[^=]")
        if stored and re.match(r"const\s[\w\s]*\*", _declaration(complaint, stored[1])):
            return f"{stored[1]} is declared const, so its elements can only be read. To write them, remove const."
    return None


def _python_statement(complaint: Complaint) -> str | None:
    if not complaint.says("expected"):
        return None
    if loop := complaint.has(r"^\s*for[\s(]+(?:int\s+)?(\w+)\s+in\s+range\s*\(([^(),]+)(?:,([^(),]+))?\)"):
        name, (start, stop) = loop[1], (loop[2], loop[3]) if loop[3] else ("0", loop[2])
        heading = f"for (int {name} = {start.strip()}; {name} < {stop.strip()}; {name}++)"
        return f"That loop is Python's. Write {heading} {{ ... }}"
    test = complaint.has(r"^\s*(if|while)(?:\s*\(([^{};()]+)\)\s*:|\s+(?!constexpr)(\w[^{};:]*?)\s*[:{])")
    if test:
        condition = complaint.written[slice(*test.span(2 if test[2] else 3))]
        return f"A condition goes in round brackets, and its body in braces. Write {test[1]} ({condition}) {{ ... }}"
    return None


def _arithmetic(complaint: Complaint) -> str | None:
    if complaint.says(r'operand of "\*" must be a pointer|indirection requires pointer') and complaint.has(r"\*\*"):
        return "C++ has no ** for powers. Write powf(a, b), or a * a for a square."
    if complaint.says("must have integral|subscript is not an integer|invalid operands.*'(?:float|double)'"):
        if complaint.has("%") and not complaint.says("subscript"):
            return "% is only for integers. For floats, write fmodf(a, b)."
        if complaint.has(r"\^") and not complaint.says("subscript"):
            return "^ is the exclusive or of integers. For a power, write powf(a, b)."
        if complaint.has(r"\[") and not complaint.has("<<|>>|[&|~]") and not complaint.says("invalid operands"):
            return "An index must be an integer. Compute it with ints, or convert it, as in x[(int)position]."
    vector = complaint.says(r"(?s)(?:no operator \"[-+*/]=?\"|invalid operands).*?\b((?:float|int|double)[234])\b")
    if vector:
        return f"{vector[1]} has no arithmetic operators. Compute each member, as in a.x + b.x."
    return None


def _floor_division(complaint: Complaint) -> Elsewhere | None:
    """In `half = n // 2;` the semicolon is part of a comment. NVIDIA's compilers miss it only at the next statement."""
    if not complaint.says(r"""expected (?:a ";"|';')"""):
        return None
    written = complaint.subject.text.split("\n")
    before = next((n for n in range(complaint.line - 1, 0, -1) if complaint.subject.rows[n - 1].strip()), 1)
    line = before if complaint.says("expected a") else complaint.line
    if re.fullmatch(r"[^;/]*=[^;/]*[\w)\]]\s*//\s*[\w.]+(?:\s*[-+*/%]\s*[\w.]+)*\s*;\s*", written[line - 1][:400]):
        return Elsewhere(
            "// starts a comment in C++. Write /, which drops the remainder when both sides are ints.", line
        )
    return None


def _punctuation(complaint: Complaint) -> str | Elsewhere | None:
    if complaint.says("preprocessing directive") and re.match(r"\s*#\s", complaint.written):
        return "A comment starts with // in C++. Write // in place of #."
    if complaint.says(r"""expected (?:a ";"|';')"""):
        rows = complaint.subject.rows
        line = next((n for n in range(complaint.line - 1, 0, -1) if rows[n - 1].strip()), 0)
        before = rows[line - 1].strip() if line and complaint.says("expected a") else ""  # clang has the right line.
        is_heading = re.match(r"(?:\}\s*)?(?:(?:if|for|while|else)\b.*\)|else|do)$|template\b|__global__", before)
        if re.search(r"(?:[\w)\]]|\+\+|--)$", before) and not is_heading and complaint.has(r"^\s*[\w}]"):
            return Elsewhere(f"Line {line} has no semicolon. Write ; at its end.", line)
    return None


RULES = (
    _python_statement,
    _built_in_variable,
    _not_called,
    _wrong_arguments,
    _arrays,
    _pointers,
    _arithmetic,
    _floor_division,
    _punctuation,
)
