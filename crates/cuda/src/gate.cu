// Holds the stream until the host writes `ticket` to `opened`, which lies in mapped host memory, or
// until `patience` nanoseconds have passed. One thread runs it.

__device__ unsigned long long nanoseconds() {
    unsigned long long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

__global__ void gate(unsigned long long opened, unsigned ticket, unsigned patience) {
    const unsigned long long start = nanoseconds();
    while (*(const volatile unsigned *)opened != ticket && nanoseconds() - start < patience) {
    }
}
