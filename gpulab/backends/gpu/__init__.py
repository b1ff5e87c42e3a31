"""The back end for NVIDIA GPUs. `probe` needs nothing installed; the rest needs CuPy and cuda-bindings."""
