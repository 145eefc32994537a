//! Studies: one question each, put to a device as a few variants of the same work.

use serde::{Deserialize, Serialize};

use crate::Row;

/// The studies that this version knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Topic {
    /// A matmul, from the plainest kernel to the vendor's.
    MatmulLadder,
    /// A loop of saxpy, with and without copies.
    SaxpyTransfers,
    /// Ways to submit many small kernels.
    LaunchLoop,
    /// Ways to turn an einsum into a kernel.
    EinsumCodegen,
    /// Ways to time a kernel.
    SyncTiming,
}

impl Topic {
    /// All of them, in the order in which they run.
    pub const ALL: [Self; 5] = [
        Self::MatmulLadder,
        Self::SaxpyTransfers,
        Self::LaunchLoop,
        Self::EinsumCodegen,
        Self::SyncTiming,
    ];

    /// Its name on the command line and in run files.
    pub fn name(self) -> &'static str {
        match self {
            Self::MatmulLadder => "matmul-ladder",
            Self::SaxpyTransfers => "saxpy-transfers",
            Self::LaunchLoop => "launch-loop",
            Self::EinsumCodegen => "einsum-codegen",
            Self::SyncTiming => "sync-timing",
        }
    }
}

/// One study on one device.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Study {
    /// The [`Topic::name`], which its rows carry as their [`study`](crate::Tags::study).
    pub name: String,
    /// The [`id`](crate::Device::id) of the device.
    pub device: String,
    /// The sizes and counts that were chosen for the device, which all rounds use.
    pub sizes: Vec<usize>,
    /// Those sizes in words, and whether they are below the full ones.
    pub setting: String,
    /// Sentences computed from the verified rows.
    pub conclusions: Vec<String>,
}

impl Study {
    /// The variant of `saxpy-transfers` that allocates and copies in every iteration.
    pub const COPYING: &str = "allocate-and-copy";
    /// The variant of `saxpy-transfers` whose copies overlap.
    pub const PINNED: &str = "pinned-overlapped";
    /// The variant of `saxpy-transfers` whose data stays on the device.
    pub const RESIDENT: &str = "resident";
    /// The variant of `launch-loop` that waits after every step.
    pub const SYNC_EACH: &str = "sync-each";
    /// The variant of `launch-loop` that replays a recording.
    pub const REPLAY: &str = "replay";
    /// The variant of `sync-timing` that times the launch call alone, and so has no rate.
    pub const LAUNCH_COST: &str = "launch-cost";
    /// The variant of `sync-timing` whose timer stops after a sync.
    pub const AFTER_SYNC: &str = "after-sync";
    /// The variant of `sync-timing` on the device's clock.
    pub const DEVICE_CLOCK: &str = "device-clock";

    /// Its topic, unless a later version wrote it.
    pub fn topic(&self) -> Option<Topic> {
        Topic::ALL.into_iter().find(|it| it.name() == self.name)
    }
}

/// The steps of a row of `launch-loop`, whose workload ends in `steps=N`.
pub(crate) fn steps(row: &Row) -> Option<f64> {
    row.workload.rsplit_once("steps=")?.1.parse().ok()
}
