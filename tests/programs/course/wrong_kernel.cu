// raises: KernelFault
// Once a kernel has faulted, its code stays.
#include <stdio.h>
#include <stdlib.h>

#define SHOW(call) printf("%s: %s\n", #call, cudaGetErrorName(call))

__global__ void mark(int *flag) { *flag = 1; }

int main() {
    int value, *device, *more;
    cudaEvent_t event;
    cudaStream_t stream;
    cudaDeviceProp properties;
    cudaMalloc(&device, 4);
    cudaEventCreate(&event);
    mark<<<1, 1>>>(NULL);
    SHOW(cudaGetLastError());
    SHOW(cudaDeviceSynchronize());
    SHOW(cudaPeekAtLastError());
    SHOW(cudaGetLastError());
    SHOW(cudaGetLastError());
    SHOW(cudaMalloc(&more, 4));
    SHOW(cudaMemcpy(&value, device, 4, cudaMemcpyDeviceToHost));
    SHOW(cudaEventRecord(event));
    SHOW(cudaStreamCreate(&stream));
    SHOW(cudaGetDeviceCount(&value));
    SHOW(cudaGetDevice(&value));
    SHOW(cudaSetDevice(0));
    SHOW(cudaGetDeviceProperties(&properties, 0));
    SHOW(cudaDeviceGetAttribute(&value, cudaDevAttrWarpSize, 0));
    SHOW(cudaRuntimeGetVersion(&value));
    cudaGetLastError();
    mark<<<1, 1>>>(device);
    SHOW(cudaGetLastError());
    SHOW(cudaFree(device));
    SHOW(cudaDeviceReset());
    SHOW(cudaMalloc(&more, 4));
    SHOW(cudaGetLastError());
}
