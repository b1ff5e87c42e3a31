"""`--check` and `--profile` on a GPU. The program keeps CUDA's own runtime, and gpulab takes over its launches."""
