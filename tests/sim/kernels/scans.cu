// Prefix sums and stream compaction.
constexpr int BLOCK = 128;
constexpr unsigned ALL = 0xffffffffu;

__global__ void hillis_steele(const int* x, int* y) {
    __shared__ int buffers[2][BLOCK];
    int t = threadIdx.x, from = 0;
    buffers[0][t] = x[blockIdx.x * BLOCK + t];
    __syncthreads();
    for (int offset = 1; offset < BLOCK; offset *= 2, from ^= 1) {
        buffers[from ^ 1][t] = buffers[from][t] + (t >= offset ? buffers[from][t - offset] : 0);
        __syncthreads();
    }
    y[blockIdx.x * BLOCK + t] = buffers[from][t];
}

__device__ int padded(int i) { return i + (i >> 5); }

__global__ void blelloch(const float* x, float* y) {
    constexpr int N = 2 * BLOCK;
    __shared__ float tree[N + N / 32];
    int t = threadIdx.x, offset = 1;
    x += blockIdx.x * N, y += blockIdx.x * N;
    tree[padded(t)] = x[t];
    tree[padded(t + BLOCK)] = x[t + BLOCK];
    for (int active = BLOCK; active > 0; active >>= 1, offset *= 2) {
        __syncthreads();
        if (t < active) tree[padded(offset * (2 * t + 2) - 1)] += tree[padded(offset * (2 * t + 1) - 1)];
    }
    if (t == 0) tree[padded(N - 1)] = 0;
    for (int active = 1; active < N; active *= 2) {
        offset >>= 1;
        __syncthreads();
        if (t < active) {
            int left = padded(offset * (2 * t + 1) - 1), right = padded(offset * (2 * t + 2) - 1);
            float kept = tree[left];
            tree[left] = tree[right];
            tree[right] += kept;
        }
    }
    __syncthreads();
    y[t] = tree[padded(t)];
    y[t + BLOCK] = tree[padded(t + BLOCK)];
}

__device__ int block_scan(int value) {
    __shared__ int totals[BLOCK / 32];
    int lane = threadIdx.x & 31, warp = threadIdx.x >> 5;
    for (int offset = 1; offset < 32; offset *= 2) {
        int below = __shfl_up_sync(ALL, value, offset);
        if (lane >= offset) value += below;
    }
    if (lane == 31) totals[warp] = value;
    __syncthreads();
    for (int earlier = 0; earlier < warp; earlier++) value += totals[earlier];
    return value;
}

__global__ void shuffle_scan(const int* x, int* y) {
    int i = blockIdx.x * BLOCK + threadIdx.x;
    y[i] = block_scan(x[i]);
}

// Tiles are handed out by a counter, so that a block only ever waits for blocks that have started.
__global__ void look_back(const int* x, int* y, int* counter, int* flags, volatile int* sums, volatile int* prefixes) {
    enum { EMPTY, SUM, PREFIX };
    __shared__ int tile, before;
    if (threadIdx.x == 0) tile = atomicAdd(counter, 1);
    __syncthreads();
    int i = tile * BLOCK + threadIdx.x, value = block_scan(x[i]);
    if (threadIdx.x == BLOCK - 1) {
        sums[tile] = value;
        __threadfence();
        atomicExch(&flags[tile], SUM);
        int total = 0;
        for (int other = tile - 1; other >= 0; other--) {
            int flag;
            while ((flag = atomicAdd(&flags[other], 0)) == EMPTY) {}
            __threadfence();
            total += flag == PREFIX ? prefixes[other] : sums[other];
            if (flag == PREFIX) break;
        }
        prefixes[tile] = total + value;
        __threadfence();
        atomicExch(&flags[tile], PREFIX);
        before = total;
    }
    __syncthreads();
    y[i] = before + value;
}

__global__ void compact(const int* x, int* kept, int* count, int n) {
    int lane = threadIdx.x, written = 0;
    for (int start = 0; start < n; start += 32) {
        bool keep = start + lane < n && x[start + lane] % 3 == 0;
        unsigned votes = __ballot_sync(ALL, keep);
        if (keep) kept[written + __popc(votes & ((1u << lane) - 1))] = x[start + lane];
        written += __popc(votes);
    }
    if (lane == 0) *count = written;
}
