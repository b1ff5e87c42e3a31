"""Programs in the styles that courses use."""

VECTOR_ADD = r"""
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include "cuda_runtime.h"
#define CHECK(call) do { cudaError_t e = (call); if (e != cudaSuccess) { \
    fprintf(stderr, "%s\n", cudaGetErrorString(e)); exit(1); } } while (0)
int n = 1000;
const float STEP = 0.5f;

static double now() { struct timeval t; gettimeofday(&t, NULL); return t.tv_sec; }

__global__ void add(const float* a, float* b, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) b[i] = a[i] + STEP;
}

int main(int argc, char** argv) {
    float *a, *b, last;
    now();
    CHECK(cudaMalloc(&a, n * sizeof(float)));
    CHECK(cudaMalloc(&b, n * sizeof(float)));
    cudaMemset(a, 0, n * sizeof(float));
    add<<<(n + 255) / 256, 256>>>(a, b, n);
    CHECK(cudaGetLastError());
    cudaMemcpy(&last, b + n - 1, sizeof last, cudaMemcpyDeviceToHost);
    printf("last = %.1f\n", last);
    cudaDeviceReset();
}
"""
THRUST = r"""
#include <thrust/device_vector.h>
#include <thrust/reduce.h>
#include <thrust/sequence.h>
#include <thrust/transform.h>
#include <iostream>

int main() {
    thrust::device_vector<int> v(100);
    thrust::sequence(v.begin(), v.end());
    thrust::transform(v.begin(), v.end(), v.begin(), [] __device__ (int x) { return 2 * x; });
    std::cout << "sum " << thrust::reduce(v.begin(), v.end()) << std::endl;
    return 0;
}
"""
LAUNCHER = """
void launch(float* a, float* b, int n) { add<<<1, n>>>(a, b, n); }
"""


def adding(before="", value="0.5f", after=LAUNCHER):
    """A kernel `add` that adds `value`, which should come to 0.5, between two pieces of other code."""
    return f"""{before}
__global__ void add(const float* a, float* b, int n) {{
    int i = threadIdx.x, size = n, block = 0; float sum = a[i];
    if (i < size + block) b[i] = sum + ({value});
}}
{after}
"""


MIXED = {
    "textbook": VECTOR_ADD,
    "launcher": adding(),
    "spaced chevrons": adding(after="void go() { add << <1, 1 >> > (0, 0, 0); }"),
    "standard library": adding(
        "#include <bits/stdc++.h>\n#include <unistd.h>\n#include <omp.h>\n#include <cublas_v2.h>\n#include <thrust/device_vector.h>\n"
        "using namespace std;\nusing namespace std::chrono;\nusing std::cout;\nusing Clock = std::chrono::steady_clock;\n"
        'typedef std::vector<float> Row;\nstd::mt19937 random_bits{42};\nconst std::string title = "}";\nstatic_assert(sizeof(Row));'
    ),
    "host namesakes": adding(
        'float sum(const float* a, int n) { return n ? *a : 0; }\nint size = 4;\nconst dim3 block(16, 16);\nconst char* i = "x";\nint min(int a, int b, int c);',
        "min(1, 2) * 0.5f",
    ),
    "host classes": adding(
        "#include <chrono>\nclass Timer {\n public:\n  Timer() : start{now()}, count(0) { cudaEventCreate(&event); }\n  ~Timer() {}\n"
        " private:\n  std::chrono::time_point<std::chrono::steady_clock> start; cudaEvent_t event; int count;\n};\n"
        "template <class T, int N = 4> struct Buffer { std::vector<T> v; void fill(); };\n"
        "template <class T, int N> void Buffer<T, N>::fill() { v.clear(); }"
    ),
    "shared class": adding(
        "#include <iostream>\n#define HD __host__ __device__\nstruct __align__(8) Vec {\n  float x, y;\n  Vec() = default;\n"
        "  HD Vec(float x, float y) : x(x), y{y} {}\n  HD float first() const;\n public:\n  void print() const { std::cout << x; }\n"
        "  friend std::ostream& operator<<(std::ostream& out, const Vec& v) { return out << v.x; }\n};\n"
        "HD float Vec::first() const { return x; }\nHD Vec operator+(Vec a, Vec b) { return {a.x + b.x, a.y + b.y}; }\n"
        "std::istream& operator>>(std::istream& in, Vec& v) { return in >> v.x; }",
        "(Vec(0.25f, 0) + Vec(0.25f, 0)).first()",
    ),
    "constants and types": adding(
        "typedef struct { float half; } Pair;\ntypedef float real;\nusing Index = unsigned;\nenum Mode { OFF, ON = 2 };\n"
        "namespace tuning { constexpr int TILE = 4, ROWS = TILE * 2; static const int WIDE(2); }\nusing namespace tuning;\n"
        "constexpr int twice(int x) { return 2 * x; }\n__constant__ float table[2] = {0, 4};\n__device__ int counter;\n#define SCALE (ON * WIDE)",
        "Pair{real(Index(twice(ROWS)))}.half / table[1] / SCALE / 2 + counter",
    ),
    "device helpers": adding(
        "#include <cooperative_groups.h>\n#include <cuda_fp16.h>\nnamespace cg = cooperative_groups;\n"
        "__device__ float inner(float);\ntemplate <typename T>\n__device__ __forceinline__ T outer(T x) { return inner(x); }\n"
        "__device__ float inner(float x) { return __half2float(__float2half(x)); }\nfloat inner(double, double) { return 0; }",
        "outer(0.5f) + 0 * cg::this_thread_block().thread_rank()",
    ),
    "directives in host code": adding(
        'void host() {\n#pragma omp parallel for\n  for (int j = 0; j < 3; j++) { puts("{"); } // }\n#ifndef HALF\n#define HALF 0.5f\n#endif\n}',
        "HALF",
    ),
    "cuFFT's types": adding(
        "#include <cufft.h>\n#ifndef __linux__\n#error Linux only\n#endif", "cuCrealf(cufftComplex{0.5f, 1})"
    ),
    "extern C": adding(
        'extern "C" {\nvoid declared(int);', after='}\nextern "C" void solve(float* a) { add<<<1, 1>>>(a, a, 1); }'
    ),
    "PyTorch extension": adding(
        "#include <torch/extension.h>",
        after='torch::Tensor go(torch::Tensor a) { add<<<1, 1>>>(a.data_ptr<float>(), 0, 1); return a; }\nPYBIND11_MODULE(name, m) { m.def("go", &go); }',
    ),
    "blocks that a condition opens": adding(
        "#ifdef WIDE\nvoid host(long n) {\n#else\nvoid host(int n) {\n#endif\n"
        "#if 0\n  while (n) {\n#elif defined(ONCE)\n  if (n) {\n#else\n  for (;;) {\n#endif\n  puts(0); } }\n"
        "#if 0\nAn old attempt (which never worked {\n#endif"
    ),
    "arithmetic in declarations": adding(
        "#include <array>\n#include <type_traits>\ntemplate <int N = 1 << 3> struct Tile { static const int SIZE = N; };\n"
        "template <class T, typename std::enable_if<sizeof(T) >= 4, int>::type = 0> __device__ T same(T x) { return x; }\n"
        "template <bool B = (3 > 2)> __device__ int one() { return B; }\n"
        "const int TWO = 2;\nconst int FOUR(TWO * 2);\nconst char ROW[TWO * 2] = {};\nconstexpr std::array<char, 4> BYTES{};",
        "same(1.0f) * one() * FOUR * sizeof(ROW) / sizeof(BYTES) / Tile<>::SIZE",
    ),
    "macros that declare": adding(
        "#define GIVE(name, value) \\\n __device__ float name() { return value; }\n#define BOX(name) struct name { float v; };\n"
        "#define OP(name) op_##name()\n__device__ float op_one() { return 1; }\n"
        "GIVE(a_half, 0.5f)\nvoid host() { puts(0); }\nBOX(Box)\nint count;",
        "Box{a_half()}.v * OP(one)",
        "#define EMPTY(name) __global__ void name() {}\nEMPTY(idle)\nint main() {}",
    ),
    "namesakes of a kernel's variables": adding(
        "int count = 4;\nconst int n = count * 2;\nconst auto b = std::chrono::steady_clock::now();\nconst float sum = rand();\n"
        "struct timeval size, block;\nstruct Step { float by; } step = {1};\nstruct Step* last = &step;\nconst int j = 2;\n"
        "__device__ float part() { for (int j = 0; j < 1; j++) {} return 1.0f / j; }",
        "Step{part()}.by",
    ),
    "namesakes of a kernel's calls": adding(
        "void add(int n) { puts(0); }\nfloat get(int) { return rand(); }\nint count(int* p) { return *p; }\nvoid result(int) {}\n"
        "void sqrtf(std::string);\nfloat drawn() { return rand(); }\n"
        "struct Box { float count; __device__ Box(float x) : count(x) {} __device__ float get() { return count; } };\n"
        "__device__ float boxed() { Box result(sqrtf(0.25f)); return result.get(); }\n"
        "__host__ __device__ float one() {\n#ifdef __CUDA_ARCH__\nreturn 1;\n#else\nreturn drawn();\n#endif\n}",
        "boxed() * one()",
    ),
    "what host headers bring along": adding(
        "#include <bits/stdc++.h>\n#include <cooperative_groups.h>\nusing namespace std::literals;\nusing std::size_t;\n"
        "namespace cg = cooperative_groups;\nusing namespace cg;",
        "std::numeric_limits<float>::round_error() * std::max(size_t(1), std::size_t(0)) + std::uint8_t(0) * this_thread_block().size()",
    ),
    "lambda and trailing return": adding(
        "auto pick = [](int x) { return x; };\nauto later(int x) -> std::vector<int> { return {x}; }",
        after="auto main() -> int { return 0; }",
    ),
}
