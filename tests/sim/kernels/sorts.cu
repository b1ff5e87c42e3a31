// Each block sorts its own keys.
constexpr int BLOCK = 128;

__global__ void bitonic(float* keys) {
    __shared__ float tile[BLOCK];
    int t = threadIdx.x;
    tile[t] = keys[blockIdx.x * BLOCK + t];
    __syncthreads();
    for (int size = 2; size <= BLOCK; size *= 2)
        for (int stride = size / 2; stride > 0; stride /= 2) {
            int partner = t ^ stride;
            if (partner > t && (tile[t] > tile[partner]) == ((t & size) == 0)) {
                float kept = tile[t];
                tile[t] = tile[partner];
                tile[partner] = kept;
            }
            __syncthreads();
        }
    keys[blockIdx.x * BLOCK + t] = tile[t];
}

__global__ void radix(unsigned short* keys) {
    __shared__ unsigned short tile[BLOCK];
    __shared__ int zeros[BLOCK / 32];
    int t = threadIdx.x, lane = t % 32, warp = t / 32;
    unsigned short key = keys[blockIdx.x * BLOCK + t];
    for (int bit = 0; bit < 16; bit++) {
        bool zero = !(key >> bit & 1);
        unsigned votes = __ballot_sync(0xffffffffu, zero);
        if (lane == 0) zeros[warp] = __popc(votes);
        int total = __syncthreads_count(zero), before = __popc(votes & ((1u << lane) - 1));
        for (int earlier = 0; earlier < warp; earlier++) before += zeros[earlier];
        tile[zero ? before : total + t - before] = key;
        __syncthreads();
        key = tile[t];
    }
    keys[blockIdx.x * BLOCK + t] = key;
}

__device__ int rank_in(const long long* run, int length, long long key, bool after_equals) {
    int low = 0, high = length;
    while (low < high) {
        int middle = (low + high) / 2;
        if (run[middle] < key || (after_equals && run[middle] == key)) low = middle + 1;
        else high = middle;
    }
    return low;
}

__global__ void merge(long long* keys) {
    __shared__ long long first[BLOCK], second[BLOCK];
    long long *from = first, *to = second;
    int t = threadIdx.x;
    from[t] = keys[blockIdx.x * BLOCK + t];
    for (int width = 1; width < BLOCK; width *= 2) {
        __syncthreads();
        int start = t & ~(2 * width - 1);
        bool right = t & width;
        to[start + t % width + rank_in(from + start + (right ? 0 : width), width, from[t], right)] = from[t];
        long long* kept = from;
        from = to, to = kept;
    }
    __syncthreads();
    keys[blockIdx.x * BLOCK + t] = from[t];
}

__global__ void odd_even(signed char* keys, int n) {
    keys += blockIdx.x * n;
    bool swapped;
    do {
        swapped = false;
        for (int phase = 0; phase < 2; phase++) {
            int i = 2 * threadIdx.x + phase;
            if (i + 1 < n && keys[i] > keys[i + 1]) {
                signed char kept = keys[i];
                keys[i] = keys[i + 1], keys[i + 1] = kept, swapped = true;
            }
            __syncthreads();
        }
    } while (__syncthreads_or(swapped));
}
