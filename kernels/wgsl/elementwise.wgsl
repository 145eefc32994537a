// c = alpha * a * b + beta * c, element by element: fill, copy, saxpy and products.
//
// The parameters and the mapping to threads are those of portable/elementwise.c.

alias item = C_item;

struct Values {
    problem: Problem,
    alpha: real,
    beta: real,
}

@compute @workgroup_size(THREADS)
fn elementwise(at: Invocation) {
    let group = workgroup_of(at);
    if group >= values.problem.end_workgroup {
        return;
    }
    let first = group * (THREADS * ITEMS) + at.thread;

    #for i below ITEMS
    var value$i = item(1);
    var old$i: item;
    var target$i: i32;
    if first + $i * THREADS < values.problem.m {
        let offsets = origins() + locate_M(first + $i * THREADS);
        target$i = offsets.z;
        if INPUTS > 0 {
            value$i = item(A_load(offsets.x));
        }
        if INPUTS > 1 {
            value$i *= B_load(offsets.y);
        }
        if values.beta != 0 {
            old$i = C_load(offsets.z);
        }
    }
    #end

    #for i below ITEMS
    if first + $i * THREADS < values.problem.m {
        // A copy does no arithmetic, which could flush a subnormal or change a NaN.
        if values.beta != 0 {
            value$i = values.alpha * value$i + values.beta * old$i;
        } else if values.alpha != 1 {
            value$i *= values.alpha;
        }
        C_store(target$i, value$i);
    }
    #end
}
