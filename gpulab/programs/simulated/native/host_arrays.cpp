// Remembers the sizes that the program gets from malloc and new, so that a copy which overruns one is caught.
// It also shows gpulab what fread and fwrite are about to use, since a system call just fails on a page that is closed.
// The linker's --wrap, or ir.py, sends the program's own calls here.
#include <new>
#include <stdio.h>
#include <stdlib.h>

#include "channel.h"

#ifdef MARKS_LINES
#define __real_malloc malloc
#define __real_calloc calloc
#define __real_realloc realloc
#define __real_free free
#define __real_fread fread
#define __real_fwrite fwrite
#define __real__Znwm ::operator new
#define __real__Znam ::operator new[]
#define __real__ZdlPv ::operator delete
#define __real__ZdaPv ::operator delete[]
#else
extern "C" void *__real_malloc(size_t), *__real_calloc(size_t, size_t), *__real_realloc(void*, size_t), __real_free(void*),
    *__real__Znwm(size_t), *__real__Znam(size_t), __real__ZdlPv(void*), __real__ZdaPv(void*);
extern "C" size_t __real_fread(void*, size_t, size_t, FILE*), __real_fwrite(const void*, size_t, size_t, FILE*);
#endif

namespace {
// An entry can be displaced by another. That array is then just not checked.
struct Array { const void* start; size_t size; } arrays[1 << 16];
Array& entry(const void* start) { return arrays[(gpulab::Word)start * 0x9E3779B97F4A7C15 >> 48]; }

void* note(void* start, size_t size) { return entry(start) = {start, size}, start; }
void* forget(void* start) { return entry(start).start == start ? note(start, 0) : start; }

// Only in the range of addresses that sim/heap.py gives to a program's allocations.
void touch(const void* start, size_t size) {
    for (gpulab::Word at = (gpulab::Word)start; at >> 44 && at >> 44 < 5 && at < (gpulab::Word)start + size; at = (at | 4095) + 1)
        (void)*(const volatile char*)at;
}
}  // namespace

size_t gpulab::size_of_array(const void* start) { return entry(start).start == start ? entry(start).size : 0; }

extern "C" {
void* __wrap_malloc(size_t size) { return note(__real_malloc(size), size); }
void* __wrap_calloc(size_t count, size_t size) { return note(__real_calloc(count, size), count * size); }
void* __wrap_realloc(void* old, size_t size) { return note(__real_realloc(forget(old), size), size); }
void __wrap_free(void* start) { __real_free(forget(start)); }
size_t __wrap_fread(void* to, size_t size, size_t count, FILE* file) {
    return touch(to, size * count), __real_fread(to, size, count, file);
}
size_t __wrap_fwrite(const void* from, size_t size, size_t count, FILE* file) {
    return touch(from, size * count), __real_fwrite(from, size, count, file);
}
#ifndef WITHOUT_CPP_LIBRARY
void* __wrap__Znwm(size_t size) { return note(__real__Znwm(size), size); }
void* __wrap__Znam(size_t size) { return note(__real__Znam(size), size); }
void __wrap__ZdlPv(void* start) { __real__ZdlPv(forget(start)); }
void __wrap__ZdaPv(void* start) { __real__ZdaPv(forget(start)); }
void __wrap__ZdlPvm(void* start, size_t) { __wrap__ZdlPv(start); }
void __wrap__ZdaPvm(void* start, size_t) { __wrap__ZdaPv(start); }
#endif
}
