//! The constants of the boxed kernel's model.
//!
//! They are a least-squares fit to the logarithms of cold times on an H100, so they trade off against each
//! other, and none is a measurement of its own.

use crosskern_core::Language;

/// Declares the constants, each with its value under CUDA and OpenCL, and under Vulkan.
macro_rules! costs {
    ($($name:ident: $values:expr,)+) => {
        #[derive(Clone, Copy, Debug)]
        pub(super) struct Costs {
            $(pub $name: f64,)+
        }

        impl Costs {
            #[allow(clippy::approx_constant, reason = "a fitted value may happen to look like one")]
            pub fn of(language: Language) -> Self {
                let column = usize::from(language == Language::Wgsl);
                Self { $($name: $values[column],)+ }
            }
        }
    };
}

costs! {
    // The power of the soft maximum.
    power: [2.23, 1.09],
    // The weights of splits that differ by a turn, and of warps that do not share out evenly among the schedulers.
    uneven: [1.65, 0.602],
    imbalance: [1.32, 0.194],
    // The rounds that the last workgroups add, and the weight of whole rounds against a smooth count.
    tail: [0.472, 0.924],
    stepped: [0.768, 0.587],
    // The cycles of the launch that joins the splits, and its time for each byte over that of memory.
    join: [9940.0, 18600.0],
    join_bytes: [0.495, 5.32],
    // Memory's bytes for one that is read, for each run, and for one that another workgroup has read.
    read: [0.838, 0.513],
    read_run: [5.17, 12.6],
    read_again: [0.0155, 0.189],
    // The same for one that is written, for each run, and for one in a ragged sector.
    written: [0.537, 0.247],
    written_run: [4.15, 4.91],
    written_ragged: [0.108, 0.126],
    // The bytes that a run counts as at the least.
    least_run: [1.07, 19.3],
    // Issue slots for a multiply-add, more for each input along k, and for a read of local memory.
    product: [1.28, 0.666],
    along_k: [0.153, 0.0107],
    local_read: [0.639, 1.88],
    // Issue slots for a turn, and in it for each axis, slot, load, mask and store to local memory.
    turn: [2.25, 3.66],
    turn_axis: [1.67, 1.72],
    turn_slot: [1.12, 1.54],
    copy: [0.619, 1.59],
    mask: [1.29, 0.329],
    stash: [0.881, 0.885],
    // Issue slots for a workgroup's start, and in it for each index and axis.
    start: [3.93, 5.49],
    index: [0.808, 0.313],
    axis: [1.12, 1.11],
    // Issue slots at its end: for each access to local memory, store, mask and sum.
    staged: [0.865, 1.59],
    store: [8.79, 1.63],
    store_mask: [0.416, 1.89],
    sum: [4.51, 1.67],
    // Cycles of local memory for a pass of an asynchronous copy, of another, of a read, and of the output.
    async_pass: [1.63, 1.0],
    stash_pass: [1.07, 1.68],
    read_pass: [0.724, 0.226],
    output_pass: [0.412, 0.452],
    // Cycles of the first cache for a warp's load and each of its lines, and the same for a store.
    request: [0.265, 0.287],
    loaded_line: [0.906, 0.0545],
    stored_request: [0.458, 0.504],
    stored_line: [0.186, 0.402],
    // Cycles of the last cache for a sector and a line that are loaded, and the share of them for a small input.
    loaded_sector: [0.0675, 0.0774],
    cached_line: [0.0285, 0.0502],
    small_input: [0.177, 0.166],
    // The same for a stored sector, a ragged one, and a line.
    stored_sector: [0.61, 0.465],
    ragged_sector: [4.79, 0.215],
    written_line: [0.234, 0.202],
    // The lines that a request holds in the first cache, and the cycles for each if it is near or in memory.
    held_request: [0.318, 0.245],
    held_line: [0.915, 0.158],
    held_distant: [0.931, 0.163],
    // A lone workgroup's pace: in products, more in those with few sums, in copies, and at its ends.
    lone_product: [0.578, 2.88],
    lone_few_sums: [2.3, 1.26],
    lone_copy: [2.11, 1.04],
    lone_ends: [5.62, 15.8],
    // What it takes for a cycle of local memory, of loads from the last cache, and of stores.
    lone_local: [0.0997, 0.348],
    lone_cache: [4.93, 0.837],
    lone_store: [0.402, 2.41],
    // Its cycles for its start, a load, a barrier and a stash, and the share of a load that a turn waits for.
    lone_start: [158.0, 120.0],
    latency: [522.0, 101.0],
    barrier: [299.0, 51.6],
    lone_stash: [70.1, 19.8],
    waiting: [0.394, 4.71],
}
