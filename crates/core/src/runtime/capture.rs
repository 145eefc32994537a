//! Diverts one thread's launches into a recording.
//!
//! The state is per thread, so other threads go on using the device while one records.

use std::cell::RefCell;
use std::sync::Arc;

use crate::{Arg, Buffer, DeviceInfo, Grid, Kernel, Launch, Window};

/// A launch that owns what it refers to.
#[derive(Clone)]
pub(crate) struct Captured {
    kernel: Kernel,
    grid: Grid,
    args: Vec<CapturedArg>,
}

#[derive(Clone)]
enum CapturedArg {
    Buffer(Buffer, Window),
    Value(Vec<u8>),
    Local(u64),
    Null,
}

impl Captured {
    fn new(launch: &Launch<'_>) -> Self {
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
        }
    }

    pub fn launch(&self) -> Launch<'_> {
        let args = self.args.iter().map(|arg| match arg {
            CapturedArg::Buffer(buffer, window) => Arg::Buffer(buffer, *window),
            CapturedArg::Value(bytes) => Arg::Value(bytes),
            CapturedArg::Local(bytes) => Arg::Local(*bytes),
            CapturedArg::Null => Arg::Null,
        });
        Launch::new(&self.kernel, self.grid, args)
    }
}

type Open = (Arc<DeviceInfo>, Vec<Captured>);

thread_local! {
    /// This thread's open recordings, innermost last.
    static OPEN: RefCell<Vec<Open>> = const { RefCell::new(Vec::new()) };
}

/// Calls `action` on the innermost open recording of `device`, if there is one.
#[inline]
fn with_open(device: &Arc<DeviceInfo>, action: impl FnOnce(&mut Vec<Captured>)) -> bool {
    let find = |open: &RefCell<Vec<Open>>| {
        let mut open = open.borrow_mut();
        let found = open.iter_mut().rfind(|(of, _)| Arc::ptr_eq(of, device));
        found.map(|(_, launches)| action(launches)).is_some()
    };
    // A thread that is shutting down has no open recording.
    OPEN.try_with(find).unwrap_or(false)
}

pub(super) fn is_open(device: &Arc<DeviceInfo>) -> bool {
    with_open(device, |_| ())
}

/// Adds `launches` to the open recording of `device`, and says whether there is one.
#[inline]
pub(super) fn divert(device: &Arc<DeviceInfo>, launches: &[Launch<'_>]) -> bool {
    with_open(device, |list| {
        list.extend(launches.iter().map(Captured::new))
    })
}

/// Runs `body` with a recording open, and returns what it launched.
pub(super) fn collect<T>(device: &Arc<DeviceInfo>, body: impl FnOnce() -> T) -> (T, Vec<Captured>) {
    /// Closes the recording even if `body` panics.
    struct Close;
    impl Drop for Close {
        fn drop(&mut self) {
            drop(OPEN.with_borrow_mut(Vec::pop));
        }
    }

    OPEN.with_borrow_mut(|open| open.push((Arc::clone(device), Vec::new())));
    let _close = Close;
    let result = body();
    let mut launches = Vec::new();
    with_open(device, |list| launches = std::mem::take(list));
    (result, launches)
}
