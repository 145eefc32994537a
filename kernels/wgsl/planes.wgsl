// What `pack_planes` and `cooperative` share: the inputs of a product as planes of f16 numbers.
//
// Parameters: TILE_M and TILE_N; PLANES (1, or 2 for a high and a low part); IS_SCALED (the inputs are not f16).
//
// Each input is a stack of blocks, one for each tile of rows and each slice of 32 terms, with zeros beyond the edges. A block
// has its planes one after the other, a plane two halves of 16 terms, and a half its rows. The columns of b count as its rows.
//
// A scaled row is multiplied by a power of two, which brings its largest element between 2^14 and 2^15. An element is then
// `high + low / 2^11`, unless it lies over 27 octaves below that. One such outlier in a row is left out, and its term is added
// in f32. With more, or a row that is not finite or lies over 48 octaves from 1, the ledger hands the product to another kernel.

const SLICE = 32;
const LOW_SCALE = 2048.0;
// The ledger's first word is that verdict. For each row follow the bits of its largest magnitude, and the position of its
// outlier, counted from 1.
const FIRST_NOTE = 4;

struct Schedule {
    tiles_m: u32,
    tiles_n: u32,
    slices: u32,
    // Where the blocks of b start, in units of 16 bytes.
    b_blocks: u32,
    // For `pack_planes`: its pass, the slices of a workgroup, and its workgroups for a, which those for b follow.
    phase: u32,
    span: u32,
    groups_of_a: u32,
    spare: u32,
}

struct Values {
    problem: Problem,
    schedule: Schedule,
    alpha: real,
    beta: real,
    $EPILOGUE_VALUES
}

fn note_of(is_b: bool, matrix: u32, row: u32) -> u32 {
    let rows = vec2(values.schedule.tiles_m * TILE_M, values.schedule.tiles_n * TILE_N);
    return FIRST_NOTE + 2 * (matrix * (rows.x + rows.y) + select(0, rows.x, is_b) + row);
}

// The start of the first block of a `tile` of rows, in units of 16 bytes.
fn blocks_of(is_b: bool, matrix: u32, tile: u32) -> u32 {
    let rows = select((matrix * values.schedule.tiles_m + tile) * TILE_M, (matrix * values.schedule.tiles_n + tile) * TILE_N, is_b);
    return select(0, values.schedule.b_blocks, is_b) + rows * values.schedule.slices * PLANES * SLICE / 8;
}

fn exponent_of(largest: u32) -> u32 {
    return clamp(largest >> 23, 127u - 48, 127u + 48);
}
