// The arguments of the studies' products: c[m, n] = a[m, k] * b[k, n], all row-major.

struct Sizes {
    m: u32,
    n: u32,
    k: u32,
}

@group(0) @binding(0) var<storage, read> a: array<real>;
@group(0) @binding(1) var<storage, read> b: array<real>;
@group(0) @binding(2) var<storage, read_write> c: array<real>;
@group(0) @binding(3) var<uniform> size: Sizes;

// The inputs, with zeros past their edges.
fn padded_a(row: u32, i: u32) -> real {
    if row < size.m && i < size.k {
        return a[row * size.k + i];
    }
    return 0;
}

fn padded_b(i: u32, col: u32) -> real {
    if i < size.k && col < size.n {
        return b[i * size.n + col];
    }
    return 0;
}
