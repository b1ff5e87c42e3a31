// gpulab's stand-in for a header of NVIDIA's samples, with the few names that courses use. A real one is found first.
#pragma once
#include <cuda_runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

inline const char* gpulab_status_name(cudaError_t status) { return cudaGetErrorName(status); }
template <class Status> const char* gpulab_status_name(Status) { return "a library's status"; }

template <class Status> void gpulab_require(Status status, const char* what, int line) {
    if (!status) return;
    fprintf(stderr, "line %d: %s gave %d (%s)\n", line, what, (int)status, gpulab_status_name(status));
    exit(EXIT_FAILURE);
}
#define checkCudaErrors(call) gpulab_require((call), #call, __LINE__)
#define getLastCudaError(what) gpulab_require(cudaGetLastError(), what, __LINE__)

// The notebook's current GPU is the program's device 0.
inline int findCudaDevice(int, const char**) {
    checkCudaErrors(cudaSetDevice(0));
    return 0;
}
