// Expected: right
// Each warp multiplies f16 tiles on tensor cores, and sums them into a 16x16 tile of f32. b is column-major.

#include <mma.h>
using namespace nvcuda::wmma;

__global__ void matmul(const half *a, const half *b, float *c, int m, int n, int k, float alpha, float beta) {
    const int row = (blockIdx.x * blockDim.x + threadIdx.x) / warpSize * 16;
    const int col = (blockIdx.y * blockDim.y + threadIdx.y) * 16;
    if (row >= m || col >= n) return;

    fragment<matrix_a, 16, 16, 16, half, row_major> of_a;
    fragment<matrix_b, 16, 16, 16, half, col_major> of_b;
    fragment<accumulator, 16, 16, 16, float> sums, old;
    fill_fragment(sums, 0.0f);
    for (int first = 0; first < k; first += 16) {
        load_matrix_sync(of_a, a + row * k + first, k);
        load_matrix_sync(of_b, b + col * k + first, k);
        mma_sync(sums, of_a, of_b, sums);
    }
    float *const tile = c + row * n + col;
    load_matrix_sync(old, tile, n, mem_row_major);
    for (int i = 0; i < old.num_elements; i++) old.x[i] = alpha * sums.x[i] + beta * old.x[i];
    store_matrix_sync(tile, old, n, mem_row_major);
}
