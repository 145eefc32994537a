// y = alpha * x + y, one element per work item. WORKGROUP is the size of a workgroup.
__kernel void saxpy(__global const float* x, __global float* y, float alpha, uint n) {
    uint i = get_group_id(0) * WORKGROUP + get_local_id(0);
    if (i < n) y[i] += alpha * x[i];
}
