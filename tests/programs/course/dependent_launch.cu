// flags: -c "-rdc=true"
// needs NVIDIA's headers
// The second kernel may start early, and waits inside for the first one's results.
#include <stdio.h>

__global__ void produce(int *x) {
    x[threadIdx.x] = threadIdx.x;
    cudaTriggerProgrammaticLaunchCompletion();
}

__global__ void consume(int *x) {
    cudaGridDependencySynchronize();
    x[threadIdx.x] *= 3;
}

int main() {
    int *x;
    cudaMallocManaged(&x, 32 * sizeof(int));
    produce<<<1, 32>>>(x);
    cudaLaunchAttribute early = {cudaLaunchAttributeProgrammaticStreamSerialization};
    early.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config = {1, 32, 0, 0, &early, 1};
    cudaLaunchKernelEx(&config, consume, x);
    cudaDeviceSynchronize();
    printf("%d\n", x[31]);
    cudaFree(x);
}
