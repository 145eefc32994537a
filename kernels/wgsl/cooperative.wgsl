// c[batch, m, n] = alpha * (the sum over k of a[batch, m, k] * b[batch, k, n]) + beta * c, on cooperative matrices of f16 with
// sums in f32. It reads the planes of planes.wgsl, and the inputs themselves only for outliers. c has any layout.
//
// Parameters: SIDE (of a matrix: 8 or 16); BLOCKS_M and BLOCKS_N (the matrices of a subgroup, the second even); STEPS (those in
// a slice); THREADS (for four of the largest subgroups); A_LOADS and B_LOADS (a thread's items of a slice).
//
// Four subgroups have a quarter of the tile each. Where subgroups turn out smaller, the further ones only help to copy.
// A slice waits in registers while the one before is multiplied from local memory.

enable f16;
enable wgpu_cooperative_matrix;

// A row of a slice in local memory is padded, which sends the rows of a matrix to different banks.
const PITCH = SLICE + 8;
const B_LINE = PLANES * TILE_M;
const LINES = PLANES * (TILE_M + TILE_N);
// Sums leave in turns, of two matrices from each subgroup.
const TURN = 2 * SIDE * SIDE;
const BAND = 8;

#if SIDE == 16
alias Left = coop_mat16x16<f16, A>;
alias Right = coop_mat16x16<f16, B>;
alias Sums = coop_mat16x16<f32, C>;
// Vulkan loads a matrix from memory of any type. So the copies are wide, and the sums pass through the same memory.
const ITEM = 8;
const HALVES = 8;
@group(0) @binding(60) var<storage, read> planes: array<vec4<f32>>;
var<workgroup> stage: array<vec4<f32>, LINES * PITCH / 8>;

fn stash(half: u32, item: vec4<f32>) { stage[half / 8] = item; }
fn give(sums: Sums, first: u32) { coopStoreT(sums, &stage[first / 4], 2u * SIDE / 4); }
fn take(first: u32) -> real4 { return stage[first / 4]; }
#else
alias Left = coop_mat8x8<f16, A>;
alias Right = coop_mat8x8<f16, B>;
alias Sums = coop_mat8x8<f32, C>;
// Metal, whose side this is, needs memory of the matrix's own type.
const ITEM = 4;
const HALVES = 1;
@group(0) @binding(60) var<storage, read> planes: array<vec4<f16>>;
var<workgroup> stage: array<f16, LINES * PITCH>;
var<workgroup> leaving: array<f32, 4 * TURN>;

fn stash(half: u32, item: vec4<f16>) {
    #for i below 4
    stage[half + $i] = item[$i];
    #end
}
fn give(sums: Sums, first: u32) { coopStoreT(sums, &leaving[first], 2u * SIDE); }
fn take(first: u32) -> real4 { return real4(leaving[first], leaving[first + 1], leaving[first + 2], leaving[first + 3]); }
#end
@group(0) @binding(61) var<storage, read> ledger: array<u32>;

const ITEMS = SLICE / ITEM;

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

    var A_cursor = blocks_of(false, matrix, tile_m) * (8 / ITEM) + thread;
    var B_cursor = blocks_of(true, matrix, tile_n) * (8 / ITEM) + thread;
    let A_target = thread / ITEMS * PITCH + thread % ITEMS * ITEM;
    let B_target = A_target + B_LINE * PITCH;
    let A_source = subgroup % 2 * (TILE_M / 2 * PITCH / HALVES);
    let B_source = (B_LINE + subgroup / 2 * (TILE_N / 2)) * (PITCH / HALVES);
    #for X in A B
    #for i below $X_LOADS
    var $X_item$i = planes[$X_cursor + $i * THREADS];
    #end
    #end
    #for i below BLOCKS_M
    #for j below BLOCKS_N
    var sums$i_$j = Sums();
    #end
    #end

    for (var slice = 1u; slice <= schedule.slices; slice++) {
        #for X in A B
        #for i below $X_LOADS
        stash($X_target + $i * THREADS / ITEMS * PITCH, $X_item$i);
        #end
        #end
        workgroupBarrier();
        if slice < schedule.slices {
            #for X in A B
            $X_cursor += $X_LOADS * THREADS;
            #for i below $X_LOADS
            $X_item$i = planes[$X_cursor + $i * THREADS];
            #end
            #end
        }
        if subgroup < 4 {
            #for plane below PLANES
            #for k below STEPS
            #for i below BLOCKS_M
            let a$plane_$k_$i = coopLoadT<Left>(&stage[A_source + (($plane * TILE_M + $i * SIDE) * PITCH + $k * SIDE) / HALVES], u32(PITCH / HALVES));
            #end
            #for j below BLOCKS_N
            let b$plane_$k_$j = coopLoad<Right>(&stage[B_source + (($plane * TILE_N + $j * SIDE) * PITCH + $k * SIDE) / HALVES], u32(PITCH / HALVES));
            #end
            #if PLANES == 1
            #for i below BLOCKS_M
            #for j below BLOCKS_N
            sums$i_$j = coopMultiplyAdd(a0_$k_$i, b0_$k_$j, sums$i_$j);
            #end
            #end
            #end
            #end
            #end
            #if PLANES == 2
            // Matrix units truncate their sums. So each slice starts from zero with the small products, and is added outside.
            #for i below BLOCKS_M
            #for j below BLOCKS_N
            var part$i_$j = Sums();
            #for k below STEPS
            part$i_$j = coopMultiplyAdd(a1_$k_$i, b0_$k_$j, coopMultiplyAdd(a0_$k_$i, b1_$k_$j, part$i_$j));
            #end
            part$i_$j = part$i_$j * f32(1 / LOW_SCALE);
            #for k below STEPS
            part$i_$j = coopMultiplyAdd(a0_$k_$i, b0_$k_$j, part$i_$j);
            #end
            sums$i_$j = sums$i_$j + part$i_$j;
            #end
            #end
            #end
        }
        workgroupBarrier();
    }

    // A loop, so that the code for a store exists once.
    for (var turn = 0u; turn < BLOCKS_M * BLOCKS_N / 2; turn++) {
        #for i below BLOCKS_M
        #for j below BLOCKS_N
        if subgroup < 4 && turn == ($i * BLOCKS_N + $j) / 2 {
            give(sums$i_$j, subgroup * TURN + $j % 2 * SIDE);
        }
        #end
        #end
        workgroupBarrier();
        for (var first = 4 * thread; first < 4 * TURN; first += 4 * THREADS) {
            let m = tile_m * TILE_M + first / TURN % 2 * (TILE_M / 2) + turn / (BLOCKS_N / 2) * SIDE + first % TURN / (2 * SIDE);
            let n = tile_n * TILE_N + first / TURN / 2 * (TILE_N / 2) + turn % (BLOCKS_N / 2) * (2 * SIDE) + first % (2 * SIDE);
            finish(take(first), matrix, m, n);
        }
        workgroupBarrier();
    }
}
