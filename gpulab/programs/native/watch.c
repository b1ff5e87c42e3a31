/* Linked into every program on Linux, with the linker's --wrap, to find failures that the program does not look for.
   It includes no CUDA header, which would double the time that it takes to compile. programs/running.py reads its
   report: a line of numbers, and a line with the kernel's symbol. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>

typedef struct { unsigned x, y, z; } dim3;
typedef struct { const void* kernel; dim3 grid, block; size_t shared; int status; } Launch;

int cudaDeviceSynchronize(void), cudaPeekAtLastError(void), __real_cudaDeviceReset(void);
const char *cudaGetErrorName(int), *cudaGetErrorString(int);
int cudaFuncGetName(const char**, const void*) __attribute__((weak));
/* instrumented/hooks.cpp has these, if it is linked. The first says whether gpulab has run the launch. */
int gpulab_divert(const void*, dim3, dim3, void**, size_t, void*, int) __attribute__((weak));
void gpulab_reset(void) __attribute__((weak));
int __real_main(int, char**, char**);
void __real_exit(int) __attribute__((noreturn));

static Launch refused;
static int launched, reported;

/* CUDA 13 launches through the names with two underscores, and CUDA 12 through the others. */
#define WATCH(name, is_per_thread) \
    int __real_##name(const void*, dim3, dim3, void**, size_t, void*) __attribute__((weak)); \
    int __wrap_##name(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared, void* stream) { \
        int pending = refused.status && cudaPeekAtLastError(); \
        int is_done = gpulab_divert && gpulab_divert(kernel, grid, block, arguments, shared, stream, is_per_thread); \
        int status = is_done ? 0 : __real_##name(kernel, grid, block, arguments, shared, stream); \
        if (!pending) refused = (Launch){kernel, grid, block, shared, status}; \
        launched = 1; \
        return status; \
    }
WATCH(cudaLaunchKernel, 0)
WATCH(cudaLaunchKernel_ptsz, 1)
WATCH(__cudaLaunchKernel, 0)
WATCH(__cudaLaunchKernel_ptsz, 1)

static void look(void) {
    if (!launched || reported) return;
    launched = 0;
    /* A program that has called cudaGetLastError has seen the refusal, and has cleared it. */
    int unseen = refused.status && cudaPeekAtLastError(), status = cudaDeviceSynchronize();
    Launch launch = unseen ? refused : (Launch){0};
    const char *symbol = "", *path = getenv("GPULAB_PROGRAM_REPORT");
    FILE* report = (status || unseen) && path ? fopen(path, "w") : NULL;
    refused.status = 0;
    if (!report) return;
    if (!status && cudaFuncGetName && cudaFuncGetName(&symbol, launch.kernel)) symbol = "";
    status = status ? status : launch.status;
    fprintf(report, "%d %d %u %u %u %u %u %u %zu\n%s\n%s\n%s\n", status, unseen && status == launch.status, launch.grid.x,
            launch.grid.y, launch.grid.z, launch.block.x, launch.block.y, launch.block.z, launch.shared, symbol,
            cudaGetErrorName(status), cudaGetErrorString(status));
    fclose(report);
    reported = 1;
}

int __wrap_cudaDeviceReset(void) {
    look();
    if (gpulab_reset) gpulab_reset();
    return __real_cudaDeviceReset();
}

void __wrap_exit(int status) {
    look();
    __real_exit(status);
}

int __wrap_main(int count, char** arguments, char** environment) {
    int status = __real_main(count, arguments, environment);
    look();
    return status;
}

__attribute__((constructor(101))) static void begin(void) {
    setvbuf(stdout, NULL, _IOLBF, 0); /* Into a pipe, output would otherwise come only at the end. */
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* A notebook that is restarted leaves nothing running on the GPU. */
}
