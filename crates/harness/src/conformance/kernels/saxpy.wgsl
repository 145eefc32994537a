// y = alpha * x + y, one element per invocation. WORKGROUP is the size of a workgroup.
override WORKGROUP: u32;

struct Values {
    alpha: f32,
    n: u32,
}

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(0) @binding(2) var<uniform> values: Values;

@compute @workgroup_size(WORKGROUP)
fn saxpy(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < values.n {
        y[id.x] += values.alpha * x[id.x];
    }
}
