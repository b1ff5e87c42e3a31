"""Runs some PTX on known shared memory, in a cluster of two blocks, and returns all that it has changed."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import gpulab
from gpulab.sim.decode.steps import step

HEADER = ".version 8.7\n.target sm_90a\n.address_size 64\n"
CLUSTER_SYNC = "barrier.cluster.arrive; barrier.cluster.wait;"
_KERNEL = """.const .align 64 .b8 fixed[128];
.visible .entry {name}(.param .align 64 .b8 map_[128], .param .u64 tiles_, .param .u64 data_) .reqnctapercluster 2 {{
    .shared .align 1024 .b8 tile[{size}];
    .shared .align 8 .b64 bar;
    .reg .pred p, q;
    .reg .b16 h<8>;
    .reg .b32 r<8>, rank, peer, thread, at, there, signal, peers_signal, tries;
    .reg .b64 d<8>, map, tiles, data, policy;
    .reg .b128 w<4>;
    mov.u32 rank, %cluster_ctarank; xor.b32 peer, rank, 1; mov.u32 thread, %tid.x;
    mov.b64 map, map_; cvta.param.u64 map, map;
    ld.param.u64 tiles, [tiles_]; mad.wide.u32 tiles, rank, {size}, tiles;
    ld.param.u64 data, [data_]; mad.wide.u32 data, rank, {data_size}, data;
    mov.u32 at, tile; mapa.shared::cluster.u32 there, at, peer;
    mov.u32 signal, bar; mapa.shared::cluster.u32 peers_signal, signal, peer;
    {fill}
    setp.eq.u32 p, thread, 0;
    @p mbarrier.init.shared.b64 [bar], 1;
    fence.proxy.async;
    {sync}
    {body}
    {sync}
    {dump}
}}
"""
_EACH_CHUNK = """{{
    shl.b32 r0, thread, 4;
more:
    setp.lt.u32 p, r0, {size}; cvt.u64.u32 d0, r0; add.u64 d0, d0, tiles; add.u32 r1, r0, at;
    @p ld.{0}.v2.b64 {{d1, d2}}, [{1}];
    @p st.{2}.v2.b64 [{3}], {{d1, d2}};
    mov.u32 r1, %ntid.x; mad.lo.u32 r0, r1, 16, r0;
    @p bra more;
    }}"""


def wait(parity=0, barrier="signal"):
    """It gives up after some tenths of a second."""
    return f"""{{
    mov.u32 tries, 0;
again:
    mbarrier.test_wait.parity.acquire.cluster.shared.b64 p, [{barrier}], {parity};
    add.u32 tries, tries, 1; setp.lt.and.u32 p, tries, 4000000, !p;
    @p bra again;
    }}"""


def expect(size):
    return f"mbarrier.arrive.expect_tx.shared.b64 _, [bar], {size};"


def forms(*opcodes, having=(), lacking=()):
    """As the simulator lists them."""
    chosen = (form for form in step.forms() if form.opcode in opcodes and all(word in form for word in having))
    return sorted((form for form in chosen if not form.which(*lacking)), key=str)


def spelled(form):
    """For the instructions that take only the long name."""
    return re.sub(r"\.shared\b(?!:)", ".shared::cta", str(form))


def random_bytes(*shape, seed=0):
    """Small enough that no float is infinite or NaN, and large enough that none is subnormal."""
    return np.random.default_rng(seed).integers(16, 60, shape, np.uint8)


class Case(NamedTuple):
    """`tiles` is each block's shared memory, and `data` the global memory that each has a pointer to."""

    name: str
    body: str
    tiles: np.ndarray
    data: np.ndarray
    model: Callable
    """Changes copies of the tiles, the data and the tensor as the body should."""
    tensor: np.ndarray = np.zeros(16, np.uint8)
    box: tuple = (16,)
    swizzle: int | None = None
    threads: int = 1

    @property
    def ptx(self):
        size = self.tiles.shape[1]
        fill, dump = (
            _EACH_CHUNK.format(*way, size=size)
            for way in (("global", "d0", "shared", "r1"), ("shared", "r1", "global", "d0"))
        )
        parts = {"fill": fill, "dump": dump, "sync": CLUSTER_SYNC, "body": self.body}
        return HEADER + _KERNEL.format(name="k", size=size, data_size=self.data.shape[1], **parts)

    def prepare(self):
        arrays = self.tiles.copy(), self.data.copy(), self.tensor.copy()
        mapped = gpulab.tensor_map(arrays[2], self.box, self.swizzle)
        return gpulab.compile_ptx(self.ptx)["k"][2, self.threads], (mapped, *arrays[:2]), arrays

    def run(self, check=True):
        launch, arguments, arrays = self.prepare()
        launch(*arguments, check=check)
        return arrays

    def expected(self):
        arrays = self.tiles.copy(), self.data.copy(), self.tensor.copy()
        self.model(*arrays)
        return arrays
