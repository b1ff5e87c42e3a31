// Small kernels for each of Hopper's ways to reach shared memory.
#include "hopper.cuh"
#define PAIR __cluster_dims__(2)
constexpr int PATIENCE = 20;

__device__ void cluster_sync() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }
__device__ unsigned in_block(unsigned address, int rank) {
    asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
    return address;
}

// Each block reads an element of the block whose rank is its own ^ `apart`.
template <bool IS_GENERIC>
__global__ void PAIR neighbour(int* out, int index, int apart) {
    __shared__ int tile[32], next[32];
    tile[threadIdx.x] = 100 * blockIdx.x + threadIdx.x;
    next[threadIdx.x] = out[2];
    cluster_sync();
    int value, *theirs, rank = blockIdx.x % 2 ^ apart;
    if (IS_GENERIC) {
        asm("mapa.u64 %0, %1, %2;" : "=l"(theirs) : "l"(tile), "r"(rank));
        value = theirs[index];
    } else {
        asm volatile("ld.shared::cluster.u32 %0, [%1];" : "=r"(value) : "r"(in_block(shared(tile), rank) + 4 * index));
    }
    cluster_sync();
    if (threadIdx.x == 0) out[blockIdx.x] = value + next[1];
}
template __global__ void neighbour<false>(int*, int, int);
template __global__ void neighbour<true>(int*, int, int);

// Each block stores 7 in the other's `inbox[to]`, and adds 5 to its `inbox[onto]`.
__global__ void PAIR send(int* out, int to, int onto, int which) {
    __shared__ int inbox[4];
    __shared__ unsigned long long arrived[1];
    for (int i = 0; i < 4; i++) inbox[i] = 1;
    init(shared(arrived), 1);
    expect(shared(arrived), 8);
    cluster_sync();
    unsigned theirs = in_block(shared(inbox), blockIdx.x ^ 1), barrier = in_block(shared(arrived + which), blockIdx.x ^ 1);
    asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.u32 [%0], 7, [%1];" :: "r"(theirs + 4 * to), "r"(barrier));
    asm volatile("red.async.relaxed.cluster.shared::cluster.mbarrier::complete_tx::bytes.add.u32 [%0], 5, [%1];" :: "r"(theirs + 4 * onto), "r"(barrier));
    wait(shared(arrived), 0, after(PATIENCE));
    for (int i = 0; i < 4; i++) out[4 * blockIdx.x + i] = inbox[i];
    cluster_sync();
}

// Block 0 copies `bytes` of x to the blocks in `mask`, and each block stores its copy in a row of `out`.
__global__ void PAIR broadcast(const int* x, int* out, int bytes, unsigned short mask) {
    __shared__ __align__(16) int row[64];
    __shared__ unsigned long long arrived;
    init(shared(&arrived), 1);
    expect(shared(&arrived), bytes);
    fence();
    cluster_sync();
    if (blockIdx.x == 0)
        asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1], %2, [%3], %4;" :: "r"(shared(row)), "l"(x), "r"(bytes), "r"(shared(&arrived)), "h"(mask) : "memory");
    wait(shared(&arrived), 0, after(PATIENCE));
    asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;" :: "l"(out + 64 * blockIdx.x), "r"(shared(row)), "r"(bytes) : "memory");
    asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
    cluster_sync();
}

// Loads a box of `bytes` at byte `in` of dynamic shared memory, and stores one from byte `out`. Block b starts 4b rows on.
template <bool IS_COUNTED>
__global__ void relay(MAP from, MAP to, int column, int row, int bytes, int in, int out) {
    extern __shared__ __align__(128) char tiles[];
    __shared__ unsigned long long arrived;
    if (IS_COUNTED) asm volatile("bar.sync 1, 32;");
    if (threadIdx.x) return;
    init(shared(&arrived), 1);
    fence();
    expect(shared(&arrived), bytes);
    copy(shared(tiles + in), &from, column, row + 4 * blockIdx.x, shared(&arrived));
    wait(shared(&arrived), 0, after(PATIENCE));
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];" :: "l"(&to), "r"(0), "r"(8 * blockIdx.x), "r"(shared(tiles + out)) : "memory");
    asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
}
template __global__ void relay<false>(MAP, MAP, int, int, int, int, int);
template __global__ void relay<true>(MAP, MAP, int, int, int, int, int);

// One warp waits for a phase that never ends, while another arrives at the other block's mbarrier after each round.
// With `endless`, the rounds go on until the deadline too. A thread that meets the deadline sets finished[0].
__global__ void PAIR stuck(int* finished, int index, bool endless, int seconds) {
    __shared__ unsigned long long never, rounds;
    unsigned long long deadline = after(seconds);
    if (threadIdx.x == 0) init(shared(&never), 1), init(shared(&rounds), 1);
    cluster_sync();
    if (blockIdx.x == 1 && threadIdx.x == 40) finished[index] = 0;
    for (int round = 0; endless ? __syncthreads_and(now() < deadline) : round < 3; round++) {
        if (threadIdx.x < 32) wait(shared(&never), 0, deadline);
        asm volatile("bar.sync 1, 64;" ::: "memory");
        if (threadIdx.x == 32)
            asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" :: "r"(in_block(shared(&rounds), blockIdx.x % 2 ^ 1)));
    }
    cluster_sync();
    if (now() >= deadline) finished[0] = 1;
}

// For an odd `end`, the loop lasts for 20 s. Its wait succeeds at once.
__global__ void one_warp_waits(int* finished, unsigned end) {
    __shared__ unsigned long long idle;
    unsigned long long deadline = after(20);
    if (threadIdx.x == 0) init(shared(&idle), 1);
    __syncthreads();
    #pragma unroll 1
    for (unsigned i = 0; i != end; i += 2) {
        if (threadIdx.x < 32) while (!has_passed(shared(&idle), 1)) {}
        asm volatile("bar.sync 1, 128;" ::: "memory");
        if (__syncthreads_or(now() > deadline)) { *finished = 1; return; }
    }
}

__global__ void hand_over(float** rows, float* log, int at, int count) {
    __shared__ unsigned long long full, empty;
    __shared__ float* next[2];
    unsigned long long deadline = after(20);
    if (threadIdx.x == 0) init(shared(&full), 1), init(shared(&empty), 1), next[0] = next[1] = (float*)0x7654321000;
    asm volatile("bar.sync 1, 64;" ::: "memory");
    #pragma unroll 1
    for (int i = 0; i < count; i++)
        if (threadIdx.x == 0) {
            wait(shared(&empty), i & 1 ^ 1, deadline);
            log[at] = 1;
            next[i & 1] = rows[i];
            asm volatile("mbarrier.arrive.shared.b64 _, [%0];" :: "r"(shared(&full)) : "memory");
        } else if (threadIdx.x == 32) {
            wait(shared(&full), i & 1, deadline);
            *next[i & 1] = 2;
            asm volatile("mbarrier.arrive.shared.b64 _, [%0];" :: "r"(shared(&empty)) : "memory");
        }
}
