// gpulab's stand-in for a header of NVIDIA's samples, with the few names that courses use. A real one is found first.
#pragma once
#include <cuda_runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

inline const char* gpulab_status_name(cudaError_t status) { return cudaGetErrorName(status); }
template <class Status> const char* gpulab_status_name(Status) { return "a library's status"; }

template <class Status> void gpulab_require(Status status, const char* what, int line) {
    if (!status) return;
    fprintf(stderr, "line %d: %s gave %d (%s)\n", line, what, (int)status, gpulab_status_name(status));
    exit(EXIT_FAILURE);
}
#define checkCudaErrors(call) gpulab_require((call), #call, __LINE__)
#define getLastCudaError(what) gpulab_require(cudaGetLastError(), what, __LINE__)

// What follows --name=, or "" for a plain --name. Null if it is not given.
inline const char* gpulab_flag(int count, const char** words, const char* name) {
    for (int i = 1; i < count; i++) {
        const char* word = words[i] + strspn(words[i], "-");
        size_t length = strcspn(word, "=");
        if (length == strlen(name) && !strncmp(word, name, length)) return word + length + (word[length] == '=');
    }
    return nullptr;
}
inline bool checkCmdLineFlag(int count, const char** words, const char* name) { return gpulab_flag(count, words, name); }
inline int getCmdLineArgumentInt(int count, const char** words, const char* name) {
    return checkCmdLineFlag(count, words, name) ? atoi(gpulab_flag(count, words, name)) : 0;
}

// The notebook's current GPU is the program's device 0.
inline int findCudaDevice(int, const char**) {
    checkCudaErrors(cudaSetDevice(0));
    return 0;
}
