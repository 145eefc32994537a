//! Shared handles to a device's objects, with the backend's types erased.

use std::any::{Any, TypeId};
use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;

use crate::runtime::{Allocation, Captured, Trials};
use crate::{DeviceInfo, KernelInfo, ReplayMethod, Signature};

/// A backend's own buffer, kernel or recording.
pub(crate) struct Raw {
    /// That of `value`, which would cost each argument of a launch a virtual call.
    type_id: TypeId,
    value: Box<dyn Any + Send + Sync>,
}

impl Raw {
    pub fn new<T: Any + Send + Sync>(value: T) -> Self {
        Self {
            type_id: TypeId::of::<T>(),
            value: Box::new(value),
        }
    }

    /// The value, if it is a `T`.
    #[inline]
    pub fn get<T: Any>(&self) -> Option<&T> {
        let value = std::ptr::from_ref(&*self.value).cast::<T>();
        // SAFETY: `new` has noted the value's type, and nothing replaces the value.
        (self.type_id == TypeId::of::<T>()).then(|| unsafe { &*value })
    }
}

/// Device memory. Clones share it, and the last one to go returns it to the pool.
#[derive(Clone)]
pub struct Buffer(pub(crate) Arc<Allocation>);

impl Buffer {
    /// The size in bytes.
    #[inline]
    pub fn bytes(&self) -> u64 {
        self.0.bytes()
    }

    /// Whether both handles are to the same memory.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} bytes on {})", self.bytes(), self.0.device())
    }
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

/// A launch list that can be replayed. It keeps its kernels, buffers and temporaries alive.
pub struct Recording {
    // Declared first, so that it is dropped before what it refers to.
    pub(crate) raw: Option<Raw>,
    pub(crate) launches: Vec<Captured>,
    /// Those that the launches touch, each once.
    pub(crate) buffers: Vec<Buffer>,
    pub(crate) method: ReplayMethod,
    /// The time of one turn, once that is known to fit a submission.
    pub(crate) predicted: OnceLock<Duration>,
    pub(crate) device: Arc<DeviceInfo>,
}

impl Recording {
    /// The number of launches in one replay.
    pub fn launches(&self) -> usize {
        self.launches.len()
    }

    /// How it is replayed.
    pub fn method(&self) -> ReplayMethod {
        self.method
    }

    /// What traces call a replay: the first few of its distinct kernels.
    pub(crate) fn label(&self) -> String {
        const SHOWN: usize = 3;
        let mut names = Vec::new();
        for launch in &self.launches {
            let name = launch.launch().kernel().label();
            if !names.contains(&name) {
                if names.len() == SHOWN {
                    names.push("more");
                    break;
                }
                names.push(name);
            }
        }
        format!("replay of {}", names.join(", "))
    }
}

impl fmt::Debug for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = self.launches();
        write!(f, "Recording({count} launches on {})", self.device)
    }
}
