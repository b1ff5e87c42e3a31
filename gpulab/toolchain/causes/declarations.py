"""Mistakes in declaring kernels, device functions and device variables."""

import re
from collections.abc import Iterator

from gpulab.errors import CompileError
from gpulab.text import error_at, line_at
from gpulab.toolchain.causes.complaint import Complaint, Elsewhere, Subject
from gpulab.toolchain.cpp.scanner import Statement, conditional_ranges

_PLAIN_VOID = re.compile(r"(?:(?:extern|static|inline)\s+)*void\s+\w+\s*\(")
_ARRAY = re.compile(r"(?:^|[;{])\s*((?:\w+[\s*]+)+)(\w+)\s*((?:\[[^][]*\]\s*)+)")
_RESULTS = "Give it a pointer parameter for its result, such as float* out, and store there: out[0] = ..."


def _is_mentioned(subject: Subject, function: Statement) -> bool:
    """In the body of another function, or in a macro."""
    name = re.compile(rf"\b{function.function}\b")
    bodies = (subject.code[slice(*each.body)] for each in subject.functions if each.body and each is not function)
    return any(map(name.search, (*bodies, *re.findall(r"#\s*define.*", subject.text))))


def _start(subject: Subject, function: Statement, qualifier: str) -> str:
    """How its declaration should begin."""
    written = subject.code[function.start : function.head_end]
    before = re.split(rf"\b{function.function}\s*\(", written)[0]
    before = re.sub(r"template\s*<.*>\s|\b(?:extern|__device__|__host__)\b", " ", before, flags=re.DOTALL)
    return " ".join([qualifier, *before.split(), f"{function.function}(...)"])


def _not_a_kernel(subject: Subject, function: Statement) -> str:
    name = function.function
    if not re.search(rf"\bvoid\s+{name}\b", function.head):
        return f"{name} is not a kernel. Write __global__ void {name}(...). {_RESULTS}"
    return f"{name} is not a kernel, since it has no __global__. Write {_start(subject, function, '__global__')}."


def _for_device(subject: Subject, function: Statement) -> str:
    start = _start(subject, function, "__host__ __device__" if subject.is_program else "__device__")
    return f"{function.function} is compiled for the CPU alone, so no kernel can call it. Write {start}."


def refuse_unmarked_kernels(text: str) -> None:
    """clang takes a kernel with no `__global__` for host code, and drops it in silence."""
    if not re.search(rf"(?:^|[;}}])\s*{_PLAIN_VOID.pattern}", text, re.MULTILINE):
        return
    subject, conditional = Subject(text, is_program=False), conditional_ranges(text)
    for function in subject.functions:
        if not _PLAIN_VOID.match(function.head) or any(function.start in each for each in conditional):
            continue
        uses_index = re.search(r"\b(?:thread|block)Idx\b", subject.code[function.start : function.end])
        is_declared_elsewhere = len(re.findall(rf"\b{function.function}\b", text)) > 1
        if (uses_index or not re.search("__global__|__device__", text)) and not _is_mentioned(subject, function):
            if not (is_declared_elsewhere and re.search(rf"__\s+void\s+{function.function}\b", subject.code)):
                error = error_at(text, subject.line_of(function), "this function is for the CPU.")
                raise CompileError(f"{error}\n{_not_a_kernel(subject, function)}", error.line)


def _defined(subject: Subject, name: str) -> Iterator[Statement]:
    return (each for each in subject.functions if each.function == name and "__global__" not in each.head)


def _unmarked_function(complaint: Complaint) -> str | Elsewhere | None:
    subject = complaint.subject
    if complaint.says("considered a host function"):
        function = complaint.function
        if not function or re.search("__(?:global|device|host)__", function.head):  # It is about a lambda.
            return None
        if _is_mentioned(subject, function):
            return _for_device(subject, function)
        if re.search(rf"\bvoid\s+{function.function}\b", function.head):
            return f"{_not_a_kernel(subject, function)} If it is only for kernels to call, write __device__ instead."
        return f"{_for_device(subject, function)} If it is host code, remove it and launch the kernel from Python."
    if complaint.says("call cannot be configured|kernel call to non-global function"):
        launched = complaint.has(r"(\w+)\s*(?:<[^<>]*>\s*)?<<<")
        if launched and (function := next(_defined(subject, launched[1]), None)):
            return Elsewhere(_not_a_kernel(subject, function), subject.line_of(function))
    if complaint.says(r"calling a __host__ function|(?:call|reference) to __host__ function"):
        for name in re.findall(r"(\w+)\s*(?:<[^<>]*>\s*)?\(", complaint.row):
            function = next((each for each in _defined(subject, name) if "__device__" not in each.head), None)
            if function and complaint.says(rf"\b{name}\b"):
                return Elsewhere(_for_device(subject, function), subject.line_of(function))
    if complaint.says(r"to __device__ function .*(?:from|in) __host__|__device__ function.*from a __host__"):
        function = complaint.function
        if function and re.search(rf"\b{function.function}\s*<<<", subject.code):
            return Elsewhere(_not_a_kernel(subject, function), subject.line_of(function))
    return None


def _not_launched(complaint: Complaint) -> str | None:
    if not complaint.says("call must be configured|call to global function .* not configured"):
        return None
    kernels = (each.function for each in complaint.subject.functions if "__global__" in each.head)
    name = next((name for name in kernels if complaint.has(rf"\b{name}\s*\(")), "kernel")
    if complaint.is_on_device:
        return f"{name} is a kernel, which cannot be called as a function. To call it, make it __device__."
    return f"A kernel is launched with a shape. Write {name}<<<blocks, threads>>>(...)."


def _returns_a_value(complaint: Complaint) -> str | None:
    if complaint.says("explicit type is missing|type specifier is required"):
        if kernel := complaint.has(r"__global__\s+(\w+)\s*\("):
            return f"A kernel's type is void. Write __global__ void {kernel[1]}(...)."
    function = complaint.function
    if function and "__global__" in function.head:
        if complaint.says("must have (?:a )?void return type"):
            return f"A kernel cannot return a value. Write __global__ void {function.function}(...). {_RESULTS}"
        if complaint.says("return value type does not match|should not return a value"):
            return f"A kernel cannot return a value. {_RESULTS}"
    return None


def _host_variable(complaint: Complaint) -> str | Elsewhere | None:
    def advice(name: str) -> str:
        return (
            f"{name} is in the CPU's memory, which a kernel cannot reach. Write __device__ before its type, or "
            "__constant__ if kernels only read it. Or pass it as a parameter."
        )

    if complaint.says("considered a host variable") and not complaint.has("__global__"):
        declared = complaint.has(r"^\s*(?:[\w:]+[\s*]+)+(\w+)\s*[=;\[,]")
        return advice(declared[1]) if declared else None
    used = complaint.says(r"""identifier "(\w+)" is undefined in device code|to __host__ variable '(\w+)'""")
    own = used and complaint.visible.find(used[1] or used[2])
    if own and own.kind == "instance":
        return Elsewhere(advice(own.name), line_at(complaint.subject.text, own.start))
    return None


def _array_size(complaint: Complaint) -> str | None:
    is_unknown = complaint.says("must have a constant value|variable.length array")
    is_missing = complaint.says(r'incomplete type ".*\[\]"|needs an explicit size')
    if not (is_unknown or is_missing) or not complaint.is_on_device:
        return None
    sized = (each for each in _ARRAY.finditer(complaint.row) if not re.fullmatch(r"[][\s]*\d[][\d\s]*", each[3]))
    if not (array := next(sized, None)):
        return None
    words, name, sizes = array[1].split(), array[2], [size.strip() for size in re.findall(r"\[(.*?)\]", array[3])]
    for word in re.findall(r"\w+", array[3]):
        own = complaint.visible.find(word)
        declared = complaint.subject.code[own.start : own.end] if own and own.kind == "instance" else ""
        if re.fullmatch(r"(?:unsigned |int |size_t )+\w+\s*=\s*\d+\s*", declared):
            return f"An array's size must be a constant, and {word} is a variable. Write const {declared.strip()};"
    example = "[256]" if len(sizes) == 1 else "[16]" * len(sizes)
    problem = "this has none" if is_missing else f"{' * '.join(sizes)} is known only when the kernel runs"
    advice = (
        f"An array's size must be known when it is compiled, and {problem}. "
        f"Write a constant that is large enough, as in {' '.join(words)} {name}{example};"
    )
    if "__shared__" not in words:
        return f"{advice} Or pass in an array to work in."
    element = " ".join(word for word in words if word not in ("__shared__", "static", "extern"))
    launch = "k<<<grid, block, bytes>>>" if complaint.subject.is_program else "k.configure(grid, block, shared=bytes)"
    kernel = complaint.function.function if complaint.function and "__global__" in complaint.function.head else None
    return (
        f"{advice}\nOr write extern __shared__ {element} {name}[];{' with one index,' if len(sizes) > 1 else ''} "
        f"and give its size at the launch: {kernel or 'kernel'}{launch[1:]}(...)."
    )


def _misplaced_memory(complaint: Complaint) -> str | None:
    if complaint.says("initializer not allowed for __shared__|initialization is not supported for __shared__"):
        scalar = complaint.has(r"__shared__[\w\s*]*?(\w+)\s*=\s*([^;,{]+);")
        store = (
            f"if (threadIdx.x == 0) {scalar[1]} = {scalar[2]};" if scalar else "have each thread set its own element,"
        )
        return (
            "A __shared__ variable cannot have an initial value, since all the block's threads share it. Declare it "
            f"with none. Then {'write ' if scalar else ''}{store} and call __syncthreads(); before it is read."
        )
    if complaint.says(r'automatic "__\w+__" variable|not allowed on non-static local variables'):
        return "A __constant__ or __device__ variable belongs to the whole module. Move it above the function."
    return None


RULES = _unmarked_function, _not_launched, _returns_a_value, _host_variable, _array_size, _misplaced_memory
