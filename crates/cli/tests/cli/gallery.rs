//! Each kernel of the gallery gets the verdict that its first line expects.

use assert_cmd::prelude::{OutputAssertExt, OutputOkExt};
use libtest_mimic::Trial;

use crate::numpy::python;
use crate::require::absent;
use crate::sandbox::{SMALL_MEMORY, Sandbox};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../gallery/run.py");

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
            python.env(SMALL_MEMORY.0, SMALL_MEMORY.1);
            python.assert().success();
            Ok(())
        })
    };
    ["opencl", "wgpu", "cuda"].map(trial).into()
}
