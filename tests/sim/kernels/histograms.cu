// Counting with atomics.
__global__ void in_global(const unsigned char* x, unsigned* bins, int n) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) atomicAdd(&bins[x[i]], 1);
}

__global__ void privatized(const unsigned char* x, unsigned* bins, int n) {
    __shared__ unsigned own[256];
    for (int bin = threadIdx.x; bin < 256; bin += blockDim.x) own[bin] = 0;
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) atomicAdd(&own[x[i]], 1);
    __syncthreads();
    for (int bin = threadIdx.x; bin < 256; bin += blockDim.x)
        if (own[bin]) atomicAdd(&bins[bin], own[bin]);
}

__global__ void aggregated(const unsigned char* x, unsigned long long* bins, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned inside = __ballot_sync(0xffffffffu, i < n);
    if (i >= n) return;
    int bin = x[i] / 16;
    unsigned peers = __match_any_sync(inside, bin);
    if (threadIdx.x % 32 == __ffs(peers) - 1) atomicAdd(&bins[bin], (unsigned long long)__popc(peers));
}

__global__ void weighted(const float* x, const double* weights, double* bins, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) atomicAdd(&bins[min(max((int)floorf(x[i] * 8.0f) + 8, 0), 15)], weights[i]);
}

__global__ void float_maxima(const float* x, float* maxima, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    int* word = reinterpret_cast<int*>(maxima + i % 8);
    int seen = atomicOr(word, 0), expected;
    do {
        expected = seen;
        seen = atomicCAS(word, expected, __float_as_int(fmaxf(x[i], __int_as_float(expected))));
    } while (seen != expected);
}
