// The parts of C++ that need a stack, indirect branches or a heap.
__device__ int thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

__global__ void recursion(const int* x, int* y) { y[thread()] = fibonacci(x[thread()]); }

// Each frame reads its caller's through a pointer.
__device__ __noinline__ int descend(const int* above, int depth) {
    int own[3] = {above[1], above[2], above[0] + above[depth % 3]};
    return depth ? descend(own, depth - 1) + own[depth % 3] : own[2];
}

__global__ void frames(const int* x, int* y) {
    int first[3] = {1, thread(), 3};
    y[thread()] = descend(first, x[thread()]);
}

__device__ int add(int a, int b) { return a + b; }
__device__ int multiply(int a, int b) { return a * b; }
__device__ int larger(int a, int b) { return max(a, b); }
__device__ int (*operations[])(int, int) = {add, multiply, larger};

__global__ void function_pointers(const int* x, int* y) { y[thread()] = operations[x[thread()] % 3](x[thread()], thread()); }

struct Shape {
    __device__ virtual int area() const = 0;
};
struct Square : Shape {
    int side;
    __device__ Square(int side) : side(side) {}
    __device__ int area() const override { return side * side; }
};
struct Triangle : Shape {
    int base, height;
    __device__ Triangle(int base, int height) : base(base), height(height) {}
    __device__ int area() const override { return base * height / 2; }
};
__device__ __noinline__ int measure(const Shape& shape) { return shape.area(); }

__global__ void virtual_functions(const int* x, int* y) {
    int value = x[thread()];
    Square square(value);
    Triangle triangle(value, thread());
    y[thread()] = measure(value & 1 ? static_cast<Shape&>(square) : triangle);
}

__global__ void interpreter(const unsigned char* code, unsigned* y, int length) {
    unsigned value = thread();
    for (int k = 0; k < length; k++) switch (code[thread() * length + k]) {
            case 0: value += 7; break;
            case 1: value *= 3; break;
            case 2: value ^= 0x5a5a; break;
            case 3: value >>= 1;  // and on into the next case
            case 4: value -= k; break;
            case 5: value = ~value; break;
            case 6: value = value << 5 | value >> 27; break;
            case 7: value /= 3; break;
            case 8: continue;
            case 9: y[thread()] = value; return;
            default: value += 1000;
        }
    y[thread()] = value;
}

struct Line {
    signed char sign;
    short offsets[3];
    double slope;
};
struct Point {
    double height;
    short offset;
};
__device__ __noinline__ Point evaluate(Line line, int i) { return {line.slope * i * line.sign, line.offsets[i % 3]}; }

__global__ void structs(Line line, double* y) {
    Point point = evaluate(line, thread());
    y[thread()] = point.height + point.offset + line.offsets[thread() % 2];
}

__global__ void local_arrays(const int* x, int* medians) {
    int sorted[9];
    for (int i = 0; i < 9; i++) {
        int value = x[thread() * 9 + i], place = i;
        for (; place > 0 && sorted[place - 1] > value; place--) sorted[place] = sorted[place - 1];
        sorted[place] = value;
    }
    medians[thread()] = sorted[4];
}

__device__ __noinline__ int first_plus_last(const int* values) { return values[0] + values[3]; }
__constant__ int primes[4] = {2, 3, 5, 7};

// One load, whose lanes point into four state spaces.
__global__ void mixed_spaces(const int* x, int* y) {
    __shared__ int tile[4];
    int own[4] = {thread(), 0, 0, 100};
    if (threadIdx.x < 4) tile[threadIdx.x] = 10 * threadIdx.x + blockIdx.x;
    __syncthreads();
    const int* places[] = {x, tile, own, primes};
    y[thread()] = first_plus_last(places[x[thread()] % 4]);
}

struct Node {
    int value;
    Node* next;
};

__global__ void linked_lists(const int* x, int* y) {
    Node* head = nullptr;
    for (int k = 0; k < x[thread()]; k++) head = new Node{k + thread(), head};
    int* sum = static_cast<int*>(malloc(sizeof(int)));
    for (*sum = 0; head;) {
        Node* done = head;
        *sum = 2 * *sum + head->value, head = head->next;
        delete done;
    }
    y[thread()] = *sum;
    free(sum);
}
