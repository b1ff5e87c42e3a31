// Cooperative groups.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuda_pipeline_primitives.h>
namespace cg = cooperative_groups;

__global__ void tile_sums(const int* x, int* sums) {
    auto tile = cg::tiled_partition<8>(cg::this_thread_block());
    int i = blockIdx.x * blockDim.x + threadIdx.x, sum = x[i];
    for (int offset = tile.size() / 2; offset; offset /= 2) sum += tile.shfl_down(sum, offset);
    if (tile.thread_rank() == 0) sums[i / 8] = sum;
}

__global__ void reduce_and_scan(const int* x, int* maxima, float* sums, int* prefixes) {
    auto warp = cg::tiled_partition<32>(cg::this_thread_block());
    auto half = cg::tiled_partition<16>(warp);
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int largest = cg::reduce(warp, x[i], cg::greater<int>());
    float sum = cg::reduce(half, (float)x[i], cg::plus<float>());
    prefixes[i] = cg::inclusive_scan(half, x[i]);
    if (warp.thread_rank() == 0) maxima[i / 32] = largest;
    if (half.thread_rank() == 0) sums[i / 16] = sum;
}

// Which threads are coalesced is the scheduler's choice, so only the totals are defined.
__global__ void coalesced(const int* x, int* totals) {
    int value = x[blockIdx.x * blockDim.x + threadIdx.x];
    if (value % 3 == 0) {
        cg::coalesced_group active = cg::coalesced_threads();
        int sum = cg::reduce(active, value, cg::plus<int>());
        if (active.thread_rank() == 0) atomicAdd(&totals[0], active.size()), atomicAdd(&totals[1], sum);
    }
}

__global__ void labeled(const int* x, int* ranks) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    auto peers = cg::labeled_partition(cg::tiled_partition<32>(cg::this_thread_block()), x[i] & 3);
    ranks[i] = peers.thread_rank();
}

__global__ void grid_steps(int* a, int* b, int steps) {
    cg::grid_group grid = cg::this_grid();
    int i = grid.thread_rank(), n = grid.size();
    for (int step = 0; step < steps; step++) {
        b[i] = a[i] + a[(i + 100) % n];
        grid.sync();
        int* kept = a;
        a = b, b = kept;
    }
}

__global__ void staged(const int* x, int* y) {
    __shared__ alignas(16) int tile[256];
    cg::thread_block block = cg::this_thread_block();
    cg::memcpy_async(block, tile, x + blockIdx.x * 256, sizeof tile);
    cg::wait(block);
    for (int i = block.thread_rank(); i < 256; i += block.size()) y[blockIdx.x * 256 + i] = tile[255 - i];
}

__global__ void pipelined(const int* x, int* y, int rounds) {
    __shared__ alignas(16) int stages[2][64 * 4];
    int t = threadIdx.x, sum = 0;
    x += blockIdx.x * rounds * 256 + 4 * t;
    __pipeline_memcpy_async(&stages[0][4 * t], x, 16);
    __pipeline_commit();
    for (int round = 0; round < rounds; round++) {
        if (round + 1 < rounds) __pipeline_memcpy_async(&stages[(round + 1) % 2][4 * t], x + (round + 1) * 256, 16);
        __pipeline_commit();
        __pipeline_wait_prior(1);
        __syncthreads();
        sum += stages[round % 2][255 - t];
        __syncthreads();
    }
    y[blockIdx.x * 64 + t] = sum;
}
