// Stencils and matrices.
constexpr int TILE = 16, RADIUS = 3;
__constant__ float taps[2 * RADIUS + 1] = {0.03f, 0.11f, 0.22f, 0.28f, 0.21f, 0.1f, 0.05f};
__constant__ int sobel[3][3] = {{-1, 0, 1}, {-2, 0, 2}, {-1, 0, 1}};

__global__ void convolve(const float* __restrict__ x, float* __restrict__ y, int n) {
    __shared__ float tile[128 + 2 * RADIUS];
    int t = threadIdx.x, i = blockIdx.x * 128 + t;
    tile[t + RADIUS] = i < n ? x[i] : 0.0f;
    if (t < RADIUS) {
        tile[t] = i >= RADIUS ? x[i - RADIUS] : 0.0f;
        tile[t + RADIUS + 128] = i + 128 < n ? x[i + 128] : 0.0f;
    }
    __syncthreads();
    float sum = 0;
    for (int k = 0; k <= 2 * RADIUS; k++) sum += taps[k] * tile[t + k];
    if (i < n) y[i] = sum;
}

__global__ void edges(const unsigned char* image, unsigned char* strength, int height, int width) {
    __shared__ unsigned char tile[TILE + 2][TILE + 2];
    int left = blockIdx.x * TILE, top = blockIdx.y * TILE;
    for (int row = threadIdx.y; row < TILE + 2; row += TILE)
        for (int column = threadIdx.x; column < TILE + 2; column += TILE) {
            int y = min(max(top + row - 1, 0), height - 1), x = min(max(left + column - 1, 0), width - 1);
            tile[row][column] = image[y * width + x];
        }
    __syncthreads();
    int x = left + threadIdx.x, y = top + threadIdx.y, across = 0, down = 0;
    if (x >= width || y >= height) return;
    for (int row = 0; row < 3; row++)
        for (int column = 0; column < 3; column++) {
            across += sobel[row][column] * tile[threadIdx.y + row][threadIdx.x + column];
            down += sobel[column][row] * tile[threadIdx.y + row][threadIdx.x + column];
        }
    strength[y * width + x] = min((abs(across) + abs(down)) / 4, 255);
}

__global__ void laplacian(const double* u, double* v, int n) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    int z = blockIdx.z * blockDim.z + threadIdx.z, i = (z * n + y) * n + x;
    if (x < 1 || y < 1 || z < 1 || x >= n - 1 || y >= n - 1 || z >= n - 1) return;
    v[i] = (u[i - 1] + u[i + 1] + u[i - n] + u[i + n] + u[i - n * n] + u[i + n * n]) / 6.0 - u[i];
}

__global__ void transpose(const short* a, short* b, int height, int width) {
    __shared__ short tile[32][33];
    int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 32 + threadIdx.y;
    for (int k = 0; k < 32; k += 8)
        if (x < width && y + k < height) tile[threadIdx.y + k][threadIdx.x] = a[(y + k) * width + x];
    __syncthreads();
    x = blockIdx.y * 32 + threadIdx.x, y = blockIdx.x * 32 + threadIdx.y;
    for (int k = 0; k < 32; k += 8)
        if (x < height && y + k < width) b[(y + k) * height + x] = tile[threadIdx.x][threadIdx.y + k];
}

__global__ void matmul(const float* a, const float* b, float* c, int n) {
    __shared__ float left[TILE][TILE], right[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
    float sum = 0;
    for (int start = 0; start < n; start += TILE) {
        left[y][x] = row < n && start + x < n ? a[row * n + start + x] : 0.0f;
        right[y][x] = column < n && start + y < n ? b[(start + y) * n + column] : 0.0f;
        __syncthreads();
        for (int k = 0; k < TILE; k++) sum += left[y][k] * right[k][x];
        __syncthreads();
    }
    if (row < n && column < n) c[row * n + column] = sum;
}

__global__ void sparse_rows(const int* starts, const int* columns, const int* values, const int* x, int* y, int n) {
    int row = blockIdx.x * blockDim.x + threadIdx.x, sum = 0;
    if (row >= n) return;
    for (int k = starts[row]; k < starts[row + 1]; k++) sum += values[k] * x[columns[k]];
    y[row] = sum;
}
