// Linked into a program with the linker's --wrap, to tell gpulab of its device code, its allocations and its launches.
// session.py answers the calls. programs/building.py wraps every name that stands first in a macro's arguments here.
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include "../native/channel.cpp"

using gpulab::call;
using gpulab::Word;

size_t gpulab::size_of_array(const void*) { return 0; }

#define HOOK(name, Result, ...) \
    extern "C" Result __real_##name(__VA_ARGS__); \
    extern "C" Result __wrap_##name(__VA_ARGS__)

namespace {
struct Fatbin { int magic, version; Word data, linked; };
thread_local gpulab::Frames pushed;
thread_local bool is_pushed;

// How gpulab finds the functions that it has the program call.
void* find(const char* name) {
    static void* driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (!strcmp(name, "cudaGetFuncBySymbol")) return (void*)cudaGetFuncBySymbol;
    return driver ? dlsym(driver, name) : nullptr;
}

// Whether gpulab has run the launch. The driver takes the same layout of a configuration.
bool divert(cudaLaunchConfig_t how, const void* kernel, void** arguments, bool is_per_thread) {
    // The frames of the compiler's stub would give the kernel's line, and not the launch's.
    gpulab::Frames from = is_pushed ? pushed : gpulab::frames();
    is_pushed = false;
    if (is_per_thread && !how.stream) how.stream = cudaStreamPerThread;
    return call("launch", {(Word)kernel, (Word)&how, (Word)arguments}, from);
}

bool divert_cooperative(cudaLaunchConfig_t how, const void* kernel, void** arguments, bool is_per_thread) {
    cudaLaunchAttribute cooperative = {cudaLaunchAttributeCooperative};
    cooperative.val.cooperative = 1;
    how.attrs = &cooperative, how.numAttrs = 1;
    return divert(how, kernel, arguments, is_per_thread);
}

cudaError_t allocated(const char* name, cudaError_t status, void** made, size_t size) {
    if (!status) call(name, {(Word)*made, size});
    return status;
}

// Allocations that are a multiple of CUDA's alignment could touch, and a pointer to the end of one would be in the next.
size_t apart(size_t size) { return size && size % 256 == 0 ? size + 1 : size; }
}  // namespace

// watch.c has the plain launches and the reset, and calls these.
extern "C" int gpulab_divert(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared,
                             cudaStream_t stream, int is_per_thread) {
    return divert({grid, block, shared, stream}, kernel, arguments, is_per_thread);
}

extern "C" void gpulab_reset() { call("reset", {}); }

HOOK(__cudaRegisterFatBinary, void**, Fatbin* own) {
    Word other = call("register_code", {(Word)own, (Word)find});
    return __real___cudaRegisterFatBinary(other ? new Fatbin{own->magic, 1, other, 0} : own);
}

HOOK(__cudaRegisterFunction, void, Word unit, Word host, Word device, Word name, int limit, Word a, Word b, Word c, Word d, Word e) {
    call("register_kernel", {host, name});
    __real___cudaRegisterFunction(unit, host, device, name, limit, a, b, c, d, e);
}

HOOK(__cudaPushCallConfiguration, unsigned, dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
    pushed = gpulab::frames(), is_pushed = true;
    return __real___cudaPushCallConfiguration(grid, block, shared, stream);
}

#if CUDART_VERSION >= 13000
HOOK(__cudaGetKernel, cudaError_t, Word* handle, Word host) {
    cudaError_t status = __real___cudaGetKernel(handle, host);
    if (!status) call("register_handle", {*handle, host});
    return status;
}
#endif

#define COOPERATIVE(name, is_per_thread) \
    HOOK(name, cudaError_t, const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared, cudaStream_t stream) { \
        if (divert_cooperative({grid, block, shared, stream}, kernel, arguments, is_per_thread)) return cudaSuccess; \
        return __real_##name(kernel, grid, block, arguments, shared, stream); \
    }
COOPERATIVE(cudaLaunchCooperativeKernel, false)
COOPERATIVE(cudaLaunchCooperativeKernel_ptsz, true)

#define CONFIGURED(name, is_per_thread) \
    HOOK(name, cudaError_t, const cudaLaunchConfig_t* how, const void* kernel, void** arguments) { \
        return divert(*how, kernel, arguments, is_per_thread) ? cudaSuccess : __real_##name(how, kernel, arguments); \
    }
CONFIGURED(cudaLaunchKernelExC, false)
CONFIGURED(cudaLaunchKernelExC_ptsz, true)

// A function that has no third parameter ignores it.
#define ALLOCATE(name) \
    HOOK(name, cudaError_t, void** made, size_t size, Word more) { \
        return allocated(#name, __real_##name(made, apart(size), more), made, size); \
    }
ALLOCATE(cudaMalloc)
ALLOCATE(cudaMallocManaged)
ALLOCATE(cudaMallocHost)
ALLOCATE(cudaHostAlloc)
ALLOCATE(cudaMallocAsync)

HOOK(cudaMallocPitch, cudaError_t, void** made, size_t* pitch, size_t width, size_t height) {
    cudaError_t status = __real_cudaMallocPitch(made, pitch, width, height ? height + 1 : 0);
    return allocated("cudaMallocPitch", status, made, status ? 0 : *pitch * height);
}

#define FREE(name) \
    HOOK(name, cudaError_t, void* start, Word more) { \
        call("free", {(Word)start}); \
        return __real_##name(start, more); \
    }
FREE(cudaFree)
FREE(cudaFreeHost)
FREE(cudaFreeAsync)
