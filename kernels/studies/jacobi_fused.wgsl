// SUBSTEPS Jacobi substeps in one launch.
//
// Workgroups cannot wait for each other, so each takes its 16x16 cells with a halo of SUBSTEPS cells
// into local memory and repeats its neighbours' work there. Each substep spoils one more ring of the
// halo, and the last leaves just the 16x16 cells right.

const WIDTH = 16 + 2 * SUBSTEPS;

var<workgroup> cells: array<array<real, WIDTH * WIDTH>, 2>;

fn within(point: vec2<i32>, start: i32, end: i32) -> bool {
    return min(point.x, point.y) >= start && max(point.x, point.y) < end;
}

@compute @workgroup_size(256)
fn jacobi_fused(at: Invocation) {
    let corner = vec2<i32>(at.position.xy) * 16 - SUBSTEPS;
    let side = i32(size);
    for (var i = i32(at.thread); i < WIDTH * WIDTH; i += 256) {
        let cell = corner + vec2(i % WIDTH, i / WIDTH);
        cells[0][i] = 0;
        if within(cell, 0, side) {
            cells[0][i] = before[cell.y * side + cell.x];
        }
    }
    workgroupBarrier();
    for (var substep = 0; substep < SUBSTEPS; substep++) {
        let old = &cells[substep % 2];
        for (var i = i32(at.thread); i < WIDTH * WIDTH; i += 256) {
            let place = vec2(i % WIDTH, i / WIDTH);
            var value = (*old)[i];
            if within(place, 1, WIDTH - 1) && within(corner + place, 1, side - 1) {
                value = 0.25 * (((*old)[i - 1] + (*old)[i + 1]) + ((*old)[i - WIDTH] + (*old)[i + WIDTH]));
            }
            cells[1 - substep % 2][i] = value;
        }
        workgroupBarrier();
    }
    let place = SUBSTEPS + vec2(i32(at.thread) % 16, i32(at.thread) / 16);
    let cell = corner + place;
    if within(cell, 0, side) {
        after[cell.y * side + cell.x] = cells[SUBSTEPS % 2][place.y * WIDTH + place.x];
    }
}
