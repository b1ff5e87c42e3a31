// Lets gpulab ask the compiler for the type of a kernel or a variable, even an extern "C" one.
// The mangled name of `__probe<__describe<decltype((x))>::__type>` spells out the answer; no code is emitted.
// Every name is a reserved one, so that no macro of the user's, such as -DT=16, can touch it.
#pragma once
namespace __gpulab {
template <class _Tp> struct __core { typedef _Tp __type; };
template <class _Tp> struct __core<const _Tp> : __core<_Tp> {};
template <class _Tp> struct __core<volatile _Tp> : __core<_Tp> {};
template <class _Tp> struct __core<const volatile _Tp> : __core<_Tp> {};
template <class _Tp> struct __core<_Tp*> : __core<_Tp> {};
template <class _Tp> struct __core<_Tp* __restrict__> : __core<_Tp> {};
template <class _Tp> struct __core<_Tp&> : __core<_Tp> {};
template <class _Tp, size_t _Np> struct __core<_Tp[_Np]> : __core<_Tp> {};
template <class _Tp, size_t _Np> struct __core<const _Tp[_Np]> : __core<_Tp> {};
template <class _Tp, size_t _Np> struct __core<volatile _Tp[_Np]> : __core<_Tp> {};

// Enumerators, since NVRTC would emit static members as device variables.
template <class _Tp, class = size_t> struct __layout { enum : size_t { __size, __alignment = 0 }; };
template <class _Tp> struct __layout<_Tp, decltype(sizeof(_Tp))> {
    enum : size_t { __size = sizeof(_Tp), __alignment = alignof(_Tp) };
};
template <> struct __layout<void> { enum : size_t { __size, __alignment = 0 }; };

template <class _Tp, bool = __is_enum(_Tp)> struct __base { typedef void __type; };
template <class _Tp> struct __base<_Tp, true> { typedef __underlying_type(_Tp) __type; };

template <class _Tp, size_t _Size, size_t _Alignment, class _Underlying> struct __item;
template <class _Tp, class _Core = typename __core<_Tp>::__type>
using __item_for = __item<_Tp, __layout<_Core>::__size, __layout<_Core>::__alignment, typename __base<_Core>::__type>;

template <class... _Items> struct __list;
template <class _Tp> struct __describe { typedef __list<__item_for<_Tp>> __type; };
template <class... _Args> struct __describe<void(_Args...)> { typedef __list<__item_for<_Args>...> __type; };
template <class _Tp> struct __describe<_Tp&> : __describe<_Tp> {};
#ifdef __clang__
template <class _List> __device__ char __probe;  // clang_kernels.py takes it out of the PTX.
#else
template <class _List> __global__ void __probe();
#endif
}

#if defined(__CUDACC_RTC__) && defined(__CUDACC_RDC__)
// NVRTC declares this overload, and leaves its body to a header for the host.
template <class T> static __inline__ __device__ cudaError_t cudaMalloc(T** block, size_t size) {
    return cudaMalloc((void**)block, size);
}
#endif
