"""Launches whose memory traffic is recorded with Nsight Compute: one warp's patterns, and whole kernels."""

import functools

import numpy as np

import gpulab

LANE = np.arange(32)
OFF = -1
SHARED_BYTES = 32768
_TYPES = {1: "u8", 2: "u16", 4: "u32", 8: "v2.u32", 16: "v4.u32"}
# Each lane reads global memory, writes and reads shared memory, and writes global memory, all at its own offset.
_TOUCH = """
.entry touch{width}(.param .u64 offsets, .param .u64 source, .param .u64 target) {{
    .shared .align 16 .b8 buffer[{size}];
    .reg .pred %idle;
    .reg .b32 %lane, %offset, %near, %v<4>;
    .reg .b64 %wide, %far;
    mov.u32 %lane, %tid.x;
    ld.param.u64 %far, [offsets];
    mad.wide.u32 %far, %lane, 4, %far;
    ld.global.u32 %offset, [%far];
    setp.lt.s32 %idle, %offset, 0;
    @%idle ret;
    cvt.u64.u32 %wide, %offset;
    ld.param.u64 %far, [source];
    add.u64 %far, %far, %wide;
    ld.global.{type} {values}, [%far];
    mov.u32 %near, buffer;
    add.u32 %near, %near, %offset;
    st.volatile.shared.{type} [%near], {values};
    ld.volatile.shared.{type} {values}, [%near];
    ld.param.u64 %far, [target];
    add.u64 %far, %far, %wide;
    st.global.{type} [%far], {values};
    ret;
}}
"""
TRANSPOSES = """\
__global__ void naive(const float* in, float* out, int n) {
    int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 32 + threadIdx.y;
    for (int j = 0; j < 32; j += 8)
        out[x * n + y + j] = in[(y + j) * n + x];
}

template <int PAD> __device__ void through_tile(const float* in, float* out, int n) {
    __shared__ float tile[32][32 + PAD];
    int x = blockIdx.x * 32, y = blockIdx.y * 32, tx = threadIdx.x, ty = threadIdx.y;
    for (int j = 0; j < 32; j += 8)
        tile[ty + j][tx] = in[(y + ty + j) * n + x + tx];
    __syncthreads();
    for (int j = 0; j < 32; j += 8)
        out[(x + ty + j) * n + y + tx] = tile[tx][ty + j];
}
__global__ void tiled(const float* in, float* out, int n) { through_tile<0>(in, out, n); }
__global__ void padded(const float* in, float* out, int n) { through_tile<1>(in, out, n); }
"""
OTHERS = """\
__global__ void interleaved_sum(const float* in, float* out, int n) {
    __shared__ float s[256];
    int t = threadIdx.x;
    s[t] = in[blockIdx.x * 256 + t];
    __syncthreads();
    for (int step = 1; step < blockDim.x; step *= 2) {
        int i = 2 * step * t;
        if (i < blockDim.x) s[i] += s[i + step];
        __syncthreads();
    }
    if (t == 0) out[blockIdx.x] = s[0];
}
__global__ void stencil(const float* in, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i > 0 && i < n - 1) out[i] = in[i - 1] + in[i] + in[i + 1];
}
__global__ void fields(const float* in, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = in[3 * i] * in[3 * i + 1] + in[3 * i + 2];
}
__global__ void ragged(const float* in, float* out, int n) {
    float sum = 0;
    #pragma unroll 1
    for (int k = 0; k < threadIdx.x % 7; k++) sum += in[k * n + threadIdx.x];
    out[threadIdx.x] = sum;
}
__global__ void matmul(const float* in, float* out, int n) {
    __shared__ float left[16][16], right[16][16];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
    float sum = 0;
    for (int start = 0; start < n; start += 16) {
        left[y][x] = in[row * n + start + x];
        right[y][x] = in[(start + y) * n + column];
        __syncthreads();
        for (int k = 0; k < 16; k++) sum += left[y][k] * right[k][x];
        __syncthreads();
    }
    out[row * n + column] = sum;
}
__global__ void asynchronous(const float* in, float* out, int n) {
    __shared__ float4 s[256];
    unsigned to = __cvta_generic_to_shared(s + threadIdx.x);
    asm volatile("cp.async.ca.shared.global [%0], [%1], 16; cp.async.wait_all;" :: "r"(to), "l"(in + n * threadIdx.x) : "memory");
    out[threadIdx.x] = s[threadIdx.x].x;
}
__global__ void matrices(const float* in, float* out, int n) {
    __shared__ float4 s[256];
    unsigned from = __cvta_generic_to_shared(s + n * threadIdx.x), a, b, c, d;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];" : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : "r"(from));
    out[threadIdx.x] = a ^ b ^ c ^ d;
}
"""
KERNELS = {
    "naive transpose": ("naive", (2, 2), (32, 8), 64),
    "tiled transpose": ("tiled", (2, 2), (32, 8), 64),
    "padded transpose": ("padded", (2, 2), (32, 8), 64),
    "interleaved sum": ("interleaved_sum", 2, 256, 512),
    "stencil": ("stencil", 4, 100, 390),
    "fields of a struct": ("fields", 2, 128, 250),
    "ragged loop": ("ragged", 1, 48, 100),
    "tiled matmul": ("matmul", (2, 2), (16, 16), 32),
    "cp.async": ("asynchronous", 1, 32, 4),
    "strided cp.async": ("asynchronous", 1, 32, 16),
    "ldmatrix": ("matrices", 1, 32, 1),
    "strided ldmatrix": ("matrices", 1, 32, 4),
    "broadcast ldmatrix": ("matrices", 1, 32, 0),
}


def only(lanes, elements=LANE):
    return np.where(lanes, elements, OFF)


ELEMENTS = {
    **{f"stride {stride}": LANE * stride for stride in (1, 2, 3, 4, 8, 16, 32, 33)},
    **{f"offset {offset}": LANE + offset for offset in (1, 7)},
    "reversed": 31 - LANE,
    "broadcast": LANE * 0,
    "pairs": LANE // 2,
    "fours": LANE // 4,
    "halves": LANE // 16,
    "halves in one bank": LANE // 16 * 32,
    "alternating": LANE % 2,
    "alternating in one bank": LANE % 2 * 32,
    "repeating by 4": LANE % 4,
    "repeating by 8": LANE % 8,
    "repeating by 16": LANE % 16,
    "pairs two apart": LANE // 4 * 2 + LANE % 2,
    "pairs, then pairs two apart": np.where(LANE < 16, LANE // 2, LANE // 4 * 2 + LANE % 2),
    "strided pairs": LANE // 2 * 2,
    "one lane": only(LANE == 5),
    "first 8 lanes": only(LANE < 8),
    "first 16 lanes": only(LANE < 16),
    "first 20 lanes": only(LANE < 20),
    "last 16 lanes": only(LANE >= 16),
    "middle 16 lanes": only(abs(LANE - 15.5) < 8),
    "even lanes": only(LANE % 2 == 0),
    "even lanes, packed": only(LANE % 2 == 0, LANE // 2),
    "one lane in each quarter": only(LANE % 8 == 0, LANE // 8),
    "first 8 lanes, strided": only(LANE < 8, LANE * 32),
    "first 3 lanes": only(LANE < 3),
}


def drawn(seed):
    """Lanes that share with a neighbour, or sit out, in the ways that change how wide accesses are split."""
    random = np.random.RandomState(seed)  # Its stream never changes.
    elements = random.randint(0, random.choice([4, 16, 64, 256]), 32)
    elements = elements[LANE & ~random.choice([0, 0, 1, 2, 3])]
    present = random.rand(32) < random.choice([1, 1, 0.6, 0.2])
    present &= (random.rand(4) < random.choice([1, 0.5])).repeat(8)
    present[random.randint(32)] = True
    return only(present, elements)


WARPS = {
    **{f"{name}, {width} bytes": (width, at) for name, at in ELEMENTS.items() for width in (4, 8, 16)},
    **{f"stride {n}, {width} bytes": (width, LANE * n) for n in (1, 2, 33, 64, 128) for width in (1, 2)},
    **{f"random {seed}, {width} bytes": (width, drawn(seed)) for seed in range(50) for width in (4, 8, 16)[seed > 9 :]},
}


@functools.cache
def touches():
    def text(width):
        values = "{" + ", ".join(f"%v{n}" for n in range(width // 4)) + "}" if width > 4 else "%v0"
        return _TOUCH.format(width=width, size=SHARED_BYTES, type=_TYPES[width], values=values)

    return gpulab.compile_ptx("".join(map(text, _TYPES)))


@functools.cache
def kernels():
    return gpulab.compile_cuda(TRANSPOSES + OTHERS)


def prepare(name):
    """The launch and its arguments."""
    source, target = np.ones((2, SHARED_BYTES // 4), np.float32)
    if name in KERNELS:
        kernel, grid, block, n = KERNELS[name]
        return kernels()[kernel][grid, block], (source, target, n)
    width, elements = WARPS[name]
    return touches()[f"touch{width}"][1, 32], (np.int32(elements * width), source, target)
