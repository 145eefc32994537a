//! Diverts one thread's launches into a recording.
//!
//! The state is per thread, so other threads go on using the device while one records.

use std::cell::RefCell;
use std::sync::Arc;

use super::stealing::NoStealing;
use crate::recording::Captured;
use crate::{DeviceInfo, Error, Launch, Result};

/// A recording that is being made.
struct Open {
    device: Arc<DeviceInfo>,
    /// They are dropped only after this has left the list, as a foreign buffer's owner may use the device.
    launches: Vec<Captured>,
    /// Why a launch has been refused, which the closure may not have seen.
    refusal: Option<Error>,
    guard: Option<NoStealing>,
}

thread_local! {
    /// This thread's open recordings, innermost last.
    static OPEN: RefCell<Vec<Open>> = const { RefCell::new(Vec::new()) };
}

/// Calls `action` on the innermost open recording of `device`, if there is one.
#[inline]
fn with_open<T>(device: &Arc<DeviceInfo>, action: impl FnOnce(&mut Open) -> T) -> Option<T> {
    let find = |open: &RefCell<Vec<Open>>| {
        let mut open = open.borrow_mut();
        let found = open.iter_mut().rfind(|it| Arc::ptr_eq(&it.device, device));
        found.map(action)
    };
    // A thread that is shutting down has no open recording.
    OPEN.try_with(find).ok()?
}

pub(super) fn is_open(device: &Arc<DeviceInfo>) -> bool {
    with_open(device, |_| ()).is_some()
}

/// Adds `launches` to the open recording of `device`, and says whether there is one.
#[inline]
pub(super) fn divert(device: &Arc<DeviceInfo>, launches: &[Launch<'_>]) -> Result<bool> {
    let add = |open: &mut Open| {
        if open.guard.as_ref().is_some_and(|guard| !guard.vouches()) {
            open.refusal = Some(Error::Invalid {
                operation: "record",
                problem:
                    "this rayon worker has waited for seconds inside a recording, so a launch \
                          on it may now be another job's; do rayon's work before the recording"
                        .into(),
            });
        }
        open.refusal.clone().map_or(Ok(()), Err)?;
        open.launches.extend(launches.iter().map(Captured::new));
        Ok(true)
    };
    with_open(device, add).unwrap_or(Ok(false))
}

/// Opens a recording of `device` on this thread.
pub(super) fn open(device: &Arc<DeviceInfo>) {
    let open = Open {
        device: Arc::clone(device),
        launches: Vec::new(),
        refusal: None,
        guard: NoStealing::begin(),
    };
    OPEN.with_borrow_mut(|all| all.push(open));
}

/// Ends its innermost one, and returns what was launched in it.
pub(super) fn close(device: &Arc<DeviceInfo>) -> Result<Vec<Captured>> {
    let closed = OPEN.with_borrow_mut(|all| {
        let position = all.iter().rposition(|it| Arc::ptr_eq(&it.device, device))?;
        Some(all.remove(position))
    });
    closed.map_or(Ok(Vec::new()), |open| {
        open.refusal.map_or(Ok(open.launches), Err)
    })
}
