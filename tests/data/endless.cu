// Kernels that run until a deadline on the GPU's own clock. One that gets there sets *finished.
#include <cooperative_groups.h>
typedef unsigned long long Time;

__device__ Time deadline;
__device__ int lock = 1, table[1 << 24];

__device__ Time now() {
    Time time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}
__global__ void allow(int milliseconds) { deadline = now() + milliseconds * 1000000ull; }

__device__ __noinline__ void spin() { while (now() < deadline) {} }
__device__ __noinline__ int branches(int depth) {
    return depth && now() < deadline ? branches(depth - 1) % 7 + branches(depth - 1) % 5 : 1;
}

__global__ void loop(int* finished) { while (now() < deadline) {} *finished = 1; }
__global__ void in_a_function(int* finished) { spin(); *finished = 1; }
__global__ void barriers(int* finished) { while (__syncthreads_and(now() < deadline)) __syncthreads(); *finished = 1; }
__global__ void one_warp_waits(int* finished) { if (threadIdx.x < 32) spin(); __syncthreads(); if (now() > deadline) *finished = 1; }
__global__ void locked(int* finished) { while (atomicCAS(&lock, 0, 1) && now() < deadline) {} *finished = 1; }
__global__ void sleeps(int* finished) { while (now() < deadline) __nanosleep(1000000); *finished = 1; }
__global__ void recursion(int* finished) { if (branches(threadIdx.x / 1024 + 28) && now() > deadline) *finished = 1; }
__global__ void grid_barriers(int* finished) {
    __shared__ bool more;
    do {
        if (!blockIdx.x && !threadIdx.x) *(volatile int*)finished = now() > deadline;
        cooperative_groups::this_grid().sync();
        more = !*(volatile int*)finished;
        cooperative_groups::this_grid().sync();
    } while (more && now() < deadline + 1000000000);
}
__global__ void reads(int* finished) {
    int sum = 0;
    while (now() < deadline)
        for (int i = (blockIdx.x * blockDim.x + threadIdx.x) % 256 * 32; i < 1 << 24; i += 8200) sum += table[i];
    *finished = 1 + sum;
}
__global__ void counted(int* finished) { spin(); asm volatile("bar.sync 1, 64;"); *finished = 1; }
__global__ void one_lane_faults(int* finished, int index) { atomicAdd(finished + index * !(blockIdx.x + threadIdx.x), 0); spin(); *finished = 1; }
__global__ void one_fault(int* finished, int index) { if (!blockIdx.x && !threadIdx.x) finished[index] = 0; spin(); *finished = 1; }
