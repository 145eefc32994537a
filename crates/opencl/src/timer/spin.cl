// Keeps one work item busy for a time proportional to `steps`, and leaves the caches alone.
__kernel void spin(__global uint *sink, uint steps) {
    uint state = steps | 1u;
    for (uint step = 0; step < steps; ++step) {
        state ^= state << 13;
        state ^= state >> 17;
        state ^= state << 5;
    }
    // The state is never zero, but the compiler cannot tell and keeps the loop.
    if (state == 0) {
        *sink = steps;
    }
}
