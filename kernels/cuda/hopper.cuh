// Hopper's instructions: barriers in shared memory, TMA, and wgmma.
//
// Parameters: TILE_N (the columns of a wgmma); OPERANDS (as in hopper.cu, or 5 for signed bytes); CLUSTER; STAGES;
// A_ALONG_K and B_ALONG_K. Addresses in shared memory are 32-bit numbers.

#define IS_SPLIT (OPERANDS == 3)
#define IS_HALVED (OPERANDS == 4)
#define IS_BYTES (OPERANDS == 5)
#define IS_16_BIT (OPERANDS < 2 || IS_HALVED)

typedef crosskern_tensor_map Map;

INLINE uint shared_address(const void *pointer) { return (uint)__cvta_generic_to_shared(pointer); }

INLINE void barrier_init(const uint barrier, const uint arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

// Arrives, and has the barrier wait for `bytes` from TMA as well.
INLINE void barrier_expect(const uint barrier, const uint bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
                 : "memory");
}

// Arrives at this barrier of the cluster's workgroup `member`.
INLINE void barrier_arrive(const uint barrier, const uint member) {
#if CLUSTER > 1
    asm volatile("{ .reg .b32 there; mapa.shared::cluster.u32 there, %0, %1;"
                 "mbarrier.arrive.shared::cluster.b64 _, [there]; }" ::"r"(barrier), "r"(member)
                 : "memory");
#else
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
#endif
}

// Waits until the barrier has left the phase of this parity.
INLINE void barrier_wait(const uint barrier, const uint parity) {
    uint is_over;
    do {
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;"
                     "selp.u32 %0, 1, 0, p; }"
                     : "=r"(is_over) : "r"(barrier), "r"(parity) : "memory");
    } while (!is_over);
}

INLINE void sync_cluster() {
#if CLUSTER > 1
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
#else
    __syncthreads();
#endif
}

// A position in a ring of stages, each of which has A bytes of a and then those of b. STAGING bytes and the barriers follow
// them. A `full` barrier counts a stage's bytes, and an `empty` one the warps of the whole cluster that have finished with it.
template <uint A, uint STAGE, uint STAGING> struct Stages {
    uint base, stage, parity;

    INLINE uint a() const { return base + stage * STAGE; }
    INLINE uint b() const { return a() + A; }
    INLINE uint staging() const { return base + STAGES * STAGE; }
    INLINE uint full() const { return staging() + STAGING + 16 * stage; }
    INLINE uint empty() const { return full() + 8; }

    INLINE void advance() {
        if (++stage == STAGES) stage = 0, parity ^= 1;
    }

    INLINE void release() const {
        if (threadIdx.x % 32 < CLUSTER) barrier_arrive(empty(), threadIdx.x % 32);
    }

    // The first position. All threads of the cluster call this.
    static INLINE Stages open(const char *memory, const uint releasing_warps) {
        // The swizzle repeats every 1024 bytes.
        const Stages first = {(shared_address(memory) + 1023) / 1024 * 1024, 0, 0};
        if (threadIdx.x == 0) {
            for (Stages each = first; each.parity == 0; each.advance()) {
                barrier_init(each.full(), 1);
                barrier_init(each.empty(), releasing_warps);
            }
            asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
        }
        sync_cluster();
        return first;
    }
};

// Orders this thread's writes to shared memory before what TMA does next.
INLINE void fence_async_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

INLINE void prefetch_map(const Map &map) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

#define LOAD_TILE "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"

// Loads a tile, with zeros beyond the edges. With `to_all`, the whole cluster receives it.
INLINE void load_tile(const uint to, const Map &map, const uint x, const uint y, const uint z,
                      const uint barrier, const bool to_all) {
    if (CLUSTER > 1 && to_all) {
        asm volatile(LOAD_TILE ".multicast::cluster [%0], [%1, {%2, %3, %4}], [%5], %6;"
                     ::"r"(to), "l"(&map), "r"(x), "r"(y), "r"(z), "r"(barrier),
                     "h"((unsigned short)((1 << CLUSTER) - 1)) : "memory");
    } else {
        asm volatile(LOAD_TILE " [%0], [%1, {%2, %3, %4}], [%5];"
                     ::"r"(to), "l"(&map), "r"(x), "r"(y), "r"(z), "r"(barrier) : "memory");
    }
}

// Starts to store a tile, without what lies beyond the edges.
INLINE void store_tile(const uint from, const Map &map, const uint x, const uint y, const uint z) {
    asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%2, %3, %4}], [%1];"
                 "cp.async.bulk.commit_group;"
                 ::"l"(&map), "r"(from), "r"(x), "r"(y), "r"(z) : "memory");
}

// Waits until at most PENDING of this thread's stores still read shared memory.
template <int PENDING> INLINE void await_stores() {
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory");
}

// Where byte `byte` of line `line` lies in a tile of 128-byte lines.
INLINE uint swizzled(const uint line, const uint byte) { return line * 128 + (byte ^ line % 8 * 16); }

// Describes a swizzled operand to wgmma: groups of 8 lines follow each other, and where the lines
// run along the operand's rows, blocks of 64 lines do.
INLINE uint64 descriptor(const uint address) {
    return (address & 0x3ffff) >> 4 | (8192ull >> 4) << 16 | (1024ull >> 4) << 32 | 1ull << 62;
}

INLINE void products_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
INLINE void products_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int PENDING> INLINE void await_products() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// A thread's part of 64 rows by TILE_N columns: of each 8 columns, two in each of two rows.
#define SUMS (TILE_N / 2)
#if IS_BYTES
typedef int Sums[SUMS];
#define BIND(i) "+r"(sums[i])
#else
typedef float Sums[SUMS];
#define BIND(i) "+f"(sums[i])
#endif

// Keeps the compiler from moving uses of `sums` across the wait for their products.
INLINE void pin(Sums &sums) {
    UNROLL for (int i = 0; i < SUMS; i++) asm volatile("" : BIND(i)::"memory");
}

// wgmma names each of its registers. NAMES lists the sums' operands, REST numbers the six that follow.
#define DECADE(t) \
    ",%" #t "0,%" #t "1,%" #t "2,%" #t "3,%" #t "4,%" #t "5,%" #t "6,%" #t "7,%" #t "8,%" #t "9"
#define TO_9 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9"
#define TO_59 TO_9 DECADE(1) DECADE(2) DECADE(3) DECADE(4) DECADE(5)
#define TO_89 TO_59 DECADE(6) DECADE(7) DECADE(8)
#define BIND_4(i) BIND(i), BIND(i + 1), BIND(i + 2), BIND(i + 3)
#define BIND_8(i) BIND_4(i), BIND_4(i + 4)
#define BIND_32(i) BIND_8(i), BIND_8(i + 8), BIND_8(i + 16), BIND_8(i + 24)
#if TILE_N == 16
#define NAMES "%0,%1,%2,%3,%4,%5,%6,%7"
#define BINDINGS BIND_8(0)
#define REST(f) f(8, 9, 10, 11, 12, 13)
#elif TILE_N == 32
#define NAMES TO_9 ",%10,%11,%12,%13,%14,%15"
#define BINDINGS BIND_8(0), BIND_8(8)
#define REST(f) f(16, 17, 18, 19, 20, 21)
#elif TILE_N == 64
#define NAMES TO_9 DECADE(1) DECADE(2) ",%30,%31"
#define BINDINGS BIND_32(0)
#define REST(f) f(32, 33, 34, 35, 36, 37)
#elif TILE_N == 96
#define NAMES TO_9 DECADE(1) DECADE(2) DECADE(3) ",%40,%41,%42,%43,%44,%45,%46,%47"
#define BINDINGS BIND_32(0), BIND_8(32), BIND_8(40)
#define REST(f) f(48, 49, 50, 51, 52, 53)
#elif TILE_N == 128
#define NAMES TO_59 ",%60,%61,%62,%63"
#define BINDINGS BIND_32(0), BIND_32(32)
#define REST(f) f(64, 65, 66, 67, 68, 69)
#elif TILE_N == 144
#define NAMES TO_59 DECADE(6) ",%70,%71"
#define BINDINGS BIND_32(0), BIND_32(32), BIND_8(64)
#define REST(f) f(72, 73, 74, 75, 76, 77)
#elif TILE_N == 160
#define NAMES TO_59 DECADE(6) DECADE(7)
#define BINDINGS BIND_32(0), BIND_32(32), BIND_8(64), BIND_8(72)
#define REST(f) f(80, 81, 82, 83, 84, 85)
#elif TILE_N == 192
#define NAMES TO_89 ",%90,%91,%92,%93,%94,%95"
#define BINDINGS BIND_32(0), BIND_32(32), BIND_32(64)
#define REST(f) f(96, 97, 98, 99, 100, 101)
#elif TILE_N == 256
#define NAMES TO_89 DECADE(9) DECADE(10) DECADE(11) ",%120,%121,%122,%123,%124,%125,%126,%127"
#define BINDINGS BIND_32(0), BIND_32(32), BIND_32(64), BIND_32(96)
#define REST(f) f(128, 129, 130, 131, 132, 133)
#endif

#define QUOTED(x) #x
#define TEXT_OF(x) QUOTED(x)
#if OPERANDS == 0 || IS_HALVED
#define SHAPE "k16.f32.f16.f16"
#elif OPERANDS == 1
#define SHAPE "k16.f32.bf16.bf16"
#elif IS_BYTES
#define SHAPE "k32.s32.s8.s8"
#else
#define SHAPE "k8.f32.tf32.tf32"
#endif
#define WGMMA(adds)                                                                  \
    "{ .reg .pred p; setp.ne.b32 p, %" #adds ", 0; wgmma.mma_async.sync.aligned.m64n" \
    TEXT_OF(TILE_N) SHAPE " {" NAMES "}, "
#if IS_16_BIT
#define FROM_SHARED(adds, b, a, turn_a, turn_b, _) \
    WGMMA(adds) "%" #a ", %" #b ", p, 1, 1, %" #turn_a ", %" #turn_b "; }"
#elif IS_BYTES
#define FROM_SHARED(adds, b, a, ...) WGMMA(adds) "%" #a ", %" #b ", p; }"
#else
#define FROM_SHARED(adds, b, a, ...) WGMMA(adds) "%" #a ", %" #b ", p, 1, 1; }"
#endif
#define FROM_REGISTERS(adds, b, a0, a1, a2, a3) \
    WGMMA(adds) "{%" #a0 ", %" #a1 ", %" #a2 ", %" #a3 "}, %" #b ", p, 1, 1; }"

// sums = a * b + (adds ? sums : 0), over 32 bytes of terms.
INLINE void multiply(Sums &sums, const uint64 a, const uint64 b, const uint adds) {
    asm volatile(REST(FROM_SHARED)
                 : BINDINGS : "r"(adds), "l"(b), "l"(a), "n"(!A_ALONG_K), "n"(!B_ALONG_K));
}

#if !IS_16_BIT && !IS_BYTES
// The same with `a` in registers: a thread's two rows at term `lane % 4`, then four terms on.
INLINE void multiply(Sums &sums, const uint (&a)[4], const uint64 b, const uint adds) {
    asm volatile(REST(FROM_REGISTERS)
                 : BINDINGS : "r"(adds), "l"(b), "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]));
}
#endif
