// 16-bit floats.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>

__global__ void half_axpy(float a, const __half* x, __half* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n / 2) return;
    __half2* pairs = reinterpret_cast<__half2*>(y);
    pairs[i] = __hfma2(__float2half2_rn(a), reinterpret_cast<const __half2*>(x)[i], pairs[i]);
}

__global__ void half_relu(const __half* x, const __half* bias, __half* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    __half sum = x[i] + bias[i];
    y[i] = sum > __half(0.0f) ? sum : __hneg(__habs(x[i]));
}

__global__ void half_functions(const __half* x, __half* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    y[i] = hexp(x[i]), y[n + i] = hsqrt(x[i]), y[2 * n + i] = hlog(x[i]), y[3 * n + i] = x[i] / x[n - 1 - i];
}

__global__ void half_counts(const unsigned char* x, __half* bins, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) atomicAdd(&bins[x[i] % 16], __half(1.0f));
}

__global__ void bfloat_products(const float* x, const float* y, float* z, int n) {
    int i = 2 * (blockIdx.x * blockDim.x + threadIdx.x);
    if (i >= n) return;
    __nv_bfloat162 product = __hmul2(__floats2bfloat162_rn(x[i], x[i + 1]), __floats2bfloat162_rn(y[i], y[i + 1]));
    z[i] = __low2float(product), z[i + 1] = __high2float(product);
}

__global__ void bfloat_dot(const __nv_bfloat16* x, const __nv_bfloat16* y, __nv_bfloat16* dots, int width) {
    float sum = 0;
    for (int i = blockIdx.x * width + threadIdx.x; i < (blockIdx.x + 1) * width; i += 32)
        sum += __bfloat162float(x[i]) * __bfloat162float(y[i]);
    for (int mask = 16; mask; mask /= 2) sum += __shfl_xor_sync(0xffffffffu, sum, mask);
    if (threadIdx.x == 0) dots[blockIdx.x] = __float2bfloat16(sum);
}

__global__ void tensor_matmul(const __half* a, const __half* b, float* c, int n) {
    using namespace nvcuda::wmma;
    fragment<matrix_a, 16, 16, 16, __half, row_major> left;
    fragment<matrix_b, 16, 16, 16, __half, row_major> right;
    fragment<accumulator, 16, 16, 16, float> sum;
    int row = 16 * blockIdx.y, column = 16 * blockIdx.x;
    fill_fragment(sum, 0.0f);
    for (int k = 0; k < n; k += 16) {
        load_matrix_sync(left, a + row * n + k, n);
        load_matrix_sync(right, b + k * n + column, n);
        mma_sync(sum, left, right, sum);
    }
    store_matrix_sync(c + row * n + column, sum, n, mem_row_major);
}
