// Rung 5: the workgroup computes 64x64 elements, and each thread 4x4 of them, 16 apart, in registers.
// Eight reads of local memory then feed 16 multiply-adds, where rung 4 needs 32.

var<workgroup> of_a: array<array<real, 16>, 64>;
var<workgroup> of_b: array<array<real, 64>, 16>;

@compute @workgroup_size(256)
fn register_blocks(at: Invocation) {
    let y = at.thread / 16;
    let x = at.thread % 16;
    let row = at.position.y * 64 + y;
    let col = at.position.x * 64 + x;
    var sums: array<real4, 4>;
    for (var first = 0u; first < size.k; first += 16) {
        #for p in 0 16 32 48
        of_a[y + $p][x] = padded_a(row + $p, first + x);
        of_b[y][x + $p] = padded_b(first + y, col + $p);
        #end
        workgroupBarrier();
        #for i below 16
        let cols$i = real4(of_b[$i][x], of_b[$i][x + 16], of_b[$i][x + 32], of_b[$i][x + 48]);
        #for p below 4
        sums[$p] += of_a[y + 16 * $p][$i] * cols$i;
        #end
        #end
        workgroupBarrier();
    }
    #for p below 4
    #for q below 4
    if row + 16 * $p < size.m && col + 16 * $q < size.n {
        c[(row + 16 * $p) * size.n + col + 16 * $q] = sums[$p][$q];
    }
    #end
    #end
}
