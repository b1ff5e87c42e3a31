// CUB's block and warp collectives. Blocks have 64 threads with 4 items each.
#include <cub/block/block_load.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <cub/warp/warp_scan.cuh>
constexpr int BLOCK = 64, ITEMS = 4, TILE = BLOCK * ITEMS;

__global__ void block_reduce(const float* x, float* sums) {
    using Reduce = cub::BlockReduce<float, BLOCK>;
    __shared__ Reduce::TempStorage storage;
    float items[ITEMS];
    cub::LoadDirectStriped<BLOCK>(threadIdx.x, x + blockIdx.x * TILE, items);
    float sum = Reduce(storage).Sum(items);
    if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

__global__ void block_scan(const int* x, int* y) {
    using Load = cub::BlockLoad<int, BLOCK, ITEMS, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
    using Scan = cub::BlockScan<int, BLOCK>;
    using Store = cub::BlockStore<int, BLOCK, ITEMS, cub::BLOCK_STORE_TRANSPOSE>;
    __shared__ union {
        Load::TempStorage load;
        Scan::TempStorage scan;
        Store::TempStorage store;
    } storage;
    int items[ITEMS];
    Load(storage.load).Load(x + blockIdx.x * TILE, items);
    __syncthreads();
    Scan(storage.scan).ExclusiveSum(items, items);
    __syncthreads();
    Store(storage.store).Store(y + blockIdx.x * TILE, items);
}

__global__ void block_sort(short* keys) {
    using Sort = cub::BlockRadixSort<short, BLOCK, ITEMS>;
    __shared__ Sort::TempStorage storage;
    short items[ITEMS];
    cub::LoadDirectBlocked(threadIdx.x, keys + blockIdx.x * TILE, items);
    Sort(storage).Sort(items);
    cub::StoreDirectBlocked(threadIdx.x, keys + blockIdx.x * TILE, items);
}

__global__ void warp_scan(const long long* x, long long* y) {
    using Scan = cub::WarpScan<long long>;
    __shared__ Scan::TempStorage storage[BLOCK / 32];
    int i = blockIdx.x * BLOCK + threadIdx.x;
    Scan(storage[threadIdx.x / 32]).InclusiveSum(x[i], y[i]);
}
