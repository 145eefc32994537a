// One step of a ping-pong loop: `to = from + 1`, one thread per element. It is so small that a loop of
// them measures only the launches.
//
// With OVERLAPS, a step lets the next one start at once, and itself waits for the one before it to
// finish before it touches memory. That needs sm_90.

extern "C" __global__ void step(float *to, const float *from) {
#if OVERLAPS
    asm volatile("griddepcontrol.launch_dependents;");
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    to[i] = from[i] + 1.0f;
}
