// wrong calls: 5
// With unified addressing, CUDA refuses only some of the copies whose direction is wrong.
#include <stdio.h>
#include <stdlib.h>

#define SHOW(call) printf("%s: %s\n", #call, cudaGetErrorName(call))

__device__ int table[4];

int main() {
    int *d_a, *d_b, *pinned, *managed, *host = (int *)calloc(64, 4), *other = (int *)calloc(64, 4);
    cudaMalloc(&d_a, 256);
    cudaMalloc(&d_b, 256);
    cudaMallocHost(&pinned, 256);
    cudaMallocManaged(&managed, 256);
    cudaMemset(d_a, 0, 256);
    cudaMemset(d_b, 0, 256);
    struct { const char *name; int *pointer; } to[] = {{"host", host}, {"pinned", pinned}, {"device", d_a}, {"managed", managed}},
        from[] = {{"host", other}, {"pinned", pinned + 32}, {"device", d_b}, {"managed", managed + 32}};
    for (auto target : to)
        for (auto source : from) {
            printf("%s to %s:", source.name, target.name);
            for (int kind = 0; kind <= cudaMemcpyDefault; kind++)
                printf(" %d", cudaMemcpy(target.pointer, source.pointer, 16, (cudaMemcpyKind)kind));
            printf("\n");
        }
    SHOW(cudaMemcpyToSymbol(table, host, 16, 0, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpyToSymbol(table, d_a, 16));
    SHOW(cudaMemcpyFromSymbol(host, table, 16, 0, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpyToSymbol(table, host, 16, 4));
    SHOW(cudaMemcpyToSymbol("table", host, 16));
    SHOW(cudaMemcpy(table, host, 16, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(host, d_a + 60, 32, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpy(host, NULL, 4, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpy(NULL, d_a, 4, cudaMemcpyDeviceToHost));
    SHOW(cudaMemset(host, 0, 16));
    SHOW(cudaMemset(pinned, 0, 16));
    SHOW(cudaMemset(d_a, 0, 257));
    SHOW(cudaMemset(NULL, 0, 4));
    SHOW(cudaMemset2D(d_a, 16, 0, 32, 2));
    cudaFree(d_b);
    SHOW(cudaMemcpy(host, d_b, 4, cudaMemcpyDeviceToHost));
    SHOW(cudaDeviceSynchronize());
    cudaDeviceReset();
}
