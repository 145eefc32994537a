// What every built-in shader starts with. The lines that begin with `#` are expanded before
// compilation, and each parameter becomes a constant.
//
// Parameters: F64 (`real` has 64 bits) and USES_F64 (any number has).

#if USES_F64
enable wgpu_f64;
#end
#if F64
alias real = f64;
#else
alias real = f32;
#end
alias real4 = vec4<real>;

struct Invocation {
    @builtin(local_invocation_index) thread: u32,
    @builtin(workgroup_id) position: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
}

fn workgroup_id(position: vec3<u32>, grid: vec3<u32>) -> u32 {
    return (position.z * grid.y + position.y) * grid.x + position.x;
}
