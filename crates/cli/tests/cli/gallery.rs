//! Each kernel of the gallery gets the verdict that its first line expects.

use assert_cmd::prelude::{OutputAssertExt, OutputOkExt};
use libtest_mimic::Trial;

use crate::check::ONE_BUILD;
use crate::numpy::python;
use crate::require::{absent, is_full};
use crate::sandbox::{SMALL_MEMORY, Sandbox};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../gallery/run.py");

/// Kernels that only the full tests check, since others show the same.
const REPEATS: [&str; 16] = [
    // Their namesakes in the other of the two languages.
    "accumulates.cl",
    "inputs_changed.cl",
    "low_precision.cl",
    "missing_terms.cl",
    "saxpy.cl",
    "swapped.cl",
    "transposed.cl",
    "unknown.cl",
    "unwritten.cl",
    "varies.cl",
    "tiled.wgsl",
    "vectors.wgsl",
    // blas.cl and adjoint.wgsl, which also give each element to one work item.
    "naive.cl",
    "naive.wgsl",
    // tiled.cl, and the tests of tuning.
    "register_blocks.cl",
    // The tests of complex kernels in crates/check.
    "missing_conjugate.wgsl",
];

pub fn trials() -> Vec<Trial> {
    if python().arg("--version").ok().is_err() {
        return vec![absent("numpy", "the gallery's script needs Python")];
    }
    let devices = Sandbox::new().run("devices", 0).stdout;
    let trial = |backend: &'static str| {
        if !devices.contains(&format!("{backend}:0")) {
            return absent(backend, "the gallery needs a driver");
        }
        Trial::test(format!("gallery::is_judged_on_{backend}"), move || {
            let mut python = python();
            python.args([SCRIPT, env!("CARGO_BIN_EXE_crosskern")]);
            python.args(["--device", backend, "--jobs", "2"]);
            if !is_full() {
                python.env(ONE_BUILD.0, ONE_BUILD.1);
                python.args(REPEATS.iter().flat_map(|name| ["--skip", name]));
            }
            python.env(SMALL_MEMORY.0, SMALL_MEMORY.1);
            python.assert().success();
            Ok(())
        })
    };
    ["opencl", "wgpu", "cuda"].map(trial).into()
}
