//! A compiled kernel, with the backend's type erased.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::raw::Raw;
use crate::trials::Trials;
use crate::{DeviceInfo, Signature};

/// What a compiled kernel uses, where the driver tells.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelInfo {
    /// Registers per work item.
    pub registers: Option<u32>,
    /// Bytes per work item that do not fit in registers.
    pub spill_bytes: Option<u64>,
    /// Local memory that the kernel declares.
    pub local_bytes: Option<u64>,
}

pub(crate) struct Compiled {
    pub raw: Raw,
    pub label: Arc<str>,
    pub info: KernelInfo,
    pub signature: Option<Signature>,
    pub trials: Mutex<Trials>,
    pub device: Arc<DeviceInfo>,
}

/// A kernel compiled for one device. Clones share it.
#[derive(Clone)]
pub struct Kernel(pub(crate) Arc<Compiled>);

impl Kernel {
    /// The name under which messages refer to the kernel.
    pub fn label(&self) -> &str {
        &self.0.label
    }

    /// What the kernel uses, where the driver tells.
    #[inline]
    pub fn info(&self) -> KernelInfo {
        self.0.info
    }

    /// What the kernel takes, where the API reveals it.
    pub fn signature(&self) -> Option<&Signature> {
        self.0.signature.as_ref()
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kernel({} on {})", self.0.label, self.0.device)
    }
}
