//! Joins the backends in one enum.

use crosskern_core::{Backend, Executor, Job, Launch, Result, Runtime};
use enum_dispatch::enum_dispatch;

/// The calls that loops repeat, which reach a built-in backend without a virtual call, and the way
/// to all others.
#[enum_dispatch]
pub(crate) trait Dispatch {
    fn run_job(&self, job: &Job) -> Result<()>;

    fn launch_user(&self, launch: Vouched<'_>) -> Result<()>;

    fn executor(&self) -> &dyn Executor;

    fn into_executor(self) -> Box<dyn Executor>;
}

/// A launch that meets the conditions of [`Executor::launch`].
pub(crate) struct Vouched<'a>([Launch<'a>; 1]);

impl<'a> Vouched<'a> {
    /// # Safety
    ///
    /// As for [`Executor::launch`].
    pub unsafe fn new(launch: Launch<'a>) -> Self {
        Self([launch])
    }

    fn enqueue(self, executor: &(impl Executor + ?Sized)) -> Result<()> {
        // SAFETY: the type's invariant.
        unsafe { executor.launch(&self.0) }
    }
}

/// The safe layer over any backend.
#[enum_dispatch(Dispatch)]
#[allow(clippy::large_enum_variant, reason = "one per device, behind an `Arc`")]
pub(crate) enum AnyRuntime {
    #[cfg(feature = "cpu")]
    Cpu(Runtime<crosskern_cpu::Cpu>),
    #[cfg(feature = "cuda")]
    Cuda(Runtime<crosskern_cuda::Cuda>),
    #[cfg(feature = "opencl")]
    OpenCl(Runtime<crosskern_opencl::OpenCl>),
    #[cfg(feature = "wgpu")]
    Wgpu(Runtime<crosskern_wgpu::Wgpu>),
    /// A backend of another crate.
    Registered(Box<dyn Executor>),
}

impl<B: Backend> Dispatch for Runtime<B> {
    fn run_job(&self, job: &Job) -> Result<()> {
        self.run(job)
    }

    fn launch_user(&self, launch: Vouched<'_>) -> Result<()> {
        launch.enqueue(self)
    }

    fn executor(&self) -> &dyn Executor {
        self
    }

    fn into_executor(self) -> Box<dyn Executor> {
        Box::new(self)
    }
}

impl Dispatch for Box<dyn Executor> {
    fn run_job(&self, job: &Job) -> Result<()> {
        self.run(job)
    }

    fn launch_user(&self, launch: Vouched<'_>) -> Result<()> {
        launch.enqueue(&**self)
    }

    fn executor(&self) -> &dyn Executor {
        &**self
    }

    fn into_executor(self) -> Box<dyn Executor> {
        self
    }
}
