#define SIDE 8

kernel void gemm(long M, uint N, ushort K, float alpha, global const float *A, int lda,
                 global const float *B, float beta, global float *C) {
    size_t j = get_global_id(0), i = get_global_id(1);
    if (i >= M || j >= N) return;
    float sum = 0;
    for (int p = 0; p < K; p++) sum += A[i * lda + p] * B[p * N + j];
    C[i * N + j] = alpha * sum + beta * C[i * N + j];
}

kernel void columns(int m, int k, global const float *a, global const float *b, global float *c) {
    size_t i = get_global_id(0), j = get_global_id(1);
    float sum = 0;
    for (int p = 0; p < k; p++) sum += a[p * m + i] * b[j * k + p];
    c[j * m + i] = sum;
}

kernel void built_in(global const double *a, global const double *b, global double *c) {
    size_t j = get_global_id(0), i = get_global_id(1);
    double sum = 0;
    for (int p = 0; p < SIDE; p++) sum += a[i * SIDE + p] * b[p * SIDE + j];
    c[i * SIDE + j] = sum;
}

kernel void staged(local float *stage, float a, global const float *x, global const float *y,
                   global float *out) {
    size_t i = get_global_id(0);
    stage[get_local_id(0)] = a * x[i];
    out[i] = stage[get_local_id(0)] + y[i];
}

kernel void biased(int N, int M, int depth, global const float *a, int stride,
                   global const float *b, global const float *bias, global float *c) {
    size_t j = get_global_id(0), i = get_global_id(1);
    if (i >= N || j >= M) return;
    float sum = bias ? bias[j] : 0;
    for (int p = 0; p < depth; p++) sum += a[i * stride + p] * b[p * M + j];
    c[i * M + j] = sum;
}
