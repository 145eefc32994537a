//! A recorded launch list.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crate::raw::Raw;
use crate::{Arg, Buffer, DeviceInfo, Grid, Kernel, Launch, ReplayMethod, Window};

/// A launch that owns what it refers to.
#[derive(Clone)]
pub(crate) struct Captured {
    kernel: Kernel,
    grid: Grid,
    args: Vec<CapturedArg>,
    predicted: Option<Duration>,
}

#[derive(Clone)]
enum CapturedArg {
    Buffer(Buffer, Window),
    Value(Vec<u8>),
    Local(u64),
    Null,
}

impl Captured {
    pub fn new(launch: &Launch<'_>) -> Self {
        let own = |arg: &Arg<'_>| match *arg {
            Arg::Buffer(buffer, window) => CapturedArg::Buffer(buffer.clone(), window),
            Arg::Value(bytes) => CapturedArg::Value(bytes.to_vec()),
            Arg::Local(bytes) => CapturedArg::Local(bytes),
            Arg::Null => CapturedArg::Null,
        };
        Self {
            kernel: launch.kernel().clone(),
            grid: launch.grid(),
            args: launch.args().iter().map(own).collect(),
            predicted: launch.predicted,
        }
    }

    pub fn launch(&self) -> Launch<'_> {
        let args = self.args.iter().map(|arg| match arg {
            CapturedArg::Buffer(buffer, window) => Arg::Buffer(buffer, *window),
            CapturedArg::Value(bytes) => Arg::Value(bytes),
            CapturedArg::Local(bytes) => Arg::Local(*bytes),
            CapturedArg::Null => Arg::Null,
        });
        let mut launch = Launch::new(&self.kernel, self.grid, args);
        launch.predicted = self.predicted;
        launch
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
