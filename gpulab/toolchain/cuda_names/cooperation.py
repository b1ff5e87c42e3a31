"""Functions through which threads work together and reach memory: barriers, atomics, warps, groups and tensor cores."""

from collections.abc import Iterator

from gpulab.toolchain.cuda_names.cuda_name import CudaName, function

_MASK = "a bit for each lane that takes part; 0xffffffff is the whole warp. All of them must make this call."
_PREDICATE = "this thread's vote: true unless it is 0"
_INTEGERS = "int, unsigned or unsigned long long"


def _barriers() -> Iterator[CudaName]:
    yield function(
        "void __syncthreads()",
        "Waits until every thread of the block is here. What they wrote before it can be read after it. Keep it "
        "out of any branch that only some of them take.",
        "__shared__ float first;\nif (threadIdx.x == 0) first = x[0];\n__syncthreads();\ny[i] = first;",
    )
    for name, answer in [
        ("count", "how many threads voted true"),
        ("and", "whether all threads voted true"),
        ("or", "whether any thread voted true"),
    ]:
        yield function(
            f"int __syncthreads_{name}(int predicate)",
            f"Waits as __syncthreads() does, and returns {answer}.",
            f"counts[i] = __syncthreads_{name}(x[i] > 0);",
            predicate=_PREDICATE,
        )
    yield function(
        "void __syncwarp(unsigned mask = 0xffffffff)",
        "Waits for the lanes of this warp. What they wrote before it can be read after it.",
        "__syncwarp();",
        mask=_MASK,
    )
    for suffix, readers in [("", "the GPU"), ("_block", "the block"), ("_system", "any GPU, or of the host,")]:
        yield function(
            f"void __threadfence{suffix}()",
            f"No thread of {readers} sees this thread's later writes before its earlier ones. It waits for no thread.",
            f"y[i] = x[i];\n__threadfence{suffix}();\natomicAdd(&counts[0], 1);",
        )
    yield function(
        "void __nanosleep(unsigned nanoseconds)",
        "Lets this thread sleep, as in a loop that waits for a lock.",
        "__nanosleep(100);",
        arch=70,
        nanoseconds="roughly how long, up to a millisecond",
    )


def _atomics() -> Iterator[CudaName]:
    floats = "float, double (from sm_60), __half2 (sm_60), __half (sm_70) or __nv_bfloat16 (sm_80)"
    for name, action, types, arguments in [
        ("Add", "Adds value to *address", f"int, unsigned, unsigned long long, {floats}", "&y[0], x[i]"),
        ("Sub", "Subtracts value from *address", "int or unsigned", "&counts[0], 1"),
        ("Exch", "Stores value at address", f"float, {_INTEGERS}", "&counts[0], 0"),
        ("Min", "Keeps the smaller of *address and value", f"long long, {_INTEGERS}, not float", "&counts[0], i"),
        ("Max", "Keeps the larger of *address and value", f"long long, {_INTEGERS}, not float", "&counts[0], i"),
        ("Inc", "Counts *address up, and goes back to 0 after value", "unsigned", "&bits[0], 255u"),
        ("Dec", "Counts *address down, and goes back to value after 0", "unsigned", "&bits[0], 255u"),
        ("And", "Clears the bits of *address that value lacks", _INTEGERS, "&bits[0], ~1u"),
        ("Or", "Sets the bits of value in *address", _INTEGERS, "&bits[i / 32], 1u << i % 32"),
        ("Xor", "Flips the bits of value in *address", _INTEGERS, "&bits[0], 1u"),
        ("CAS", "Stores value at address if *address equals expected", _INTEGERS, "&counts[0], 0, 1"),
    ]:
        expected = {"expected": "what *address must hold; the store happened if this is returned"}
        operands = {"address": "in global or shared memory", **(expected if name == "CAS" else {}), "value": types}
        parameters = "T* address, T expected, T value" if name == "CAS" else "T* address, T value"
        for suffix, others, arch in [
            ("", "thread", 0),
            ("_block", "thread of this block", 60),
            ("_system", "thread of any GPU, or of the host,", 60),
        ]:
            yield function(
                f"T atomic{name}{suffix}({parameters})",
                f"{action}, in one step that no other {others} can come between. Returns what was there before.",
                f"atomic{name}{suffix}({arguments});",
                arch,
            )._replace(operands=(*operands.items(),))


def _warps() -> Iterator[CudaName]:
    total = "float sum = x[i];\nfor (int step = 16; step > 0; step /= 2)\n    sum += {}(0xffffffff, sum, step);"
    for name, operand, about, meaning, example in [
        ("", "lane", "the lane to read", "one lane", "y[i] = {}(0xffffffff, x[i], 0);"),
        (
            "_up",
            "delta",
            "how many lanes lower; the first lanes get their own value",
            "a lower lane",
            "y[i] = {}(0xffffffff, x[i], 1);",
        ),
        ("_down", "delta", "how many lanes higher; the last lanes get their own value", "a higher lane", total),
        ("_xor", "lane_mask", "the bits in which the two lanes' numbers differ", "this lane's partner", total),
    ]:
        operands = {
            "mask": _MASK,
            "value": "what this lane offers: an integer or a float of up to 64 bits",
            operand: about,
            "width": "a power of two; the warp is split into parts of this many lanes",
        }
        yield function(
            f"T __shfl{name}_sync(unsigned mask, T value, int {operand}, int width = 32)",
            f"Returns the value of {meaning} in the warp, from register to register.",
            example.format(f"__shfl{name}_sync"),
        )._replace(operands=(*operands.items(),))
    for start, answer in [
        ("unsigned __ballot", "a bit for each lane that voted true"),
        ("int __all", "whether all the lanes voted true"),
        ("int __any", "whether any lane voted true"),
        ("int __uni", "whether all the lanes voted the same way"),
    ]:
        yield function(
            f"{start}_sync(unsigned mask, int predicate)",
            f"Returns {answer}.",
            f"bits[i] = {start.split()[1]}_sync(0xffffffff, x[i] > 0);",
            mask=_MASK,
            predicate=_PREDICATE,
        )
    yield function(
        "unsigned __activemask()",
        "Returns a bit for each lane that happens to be running with this one. That may be fewer than took the same "
        "branch, so use __ballot_sync to make a mask.",
        "bits[i] = __activemask();",
    )
    yield function(
        "unsigned __match_any_sync(unsigned mask, T value)",
        "Returns a bit for each lane that has the same value as this one.",
        "bits[i] = __match_any_sync(0xffffffff, counts[i]);",
        arch=70,
        mask=_MASK,
        value="32 or 64 bits",
    )
    yield function(
        "unsigned __match_all_sync(unsigned mask, T value, int* same)",
        "Returns mask if all the lanes have the same value, and otherwise 0.",
        "int same;\nbits[i] = __match_all_sync(0xffffffff, counts[i], &same);",
        arch=70,
        mask=_MASK,
        value="32 or 64 bits",
        same="set to whether they all matched",
    )
    results = {"add": "sum", "min": "least", "max": "greatest"}
    for name in ("add", "min", "max", "and", "or", "xor"):
        yield function(
            f"T __reduce_{name}_sync(unsigned mask, T value)",
            f"Gives each lane the {results.get(name, f'bitwise {name}')} of all the lanes' values, in one instruction.",
            f"bits[i] = __reduce_{name}_sync(0xffffffff, bits[i]);",
            arch=80,
            mask=_MASK,
            value="int or unsigned" if name in results else "unsigned",
        )


def _memory() -> Iterator[CudaName]:
    for name, how in [
        ("ldg", "through the read-only cache. Nothing may write it while the kernel runs"),
        ("ldca", "and keeps it in both L1 and L2"),
        ("ldcg", "and keeps it in L2 but not L1"),
        ("ldcs", "that will be read once, so that the caches drop it first"),
        ("ldlu", "for the last time, so that the caches can drop it"),
        ("ldcv", "afresh, without trusting a cached copy"),
    ]:
        usage, example = f"T __{name}(const T* address)", f"y[i] = __{name}(&x[i]);"
        yield function(usage, f"Loads a value {how}.", example, address="in global memory")
    for name, how in [
        ("stwb", "in the usual way, to be written back from the cache later"),
        ("stcg", "and keeps it in L2 but not L1"),
        ("stcs", "that will not be read soon, so that the caches drop it first"),
        ("stwt", "through L2 to system memory"),
    ]:
        usage, example = f"void __{name}(T* address, T value)", f"__{name}(&y[i], x[i]);"
        yield function(usage, f"Stores a value {how}.", example, address="in global memory", value="what to store")
    for space in ("Global", "Shared", "Constant", "Local"):
        yield function(
            f"unsigned __is{space}(const void* address)",
            f"Returns whether a pointer leads to {space.lower()} memory.",
            f"bits[i] = __is{space}(x);",
            address="any pointer",
        )
    yield function(
        "size_t __cvta_generic_to_shared(const void* address)",
        "Turns a pointer into the address that PTX's .shared instructions take.",
        "__shared__ float tile[32];\nbits[i] = __cvta_generic_to_shared(tile);",
        address="a pointer into shared memory",
    )
    copy = (
        "__shared__ float tile[256];\n__pipeline_memcpy_async(&tile[threadIdx.x], &x[i], 4);\n"
        "__pipeline_commit();\n__pipeline_wait_prior(0);"
    )
    for each in [
        function(
            "void __pipeline_memcpy_async(void* to, const void* source, size_t bytes)",
            "Starts a copy from global to shared memory. From sm_80, it goes on while the thread does other work.",
            copy,
            to="in shared memory",
            source="in global memory",
            bytes="4, 8 or 16; both addresses are aligned to it",
        ),
        function("void __pipeline_commit()", "Makes one batch of the copies that this thread has started.", copy),
        function(
            "void __pipeline_wait_prior(size_t newest)",
            "Waits for this thread's batches of copies.",
            copy,
            newest="how many of the latest batches may still be under way",
        ),
    ]:
        yield each._replace(header="cuda_pipeline.h")
    for name, axes in [("tex1D", "x"), ("tex2D", "xy"), ("tex3D", "xyz")]:
        yield function(
            f"T {name}<T>(cudaTextureObject_t texture, {', '.join(f'float {axis}' for axis in axes)})",
            "Reads a texture, with its filter and its rule for the edges.",
            f"__device__ float corner{name[3:]}(cudaTextureObject_t texture) {{\n"
            f"    return {name}<float>(texture, {', '.join('0.5f' for _ in axes)});\n}}",
            place="file",
            texture="from Python, gpulab.texture(array)",
            x="along the array's last axis; the middle of element 0 is at 0.5",
        )


def _system() -> Iterator[CudaName]:
    yield function(
        "int printf(const char* format, ...)",
        "Prints from each thread that calls it. The text appears when the kernel has ended.",
        'printf("thread %d has %f\\n", i, x[i]);',
        format="%d is an int, %u an unsigned, %lld a long long, %f a float or a double, and %p a pointer",
    )
    yield function(
        "void assert(int condition)",
        "Stops the kernel, and names the line and the thread, if the condition is false.",
        "assert(i < n);",
        header="assert.h",
        condition="what must hold",
    )
    yield function("void __trap()", "Stops the whole kernel with an error.", "if (n < 0) __trap();")
    for kind, name in [("clock_t", "clock"), ("long long", "clock64")]:
        yield function(
            f"{kind} {name}()",
            "Reads this SM's count of cycles. Other SMs have their own counts.",
            f"{kind} start = {name}();\ny[i] = sqrtf(x[i]);\ncounts[i] = {name}() - start;",
        )
    heap = "float* scratch = (float*)malloc(64);\nfree(scratch);"
    meaning = "In a kernel, takes memory from the GPU's heap, which has 8 MiB by default. Returns null if that is full."
    yield function("void* malloc(size_t bytes)", meaning, heap, bytes="how much")
    yield function("void free(void* address)", "Gives back memory from malloc.", heap, address="what malloc returned")
    yield function(
        "void* memcpy(void* to, const void* source, size_t bytes)",
        "Copies bytes. In a kernel, each thread that calls it makes the whole copy.",
        "memcpy(&bits[i], &x[i], sizeof(float));",
        to="where they go",
        source="where they are, which must not overlap that",
        bytes="how many",
    )
    yield function(
        "void* memset(void* to, int byte, size_t bytes)",
        "Fills memory with one byte. In a kernel, each thread that calls it fills it all.",
        "memset(&y[4 * i], 0, 4 * sizeof(float));",
        to="where to start",
        byte="from 0 to 255",
        bytes="how many",
    )
    yield function(
        "void __builtin_assume(bool condition)",
        "Lets the compiler count on a condition, which nothing checks.",
        "__builtin_assume(n > 0);",
        condition="what always holds",
    )


def _random() -> Iterator[CudaName]:
    seeded = "curandState state;\ncurand_init(1234, i, 0, &state);\ny[i] = {}(&state);"
    example = seeded.format("curand_uniform")
    yield CudaName("curandState", "class", "curandState", "One thread's generator of random numbers.", example)
    yield function(
        "void curand_init(seed, sequence, offset, curandState* state)",
        "Starts a generator of random numbers. It is slow, so do it once in each thread.",
        example,
        seed="the same seed gives the same numbers",
        sequence="different for each thread, such as its index",
        offset="how many numbers to skip",
        state="the generator",
    )
    for kind, name, what in [
        ("unsigned", "curand", "32 random bits"),
        ("float", "curand_uniform", "a random number above 0 and up to 1"),
        ("float", "curand_normal", "a random number from the normal distribution with mean 0 and deviation 1"),
    ]:
        usage = f"{kind} {name}(curandState* state)"
        yield function(usage, f"Returns {what}.", seeded.format(name), state="started by curand_init")


def _groups() -> Iterator[CudaName]:
    block = "namespace cg = cooperative_groups;\ncg::thread_block block = cg::this_thread_block();\n"
    tile = f"{block}cg::thread_block_tile<32> warp = cg::tiled_partition<32>(block);\n"
    grid = "namespace cg = cooperative_groups;\ncg::grid_group grid = cg::this_grid();\ngrid.sync();"
    meaning = "Groups of threads, from part of a warp to the whole grid, that wait and exchange values together."
    yield CudaName("cooperative_groups", "class", "namespace cooperative_groups", meaning, f"{block}block.sync();")
    for name, meaning, example in [
        ("thread_block", "The threads of one block.", f"{block}block.sync();"),
        ("thread_block_tile", "A fixed number of neighbouring threads of a block.", f"{tile}warp.sync();"),
        ("grid_group", "All the threads of a launch.", grid),
    ]:
        yield CudaName(f"cooperative_groups::{name}", "class", f"cooperative_groups::{name}", meaning, example)
    yield function(
        "thread_block cooperative_groups::this_thread_block()", "Returns this thread's block.", f"{block}block.sync();"
    )
    meaning = "Returns the whole grid. Its sync() needs a cooperative launch, and sm_60 or later."
    yield function("grid_group cooperative_groups::this_grid()", meaning, grid)
    yield function(
        "thread_block_tile cooperative_groups::tiled_partition<size>(parent)",
        "Splits a group into tiles, and returns this thread's.",
        f"{tile}warp.sync();",
        size="a power of two",
        parent="a block or a larger tile",
    )
    yield function(
        "T cooperative_groups::reduce(tile, T value, operation)",
        "Combines the values of a tile's threads, and gives each the result.",
        f"{tile}y[i] = cg::reduce(warp, x[i], cg::plus<float>());",
        header="cooperative_groups/reduce.h",
        tile="from tiled_partition",
        value="this thread's part",
        operation="such as plus<T>(), less<T>() or greater<T>()",
    )
    for usage, meaning, call in [
        ("void group::sync()", "Waits for all the group's threads.", "warp.sync();"),
        ("unsigned group::thread_rank()", "This thread's number in the group.", "bits[i] = warp.thread_rank();"),
        ("unsigned group::size()", "How many threads the group has.", "bits[i] = warp.size();"),
        ("T tile::shfl(T value, int rank)", "The value of the thread of that rank.", "y[i] = warp.shfl(x[i], 0);"),
        ("T tile::shfl_up(T value, int delta)", "The value from delta ranks lower.", "y[i] = warp.shfl_up(x[i], 1);"),
        ("T tile::shfl_down(T value, int delta)", "The value from delta ranks higher.", "y[i] = warp.shfl_down(n, 1);"),
        ("T tile::shfl_xor(T value, int bits)", "The value from rank ^ bits.", "y[i] = warp.shfl_xor(x[i], 1);"),
        ("unsigned tile::ballot(int vote)", "A bit for each true vote.", "bits[i] = warp.ballot(x[i] > 0);"),
        ("int tile::any(int vote)", "Whether any thread voted true.", "bits[i] = warp.any(x[i] > 0);"),
        ("int tile::all(int vote)", "Whether all threads voted true.", "bits[i] = warp.all(x[i] > 0);"),
    ]:
        yield function(usage, meaning, tile + call)


def _tensor_cores() -> Iterator[CudaName]:
    example = """\
using namespace nvcuda;
wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> a;
wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::col_major> b;
wmma::fragment<wmma::accumulator, 16, 16, 16, float> c;
wmma::fill_fragment(c, 0.0f);
wmma::load_matrix_sync(a, (const half*)x, 16);
wmma::load_matrix_sync(b, (const half*)x, 16);
wmma::mma_sync(c, a, b, c);
wmma::store_matrix_sync(y, c, 16, wmma::mem_row_major);"""
    stride = "the elements from one row to the next, or one column for col_major; a multiple of 16 bytes"
    for name, meaning in [
        ("nvcuda", "The namespace that holds wmma."),
        ("wmma", "Matrix products on the tensor cores, which a whole warp makes together."),
        ("wmma::fragment", "A tile of a matrix, spread over a warp's registers: fragment<use, m, n, k, T, layout>."),
        ("wmma::matrix_a", "Makes a fragment the left factor, of m rows and k columns."),
        ("wmma::matrix_b", "Makes a fragment the right factor, of k rows and n columns."),
        ("wmma::accumulator", "Makes a fragment the sum, of m rows and n columns."),
        ("wmma::row_major", "A factor lies in memory row by row."),
        ("wmma::col_major", "A factor lies in memory column by column."),
        ("wmma::mem_row_major", "An accumulator lies in memory row by row."),
    ]:
        yield CudaName(name, "class", name, meaning, example)
    yield function(
        "void wmma::fill_fragment(fragment, T value)",
        "Sets every element of a tile.",
        example,
        fragment="usually an accumulator",
        value="usually 0",
    )
    yield function(
        "void wmma::load_matrix_sync(fragment, const T* address, unsigned stride)",
        "Loads a tile. The whole warp calls it, with the same arguments.",
        example,
        fragment="where it goes",
        address="its first element, aligned to 32 bytes",
        stride=stride,
    )
    yield function(
        "void wmma::store_matrix_sync(T* address, fragment, unsigned stride, layout)",
        "Stores a tile. The whole warp calls it, with the same arguments.",
        example,
        address="its first element, aligned to 32 bytes",
        fragment="an accumulator",
        stride=stride,
        layout="mem_row_major or mem_col_major",
    )
    yield function(
        "void wmma::mma_sync(d, a, b, c)",
        "Computes d = a * b + c on the tensor cores. The whole warp calls it.",
        example,
        d="an accumulator, which may be c",
        a="a matrix_a fragment",
        b="a matrix_b fragment",
        c="an accumulator",
    )


NAMES = [
    *_barriers(),
    *_atomics(),
    *_warps(),
    *_memory(),
    *_system(),
    *(each._replace(header="curand_kernel.h") for each in _random()),
    *(each._replace(header=each.header or "cooperative_groups.h") for each in _groups()),
    *(each._replace(header="mma.h", arch=70) for each in _tensor_cores()),
]
