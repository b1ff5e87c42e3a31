"""Launches the GEMM of pipeline.cu."""

import pathlib

import numpy as np

import gpulab

SOURCE = pathlib.Path(__file__).with_name("pipeline.cu").read_text()
SHARED = 3 * 2 * 128 * 64 * 2 + 128 * 128 * 4 + 1024


def small_integers(random, shape):
    return random.integers(-3, 4, shape)


def prepare(m, n, k, cluster=1, options=(), shared=SHARED, draw=small_integers):
    """The launch, its arguments, the array for the result, and the answer."""
    random = np.random.default_rng(0)
    a, b = (draw(random, (rows, k)).astype(np.float16) for rows in (m, n))
    c, kernel = (
        np.zeros((m, n), np.float32),
        gpulab.compile_cuda(SOURCE, options=["-arch=sm_90a", f"-DCLUSTER={cluster}", *options])["gemm"],
    )
    maps = (
        gpulab.tensor_map(a, (128, 64), 128),
        gpulab.tensor_map(b, (128 // cluster, 64), 128),
        gpulab.tensor_map(c, (64, 128)),
    )
    launch = kernel.configure((-(-m // 128), -(-n // 128)), 384, shared=shared, cluster=cluster)
    return launch, (*maps, k), c, a.astype(np.float32) @ b.astype(np.float32).T
