// For include_time.py: transposes a tile of 32 x 32, with CuTe's tensors.
#include <cute/tensor.hpp>

__global__ void transpose(const float* x, float* y) {
    auto shape = cute::make_shape(cute::_32(), cute::_32());
    auto from = cute::make_tensor(cute::make_gmem_ptr(x), shape, cute::LayoutRight());
    auto to = cute::make_tensor(cute::make_gmem_ptr(y), shape, cute::LayoutLeft());
    to(threadIdx.y, threadIdx.x) = from(threadIdx.y, threadIdx.x);
}
