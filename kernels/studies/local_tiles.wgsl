// Rung 4: the workgroup copies 16x16 tiles of a and b to local memory, where each element is used 16
// times. Tiles are padded with zeros, so no thread leaves before a barrier.

var<workgroup> of_a: array<array<real, 16>, 16>;
var<workgroup> of_b: array<array<real, 16>, 16>;

@compute @workgroup_size(256)
fn local_tiles(at: Invocation) {
    let y = at.thread / 16;
    let x = at.thread % 16;
    let row = at.position.y * 16 + y;
    let col = at.position.x * 16 + x;
    var sum = real(0);
    for (var first = 0u; first < size.k; first += 16) {
        of_a[y][x] = padded_a(row, first + x);
        of_b[y][x] = padded_b(first + y, col);
        workgroupBarrier();
        #for i below 16
        sum += of_a[y][$i] * of_b[$i][x];
        #end
        workgroupBarrier();
    }
    if row < size.m && col < size.n {
        c[row * size.n + col] = sum;
    }
}
