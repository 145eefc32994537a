// The order of the tiles in a product of planes, and what becomes of their sums.
//
// The trial product of the magnitudes gives, for each output, a lower bound on the sum of its terms' magnitudes over the
// norms of its row and column. The moduli must reach 2^57 over the least of those. Rounding the inputs then costs an output
// about a twentieth of a unit roundoff of those magnitudes, and at worst an eighth of the root of the number of terms.

#define NEEDED_REACH 0x1p57

struct Tile {
    uint plane, matrix, row, column;
};

INLINE uint tiles_of(const Panel &panel, const Ledger *ledger, const uint rows, const uint columns) {
    const uint planes = panel.is_trial ? PARTS : ledger->is_plain ? 0 : PARTS * ledger->count;
    return planes * panel.matrices * (panel.rows[0] / rows) * (panel.rows[1] / columns);
}

INLINE Tile tile_at(const Panel &panel, const uint index, const uint rows, const uint columns) {
    const uint down = panel.rows[0] / rows, across = panel.rows[1] / columns, in_bands = panel.band * across;
    const uint tile = index % (down * across), layer = index / (down * across);
    const uint first = tile / in_bands * panel.band, in_band = tile % in_bands, height = min(down - first, panel.band);
    return {layer / panel.matrices, layer % panel.matrices, (first + in_band % height) * rows, in_band / height * columns};
}

// A warp has the sums of 16 rows by 2 * COUNT columns from those of `tile` on. Of each 8 columns, a lane has two in each of two rows.
template <int COUNT> INLINE void judge(const int (&sums)[COUNT], const Tile &tile, const Panel &panel, Ledger *ledger) {
    const Note *rows = ledger->notes + note_of(panel, 0, tile.matrix, tile.row + threadIdx.x % 32 / 4);
    const Note *columns = ledger->notes + note_of(panel, 1, tile.matrix, tile.column + threadIdx.x % 4 * 2);
    const float of_rows[2] = {rows[0].share, rows[8].share};
    float least = 1, lowest_share = fminf(of_rows[0], of_rows[1]);
    UNROLL for (int i = 0; i < COUNT / 2; i++) {
        const float share = columns[i / 2 * 8 + i % 2].share;
        lowest_share = fminf(lowest_share, share);
        // A row of zeros gives NaN, which does not count.
        UNROLL for (int nth = 0; nth < 2; nth++) least = fminf(least, __int2float_rz(sums[i / 2 * 4 + 2 * nth + i % 2]) * of_rows[nth] * share);
    }
    uint count = FEWEST;
    while (count <= panel.most && (lowest_share < 0 || BASES[count - FEWEST].reach * least < NEEDED_REACH)) count++;
    count = __reduce_max_sync(~0u, count);
    if (threadIdx.x % 32 > 0 || count == FEWEST) return;
    if (count > panel.most) ledger->is_plain = true;
    else atomicMax(&ledger->count, count);
}

template <int COUNT> INLINE void finish(const int (&sums)[COUNT], const Tile &tile, const Panel &panel, Ledger *ledger, char *workspace) {
    if (panel.is_trial) return judge(sums, tile, panel, ledger);
    const Modulus modulus = MODULI[tile.plane / PARTS];
    uint4 *to = (uint4 *)(workspace + residues_of(panel, tile.plane, tile.matrix, tile.row, tile.column)) + threadIdx.x % 32;
    UNROLL for (int first = 0; first < COUNT; first += 16, to += 32) {
        uint own[16];
        // The start makes up for both flipped bits, which leave a sum and its residue unsigned.
        UNROLL for (int i = 0; i < 16; i++) own[i] = reduced(weighted(sums[first + i] ^ 0x80000000, modulus.bytes[0][0], modulus.start_of_sum), modulus);
        const auto word = [&](const int nth) { return low_bytes(own + 4 * nth) ^ 0x80808080; };
        *to = make_uint4(word(0), word(1), word(2), word(3));
    }
}
