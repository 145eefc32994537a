// Multiplies the planes of residues.cuh on the tensor cores of Ampere and later.
//
// Parameters: STAGES (pairs of blocks in shared memory).
//
// A workgroup has one tile of 128 by 128, and each of its eight warps 32 rows by 64 columns. The grid is for the most moduli,
// and workgroups beyond those that the data needs end at once.

#define THREADS 256

// Four matrices of 8 rows by 16 bytes. Each lane gives one row.
INLINE void read_four(uint (&to)[4], const char *block, const uint row, const uint piece) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(block) + row * SIDE + (piece ^ row % 8) * 16) : "memory");
}

INLINE void multiply(int *sums, const uint (&a)[4], const uint *b) {
    asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

KERNEL(THREADS, 2) residues_mma(Ledger *ledger, char *workspace, const __grid_constant__ Panel panel) {
    AWAIT_EARLIER_LAUNCH();
    extern __shared__ __align__(128) char stages[];
    if (blockIdx.x >= tiles_of(panel, ledger, SIDE, SIDE)) return;
    Tile tile = tile_at(panel, blockIdx.x, SIDE, SIDE);
    const uint lane = threadIdx.x % 32, warp = threadIdx.x / 32, slices = slices_of(panel);
    const char *inputs[2] = {workspace + blocks_of(panel, 0, tile.plane, tile.matrix, tile.row),
                             workspace + blocks_of(panel, 1, tile.plane, tile.matrix, tile.column)};
    const auto copy = [&](const uint slice) {
        UNROLL for (int i = 0; slice < slices && i < 2 * BLOCK_BYTES; i += 16 * THREADS) {
            const char *from = inputs[i / BLOCK_BYTES] + (int64)slice * BLOCK_BYTES + i % BLOCK_BYTES;
            copy_async<16>(stages + slice % STAGES * 2 * BLOCK_BYTES + i + 16 * threadIdx.x, from + 16 * threadIdx.x, true);
        }
        close_copies();
    };
    UNROLL for (int slice = 0; slice < STAGES - 1; slice++) copy(slice);

    const uint first_row = warp % 4 * 32, first_column = warp / 4 * 64;
    int sums[2][32] = {};
#pragma unroll 1
    for (uint slice = 0; slice < slices; slice++) {
        await_copies<STAGES - 2>();
        BARRIER();
        copy(slice + STAGES - 1);
        const char *a = stages + slice % STAGES * 2 * BLOCK_BYTES, *b = a + BLOCK_BYTES;
        UNROLL for (int piece = 0; piece < 8; piece += 2) {
            uint rows[2][4], columns[4];
            UNROLL for (int i = 0; i < 2; i++) read_four(rows[i], a, first_row + 16 * i + lane % 16, piece + lane / 16);
            UNROLL for (int j = 0; j < 4; j++) {
                read_four(columns, b, first_column + 16 * j + lane / 16 * 8 + lane % 8, piece + lane / 8 % 2);
                UNROLL for (int i = 0; i < 4; i++) multiply(sums[i / 2] + 8 * j + i % 2 * 4, rows[i / 2], columns + i % 2 * 2);
            }
        }
    }
    tile.row += first_row, tile.column += first_column;
    UNROLL for (int i = 0; i < 2; i++, tile.row += 16) finish(sums[i], tile, panel, ledger, workspace);
}
