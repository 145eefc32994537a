// How the contraction kernels find an element: an index into a group of strided axes becomes an
// offset into each of the operands a, b and c, held in x, y and z.
//
// Parameters: BATCH_RANK, M_RANK, N_RANK and K_RANK, the slots that each group has in the table.
//
// Offsets count elements from the start of a binding, which the planner keeps within 31 bits.

const BATCH_FIRST = 0;
const M_FIRST = BATCH_FIRST + BATCH_RANK;
const N_FIRST = M_FIRST + M_RANK;
const K_FIRST = N_FIRST + N_RANK;

struct Problem {
    // The range of the work's workgroups that this launch runs. A grid of several axes can hold a
    // few more.
    first_workgroup: u32,
    end_workgroup: u32,
    // Each is the low half of a 64-bit number.
    @size(8) origin_a: i32,
    @size(8) origin_b: i32,
    @size(8) origin_c: i32,
    // The number of index values in each group.
    batch: u32,
    m: u32,
    n: u32,
    k: u32,
    // The size in x and the strides in yzw, innermost first. A group's outermost axis has its last
    // slot, and spare slots have size 1.
    axes: array<vec4<i32>, K_FIRST + K_RANK>,
}

// The number of a workgroup within the whole work.
fn workgroup_of(at: Invocation) -> u32 {
    return values.problem.first_workgroup + workgroup_id(at.position, at.grid);
}

fn origins() -> vec3<i32> {
    return vec3(values.problem.origin_a, values.problem.origin_b, values.problem.origin_c);
}

#for GROUP in BATCH M N K
fn locate_$GROUP(whole: u32) -> vec3<i32> {
    var index = whole;
    var at = vec3(0);
    #for slot below $GROUP_RANK
    {
        let axis = values.problem.axes[$GROUP_FIRST + $slot];
        if $slot + 1 == $GROUP_RANK {
            at += i32(index) * axis.yzw;
        } else if axis.x > 1 {
            let outer = index / u32(axis.x);
            at += i32(index - outer * u32(axis.x)) * axis.yzw;
            index = outer;
        }
    }
    #end
    return at;
}
#end
