// What the printed kernel of src/gpu/boxed starts with: its bindings.
//
// The printed text names the types of their items.
//
// Parameters: SHARES_BUFFER, which makes the inputs writable as operands.wgsl explains.

struct Values {
    // The range of the work's workgroups that this launch runs.
    first_workgroup: u32,
    end_workgroup: u32,
    // Each is the low half of a 64-bit number.
    @size(8) origin_a: i32,
    @size(8) origin_b: i32,
    @size(8) origin_c: i32,
    // The size of the one axis whose size is no constant.
    @size(8) length: i32,
    alpha: real,
    beta: real,
}

#if SHARES_BUFFER
@group(0) @binding(0) var<storage, read_write> a: array<a_item>;
@group(0) @binding(1) var<storage, read_write> b: array<b_item>;
#else
@group(0) @binding(0) var<storage, read> a: array<a_item>;
@group(0) @binding(1) var<storage, read> b: array<b_item>;
#end
@group(0) @binding(2) var<storage, read_write> c: array<c_item>;
@group(0) @binding(3) var<uniform> values: Values;
