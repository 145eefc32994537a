//! Recordings, as CUDA graphs.
//!
//! Nodes are added one by one. Stream capture would be spoilt by other threads' calls.
//!
//! Every edge is a full dependency. A programmatic one would start a kernel before its predecessor's
//! writes are visible, which is sound only if the kernel begins with `griddepcontrol.wait` and no load
//! is moved above that. Neither can be promised for a user's kernel.

use std::ptr;
use std::sync::Arc;

use crosskern_core::{Launch, Result};

use crate::buffer::Buffer;
use crate::driver::{self, Handle, KernelNode, Status};
use crate::kernel::{self, Kernel};
use crate::stream::Stream;

/// A short sequence is repeated in graphs of up to this many nodes. The step from one graph to the
/// next costs as much as a few tiny kernels, and each node costs microseconds to prepare.
const UNROLLED_NODES: usize = 256;

/// A chain of launches that the driver takes in one call.
pub struct Graph {
    /// Entry k runs the sequence 2^k times. All are made at once, so a replay allocates nothing.
    unrolled: Vec<Handle>,
    stream: Arc<Stream>,
}

// SAFETY: a graph belongs to a context, not to a thread.
unsafe impl Send for Graph {}
// SAFETY: the only shared use is a replay, and the safe layer runs one at a time.
unsafe impl Sync for Graph {}

impl Graph {
    pub(crate) fn new(
        stream: &Arc<Stream>,
        launches: &[Launch<'_, Kernel, Buffer>],
    ) -> Result<Self> {
        launches.iter().try_for_each(kernel::check)?;
        let doublings = (UNROLLED_NODES / launches.len().max(1)).max(1).ilog2();
        let mut recorded = Self {
            unrolled: Vec::new(),
            stream: Arc::clone(stream),
        };
        stream.enter("record", || {
            (0..=doublings).try_for_each(|level| {
                // SAFETY: the launches are checked.
                let executable = unsafe { instantiate(launches, 1 << level) }?;
                recorded.unrolled.push(executable);
                // SAFETY: both are alive. This runs nothing, and spares the first replay the copy.
                unsafe { driver::cuGraphUpload(executable, stream.raw) }
            })
        })?;
        Ok(recorded)
    }

    /// # Safety
    ///
    /// As for `Backend::replay`. The context must be current.
    pub(crate) unsafe fn enqueue(&self, times: u64) -> Status {
        // SAFETY: the caller has made the context current, and keeps the graph's buffers alive.
        let launch =
            |level: usize| unsafe { driver::cuGraphLaunch(self.unrolled[level], self.stream.raw) };
        levels(times, self.unrolled.len() - 1).try_for_each(launch)
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: the graphs are owned, and not used again.
        let destroy = |executable| unsafe { driver::cuGraphExecDestroy(executable) };
        self.stream
            .retire(|| self.unrolled.drain(..).try_for_each(destroy));
    }
}

/// The fewest exponents up to `top` whose powers of two add up to `times`.
fn levels(times: u64, top: usize) -> impl Iterator<Item = usize> {
    let rest = (0..top)
        .rev()
        .filter(move |level| (times >> level) & 1 == 1);
    (0..times >> top).map(move |_| top).chain(rest)
}

/// An executable graph that runs `launches` `times` times.
///
/// # Safety
///
/// The launches must have passed [`kernel::check`], and the context be current.
unsafe fn instantiate(launches: &[Launch<'_, Kernel, Buffer>], times: usize) -> Status<Handle> {
    let (mut template, mut executable) = (ptr::null_mut(), ptr::null_mut());
    // SAFETY: an executable graph does not refer to the template, which is destroyed once.
    unsafe {
        driver::cuGraphCreate(&mut template, 0)?;
        let built = chain(template, launches, times)
            .and_then(|()| driver::cuGraphInstantiateWithFlags(&mut executable, template, 0));
        let _ = driver::cuGraphDestroy(template);
        built.map(|()| executable)
    }
}

/// Adds a node for each launch, `times` over, each after the one before.
///
/// # Safety
///
/// `graph` must be alive, and the launches must have passed [`kernel::check`].
unsafe fn chain(graph: Handle, launches: &[Launch<'_, Kernel, Buffer>], times: usize) -> Status {
    let mut last: Option<Handle> = None;
    for launch in (0..times).flat_map(|_| launches) {
        let grid = launch.grid();
        let mut node = ptr::null_mut();
        kernel::with_arguments(launch, |arguments| {
            let parameters = KernelNode {
                function: launch.kernel().function,
                groups: grid.groups,
                workgroup: grid.workgroup,
                shared_bytes: grid.local_bytes as u32,
                arguments,
                unused: [ptr::null_mut(); 3],
            };
            let after = last.as_ref().map_or(ptr::null(), ptr::from_ref);
            let count = usize::from(last.is_some());
            // SAFETY: `after` has `count` nodes, and the driver copies the arguments.
            unsafe { driver::cuGraphAddKernelNode_v2(&mut node, graph, after, count, &parameters) }
        })?;
        last = Some(node);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::levels;

    #[test]
    fn unrolled_graphs_add_up_to_the_count() {
        for top in 0..=8 {
            for times in (0..600).chain([1_000_003]) {
                let total: u64 = levels(times, top).map(|level| 1 << level).sum();
                assert_eq!(total, times);
                assert!(levels(times, top).all(|level| level <= top));
            }
        }
    }
}
