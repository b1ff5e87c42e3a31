// Reading texture objects: tex1Dfetch, tex1D, tex2D, tex3D, their Lod and Grad versions, and tex2Dgather.
#pragma once
#include <gpulab/qualifiers.h>
#include <vector_types.h>

typedef unsigned long long cudaTextureObject_t;

namespace __gpulab {
// An instruction always gives four channels of 32 bits. A texel takes as many as it has, narrowed to its type.
template <class _Tp> struct __texel;
#define __GPULAB_TEXEL(type, word, ...)                                      \
    template <> struct __texel<type> {                                       \
        typedef word __word;                                                 \
        __GPULAB_DEVICE type __from(const word* c) { return __VA_ARGS__; }   \
    };
#define __GPULAB_TEXELS(name, type, word)                             \
    __GPULAB_TEXEL(type, word, c[0])                                  \
    __GPULAB_TEXEL(name##1, word, make_##name##1(c[0]))               \
    __GPULAB_TEXEL(name##2, word, make_##name##2(c[0], c[1]))         \
    __GPULAB_TEXEL(name##4, word, make_##name##4(c[0], c[1], c[2], c[3]))
__GPULAB_TEXEL(char, int, c[0])
__GPULAB_TEXELS(char, signed char, int)
__GPULAB_TEXELS(uchar, unsigned char, unsigned)
__GPULAB_TEXELS(short, short, int)
__GPULAB_TEXELS(ushort, unsigned short, unsigned)
__GPULAB_TEXELS(int, int, int)
__GPULAB_TEXELS(uint, unsigned, unsigned)
__GPULAB_TEXELS(float, float, float)
}

#define __GPULAB_ALL(...) __VA_ARGS__
#define __GPULAB_SAMPLE(form, type, held, coordinate, operands, ...)            \
    asm volatile(form ".v4." type "." coordinate " {%0, %1, %2, %3}, " operands ";" \
        : "=" held(c[0]), "=" held(c[1]), "=" held(c[2]), "=" held(c[3])        \
        : "l"(texture), __VA_ARGS__)
#define __GPULAB_READ(form, ...)                                                   \
    typedef typename __gpulab::__texel<_Tp>::__word __word;                        \
    __word c[4];                                                                   \
    if (__is_same(__word, float)) __GPULAB_SAMPLE(form, "f32", "f", __VA_ARGS__);  \
    else if (__is_same(__word, int)) __GPULAB_SAMPLE(form, "s32", "r", __VA_ARGS__); \
    else __GPULAB_SAMPLE(form, "u32", "r", __VA_ARGS__);                           \
    return __gpulab::__texel<_Tp>::__from(c);

// Each function either returns the texel, or stores it through a first argument.
#define __GPULAB_TEXTURE(name, parameters, arguments, ...)                                                       \
    template <class _Tp> __GPULAB_DEVICE _Tp name(cudaTextureObject_t texture, __GPULAB_ALL parameters) {        \
        __GPULAB_READ(__VA_ARGS__)                                                                               \
    }                                                                                                            \
    template <class _Tp> __GPULAB_DEVICE void name(_Tp* texel, cudaTextureObject_t texture, __GPULAB_ALL parameters) { \
        *texel = name<_Tp>(texture, __GPULAB_ALL arguments);                                                     \
    }

__GPULAB_TEXTURE(tex1Dfetch, (int x), (x), "tex.1d", "s32", "[%4, {%5}]", "r"(x))
__GPULAB_TEXTURE(tex1D, (float x), (x), "tex.1d", "f32", "[%4, {%5}]", "f"(x))
__GPULAB_TEXTURE(tex2D, (float x, float y), (x, y), "tex.2d", "f32", "[%4, {%5, %6}]", "f"(x), "f"(y))
__GPULAB_TEXTURE(tex3D, (float x, float y, float z), (x, y, z), "tex.3d", "f32", "[%4, {%5, %6, %7, %7}]",
                 "f"(x), "f"(y), "f"(z))
__GPULAB_TEXTURE(tex1DLod, (float x, float level), (x, level), "tex.level.1d", "f32", "[%4, {%5}], %6",
                 "f"(x), "f"(level))
__GPULAB_TEXTURE(tex2DLod, (float x, float y, float level), (x, y, level), "tex.level.2d", "f32",
                 "[%4, {%5, %6}], %7", "f"(x), "f"(y), "f"(level))
__GPULAB_TEXTURE(tex3DLod, (float x, float y, float z, float level), (x, y, z, level), "tex.level.3d", "f32",
                 "[%4, {%5, %6, %7, %7}], %8", "f"(x), "f"(y), "f"(z), "f"(level))
__GPULAB_TEXTURE(tex1DGrad, (float x, float dx, float dy), (x, dx, dy), "tex.grad.1d", "f32",
                 "[%4, {%5}], {%6}, {%7}", "f"(x), "f"(dx), "f"(dy))
__GPULAB_TEXTURE(tex2DGrad, (float x, float y, float2 dx, float2 dy), (x, y, dx, dy), "tex.grad.2d", "f32",
                 "[%4, {%5, %6}], {%7, %8}, {%9, %10}", "f"(x), "f"(y), "f"(dx.x), "f"(dx.y), "f"(dy.x), "f"(dy.y))
__GPULAB_TEXTURE(tex3DGrad, (float x, float y, float z, float4 dx, float4 dy), (x, y, z, dx, dy), "tex.grad.3d", "f32",
                 "[%4, {%5, %6, %7, %7}], {%8, %9, %10, %10}, {%11, %12, %13, %13}", "f"(x), "f"(y), "f"(z),
                 "f"(dx.x), "f"(dx.y), "f"(dx.z), "f"(dy.x), "f"(dy.y), "f"(dy.z))

template <class _Tp>
__GPULAB_DEVICE _Tp tex2Dgather(cudaTextureObject_t texture, float x, float y, int channel = 0) {
    switch (channel) {
    case 1: { __GPULAB_READ("tld4.g.2d", "f32", "[%4, {%5, %6}]", "f"(x), "f"(y)) }
    case 2: { __GPULAB_READ("tld4.b.2d", "f32", "[%4, {%5, %6}]", "f"(x), "f"(y)) }
    case 3: { __GPULAB_READ("tld4.a.2d", "f32", "[%4, {%5, %6}]", "f"(x), "f"(y)) }
    default: { __GPULAB_READ("tld4.r.2d", "f32", "[%4, {%5, %6}]", "f"(x), "f"(y)) }
    }
}
template <class _Tp>
__GPULAB_DEVICE void tex2Dgather(_Tp* texels, cudaTextureObject_t texture, float x, float y, int channel = 0) {
    *texels = tex2Dgather<_Tp>(texture, x, y, channel);
}
