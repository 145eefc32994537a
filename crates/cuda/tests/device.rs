//! The backend contract on every CUDA device.

#[path = "../../core/tests/contract/mod.rs"]
mod contract;
mod queues;

use std::process::ExitCode;

use contract::{Fixture, Subject, cases, whole};
use crosskern_core::{Arg, Grid};
use queues::*;

fn main() -> ExitCode {
    contract::main::<crosskern_cuda::Cuda>(Subject {
        kernels: include_str!("kernels.cu"),
        cases: cases![
            all_shared_memory_is_usable,
            tells_resources_and_handles,
            copies_and_kernels_follow_their_events,
            sync_and_drop_wait_for_side_copies,
            spans_lie_in_order_between_the_hosts_times,
            a_launch_is_traced_behind_the_gate,
            unrolled_replays_run_exactly_as_often_as_asked
        ],
        hide_devices: |child, _| {
            child.env("CUDA_VISIBLE_DEVICES", "");
        },
    })
}

fn all_shared_memory_is_usable(f: &Fixture) {
    let values: Vec<_> = (0..64_u8).map(f32::from).collect();
    let (y, bytes) = (f.upload(&values), f.device.info().limits.local_bytes);
    let words = (bytes as u32 / 4).to_ne_bytes();
    let grid = Grid::linear(1, 64).with_local_bytes(bytes);
    f.launch(&f.kernel("reverse"), grid, &[whole(&y), Arg::Value(&words)])
        .unwrap();
    assert!(f.download(&y).iter().eq(values.iter().rev()));
}

fn tells_resources_and_handles(f: &Fixture) {
    let used = f.kernel("axpy").info();
    assert!(used.registers > Some(0));
    assert_eq!((used.spill_bytes, used.local_bytes), (Some(0), Some(0)));
    let queue = f.device.native_queue().unwrap();
    assert!(queue.context != 0 && queue.queue != 0);
    let address = f.device.native_buffer(&f.upload(&[0.0])).unwrap();
    assert!(address != 0 && address.is_multiple_of(256));
}
