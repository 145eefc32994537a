// The kernels of the backend contract, and those of this backend's own cases.

extern "C" __global__ void __launch_bounds__(64) axpy(float *y, const float *x, float a, unsigned n) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i] + BIAS;
}

__global__ void churn(float *y, unsigned steps) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    float value = y[i];
    for (unsigned step = 0; step < steps; ++step) value = value * 0.75f + 1.0f;
    y[i] = value;
}

// Reverses 64 elements through the last 64 of `words` floats of shared memory.
__global__ void reverse(float *y, unsigned words) {
    extern __shared__ float tile[];
    tile[words - 64 + threadIdx.x] = y[threadIdx.x];
    __syncthreads();
    y[threadIdx.x] = tile[words - 1 - threadIdx.x];
}
