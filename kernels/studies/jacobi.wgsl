// One Jacobi substep on a square grid: an inner cell becomes the mean of its four neighbours, and an
// edge cell stays.

@compute @workgroup_size(256)
fn jacobi(at: Invocation) {
    let y = at.position.y * 16 + at.thread / 16;
    let x = at.position.x * 16 + at.thread % 16;
    if y >= size || x >= size {
        return;
    }
    let i = y * size + x;
    if y == 0 || x == 0 || y == size - 1 || x == size - 1 {
        after[i] = before[i];
    } else {
        after[i] = 0.25 * ((before[i - 1] + before[i + 1]) + (before[i - size] + before[i + size]));
    }
}
