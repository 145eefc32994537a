// Makes the planes of planes.wgsl from inputs of any layout.
//
// A workgroup has 256 threads for 64 rows, and a thread takes eight terms of a slice. Scaled inputs have a launch for each
// pass: it clears the ledger, finds the largest element of each row, and writes the planes.

const CLEAR = 0;
const MEASURE = 1;
const LEAST_KEPT = 0x1p-13f;

@group(0) @binding(60) var<storage, read_write> planes: array<vec4<u32>>;
@group(0) @binding(61) var<storage, read_write> ledger: array<atomic<u32>>;

// The bits of the element at a `term` of the row that starts at `first`: as an f32 if it is to be scaled.
fn bits_at(is_b: bool, first: i32, term: u32) -> u32 {
    let at = first + locate_K(term).xy;
    #if IS_SCALED
    if is_b {
        return bitcast<u32>(B_load(at.y));
    }
    return bitcast<u32>(A_load(at.x));
    #else
    if is_b {
        return (B_word_at(at.y >> 1) >> (16 * u32(at.y & 1))) & 0xffff;
    }
    return (A_word_at(at.x >> 1) >> (16 * u32(at.x & 1))) & 0xffff;
    #end
}

@compute @workgroup_size(256)
fn pack_planes(at: Invocation) {
    let group = workgroup_of(at);
    let schedule = values.schedule;
    if group >= values.problem.end_workgroup {
        return;
    }
    if schedule.phase == CLEAR {
        let word = 256 * group + at.thread;
        if word < note_of(false, values.problem.batch, 0) {
            atomicStore(&ledger[word], 0);
        }
        return;
    }
    let is_b = group >= schedule.groups_of_a;
    let own = group - select(0, schedule.groups_of_a, is_b);
    let tile = select(u32(TILE_M), u32(TILE_N), is_b);
    let strips = select(schedule.tiles_m, schedule.tiles_n, is_b) * tile / 64;
    let spans = (schedule.slices + schedule.span - 1) / schedule.span;
    let matrix = own / spans / strips;
    // Neighbouring threads read neighbouring elements.
    let next = select(locate_M(min(1u, values.problem.m - 1)).x, locate_N(min(1u, values.problem.n - 1)).y, is_b);
    let is_along_rows = abs(next) == 1;
    let part = select(at.thread % 4, at.thread / 64, is_along_rows);
    let row = own / spans % strips * 64 + select(at.thread / 4, at.thread % 64, is_along_rows);
    let rows = select(values.problem.m, values.problem.n, is_b);
    let stack = origins() + locate_BATCH(matrix);
    let first = select(stack.x + locate_M(min(row, rows - 1)).x, stack.y + locate_N(min(row, rows - 1)).y, is_b);
    let note = note_of(is_b, matrix, row);

    var largest = 0u;
    #if IS_SCALED
    if schedule.phase != MEASURE {
        largest = atomicLoad(&ledger[note]);
    }
    // Magnitudes are in the order of their bits, with infinity and NaN last.
    var has_failed = largest != 0 && exponent_of(largest) != largest >> 23;
    let scale = bitcast<f32>((2 * 127 + 14 - exponent_of(largest)) << 23);
    #end
    let start = own % spans * schedule.span;
    for (var slice = start; slice < min(start + schedule.span, schedule.slices); slice++) {
        let term = slice * SLICE + part * 8;
        #for i below 8
        let bits$i = select(0, bits_at(is_b, first, min(term + $i, values.problem.k - 1)), row < rows && term + $i < values.problem.k);
        largest = max(largest, bits$i & 0x7fffffff);
        #end
        if schedule.phase == MEASURE {
            continue;
        }
        #for i below 8
        #if IS_SCALED
        var x$i = bitcast<f32>(bits$i) * scale;
        if abs(x$i) < LEAST_KEPT && bits$i << 1 != 0 {
            has_failed = has_failed || atomicExchange(&ledger[note + 1], term + $i + 1) != 0;
            x$i = 0;
        }
        let part0_$i = narrow_f16(x$i);
        let part1_$i = narrow_f16((x$i - widen_f16(part0_$i)) * LOW_SCALE);
        #else
        let part0_$i = bits$i;
        #end
        #end
        #for plane below PLANES
        planes[blocks_of(is_b, matrix, row / tile) + (((slice * PLANES + $plane) * 2 + part / 2) * tile + row % tile) * 2 + part % 2] =
            vec4(part$plane_0, part$plane_2, part$plane_4, part$plane_6) | (vec4(part$plane_1, part$plane_3, part$plane_5, part$plane_7) << vec4(16u));
        #end
    }
    #if IS_SCALED
    if schedule.phase == MEASURE {
        atomicMax(&ledger[note], largest);
    } else if has_failed {
        atomicStore(&ledger[0], 1);
    }
    #end
}
