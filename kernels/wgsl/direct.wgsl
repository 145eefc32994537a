// c = alpha * (the sum over k of a * b) + beta * c, straight from global memory: sums, dot and
// matrix-vector products, and single or batched products too small to tile.
//
// The parameters, the schedule and the mapping to threads are those of portable/direct.c.

#if ANY_VECTOR
alias item = real4;
#else
alias item = real;
#end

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

var<workgroup> partial: array<C_item, THREADS>;

@compute @workgroup_size(THREADS)
fn direct(at: Invocation) {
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
    let end = select(0u, min(start + schedule.k_per_split, values.problem.k), inside);

    var sum = item(0);
    for (var k = start + lane; k < end; k += TERMS * lanes) {
        #for i below TERMS
        var of_a$i = item(0);
        var of_b$i = item(1);
        if k + $i * lanes < end {
            let offsets = origin + locate_K(k + $i * lanes);
            of_a$i = item(A_load(offsets.x));
            if INPUTS > 1 {
                of_b$i = item(B_load(offsets.y));
            }
        }
        #end
        var block = item(0);
        #for i below TERMS
        block = fma(of_a$i, of_b$i, block);
        #end
        sum += block;
    }

    let lane_step = select(outputs, 1u, along_k);
    #if ANY_VECTOR == C_VECTOR
    partial[thread] = sum;
    #else
    partial[thread] = (sum.x + sum.y) + (sum.z + sum.w);
    #end
    for (var reach = lanes / 2; reach > 0; reach /= 2) {
        workgroupBarrier();
        if lane < reach {
            partial[thread] += partial[thread + reach * lane_step];
        }
    }
    if inside && lane == 0 {
        let index = origin.z + i32(split) * schedule.split_stride;
        var value = values.alpha * partial[thread];
        if values.beta != 0 {
            value += values.beta * C_load(index);
        }
        C_store(index, value);
    }
}
