// One mistake for each argument. The line that must be blamed ends with that argument's name.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cassert>
#include <cublas_v2.h>
#include <unistd.h>

__constant__ float table[4];
__global__ void fill(float* x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i <= n) x[i] = i + table[0];  // overrun, host pointer, freed in a kernel, null, managed overrun, symbol as argument
}
__global__ void before(float* x) { x[threadIdx.x] = x[threadIdx.x - 1u]; }  // unsigned index
__global__ void shift(float* x) { x[threadIdx.x] = x[threadIdx.x + 1]; }  // race
__global__ void add(float* x) { atomicAdd(x, 1); }  // never set, partly set
__global__ void insist(int n) { assert(n); }  // assert
__global__ void stage(float* x) { extern __shared__ volatile float s[]; s[0] = *x; }  // no dynamic shared
__global__ void wide(float* x) { *(float4*)x = *(float4*)(x + 6); }  // misaligned
__global__ void greet() { printf("hello\n"); }
__global__ void spin(volatile float* x) { for (long i = 0; i < 1L << 40; i++) *x = i; }
extern "C" int cudaMallocArray_of_the_future();
int deep(int n) { volatile char room[4096] = {}; return deep(n + 1) + room[0]; }  // stack

#define IF(name) if (!strcmp(words[1], name))
int main(int, char** words) {
    float host[100] = {}, *d_x, *shared, *pinned;
    cudaMalloc(&d_x, sizeof host);
    cudaMallocManaged((void**)&shared, sizeof host);
    cudaMallocHost(&pinned, sizeof host);
    cudaStream_t stream, other;
    cudaStreamCreate(&stream), cudaStreamCreate(&other);
    printf("begun");

    IF("overrun") fill<<<1, 128>>>(d_x, 100);
    IF("managed overrun") fill<<<1, 128>>>(shared, 100);
    IF("unsigned index") before<<<1, 8>>>(shared);
    IF("host pointer") fill<<<1, 128>>>(host, 99);
    IF("null") fill<<<1, 128>>>(nullptr, 99), printf(" %d", cudaDeviceSynchronize());
    IF("misaligned") wide<<<1, 1>>>(shared), printf(" %d", cudaDeviceSynchronize());
    IF("assert") insist<<<1, 1>>>(0), printf(" %d", cudaMemset(d_x, 0, 4));
    IF("freed in a kernel") cudaFree(d_x), fill<<<1, 128>>>(d_x, 99);
    IF("device pointer") d_x[3] = 1;  // device pointer
    IF("pointer inside the device") cudaMalloc((void**)d_x, 8);  // pointer inside the device
    IF("freed on the host") cudaFree(shared), *shared = 1;  // freed on the host
    IF("far outside") shared[1 << 20] = 1;  // far outside
    IF("no host array") cudaMemcpy((void*)4096, shared, 4, cudaMemcpyDeviceToHost);  // no host array
    IF("crash") *(volatile int*)8 = 1;  // crash
    IF("stack") deep(0);
    IF("too long") cudaMemcpy(d_x, host, 404, cudaMemcpyHostToDevice);  // too long
    IF("symbol too long") cudaMemcpyToSymbol(table, host, 20);  // symbol too long
    IF("reversed") cudaMemcpy(host, d_x, 400, cudaMemcpyHostToDevice);  // reversed
    IF("freed twice") cudaFree(d_x);
    IF("freed twice") cudaFree(d_x);  // freed twice
    IF("wrong free") cudaFree(pinned);  // wrong free
    IF("big block") fill<<<1, 2048>>>(d_x, 99);  // big block
    IF("much shared") fill<<<1, 1, 50000>>>(d_x, 0);  // much shared
    IF("dead stream") cudaStreamDestroy(other), fill<<<1, 1, 0, other>>>(d_x, 0);  // dead stream
    IF("checked") if (cudaError_t e = cudaMemset(d_x, 0, 401)) return puts(cudaGetErrorString(e)), 2;  // checked
    IF("short host array") cudaMemcpy(malloc(100), shared, 400, cudaMemcpyDeviceToHost);  // short host array
    IF("short new array") cudaMemcpy(d_x, new float[99](), 400, cudaMemcpyHostToDevice);  // short new array
    IF("extra ampersand") cudaMemcpy(host, &d_x, 4, cudaMemcpyDeviceToHost);  // extra ampersand
    IF("plain copy to symbol") cudaMemcpy(table, host, 4, cudaMemcpyHostToDevice);  // plain copy to symbol
    IF("symbol as argument") fill<<<1, 1>>>(table, 0);
    IF("no dynamic shared") stage<<<1, 1>>>(shared);
    IF("host free") free(d_x);  // host free
    char** argv = words;
    IF("no argument") return *argv[2];  // no argument
    IF("unknown call") cudaMallocArray_of_the_future();  // unknown call
    cublasHandle_t blas;
    cublasCreate(&blas);
    IF("blas overrun") cublasSaxpy(blas, 101, host, d_x, 1, shared, 1);  // blas overrun

    IF("race") shift<<<1, 64>>>(shared), cudaDeviceSynchronize();
    IF("never set") add<<<1, 1>>>(d_x);
    IF("partly set") cudaMemset(d_x, 0, 1), add<<<1, 1>>>(d_x);
    IF("copied unset") cudaMemcpy(host, d_x, 400, cudaMemcpyDeviceToHost), printf(" %g", host[7]);  // copied unset
    IF("early managed") fill<<<1, 128>>>(shared, 99), printf(" %g", shared[7]);  // early managed
    IF("early neighbour") fill<<<1, 128>>>(shared + 1, 98), printf(" %g", shared[0]);  // early neighbour
    IF("early write") fill<<<1, 128>>>(shared, 99), printf(" %d", (int)fwrite(shared, 4, 100, tmpfile()));  // early write
    IF("early blas") cudaMemset(d_x, 0, 400), cublasSscal(blas, 100, host, shared, 1), printf(" %g", shared[7]);  // early blas
    if (strstr(words[1], "pinned")) fill<<<1, 128, 0, stream>>>(d_x, 99), cudaMemcpyAsync(pinned, d_x, 200, cudaMemcpyDeviceToHost, stream);
    IF("early pinned") cudaStreamSynchronize(other), printf(" %g", pinned[7]);  // early pinned

    IF("pinned, waited") cudaStreamSynchronize(stream), printf(" %g", pinned[7]);
    IF("pinned, elsewhere") pinned[70] = 7, printf(" %g", pinned[70]);
    FILE* file = tmpfile();
    setvbuf(file, nullptr, _IONBF, 0);
    IF("pinned, into a file") printf(" %d", (int)fwrite(pinned + 70, 4, 7, file));
    cudaEvent_t event;
    cudaEventCreate(&event), cudaEventRecord(event, stream);
    IF("pinned, by event") cudaStreamWaitEvent(other, event, 0), cudaStreamSynchronize(other), printf(" %g", pinned[7]);
    IF("pinned, by default stream") cudaMemcpy(host, d_x, 4, cudaMemcpyDeviceToHost), printf(" %g", pinned[7]);
    IF("pinned, in a callback") cudaLaunchHostFunc(stream, [](void* p) { printf(" %g", ((float*)p)[7]); }, pinned);

    IF("handled") fill<<<0, 1>>>(d_x, 0), printf(" %s", cudaGetErrorName(cudaGetLastError()));
    IF("swapped") cudaMemset(d_x, 0, 8), cudaMemcpy(pinned, d_x, 8, cudaMemcpyHostToDevice);
    IF("tested") if (cudaFree(host) != cudaSuccess) printf(" refused");
    IF("registered") cudaHostRegister(host, 400, 0), fill<<<1, 128>>>(host + 1, 98), cudaDeviceSynchronize(), printf(" %g", host[8]);
    IF("managed overrun by the host") shared[100] = 1, cudaFree(shared);
    IF("reset") cudaMemcpyToSymbol(table, &(*host = 5), 4), cudaDeviceReset(), cudaMemcpyFromSymbol(host, table, 4), printf(" %g", *host + 7);
    IF("timed") for (int i = 0; i < 2; i++) cudaEventElapsedTime(host, event, event);
    IF("leak") return cudaFree(shared);
    IF("lost output") return greet<<<1, 1>>>(), 0;
    IF("endless") printf(" %d\n", getpid()), spin<<<1, 1>>>(d_x);
    cudaDeviceReset();
}
