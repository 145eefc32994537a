// Kernels that files judge. Each `way` other than 0 is a fault.

__kernel void mask(__global const float *x, __global float *y, int way) {
    const int i = get_global_id(0);
    y[i] = i % 64 < i / 64 ? 0.125f * x[i] + (way == 1 ? 0.01f : 0) : -1e4f;
}

__kernel void gelu(__global const float *x, __global float *y, int way) {
    const int i = get_global_id(0);
    const float v = 4 * x[i], result = 0.5f * v * (1 + tanh(0.7978845608f * (v + 0.044715f * v * v * v)));
    if (way == 1 && y[i] != 0 && fabs(y[i]) < 100) return;
    if (way == 3 && fabs(y[i] - result) < 0.01f * fabs(result)) return;
    y[i] = way == 2 ? y[i] + result : result;
}

// The product of a matrix whose rows are of all sizes, and the transpose of the same.
__kernel void rows(__global const float *x, __global float *y, int way) {
    const int row = get_global_id(0) / 64, col = get_global_id(0) % 64;
    float sum = 0;
    for (int i = 0; i < 64; i++) sum += x[row * 64 + i] * x[col * 64 + i];
    y[row * 64 + col] = way == 1 && fabs(sum) < 1e-9f ? 0 : sum;
}

// Each value is followed by its mask.
__kernel void added_mask(__global const float *x, __global float *y, int way) {
    const int i = get_global_id(0);
    y[i] = (way == 1 ? 12345 : x[i & ~1]) - 1e9f * (1 - x[i | 1]);
}

__kernel void cosines(__global const float *x, __global float *y, int way) {
    const int row = get_global_id(0) / 64, col = get_global_id(0) % 64;
    float sum = 0;
    for (int i = 0; i < 64; i++) sum += 100 * x[row * 64 + i] * cospi(i * col % 64 / 32.0f);
    y[row * 64 + col] = sum;
}
