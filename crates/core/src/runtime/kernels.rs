//! Finds the kernels of a plan's steps, and compiles each once.

use std::collections::HashSet;
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;

use super::Runtime;
use crate::source::Text;
use crate::{Backend, Executor, Kernel, Language, Plan, Result, Source, Step};

/// A compiler can take hundreds of megabytes, so no more than this many run at once.
const MOST_COMPILERS: usize = 8;
/// Compilers recurse deeply, and expect the stack of a main thread.
const COMPILER_STACK: usize = 8 << 20;

impl<B: Backend> Runtime<B> {
    /// Compiles side by side those kernels of `plan` that the device does not have.
    #[cold]
    pub(super) fn compile_missing(&self, plan: &Plan) -> Result<()> {
        if self.info.language == Language::Rust {
            return Ok(());
        }
        let (known, mut seen) = (self.kernels.lock(), HashSet::new());
        let mut is_missing = |key| !known.contains_key(key) && seen.insert(key);
        let steps = plan.steps.iter().filter(|step| step.kernel.get().is_none());
        let missing = Vec::from_iter(
            steps.filter(|step| step.source.cache_key().is_some_and(&mut is_missing)),
        );
        drop(known);
        if missing.len() < 2 {
            return Ok(());
        }
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let helpers = cores.min(missing.len()).min(MOST_COMPILERS) - 1;
        let (left, outcome) = (Mutex::new(missing.into_iter()), Mutex::new(Ok(())));
        let next = || left.lock().next().filter(|_| outcome.lock().is_ok());
        let work = || {
            while let Some(step) = next() {
                if let Err(error) = self.compile_step(step) {
                    *outcome.lock() = Err(error);
                }
            }
        };
        thread::scope(|scope| {
            // This thread does the share of any that cannot start.
            (0..helpers).for_each(|_| {
                drop(
                    thread::Builder::new()
                        .stack_size(COMPILER_STACK)
                        .spawn_scoped(scope, work),
                )
            });
            work();
        });
        outcome.into_inner()
    }

    #[inline]
    pub(super) fn kernel_of<'a>(&self, step: &'a Step) -> Result<&'a Kernel> {
        (step.kernel.get()).map_or_else(|| self.compile_step(step), Ok)
    }

    #[cold]
    fn compile_step<'a>(&self, step: &'a Step) -> Result<&'a Kernel> {
        let kernel = match step.source.cache_key() {
            Some(key) => self.compile_once(key, &step.source)?,
            None => self.compile(&step.source)?,
        };
        Ok(step.kernel.get_or_init(|| kernel))
    }

    /// A failure is not remembered, as it may come from a passing lack of memory.
    fn compile_once(&self, key: &Text, source: &Source) -> Result<Kernel> {
        let mut kernels = self.kernels.lock();
        let entry = match kernels.get(key) {
            Some(entry) => Arc::clone(entry),
            None => Arc::clone(kernels.entry(key.clone()).or_default()),
        };
        drop(kernels);
        let mut entry = entry.lock();
        match &*entry {
            Some(kernel) => Ok(kernel.clone()),
            None => Ok(entry.insert(self.compile(source)?).clone()),
        }
    }
}
