"""The calls that a program can make, under CUDA's own names. Importing this registers them all."""

from gpulab.programs.simulated.api import (
    allocation,
    blas,
    copies,
    crashes,
    device,
    errors,
    graphs,
    kernels,
    launches,
    rand,
    streams,
)

__all__ = [
    "allocation",
    "blas",
    "copies",
    "crashes",
    "device",
    "errors",
    "graphs",
    "kernels",
    "launches",
    "rand",
    "streams",
]
