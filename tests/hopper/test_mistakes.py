"""The classic mistakes in a pipeline. These run only on the simulator, since many would hang a GPU."""

import numpy as np
import pytest

import gpulab
from tests.hopper import pipeline
from tests.hopper.frame import CLUSTER_SYNC, Case, expect, random_bytes, wait

WAIT, COPY, PRODUCT, STORE = "mbarrier.try_wait", "complete_tx::bytes [%0]", "wgmma.mma_async", "bulk_group [%0"
IN_A_GEMM = {
    "NO_WAIT_FOR_TILE": ("race", PRODUCT, "reads memory before its mbarrier's phase", "Wait for the phase"),
    "WRONG_PARITY": ("race", PRODUCT, "reads memory before its mbarrier's phase", "flips each time"),
    "EARLY_RELEASE": ("race", COPY, "overwrites memory while a wgmma reads it", "until a wgmma.wait_group covers"),
    "NO_WAIT_FOR_EMPTY": ("race", COPY, "overwrites memory while a copy writes it", "'empty' mbarrier"),
    "TOO_MANY_BYTES": (
        "deadlock",
        WAIT,
        "32768 bytes where expect_tx announced 49152",
        "1 other thread waits for empty[0]",
    ),
    "TOO_FEW_BYTES": ("deadlock", WAIT, "32768 bytes where expect_tx announced 16384", "copies, here 32768"),
    "HIGH_COUNT": (
        "deadlock",
        WAIT,
        "of empty[0], whose parity is 0. That has had 2 arrivals of 3",
        "256 other threads",
    ),
    "EVERY_THREAD_EXPECTS": (
        "deadlock",
        "arrive.expect_tx",
        "arrives at an mbarrier too often",
        "set 1 arrival a phase",
    ),
    "NO_LAST_WAIT": ("race", "= d[i]", "touches an accumulator before wgmma.wait_group", "0 leaves none"),
    "NO_COMMIT": ("race", COPY, "overwrites memory while a wgmma reads it", "No wgmma.commit_group"),
    "NO_PROXY_FENCE": ("race", STORE, "lacks a proxy fence for memory", "Run fence.proxy.async"),
    "MISALIGNED_TILE": ("misaligned", PRODUCT, "128 bytes past a multiple of 1024", "__align__(1024)"),
    "NO_SYNC_AFTER_INIT": ("race", WAIT, "has a race on full", "After mbarrier.init"),
    "EARLY_EXIT": ("race", "mapa.shared", "a block that may have exited", "cluster.sync()"),
    "NO_WAIT_FOR_STORE": ("race", STORE, "ended with a bulk copy in flight", "wait_group.read 0"),
    "PART_OF_A_WARPGROUP": (
        "deadlock",
        "wgmma.fence",
        "threads 128 to 255 of its block here, and only 96",
        "warpgroups",
    ),
}
SPOILS_THE_RESULT = ("NO_WAIT_FOR_TILE", "NO_LAST_WAIT")


def line_of(text, words):
    return next(number for number, row in enumerate(text.split("\n"), 1) if words in row)


@pytest.mark.nvrtc
@pytest.mark.parametrize("bug", IN_A_GEMM)
def test_a_mistake_in_a_gemm_is_explained_at_its_line(sim, bug):
    (kind, culprit, *words), options = IN_A_GEMM[bug], [f"-DBUG={bug}", "-DSECONDS=1000"]
    cluster = 2 if bug == "EARLY_EXIT" else 1
    launch, arguments, c, answer = pipeline.prepare(128 * cluster, 128, 448, cluster, options, pipeline.SHARED + 128)
    findings, where = launch.sanitize(*arguments), f"line {line_of(pipeline.SOURCE, culprit)}"
    found = [each.message for each in findings if each.kind == kind and all(word in each.message for word in words)]
    assert any(
        message.partition("\n")[0].endswith(where)
        or f"and {where[5:]}\n" in message
        or f"lines {where[5:]} " in message
        for message in found
    ), findings
    if bug in SPOILS_THE_RESULT:
        launch(*arguments, check=False)
        assert not np.array_equal(c, answer)


@pytest.mark.nvrtc
def test_shared_memory_that_is_48_bytes_too_small_is_a_fault(sim):
    """The two arrays of barriers take 48 bytes, so the tiles start 976 bytes on."""
    launch, arguments, c, answer = pipeline.prepare(128, 128, 64, shared=pipeline.SHARED - 32)
    launch(*arguments)
    assert np.array_equal(c, answer)
    launch, arguments, *_ = pipeline.prepare(128, 128, 64, shared=pipeline.SHARED - 96)
    with pytest.raises(gpulab.KernelFault, match=rf"(?s)past the end of memory.*shared={pipeline.SHARED - 96}"):
        launch(*arguments)


LOAD = "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
BOX = "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
SEND = "cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes"
PUT = "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group"
PEEK = "ld.shared.u32 r0, [tile]; st.global.u32 [data+64], r0;"
MULTIPLY = """.reg .b32 acc<4>; bfe.u32 r0, at, 4, 14; cvt.u64.u32 d0, r0; or.b64 d0, d0, 0x800080000;
    wgmma.fence.sync.aligned;
    wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {acc0, acc1, acc2, acc3}, d0, d0, 0, 1, 1, 0, 0;
    wgmma.commit_group.sync.aligned;"""
DRAIN = "wgmma.wait_group.sync.aligned 0;"


def findings_of(body, threads=1):
    case = Case(
        "", body, random_bytes(2, 2048), random_bytes(2, 1024), None, np.zeros((16, 16), "f4"), (4, 8), None, threads
    )
    launch, arguments, _ = case.prepare()
    return launch.sanitize(*arguments)


@pytest.mark.parametrize(
    ("body", "kind", "words"),
    [
        (f"{expect(16)} {LOAD} [tile], [data], 16, [bar]; {PEEK} {wait()}", "race", "before its mbarrier's phase"),
        (
            f"mbarrier.arrive.shared.b64 _, [bar]; {LOAD} [tile], [data], 16, [bar]; {wait()} {PEEK}",
            "race",
            "No expect_tx",
        ),
        (f"{LOAD} [tile], [data], 16, [bar]; {wait()}", "deadlock", "A copy is no arrival"),
        (f"{expect(16)} {wait()}", "deadlock", "No copy names this mbarrier"),
        (wait(), "deadlock", "is the parity wrong"),
        ("mbarrier.arrive.shared.b64 _, [bar];" * 2, "race", "runs a phase ahead"),
        (expect(1 << 20), "trap", "overflowed an mbarrier"),
        ("mbarrier.arrive.shared.b64 _, [tile];", "trap", "no mbarrier.init has set up"),
        ("st.shared.u32 [bar], 0; mbarrier.arrive.shared.b64 _, [bar];", "trap", "have been overwritten"),
        ("mbarrier.init.shared.b64 [tile], 0;", "trap", "a count of 0"),
        ("mbarrier.init.b64 [data], 1;", "trap", "must lie in shared memory"),
        ("mbarrier.init.shared.b64 [tile+4], 1;", "misaligned", "multiple of 8"),
        (f"mov.u32 r0, 24; {LOAD} [tile], [data], r0, [bar];", "misaligned", "a size that is 8 bytes past"),
        (f"{LOAD} [tile], [data+8], 16, [bar];", "misaligned", "multiple of 16"),
        (f"{LOAD} [tile+2032], [data], 32, [bar];", "out-of-bounds", "past the end of tile"),
        (f"{LOAD} [tile], [data], 1040, [bar];", "out-of-bounds", "past the end of data_"),
        (
            f"mov.b16 h0, 7; {LOAD}.multicast::cluster [tile], [data], 16, [bar], h0;",
            "out-of-bounds",
            "the copy's mask, 0x7",
        ),
        (f"{BOX} [tile+16], [map, {{0, 0}}], [bar];", "misaligned", "__align__(128)"),
        (f"{BOX} [tile], [map, {{1, 0}}], [bar];", "misaligned", "which is 4 elements"),
        (f"{BOX} [tile+2048], [map, {{0, 0}}], [bar];", "out-of-bounds", "past the end of tile"),
        (f"{BOX} [tile], [data, {{0, 0}}], [bar];", "out-of-bounds", "no valid tensor map"),
        (f"mov.b64 d0, map_; {BOX} [tile], [d0, {{0, 0}}], [bar];", "out-of-bounds", "cvta.param"),
        (f"{BOX.replace('2d', '1d')} [tile], [map, {{0}}], [bar];", "trap", "Write .2d"),
        (f"{PUT} [map, {{0, -1}}], [tile];", "out-of-bounds", "negative coordinate"),
        (
            f"shl.b32 r0, rank, 3; {PUT} [map, {{r0, 0}}], [tile]; st.shared.u32 [tile], 1;",
            "race",
            "while a copy reads it",
        ),
        ("ld.shared::cluster.u32 r0, [there+2048];", "out-of-bounds", "past the end of tile"),
        ("ld.shared.u32 r0, [there];", "out-of-bounds", "write .shared::cluster"),
        (
            "mapa.shared::cluster.u32 r0, at, 2; ld.shared::cluster.u32 r0, [r0];",
            "out-of-bounds",
            "rank 2, and its cluster has no such block",
        ),
        (f"st.shared::cluster.u32 [there], 1; {PEEK}", "race", "has a race on tile"),
        (f"st.shared::cluster.u32 [there], 1; bar.sync 0; {PEEK}", "race", "Put the cluster's barrier between them"),
        (f"{LOAD} [tile], [data], 16, [bar];", "race", "no thread waited for"),
        (f"{LOAD} [tile], [data], 16, [peers_signal];", "trap", "not in the same block's"),
        (
            f"{expect(16)} {SEND} [there], [tile+16], 16, [peers_signal]; {CLUSTER_SYNC} {wait()} exit;",
            "race",
            "its own block never learns",
        ),
        (
            f"st.shared.u32 [tile], 1; fence.proxy.async.global; shl.b32 r0, rank, 3; {PUT} [map, {{r0, 0}}], [tile];",
            "race",
            "lacks a proxy fence",
        ),
        (f"{PUT} [map, {{0, 0}}], [tile];", "race", "Check each one's coordinates"),
        ("mov.b32 r0, 0; red.shared::cluster.add.noftz.f16x2 [there], r0;", "trap", "adds the 32 bits as an integer"),
        (
            "cvta.shared.u64 d0, tile; mapa.u64 d0, d0, peer; mov.b32 r0, 0; atom.add.noftz.bf16x2 r0, [d0], r0;",
            "trap",
            "Add each half with an atomic of its own",
        ),
        ("barrier.cluster.wait;", "deadlock", "only 0 have arrived"),
    ],
    ids=lambda value: value[-28:],
)
def test_a_wrong_operand_or_order_is_named(sim, body, kind, words):
    findings = findings_of(body)
    assert [each.kind for each in findings if words in each.message][:1] == [kind], findings


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (f"{MULTIPLY} mov.b32 r1, acc2; {DRAIN}", "used acc2 while the wgmma"),
        (f"{MULTIPLY} mov.b32 acc1, 0; {DRAIN}", "used acc1 while the wgmma"),
        (f"{MULTIPLY} shfl.sync.bfly.b32 r1, acc0, 1, 31, -1; {DRAIN}", "used acc0 while the wgmma"),
        (f"{MULTIPLY.replace('wgmma.fence.sync.aligned;', '')} {DRAIN}", "with no wgmma.fence"),
        (f"{MULTIPLY.replace('0x800080000', '0x2000080000')} {DRAIN}", "past the end of tile"),
        (
            f"{MULTIPLY.replace('bfe.u32 r0, at, 4, 14;', 'shr.u32 r0, thread, 6; add.u32 r0, r0, 64;')} {DRAIN}",
            "different descriptors",
        ),
    ],
    ids=lambda value: value[-28:],
)
def test_a_wrong_use_of_wgmma_in_ptx_is_named(sim, body, words):
    assert words in str(findings_of(body, threads=128))


@pytest.mark.parametrize(
    "body",
    [
        f"{MULTIPLY} {DRAIN} mov.b32 r1, acc2;",
        # One warp waits for the copy, and the others learn of it at the block's barrier.
        f"setp.ne.u32 q, thread, 0; @q bra meet; {expect(16)} {LOAD} [tile], [data], 16, [bar]; {wait()}\nmeet: bar.sync 0; {PEEK}",
        # The other block learns of it at the cluster's.
        f"setp.ne.u32 q, thread, 0; @q bra meet; {expect(16)} {LOAD} [tile], [data], 16, [bar]; {wait()}\nmeet: {CLUSTER_SYNC} ld.shared::cluster.u32 r0, [there];",
        # The proxy fence may come after the barrier too.
        f"mad.lo.u32 r1, thread, 4, at; st.shared.u32 [r1], 0; bar.sync 0; fence.proxy.async; {MULTIPLY} {DRAIN}",
        # A test that fails leaves the thread free to do other work.
        f"mbarrier.test_wait.parity.shared.b64 p, [bar], 0; bar.sync 0; setp.eq.u32 q, thread, 0; @q mbarrier.arrive.shared.b64 _, [bar]; {wait()}",
        # One thread's wait for a wgmma stands for the loads that all four warps made before it.
        f"ld.shared.u32 r1, [tile+1536]; {MULTIPLY} {DRAIN} setp.eq.u32 q, thread, 0; @q st.shared.u32 [tile+1536], 0;",
    ],
    ids=["waited", "through the block", "through the cluster", "late fence", "failed test", "loads before a product"],
)
def test_other_right_orders_come_out_clean(sim, body):
    assert not findings_of(body, threads=128)


def test_a_copy_has_not_landed_before_its_wait(sim):
    body = f"{expect(16)} {LOAD} [tile], [data], 16, [bar]; {PEEK} {wait()}"
    case = Case("", body, random_bytes(2, 16), random_bytes(2, 80, seed=1), None)
    tiles, data, _ = case.run(check=False)
    assert np.array_equal(data[:, 64:68], case.tiles[:, :4]) and np.array_equal(tiles, case.data[:, :16])


def test_blackwells_tensor_cores_are_refused(sim):
    source = ".version 8.7\n.target sm_100a\n.address_size 64\n.entry k() { tcgen05.fence::before_thread_sync; }"
    with pytest.raises(gpulab.UnsupportedError, match="cannot run tcgen05"):
        gpulab.compile_ptx(source, options="-arch=sm_100a")["k"][1, 1]()
