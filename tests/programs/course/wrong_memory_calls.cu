// wrong calls: 5
#include <stdio.h>
#include <stdlib.h>

#define SHOW(call) printf("%s: %s\n", #call, cudaGetErrorName(call))

int main() {
    int *device, *pinned, *managed, *seen, *host = (int *)aligned_alloc(4096, 8192);
    size_t pitch;
    SHOW(cudaMalloc((void **)NULL, 4));
    SHOW(cudaMalloc(&device, 0));
    SHOW(cudaMallocManaged(&managed, 0));
    SHOW(cudaMallocHost(&pinned, 0));
    SHOW(cudaMalloc(&device, (size_t)-4));
    SHOW(cudaMallocPitch(&device, &pitch, 100, 3));
    printf("pitch %zu\n", pitch);
    cudaMallocHost(&pinned, 64);
    cudaMallocManaged(&managed, 64);
    SHOW(cudaFree(pinned));
    SHOW(cudaFreeHost(device));
    SHOW(cudaFreeHost(host));
    SHOW(cudaFreeHost(NULL));
    SHOW(cudaHostGetDevicePointer(&seen, host, 0));
    SHOW(cudaHostGetDevicePointer(&seen, pinned, 0));
    SHOW(cudaHostUnregister(host));
    SHOW(cudaHostRegister(host, 0, 0));
    SHOW(cudaHostRegister(host, 4096, 0));
    SHOW(cudaHostRegister(host, 4096, 0));
    SHOW(cudaHostUnregister(host));
    SHOW(cudaStreamAttachMemAsync(0, device));
    SHOW(cudaFreeHost(managed));
    cudaDeviceReset();
}
