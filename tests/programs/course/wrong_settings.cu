// wrong calls: 5
#include <stdio.h>
#include <stdlib.h>

#define SHOW(call) printf("%s: %s\n", #call, cudaGetErrorName(call))

__global__ void __launch_bounds__(64) bounded() {}
__global__ void tiled(float *out) {
    __shared__ volatile float tile[8192];
    tile[threadIdx.x] = 1;
    if (out) *out = tile[0];
}
void plain() {}

int main() {
    int value;
    size_t limit;
    cudaFuncAttributes attributes;
    SHOW(cudaSetDevice(-1));
    SHOW(cudaGetDevice(NULL));
    SHOW(cudaDeviceGetAttribute(&value, (cudaDeviceAttr)9999, 0));
    SHOW(cudaDeviceGetAttribute(&value, cudaDevAttrWarpSize, 99));
    SHOW(cudaDeviceGetLimit(&limit, (cudaLimit)99));
    SHOW(cudaDeviceCanAccessPeer(&value, 0, 0));
    printf("its own peer: %d\n", value);
    SHOW(cudaDeviceCanAccessPeer(&value, 0, 99));
    SHOW(cudaDeviceEnablePeerAccess(0, 0));
    SHOW(cudaDeviceEnablePeerAccess(99, 0));
    SHOW(cudaDeviceDisablePeerAccess(0));
    SHOW(cudaFuncGetAttributes(&attributes, (const void *)plain));
    SHOW(cudaFuncSetAttribute(tiled, cudaFuncAttributeMaxDynamicSharedMemorySize, 1 << 20));
    SHOW(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&value, tiled, 0, 0));
    SHOW(cudaLaunchKernel((const void *)plain, 1, 1, NULL, 0, 0));
    SHOW(cudaLaunchCooperativeKernel((const void *)bounded, 1 << 20, 64, NULL, 0, 0));
    cudaGetLastError();
    bounded<<<1, 128>>>();
    SHOW(cudaGetLastError());
    bounded<<<dim3(1, 65536), 1>>>();
    SHOW(cudaGetLastError());
    tiled<<<1, dim3(1, 1, 65)>>>(NULL);
    SHOW(cudaGetLastError());
    tiled<<<1, dim3(32, 33)>>>(NULL);
    SHOW(cudaGetLastError());
    tiled<<<1, 0>>>(NULL);
    SHOW(cudaGetLastError());
    tiled<<<1, 1, 20000>>>(NULL);
    SHOW(cudaGetLastError());
    printf("%s, %s\n", cudaGetErrorName((cudaError_t)12345), cudaGetErrorString((cudaError_t)12345));
}
