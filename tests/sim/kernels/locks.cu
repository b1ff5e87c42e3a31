// Threads that wait for each other.
__global__ void lock_a_block(const int* x, int* lock, int* total) {
    if (threadIdx.x != 0) return;
    while (atomicCAS(lock, 0, 1) != 0) {}
    __threadfence();
    *total += x[blockIdx.x];
    __threadfence();
    atomicExch(lock, 0);
}

// The lanes of one warp compete, so the holder must get to run while the others spin.
__global__ void lock_a_thread(const int* x, int* totals) {
    __shared__ int lock, total;
    if (threadIdx.x == 0) lock = total = 0;
    __syncthreads();
    while (atomicCAS(&lock, 0, 1) != 0) __nanosleep(20);
    __threadfence_block();
    total += x[blockIdx.x * blockDim.x + threadIdx.x];
    __threadfence_block();
    atomicExch(&lock, 0);
    __syncthreads();
    if (threadIdx.x == 0) totals[blockIdx.x] = total;
}

__global__ void ticket_lock(const int* x, unsigned* turns, int* total) {
    if (threadIdx.x % 16) return;
    unsigned ticket = atomicAdd(&turns[0], 1), serving;
    do asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(serving) : "l"(turns + 1) : "memory");
    while (serving != ticket);
    *total += x[(blockIdx.x * blockDim.x + threadIdx.x) / 16];
    asm volatile("st.release.gpu.u32 [%0], %1;" ::"l"(turns + 1), "r"(ticket + 1) : "memory");
}

// The first warp waits for the last.
__global__ void mailbox(const int* x, int* y) {
    __shared__ int letter;
    __shared__ volatile int posted;
    if (threadIdx.x == 0) posted = 0;
    __syncthreads();
    if (threadIdx.x == blockDim.x - 1) {
        letter = x[blockIdx.x];
        __threadfence_block();
        posted = 1;
    } else if (threadIdx.x < 32) {
        while (!posted) {}
        __threadfence_block();
        y[blockIdx.x * 32 + threadIdx.x] = letter + threadIdx.x;
    }
}

__global__ void producer_consumer(const int* x, int* y, int rounds) {
    __shared__ int buffer[32];
    int lane = threadIdx.x % 32;
    for (int round = 0; round < rounds; round++) {
        int i = (blockIdx.x * rounds + round) * 32 + lane;
        if (threadIdx.x < 32) {
            if (round) asm volatile("bar.sync 2, 64;" ::: "memory");
            buffer[lane] = 2 * x[i];
            asm volatile("bar.arrive 1, 64;" ::: "memory");
        } else if (threadIdx.x < 64) {
            asm volatile("bar.sync 1, 64;" ::: "memory");
            y[i] = buffer[31 - lane];
            if (round + 1 < rounds) asm volatile("bar.arrive 2, 64;" ::: "memory");
        }
    }
}
