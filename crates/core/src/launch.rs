//! One kernel launch: its grid and its arguments.

use std::time::Duration;

use smallvec::SmallVec;

use crate::{Buffer, Kernel};

/// Launch lists are short, and building one must not allocate.
pub(crate) type List<T> = SmallVec<[T; 2]>;

/// How many workgroups run, and how large each is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Grid {
    /// Workgroups along each axis.
    pub groups: [u32; 3],
    /// Work items per workgroup along each axis; `[1, 1, 1]` for a Rust kernel.
    pub workgroup: [u32; 3],
    /// Local memory per workgroup, beyond what the kernel declares itself.
    pub local_bytes: u64,
}

impl Grid {
    /// `groups` workgroups of `workgroup` work items each.
    pub fn new(groups: [u32; 3], workgroup: [u32; 3]) -> Self {
        Self {
            groups,
            workgroup,
            local_bytes: 0,
        }
    }

    /// A grid with one axis.
    pub fn linear(groups: u32, workgroup: u32) -> Self {
        Self::new([groups, 1, 1], [workgroup, 1, 1])
    }

    /// Gives each workgroup `bytes` of local memory.
    #[must_use]
    pub fn with_local_bytes(mut self, bytes: u64) -> Self {
        self.local_bytes = bytes;
        self
    }

    /// Whether no workgroup runs.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.groups.contains(&0)
    }
}

/// The part of a buffer that a kernel argument or a copy covers. It will get no other field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    /// The first byte.
    pub offset: u64,
    /// The length in bytes.
    pub bytes: u64,
}

impl Window {
    /// The first `bytes` bytes.
    pub fn first(bytes: u64) -> Self {
        Self { offset: 0, bytes }
    }
}

/// One kernel argument. [`Language`](crate::Language) says how it reaches the kernel.
///
/// `B` is a backend's [buffer](crate::Backend::Buffer); its default is internal. A backend refuses a
/// kind that it does not know, and built-in operations never pass it one.
#[derive(Debug)]
#[non_exhaustive]
pub enum Arg<'a, B = Buffer> {
    /// A window of a buffer.
    Buffer(&'a B, Window),
    /// A number or a struct, as bytes.
    Value(&'a [u8]),
    /// This many bytes of local memory, for a `__local` parameter in OpenCL.
    Local(u64),
    /// A null pointer, for an optional buffer in OpenCL or CUDA.
    Null,
}

impl<B> Clone for Arg<'_, B> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<B> Copy for Arg<'_, B> {}

/// A kernel with its grid and arguments.
///
/// A backend names it as [`RawLaunch`](crate::RawLaunch). The defaults of `K` and `B` are internal.
#[derive(Debug)]
pub struct Launch<'a, K = Kernel, B = Buffer> {
    kernel: &'a K,
    grid: Grid,
    args: SmallVec<[Arg<'a, B>; 8]>,
    /// How long a planner expects it to take.
    pub(crate) predicted: Option<Duration>,
}

impl<K, B> Clone for Launch<'_, K, B> {
    fn clone(&self) -> Self {
        Self {
            args: self.args.clone(),
            ..*self
        }
    }
}

impl<'a, K, B> Launch<'a, K, B> {
    /// A launch of `kernel` over `grid`.
    pub fn new(kernel: &'a K, grid: Grid, args: impl IntoIterator<Item = Arg<'a, B>>) -> Self {
        Self {
            kernel,
            grid,
            args: args.into_iter().collect(),
            predicted: None,
        }
    }

    /// The kernel.
    pub fn kernel(&self) -> &'a K {
        self.kernel
    }

    /// The grid.
    pub fn grid(&self) -> Grid {
        self.grid
    }

    /// The arguments, in the kernel's order.
    pub fn args(&self) -> &[Arg<'a, B>] {
        &self.args
    }

    pub(crate) fn buffers(&self) -> impl Iterator<Item = &'a B> {
        self.args.iter().filter_map(|arg| match *arg {
            Arg::Buffer(buffer, _) => Some(buffer),
            Arg::Value(_) | Arg::Local(_) | Arg::Null => None,
        })
    }

    /// Adds a launch without arguments to `list`. They are then pushed where it lies, which spares a
    /// copy of them all.
    #[inline(always)]
    pub(crate) fn start<'l>(list: &'l mut List<Self>, kernel: &'a K, grid: Grid) -> &'l mut Self {
        let (index, args) = (list.len(), SmallVec::new());
        list.push(Self {
            kernel,
            grid,
            args,
            predicted: None,
        });
        &mut list[index]
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, arg: Arg<'a, B>) {
        self.args.push(arg);
    }
}
