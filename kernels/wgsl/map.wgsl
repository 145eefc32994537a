// c = function(a, b), element by element.
//
// The parameters and the mapping to threads are those of portable/map.c.

struct Values {
    problem: Problem,
    function_number: u32,
}

fn apply(x: real, y: real) -> real {
    switch values.function_number {
        #if INPUTS == 2
        case FUNCTION_add: { return x + y; }
        case FUNCTION_sub: { return x - y; }
        case FUNCTION_div: { return quotient(x, y); }
        case FUNCTION_maximum: { return larger(x, y); }
        case FUNCTION_minimum: { return smaller(x, y); }
        #else
        case FUNCTION_exp: { return exponential(x); }
        case FUNCTION_ln: { return logarithm(x); }
        case FUNCTION_sqrt: { return root(x); }
        case FUNCTION_tanh: { return hyperbolic_tangent(x); }
        case FUNCTION_abs: { return abs(x); }
        #end
        default: { return x; }
    }
}

@compute @workgroup_size(THREADS)
fn map(at: Invocation) {
    let group = workgroup_of(at);
    if group >= values.problem.end_workgroup {
        return;
    }
    let first = group * (THREADS * ITEMS) + at.thread;

    #for i below ITEMS
    var of_a$i: real;
    var of_b$i: real;
    var target$i: i32;
    if first + $i * THREADS < values.problem.m {
        let offsets = origins() + locate_M(first + $i * THREADS);
        target$i = offsets.z;
        of_a$i = A_load(offsets.x);
        if INPUTS > 1 {
            of_b$i = B_load(offsets.y);
        }
    }
    #end

    #for i below ITEMS
    if first + $i * THREADS < values.problem.m {
        C_store(target$i, apply(of_a$i, of_b$i));
    }
    #end
}
