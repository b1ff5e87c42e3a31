// What a load= or store= expression computes with. <cuda/std/complex> takes a second to compile, does not mix
// precisions, and spends most of a product on infinities.
#pragma once
#include <math.h>

template <class T>
struct alignas(2 * sizeof(T)) complex {
    T x, y;
    complex() = default;
    __device__ complex(T x, T y = 0) : x(x), y(y) {}
    __device__ complex(float2 z) : x(z.x), y(z.y) {}
    __device__ complex(double2 z) : x(z.x), y(z.y) {}
    template <class U>
    __device__ explicit complex(complex<U> z) : x(z.x), y(z.y) {}
    __device__ T real() const { return x; }
    __device__ T imag() const { return y; }
};
template <class A, class B>
complex(A, B) -> complex<decltype(A() + B() + 0.0f)>;

namespace gpulab {
template <class T> constexpr bool is_complex = false;
template <class T> constexpr bool is_complex<complex<T>> = true;
template <class T> constexpr bool is_fraction = is_complex<T>;
template <> constexpr bool is_fraction<float> = true;
template <> constexpr bool is_fraction<double> = true;
// Names a floating type for plain numbers, and nothing for a complex one.
template <class T, bool = is_complex<T>> struct Plain { using type = decltype(T() + 0.0f); };
template <class T> struct Plain<T, true> {};
template <class T> using Number = typename Plain<T>::type;
template <class A, class B> using Both = complex<decltype(A() + B())>;
}

// A plain number takes the precision of the complex one, so that `v * 0.5` stays in single precision.
#define GPULAB_MIXED template <class A, class B> inline __device__ gpulab::Both<A, B>
#define GPULAB_WEAK template <class T, class S, class = gpulab::Number<S>> inline __device__ complex<T>
#define GPULAB_ONE template <class T> inline __device__
GPULAB_MIXED operator+(complex<A> a, complex<B> b) { return {a.x + b.x, a.y + b.y}; }
GPULAB_MIXED operator-(complex<A> a, complex<B> b) { return {a.x - b.x, a.y - b.y}; }
GPULAB_MIXED operator*(complex<A> a, complex<B> b) { return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x}; }
GPULAB_WEAK operator+(complex<T> a, S b) { return {a.x + T(b), a.y}; }
GPULAB_WEAK operator-(complex<T> a, S b) { return {a.x - T(b), a.y}; }
GPULAB_WEAK operator*(complex<T> a, S b) { return {a.x * T(b), a.y * T(b)}; }
GPULAB_WEAK operator/(complex<T> a, S b) { return {a.x / T(b), a.y / T(b)}; }
GPULAB_MIXED operator/(complex<A> a, complex<B> b) {
    B size = fmax(fabs(b.x), fabs(b.y));  // Squaring b itself could overflow.
    complex<B> unit = {b.x / size, -b.y / size};
    return a * unit / (unit.x * unit.x + unit.y * unit.y) / size;
}
GPULAB_WEAK operator+(S a, complex<T> b) { return b + a; }
GPULAB_WEAK operator-(S a, complex<T> b) { return {T(a) - b.x, -b.y}; }
GPULAB_WEAK operator*(S a, complex<T> b) { return b * a; }
GPULAB_WEAK operator/(S a, complex<T> b) { return complex<T>(T(a)) / b; }
GPULAB_ONE complex<T> operator+(complex<T> z) { return z; }
GPULAB_ONE complex<T> operator-(complex<T> z) { return {-z.x, -z.y}; }
GPULAB_ONE complex<T> conj(complex<T> z) { return {z.x, -z.y}; }
GPULAB_ONE T real(complex<T> z) { return z.x; }
GPULAB_ONE T imag(complex<T> z) { return z.y; }
GPULAB_ONE T norm(complex<T> z) { return z.x * z.x + z.y * z.y; }
GPULAB_ONE T abs(complex<T> z) { return hypot(z.x, z.y); }
GPULAB_ONE T arg(complex<T> z) { return atan2(z.y, z.x); }
GPULAB_ONE gpulab::Number<T> conj(T x) { return x; }
GPULAB_ONE gpulab::Number<T> real(T x) { return x; }
GPULAB_ONE gpulab::Number<T> imag(T) { return 0; }
GPULAB_ONE gpulab::Number<T> norm(T x) { return real(x) * x; }
template <class A, class B>
inline __device__ auto polar(A size, B angle) {
    decltype(size + angle + 0.0f) turn = angle;
    return complex<decltype(turn)>(size * cos(turn), size * sin(turn));
}
GPULAB_ONE complex<T> exp(complex<T> z) { return polar(exp(z.x), z.y); }
GPULAB_ONE complex<T> log(complex<T> z) { return {log(abs(z)), arg(z)}; }
GPULAB_ONE complex<T> sqrt(complex<T> z) { return polar(sqrt(abs(z)), arg(z) / 2); }
GPULAB_WEAK pow(complex<T> z, S power) { return polar(pow(abs(z), T(power)), arg(z) * T(power)); }

// i and k have 64 bits, and CUDA has no min or max between those and an int.
template <class A, class B> inline __device__ auto min(A a, B b) -> decltype(a % b) { return a < b ? a : b; }
template <class A, class B> inline __device__ auto max(A a, B b) -> decltype(a % b) { return a > b ? a : b; }

namespace gpulab {
struct float16 { unsigned short bits; };
struct bfloat16 { unsigned short bits; };
struct alignas(4) complex32 { float16 x, y; };

// An element in memory, as the type that one computes with.
GPULAB_ONE T widen(T x) { return x; }
inline __device__ float widen(bfloat16 x) { return __uint_as_float(unsigned(x.bits) << 16); }
inline __device__ float widen(float16 x) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
    return wide;
}
inline __device__ complex<float> widen(complex32 z) { return {widen(z.x), widen(z.y)}; }

template <class T, class U> inline __device__ void put(T& place, U value) { place = T(value); }
GPULAB_ONE void put(float16& place, T value) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(place.bits) : "f"(float(value))); }
GPULAB_ONE void put(complex32& place, T value) {
    complex32 z;
    put(z.x, real(value)), put(z.y, imag(value));
    place = z;
}

// A plan's table has the alarm's address, then two words for each of the alarm's: a latch, and an array's address.
// Word 0 of the alarm is for overflow, and each of the others for one array.
using Table = unsigned long long*;

// The alarm is in the host's memory. Only the first thread to get here writes it, since each write crosses the bus.
inline __device__ void raise_alarm(Table table, int word, long long value) {
    Table latch = table + 1 + 2 * word;
    if (!*(volatile unsigned long long*)latch && !atomicExch(latch, 1ull)) ((Table)table[0])[word] = value * 2ull + 1;
}

template <int SIZE> struct Bits { using type = uint4; };
template <> struct Bits<1> { using type = unsigned char; };
template <> struct Bits<2> { using type = unsigned short; };
template <> struct Bits<4> { using type = unsigned; };
template <> struct Bits<8> { using type = unsigned long long; };

// An array in data=. Nothing outside it is ever read.
template <class T, long long SIZE, int WORD>
struct Array {
    Table table;
    template <class I>
    __device__ auto operator[](I index) const {
        static_assert(!is_fraction<I>, "an index must be an integer");
        union { typename Bits<sizeof(T)>::type bits; T value; } read = {};
        // Both loads are read-only, so they may pass cuFFT's stores. Unlike __ldg, this one is also done just once.
        const decltype(read.bits)* start;
        asm("ld.global.nc.u64 %0, [%1];" : "=l"(start) : "l"(table + 2 + 2 * WORD));
        if ((unsigned long long)index < SIZE) {
            read.bits = __ldg(start + index);
        } else {
            raise_alarm(table, WORD, index);
            if constexpr (is_fraction<decltype(widen(read.value))>) return widen(read.value) * NAN;
        }
        return widen(read.value);
    }
};
}
