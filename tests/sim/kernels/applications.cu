// Small whole programs in floating point.
constexpr unsigned ALL = 0xffffffffu;

__global__ void gravity(const float4* bodies, float* forces, int n) {
    extern __shared__ float4 tile[];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float4 own = bodies[i];
    float3 force = make_float3(0, 0, 0);
    for (int start = 0; start < n; start += blockDim.x) {
        tile[threadIdx.x] = bodies[start + threadIdx.x];
        __syncthreads();
        for (int k = 0; k < blockDim.x; k++) {
            float x = tile[k].x - own.x, y = tile[k].y - own.y, z = tile[k].z - own.z;
            float inverse = rsqrtf(x * x + y * y + z * z + 0.01f), pull = tile[k].w * inverse * inverse * inverse;
            force.x += x * pull, force.y += y * pull, force.z += z * pull;
        }
        __syncthreads();
    }
    forces[3 * i] = force.x, forces[3 * i + 1] = force.y, forces[3 * i + 2] = force.z;
}

__global__ void softmax(const float* x, float* y, int width) {
    int row = blockIdx.x * blockDim.y + threadIdx.y;
    x += row * width, y += row * width;
    float largest = -INFINITY, sum = 0;
    for (int i = threadIdx.x; i < width; i += 32) largest = fmaxf(largest, x[i]);
    for (int mask = 16; mask; mask /= 2) largest = fmaxf(largest, __shfl_xor_sync(ALL, largest, mask));
    for (int i = threadIdx.x; i < width; i += 32) sum += expf(x[i] - largest);
    for (int mask = 16; mask; mask /= 2) sum += __shfl_xor_sync(ALL, sum, mask);
    for (int i = threadIdx.x; i < width; i += 32) y[i] = expf(x[i] - largest) / sum;
}

// The iteration is chaotic, so its roundings are spelled out: a compiler's choice of what to fuse would change counts.
__global__ void mandelbrot(int* counts, int size, int limit) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (column >= size || row >= size) return;
    float real = 3.0f * column / size - 2.0f, imaginary = 3.0f * row / size - 1.5f, x = 0, y = 0;
    int count = 0;
    for (; count < limit; count++) {
        float xx = __fmul_rn(x, x), yy = __fmul_rn(y, y);
        if (xx + yy > 4.0f) break;
        y = __fmul_rn(x + x, y) + imaginary;
        x = xx - yy + real;
    }
    counts[row * size + column] = count;
}

__global__ void monte_carlo(int* hits, int samples) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, inside = 0;
    unsigned long long state = i + 1;
    for (int k = 0; k < samples; k++) {
        state = state * 6364136223846793005ull + 1442695040888963407ull;
        float x = (state >> 54) / 1024.0f, y = (state >> 44 & 1023) / 1024.0f;
        inside += x * x + y * y < 1.0f;
    }
    hits[i] = inside;
}
