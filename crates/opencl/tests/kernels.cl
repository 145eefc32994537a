// The kernels of the backend contract, and those of this backend's own cases.

__kernel __attribute__((reqd_work_group_size(64, 1, 1)))
void axpy(__global float *y, __global const float *x, float a, uint n) {
    const size_t i = get_global_id(0);
    if (i < n) y[i] += a * x[i] + BIAS;
}

__kernel void churn(__global float *y, uint steps) {
    float value = y[get_global_id(0)];
    for (uint step = 0; step < steps; ++step) value = value * 0.75f + 1.0f;
    y[get_global_id(0)] = value;
}

// Reverses 64 elements through local memory.
__kernel void reverse(__global float *y, __local float *tile) {
    const size_t i = get_local_id(0);
    tile[i] = y[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    y[i] = tile[63 - i];
}
