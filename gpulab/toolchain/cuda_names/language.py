"""What CUDA adds to the language: built-in variables, qualifiers and types."""

from collections.abc import Iterator

from gpulab.toolchain.cuda_names.cuda_name import CudaName, ExamplePlace, function

CPP_KEYWORDS = """alignas asm auto bool break case char class const const_cast constexpr continue decltype default
    delete do double else enum extern false float for if inline int long namespace new nullptr operator private public
    reinterpret_cast return short signed sizeof static static_assert static_cast struct switch template this true
    typedef typename union unsigned using void volatile while""".split()
CPP_TYPES = ["size_t", "ptrdiff_t", *(f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64, "ptr"))]
DIRECTIVES = "define elif else endif error if ifdef ifndef include pragma undef".split()
HEADERS = """algorithm assert.h cfloat climits cmath cooperative_groups.h cooperative_groups/reduce.h cstdint cstdio
    cstdlib cub/cub.cuh cublas_v2.h cuComplex.h cuda_bf16.h cuda_fp16.h cuda_pipeline.h cuda_runtime.h curand_kernel.h
    float.h iostream limits.h math.h mma.h stdint.h stdio.h stdlib.h string.h vector""".split()

LAUNCH = CudaName(
    "<<<",
    "keyword",
    "kernel<<<grid, block, shared = 0, stream = 0>>>(arguments)",
    "Starts a kernel, and returns without waiting for it. From Python, write kernel[grid, block](arguments).",
    "scale<<<(n + 255) / 256, 256>>>(x, n);",
    (
        ("grid", "how many blocks, as a number or a dim3"),
        ("block", "how many threads in each block, at most 1024 in all"),
        ("shared", "the bytes that each block gets for its extern __shared__ array"),
        ("stream", "the stream whose earlier work comes first"),
    ),
    place="host",
)

_GLOBAL_INDEX = "int index = blockIdx.x * blockDim.x + threadIdx.x;"
_COMPONENTS = {
    "char": ("signed char", 1),
    "uchar": ("unsigned char", 1),
    "short": ("short", 2),
    "ushort": ("unsigned short", 2),
    "int": ("int", 4),
    "uint": ("unsigned", 4),
    "longlong": ("long long", 8),
    "ulonglong": ("unsigned long long", 8),
    "float": ("float", 4),
    "double": ("double", 8),
}


def _variable(kind: str, name: str, meaning: str, example: str, members: str = "") -> CudaName:
    operands = ((".x, .y, .z", members),) if members else ()
    return CudaName(name, "instance", f"{kind} {name}", meaning, example, operands)


def _qualifier(
    usage: str, meaning: str, example: str, place: ExamplePlace = "file", arch: int = 0, **operands: str
) -> CudaName:
    return CudaName(usage.partition("(")[0], "keyword", usage, meaning, example, (*operands.items(),), arch, "", place)


def _vectors() -> Iterator[CudaName]:
    for prefix, (component, size) in _COMPONENTS.items():
        for count in (2, 3, 4):
            name, members = f"{prefix}{count}", "xyzw"[:count]
            alignment = size if count == 3 else min(16, size * count)
            meaning = f"{count} values of type {component}, aligned to {alignment} bytes."
            if alignment == size * count:
                meaning += " One instruction loads or stores them all."
            example = f"{name} v = make_{name}({', '.join('1234'[:count])});\ny[i] = v.x + v.y;"
            usage = f"struct {name} {{ {component} {', '.join(members)}; }}"
            yield CudaName(name, "class", usage, f"{meaning} It has no arithmetic operators.", example)
            usage = f"{name} make_{name}({', '.join(f'{component} {member}' for member in members)})"
            operands = ((", ".join(members), "its members, in order"),)
            yield function(usage, f"Builds a {name}.", example)._replace(operands=operands)


NAMES = [
    LAUNCH,
    _variable(
        "uint3",
        "threadIdx",
        "This thread's position in its block. A warp is 32 threads in a row, with x changing fastest.",
        _GLOBAL_INDEX,
        "each from 0 to one less than blockDim's",
    ),
    _variable(
        "uint3",
        "blockIdx",
        "The position of this thread's block in the grid. Blocks run in no fixed order.",
        _GLOBAL_INDEX,
        "each from 0 to one less than gridDim's",
    ),
    _variable(
        "dim3",
        "blockDim",
        "How many threads each block has, as the launch asked.",
        _GLOBAL_INDEX,
        "1 where the launch left it out; their product is at most 1024",
    ),
    _variable(
        "dim3",
        "gridDim",
        "How many blocks the grid has, as the launch asked.",
        "for (int j = i; j < n; j += gridDim.x * blockDim.x) y[j] = x[j];",
        "1 where the launch left it out; y and z are at most 65535",
    ),
    _variable(
        "int",
        "warpSize",
        "How many threads a warp has: 32 on every GPU so far. It is not a compile-time constant.",
        "int lane = threadIdx.x % warpSize;",
    ),
    _qualifier(
        "__global__",
        "Makes a function a kernel, which every thread of a launch runs. It returns void, and leaves its results "
        "in arrays.",
        "__global__ void twice(float* x) { x[threadIdx.x] *= 2; }",
    ),
    _qualifier(
        "__device__",
        "Makes a function one that kernels can call, or puts a variable in global memory for as long as its module "
        "is loaded.",
        "__device__ float square(float v) { return v * v; }",
    ),
    _qualifier(
        "__host__",
        "Compiles a function for the CPU, which is the default. With __device__, both sides get a copy.",
        "__host__ __device__ float cube(float v) { return v * v * v; }",
    ),
    _qualifier(
        "__shared__",
        "Gives each block one copy of a variable, in fast memory on the chip. It starts with no value. An array's "
        "size is a constant; or declare it extern with no size, and give the bytes at the launch.",
        "__shared__ float tile[256];\ntile[threadIdx.x] = x[i];\n__syncthreads();\ny[i] = tile[255 - threadIdx.x];",
        "kernel",
    ),
    _qualifier(
        "__constant__",
        "Puts a variable in constant memory: 64 KiB that the host writes and kernels only read. It is fastest when "
        "a whole warp reads one address.",
        "__constant__ float weights[3] = {0.25f, 0.5f, 0.25f};",
    ),
    _qualifier(
        "__managed__",
        "Makes a variable one that both host code and kernels can use. Synchronize before the host reads it.",
        "__managed__ int total;",
    ),
    _qualifier(
        "__restrict__",
        "Promises that no other pointer reaches the same memory, so that loads can be moved, reused and cached.",
        "__global__ void copy(const float* __restrict__ x, float* __restrict__ y) {\n"
        "    y[threadIdx.x] = x[threadIdx.x];\n}",
    ),
    _qualifier(
        "__launch_bounds__(threads, blocks)",
        "Tells the compiler how a kernel will be launched, so that it keeps to the registers that this allows.",
        "__global__ void __launch_bounds__(256, 4) clear(float* x) { x[threadIdx.x] = 0; }",
        threads="the most threads that a block will have; a larger launch fails",
        blocks="optional: how many blocks should fit on one SM at once",
    ),
    _qualifier(
        "__cluster_dims__(x, y, z)",
        "Groups a kernel's blocks into clusters, which run at the same time and can reach each other's shared memory.",
        "__global__ void __cluster_dims__(2, 1, 1) paired(float* x) { x[blockIdx.x] = 0; }",
        arch=90,
        x="a cluster's blocks along x, which must divide the grid's; y and z likewise",
    ),
    _qualifier(
        "__grid_constant__",
        "Lets a kernel take the address of a const parameter without each thread making a copy of it.",
        "__global__ void fill(const __grid_constant__ float4 v, float4* x) { x[0] = v; }",
        arch=70,
    ),
    _qualifier(
        "__forceinline__",
        "Has the compiler put a function's body in place of every call.",
        "__device__ __forceinline__ int lane() { return threadIdx.x % 32; }",
    ),
    _qualifier(
        "__noinline__",
        "Asks the compiler to keep a function as a real call.",
        "__device__ __noinline__ float decay(float t) { return expf(-t); }",
    ),
    _qualifier(
        "__align__(bytes)",
        "Aligns a type or a variable. A struct of 8 or 16 bytes that is aligned to its size loads in one instruction.",
        "struct __align__(8) Pair { float low, high; };",
        bytes="a power of two",
    ),
    _qualifier(
        "__CUDA_ARCH__",
        "The architecture that is being compiled for, as 800 for sm_80. It is not defined for host code.",
        "#if __CUDA_ARCH__ >= 800\ny[i] = 1;\n#endif",
        "kernel",
    ),
    _qualifier(
        "unroll",
        "After #pragma, has the next loop's body repeated in place of the loop. A number after it limits the "
        "copies, and 1 keeps the loop.",
        "#pragma unroll 4\nfor (int j = 0; j < n; j++) y[i] += x[j];",
        "kernel",
    ),
    _qualifier(
        "asm(text : outputs : inputs)",
        "Puts PTX into a function. With volatile, the compiler neither drops nor merges it.",
        'asm volatile("mov.u32 %0, %%laneid;" : "=r"(counts[i]));',
        "kernel",
        text="instructions, in which %0, %1 and so on are the operands, and %% is a percent sign",
        outputs='such as "=r"(v), or "+r"(v) for one that is also read',
        inputs='such as "r"(v): h is 16 bits, r 32, l 64, f a float, d a double and n a constant',
    ),
    CudaName(
        "dim3",
        "class",
        "struct dim3 { unsigned x, y, z; }",
        "The size of a grid or a block. What is left out is 1.",
        "dim3 block(16, 16);",
    ),
    *_vectors(),
    *(
        CudaName(name, "class", name, meaning, example.format(name), header=header)
        for names, meaning, example, header in [
            (
                ("half", "__half"),
                "A 16-bit float, with about 3 decimal digits and a largest value of 65504.",
                "{} h = __float2half(x[i]);",
                "cuda_fp16.h",
            ),
            (
                ("half2", "__half2"),
                "Two halves, .x and .y, in one register. One instruction computes both.",
                "{} pair = __floats2half2_rn(x[0], x[1]);",
                "cuda_fp16.h",
            ),
            (
                ("nv_bfloat16", "__nv_bfloat16"),
                "A 16-bit float with the range of a float, and about 2 decimal digits.",
                "{} b = __float2bfloat16(x[i]);",
                "cuda_bf16.h",
            ),
            (
                ("nv_bfloat162", "__nv_bfloat162"),
                "Two bfloat16 values, .x and .y, in one register.",
                "{} pair = __floats2bfloat162_rn(x[0], x[1]);",
                "cuda_bf16.h",
            ),
        ]
        for name in names
    ),
    CudaName(
        "cudaTextureObject_t",
        "class",
        "cudaTextureObject_t",
        "An array, with the rules for filtering it and for its edges. From Python, pass gpulab.texture(array).",
        "__global__ void sample(cudaTextureObject_t image, float* y) {\n    y[0] = tex2D<float>(image, 0.5f, 0.5f);\n}",
        place="file",
    ),
]
