// c = the largest a over k.
//
// The parameters, the arguments and the mapping to threads are those of portable/largest.c.

struct Schedule {
    lanes: u32,
    along_k: u32,
    k_per_split: u32,
    split_stride: i32,
}

struct Values {
    problem: Problem,
    schedule: Schedule,
    alpha: real,
    beta: real,
}

var<workgroup> partial: array<real, THREADS>;

@compute @workgroup_size(THREADS)
fn largest(at: Invocation) {
    // A layout that is derived from the shader has only the bindings that it names.
    _ = &B_buffer;
    let group = workgroup_of(at);
    if group >= values.problem.end_workgroup {
        return;
    }
    let schedule = values.schedule;
    let thread = at.thread;
    let lanes = schedule.lanes;
    let outputs = THREADS / lanes;
    let along_k = schedule.along_k != 0;
    let lane = select(thread / outputs, thread % lanes, along_k);
    let slot = select(thread % outputs, thread / lanes, along_k);
    let blocks = (values.problem.m + outputs - 1) / outputs;
    let split = group / blocks;
    let output = group % blocks * outputs + slot;
    let inside = output < values.problem.m;

    let origin = origins() + locate_M(select(0u, output, inside));
    let start = split * schedule.k_per_split;
    let last = min(start + schedule.k_per_split, values.problem.k) - 1;

    var most = A_load(origin.x + locate_K(last).x);
    for (var k = start + lane; inside && k < last; k += TERMS * lanes) {
        #for i below TERMS
        let of_a$i = A_load(origin.x + locate_K(min(k + $i * lanes, last)).x);
        #end
        #for i below TERMS
        most = larger(most, of_a$i);
        #end
    }

    let lane_step = select(outputs, 1u, along_k);
    partial[thread] = most;
    for (var reach = lanes / 2; reach > 0; reach /= 2) {
        workgroupBarrier();
        if lane < reach {
            partial[thread] = larger(partial[thread], partial[thread + reach * lane_step]);
        }
    }
    if inside && lane == 0 {
        let index = origin.z + i32(split) * schedule.split_stride;
        most = partial[thread];
        if values.beta != 0 {
            most = larger(most, C_load(index));
        }
        C_store(index, most);
    }
}
