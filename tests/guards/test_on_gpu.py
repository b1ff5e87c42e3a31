"""Guards and what only a real GPU has."""

import ctypes
import mmap
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpulab
from gpulab.backends import selection
from tests.guards.faulty import FAULTY
from tests.support import DATA, SAXPY_CUDA, environment, fault_of, run_python


@pytest.fixture
def hopper(cupy):
    if selection.current().arch != "sm_90":
        pytest.skip("needs sm_90")


@pytest.mark.parametrize("guarded", ["gpu"], indirect=True)
@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_the_fast_path_knows_each_launchs_own_bounds(cupy, guarded, library):
    """Without `guarded`, a first launch that outruns the assembler is proved safe, and leaves no checked fast path."""
    zeros = cupy.zeros if library == "cupy" else lambda n, _: pytest.importorskip("torch").zeros(n, device="cuda")
    launch = gpulab.compile_cuda(SAXPY_CUDA)["saxpy"][4, 256]
    launch(2.0, zeros(1000, "f") + 1, y := zeros(1000, "f"), 1000)
    assert launch._launcher.cache.fast_checked((2.0, zeros(1024, "f") + 1, y, 1000), launch._launcher.shape)
    fault = fault_of(launch, 0.0, zeros(1024, "f"), y[:700], 1000)
    assert (fault.argument, fault.index, fault.thread, fault.block) == ("y", 700, (188, 0, 0), (2, 0, 0))
    launch(1.0, y, y, 1000)
    assert (y == 8).all()


def test_a_warm_checked_launch_is_refused_in_a_capture(cupy):
    launch, x = gpulab.compile_cuda(SAXPY_CUDA)["saxpy"][1, 32], cupy.ones(32, "f")
    with cupy.cuda.Stream() as stream:
        launch(1.0, x, x, 32)
        stream.begin_capture()
        with pytest.raises(gpulab.LaunchError, match="check=False"):
            launch(1.0, x, x, 32)
        stream.end_capture()
    assert (x == 2).all()


def test_a_fault_in_one_thread_of_python_leaves_the_others_launches_alone(cupy):
    kernel = gpulab.compile_cuda(SAXPY_CUDA)["saxpy"]

    def work(short):
        faults = 0
        with cupy.cuda.Stream(non_blocking=True):
            x, y = cupy.ones(1024 - short, "f"), cupy.zeros(1024, "f")
            for _ in range(100):
                try:
                    kernel[4, 256](1.0, x, y, 1024)
                except gpulab.KernelFault as fault:
                    faults += fault.index == 1024 - short
            return faults if short else (y == 100).all().item()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, [0, 1, 0, 500])) == [True, 100, True, 100]


def test_a_billion_faulting_threads_give_one_report(cupy):
    fault = fault_of(gpulab.compile_cuda(SAXPY_CUDA)["saxpy"].forall(2**30), 1.0, *cupy.zeros((2, 100), "f"), 2**30)
    assert fault.argument == "x" and fault.index == 256 * fault.block[0] + fault.thread[0] >= 100


def test_an_index_beyond_32_bits_is_checked(cupy):
    launch = gpulab.compile_cuda("__global__ void k(char* x, long long i) { x[i] = 7; }")["k"][1, 1]
    x = cupy.empty(2**32 + 8, "u1")
    launch(x, 2**32 + 7)
    assert (x[-1].item(), fault_of(launch, x, 2**32 + 8).index) == (7, 2**32 + 8)


def test_a_host_address_is_a_fault(cupy):
    output = run_python("""
        import gpulab, numpy as np
        x = np.zeros(1 << 20, "f")
        try:
            gpulab.compile_cuda("__global__ void k(float* x) { *x = 1; }")["k"][1, 1](x.ctypes.data)
            print("written", x[0])
        except gpulab.KernelFault as fault:
            print(fault)
    """)
    assert "pointer from the host" in output or output == "written 1.0\n"  # Some systems let a GPU use any memory.


def test_registered_host_memory_at_a_low_address_is_not_called_a_fault(cupy, monkeypatch):
    monkeypatch.setattr(selection.current(), "lowest_address", 1 << 32)
    memory = mmap.mmap(-1, 4096, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | 0x40)  # MAP_32BIT
    address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    launch, table = gpulab.compile_cuda("__global__ void k(char** p) { **p = 7; }")["k"][1, 1], np.uint64([address])
    cupy.cuda.runtime.hostRegister(address, 4096, 0)
    try:
        with pytest.raises(gpulab.UnsupportedError, match="not a bug"):
            launch(table)
        launch(table)
    finally:
        cupy.cuda.runtime.hostUnregister(address)
    assert memory[0] == 7


@pytest.mark.parametrize("options", ["", "-G"])
def test_an_endless_recursion_is_a_fault(cupy, options):
    source = (
        "__device__ int f(volatile int* p) { return *p ? f(p) % 7 + *p : 1; }\n__global__ void k(int* x) { *x = f(x); }"
    )
    launch, x = gpulab.compile_cuda(source, options=options)["k"][1, 1], np.zeros(1, "i")
    fault = fault_of(launch, x + 1)
    assert fault.line == 1 and "overflowed its stack" in str(fault)
    launch(x)
    assert x[0] == 1


def test_a_fault_in_a_kernel_with_wgmma(hopper):
    a, c = np.ones((3, 64, 64), "e"), np.zeros((63, 64), "f")
    launch = gpulab.load(DATA / "triton_matmul.ptx")["matmul"].configure(1, 128, shared=65536)
    assert fault_of(launch, a, a, c, 2, 3, None, None).argument == "arg3"
    assert fault_of(launch, a[:2], a, np.zeros((64, 64), "f"), 2, 3, None, None).argument == "arg1"


def test_a_fault_in_a_cluster_leaves_the_neighbours_memory_in_place(hopper):
    source = """#include <cooperative_groups.h>
    __global__ void __cluster_dims__(2) k(int* x) {
        __shared__ int mine;
        auto cluster = cooperative_groups::this_cluster();
        mine = x[blockIdx.x];
        cluster.sync();
        *x = *cluster.map_shared_rank(&mine, 1 - cluster.block_rank());
        cluster.sync();
    }"""
    fault = fault_of(gpulab.compile_cuda(source)["k"][2, 1], np.zeros(1, "i"))
    assert (fault.line, fault.index, fault.block) == (5, 1, (1, 0, 0))


BULK = """.entry k(.param .u64 x, .param .u32 bytes) {
    .shared .align 16 .b8 tile[64]; .shared .align 8 .b64 arrived;
    .reg .b64 p; .reg .b32 n, v; .reg .pred done;
    ld.param.u64 p, [x]; ld.param.u32 n, [bytes];
    mbarrier.init.shared.b64 [arrived], 1; fence.proxy.async;
    mbarrier.arrive.expect_tx.shared.b64 _, [arrived], n;
    cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [tile], [p], n, [arrived];
again:
    mbarrier.test_wait.parity.shared.b64 done, [arrived], 0;
    add.u32 n, n, 1; setp.gt.or.u32 done, n, 1000000, done; @!done bra again;
    ld.shared.u32 v, [tile+12]; st.global.u32 [p], v;
}"""


def test_a_bulk_copy_is_checked_at_both_ends(hopper):
    launch, x = gpulab.compile_ptx(BULK)["k"][1, 1], np.arange(32, dtype="i")
    launch(x, 64)
    assert x[0] == 3
    faults = fault_of(launch, x, 80), fault_of(launch, x[:8], 48)
    assert [(fault.line, fault.argument) for fault in faults] == [(7, "tile"), (7, "x")]


def test_blocks_can_leave_while_their_bulk_copies_are_on_the_way(hopper):
    source = BULK.replace("again:", "again: st.global.u32 [p+-4], 0;").replace("tile[64]", "tile[32768]")
    output = run_python(f"""
        import gpulab, numpy as np
        x = np.arange(8192, dtype="i")
        try:
            gpulab.compile_ptx({source!r})["k"][5000, 1](x, 32768)
        except gpulab.KernelFault as fault:
            print(fault.index)
        gpulab.compile_ptx({BULK!r})["k"][1, 1](x, 64)
        print(x[0])
    """)
    assert output.split() == ["-1", "3"]


def test_a_kernel_that_never_syncs_still_sees_its_cooperative_launch(cupy):
    source = "#include <cooperative_groups.h>\n__global__ void k(int* x) { *x = cooperative_groups::this_grid().is_valid(); }"
    x = np.zeros(1, "i")
    gpulab.compile_cuda(source)["k"].configure(1, 1, cooperative=True)(x)
    assert x[0] == 1


def test_lanes_that_fault_before_a_matrix_product_do_no_harm(cupy):
    source = """#include <mma.h>
    using namespace nvcuda::wmma;
    __global__ void k(const half* x, float* y) {
        __shared__ __align__(32) half tile[256];
        for (int i = threadIdx.x; i < 256; i += 32) tile[i] = x[i];
        __syncwarp();
        fragment<matrix_a, 16, 16, 16, half, row_major> a; fragment<matrix_b, 16, 16, 16, half, row_major> b;
        fragment<accumulator, 16, 16, 16, float> c;
        fill_fragment(c, 0); load_matrix_sync(a, tile, 16); load_matrix_sync(b, tile, 16); mma_sync(c, a, b, c);
        store_matrix_sync(y, c, 16, mem_row_major);
    }"""
    launch, x, y = gpulab.compile_cuda(source)["k"][1, 32], np.ones(256, "e"), np.zeros(256, "f")
    assert fault_of(launch, x[:250], y).index == 250
    launch(x, y)
    assert (y == 16).all()


UNDER_SANITIZER = """
import cupy, gpulab, sys
from tests.guards.faulty import FAULTY, arguments
cupy.cuda.set_allocator(None)  # The pool's padding would hide an overrun.
for number, name in enumerate(sys.argv[1:]):
    case = FAULTY[name]
    kernel = gpulab.compile_cuda(case.source.replace("void k(", f"void case{number}("))[f"case{number}"]
    kernel[64 // case.block, case.block](*arguments(), check=False)
"""


def test_compute_sanitizer_names_the_same_lines(cupy):
    if not shutil.which("compute-sanitizer"):
        pytest.skip("needs compute-sanitizer")
    fatal = ("assert", "trap", "a null function", "lock", "barrier", "shuffle", "mask")  # It cannot go on after these.
    fatal += ("printf", "string")  # It does not see into the driver's code.
    names = [name for name in FAULTY if not any(word in name for word in fatal)]
    options = "--destroy-on-device-error kernel --padding 1024 --print-limit 0 --show-backtrace device".split()
    command = ["compute-sanitizer", *options, sys.executable, "-c", UNDER_SANITIZER, *names]
    log = subprocess.run(command, env=environment(), capture_output=True, text=True, timeout=120)
    lines = {}
    for report in log.stdout.split("========= Invalid")[1:]:
        case, line = re.search(r"case(\d+)", report), re.search(r"cell\.cu:(\d+)", report)
        if case and line:
            lines.setdefault(names[int(case[1])], int(line[1]))
    assert len(lines) >= 20, log.stdout[-3000:] + log.stderr
    assert lines == {name: FAULTY[name].line for name in lines}
