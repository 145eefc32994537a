// Multiplies the planes of residues.cuh on the tensor cores of Hopper.
//
// Parameters: those of hopper.cuh for bytes, with a TILE_N of 256 and a CLUSTER of 2; STAGES.
//
// Clusters stay resident and take tiles of 256 by 256 in turn, 128 rows for each workgroup. One thread feeds a ring of
// stages with its block of a, and gives one of the two blocks of b to both workgroups. Two warpgroups multiply.

#define WARPS 8

typedef Stages<BLOCK_BYTES, 3 * BLOCK_BYTES, 0> Ring;

#define LOAD_BLOCK "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"

extern "C" __global__ __launch_bounds__(384, 1) __cluster_dims__(CLUSTER, 1, 1)
void residues_hopper(Ledger *ledger, char *workspace, const __grid_constant__ Panel panel) {
    AWAIT_EARLIER_LAUNCH();
    extern __shared__ char memory[];
    const uint tiles = tiles_of(panel, ledger, CLUSTER * SIDE, TILE_N), slices = slices_of(panel), member = blockIdx.x % CLUSTER;
    Ring ring = Ring::open(memory, WARPS * CLUSTER);
    // The shuffle tells the compiler that a warp's threads agree.
    const uint warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
    if (warp < 4) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
        for (uint index = blockIdx.x / CLUSTER; threadIdx.x == 0 && index < tiles; index += gridDim.x / CLUSTER) {
            const Tile tile = tile_at(panel, index, CLUSTER * SIDE, TILE_N);
            const char *a = workspace + blocks_of(panel, 0, tile.plane, tile.matrix, tile.row + member * SIDE);
            const char *b = workspace + blocks_of(panel, 1, tile.plane, tile.matrix, tile.column + member * SIDE);
            for (uint slice = 0; slice < slices; slice++, a += BLOCK_BYTES, b += BLOCK_BYTES, ring.advance()) {
                barrier_wait(ring.empty(), ring.parity ^ 1);
                barrier_expect(ring.full(), 3 * BLOCK_BYTES);
                asm volatile(LOAD_BLOCK " [%0], [%1], %2, [%3];" ::"r"(ring.a()), "l"(a), "n"(BLOCK_BYTES), "r"(ring.full()) : "memory");
                asm volatile(LOAD_BLOCK ".multicast::cluster [%0], [%1], %2, [%3], %4;"
                             ::"r"(ring.b() + member * BLOCK_BYTES), "l"(b), "n"(BLOCK_BYTES), "r"(ring.full()), "h"((unsigned short)3) : "memory");
            }
        }
        __syncwarp();
    } else {
        asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
        for (uint index = blockIdx.x / CLUSTER; index < tiles; index += gridDim.x / CLUSTER) {
            Sums sums;
            // One slice's products run while the next one's are issued, so a stage is released a turn late.
            Ring before = ring;
            for (uint slice = 0; slice < slices; slice++, ring.advance()) {
                barrier_wait(ring.full(), ring.parity);
                products_begin();
                UNROLL for (int step = 0; step < 4; step++) {
                    multiply(sums, descriptor(ring.a() + (warp / 4 - 1) * 64 * SIDE) + 2 * step, descriptor(ring.b()) + 2 * step, step > 0 || slice > 0);
                }
                products_commit();
                await_products<1>();
                if (slice > 0) before.release();
                before = ring;
            }
            await_products<0>();
            pin(sums);
            before.release();
            Tile tile = tile_at(panel, index, CLUSTER * SIDE, TILE_N);
            tile.row += member * SIDE + 16 * (warp - 4);
            finish(sums, tile, panel, ledger, workspace);
        }
    }
    // The other workgroup may still arrive at this one's barriers.
    sync_cluster();
}
