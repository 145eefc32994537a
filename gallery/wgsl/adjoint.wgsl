// Expected: right
// C = A^H B for complex matrices, as in BLAS's cgemm with "C" and "N".

struct Sizes { m: u32, n: u32, k: u32 }

@group(0) @binding(0) var<storage, read> a: array<vec2<f32>>;
@group(0) @binding(1) var<storage, read> b: array<vec2<f32>>;
@group(0) @binding(2) var<storage, read_write> c: array<vec2<f32>>;
@group(0) @binding(3) var<uniform> sizes: Sizes;

@compute @workgroup_size(8, 8)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.y >= sizes.m || id.x >= sizes.n { return; }
    var sum = vec2f();
    for (var i = 0u; i < sizes.k; i++) {
        let p = a[i * sizes.m + id.y];
        let q = b[i * sizes.n + id.x];
        sum += vec2(p.x * q.x + p.y * q.y, p.x * q.y - p.y * q.x);
    }
    c[id.y * sizes.n + id.x] = sum;
}
