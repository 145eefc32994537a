// The arguments of the studies' kernels with one input.

@group(0) @binding(0) var<storage, read> before: array<real>;
@group(0) @binding(1) var<storage, read_write> after: array<real>;
// The side of a grid, or the length of a vector.
@group(0) @binding(2) var<uniform> size: u32;
