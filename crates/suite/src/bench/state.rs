//! What an unfinished run keeps, so that it can be resumed.

use std::collections::HashSet;
use std::fs::File;
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::baseline::Baseline;
use super::plan::Plan;
use crate::Launcher;

/// The contents of [`Run::resume`](crosskern_report::Run::resume). Only the binary that wrote it reads it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct State {
    pub binary: Binary,
    pub against: Option<Binary>,
    pub baseline: Option<Baseline>,
    pub command: Vec<String>,
    pub plan: Plan,
    /// The round in hand. The rows tell how far it has come.
    pub round: u32,
    /// The devices' places and the steps that it is limited to.
    pub only: Option<HashSet<(usize, String)>>,
    pub spent: Duration,
    pub spent_on_least: Duration,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Binary {
    pub path: String,
    pub fingerprint: Option<String>,
}

impl Binary {
    pub fn of(launcher: &Launcher) -> Self {
        Self {
            path: launcher.program().to_string_lossy().into(),
            fingerprint: fingerprint(launcher.program()).ok(),
        }
    }
}

/// A hash of the length and of pieces from all over the file, the first of which holds the build id.
fn fingerprint(path: &Path) -> io::Result<String> {
    const PIECE: u64 = 4096;
    const PIECES: u64 = 256;
    let mut file = File::open(path)?;
    let length = file.metadata()?.len();
    let mut bytes = Vec::new();
    for start in (0..length).step_by((length / PIECES).max(PIECE) as usize) {
        file.seek(SeekFrom::Start(start))?;
        (&mut file).take(PIECE).read_to_end(&mut bytes)?;
    }
    let mut hasher = DefaultHasher::new();
    hasher.write(&bytes);
    Ok(format!("{length}-{:016x}", hasher.finish()))
}
