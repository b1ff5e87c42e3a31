// Sums, in the order that a course introduces them. Blocks have 256 threads.
constexpr int BLOCK = 256;
constexpr unsigned ALL = 0xffffffffu;

__global__ void interleaved(const int* x, int* sums, int n) {
    __shared__ int part[BLOCK];
    int t = threadIdx.x, i = blockIdx.x * BLOCK + t;
    part[t] = i < n ? x[i] : 0;
    __syncthreads();
    for (int step = 1; step < blockDim.x; step *= 2) {
        if (t % (2 * step) == 0) part[t] += part[t + step];
        __syncthreads();
    }
    if (t == 0) sums[blockIdx.x] = part[0];
}

__global__ void tree(const float* x, float* sums, int n) {
    extern __shared__ float dynamic[];
    int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
    dynamic[t] = i < n ? x[i] : 0.0f;
    __syncthreads();
    for (int half = blockDim.x / 2; half > 0; half >>= 1) {
        if (t < half) dynamic[t] += dynamic[t + half];
        __syncthreads();
    }
    if (t == 0) sums[blockIdx.x] = dynamic[0];
}

template <typename T>
__device__ T warp_sum(T value) {
    for (int offset = 16; offset > 0; offset /= 2) value += __shfl_down_sync(ALL, value, offset);
    return value;
}

template <typename T>
__device__ T block_sum(T value) {
    __shared__ T warps[32];
    int lane = threadIdx.x % warpSize, warp = threadIdx.x / warpSize;
    value = warp_sum(value);
    if (lane == 0) warps[warp] = value;
    __syncthreads();
    value = threadIdx.x < blockDim.x / warpSize ? warps[lane] : T(0);
    if (warp == 0) value = warp_sum(value);
    return value;
}

__global__ void shuffled(const double* x, double* sums, int n) {
    double sum = 0;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) sum += x[i];
    sum = block_sum(sum);
    if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

__global__ void atomic_total(const float* x, float* total, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = warp_sum(i < n ? x[i] : 0.0f);
    if (threadIdx.x % 32 == 0) atomicAdd(total, sum);
}

__global__ void volatile_tail(const int* x, int* sums, int n) {
    __shared__ int part[BLOCK];
    int t = threadIdx.x, i = blockIdx.x * BLOCK + t;
    part[t] = i < n ? x[i] : 0;
    __syncthreads();
    for (int half = BLOCK / 2; half > 32; half >>= 1) {
        if (t < half) part[t] += part[t + half];
        __syncthreads();
    }
    if (t < 32) {
        volatile int* tail = part;
        int sum = tail[t];
        for (int half = 32; half > 0; half >>= 1) {
            sum += tail[t + half];
            __syncwarp();
            tail[t] = sum;
            __syncwarp();
        }
    }
    if (t == 0) sums[blockIdx.x] = part[0];
}

__device__ unsigned finished = 0;

__global__ void last_block(const int* x, volatile int* sums, int* total, int n) {
    __shared__ bool last;
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int sum = block_sum(i < n ? x[i] : 0);
    if (threadIdx.x == 0) {
        sums[blockIdx.x] = sum;
        __threadfence();
        last = atomicInc(&finished, gridDim.x - 1) == gridDim.x - 1;
    }
    __syncthreads();
    if (last) {
        sum = block_sum(threadIdx.x < gridDim.x ? sums[threadIdx.x] : 0);
        if (threadIdx.x == 0) *total = sum;
    }
}

__global__ void arg_max(const float* x, int* where, int n) {
    float best = -INFINITY;
    int index = -1;
    for (int i = threadIdx.x; i < n; i += 32) {
        float value = x[blockIdx.x * n + i];
        if (value > best) best = value, index = i;
    }
    for (int mask = 16; mask; mask >>= 1) {
        float value = __shfl_xor_sync(ALL, best, mask);
        int other = __shfl_xor_sync(ALL, index, mask);
        if (value > best || (value == best && other < index)) best = value, index = other;
    }
    if (threadIdx.x == 0) where[blockIdx.x] = index;
}

__global__ void vector_loads(const int* x, int* total, int n) {
    int sum = 0;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n / 4; i += gridDim.x * blockDim.x) {
        int4 four = __ldg(reinterpret_cast<const int4*>(x) + i);
        sum += four.x + four.y + four.z + four.w;
    }
    sum = __reduce_add_sync(ALL, sum);
    if (threadIdx.x % 32 == 0) atomicAdd(total, sum);
}
