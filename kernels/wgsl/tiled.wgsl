// c[batch, m, n] = alpha * (the sum over k of a[batch, m, k] * b[batch, k, n]) + beta * c, where
// each of batch, m, n and k is a group of strided axes.
//
// The parameters, the schedule and the mapping to threads are those of portable/tiled.c. Local
// memory is only ever written a whole quad at a time, since WGSL makes a store to one component of a
// vector a race with stores to the others. So there are no vector loads along k.

const LANES_M = TILE_M / THREAD_M;
const LANES_N = TILE_N / THREAD_N;
const A_QUADS = TILE_M / 4;
const B_QUADS = TILE_N / 4;
const A_PITCH = A_QUADS + 1;
const B_PITCH = B_QUADS + 1;
const A_SLICE = 0;
const B_SLICE = TILE_K * A_PITCH;
const STAGE = TILE_K * (A_PITCH + B_PITCH);
const BAND = 8;
const K_CHUNK = 4 * TILE_K;
const K_RING = select(1, 2 * K_CHUNK, K_RANK > 1);
const OUTSIDE = -1;

// The offsets of an operand that is bound as quads are kept in quads.
const TO_ITEMS = 2 * vec3<u32>(A_VECTOR, B_VECTOR, C_VECTOR);

struct Schedule {
    A_along_k: u32,
    B_along_k: u32,
    spread_m: u32,
    spread_n: u32,
    tiles_m: u32,
    tiles_n: u32,
    k_per_split: u32,
    split_stride: i32,
}

struct Values {
    problem: Problem,
    schedule: Schedule,
    alpha: real,
    beta: real,
    $EPILOGUE_VALUES
}

var<workgroup> stages: array<real4, 2 * STAGE>;
var<workgroup> A_table: array<i32, TILE_M>;
var<workgroup> B_table: array<i32, TILE_N>;
var<workgroup> c_rows: array<i32, TILE_M>;
var<workgroup> c_cols: array<i32, TILE_N>;
var<workgroup> terms: array<vec2<i32>, K_RING>;

const A_PART = 0;
const B_PART = 1;

#for X in A B
// The thread's first quad and term in a slice, its cursors, and the quads on their way.
var<private> $X_quad: u32;
var<private> $X_k: u32;
var<private> $X_target: u32;
var<private> $X_stride: i32;
var<private> $X_cursors: array<vec4<i32>, $X_ROW_PASSES>;
var<private> $X_staged: array<real4, $X_ROW_PASSES * $X_K_PASSES>;

// Whether this thread has a quad in `nth` pass. Where the lanes cover the slice evenly, it is constant.
fn $X_takes_part(thread: u32, nth: u32) -> bool {
    const LANES = $X_ROW_LANES * $X_K_LANES;
    return (LANES == THREADS || thread < LANES)
        && ((nth + 1) * $X_ROW_LANES <= $X_QUADS || $X_quad + nth * $X_ROW_LANES < $X_QUADS);
}

// Points a cursor at each of the thread's rows, in the slice that starts at the term `first`.
fn $X_aim(thread: u32, first: u32) {
    let along_k = values.schedule.$X_along_k != 0;
    $X_quad = select(thread % $X_ROW_LANES, thread / $X_K_LANES, along_k);
    $X_k = select(thread / $X_ROW_LANES, thread % $X_K_LANES, along_k);
    $X_target = $X_SLICE + $X_k * $X_PITCH + $X_quad;
    $X_stride = select(0, values.problem.axes[K_FIRST][1 + $X_PART], K_RANK == 1) >> TO_ITEMS[$X_PART];
    #for nth below $X_ROW_PASSES
    if $X_takes_part(thread, $nth) {
        let row = 4 * ($X_quad + $nth * $X_ROW_LANES);
        let rows = vec4($X_table[row], $X_table[row + 1], $X_table[row + 2], $X_table[row + 3]);
        $X_cursors[$nth] = rows + i32(first + $X_k) * $X_stride;
    }
    #end
}

// Loads the thread's part of a slice of which `count` terms exist, then moves the cursors `onward`
// terms. Where k has several axes the cursors stand still, and its offsets come from the table.
fn $X_fetch(thread: u32, turn: u32, count: u32, onward: i32) {
    #for step below $X_K_PASSES
    #for nth below $X_ROW_PASSES
    {
        let k = $X_k + $step * $X_K_LANES;
        var quad = real4(0);
        if $X_takes_part(thread, $nth) && (count == TILE_K || k < count) {
            var row = $X_cursors[$nth] + $step * $X_K_LANES * $X_stride;
            if K_RANK > 1 {
                row += terms[turn % K_RING + k][$X_PART];
            }
            #if $X_VECTOR
            quad = $X_load(row.x);
            #else
            quad = real4($X_load(row.x), $X_load(row.y), $X_load(row.z), $X_load(row.w));
            #end
        }
        $X_staged[$step * $X_ROW_PASSES + $nth] = quad;
    }
    #end
    #end
    #for nth below $X_ROW_PASSES
    $X_cursors[$nth] += onward * $X_stride;
    #end
}

fn $X_stash(thread: u32) {
    #for step below $X_K_PASSES
    #for nth below $X_ROW_PASSES
    if $X_takes_part(thread, $nth) {
        stages[$X_target + $step * $X_K_LANES * $X_PITCH + $nth * $X_ROW_LANES] = $X_staged[$step * $X_ROW_PASSES + $nth];
    }
    #end
    #end
}
#end

// The index, within its group, of the row or column at `position` in a tile of `size`.
fn tile_index(tile: u32, size: u32, position: u32, spread: u32) -> u32 {
    return tile * size + select(position, position / 4 + position % 4 * (size / 4), spread != 0);
}

// The row that stands in for `index`: itself, or one of the last quad or the last row.
fn clamped(index: u32, count: u32, vector: u32) -> u32 {
    return select(count - 1 - 3 * vector, index, index < count);
}

// Tabulates the chunk of terms that starts `chunk` terms into the order of loading.
fn gather(thread: u32, chunk: u32, start: u32, last_slice: u32, end: u32) {
    for (var nth = chunk + thread; nth < chunk + K_CHUNK; nth += THREADS) {
        let term = select(start + nth - TILE_K, last_slice + nth, nth < TILE_K);
        terms[nth % K_RING] = (locate_K(min(term, end - 1)) >> TO_ITEMS).xy;
    }
}

fn put(row: i32, col: i32, value: C_item) {
    if row == OUTSIDE || col == OUTSIDE {
        return;
    }
    if values.beta != 0 {
        C_store(row + col, value + values.beta * C_load(row + col));
    } else {
        C_store(row + col, value);
    }
}

@compute @workgroup_size(THREADS)
fn tiled(at: Invocation) {
    let group = workgroup_of(at);
    if group >= values.problem.end_workgroup {
        return;
    }
    let thread = at.thread;
    let schedule = values.schedule;

    let tiles = schedule.tiles_m * schedule.tiles_n;
    let layer = group / tiles;
    let band = group % tiles / (BAND * schedule.tiles_n);
    let in_band = group % tiles % (BAND * schedule.tiles_n);
    let band_height = min(schedule.tiles_m - band * BAND, BAND);
    let tile_m = band * BAND + in_band % band_height;
    let tile_n = in_band / band_height;
    let split = layer / values.problem.batch;
    var matrix = origins() + locate_BATCH(layer % values.problem.batch);
    matrix.z += i32(split) * schedule.split_stride;

    let start = split * schedule.k_per_split;
    let end = min(start + schedule.k_per_split, values.problem.k);
    let last_slice = start + (end - 1 - start) / TILE_K * TILE_K;
    let depth = last_slice - start + TILE_K;

    for (var position = thread; position < TILE_M + TILE_N; position += THREADS) {
        if position < TILE_M {
            let m = tile_index(tile_m, TILE_M, position, schedule.spread_m);
            let offsets = (matrix + locate_M(clamped(m, values.problem.m, A_VECTOR))) >> TO_ITEMS;
            A_table[position] = offsets.x;
            c_rows[position] = select(OUTSIDE, offsets.z, m < values.problem.m);
        } else {
            let n = tile_index(tile_n, TILE_N, position - TILE_M, schedule.spread_n);
            let offsets = (vec3(0, matrix.y, 0) + locate_N(clamped(n, values.problem.n, B_VECTOR))) >> TO_ITEMS;
            B_table[position - TILE_M] = offsets.y;
            c_cols[position - TILE_M] = select(OUTSIDE, offsets.z, n < values.problem.n);
        }
    }
    if K_RANK > 1 {
        gather(thread, 0, start, last_slice, end);
    }
    workgroupBarrier();

    #for X in A B
    $X_aim(thread, last_slice);
    $X_fetch(thread, 0, end - last_slice, i32(start - last_slice));
    #end
    #for X in A B
    $X_stash(thread);
    if TILE_K < depth {
        $X_fetch(thread, TILE_K, TILE_K, TILE_K);
    }
    #end
    workgroupBarrier();

    let lane_m = thread / (2 * WARP_N) % (LANES_M / 2) * 2 + thread % 2;
    let lane_n = thread / (LANES_M * WARP_N) * WARP_N + thread / 2 % WARP_N;
    var sums: array<array<real4, THREAD_N / 4>, THREAD_M>;
    var a_source = A_SLICE + lane_m;
    var b_source = B_SLICE + lane_n;
    #for i below THREAD_QUADS_M
    var a_quad$i = stages[a_source + $i * LANES_M];
    #end
    #for j below THREAD_QUADS_N
    var b_quad$j = stages[b_source + $j * LANES_N];
    #end

    // `turn` counts terms in the order of loading, and runs two slices ahead of the products.
    var flip = u32(STAGE);
    for (var turn = u32(2 * TILE_K); turn < depth + 2 * TILE_K; turn += TILE_K) {
        #for k below TILE_K
        {
            // The barrier comes one term early, so that the last products hide the first reads.
            #if $k == LAST_K
            A_target += flip;
            B_target += flip;
            a_source += flip;
            b_source += flip;
            flip = 0 - flip;
            A_stash(thread);
            B_stash(thread);
            if turn < depth {
                A_fetch(thread, turn, TILE_K, TILE_K);
                B_fetch(thread, turn, TILE_K, TILE_K);
                if K_RANK > 1 && (turn + TILE_K) % K_CHUNK == 0 {
                    gather(thread, turn + TILE_K, start, last_slice, end);
                }
            }
            workgroupBarrier();
            #end
            const NEXT = ($k + 1) % TILE_K;
            #for i below THREAD_QUADS_M
            let rows$i = a_quad$i;
            a_quad$i = stages[a_source + (NEXT * A_PITCH + $i * LANES_M)];
            #end
            #for j below THREAD_QUADS_N
            let cols$j = b_quad$j;
            b_quad$j = stages[b_source + (NEXT * B_PITCH + $j * LANES_N)];
            #end
            #for i below THREAD_QUADS_M
            #for r below 4
            #for j below THREAD_QUADS_N
            sums[4 * $i + $r][$j] = fma(real4(rows$i[$r]), cols$j, sums[4 * $i + $r][$j]);
            #end
            #end
            #end
        }
        #end
    }

    #if EPILOGUE
    // The rows take turns in the first row's registers, so that the code exists once for each column.
    let layer_place = place_batch(layer % values.problem.batch, true);
    for (var i = 0u; i < THREAD_M; i++) {
        let m = tile_index(tile_m, TILE_M, 4 * (lane_m + i / 4 * LANES_M) + i % 4, schedule.spread_m);
        let row = place_m(m, m < values.problem.m);
        #for j below THREAD_QUADS_N
        var four$j = sums[0][$j];
        #for e below 4
        let n$j_$e = tile_index(tile_n, TILE_N, 4 * (lane_n + $j * LANES_N) + $e, schedule.spread_n);
        four$j[$e] = epilogue(four$j[$e], layer_place, row, place_n(n$j_$e, n$j_$e < values.problem.n));
        #end
        #for next below THREAD_M
        sums[$next][$j] = select(sums[($next + 1) % THREAD_M][$j], four$j, $next + 1 == THREAD_M);
        #end
        #end
    }
    #end

    #for j below THREAD_QUADS_N
    let col$j = 4 * (lane_n + $j * LANES_N);
    let cols$j = vec4(c_cols[col$j], c_cols[col$j + 1], c_cols[col$j + 2], c_cols[col$j + 3]);
    #end
    #for i below THREAD_M
    let row$i = c_rows[4 * (lane_m + $i / 4 * LANES_M) + $i % 4];
    #for j below THREAD_QUADS_N
    #if C_VECTOR
    put(row$i, cols$j.x, values.alpha * sums[$i][$j]);
    #else
    #for e below 4
    put(row$i, cols$j[$e], values.alpha * sums[$i][$j][$e]);
    #end
    #end
    #end
    #end
}
