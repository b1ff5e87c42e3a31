// Random numbers from cuRAND, the vector calls of cuBLAS, and products of narrow types.
#include <math.h>
#include <stdio.h>
#include <cublas_v2.h>
#include <curand.h>

template <class T> T *managed(int n) {
    T *made;
    cudaMallocManaged(&made, n * sizeof(T));
    return made;
}

int main() {
    const int n = 4096;
    float *x = managed<float>(n), *y = managed<float>(n), sum, length, two = 2, one = 1, zero = 0;
    cublasHandle_t blas;
    curandGenerator_t random;
    cudaStream_t stream;
    cublasCreate(&blas);
    cudaStreamCreate(&stream);
    curandCreateGenerator(&random, CURAND_RNG_PSEUDO_DEFAULT);
    curandSetPseudoRandomGeneratorSeed(random, 7);
    curandGenerateUniform(random, x, n);
    cublasScopy(blas, n, x, 1, y, 1);
    cublasSscal(blas, n, &two, y, 1);
    cublasSasum(blas, n, y, 1, &sum);
    cublasSnrm2(blas, n, x, 1, &length);
    printf("twice the mean %.0f, 12 times the mean square %.0f\n", sum / n, 12 * length * length / n);

    float values[] = {1, -9, 3, 9}, back[4];
    int where;
    cublasSetStream(blas, stream);
    cublasSetVectorAsync(4, sizeof(float), values, 1, x, 1, stream);
    cublasIsamax(blas, 4, x, 1, &where);
    cublasGetMatrixAsync(2, 2, sizeof(float), x, 2, back, 2, stream);
    cudaDeviceSynchronize();
    printf("the largest is number %d, %g\n", where, back[where - 1]);

    __half *h = managed<__half>(16), *product = managed<__half>(16), h_one = __float2half(1), h_zero = __float2half(0);
    signed char *bytes = managed<signed char>(16);
    int *whole = managed<int>(16), i_one = 1, i_zero = 0;
    for (int i = 0; i < 16; i++) h[i] = __float2half(i / 2.0f), bytes[i] = 8 * i - 20;
    cublasSetMathMode(blas, CUBLAS_DEFAULT_MATH);
    cublasHgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, 4, 4, 4, &h_one, h, 4, h, 4, &h_zero, product, 4);
    cublasGemmEx(blas, CUBLAS_OP_N, CUBLAS_OP_T, 4, 4, 4, &one, h, CUDA_R_16F, 4, h, CUDA_R_16F, 4, &zero, y, CUDA_R_32F, 4,
                 CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
    cublasGemmEx(blas, CUBLAS_OP_T, CUBLAS_OP_N, 4, 4, 4, &i_one, bytes, CUDA_R_8I, 4, bytes, CUDA_R_8I, 4, &i_zero, whole,
                 CUDA_R_32I, 4, CUBLAS_COMPUTE_32I, CUBLAS_GEMM_DEFAULT);
    cudaDeviceSynchronize();
    printf("%g %g %d\n", __half2float(product[6]), y[6], whole[14]);
    curandDestroyGenerator(random);
    cublasDestroy(blas);
    cudaDeviceReset();
}
