// c[batch, m, n] = alpha * (the sum over k of a[batch, m, k] * b[batch, k, n]) + beta * c, on the
// tensor cores of Hopper. The inputs are stacks of matrices that tensor maps describe; c has any layout.
//
// Parameters: OPERANDS (0 f16, 1 bf16, 2 TF32, 3 f32 in two TF32 parts, 4 f32 in two f16 parts);
// CONSUMERS (warpgroups of 64 rows each); TILE_N; STAGES; CLUSTER (workgroups along m that share their loads of b); A_ALONG_K and
// B_ALONG_K (that input is contiguous along k, as b must be in 32 bits); IS_SHORT (the sum of TF32 parts is); and those of hopper_store.cuh
// and join.cuh. A workgroup that joins has one tile, and no CLUSTER.
//
// Workgroups stay resident and take tiles in turn. One thread of the first warpgroup feeds a ring of
// stages through TMA, each with a slice of 128 bytes of terms, and runs ahead into the
// next tile while the consumers store the last.
//
// With HIDES_EPILOGUE, the two consumers take whole tiles in turn, in place of half of each. One then
// has the tensor cores to itself while the other runs its epilogue.
//
// wgmma reads 32-bit operands from shared memory only along k. An `a` that lies otherwise goes
// through registers, and so does one that is split there; split.cu has split b beforehand.
//
// halve.cu makes the f16 parts of both inputs, and says whether they serve. Both kinds of parts are
// then launched, and the one that is not wanted ends at once.

#define ELEMENT (IS_16_BIT ? 2 : 4)
#define SLICE (128 / ELEMENT)
#define STEPS 4
#define A_PLANES (IS_HALVED ? 2 : 1)
#define PLANES (IS_MENDED ? 2 : 1)
#define A_BYTES (TILE_M * 128)
#define B_BYTES (TILE_N * 128)
#define STAGE_BYTES (A_PLANES * A_BYTES + PLANES * B_BYTES)
#define WARPS (4 * CONSUMERS)
// Registers move from the producer to the consumers where those need more than an even share.
#define SHIFTS_REGISTERS (CONSUMERS == 2 && PLANES * BLOCKS * TILE_N >= 192)

typedef struct {
    // Along m, in clusters.
    uint tiles_m, tiles_n;
    // Tiles are visited in bands of this many along m, so that those in flight share cache lines.
    uint band;
    uint splits, slices_per_split;
    int split_stride;
    // The word of `planes` at which the header of halves.cuh starts, or -1.
    int header;
} Schedule;

INLINE uint items_of(const Problem &problem, const Schedule &schedule) {
    return schedule.tiles_m * schedule.tiles_n * problem.batch * schedule.splits;
}

INLINE Item item_at(const Problem &problem, const Schedule &schedule, const uint index) {
    const uint tiles = schedule.tiles_m * schedule.tiles_n, in_bands = schedule.band * schedule.tiles_n;
    const uint tile = index / JOIN % tiles, layer = index / JOIN / tiles;
    const uint first = tile / in_bands * schedule.band, in_band = tile % in_bands;
    const uint height = min(schedule.tiles_m - first, schedule.band);
    const uint split = layer / problem.batch, terms = schedule.slices_per_split * SLICE;
    Item item;
    item.m = ((first + in_band % height) * CLUSTER + blockIdx.x % CLUSTER) * TILE_M;
    item.n = in_band / height * TILE_N;
    item.batch = layer % problem.batch;
    item.layer = layer;
    item.start = (split + index % JOIN) * terms;
    item.end = min(item.start + terms, problem.k);
    item.c_offset = (int)split * schedule.split_stride;
    return item;
}

#define FOR_EACH_ITEM(index)                                                          \
    for (uint index = blockIdx.x / CLUSTER; index < items_of(problem, schedule); \
         index += gridDim.x / CLUSTER)

typedef Stages<A_PLANES * A_BYTES, STAGE_BYTES, WARPS * STAGING_BYTES> Ring;

// Loads share `member` of `members` of an operand's slice. Where its lines run along the rows, each
// 128 bytes of rows make a block of their own.
INLINE void load_slice(const uint to, const Map &map, const bool along_k, const uint rows,
                       const uint row, const uint term, const uint matrix, const uint barrier,
                       const uint members) {
    const uint lines = (along_k ? rows : SLICE) / members, line = blockIdx.x % members * lines;
    if (along_k) return load_tile(to + line * 128, map, term, row + line, matrix, barrier, members > 1);
    UNROLL for (uint block = 0; block < rows; block += SLICE) {
        load_tile(to + (block + line) * 128, map, row + block, term + line, matrix, barrier, members > 1);
    }
}

INLINE void produce(Ring ring, const Problem &problem, const Schedule &schedule, const Map &a_map,
                    const Map &b_map) {
    FOR_EACH_ITEM(index) {
        const Item item = item_at(problem, schedule, index);
        for (uint term = item.start; term < item.end; term += SLICE, ring.advance()) {
            barrier_wait(ring.empty(), ring.parity ^ 1);
            barrier_expect(ring.full(), STAGE_BYTES);
            UNROLL for (uint plane = 0; plane < A_PLANES; plane++) {
                load_slice(ring.a() + plane * A_BYTES, a_map, A_ALONG_K, TILE_M, item.m, term,
                           item.batch * A_PLANES + plane, ring.full(), 1);
            }
            UNROLL for (uint plane = 0; plane < PLANES; plane++) {
                load_slice(ring.b() + plane * B_BYTES, b_map, B_ALONG_K, TILE_N, item.n, term,
                           item.batch * PLANES + plane, ring.full(), CLUSTER);
            }
        }
    }
}

// The operand of one of a slice's steps: 32 bytes along a line, or 16 lines.
INLINE uint64 at_step(const uint operand, const bool along_k, const int step) {
    return descriptor(operand) + step * (along_k ? 32 : 16 * 128) / 16;
}

// Which block of a tile's rows is a warp's `nth`.
INLINE uint block_of(const uint warp, const int nth) { return HIDES_EPILOGUE ? nth : warp / 4; }

// Waits until the tensor cores are this consumer's, or hands them to the other.
INLINE void await_turn(const uint warp) { asm volatile("bar.sync %0, 256;" ::"r"(1 + warp / 4) : "memory"); }
INLINE void pass_turn(const uint warp) { asm volatile("bar.arrive %0, 256;" ::"r"(2 - warp / 4) : "memory"); }

#if IS_HALVED
// With 4, the error on positive data doubles, and nothing is gained.
#define STEPS_PER_PART 2

// The heads of `carry` wait in the warp's chunks for the output, since the registers are full.
INLINE uint4 &heads_of(const Ring &ring, const uint warp, const int nth) {
    const uint place = ring.staging() + warp * STAGING_BYTES + 512 * nth + threadIdx.x % 32 * 16;
    return *(uint4 *)__cvta_shared_to_generic(place);
}

// The tensor core truncates its sums, so the products of the high parts start from zero every 32 terms, and are added
// up outside while the others run. Those are too small for that to matter.
INLINE void sum_up(Sums (&all)[1], Ring &ring, const Item &item, const uint warp, bool) {
    Sums &sums = all[0];
    Sums part, small;
    UNROLL for (int i = 0; i < SUMS; i++) sums[i] = 0;
    bool has_heads = false;
    for (uint term = item.start; term < item.end; term += SLICE, ring.advance()) {
        const uint a = ring.a() + block_of(warp, 0) * 64 * 128;
        barrier_wait(ring.full(), ring.parity);
        UNROLL for (int first = 0; first < STEPS; first += STEPS_PER_PART) {
            products_begin();
            UNROLL for (int step = first; step < first + STEPS_PER_PART; step++) {
                multiply(part, at_step(a, A_ALONG_K, step), at_step(ring.b(), B_ALONG_K, step), step > first);
            }
            products_commit();
            UNROLL for (int step = first; step < first + STEPS_PER_PART; step++) {
                multiply(small, at_step(a + A_BYTES, A_ALONG_K, step), at_step(ring.b(), B_ALONG_K, step), step > 0 || term > item.start);
                multiply(small, at_step(a, A_ALONG_K, step), at_step(ring.b() + B_BYTES, B_ALONG_K, step), 1);
            }
            products_commit();
            await_products<1>();
            pin(part);
            UNROLL for (int i = 0; i < SUMS; i++) sums[i] += part[i];
            pin(sums);
        }
        if ((term + SLICE) % (2 * TERMS_PER_CARRY) == 0) {
            if (C_MAPPED) await_stores<0>();
            __syncwarp();
            UNROLL for (int i = 0; i < SUMS; i += 8) {
                uint4 heads = has_heads ? heads_of(ring, warp, i / 8) : make_uint4(0, 0, 0, 0);
                UNROLL for (int j = 0; j < 4; j++) carry((&heads.x)[j], sums[i + 2 * j], sums[i + 2 * j + 1]);
                heads_of(ring, warp, i / 8) = heads;
            }
            has_heads = true;
        }
        await_products<0>();
        ring.release();
    }
    pin(small);
    UNROLL for (int i = 0; i < SUMS; i++) sums[i] = fmaf(small[i], 1 / LOW_SCALE, sums[i]);
    UNROLL for (int i = 0; has_heads && i < SUMS; i += 8) {
        const uint4 heads = heads_of(ring, warp, i / 8);
        UNROLL for (int j = 0; j < 4; j++) add_heads((&heads.x)[j], sums[i + 2 * j], sums[i + 2 * j + 1]);
    }
}
#elif !A_IN_REGISTERS
// One slice's products run while the next one's are issued, so a stage is released a turn late.
INLINE void sum_up(Sums (&sums)[BLOCKS], Ring &ring, const Item &item, const uint warp, const bool passes_turn) {
    Ring before = ring;
    for (uint term = item.start; term < item.end; term += SLICE) {
        barrier_wait(ring.full(), ring.parity);
        products_begin();
        UNROLL for (int step = 0; step < STEPS; step++) {
            UNROLL for (int nth = 0; nth < BLOCKS; nth++) {
                multiply(sums[nth], at_step(ring.a() + block_of(warp, nth) * 64 * 128, A_ALONG_K, step),
                         at_step(ring.b(), B_ALONG_K, step), step > 0 || term > item.start);
            }
        }
        products_commit();
        await_products<1>();
        if (term > item.start) before.release();
        before = ring;
        ring.advance();
    }
    if (passes_turn) pass_turn(warp);
    await_products<0>();
    UNROLL for (int nth = 0; nth < BLOCKS; nth++) pin(sums[nth]);
    before.release();
}
#else
typedef uint Fragments[STEPS][4];

// Whether this thread reads the two halves of a step in reverse, which avoids bank conflicts.
INLINE bool reads_in_reverse() { return !A_ALONG_K && threadIdx.x & 8; }

INLINE void fetch(Fragments &raw, const Ring &ring, const uint warp) {
    const uint lane = threadIdx.x % 32;
    barrier_wait(ring.full(), ring.parity);
    UNROLL for (int step = 0; step < STEPS; step++) {
        uint (&to)[4] = raw[step];
#if A_ALONG_K
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                     : "r"(ring.a() + swizzled(16 * warp + lane % 16, 32 * step + lane / 16 * 16))
                     : "memory");
#else
        UNROLL for (int half = 0; half < 2; half++) {
            const uint term = lane % 4 + 4 * (half ^ reads_in_reverse());
            const uint place = swizzled(32 * (warp / 2) + term, 4 * (warp % 2 * 16 + row_of(0)));
            asm volatile("ld.shared.v2.b32 {%0, %1}, [%2];"
                         : "=r"(to[2 * half]), "=r"(to[2 * half + 1])
                         : "r"(ring.a() + place + 8 * 128 * step) : "memory");
        }
#endif
    }
}

// The next slice's fragments are fetched while this one's products run. The tensor core truncates
// its sums, so split products start from zero in each slice, the small ones first, and are added
// up outside.
INLINE void sum_up(Sums (&all)[1], Ring &ring, const Item &item, const uint warp, bool) {
    Sums &sums = all[0];
    Fragments raw;
    fetch(raw, ring, warp);
#if IS_SPLIT
    Sums part;
    uint heads[SUMS / 2] = {};
    UNROLL for (int i = 0; i < SUMS; i++) sums[i] = 0;
#endif
    for (uint term = item.start; term < item.end; term += SLICE) {
        [[maybe_unused]] Fragments high, low;
        UNROLL for (int step = 0; step < STEPS; step++) {
            UNROLL for (int i = 0; i < 4; i++) {
                high[step][i] = reads_in_reverse() ? raw[step][i ^ 2] : raw[step][i];
#if IS_SPLIT
                split(__uint_as_float(high[step][i]), high[step][i], low[step][i]);
                asm volatile("" : "+r"(low[step][i])::"memory");
#endif
                asm volatile("" : "+r"(high[step][i])::"memory");
            }
        }
        products_begin();
#if IS_SPLIT
        UNROLL for (int step = 0; step < STEPS; step++) {
            multiply(part, low[step], at_step(ring.b(), true, step), step > 0);
            multiply(part, high[step], at_step(ring.b() + B_BYTES, true, step), 1);
        }
        UNROLL for (int step = 0; step < STEPS; step++) {
            // In a short sum single terms stand out, so fewer steps may cut their digits off.
            if (IS_SHORT && step == STEPS / 2) {
                products_commit();
                await_products<0>();
                pin(part);
                UNROLL for (int i = 0; i < SUMS; i++) sums[i] += part[i];
                pin(sums);
                products_begin();
            }
            multiply(part, high[step], at_step(ring.b(), true, step), !IS_SHORT || step != STEPS / 2);
        }
#else
        UNROLL for (int step = 0; step < STEPS; step++) {
            multiply(sums, high[step], at_step(ring.b(), true, step), step > 0 || term > item.start);
        }
#endif
        products_commit();
#if IS_SPLIT
        if (term % TERMS_PER_CARRY == 0) {
            UNROLL for (int i = 0; i < SUMS; i += 2) carry(heads[i / 2], sums[i], sums[i + 1]);
        }
#endif
        const Ring before = ring;
        ring.advance();
        if (term + SLICE < item.end) fetch(raw, ring, warp);
        await_products<0>();
        before.release();
#if IS_SPLIT
        pin(part);
        UNROLL for (int i = 0; i < SUMS; i++) sums[i] += part[i];
#endif
    }
#if IS_SPLIT
    UNROLL for (int i = 0; i < SUMS; i += 2) add_heads(heads[i / 2], sums[i], sums[i + 1]);
#endif
    pin(sums);
}
#endif

// `planes` holds the parts that the maps describe. The inputs themselves are read only for what has no parts.
extern "C" __global__ __launch_bounds__(128 * (CONSUMERS + 1), 1)
#if CLUSTER * JOIN > 1
__cluster_dims__(CLUSTER * JOIN, 1, 1)
#endif
void hopper(const float *a, const float *b, OF_C(stored) *c, const __grid_constant__ Problem problem,
            const __grid_constant__ Schedule schedule, const float alpha, const float beta EPILOGUE_PARAMETERS,
            const uint *planes, const __grid_constant__ Map a_map,
            const __grid_constant__ Map b_map, const __grid_constant__ Map c_map) {
    AWAIT_EARLIER_LAUNCH();
    extern __shared__ char memory[];
    if (IS_MENDED && schedule.header >= 0 && (planes[schedule.header] == 0) != IS_HALVED) return;
    if (threadIdx.x == 0) {
        prefetch_map(a_map);
        prefetch_map(b_map);
        if (C_MAPPED) prefetch_map(c_map);
    }
    Ring ring = Ring::open(memory, WARPS / BLOCKS * CLUSTER);

    // The shuffle tells the compiler that a warp's threads agree.
    const uint warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
    if (warp < 4) {
        if (SHIFTS_REGISTERS) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
        if (threadIdx.x == 0) produce(ring, problem, schedule, a_map, b_map);
        __syncwarp();
#if JOIN > 1
        sync_before_sending();
        sync_after_sending();
#endif
    } else {
        if (SHIFTS_REGISTERS) asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
#if EPILOGUE
        const bool adds_one_to_tanh = ADDS_ONE_TO_TANH;
        const auto column_at = [&](const uint n) { return place_n(n, n < problem.n); };
        const auto finished = [&](const float sum, const Item &item, const uint m, const Place column, const bool adds_one) {
            return hinted_epilogue(sum, place_batch(item.batch, true), place_m(m, m < problem.m), column, adds_one);
        };
#else
        const bool adds_one_to_tanh = false;
        const auto column_at = [](const uint n) { return n; };
        const auto finished = [](const float sum, const Item &, uint, uint, bool) { return sum; };
#endif
        const uint staging = ring.staging() + (warp - 4) * STAGING_BYTES;
        const Note *notes = (const Note *)(planes + schedule.header + VERDICT_WORDS);
        Outlet<decltype(finished), decltype(column_at)> outlet = {
            a, b, notes, c, problem, c_map, alpha, beta, finished, column_at, adds_one_to_tanh, staging};
        uint turn = 0;
        FOR_EACH_ITEM(index) {
            Item item = item_at(problem, schedule, index);
            if (HIDES_EPILOGUE && turn++ % 2 != warp / 4 - 1) {
                for (uint term = item.start; term < item.end; term += SLICE) ring.advance();
                continue;
            }
            if (HIDES_EPILOGUE && turn > 1) await_turn(warp - 4);
            Sums sums[BLOCKS];
            const bool is_last = index + gridDim.x / CLUSTER >= items_of(problem, schedule);
            sum_up(sums, ring, item, warp - 4, HIDES_EPILOGUE && !is_last);
#if JOIN > 1
            if (!join_splits(sums[0], ring.base, warp - 4)) break;
#endif
            item.m += 64 * block_of(warp - 4, 0) + 16 * (warp % 4);
            outlet.store(sums, item);
            if (JOIN > 1) break;
        }
        if (C_MAPPED) await_stores<0>();
    }
    // Another workgroup may still arrive at this one's barriers.
    if (CLUSTER > 1) sync_cluster();
}
