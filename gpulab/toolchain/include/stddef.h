// NVRTC has the types of <stddef.h> built in. __INTADDR__ makes the address a constant expression.
#pragma once
#ifndef offsetof
#define offsetof(type, member) ((size_t)__INTADDR__(&((type*)0)->member))
#endif
