// The maths library, whose range reductions bring tables, local arrays, calls and carry chains.
// Row k of `y` holds the k-th function of every `x`.
template <typename T>
struct Rows {
    T* next;
    int n;
    __device__ Rows& operator<<(T value) {
        *next = value;
        next += n;
        return *this;
    }
};

#define FOR_BOTH_TYPES(name, functions)                                     \
    template <typename T>                                                   \
    __device__ void name(const T* xs, T* y, int n) {                        \
        int i = blockIdx.x * blockDim.x + threadIdx.x;                      \
        if (i >= n) return;                                                 \
        T x = xs[i], other = xs[n - 1 - i];                                 \
        (void)other;                                                        \
        Rows<T>{y + i, n} << functions;                                     \
    }                                                                       \
    __global__ void name##_float(const float* x, float* y, int n) { name(x, y, n); } \
    __global__ void name##_double(const double* x, double* y, int n) { name(x, y, n); }

FOR_BOTH_TYPES(rounded, x / other << sqrt(x) << T(1) / x << floor(x) << rint(x) << fmod(x, other) << fmin(x, other))
FOR_BOTH_TYPES(exponential, exp(x) << log(x) << expm1(x) << log1p(x) << tanh(x) << pow(fabs(x), other) << cbrt(x))
FOR_BOTH_TYPES(circular, sin(x) << cos(x) << tan(x) << atan2(x, other))
FOR_BOTH_TYPES(special, erf(x) << erfc(x) << tgamma(x) << hypot(x, other))

__global__ void intrinsics(const float* xs, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float x = xs[i];
    Rows<float>{y + i, n} << __expf(x) << __logf(x) << __sinf(x) << __cosf(x) << __fdividef(1.0f, x) << __saturatef(x);
}

__global__ void integers(const long long* xs, long long* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    long long x = xs[i], divisor = xs[n - 1 - i] >> (i % 60) | 1;
    Rows<long long>{y + i, n} << x / divisor << x % divisor << x / 1000 << __mul64hi(x, divisor) << __popcll(x)
                              << __clzll(divisor) << (int)x % 7 << __brevll(x);
}
