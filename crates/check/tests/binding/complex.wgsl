struct Number { re: f32, im: f32 }
struct Values { n: u32, way: u32, alpha: vec2<f32>, beta: Number }

@group(0) @binding(0) var<storage, read> a: array<vec2<f32>>;
@group(0) @binding(1) var<storage, read> b: array<Number>;
@group(0) @binding(2) var<storage, read_write> c: array<vec2<f32>>;
@group(0) @binding(3) var<uniform> values: Values;

fn times(p: vec2f, q: Number) -> vec2f { return q.re * p + q.im * vec2(-p.y, p.x); }

// If `way` is 1, it conjugates a.
@compute @workgroup_size(8, 8)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let n = values.n;
    if id.x >= n || id.y >= n { return; }
    var sum = vec2f();
    for (var k = 0u; k < n; k++) {
        sum += times(a[id.y * n + k] * vec2(1, 1 - 2 * f32(values.way)), b[k * n + id.x]);
    }
    let at = id.y * n + id.x;
    c[at] = times(values.alpha, Number(sum.x, sum.y)) + times(c[at], values.beta);
}
