// Squares each element.

KERNEL(256, 1) square(GLOBAL const real *before, GLOBAL real *after, const uint len) {
    const uint i = WORKGROUP_ID * 256 + THREAD_ID;
    if (i < len) after[i] = before[i] * before[i];
}
