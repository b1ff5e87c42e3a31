// What a load= or store= expression computes with. <cuda/std/complex> takes a second to compile, does not mix
// precisions, and spends most of a product on infinities. fft/kernels.py defines gpulab::Real before this.
#pragma once
#include <math.h>

template <class T> struct complex;

namespace gpulab {
template <class T> constexpr bool is_complex = false;
template <class T> constexpr bool is_complex<complex<T>> = true;
template <class T> constexpr bool is_fraction = is_complex<T>;
template <> constexpr bool is_fraction<float> = true;
template <> constexpr bool is_fraction<double> = true;

template <bool HOLDS, class T> struct Only {};
template <class T> struct Only<true, T> { using type = T; };
template <bool HOLDS, class T = int> using If = typename Only<HOLDS, T>::type;
template <class... T> using IfPlain = If<(!__is_class(T) && ...)>;

// The floating type for plain numbers. Integers alone take double, as in standard C++ and in NumPy.
template <class T> struct Fraction { using type = double; };
template <> struct Fraction<float> { using type = float; };
template <class A, class B = A> using Floating = typename Fraction<decltype(A() + B())>::type;
// Complex arithmetic is never narrower than the transform.
template <class A, class B = A> using Wide = decltype(A() + B() + Real());
}

template <class T>
struct alignas(2 * sizeof(T)) complex {
    T x, y;
    complex() = default;
    // With parameters of type T, complex(0, 1) would be deduced to hold integers.
    template <class A, class B = T, gpulab::IfPlain<A, B> = 0>
    __device__ complex(A x, B y = 0) : x(x), y(y) {}
    __device__ complex(float2 z) : x(z.x), y(z.y) {}
    __device__ complex(double2 z) : x(z.x), y(z.y) {}
    // Only widening is implicit, so that `?:` between two precisions has one meaning.
    template <class U, gpulab::If<(sizeof(U) < sizeof(T))> = 0>
    __device__ complex(complex<U> z) : x(z.x), y(z.y) {}
    template <class U, gpulab::If<(sizeof(U) > sizeof(T))> = 0>
    __device__ explicit complex(complex<U> z) : x(z.x), y(z.y) {}
    __device__ T real() const { return x; }
    __device__ T imag() const { return y; }
    __device__ complex conj() const { return {x, -y}; }
};
template <class A, class B = A, gpulab::IfPlain<A, B> = 0>
complex(A, B = 0) -> complex<gpulab::Floating<A, B>>;

#define GPULAB_ONE template <class T> inline __device__
#define GPULAB_PLAIN template <class T, gpulab::IfPlain<T> = 0> inline __device__
#define GPULAB_PAIR template <class A, class B, gpulab::IfPlain<A, B> = 0> inline __device__

// CUDA's functions come for float and for double, so an integer such as k, or a mixed pair, would be ambiguous.
#define GPULAB_UNARY(name) GPULAB_PLAIN auto name(T x) { return name(gpulab::Floating<T>(x)); }
#define GPULAB_BINARY(name) \
    GPULAB_PAIR auto name(A a, B b) { return name(gpulab::Floating<A, B>(a), gpulab::Floating<A, B>(b)); }
GPULAB_UNARY(sqrt) GPULAB_UNARY(rsqrt) GPULAB_UNARY(cbrt) GPULAB_UNARY(fabs)
GPULAB_UNARY(exp) GPULAB_UNARY(exp2) GPULAB_UNARY(exp10) GPULAB_UNARY(expm1)
GPULAB_UNARY(log) GPULAB_UNARY(log2) GPULAB_UNARY(log10) GPULAB_UNARY(log1p)
GPULAB_UNARY(sin) GPULAB_UNARY(cos) GPULAB_UNARY(tan) GPULAB_UNARY(sinpi) GPULAB_UNARY(cospi)
GPULAB_UNARY(asin) GPULAB_UNARY(acos) GPULAB_UNARY(atan)
GPULAB_UNARY(sinh) GPULAB_UNARY(cosh) GPULAB_UNARY(tanh) GPULAB_UNARY(asinh) GPULAB_UNARY(acosh) GPULAB_UNARY(atanh)
GPULAB_UNARY(floor) GPULAB_UNARY(ceil) GPULAB_UNARY(trunc) GPULAB_UNARY(round) GPULAB_UNARY(rint)
GPULAB_UNARY(erf) GPULAB_UNARY(erfc) GPULAB_UNARY(lgamma) GPULAB_UNARY(tgamma)
GPULAB_BINARY(pow) GPULAB_BINARY(hypot) GPULAB_BINARY(atan2) GPULAB_BINARY(copysign)
GPULAB_BINARY(fmin) GPULAB_BINARY(fmax) GPULAB_BINARY(fdim) GPULAB_BINARY(fmod) GPULAB_BINARY(remainder)
GPULAB_PAIR auto min(A a, B b) {
    if constexpr (gpulab::is_fraction<decltype(a + b)>) return fmin(a, b); else return a < b ? a : b;
}
GPULAB_PAIR auto max(A a, B b) {
    if constexpr (gpulab::is_fraction<decltype(a + b)>) return fmax(a, b); else return a > b ? a : b;
}

// A plain number does not widen a complex one, so that `v * 0.5` stays in single precision.
#define GPULAB_MIXED template <class A, class B> inline __device__ complex<gpulab::Wide<A, B>>
#define GPULAB_WEAK \
    template <class T, class S, gpulab::IfPlain<S> = 0, class W = gpulab::Wide<T>> inline __device__ complex<W>
GPULAB_MIXED operator+(complex<A> a, complex<B> b) { return {a.x + b.x, a.y + b.y}; }
GPULAB_MIXED operator-(complex<A> a, complex<B> b) { return {a.x - b.x, a.y - b.y}; }
GPULAB_MIXED operator*(complex<A> a, complex<B> b) { return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x}; }
GPULAB_WEAK operator+(complex<T> a, S b) { return {a.x + W(b), a.y}; }
GPULAB_WEAK operator-(complex<T> a, S b) { return {a.x - W(b), a.y}; }
GPULAB_WEAK operator*(complex<T> a, S b) { return {a.x * W(b), a.y * W(b)}; }
GPULAB_WEAK operator/(complex<T> a, S b) { return {a.x / W(b), a.y / W(b)}; }
GPULAB_MIXED operator/(complex<A> a, complex<B> b) {
    gpulab::Wide<A, B> size = fmax(fabs(b.x), fabs(b.y));  // Squaring b itself could overflow.
    complex<decltype(size)> unit = {b.x / size, -b.y / size};
    return a * unit / (unit.x * unit.x + unit.y * unit.y) / size;
}
GPULAB_WEAK operator+(S a, complex<T> b) { return b + a; }
GPULAB_WEAK operator-(S a, complex<T> b) { return {W(a) - b.x, -b.y}; }
GPULAB_WEAK operator*(S a, complex<T> b) { return b * a; }
GPULAB_WEAK operator/(S a, complex<T> b) { return complex<W>(a) / b; }
GPULAB_ONE complex<T> operator+(complex<T> z) { return z; }
GPULAB_ONE complex<T> operator-(complex<T> z) { return {-z.x, -z.y}; }
GPULAB_ONE complex<T> conj(complex<T> z) { return z.conj(); }
GPULAB_ONE T real(complex<T> z) { return z.x; }
GPULAB_ONE T imag(complex<T> z) { return z.y; }
GPULAB_ONE T norm(complex<T> z) { return z.x * z.x + z.y * z.y; }
GPULAB_ONE T abs(complex<T> z) { return hypot(z.x, z.y); }
GPULAB_ONE T arg(complex<T> z) { return atan2(z.y, z.x); }
GPULAB_PLAIN gpulab::Floating<T> conj(T x) { return x; }
GPULAB_PLAIN gpulab::Floating<T> real(T x) { return x; }
GPULAB_PLAIN gpulab::Floating<T> imag(T) { return 0; }
GPULAB_PLAIN gpulab::Floating<T> norm(T x) { return real(x) * x; }
GPULAB_PLAIN gpulab::Floating<T> arg(T x) { return atan2(imag(x), real(x)); }

#define GPULAB_EITHER \
    template <class A, class B, gpulab::If<gpulab::is_complex<A> || gpulab::is_complex<B>> = 0> inline __device__
GPULAB_EITHER bool operator==(A a, B b) { return real(a) == real(b) && imag(a) == imag(b); }
GPULAB_EITHER bool operator!=(A a, B b) { return !(a == b); }

GPULAB_PAIR auto polar(A size, B angle) {
    gpulab::Floating<A, B> turn = angle;
    return complex<decltype(turn)>(size * cos(turn), size * sin(turn));
}
GPULAB_ONE complex<T> exp(complex<T> z) { return polar(exp(z.x), z.y); }
GPULAB_ONE complex<T> log(complex<T> z) { return {log(abs(z)), arg(z)}; }
GPULAB_ONE complex<T> sqrt(complex<T> z) { return polar(sqrt(abs(z)), arg(z) / 2); }
GPULAB_WEAK pow(complex<T> z, S power) { return polar(pow(abs(z), W(power)), arg(z) * W(power)); }
GPULAB_MIXED pow(complex<A> z, complex<B> power) {
    complex<gpulab::Wide<A, B>> base = z;
    return z == 0 && power.x >= 0 ? decltype(base)(power == 0) : exp(log(base) * power);
}
GPULAB_WEAK pow(S base, complex<T> power) { return pow(complex<W>(base), power); }
