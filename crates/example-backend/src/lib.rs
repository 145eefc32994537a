//! A whole backend in a crate of its own: it runs Rust kernels, one workgroup after another, on the
//! thread that launches them.
//!
//! It implements only the required methods of [`Backend`]. Every operation follows from its kernel
//! language, and timing, replay and transfers from the trait's defaults.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crosskern::backend::{Arg, Backend, NativeArg, NativeFn, RawLaunch};
use crosskern::{DeviceInfo, DeviceKind, Error, Language, Result, Source, Workgroup};

/// The most of the host's memory that one opening takes.
const MEMORY_BYTES: u64 = 2 << 30;

/// The device `serial:0`.
#[derive(Debug)]
pub struct Serial {
    /// What errors call the device.
    name: String,
    /// Held during a launch, so that `sync` on another thread can wait for it.
    running: Mutex<()>,
}

/// The unit of allocation, which gives buffers and scratch memory the alignment that kernels need.
#[derive(Debug)]
#[repr(C, align(64))]
struct Line([u8; 64]);

/// Uninitialised host memory.
#[derive(Debug)]
pub struct Memory {
    start: *mut u8,
    /// Empty: its spare capacity is the memory.
    _owner: Vec<Line>,
}

// SAFETY: the value owns its allocation, and the safe layer orders all accesses to it.
unsafe impl Send for Memory {}
// SAFETY: as for `Send`.
unsafe impl Sync for Memory {}

impl Memory {
    fn new(bytes: u64) -> Option<Self> {
        let lines = usize::try_from(bytes).ok()?.div_ceil(size_of::<Line>());
        let mut owner = Vec::<Line>::new();
        owner.try_reserve_exact(lines).ok()?;
        Some(Self {
            start: owner.as_mut_ptr().cast(),
            _owner: owner,
        })
    }

    fn at(&self, offset: u64) -> *mut u8 {
        self.start.wrapping_add(offset as usize)
    }

    fn window(&self, offset: u64, bytes: u64) -> *mut [u8] {
        ptr::slice_from_raw_parts_mut(self.at(offset), bytes as usize)
    }
}

impl Serial {
    fn turn(&self) -> MutexGuard<'_, ()> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn failure(&self, message: String) -> Error {
        Error::Driver {
            device: self.name.clone(),
            operation: "launch",
            message,
        }
    }

    /// # Safety
    ///
    /// As for [`Backend::launch`], and `scratch` must hold the launch's local bytes.
    unsafe fn run(&self, launch: &RawLaunch<'_, Self>, scratch: &Memory) -> Result<()> {
        let args = launch.args().iter().map(|arg| match *arg {
            Arg::Buffer(memory, part) => {
                Ok(NativeArg::Buffer(memory.window(part.offset, part.bytes)))
            }
            Arg::Value(bytes) => Ok(NativeArg::Value(bytes)),
            other => Err(self.failure(format!("a Rust kernel cannot take {other:?}"))),
        });
        let args = args.collect::<Result<Vec<_>>>()?;
        let (kernel, grid) = (launch.kernel(), launch.grid());
        let scratch = scratch.window(0, grid.local_bytes);
        let [width, height, depth] = grid.groups;
        let rows = (0..depth).flat_map(|z| (0..height).map(move |y| (y, z)));
        let ids = rows.flat_map(|(y, z)| (0..width).map(move |x| [x, y, z]));
        let run_all = AssertUnwindSafe(|| {
            for id in ids {
                // SAFETY: these are the launch's arguments, each id comes once, and the only
                // worker has the scratch memory to itself.
                kernel(&unsafe { Workgroup::new(id, grid.groups, 0, &args, scratch) });
            }
        });
        catch_unwind(run_all)
            .map_err(|panic| self.failure(format!("the kernel panicked: {}", text_of(&*panic))))
    }
}

fn text_of(panic: &dyn Any) -> &str {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    let literal = panic.downcast_ref::<&str>().copied();
    formatted.or(literal).unwrap_or("no message")
}

// SAFETY: each call finishes its work before it returns, so calls take effect in order and nothing
// is ever in flight. `run` calls each workgroup once, and each `Memory` is an aligned allocation.
unsafe impl Backend for Serial {
    const NAME: &'static str = "serial";

    type Buffer = Memory;
    type Kernel = NativeFn;
    type Recording = ();

    fn discover() -> Result<Vec<DeviceInfo>> {
        let mut info = DeviceInfo::new(Self::NAME, 0, "one thread", Language::Rust);
        info.kind = DeviceKind::Cpu;
        info.compute_units = Some(1);
        info.has_f64 = true;
        let limits = &mut info.limits;
        limits.memory_bytes = MEMORY_BYTES;
        limits.buffer_bytes = MEMORY_BYTES;
        limits.binding_bytes = MEMORY_BYTES;
        limits.binding_alignment = 1;
        limits.local_bytes = 1 << 20;
        limits.workgroup_size = 1;
        limits.workgroup_axes = [1; 3];
        Ok(vec![info])
    }

    fn open(info: &DeviceInfo) -> Result<Self> {
        Ok(Self {
            name: info.to_string(),
            running: Mutex::new(()),
        })
    }

    fn alloc(&self, bytes: u64) -> Result<Memory> {
        Memory::new(bytes).ok_or_else(|| Error::OutOfMemory {
            device: self.name.clone(),
            requested: bytes,
            available: bytes.saturating_sub(1),
        })
    }

    unsafe fn upload(&self, buffer: &Memory, offset: u64, data: &[u8]) -> Result<()> {
        // SAFETY: the safe layer has checked the range, and runs nothing else meanwhile.
        unsafe { ptr::copy_nonoverlapping(data.as_ptr(), buffer.at(offset), data.len()) };
        Ok(())
    }

    unsafe fn download(&self, buffer: &Memory, offset: u64, data: &mut [u8]) -> Result<()> {
        // SAFETY: as for `upload`, and the bytes have been written.
        unsafe { ptr::copy_nonoverlapping(buffer.at(offset), data.as_mut_ptr(), data.len()) };
        Ok(())
    }

    fn compile(&self, source: &Source) -> Result<NativeFn> {
        source.function().cloned().ok_or_else(|| Error::Compile {
            device: self.name.clone(),
            kernel: source.label().into(),
            log: "there is no compiler for text; pass a closure to `Source::rust`".into(),
        })
    }

    unsafe fn launch(&self, launches: &[RawLaunch<'_, Self>]) -> Result<()> {
        let local_bytes = launches.iter().map(|launch| launch.grid().local_bytes);
        let scratch = self.alloc(local_bytes.max().unwrap_or(0))?;
        let _turn = self.turn();
        // SAFETY: the caller's promises are passed on, and the scratch memory suits every launch.
        (launches.iter()).try_for_each(|launch| unsafe { self.run(launch, &scratch) })
    }

    fn sync(&self) -> Result<()> {
        drop(self.turn());
        Ok(())
    }
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/extending.md")]
struct Guide;
