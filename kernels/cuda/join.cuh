// Adds up a split sum within a cluster, through Hopper's distributed shared memory.
//
// Parameters: JOIN (the cluster's workgroups, each of which has one split of the same tile).
//
// Warp `w` of the workgroup with rank `w % JOIN` gets that warp's sums from all others, in its shared memory. It adds them to
// its own in a fixed order, so results repeat bit for bit.

#if JOIN > 1
#define IN_CLUSTERS_OF(size) __cluster_dims__(size, 1, 1)

// Until all threads of the cluster have come here, their workgroups may still read their stages. All writes to those must be complete,
// since a barrier that released them would take half a microsecond more.
INLINE void sync_before_sending() { asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory"); }
INLINE void sync_after_sending() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }

// Tells whether this warp now has the totals. `stages` is their address in shared memory. A thread with no sums calls the two above instead.
template <int COUNT> INLINE bool join_splits(real (&sums)[COUNT], const uint stages, const uint warp) {
    constexpr int WIDTH = 16 / sizeof(real), WARP_BYTES = 32 * COUNT * sizeof(real);
    const uint owner = warp % JOIN, turn = (blockIdx.x + JOIN - owner) % JOIN;
    const uint first = stages + warp / JOIN * (JOIN - 1) * WARP_BYTES + threadIdx.x % 32 * 16;
    sync_before_sending();
    if (turn > 0) {
        uint there;
        asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(there) : "r"(first + (turn - 1) * WARP_BYTES), "r"(owner));
        UNROLL for (int i = 0; i < COUNT; i += WIDTH, there += 512) {
#if F64
            asm volatile("st.shared::cluster.v2.f64 [%0], {%1, %2};" ::"r"(there), "d"(sums[i]), "d"(sums[i + 1]) : "memory");
#else
            asm volatile("st.shared::cluster.v4.f32 [%0], {%1, %2, %3, %4};"
                         ::"r"(there), "f"(sums[i]), "f"(sums[i + 1]), "f"(sums[i + 2]), "f"(sums[i + 3]) : "memory");
#endif
        }
    }
    sync_after_sending();
    if (turn > 0) return false;
    struct __align__(16) Vector {
        real at[WIDTH];
    };
    const Vector *received = (const Vector *)__cvta_shared_to_generic(first);
    _Pragma("unroll 1") for (int other = 1; other < JOIN; other++) {
        UNROLL for (int i = 0; i < COUNT; i += WIDTH, received += 32) {
            const Vector vector = *received;
            UNROLL for (int j = 0; j < WIDTH; j++) sums[i + j] += vector.at[j];
        }
    }
    return true;
}
#else
#define IN_CLUSTERS_OF(size)
#endif
