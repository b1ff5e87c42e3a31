"""Triton's kernels as gpulab's. Triton only compiles them: its driver, which needs PyTorch and a GPU, is never used."""
