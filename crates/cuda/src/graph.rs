//! Recordings, as CUDA graphs.
//!
//! Nodes are added one by one. Stream capture would be spoilt by other threads' calls.

use std::ptr;
use std::sync::Arc;

use crosskern_core::{RawLaunch, Result};
use cudarc::driver::result::graph;
use cudarc::driver::sys::{self, CUDA_KERNEL_NODE_PARAMS, CUgraph, CUgraphExec, CUgraphNode};

use crate::stream::{Status, Stream};
use crate::{Cuda, kernel};

/// A chain of launches that the driver takes in one call.
pub struct Graph {
    executable: CUgraphExec,
    stream: Arc<Stream>,
}

// SAFETY: a graph belongs to a context, not to a thread.
unsafe impl Send for Graph {}
// SAFETY: the only shared use is a replay, and the safe layer runs one at a time.
unsafe impl Sync for Graph {}

impl Graph {
    pub(crate) fn new(stream: &Arc<Stream>, launches: &[RawLaunch<'_, Cuda>]) -> Result<Self> {
        launches.iter().try_for_each(kernel::check)?;
        stream.enter("record", || {
            let (mut template, mut executable) = (ptr::null_mut(), ptr::null_mut());
            // SAFETY: the launches are checked, and an executable graph does not refer to the
            // template, which is destroyed once.
            unsafe {
                sys::cuGraphCreate(&mut template, 0).result()?;
                let built = chain(template, launches).and_then(|()| {
                    sys::cuGraphInstantiateWithFlags(&mut executable, template, 0).result()
                });
                let _ = graph::destroy(template);
                built?;
            }
            let stream = Arc::clone(stream);
            let recorded = Self { executable, stream };
            // SAFETY: both handles are alive. This runs nothing, and spares the first replay the copy.
            unsafe { graph::upload(executable, recorded.stream.raw) }?;
            Ok(recorded)
        })
    }

    /// # Safety
    ///
    /// As for `Backend::replay`.
    pub(crate) unsafe fn launch(&self, times: u64) -> Result<()> {
        // SAFETY: as the caller promises.
        let once = |_| unsafe { graph::launch(self.executable, self.stream.raw) };
        self.stream
            .enter("replay", || (0..times).try_for_each(once))
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: the graph is owned, and not used again.
        let destroy = || unsafe { graph::exec_destroy(self.executable) };
        self.stream.retire(destroy);
    }
}

/// Adds a node for each launch, each after the one before.
///
/// # Safety
///
/// `graph` must be alive, and the launches must have passed [`kernel::check`].
unsafe fn chain(graph: CUgraph, launches: &[RawLaunch<'_, Cuda>]) -> Status {
    let mut last: Option<CUgraphNode> = None;
    for launch in launches {
        let grid = launch.grid();
        let mut node = ptr::null_mut();
        let status = kernel::with_arguments(launch, |arguments| {
            let parameters = CUDA_KERNEL_NODE_PARAMS {
                func: launch.kernel().function,
                gridDimX: grid.groups[0],
                gridDimY: grid.groups[1],
                gridDimZ: grid.groups[2],
                blockDimX: grid.workgroup[0],
                blockDimY: grid.workgroup[1],
                blockDimZ: grid.workgroup[2],
                sharedMemBytes: grid.local_bytes as u32,
                kernelParams: arguments,
                extra: ptr::null_mut(),
                kern: ptr::null_mut(),
                ctx: ptr::null_mut(),
            };
            let after = last.as_ref().map_or(ptr::null(), ptr::from_ref);
            let count = usize::from(last.is_some());
            // SAFETY: `after` has `count` nodes, and the driver copies the arguments.
            unsafe { sys::cuGraphAddKernelNode_v2(&mut node, graph, after, count, &parameters) }
        });
        status.result()?;
        last = Some(node);
    }
    Ok(())
}
