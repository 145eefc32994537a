//! What a run takes from the host's environment: a place for its file, and whether to measure ceilings.

use std::env;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::PathBuf;

use crate::Failure;
use crate::interrupt::Hold;

/// The name of a new run file, which an empty file keeps from other runs. Dropping this removes the
/// file if it is still empty.
pub struct Reserved {
    pub path: PathBuf,
    _hold: Hold,
}

impl Drop for Reserved {
    fn drop(&mut self) {
        if fs::metadata(&self.path).is_ok_and(|file| file.len() == 0) {
            fs::remove_file(&self.path).ok();
        }
    }
}

pub fn runs_folder() -> PathBuf {
    env::var_os("CROSSKERN_RUNS").unwrap_or_default().into()
}

/// Ceilings take seconds on each device, and no verdict needs them.
pub fn wants_ceilings() -> Result<bool, Failure> {
    const VARIABLE: &str = "CROSSKERN_CEILINGS";
    let value = env::var_os(VARIABLE).unwrap_or_default();
    match &*value.to_string_lossy().to_lowercase() {
        "" | "on" => Ok(true),
        "off" => Ok(false),
        _ => Err(Failure::Usage(format!(
            "{VARIABLE} is `{}`; give on or off",
            value.display()
        ))),
    }
}

/// Creates an empty file that is named after the start of the run and that no other run has.
pub fn reserve_run_file(started: &str) -> Result<Reserved, Failure> {
    let (folder, _hold) = (runs_folder(), Hold::new());
    let refused = |error| {
        Failure::Usage(format!(
            "cannot write a run file in {}: {error}; set CROSSKERN_RUNS or use --out",
            folder.join(".").display()
        ))
    };
    fs::create_dir_all(&folder).map_err(refused)?;
    let stem = format!("crosskern-{}", started.replace(['-', ':'], ""));
    let (mut path, mut taken) = (folder.join(format!("{stem}.json")), 1);
    while let Err(error) = File::create_new(&path) {
        if error.kind() != ErrorKind::AlreadyExists {
            return Err(refused(error));
        }
        taken += 1;
        path = folder.join(format!("{stem}-{taken}.json"));
    }
    Ok(Reserved { path, _hold })
}
