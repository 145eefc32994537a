// y = alpha * x + y, one element per thread. WORKGROUP is the size of a block.
extern "C" __global__ void saxpy(const float* x, float* y, float alpha, unsigned n) {
    unsigned i = blockIdx.x * WORKGROUP + threadIdx.x;
    if (i < n) y[i] += alpha * x[i];
}
