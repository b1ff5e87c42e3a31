// For include_time.py: squares four floats in each thread, with CUTLASS's arrays.
#include <cutlass/array.h>

using Four = cutlass::Array<float, 4>;

__global__ void square(Four* x) {
    x[threadIdx.x] = cutlass::multiplies<Four>()(x[threadIdx.x], x[threadIdx.x]);
}
