//! Drivers that are absent or stubs. Loaders read their settings once, so each case is a process.

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::{env, fs};

use crosskern::{Device, Error, Result};
use tempfile::TempDir;

use crate::typical::expect;

pub const STANDALONE: &[crate::Standalone] = &[
    ("stubs::an_empty_opencl_vendor_folder", empty_vendor_folder),
    ("stubs::a_stub_in_place_of_each_driver", stub_drivers),
];

const CHILD: &str = "--survey";

pub fn is_child() -> bool {
    env::args().nth(1).is_some_and(|first| first == CHILD)
}

/// Prints a line for each backend: why it is absent, or that its devices compute.
pub fn child() -> ExitCode {
    for found in Device::discover() {
        let works = |info| {
            let dev = Device::from_info(info)?;
            expect(&dev.full(3.0, [144])?, 3.0)
        };
        let name = found.backend;
        match &found.devices {
            Ok(devices) => println!("{name} runs: {:?}", devices.iter().try_for_each(works)),
            Err(error @ Error::Unavailable { cause, cure, .. }) => {
                assert!(!cause.is_empty() && !cure.is_empty());
                assert_eq!(Device::open(name).as_ref().err(), Some(error));
                println!("{name} is absent: {}", cause.replace('\n', " "));
            }
            Err(other) => panic!("{other}"),
        }
    }
    ExitCode::SUCCESS
}

fn survey(variables: &[(&str, &OsStr)]) -> Vec<String> {
    let mut command = Command::new(env::current_exe().unwrap());
    let output = command.arg(CHILD).envs(variables.to_vec());
    let output = output.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let text = String::from_utf8(output.stdout).unwrap();
    text.lines().map(String::from).collect()
}

/// Under `variables`, `backend` is absent and the others are as in `usual`. Returns the cause.
fn absence(backend: &str, usual: &[String], variables: &[(&str, &OsStr)]) -> String {
    let split = |lines: Vec<String>| -> (Vec<_>, Vec<_>) {
        lines.into_iter().partition(|it| it.starts_with(backend))
    };
    let (own, others) = split(survey(variables));
    assert_eq!(others, split(usual.to_vec()).1);
    let cause = own[0].strip_prefix(&format!("{backend} is absent: "));
    cause.unwrap_or_else(|| panic!("{own:?}")).into()
}

fn opencl_vendors(folder: &Path) -> [(&'static str, &OsStr); 2] {
    let none = ("OCL_ICD_FILENAMES", OsStr::new(""));
    [("OCL_ICD_VENDORS", folder.as_os_str()), none]
}

fn usual() -> Vec<String> {
    let usual = survey(&[]);
    assert_eq!(usual[0], "cpu runs: Ok(())");
    usual
}

fn empty_vendor_folder() -> Result<()> {
    let folder = TempDir::new().unwrap();
    let cause = absence("opencl", &usual(), &opencl_vendors(folder.path()));
    let causes = ["no OpenCL platform", "loader", "built without"];
    assert!(causes.iter().any(|it| cause.contains(it)), "{cause}");
    Ok(())
}

fn stub_drivers() -> Result<()> {
    let (folder, usual) = (TempDir::new().unwrap(), usual());
    let (folder, library) = (folder.path(), folder.path().join("libcuda.so.1"));
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/faults/stub_driver.rs");
    let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()));
    rustc.args(["--edition=2024", "--crate-type=cdylib", "-o"]);
    assert!(rustc.args([&library, &source]).status().unwrap().success());

    let inherited = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let path = env::join_paths(
        [folder.into()]
            .into_iter()
            .chain(env::split_paths(&inherited)),
    );
    let cause = absence("cuda", &usual, &[("LD_LIBRARY_PATH", &path.unwrap())]);
    assert!(cause.contains("stub") || !cfg!(feature = "cuda"), "{cause}");

    let library = library.to_str().unwrap();
    fs::write(folder.join("stub.icd"), library).unwrap();
    fs::write(folder.join("gone.icd"), "libuninstalled.so").unwrap();
    absence("opencl", &usual, &opencl_vendors(folder));

    let manifest = folder.join("stub.json");
    let driver = serde_json::json!({
        "file_format_version": "1.0.0",
        "ICD": { "library_path": library, "api_version": "1.3.0" },
    });
    fs::write(&manifest, driver.to_string()).unwrap();
    let lists = [
        "VK_DRIVER_FILES",
        "VK_ICD_FILENAMES",
        "__EGL_VENDOR_LIBRARY_FILENAMES",
    ];
    absence("wgpu", &usual, &lists.map(|it| (it, manifest.as_os_str())));
    Ok(())
}
