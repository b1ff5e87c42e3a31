// wrong calls: 5
// Waiting for a stream spoils its capture. The stream is of use again once the capture has ended.
#include <stdio.h>

__global__ void speak() { printf("The kernel ran\n"); }

void show(const char *what, cudaError_t status) { printf("%s: %s\n", what, cudaGetErrorName(status)); }

int main() {
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaStreamCreate(&stream);
    show("ending too soon", cudaStreamEndCapture(stream, &graph));
    show("beginning", cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    speak<<<1, 1, 0, stream>>>();
    show("waiting", cudaStreamSynchronize(stream));
    show("ending", cudaStreamEndCapture(stream, &graph));
    speak<<<1, 1, 0, stream>>>();
    show("waiting again", cudaStreamSynchronize(stream));
    int *memory;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    show("allocating", cudaMalloc(&memory, 4));
    show("ending that", cudaStreamEndCapture(stream, &graph));
    show("no graph", cudaGraphLaunch(NULL, stream));
    cudaStreamDestroy(stream);
}
