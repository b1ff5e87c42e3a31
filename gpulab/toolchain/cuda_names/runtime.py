"""The CUDA runtime's common calls, types and constants, for a cell that has a `main()`."""

import functools
from collections.abc import Iterator

from gpulab.toolchain.cuda_names.cuda_name import CudaName, function

_OPERANDS = {
    "pointer": "the address of the pointer to set",
    "address": "where the memory starts",
    "bytes": "how many bytes, not elements",
    "to": "where the bytes go",
    "source": "where they come from",
    "kind": "cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice or cudaMemcpyDefault",
    "byte": "what each byte becomes, so only 0 makes sense for floats",
    "symbol": "the __device__ or __constant__ variable itself, with no & and no quotes",
    "stream": "a stream; 0 is the default one",
    "event": "an event from cudaEventCreate",
    "device": "a GPU's number, from 0",
    "error": "what a call returned",
    "kernel": "a __global__ function",
    "pitch": "where the bytes from one row to the next are written",
    "width": "the bytes in a row",
    "height": "how many rows",
    "to_pitch": "the bytes from one row to the next, in the copy",
    "source_pitch": "the same, in the original",
    "shared": "each block's bytes of dynamic shared memory",
    "threads": "the threads in a block",
    "milliseconds": "where the answer goes",
    "start": "the earlier event",
    "stop": "the later event, which must have been reached",
    "flags": "options, joined with |",
    "attribute": "which one",
    "answer": "where the answer goes",
    "created": "where the new handle goes",
}
_ALLOCATED = "float* data;\n{}(&data, n * sizeof(float));\n{}(data);"
_STREAM = "cudaStream_t stream;\ncudaStreamCreate(&stream);\n"
_STREAM_LIFE = (
    f"{_STREAM}scale<<<4, 256, 0, stream>>>(x, n);\ncudaStreamSynchronize(stream);\ncudaStreamDestroy(stream);"
)
_EVENT = "cudaEvent_t done;\ncudaEventCreate(&done);\ncudaEventRecord(done);\n"
_TIMED = """\
cudaEvent_t start, stop;
cudaEventCreate(&start);
cudaEventCreate(&stop);
cudaEventRecord(start);
scale<<<4, 256>>>(x, n);
cudaEventRecord(stop);
cudaEventSynchronize(stop);
float milliseconds;
cudaEventElapsedTime(&milliseconds, start, stop);"""
_CHECKED = 'cudaError_t error = {}();\nif (error != cudaSuccess) printf("%s\\n", {}(error));'
_LAST_ERROR = _CHECKED.format("cudaGetLastError", "cudaGetErrorString")
_PROPERTIES = "cudaDeviceProp properties;\ncudaGetDeviceProperties(&properties, 0);"
_POOLED = "float* data;\ncudaMallocAsync(&data, n * sizeof(float), 0);\ncudaFreeAsync(data, 0);"
_GRAPH = f"""{_STREAM}cudaGraph_t graph;
cudaGraphExec_t ready;
cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
scale<<<4, 256, 0, stream>>>(x, n);
cudaStreamEndCapture(stream, &graph);
cudaGraphInstantiate(&ready, graph, 0);
cudaGraphLaunch(ready, stream);"""


def _call(usage: str, meaning: str, example: str, result: str = "cudaError_t") -> CudaName:
    names = [parameter.partition(" =")[0].split()[-1] for parameter in usage[:-1].split("(")[1].split(",") if parameter]
    operands = tuple((name, _OPERANDS[name]) for name in names if name in _OPERANDS)
    return function(f"{result} {usage}", meaning, example, place="host")._replace(operands=operands)


def _memory() -> Iterator[CudaName]:
    for name, release, meaning in [
        ("cudaMalloc", "cudaFree", "Allocates global memory, which the host cannot read directly. It is not cleared."),
        ("cudaMallocManaged", "cudaFree", "Allocates memory that both the host and kernels can use."),
        ("cudaMallocHost", "cudaFreeHost", "Allocates pinned host memory, which copies faster, and asynchronously."),
    ]:
        yield _call(f"{name}(T** pointer, size_t bytes)", meaning, _ALLOCATED.format(name, release))
    for name, allocate in [("cudaFree", "cudaMalloc"), ("cudaFreeHost", "cudaMallocHost")]:
        yield _call(f"{name}(void* address)", f"Frees memory from {allocate}.", _ALLOCATED.format(allocate, name))
    yield _call(
        "cudaHostAlloc(T** pointer, size_t bytes, unsigned flags)",
        "Allocates pinned host memory, with options.",
        "float* data;\ncudaHostAlloc(&data, n * sizeof(float), cudaHostAllocMapped);",
    )
    yield _call(
        "cudaMallocPitch(T** pointer, size_t* pitch, size_t width, size_t height)",
        "Allocates rows in global memory, padded so that each starts aligned.",
        "float* image;\nsize_t pitch;\ncudaMallocPitch(&image, &pitch, 100 * sizeof(float), 50);",
    )
    meaning = "Allocates global memory from a pool, in a stream's order."
    yield _call("cudaMallocAsync(T** pointer, size_t bytes, cudaStream_t stream)", meaning, _POOLED)
    meaning = "Returns memory to its pool, in a stream's order."
    yield _call("cudaFreeAsync(void* address, cudaStream_t stream)", meaning, _POOLED)
    copy = "void* to, const void* source, size_t bytes, cudaMemcpyKind kind"
    yield _call(
        f"cudaMemcpy({copy})",
        "Copies bytes, after the kernels that were launched before it have ended. The destination comes first.",
        "cudaMemcpy(y, x, n * sizeof(float), cudaMemcpyHostToDevice);",
    )
    yield _call(
        f"cudaMemcpyAsync({copy}, cudaStream_t stream = 0)",
        "Puts a copy in a stream. It overlaps other work only if the host's memory is pinned.",
        f"{_STREAM}cudaMemcpyAsync(y, x, n * sizeof(float), cudaMemcpyHostToDevice, stream);",
    )
    yield _call(
        "cudaMemcpy2D(to, to_pitch, source, source_pitch, width, height, kind)",
        "Copies rows between arrays whose rows may be padded differently.",
        "cudaMemcpy2D(y, 512, x, 400, 400, 50, cudaMemcpyHostToDevice);",
    )
    yield _call(
        "cudaMemcpyToSymbol(symbol, const void* source, size_t bytes)",
        "Copies from the host to a __device__ or __constant__ variable.",
        "cudaMemcpyToSymbol(weights, x, sizeof(weights));",
    )
    yield _call(
        "cudaMemcpyFromSymbol(void* to, symbol, size_t bytes)",
        "Copies a __device__ or __constant__ variable to the host.",
        "cudaMemcpyFromSymbol(y, weights, sizeof(weights));",
    )
    fill = "void* address, int byte, size_t bytes"
    yield _call(f"cudaMemset({fill})", "Fills global memory with one byte.", "cudaMemset(y, 0, n * sizeof(float));")
    yield _call(
        f"cudaMemsetAsync({fill}, cudaStream_t stream = 0)",
        "Fills global memory with one byte, in a stream's order.",
        f"{_STREAM}cudaMemsetAsync(y, 0, n * sizeof(float), stream);",
    )
    yield _call(
        "cudaMemGetInfo(size_t* available, size_t* total)",
        "Says how many bytes of the GPU's memory are free, and how many it has.",
        "size_t available, total;\ncudaMemGetInfo(&available, &total);",
    )
    for name, meaning in [
        ("HostToDevice", "A copy from the host's memory to the GPU's."),
        ("DeviceToHost", "A copy from the GPU's memory to the host's."),
        ("DeviceToDevice", "A copy within the GPU's memory."),
        ("HostToHost", "A copy within the host's memory."),
        ("Default", "A copy whose direction CUDA works out from the two pointers."),
    ]:
        example = f"cudaMemcpy(y, x, n * sizeof(float), cudaMemcpy{name});"
        yield CudaName(f"cudaMemcpy{name}", "instance", f"cudaMemcpyKind cudaMemcpy{name}", meaning, example)


def _devices() -> Iterator[CudaName]:
    yield _call(
        "cudaDeviceSynchronize()",
        "Waits for all the GPU's work, and returns any error that a kernel met.",
        "scale<<<4, 256>>>(x, n);\ncudaDeviceSynchronize();",
    )
    yield _call("cudaDeviceReset()", "Frees all that this program holds on the GPU.", "cudaDeviceReset();")
    yield _call("cudaSetDevice(int device)", "Chooses the GPU for this thread's later calls.", "cudaSetDevice(0);")
    yield _call("cudaGetDevice(int* answer)", "Says which GPU is in use.", "int device;\ncudaGetDevice(&device);")
    yield _call("cudaGetDeviceCount(int* answer)", "Counts the GPUs.", "int count;\ncudaGetDeviceCount(&count);")
    meaning = "Reads a GPU's name and limits."
    yield _call("cudaGetDeviceProperties(cudaDeviceProp* answer, int device)", meaning, _PROPERTIES)
    yield _call(
        "cudaDeviceGetAttribute(int* answer, cudaDeviceAttr attribute, int device)",
        "Reads one of a GPU's limits.",
        "int count;\ncudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, 0);",
    )
    yield _call(
        "cudaFuncSetAttribute(kernel, cudaFuncAttribute attribute, int value)",
        "Changes a kernel's setting. More than 48 KiB of dynamic shared memory must be asked for in this way.",
        "cudaFuncSetAttribute(scale, cudaFuncAttributeMaxDynamicSharedMemorySize, 65536);",
    )
    yield _call(
        "cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* answer, kernel, int threads, size_t shared)",
        "Says how many of a kernel's blocks fit on one SM at once.",
        "int blocks;\ncudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, scale, 256, 0);",
    )
    yield _call(
        "cudaOccupancyMaxPotentialBlockSize(int* grid, int* block, kernel)",
        "Suggests the block size with the best occupancy, and the smallest grid that then fills the GPU.",
        "int grid, block;\ncudaOccupancyMaxPotentialBlockSize(&grid, &block, scale);",
    )
    yield _call(
        "cudaLaunchCooperativeKernel(kernel, dim3 grid, dim3 block, void** arguments)",
        "Launches a kernel whose blocks all run at once, so that the whole grid can synchronize.",
        "void* arguments[] = {&x, &n};\ncudaLaunchCooperativeKernel((void*)scale, 4, 256, arguments);",
    )
    meaning = "Returns the last error, and clears it. It is the only way to learn that a launch was refused."
    yield _call("cudaGetLastError()", meaning, _LAST_ERROR)
    example = _CHECKED.format("cudaPeekAtLastError", "cudaGetErrorString")
    yield _call("cudaPeekAtLastError()", "Returns the last error, and keeps it.", example)
    for name, meaning in [("cudaGetErrorString", "Describes an error."), ("cudaGetErrorName", "Names an error.")]:
        yield _call(f"{name}(cudaError_t error)", meaning, _CHECKED.format("cudaGetLastError", name), "const char*")
    yield CudaName("cudaSuccess", "instance", "cudaError_t cudaSuccess", "No error. It is 0.", _LAST_ERROR)
    for kind, name, meaning in [
        ("char[256]", "name", "The GPU's name."),
        ("int", "major", "The 8 of sm_86."),
        ("int", "minor", "The 6 of sm_86."),
        ("int", "multiProcessorCount", "How many SMs the GPU has."),
        ("int", "warpSize", "The threads in a warp."),
        ("int", "maxThreadsPerBlock", "The most threads in a block."),
        ("int", "maxThreadsPerMultiProcessor", "The most threads on one SM at once."),
        ("int[3]", "maxThreadsDim", "The largest block along x, y and z."),
        ("int[3]", "maxGridSize", "The largest grid along x, y and z."),
        ("int", "regsPerBlock", "The most registers for all of a block's threads."),
        ("int", "l2CacheSize", "The bytes of L2 cache."),
        ("int", "memoryBusWidth", "The width of the memory bus, in bits."),
        ("size_t", "totalGlobalMem", "The bytes of global memory."),
        ("size_t", "totalConstMem", "The bytes of constant memory."),
        ("size_t", "sharedMemPerBlock", "The bytes of shared memory that a block can have without asking for more."),
        ("size_t", "sharedMemPerMultiprocessor", "The bytes of shared memory on one SM."),
    ]:
        example = f"{_PROPERTIES}\nauto value = properties.{name};"
        yield CudaName(f"cudaDeviceProp::{name}", "property", f"{kind} {name}", meaning, example)


def _streams() -> Iterator[CudaName]:
    yield _call("cudaStreamCreate(cudaStream_t* created)", "Makes a stream.", _STREAM_LIFE)
    yield _call(
        "cudaStreamCreateWithFlags(cudaStream_t* created, unsigned flags)",
        "Makes a stream. With cudaStreamNonBlocking, it does not wait for the default stream.",
        "cudaStream_t stream;\ncudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);",
    )
    yield _call("cudaStreamSynchronize(cudaStream_t stream)", "Waits for all of a stream's work.", _STREAM_LIFE)
    yield _call("cudaStreamDestroy(cudaStream_t stream)", "Frees a stream, once its work has ended.", _STREAM_LIFE)
    meaning = "Returns cudaSuccess if a stream's work has ended, and cudaErrorNotReady if not."
    yield _call("cudaStreamQuery(cudaStream_t stream)", meaning, "bool idle = cudaStreamQuery(0) == cudaSuccess;")
    yield _call(
        "cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event)",
        "Holds a stream's later work until an event is reached. The host does not wait.",
        f"{_STREAM}{_EVENT}cudaStreamWaitEvent(stream, done);",
    )
    yield _call("cudaEventCreate(cudaEvent_t* created)", "Makes an event.", _TIMED)
    meaning = "Puts an event in a stream. The GPU notes the time when it gets there."
    yield _call("cudaEventRecord(cudaEvent_t event, cudaStream_t stream = 0)", meaning, _TIMED)
    yield _call("cudaEventSynchronize(cudaEvent_t event)", "Waits until the GPU has reached an event.", _TIMED)
    usage = "cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t stop)"
    yield _call(usage, "Gives the GPU's time between two events.", _TIMED)
    meaning = "Returns cudaSuccess if an event has been reached, and cudaErrorNotReady if not."
    yield _call("cudaEventQuery(cudaEvent_t event)", meaning, f"{_EVENT}cudaEventQuery(done);")
    yield _call("cudaEventDestroy(cudaEvent_t event)", "Frees an event.", f"{_EVENT}cudaEventDestroy(done);")
    graph_call = functools.partial(_call, example=_GRAPH)
    yield graph_call("cudaStreamBeginCapture(cudaStream_t stream, mode)", "Records a stream's work, and runs none.")
    yield graph_call("cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* created)", "Ends that, with a graph.")
    yield graph_call("cudaGraphInstantiate(cudaGraphExec_t* created, graph, flags)", "Makes a graph ready to launch.")
    yield graph_call("cudaGraphLaunch(cudaGraphExec_t ready, cudaStream_t stream)", "Runs all of a graph's work.")


def _types() -> Iterator[CudaName]:
    for name, meaning, example in [
        ("cudaError_t", "What a runtime call returns: cudaSuccess, or what went wrong.", _LAST_ERROR),
        ("cudaStream_t", "A queue of work that runs in order. Different streams can overlap.", _STREAM_LIFE),
        ("cudaEvent_t", "A mark in a stream, to wait for or to time.", _TIMED),
        ("cudaDeviceProp", "A GPU's name and limits.", _PROPERTIES),
        ("cudaGraph_t", "Launches and copies, recorded with their order.", _GRAPH),
        ("cudaGraphExec_t", "A graph that is ready to launch.", _GRAPH),
    ]:
        yield CudaName(name, "class", name, meaning, example)


NAMES = [each._replace(place="host") for table in (_memory, _devices, _streams, _types) for each in table()]
