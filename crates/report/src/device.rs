//! A measured device.

use crosskern_records::Ceilings;
use serde::{Deserialize, Serialize};

/// One device as one backend reaches it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Device {
    /// The selector, such as `cuda:0`, by which this run's rows refer to it.
    pub id: String,
    /// The backend's name.
    pub backend: String,
    /// With the backend, this matches the device across runs, whatever its index or driver.
    pub identity: String,
    /// The name that the driver gives.
    pub name: String,
    /// Whether the backend has another device of this name, measured or not.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_namesake: bool,
    /// The maker or platform.
    pub vendor: String,
    /// The driver and its version.
    pub driver: String,
    /// `cpu`, `discrete-gpu`, `integrated-gpu`, `software` or `other`.
    pub kind: String,
    /// The PCI address, which is equal when two backends reach the same card.
    pub pci_address: Option<String>,
    /// The instruction set, such as `sm_90`.
    pub architecture: Option<String>,
    /// Multiprocessors or threads.
    pub compute_units: Option<u32>,
    /// All of its memory.
    pub memory_bytes: u64,
    /// The most that it was measured to do.
    pub ceilings: Ceilings,
    /// The peers that were looked for.
    pub peers: Vec<Peer>,
}

impl Device {
    /// The device of rows whose tool names none.
    pub fn host() -> Self {
        Self {
            id: "host".into(),
            backend: "host".into(),
            identity: "host".into(),
            name: "host".into(),
            kind: "cpu".into(),
            ..Self::default()
        }
    }

    /// Whether it is a real GPU.
    pub fn is_gpu(&self) -> bool {
        self.kind.ends_with("gpu")
    }
}

/// Another library that runs the same workloads on a device.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Peer {
    /// The variant of its rows, such as `peer:cublas`.
    pub variant: String,
    /// Its name as its makers write it.
    pub name: String,
    /// Its version, where it tells.
    pub version: Option<String>,
    /// The file that was loaded.
    pub library: Option<String>,
    /// How it was set up: threads, core type, math mode.
    pub configuration: Option<String>,
    /// Why it did not run, and the cure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unavailable: Option<String>,
}
