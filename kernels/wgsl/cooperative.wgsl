// c[batch, m, n] = alpha * (the sum over k of a[batch, m, k] * b[batch, k, n]) + beta * c, on cooperative matrices of f16 with
// sums in f32. It reads the planes of planes.wgsl, and the inputs themselves only for outliers. c has any layout.
//
// Parameters: SIDE (of a matrix: 8 or 16); BLOCKS_M and BLOCKS_N (the matrices of a subgroup, the second even); STEPS (those in
// half a slice); THREADS (for four of the largest subgroups).
//
// Four subgroups have a quarter of the tile each. Where subgroups turn out smaller, the further ones only help to store.
// Matrices come straight from the planes, through the first cache: with no barrier that is nearly twice as fast as local memory.

enable f16;
enable wgpu_cooperative_matrix;

const HALF = SLICE / 2;
// Sums leave in turns, of two matrices from each subgroup.
const TURN = 2 * SIDE * SIDE;
const BAND = 8;

#if SIDE == 16
alias Left = coop_mat16x16<f16, A>;
alias Right = coop_mat16x16<f16, B>;
alias Sums = coop_mat16x16<f32, C>;
#else
alias Left = coop_mat8x8<f16, A>;
alias Right = coop_mat8x8<f16, B>;
alias Sums = coop_mat8x8<f32, C>;
#end
var<workgroup> leaving: array<f32, 4 * TURN>;
@group(0) @binding(60) var<storage, read> planes: array<f16>;
@group(0) @binding(61) var<storage, read> ledger: array<u32>;

// Where a matrix starts in a block: in the `half` that counts through all planes, at a `step` of that, and the `nth` along the rows.
fn A_start(half: u32, step: u32, nth: u32) -> u32 {
    return (half * TILE_M + nth * SIDE) * HALF + step * SIDE;
}

fn B_start(half: u32, step: u32, nth: u32) -> u32 {
    return (half * TILE_N + nth * SIDE) * HALF + step * SIDE;
}

// Undoes the scales of a sum's row and column, and adds the terms of their outliers.
fn unscaled(sum: f32, matrix: u32, m: u32, n: u32, at: vec3<i32>) -> f32 {
    let notes = vec2(note_of(false, matrix, m), note_of(true, matrix, n));
    let scales = bitcast<vec2<f32>>((vec2(exponent_of(ledger[notes.x]), exponent_of(ledger[notes.y])) - 14) << vec2(23u));
    let outliers = vec2(ledger[notes.x + 1], ledger[notes.y + 1]);
    var value = sum * (scales.x * scales.y);
    #for i below 2
    if outliers[$i] != 0 && ($i == 0 || outliers.x != outliers.y) {
        let term = at + locate_K(outliers[$i] - 1);
        value = fma(A_load(term.x), B_load(term.y), value);
    }
    #end
    return value;
}

fn put(index: i32, value: C_item) {
    if values.beta != 0 {
        C_store(index, values.alpha * value + values.beta * C_load(index));
    } else {
        C_store(index, values.alpha * value);
    }
}

// Stores the sums of four columns from `n` on.
fn finish(sums: real4, matrix: u32, m: u32, n: u32) {
    if m >= values.problem.m || n >= values.problem.n {
        return;
    }
    let row = origins() + locate_BATCH(matrix) + locate_M(m);
    var four = sums;
    #for i below 4
    if n + $i < values.problem.n {
        let at = row + locate_N(n + $i);
        #if IS_SCALED
        four[$i] = unscaled(four[$i], matrix, m, n + $i, at);
        #end
        #if EPILOGUE
        four[$i] = epilogue(four[$i], place_batch(matrix, true), place_m(m, true), place_n(n + $i, true));
        #end
        #if C_VECTOR == 0
        put(at.z, four[$i]);
        #end
    }
    #end
    #if C_VECTOR
    put((row + locate_N(n)).z >> 2, four);
    #end
}

// naga takes any branch on a variable for one that divides a subgroup, which none of these does.
@diagnostic(off, derivative_uniformity)
@compute @workgroup_size(THREADS)
fn cooperative(at: Invocation, @builtin(subgroup_id) subgroup: u32) {
    let group = workgroup_of(at);
    if group >= values.problem.end_workgroup || (IS_SCALED == 1 && ledger[0] != 0) {
        return;
    }
    let thread = at.thread;
    let schedule = values.schedule;
    let tiles = schedule.tiles_m * schedule.tiles_n;
    let matrix = group / tiles;
    let band = group % tiles / (BAND * schedule.tiles_n);
    let in_band = group % tiles % (BAND * schedule.tiles_n);
    let band_height = min(schedule.tiles_m - band * BAND, BAND);
    let tile_m = band * BAND + in_band % band_height;
    let tile_n = in_band / band_height;

    var a_cursor = blocks_of(false, matrix, tile_m) * 8 + subgroup % 2 * (TILE_M / 2 * HALF);
    var b_cursor = blocks_of(true, matrix, tile_n) * 8 + subgroup / 2 % 2 * (TILE_N / 2 * HALF);
    #for i below BLOCKS_M
    #for j below BLOCKS_N
    var sums$i_$j = Sums();
    #end
    #end

    #if PLANES == 1
    let slices = select(0, schedule.slices, subgroup < 4);
    // Each half of a slice is loaded while the one before is multiplied.
    #for k below STEPS
    #for i below BLOCKS_M
    var a0_$k_$i = coopLoadT<Left>(&planes[a_cursor + A_start(0, $k, $i)], u32(HALF));
    var a1_$k_$i: Left;
    #end
    #for j below BLOCKS_N
    var b0_$k_$j = coopLoad<Right>(&planes[b_cursor + B_start(0, $k, $j)], u32(HALF));
    var b1_$k_$j: Right;
    #end
    #end
    for (var slice = 1u; slice <= slices; slice++) {
        #for next in 1 0
        #if $next == 0
        a_cursor += select(0u, TILE_M * SLICE, slice < slices);
        b_cursor += select(0u, TILE_N * SLICE, slice < slices);
        #end
        #for k below STEPS
        #for i below BLOCKS_M
        a$next_$k_$i = coopLoadT<Left>(&planes[a_cursor + A_start($next, $k, $i)], u32(HALF));
        #end
        #for j below BLOCKS_N
        b$next_$k_$j = coopLoad<Right>(&planes[b_cursor + B_start($next, $k, $j)], u32(HALF));
        #end
        #for i below BLOCKS_M
        #for j below BLOCKS_N
        #if $next == 1
        sums$i_$j = coopMultiplyAdd(a0_$k_$i, b0_$k_$j, sums$i_$j);
        #else
        sums$i_$j = coopMultiplyAdd(a1_$k_$i, b1_$k_$j, sums$i_$j);
        #end
        #end
        #end
        #end
        #end
    }
    #else
    for (var slice = 1u; slice <= schedule.slices; slice++) {
        if subgroup < 4 {
            #for plane below 2
            #for half below 2
            #for k below STEPS
            #for i below BLOCKS_M
            let a$plane_$half_$k_$i = coopLoadT<Left>(&planes[a_cursor + A_start(2 * $plane + $half, $k, $i)], u32(HALF));
            #end
            #for j below BLOCKS_N
            let b$plane_$half_$k_$j = coopLoad<Right>(&planes[b_cursor + B_start(2 * $plane + $half, $k, $j)], u32(HALF));
            #end
            #end
            #end
            #end
            // Matrix units truncate their sums. So each slice starts from zero with the small products, and is added outside.
            #for i below BLOCKS_M
            #for j below BLOCKS_N
            var part$i_$j = Sums();
            #for half below 2
            #for k below STEPS
            part$i_$j = coopMultiplyAdd(a1_$half_$k_$i, b0_$half_$k_$j, coopMultiplyAdd(a0_$half_$k_$i, b1_$half_$k_$j, part$i_$j));
            #end
            #end
            part$i_$j = part$i_$j * f32(1 / LOW_SCALE);
            #for half below 2
            #for k below STEPS
            part$i_$j = coopMultiplyAdd(a0_$half_$k_$i, b0_$half_$k_$j, part$i_$j);
            #end
            #end
            sums$i_$j = sums$i_$j + part$i_$j;
            #end
            #end
        }
        a_cursor += 2 * TILE_M * SLICE;
        b_cursor += 2 * TILE_N * SLICE;
    }
    #end

    // A loop, so that the code for a store exists once.
    for (var turn = 0u; turn < BLOCKS_M * BLOCKS_N / 2; turn++) {
        #for i below BLOCKS_M
        #for j below BLOCKS_N
        if subgroup < 4 && turn == ($i * BLOCKS_N + $j) / 2 {
            coopStoreT(sums$i_$j, &leaving[subgroup * TURN + $j % 2 * SIDE], 2u * SIDE);
        }
        #end
        #end
        workgroupBarrier();
        for (var first = 4 * thread; first < 4 * TURN; first += 4 * THREADS) {
            let m = tile_m * TILE_M + first / TURN % 2 * (TILE_M / 2) + turn / (BLOCKS_N / 2) * SIDE + first % TURN / (2 * SIDE);
            let n = tile_n * TILE_N + first / TURN / 2 * (TILE_N / 2) + turn % (BLOCKS_N / 2) * (2 * SIDE) + first % (2 * SIDE);
            finish(real4(leaving[first], leaving[first + 1], leaving[first + 2], leaving[first + 3]), matrix, m, n);
        }
        workgroupBarrier();
    }
}
