//! Memory that another library owns.

use std::fmt;

use crate::Window;

/// Memory of another library, which a backend is asked to [`import`](crate::Backend::import).
#[non_exhaustive]
pub struct Foreign {
    /// The address at which the buffer is to start. For kernels in Rust that is the memory's own. For
    /// the others it is rounded down to a multiple of 256 bytes.
    pub start: usize,
    /// The bytes of the buffer that exist; never none. Windows may start before them, but no kernel or
    /// copy uses any others.
    pub window: Window,
    /// Keeps the memory alive. Its drop may run any code, and use the device.
    pub owner: Box<dyn Send>,
}

impl Foreign {
    /// The `window` of a buffer at `start`.
    pub fn new(start: usize, window: Window, owner: Box<dyn Send>) -> Self {
        Self {
            start,
            window,
            owner,
        }
    }
}

impl fmt::Debug for Foreign {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Foreign")
            .field("start", &self.start)
            .field("window", &self.window)
            .finish_non_exhaustive()
    }
}
