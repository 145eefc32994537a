//! Transfers, replay, traces and foreign memory: the cases, and the data and the kernel that they share.

use std::sync::{Arc, Mutex};

use crosskern::{Device, DeviceInfo, Grid, Kernel, Language, Result, Source, Tensor};
use libtest_mimic::Trial;

pub type Case = (&'static str, fn(&Device) -> Result<()>);

macro_rules! cases {
    ($($case:ident),* $(,)?) => {
        pub const CASES: &[super::Case] = &[$((stringify!($case), $case)),*];
    };
}

pub mod foreign;
pub mod replay;
pub mod traces;
pub mod transfers;

pub fn trials_of(info: DeviceInfo) -> impl Iterator<Item = Trial> {
    // The cases take turns on one opening of the device.
    let opened = Arc::new(Mutex::new(None));
    let cases = [
        transfers::CASES,
        replay::CASES,
        traces::CASES,
        foreign::CASES,
    ]
    .concat();
    cases.into_iter().map(move |(name, case)| {
        let (info, opened) = (info.clone(), Arc::clone(&opened));
        Trial::test(format!("{}::{name}", info.id()), move || {
            let mut opened = opened.lock().unwrap_or_else(|it| it.into_inner());
            let device = opened.get_or_insert_with(|| Device::from_info(&info));
            Ok(case(&device.clone()?)?)
        })
    })
}

/// The elements that [`rotate`] works on.
const RING: usize = 64;

/// Values whose period divides no chunk's size, so that a misplaced chunk shows.
fn pattern(len: usize) -> Vec<f32> {
    let period: Vec<_> = (0..8191_u16).map(f32::from).collect();
    let mut values = period.repeat(len.div_ceil(period.len()));
    values.truncate(len);
    values
}

/// A user's kernel: `to[i] = from[i + 1] + 1`, around a ring.
fn rotation(dev: &Device, label: &str) -> Result<Kernel> {
    let language = dev.info().language;
    let text = |code| Source::new(language, code, "turn");
    let source = match language {
        Language::CudaC => text(
            "__global__ void turn(const float* from, float* to) {
                to[threadIdx.x] = from[(threadIdx.x + 1) % 64] + 1;
            }",
        ),
        Language::OpenClC => text(
            "kernel void turn(global const float* from, global float* to) {
                to[get_global_id(0)] = from[(get_global_id(0) + 1) % 64] + 1;
            }",
        ),
        Language::Wgsl => text(
            "@group(0) @binding(0) var<storage, read> before: array<f32>;
            @group(0) @binding(1) var<storage, read_write> after: array<f32>;
            @compute @workgroup_size(64) fn turn(@builtin(local_invocation_index) i: u32) {
                after[i] = before[(i + 1) % 64] + 1;
            }",
        ),
        _ => Source::rust("turn", |group| {
            let (from, to) = (group.buffer::<f32>(0), group.buffer::<f32>(1));
            for i in 0..RING {
                // SAFETY: there is one workgroup, and both tensors are rings.
                unsafe { (*to)[i] = (*from)[(i + 1) % RING] + 1.0 };
            }
        }),
    };
    dev.compile(&source.with_label(label))
}

fn rotate(kernel: &Kernel, from: &Tensor<f32>, to: &mut Tensor<f32>) -> Result<()> {
    let dev = from.device();
    assert_eq!((from.len(), to.len()), (RING, RING));
    let is_rust = dev.info().language == Language::Rust;
    let grid = Grid::linear(1, if is_rust { 1 } else { RING as u32 });
    // SAFETY: each element of one ring is written once, and the other ring is only read.
    unsafe { dev.launch(kernel, grid, &[from.into(), to.into()]) }
}
