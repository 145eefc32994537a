//! A recorded launch, with its windows resolved to addresses.

use crosskern_core::{Grid, Launch, NativeArg};

use crate::kernel::Kernel;
use crate::memory::Memory;
use crate::task;

enum Kept {
    Window(NativeArg<'static>),
    Value(Box<[u8]>),
}

pub(crate) struct RecordedLaunch {
    pub kernel: Kernel,
    pub grid: Grid,
    args: Vec<Kept>,
}

impl RecordedLaunch {
    pub fn new(launch: &Launch<'_, Kernel, Memory>) -> Self {
        let keep = |arg| match arg {
            NativeArg::Buffer(window) => Kept::Window(NativeArg::Buffer(window)),
            NativeArg::Value(bytes) => Kept::Value(bytes.into()),
            _ => Kept::Value(Box::default()),
        };
        Self {
            kernel: launch.kernel().clone(),
            grid: launch.grid(),
            args: task::arguments(launch).map(keep).collect(),
        }
    }

    pub fn arguments(&self) -> impl Iterator<Item = NativeArg<'_>> {
        self.args.iter().map(|arg| match arg {
            Kept::Window(window) => *window,
            Kept::Value(bytes) => NativeArg::Value(bytes),
        })
    }
}
