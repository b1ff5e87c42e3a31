// For include_time.py: one transform of 256 points in each block, with cuFFTDx.
#include <cufftdx.hpp>

using namespace cufftdx;
using Transform = decltype(Size<256>() + Type<fft_type::c2c>() + Direction<fft_direction::forward>() +
                           Precision<float>() + FFTsPerBlock<1>() + SM<900>() + Block());
using Complex = Transform::value_type;

__global__ void transform(Complex* signals) {
    extern __shared__ Complex scratch[];
    Complex* mine = signals + 256 * blockIdx.x + threadIdx.x;
    Complex points[Transform::storage_size];
    for (unsigned k = 0; k < Transform::elements_per_thread; k++) points[k] = mine[k * Transform::stride];
    Transform().execute(points, scratch);
    for (unsigned k = 0; k < Transform::elements_per_thread; k++) mine[k * Transform::stride] = points[k];
}
