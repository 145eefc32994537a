// Copies from global to shared memory that need no register, on Ampere and later.

INLINE uint shared_address(const void *pointer) { return (uint)__cvta_generic_to_shared(pointer); }

// Copies 4, 8 or 16 `BYTES` if they exist, and else writes zeros and reads nothing. Wide copies pass
// by the first cache, unless what they read `IS_REUSED` by all workgroups, which would queue at one place.
template <int BYTES, bool IS_REUSED = false>
INLINE void copy_async(void *to, const void *from, const bool exists) {
#define CP_ASYNC(cache)                                                                      \
    asm volatile("cp.async." cache ".shared.global.L2::128B [%0], [%1], %2, %3;" ::"r"(      \
                     shared_address(to)), "l"(from), "n"(BYTES), "r"(exists ? BYTES : 0)     \
                 : "memory")
    if constexpr (BYTES == 16 && !IS_REUSED) {
        CP_ASYNC("cg");
    } else {
        CP_ASYNC("ca");
    }
}

INLINE void close_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits until at most the last `PENDING` closed groups of this thread's copies are under way.
template <int PENDING> INLINE void await_copies() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}
