// The kernels of the backend contract.

override BIAS: f32;

struct Axpy { a: f32, n: u32 }

@group(0) @binding(0) var<storage, read_write> y: array<f32>;
@group(0) @binding(1) var<storage, read_write> x: array<f32>;
@group(0) @binding(2) var<uniform> values: Axpy;

@compute @workgroup_size(64)
fn axpy(@builtin(global_invocation_id) id: vec3u) {
    let i = id.x;
    if i < values.n { y[i] += values.a * x[i] + BIAS; }
}

@group(0) @binding(1) var<uniform> steps: u32;

@compute @workgroup_size(64)
fn churn(@builtin(global_invocation_id) id: vec3u) {
    var value = y[id.x];
    for (var step = 0u; step < steps; step++) { value = value * 0.75 + 1.0; }
    y[id.x] = value;
}
