// Squares each element.

@compute @workgroup_size(256)
fn square(at: Invocation) {
    let i = workgroup_id(at.position, at.grid) * 256 + at.thread;
    if i < size {
        after[i] = before[i] * before[i];
    }
}
