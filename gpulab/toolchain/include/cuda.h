// The real <cuda.h> is host code. A kernel needs only its version and the opaque tensor map.
#pragma once
#include <stdint.h>
#define CUDA_VERSION (__CUDACC_VER_MAJOR__ * 1000 + __CUDACC_VER_MINOR__ * 10)
typedef struct alignas(64) CUtensorMap_st { unsigned long long __opaque[16]; } CUtensorMap;
