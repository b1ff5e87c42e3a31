// Served as <algorithm>: the few parts of it that kernels use.
#pragma once
namespace std {
template <class _Tp> __device__ constexpr const _Tp& min(const _Tp& __a, const _Tp& __b) {
    return __b < __a ? __b : __a;
}
template <class _Tp> __device__ constexpr const _Tp& max(const _Tp& __a, const _Tp& __b) {
    return __a < __b ? __b : __a;
}
template <class _Tp> __device__ constexpr const _Tp& clamp(const _Tp& __v, const _Tp& __low, const _Tp& __high) {
    return std::min(std::max(__v, __low), __high);
}
template <class _Tp> __device__ constexpr _Tp min(initializer_list<_Tp> __values) {
    _Tp __best = *__values.begin();
    for (const _Tp& __v : __values) __best = std::min(__best, __v);
    return __best;
}
template <class _Tp> __device__ constexpr _Tp max(initializer_list<_Tp> __values) {
    _Tp __best = *__values.begin();
    for (const _Tp& __v : __values) __best = std::max(__best, __v);
    return __best;
}
}
