// Nothing but independent multiply-adds, to measure the peak arithmetic rate.
//
// The parameters and the result are those of portable/peak.c.

struct Values {
    scale: real,
    shift: real,
    iterations: u32,
}

@group(0) @binding(0) var<storage, read_write> output: array<real>;
@group(0) @binding(1) var<uniform> values: Values;

@compute @workgroup_size(THREADS)
fn peak(at: Invocation) {
    let scale = values.scale;
    let shift = values.shift;
    let iterations = values.iterations;
    #for j below CHAINS
    var chain$j = $j + (scale - shift) * real(at.thread);
    #end
    for (var i = 0u; i < iterations; i++) {
        #for step below STEPS
        #for j below CHAINS
        chain$j = fma(chain$j, scale, shift);
        #end
        #end
    }
    var sum = real(0);
    #for j below CHAINS
    sum += chain$j;
    #end
    output[workgroup_id(at.position, at.grid) * THREADS + at.thread] = sum;
}
