//! Kernels that `.npy` files judge, on every OpenCL device.

use std::f64::consts::TAU;
use std::path::Path;

use crosskern::check::{Cause::*, Check};
use crosskern::{Device, DeviceInfo, Language};
use crosskern_harness::random;
use libtest_mimic::{Failed, Trial};

use crate::verdicts::{Case, expect};

const FILE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/per_device/verdicts_by_files.cl"
);
const SIDE: usize = 64;

#[rustfmt::skip]
const CASES: &[Case] = &[
    ("beside_a_mask", ("mask", 0), "", None, "RIGHT"),
    ("a_little_off_beside_a_mask", ("mask", 1), "", Some(Unknown), "2016 of the 4096"),
    ("beside_an_added_mask", ("added_mask", 0), "", None, "RIGHT"),
    ("garbage_beside_an_added_mask", ("added_mask", 1), "", Some(Unknown), "is 12345, not"),
    ("a_transform_of_whole_numbers", ("cosines", 0), "", None, "RIGHT"),
    ("a_tail_that_cancels_against_one", ("gelu", 0), "", None, "RIGHT"),
    ("an_output_that_looks_finished", ("gelu", 1), "", Some(EarlierRuns), "left as it is"),
    ("an_output_that_is_nearly_finished", ("gelu", 3), "", Some(EarlierRuns), ""),
    ("an_output_that_is_added_to", ("gelu", 2), "", Some(NotCleared), "say --cleared"),
    ("an_output_that_is_cleared", ("gelu", 2), "cleared = true", None, "RIGHT"),
    ("sums_that_cancel_in_rows_of_all_sizes", ("rows", 0), "", None, "RIGHT"),
    ("the_smallest_rows_dropped", ("rows", 1), "", Some(Unknown), "is 0, not"),
];

/// About normally distributed. In the rows of `rows`, it is scaled by 2^-24 to 2^7. For
/// `added_mask` every other element is 0 or 1, and for `cosines` it is a square wave.
fn input(kernel: &str, at: usize) -> f64 {
    let uniform = |term| random(term, at as u64) as i64 as f64 / i64::MAX as f64;
    match kernel {
        "added_mask" if at % 2 == 1 => return f64::from(u8::from(at % 7 < 3)),
        "cosines" => return f64::from(u8::from(at % 16 < 8)),
        _ => {}
    }
    let exponent = if kernel == "rows" {
        (at / SIDE / 2) as i32 - 24
    } else {
        0
    };
    f64::from((0..3).map(uniform).sum::<f64>() as f32) * 2_f64.powi(exponent)
}

fn expected(kernel: &str, at: usize) -> f64 {
    let (row, column, x) = (at / SIDE, at % SIDE, |at| input(kernel, at));
    let v = 4.0 * x(at);
    match kernel {
        "mask" if column < row => 0.125 * x(at),
        "mask" => -1e4,
        "added_mask" => x(at & !1) - 1e9 * (1.0 - x(at | 1)),
        "cosines" => {
            let cosine = |i: usize| (TAU * (i * column % SIDE) as f64 / SIDE as f64).cos();
            (0..SIDE)
                .map(|i| 100.0 * x(row * SIDE + i) * cosine(i))
                .sum()
        }
        "gelu" => 0.5 * v * (1.0 + (0.797_884_560_8 * (v + 0.044_715 * v.powi(3))).tanh()),
        _ => (0..SIDE)
            .map(|i| x(row * SIDE + i) * x(column * SIDE + i))
            .sum(),
    }
}

fn save(path: &Path, value: impl Fn(usize) -> f64) -> std::io::Result<()> {
    let mut bytes = crosskern_check::npy::of_floats(size_of::<f64>(), &[SIDE, SIDE])?;
    bytes.extend((0..SIDE * SIDE).flat_map(|at| value(at).to_le_bytes()));
    std::fs::write(path, bytes)
}

fn judge(info: &DeviceInfo, case: &Case) -> Result<(), Failed> {
    let &(_, (kernel, way), keys, cause, _) = case;
    let folder = tempfile::tempdir()?;
    save(&folder.path().join("x.npy"), |at| input(kernel, at))?;
    save(&folder.path().join("y.npy"), |at| expected(kernel, at))?;
    let (toml, files) = (
        folder.path().join("k.toml"),
        "inputs = 'x.npy'\nexpected = 'y.npy'",
    );
    let own = format!("kernel = '{kernel}'\nargs = 'in0,out0,{way}'\nglobal = 'n'\nlocal = 64");
    std::fs::write(&toml, format!("file = '{FILE}'\n{files}\n{own}\n{keys}"))?;
    let device = Device::from_info(info)?;
    // The buffer that flushes the caches is a share of this.
    device.set_memory_budget(16 << 20);
    // SAFETY: in every way, the kernels end and stay inside their arrays.
    let findings = unsafe { Check::from_file(&toml)?.run(&device) }?;
    expect(&findings, case);
    assert_eq!(findings.median().is_some(), cause.is_none());
    assert!(
        !findings.to_string().contains("smallest failing"),
        "{findings}"
    );
    Ok(())
}

pub fn trials_of(info: DeviceInfo) -> impl Iterator<Item = Trial> {
    let is_opencl = info.language == Language::OpenClC;
    CASES.iter().filter(move |_| is_opencl).map(move |case| {
        let name = format!("{}::verdicts_by_files::{}", info.id(), case.0);
        let info = info.clone();
        Trial::test(name, move || judge(&info, case))
    })
}
