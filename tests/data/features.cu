// Makes a compiler emit as many shapes of PTX as a short file can.
#include <cuda_fp16.h>
#include <mma.h>
struct Pair { float x; double y; };
__device__ int table[4] = {1, 2, 3, -4};
__device__ int* second = table + 1;
__constant__ Pair pairs[2] = {{1.5f, 2.5}, {3.5f, 4.5}};
__managed__ int shared_with_host;
__device__ __noinline__ float twice(float x) { return 2 * x; }
__device__ __noinline__ float thrice(float x) { return 3 * x; }
__device__ float (*choices[2])(float) = {twice, thrice};
__device__ int depth(int n) { return n < 2 ? 1 : depth(n - 1) + depth(n - 2); }

__global__ void __launch_bounds__(256, 2) mixed(Pair pair, float4* v, cudaTextureObject_t texture, int which) {
    extern __shared__ float dynamic[];
    __shared__ float tile[32];
    float local[8];
#pragma unroll 1
    for (int i = 0; i < 8; i++) local[i] = sin(pair.y * i);
    tile[threadIdx.x] = choices[which](local[which]) + tex2D<float>(texture, 0.5f, 0.5f);
    __syncthreads();
    v[threadIdx.x] = make_float4(tile[which], dynamic[which], __shfl_down_sync(~0u, pair.x, 1), pairs[which].x);
    atomicAdd(&shared_with_host, depth(*second));
    printf("%d \"%s\" // not a comment\n", which, "text");
}

__global__ void tensor_cores(const half* a, float* c) {
    using namespace nvcuda::wmma;
    fragment<matrix_a, 16, 16, 16, half, row_major> left;
    fragment<matrix_b, 16, 16, 16, half, col_major> right;
    fragment<accumulator, 16, 16, 16, float> sum;
    fill_fragment(sum, 0);
    load_matrix_sync(left, a, 16);
    load_matrix_sync(right, a, 16);
    mma_sync(sum, left, right, sum);
    store_matrix_sync(c, sum, 16, mem_row_major);
}
