"""Parts of the C and C++ libraries that a kernel cannot use, and what takes their place."""

import re

from gpulab.toolchain.causes.complaint import Complaint

_REFUSED = (
    r"is undefined|undeclared identifier|has no member|no (?:member|type|template) named|unknown type name"
    r"|__host__ (?:function|variable)|name followed by"
)
_FORMATS = "%d is for an int, %u for an unsigned, and %f for a float or a double"
_RANDOM = (
    "Fill an array with random numbers on the host, and pass it in. Or, with NVIDIA's compilers, add "
    "#include <curand_kernel.h> and give each thread a generator:\n"
    "  curandState state;\n"
    "  curand_init(1234, blockIdx.x * blockDim.x + threadIdx.x, 0, &state);\n"
    "Then curand_uniform(&state) is a float from 0 to 1, and curand(&state) is an unsigned."
)
_INSTEAD = {
    "rand srand random drand48 rand_r RAND_MAX mt19937 random_device default_random_engine uniform_real_distribution "
    "uniform_int_distribution normal_distribution": _RANDOM,
    "vector list deque valarray": (
        "For a thread's own few values, write an array of a fixed size, as in float v[16]; For the kernel's data, "
        "take a pointer and a length, as in (float* v, int n)."
    ),
    "map unordered_map set unordered_set queue stack priority_queue": "Keep the values in a plain array.",
    "string to_string stringstream": 'Write a const char*, as in const char* s = "text"; or an array of char.',
    "sort stable_sort qsort": "Sort a thread's few values with a loop, or sort the whole array on the host.",
    "accumulate reduce fill copy reverse find max_element min_element transform": "Write it as a loop.",
    "swap": "Swap through a third variable, as in float old = a; a = b; b = old;",
    "min max": "Write min(a, b) or max(a, b), with no std::.",
    "exit abort": "Write return; to end this thread, or __trap(); to stop the kernel with an error.",
    "cin scanf getchar fopen fread fwrite fscanf ifstream ofstream fstream": (
        "Read and write on the host, and pass the values as parameters."
    ),
    "fprintf puts putchar sprintf snprintf": f'A kernel can only print with printf("...", ...), where {_FORMATS}.',
    "time chrono gettimeofday": "Write clock64(), which counts this SM's cycles, or time the whole launch.",
    "strlen strcpy strcmp strcat": "Loop over the characters, up to the one that is 0.",
    "calloc realloc": "Write malloc, and then memset or memcpy.",
}
_ADVICE = {name: advice for names, advice in _INSTEAD.items() for name in names.split()}


def _host_library(complaint: Complaint) -> str | None:
    if complaint.says("does not support exception handling|cannot use '(?:throw|try)'"):
        return "A kernel has no exceptions. Write assert(condition); to stop it, or store a flag that the host reads."
    if not (complaint.says(_REFUSED) and complaint.is_on_device):
        return None
    if stream := complaint.has(r"(?:std::)?\b(?:cout|cerr|clog)\s*<<"):
        return f"{stream[0].rstrip('< ')} exists only on the host. {_as_printf(complaint, stream.end())}"
    # With no std:: before it, a word such as `time` or `set` may be a variable that was never declared.
    for used in re.finditer(r"\bstd::(\w+)|(?<![\w.:>])(\w+)\s*[(<]|\b(string|RAND_MAX)\b", complaint.row):
        name = used[1] or used[2] or used[3]
        is_own = not used[1] and any(each.function == name for each in complaint.subject.functions)
        if name in _ADVICE and complaint.says(rf"(?<![a-zA-Z]){name}\b") and not is_own:
            return f"{'std::' if used[1] else ''}{name} exists only on the host. {_ADVICE[name]}"
    return None


def _as_printf(complaint: Complaint, start: int) -> str:
    end = complaint.row.find(";", start)
    if end < 0 or re.search(r"\([^)]*<<|\b(?:setw|setprecision|hex|fixed)\b", complaint.row[start:end]):
        return f'Write printf("value %f\\n", value); where {_FORMATS}.'
    edges = [start, *(start + at for sign in re.finditer("<<", complaint.row[start:end]) for at in sign.span()), end]
    text, arguments = "", []
    for left, right in zip(edges[::2], edges[1::2], strict=True):
        item = complaint.written[left:right].strip()
        if item in ("endl", "std::endl"):
            text += "\\n"
        elif re.fullmatch(r"\".*\"|'[^\"]+'", item):
            text += item[1:-1].replace("%", "%%")
        else:
            conversion, argument = _conversion(complaint, item)
            text += conversion
            arguments.append(argument)
    call = ", ".join([f'"{text}"', *arguments])
    return f"Write printf({call});"


def _conversion(complaint: Complaint, item: str) -> tuple[str, str]:
    """A format and its argument. A number of an unknown type is printed as a double."""
    if re.fullmatch(r"(?:thread|block|grid)(?:Idx|Dim)\.[xyz]", item):
        return "%u", item
    if (variable := re.fullmatch(r"(\w+)(\[[^][]*\])?", item)) and (own := complaint.visible.find(variable[1])):
        kind = "".join(word for word in re.findall(r"\w+|\*", own.type) if word != "const" and word[0] != "_")
        kind = kind.removesuffix("*") if variable[2] else kind
        formats = {"int": "%d", "unsigned": "%u", "unsignedint": "%u", "float": "%g", "double": "%g", "char*": "%s"}
        if conversion := formats.get(kind, "%p" if kind.endswith("*") else ""):
            return conversion, item
    return "%.15g", f"(double)({item})"


RULES = (_host_library,)
