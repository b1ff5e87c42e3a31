"""Guards and Stop in kernels with mbarrier, bulk copies, clusters and wgmma."""

import re
import time

import numpy as np
import pytest

import gpulab
from gpulab.backends import selection
from gpulab.toolchain.assembler import Assembler
from tests.guards import hopper
from tests.guards.hopper import GEMM, GEMM_SHARED, SMALL, line_of, load
from tests.support import fault_of, run_python

pytestmark = pytest.mark.nvrtc
only_simulated = pytest.mark.parametrize("guarded", ["guarded-sim"], indirect=True)


def test_a_guarded_gemm_gives_the_product(guarded):
    a, b, c = hopper.matrices(128, 256, 320)
    launch, arguments = hopper.gemm(a, b, c)
    launch(*arguments)
    assert np.array_equal(c, a.astype("f") @ b.astype("f").T)


def test_shared_memory_with_no_room_for_the_barriers_is_a_fault(guarded):
    launch, arguments = hopper.gemm(*hopper.matrices(128, 256, 320), shared=GEMM_SHARED - 48)
    fault = fault_of(launch, *arguments)
    assert (fault.kind, fault.argument, fault.line) == ("out-of-bounds", "stages", line_of(GEMM, "init(full"))
    assert f"shared={GEMM_SHARED - 48}" in str(fault)


@only_simulated
def test_guards_leave_the_products_overlapped_and_the_registers_moved(guarded):
    module = load(GEMM)
    copies = module._contents.first.program.guard_text
    cubin, log = Assembler("sm_90a", []).assemble(f"{module.ptx}\n{copies}")
    assert cubin and copies.count("setmaxnreg") == 2 and "gemm14CUtensorMap_stS_Pfiiii$guarded" in log
    assert not re.search(r"C75\d\d|[1-9]\d* bytes spill", log), log
    assert not any("Stop" in reason or "wgmma" in reason for reason in module["gemm"].unchecked)


@pytest.mark.parametrize("kernel", ["neighbour<false>", "neighbour<true>"])
def test_another_blocks_array_has_its_bounds_and_its_rank_checked(guarded, kernel):
    launch, out = load(SMALL)[kernel][2, 32], np.zeros(3, "i")
    launch(out, 31, 1)
    assert out.tolist() == [131, 31, 0]
    for index in (32, -1):
        fault = fault_of(launch, out, index, 1)
        assert (fault.kind, fault.argument, fault.index) == ("out-of-bounds", "tile", index)
    fault = fault_of(launch, out, 0, 2)
    assert f"rank {2 + fault.block[0]}" in str(fault)


def test_an_asynchronous_store_and_its_barrier_are_checked(guarded):
    launch, out = load(SMALL)["send"][2, 1], np.zeros((2, 4), "i")
    launch(out, 0, 3, 0)
    assert out.tolist() == [[7, 1, 1, 6]] * 2
    faults = [fault_of(launch, out, *indices) for indices in ((4, 3, 0), (0, 4, 0), (0, 3, 1))]
    store, reduction = line_of(SMALL, "st.async"), line_of(SMALL, "red.async")
    assert [(f.line, f.argument) for f in faults] == [(store, "inbox"), (reduction, "inbox"), (store, "arrived")]


def test_a_multicast_is_checked_and_those_who_wait_for_it_are_released(guarded):
    launch, x, out = load(SMALL)["broadcast"][2, 1], np.arange(128, dtype="i"), np.zeros((2, 64), "i")
    launch(x, out, 256, 0b11)
    assert (out == x[:64]).all()
    start = time.perf_counter()
    faults = fault_of(launch, x, out, 272, 0b11), fault_of(launch, x[:32], out, 256, 0b11)
    assert [(fault.line, fault.argument) for fault in faults] == [
        (line_of(SMALL, "multicast"), n) for n in ("row", "x")
    ]
    assert "rank 2" in str(fault_of(launch, x, out, 256, 0b111))
    assert time.perf_counter() - start < 20


@pytest.mark.parametrize("kernel", ["relay<false>", "relay<true>"])
def test_a_tile_must_hold_its_maps_box(guarded, kernel):
    launch = load(SMALL)[kernel].configure(1, 32, shared=1152)
    x, y = gpulab.to_device(np.arange(512, dtype="f").reshape(16, 32)), gpulab.to_device(np.zeros((16, 32), "f"))

    def arguments(rows, loaded_at, stored_from):
        return gpulab.tensor_map(x, (rows, 32)), gpulab.tensor_map(y, (8, 32)), 0, 0, 128 * rows, loaded_at, stored_from

    launch(*arguments(8, 128, 128))
    assert np.array_equal(y.get()[:8], x.get()[:8])
    loading, storing = line_of(SMALL, "copy(shared"), line_of(SMALL, "tensor.2d.global")
    slips = {
        (9, 128, 128): ("out-of-bounds", loading),
        (8, 64, 128): ("misaligned", loading),
        (8, 128, 256): ("out-of-bounds", storing),
    }
    for slip, expected in slips.items():
        fault = fault_of(launch, *arguments(*slip))
        assert (fault.kind, fault.line, fault.argument) == (*expected, "tiles")


PRODUCT = """.extern .shared .align 1024 .b8 tile[];
.entry k(.param .u64 layout) {{
    .reg .b64 given, b; .reg .b32 at, zero, d<16>;
    ld.param.u64 given, [layout]; mov.u32 at, tile; bfe.u32 at, at, 4, 14; cvt.u64.u32 b, at; add.u64 b, b, given;
    mov.b32 zero, 0;
    wgmma.fence.sync.aligned;
    wgmma.mma_async.sync.aligned.m64n64k16.f16.f16.f16 {{{d}}}, {{zero, zero, zero, zero}}, b, 0, 1, 1, {transposed};
    mov.b64 b, 0x3fff;
    wgmma.commit_group.sync.aligned;
    wgmma.wait_group.sync.aligned 0;
}}"""
SWIZZLES = {None: 0, 128: 1, 64: 2, 32: 3}


@pytest.mark.filterwarnings("ignore:k read shared memory that nothing had written")
@pytest.mark.parametrize(
    ("transposed", "swizzle", "start", "leading", "stride", "end"),
    [
        (0, None, 0, 128, 256, 2048),
        (0, None, 16, 1024, 128, 2064),
        (0, 32, 0, 16, 256, 2048),
        (0, 64, 32, 16, 512, 4096),
        (0, 128, 0, 16, 2048, 15360),
        (1, None, 0, 128, 256, 2048),
        (1, 32, 0, 1024, 256, 3584),
        (1, 64, 0, 2048, 512, 3072),
        (1, 128, 1024, 4096, 1024, 3072),
    ],
)
def test_a_matrix_of_wgmma_must_fit_to_its_last_row(checker, transposed, swizzle, start, leading, stride, end):
    text = PRODUCT.format(d=", ".join(f"d{n}" for n in range(16)), transposed=transposed)
    hopper.needs_hopper()
    kernel = gpulab.compile_ptx(text, arch="sm_90a")["k"]
    layout = np.uint64(start >> 4 | leading >> 4 << 16 | stride >> 4 << 32 | SWIZZLES[swizzle] << 62)
    kernel.configure(1, 128, shared=end)(layout)
    unread = start % (swizzle or 16)  # The swizzle puts the last row's pieces in reverse order.
    fault = fault_of(kernel.configure(1, 128, shared=end - unread - 16), layout)
    assert (fault.kind, fault.line) == ("out-of-bounds", 7)


AFTER_A_WAIT = """.entry k(.param .u32 given) {{
    .shared .align 8 .b64 full; .shared .align 8 .b64 empty[4];
    .reg .b32 index, at, trips; .reg .pred p;
    ld.param.u32 index, [given]; mov.u32 trips, 0;
    mbarrier.init.shared.b64 [full], 1; mbarrier.init.shared.b64 [empty+24], 9; mapa.shared::cluster.u32 at, 1024, 0;
{}
}}"""
WAITING = "again: {} mbarrier.test_wait.parity.shared.b64 p, [full], 1; {} @!p bra again;"
COUNTING = "add.u32 trips, trips, 1; setp.ge.u32 p, trips, 3;"
ARRIVING = "mov.u32 at, empty; mad.lo.u32 at, index, 8, at; mbarrier.arrive.shared.b64 _, [at];"


@pytest.mark.parametrize(
    ("code", "good", "bad"),
    [
        (WAITING.format("", "") + ARRIVING, 3, 4),
        (WAITING.format("", "") + "add.u32 index, index, 2;" + ARRIVING, 1, 2),
        (WAITING.format("add.u32 index, index, 1;", COUNTING) + ARRIVING, 0, 1),
        (WAITING.format("", "") + f"setp.eq.u32 p, index, 9; @p bra end; {ARRIVING} end:", 9, 8),
        (WAITING.format("", "") + f"setp.eq.u32 p, index, 9; @p exit; {ARRIVING}", 9, 8),
        (WAITING.format("", "") + f"setp.lt.u32 p, index, 9; @p bra on; mov.u32 index, 3; on: {ARRIVING}", 9, 8),
        (
            WAITING.format("", "") + f"{ARRIVING} add.u32 index, index, 1; setp.eq.u32 p, index, 4; @p bra again;",
            None,
            3,
        ),
    ],
    ids=["plain", "moved after", "moved in the wait", "skipped", "left", "chosen", "in an outer loop"],
)
def test_a_signal_that_follows_a_wait_is_tested_at_the_address_that_it_then_has(guarded, code, good, bad):
    hopper.needs_hopper()
    launch = gpulab.compile_ptx(AFTER_A_WAIT.format(code), arch="sm_90a")["k"].configure(1, 1, cluster=1)
    if good is not None:
        launch(good)
    fault = fault_of(launch, bad)
    assert (fault.kind, fault.argument, fault.line) == ("out-of-bounds", "empty", 6)


FETCHING = """.entry k(.param .u64 array, .param .u64 offset) {{
    .reg .b64 p, step; .reg .b32 x;
    ld.param.u64 p, [array]; ld.param.u64 step, [offset]; add.u64 p, p, step; mov.b32 x, 0;
    {}
}}"""


@pytest.mark.parametrize(
    ("code", "alignment"),
    [
        ("prefetch.tensormap [p];", 64),
        ("prefetch.tensormap [p+128];", 64),
        ("fence.proxy.tensormap::generic.acquire.gpu [p], 128;", 64),
        ("cp.async.bulk.prefetch.L2.global [p], 16;", 16),
    ],
)
def test_a_prefetch_may_lie_outside_its_array_but_must_be_aligned(checker, code, alignment):
    hopper.needs_hopper()
    launch, x = (
        gpulab.compile_ptx(FETCHING.format(code), arch="sm_90a")["k"][1, 32],
        gpulab.to_device(np.zeros(64, "f")),
    )
    launch(x, np.uint64(4096 + alignment))
    fault = fault_of(launch, x, np.uint64(alignment // 2))
    assert (fault.kind, fault.line) == ("misaligned", 4) and f"multiple of {alignment}" in str(fault)


@pytest.mark.parametrize(
    "code",
    [
        "cp.async.bulk.prefetch.tensor.1d.L2.global [p, {x}];",
        ".shared .align 128 .b8 tile[128]; cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [p, {x}], [tile];",
    ],
)
def test_a_tensor_map_in_memory_must_be_aligned(guarded, code):
    hopper.needs_hopper()
    launch = gpulab.compile_ptx(FETCHING.format(code), arch="sm_90a")["k"][1, 1]
    fault = fault_of(launch, np.zeros(64, "f"), np.uint64(16))
    assert (fault.kind, fault.line) == ("misaligned", 4)


def test_a_fault_ends_the_waits_of_the_whole_cluster(guarded):
    finished = gpulab.to_device(np.zeros(2, "i"))
    assert fault_of(load(SMALL)["stuck"][2, 64], finished, 2, False, 20).block == (1, 0, 0)
    assert not finished.get()[0]


@only_simulated
@pytest.mark.parametrize("endless", [False, True])
def test_a_stopped_kernel_passes_its_waits_and_leaves_its_loops(guarded, endless):
    finished = np.zeros(2, "i")
    selection.current().stopped = True
    load(SMALL)["stuck"][2, 64](finished, 1, endless, 20)
    assert not finished[0]


@only_simulated
def test_a_stopped_gemm_sends_nothing_and_runs_to_its_end(guarded):
    a, b, c = hopper.matrices(128, 256, 320)
    launch, arguments = hopper.gemm(a, b, c, surplus=16)
    selection.current().stopped, start = True, time.perf_counter()
    launch(*arguments)
    assert time.perf_counter() - start < 20 and not np.array_equal(c, a.astype("f") @ b.astype("f").T)


@only_simulated
def test_stop_does_not_strand_a_block_whose_first_warp_waits_for_it(guarded):
    finished = np.zeros(1, "i")
    selection.current().stopped = True
    load(SMALL)["one_warp_waits"][1, 128](finished, 1)
    assert not finished[0]


def test_a_thread_that_has_faulted_does_not_signal_what_it_never_wrote(guarded):
    launch, rows, log = load(SMALL)["hand_over"][1, 64], [np.zeros(4, "f")], np.zeros(4, "f")
    launch(rows, log, 3, 1)
    assert rows[0][0] == 2
    assert fault_of(launch, rows, log, 4, 1).argument == "log"


def test_a_mask_that_a_function_is_given_is_tested_though_it_is_full_later(guarded):
    text = """.func f(.reg .b32 mask) { .reg .b32 x; mov.b32 x, 0; shfl.sync.idx.b32 x, x, 0, 31, mask; mov.b32 mask, -1; }
    .entry k(.param .b32 given) { .reg .b32 mask; ld.param.b32 mask, [given]; call f, (mask); }"""
    assert fault_of(gpulab.compile_ptx(text)["k"][1, 32], 1).kind == "divergent-barrier"


STOPPED = {
    "a deadlocked GEMM": "launch, arguments = hopper.gemm(*large, surplus=16, seconds=10)",
    "one warp waits for all": "launch, arguments = small['one_warp_waits'][264, 128], (finished, 1)",
    "a cluster that waits": "launch, arguments = small['stuck'][4096, 64], (finished, 1, False, 10)",
    "a cluster in an endless loop": "launch, arguments = small['stuck'][64, 64], (finished, 1, True, 10)",
}
ON_GPU = """
import gpulab, numpy as np, pytest
from tests.guards import hopper
from tests.guards.endless import stop_after
large, finished = [*map(gpulab.to_device, hopper.matrices(2048, 4096, 512))], gpulab.to_device(np.zeros(3, "i"))
small = hopper.load(hopper.SMALL)

def multiply():
    launch, arguments = hopper.gemm(*large)
    launch(*arguments)
    a, b, c = (each.get().astype("f") for each in large)
    assert np.array_equal(c, a @ b.T)

multiply()
small["neighbour<true>"][2, 32](np.zeros(3, "i"), 0, 1)
{}
multiply()
"""
"""It shows that the context is alive, in a process of its own in case it is not."""


@pytest.mark.whole_device
@pytest.mark.parametrize("case", STOPPED)
def test_stop_ends_a_kernel_that_spins_on_an_mbarrier(cupy, case):
    hopper.needs_hopper()
    stopping = f"""{STOPPED[case]}
with pytest.raises(KeyboardInterrupt, match="was stopped"), stop_after(1):
    launch(*arguments)
assert not finished.get()[0]"""
    run_python(ON_GPU.format(stopping))


FAULTY = {
    "no room for the barriers": "launch, arguments = hopper.gemm(*large, shared=hopper.GEMM_SHARED - 48)",
    "no shared memory": "launch, arguments = hopper.gemm(*large, shared=0)",
    "past another block's array": "launch, arguments = small['neighbour<true>'][2, 32], (finished, 32, 1)",
    "with copies in flight": "launch, arguments = hopper.gemm(*large); arguments = *arguments[:2], large[2][:64], *arguments[3:]",
}


@pytest.mark.parametrize("case", FAULTY)
def test_the_context_survives_a_fault(cupy, case):
    hopper.needs_hopper()
    faulting = f"""{FAULTY[case]}
with pytest.raises(gpulab.KernelFault) as caught:
    launch(*arguments)
assert caught.value.line and "still busy" not in str(caught.value)"""
    run_python(ON_GPU.format(faulting))
