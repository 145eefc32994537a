// c = alpha * a * b + beta * c, element by element, where a is contiguous along m and c along n.
//
// The parameters and the mapping to threads are those of portable/permute.c. PASSES is TILE / LINES.

const LINES = THREADS / TILE;
const OUTSIDE = -1;

struct Values {
    problem: Problem,
    alpha: real,
    beta: real,
    $EPILOGUE_VALUES
}

var<workgroup> square: array<array<real, TILE + 1>, TILE>;
var<workgroup> rows: array<vec3<i32>, TILE>;
var<workgroup> cols: array<vec3<i32>, TILE>;

@compute @workgroup_size(THREADS)
fn permute(at: Invocation) {
    let group = workgroup_of(at);
    if group >= values.problem.end_workgroup {
        return;
    }
    let tiles_n = (values.problem.n + TILE - 1) / TILE;
    for (var position = at.thread; position < 2 * TILE; position += THREADS) {
        if position < TILE {
            let m = group / tiles_n * TILE + position;
            let offsets = origins() + locate_M(min(m, values.problem.m - 1));
            rows[position] = vec3(offsets.xy, select(OUTSIDE, offsets.z, m < values.problem.m));
        } else {
            let n = group % tiles_n * TILE + position - TILE;
            let offsets = locate_N(min(n, values.problem.n - 1));
            cols[position - TILE] = vec3(offsets.xy, select(OUTSIDE, offsets.z, n < values.problem.n));
        }
    }
    workgroupBarrier();

    let lane = at.thread % TILE;
    let line = at.thread / TILE;
    let first = rows[lane].x;
    #for i below PASSES
    let staged$i = A_load(first + cols[line + $i * LINES].x);
    #end
    #for i below PASSES
    square[line + $i * LINES][lane] = staged$i;
    #end
    workgroupBarrier();

    let col = cols[lane];
    let corner = vec2(group / tiles_n, group % tiles_n) * TILE;
    #for i below PASSES
    put(rows[line + $i * LINES], col, square[lane][line + $i * LINES], corner + vec2(line + $i * LINES, lane));
    #end
}

fn put(row: vec3<i32>, col: vec3<i32>, of_a: real, index: vec2<u32>) {
    if row.z == OUTSIDE || col.z == OUTSIDE {
        return;
    }
    var value = of_a;
    if INPUTS > 1 {
        value *= B_load(row.y + col.y);
    }
    #if EPILOGUE
    value = epilogue(value, place_batch(0u, true), place_m(index.x, true), place_n(index.y, true));
    #end
    // A copy does no arithmetic, which could flush a subnormal or change a NaN.
    if values.beta != 0 {
        value = values.alpha * value + values.beta * C_load(row.z + col.z);
    } else if values.alpha != 1 {
        value *= values.alpha;
    }
    C_store(row.z + col.z, value);
}
