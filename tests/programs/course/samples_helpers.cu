// flags: --args "--last=7 -quiet"
// In the style of NVIDIA's samples, whose helper headers are not here.
#include <helper_cuda.h>
#include "helper_functions.h"

__global__ void square(int *x) { x[threadIdx.x] = threadIdx.x * threadIdx.x; }

int main(int argc, char **argv) {
    int *d_x;
    std::vector<int> x(8);
    StopWatchInterface *timer = NULL;
    findCudaDevice(argc, (const char **)argv);
    sdkCreateTimer(&timer);
    sdkStartTimer(&timer);
    checkCudaErrors(cudaMalloc(&d_x, 32));
    square<<<1, 8>>>(d_x);
    getLastCudaError("square");
    checkCudaErrors(cudaMemcpy(x.data(), d_x, 32, cudaMemcpyDeviceToHost));
    sdkStopTimer(&timer);
    if (checkCmdLineFlag(argc, (const char **)argv, "quie")) return 1;
    std::cout << x[getCmdLineArgumentInt(argc, (const char **)argv, "last")] << (sdkGetTimerValue(&timer) > 0 ? ", timed" : "") << std::endl;
    sdkDeleteTimer(&timer);
    checkCudaErrors(cudaFree(d_x));
}
