// All that device code can use with no #include. It needs no system header, and must come before any:
// <cmath> and <cstdio> take into `std` only the overloads that they see.
#pragma once
typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;

#include <vector_types.h>
#include <gpulab/atomics.h>
#include <gpulab/barriers.h>
#include <gpulab/built_in_variables.h>
#include <gpulab/c_library.h>
#include <gpulab/float_intrinsics.h>
#include <gpulab/integer_intrinsics.h>
#include <gpulab/loads_and_stores.h>
#include <gpulab/math_functions.h>
#include <gpulab/textures.h>
#include <gpulab/warp_functions.h>
