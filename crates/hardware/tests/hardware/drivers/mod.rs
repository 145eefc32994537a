//! The real backends on drivers that behave as users' do.
//!
//! Each library in stand_ins/ takes the place of a loader, and changes what PoCL or lavapipe does
//! behind it. Loaders are opened once, so each case is a process.

mod cases;

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::OnceLock;

use crosskern::{Device, DeviceKind};
use libtest_mimic::{Failed, Trial};

use crate::require;
use cases::CASES;

const CHILD: &str = "--stand-in";

pub fn as_child() -> Option<ExitCode> {
    let name = env::args().skip_while(|it| it != CHILD).nth(1)?;
    let case = CASES.iter().find(|case| case.name == name)?;
    (case.run)().unwrap();
    Some(ExitCode::SUCCESS)
}

pub fn trials() -> Vec<Trial> {
    // The stand-ins are written for the software drivers, and would hide a real GPU's faults.
    let is_software = |backend: &&str| {
        let all = Device::select(&format!("{backend}:0"));
        *backend == "cuda" || all.is_ok_and(|all| all[0].kind == DeviceKind::Software)
    };
    let trial = |case: &'static cases::Case| match case.backends.iter().find(|it| !is_software(it))
    {
        Some(absent) => require::absent(absent, "the stand-ins need PoCL and lavapipe alone"),
        None => Trial::test(format!("drivers::{}", case.name), move || run(case)),
    };
    CASES.iter().map(trial).collect()
}

/// The folder of the stand-ins, under the names that the backends open.
fn stand_ins() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("stand-ins");
        let sources =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/hardware/drivers/stand_ins");
        std::fs::create_dir_all(&folder).unwrap();
        let loader = "-Clink-args=-Wl,--no-as-needed -l:libOpenCL.so.1";
        for (source, library, link) in [
            ("cuda.rs", "libcuda.so.1", None),
            ("opencl.rs", "opencl.so", Some(loader)),
            ("vulkan.rs", "libvulkan.so.1", None),
        ] {
            let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()));
            rustc
                .args(["--edition=2024", "--crate-type=cdylib"])
                .args(link);
            rustc
                .arg(sources.join(source))
                .arg("-o")
                .arg(folder.join(library));
            // Without OpenCL's loader its stand-in does not link, and no case needs it.
            assert!(rustc.status().unwrap().success() || link.is_some());
        }
        folder
    })
}

/// The Vulkan loader that this process has opened.
fn real_loader() -> String {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let paths = maps
        .lines()
        .filter_map(|line| line.split_whitespace().nth(5));
    let mut loaders = paths.filter(|path| path.contains("/libvulkan.so"));
    loaders.next().unwrap_or_default().into()
}

fn run(case: &cases::Case) -> Result<(), Failed> {
    let mut child = Command::new(env::current_exe()?);
    child
        .args([CHILD, case.name])
        .env("STAND_IN", case.behaviour);
    child
        .env("LD_LIBRARY_PATH", stand_ins())
        .env("REAL_LOADER", real_loader());
    child.env("OPENCL_DYLIB_PATH", stand_ins().join("opencl.so"));
    let output = child.env_remove("CROSSKERN_DEVICE").output()?;
    match output.status.success() {
        true => Ok(()),
        false => Err(format!(
            "{}\n{}",
            output.status,
            String::from_utf8_lossy(&output.stderr)
        )
        .into()),
    }
}
