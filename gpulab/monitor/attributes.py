"""The driver's attributes in groups and in readable units, with those that bound a kernel first."""

import re
from collections.abc import Callable, Mapping

from gpulab.display.panels import SectionRow, Sections
from gpulab.display.quantities import rate, size

ESSENTIAL = "For writing kernels"
# The driver's name, a label, and what the value limits. A name that ends in _ stands for its X, Y and Z.
_ESSENTIALS = (
    ("MULTIPROCESSOR_COUNT", "Multiprocessors (SMs)", "A grid with fewer blocks than this leaves some of them idle."),
    ("WARP_SIZE", "Threads per warp", "A block size that is not a multiple of this wastes lanes."),
    ("MAX_THREADS_PER_BLOCK", "Threads per block", "The limit on block.x * block.y * block.z."),
    ("MAX_BLOCK_DIM_", "Block dimensions", "The limit on each of block.x, block.y and block.z."),
    ("MAX_GRID_DIM_", "Grid dimensions", "The limit on each of grid.x, grid.y and grid.z."),
    ("MAX_THREADS_PER_MULTIPROCESSOR", "Threads per SM", "This many resident threads are 100% occupancy."),
    ("MAX_BLOCKS_PER_MULTIPROCESSOR", "Blocks per SM", "Small blocks reach this limit before they fill the SM."),
    ("MAX_REGISTERS_PER_MULTIPROCESSOR", "Registers per SM", "Split among the resident threads, at most 255 to each."),
    ("MAX_REGISTERS_PER_BLOCK", "Registers per block", "Caps the block size of a kernel with many registers."),
    ("MAX_SHARED_MEMORY_PER_BLOCK", "Static shared memory per block", "The limit on __shared__ arrays of fixed size."),
    ("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN", "Shared memory per block", "The limit with shared=..., static included."),
    ("MAX_SHARED_MEMORY_PER_MULTIPROCESSOR", "Shared memory per SM", "Split among the resident blocks."),
    ("RESERVED_SHARED_MEMORY_PER_BLOCK", "Reserved shared memory", "The driver adds this to what each block takes."),
    ("TOTAL_CONSTANT_MEMORY", "Constant memory", "The limit on a module's __constant__ variables together."),
    ("L2_CACHE_SIZE", "L2 cache", "Timings on less data measure the cache, not the memory."),
    ("SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO", "float32 to float64 speed", "A literal such as 2.0 makes a sum double."),
    ("COOPERATIVE_LAUNCH", "Cooperative launches", "grid.sync() needs them."),
    ("CLUSTER_LAUNCH", "Clusters", "Blocks need them to reach each other's shared memory."),
    ("KERNEL_EXEC_TIMEOUT", "Time limit on kernels", "If set, a kernel that runs for seconds loses the context."),
    ("ASYNC_ENGINE_COUNT", "Copy engines", "The copies that can run beside a kernel."),
)
# An attribute belongs to the first group whose pattern it matches.
_GROUPS = {
    "Textures and surfaces": r"TEXTURE|TEX2D|SURFACE|CUDA_ARRAY",
    "Sharing with processes and devices": r"HANDLE_TYPE|RDMA|IPC|DMA_BUF|MULTICAST|_CIG_|INTEROP|REMOTE_WRITES",
    "Execution": r"STREAM|KERNEL|LAUNCH|^COMPUTE_|OVERLAP|^CLOCK|MPS|FUNCTION|TENSOR_MAP|SYNC_DOMAIN",
    "Board and bus": r"PCI|BOARD|NUMA_(CONFIG|ID)|INTEGRATED|TCC|ECC",
    "Host and managed memory": r"HOST|MANAGED|PAGEABLE|UNIFIED",
    "Device memory": r"MEM|CACHE|PITCH|COMPRESS|VIRTUAL|ACCESS_POLICY",
    "Other": r"",
}
_ORDER = (ESSENTIAL, *sorted(_GROUPS, key=lambda group: (group == "Other", group.startswith("Textures"), group)))
_CAPITALS = re.compile(
    r"(?<![a-z])(gpu|pci|ecc|tcc|l[12]|id|ipc|rdma|dma|numa|mps|cuda|vmm|posix|kmt|cig|d3d12|[123]d|nor)(?![a-z])"
)

# What people and `cudaDeviceProp` say, in the driver's words. Each is applied to a search in lower case, in this order.
_SYNONYMS = {
    r"^(cu device attribute |cuda dev attr |[\w ]*props?\.)": "",
    r"\b(how (many|much)|(number|amount|size) of|is|the)\b": "",
    r"\b(maximum|largest)\b": "max",
    r"/": " per ",
    r"max threads dim": "max block dim",
    r"grid size": "max grid dim",
    r"block size": "max threads per block",
    r"\b(sh?mem|shared mem(ory)?)( size)?\b": "shared memory",
    r"opt-in": "optin",
    r"\bfp(?=32|64)": "float",
    r"timeout enabled": "timeout",
    r"device overlap": "gpu overlap",
    r"\bregs\b": "registers",
    r"\bsms?\b": "multiprocessor",
}


def _named(*names: str) -> Callable[[int], str]:
    return lambda value: names[value] if 0 <= value < len(names) else str(value)


# The first pattern that matches gives the format.
_FORMATS: dict[str, Callable[[int], str]] = {
    r"^ATTRIBUTE_": "{:,}".format,
    r"^COMPUTE_MODE": _named("shared", "one thread", "prohibited", "one process"),
    r"NUMA_CONFIG": _named("none", "a NUMA node"),
    r"NUMA_ID": lambda value: "none" if value < 0 else str(value),
    r"WRITES_ORDERING": lambda value: {0: "none", 100: "this device", 200: "all devices"}.get(value, str(value)),
    r"CLOCK_RATE": lambda kilohertz: rate(kilohertz * 1e3, "Hz"),
    r"BUS_WIDTH": "{:,} bits".format,
    r"PERF_RATIO": "{} to 1".format,
    r"^GPU_PCI": lambda value: f"{value & 0xFFFFFFFF:#010x}",
    r"^PCI_|_MASK$|_OPTIONS$|_TYPES$": "{:#x}".format,
    r"(CACHE|WINDOW)_SIZE|SHARED_MEMORY|CONSTANT_MEMORY|PITCH|ALIGNMENT|MAXIMUM_LENGTH": size,
    r"^MAX|_COUNT$|_SIZE$|_ID$|CAPABILITY": "{:,}".format,
    r"": _named("no", "yes"),
}


def _value(name: str, value: int) -> str:
    return next(show(value) for pattern, show in _FORMATS.items() if re.search(pattern, name))


def _label(name: str) -> str:
    words = re.sub(r"(?<=[a-z])(?=[123]d\b)|(?<=texture|surface)(?=cube)", " ", name.lower().replace("_", " "))
    words = _CAPITALS.sub(lambda word: word[0].upper(), words)
    return words[0].upper() + words[1:]


def _essentials(attributes: Mapping[str, int]) -> list[SectionRow]:
    rows = []
    for name, label, meaning in _ESSENTIALS:
        names = [name + axis for axis in "XYZ"] if name.endswith("_") else [name]
        if all(each in attributes for each in names):
            value = " x ".join(_value(each, attributes[each]) for each in names)
            rows.append(SectionRow(label, value, meaning, " ".join(names)))
    return rows


def _words(search: str) -> list[str]:
    """A name falls into words at its underscores and its capitals."""
    spaced = re.sub(r"_|(?<=[a-z0-9])(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", search)
    spaced = " ".join(spaced.lower().split())
    for pattern, word in _SYNONYMS.items():
        spaced = re.sub(pattern, word, spaced)
    return spaced.split()


def attribute_sections(attributes: Mapping[str, int], search: str = "") -> Sections:
    """The rows that hold every word of `search`, in their label, their group or the driver's name."""
    groups: dict[str, list[SectionRow]] = {group: [] for group in _ORDER}
    groups[ESSENTIAL] = _essentials(attributes)
    shown = {name for row in groups[ESSENTIAL] for name in row.hint.split()}
    for name in sorted(attributes.keys() - shown):
        group = next(group for group, pattern in _GROUPS.items() if re.search(pattern, name))
        groups[group].append(SectionRow(_label(name), _value(name, attributes[name]), name, name))
    words = _words(search)
    found = {
        group: [row for row in rows if all(word in " ".join([group, *row]).lower() for word in words)]
        for group, rows in groups.items()
    }
    return Sections({group: rows for group, rows in found.items() if rows})
