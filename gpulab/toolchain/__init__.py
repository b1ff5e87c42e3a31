"""NVIDIA's compilers and file formats. Nothing here needs a driver."""
