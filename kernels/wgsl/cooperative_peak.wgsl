// The probe of the cooperative matrices' rate. Each of four subgroups adds products of ones to eight matrices, and every thread
// writes the mean of one element of those.
//
// Parameters: SIDE (8 or 16); THREADS.

enable f16;
enable wgpu_cooperative_matrix;

#for side in 8 16
#if SIDE == $side
alias Left = coop_mat$sidex$side<f16, A>;
alias Right = coop_mat$sidex$side<f16, B>;
alias Sums = coop_mat$sidex$side<f32, C>;
#end
#end

struct Values {
    one: f32,
    iterations: u32,
}

@group(0) @binding(0) var<storage, read_write> output: array<f32>;
@group(0) @binding(1) var<uniform> values: Values;

const AREA = SIDE * SIDE;
var<workgroup> ones: array<f16, 4 * AREA>;
var<workgroup> totals: array<f32, 4 * AREA>;

// naga takes any branch on a variable for one that divides a subgroup, which none of these does.
@diagnostic(off, derivative_uniformity)
@compute @workgroup_size(THREADS)
fn cooperative_peak(at: Invocation, @builtin(subgroup_id) subgroup: u32) {
    for (var index = at.thread; index < 4 * AREA; index += THREADS) {
        ones[index] = f16(values.one);
    }
    workgroupBarrier();
    if subgroup < 4 {
        // The compiler cannot know that the matrices are alike.
        #for i below 4
        let a$i = coopLoadT<Left>(&ones[$i * AREA]);
        let b$i = coopLoad<Right>(&ones[$i * AREA]);
        var first$i = Sums();
        var second$i = Sums();
        #end
        for (var turn = 0u; turn < values.iterations; turn++) {
            #for i below 4
            first$i = coopMultiplyAdd(a$i, b0, first$i);
            second$i = coopMultiplyAdd(a$i, b1, second$i);
            #end
        }
        coopStoreT((first0 + first1) + (first2 + first3) + ((second0 + second1) + (second2 + second3)), &totals[subgroup * AREA]);
    }
    workgroupBarrier();
    output[workgroup_id(at.position, at.grid) * THREADS + at.thread] = totals[at.thread * 5 % (4 * AREA)] / 8;
}
