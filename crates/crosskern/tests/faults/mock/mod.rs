//! A backend that runs Rust kernels on the caller's thread, and fails the call that it is told to.
//! It has recordings, pinned memory and events, as a GPU has, and a clock that reads zero.

pub mod ledger;

use std::alloc::{self, Layout};
use std::ptr::{self, NonNull};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crosskern::backend::{
    Arg, Backend, Direction, Event, NativeArg, NativeFn, Pinned, PinnedCopy, RawLaunch,
};
use crosskern::{Device, DeviceInfo, Error, Grid, Language, Result, Source, Workgroup};

use ledger::{Entry, Fault, Kind, call, draw, driver_error, outcome};

pub fn open() -> Result<Device> {
    Device::register::<Mock>()?;
    Device::open(Mock::NAME)
}

/// Memory that starts as NaNs.
struct Block(NonNull<u8>, Layout);

// SAFETY: the block belongs to this value alone, which hands out only raw pointers.
unsafe impl Send for Block {}
// SAFETY: as for `Send`.
unsafe impl Sync for Block {}

impl Block {
    fn new(bytes: u64) -> Self {
        let layout = Layout::from_size_align(bytes.max(1) as usize, 64).unwrap();
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe { alloc::alloc(layout) }).unwrap();
        // SAFETY: the block has this size.
        unsafe { start.write_bytes(0xff, layout.size()) };
        Self(start, layout)
    }

    fn window(&self, offset: u64, bytes: u64) -> *mut [u8] {
        assert!(offset + bytes <= self.1.size() as u64);
        let start = self.0.as_ptr().wrapping_add(offset as usize);
        ptr::slice_from_raw_parts_mut(start, bytes as usize)
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: `new` allocated the block with this layout.
        unsafe { alloc::dealloc(self.0.as_ptr(), self.1) }
    }
}

/// A value that the ledger counts.
struct Counted<T> {
    value: T,
    _entry: Entry,
}

fn counted<T>(value: T, _entry: Entry) -> Counted<T> {
    Counted { value, _entry }
}

impl Pinned for Counted<Block> {
    fn start(&self) -> NonNull<u8> {
        self.value.0
    }
}

/// Work has ended when its event is made, which holds how.
impl Event for Counted<Result<()>> {
    fn is_done(&self) -> Result<bool> {
        self.wait().map(|()| true)
    }

    fn wait(&self) -> Result<()> {
        self.value.clone()
    }
}

fn event(end: Result<()>) -> Box<dyn Event> {
    Box::new(counted(end, Entry::new(Kind::Event)))
}

enum Argument {
    Buffer(Arc<Counted<Block>>, u64, u64),
    Value(Vec<u8>),
}

/// A launch that owns its arguments.
struct OwnedLaunch(NativeFn, Grid, Vec<Argument>);

impl OwnedLaunch {
    fn new(launch: &RawLaunch<'_, Mock>) -> Self {
        let own = |arg: &Arg<'_, Arc<Counted<Block>>>| match *arg {
            Arg::Buffer(buffer, at) => Argument::Buffer(Arc::clone(buffer), at.offset, at.bytes),
            Arg::Value(bytes) => Argument::Value(bytes.to_vec()),
            _ => unreachable!("a Rust kernel takes buffers and values"),
        };
        let args = launch.args().iter().map(own).collect();
        Self(Arc::clone(&launch.kernel().value), launch.grid(), args)
    }

    /// # Safety
    ///
    /// As for [`Backend::launch`].
    unsafe fn run(&self) {
        let Self(function, grid, arguments) = self;
        let args = Vec::from_iter(arguments.iter().map(|argument| match argument {
            Argument::Buffer(of, offset, bytes) => {
                NativeArg::Buffer(of.value.window(*offset, *bytes))
            }
            Argument::Value(bytes) => NativeArg::Value(bytes),
        }));
        let (scratch, [x, y, z]) = (Block::new(grid.local_bytes), grid.groups);
        for nth in 0..x * y * z {
            let (id, local) = (
                [nth % x, nth / x % y, nth / (x * y)],
                scratch.window(0, grid.local_bytes),
            );
            // SAFETY: each workgroup comes once, alone, with the launch's arguments.
            function(&unsafe { Workgroup::new(id, grid.groups, 0, &args, local) });
        }
    }
}

struct Mock {
    /// The failure of enqueued work that no wait has reported yet.
    late: Mutex<Option<Error>>,
    _entry: Entry,
}

impl Mock {
    fn enqueue(&self, name: &'static str, work: impl FnOnce()) -> Result<()> {
        match draw(name) {
            Some(Fault::Late) => *self.late.lock().unwrap() = Some(driver_error(name)),
            Some(Fault::Silent) => {}
            fault => {
                work();
                outcome(name, fault)?;
            }
        }
        Ok(())
    }

    fn wait(&self, name: &'static str) -> Result<()> {
        call(name)?;
        self.late.lock().unwrap().take().map_or(Ok(()), Err)
    }
}

// SAFETY: each call does its work before it returns, or it or a later one reports an error. The
// exception, a silent fault, leaves only initialised memory as it was.
unsafe impl Backend for Mock {
    const NAME: &'static str = "mock";
    type Buffer = Arc<Counted<Block>>;
    type Kernel = Counted<NativeFn>;
    type Recording = Counted<Vec<OwnedLaunch>>;

    fn discover() -> Result<Vec<DeviceInfo>> {
        call("discover")?;
        let mut info = DeviceInfo::new(Self::NAME, 0, "mock", Language::Rust);
        // With several units a long sum is split, and with little memory a flush is short.
        (info.compute_units, info.limits.memory_bytes) = (Some(4), 64 << 20);
        Ok(vec![info])
    }

    fn open(_: &DeviceInfo) -> Result<Self> {
        call("open")?;
        Ok(Self {
            late: Mutex::default(),
            _entry: Entry::new(Kind::Backend),
        })
    }

    fn alloc(&self, bytes: u64) -> Result<Self::Buffer> {
        call("alloc")?;
        let entry = Entry::of_memory(Kind::Buffer, bytes)?;
        Ok(Arc::new(counted(Block::new(bytes), entry)))
    }

    unsafe fn upload(&self, buffer: &Self::Buffer, offset: u64, data: &[u8]) -> Result<()> {
        let to = buffer.value.window(offset, data.len() as u64);
        // SAFETY: nothing else uses the buffer meanwhile.
        self.enqueue("upload", || unsafe { (*to).copy_from_slice(data) })
    }

    unsafe fn download(&self, buffer: &Self::Buffer, offset: u64, data: &mut [u8]) -> Result<()> {
        self.wait("download")?;
        // SAFETY: nothing else uses the buffer meanwhile.
        data.copy_from_slice(unsafe { &*buffer.value.window(offset, data.len() as u64) });
        Ok(())
    }

    fn compile(&self, source: &Source) -> Result<Self::Kernel> {
        call("compile")?;
        let function = Arc::clone(source.function().unwrap());
        Ok(counted(function, Entry::new(Kind::Kernel)))
    }

    unsafe fn launch(&self, launches: &[RawLaunch<'_, Self>]) -> Result<()> {
        let steps = launches.iter().map(OwnedLaunch::new);
        // SAFETY: the caller's promises are passed on.
        self.enqueue("launch", || steps.for_each(|step| unsafe { step.run() }))
    }

    fn sync(&self) -> Result<()> {
        self.wait("sync")
    }

    fn timed_launch(
        &self,
        _: bool,
        enqueue: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Option<Duration>> {
        call("timed_launch")?;
        enqueue()?;
        self.sync().map(|()| Some(Duration::ZERO))
    }

    unsafe fn record(&self, launches: &[RawLaunch<'_, Self>]) -> Result<Option<Self::Recording>> {
        call("record")?;
        let steps = launches.iter().map(OwnedLaunch::new).collect();
        Ok(Some(counted(steps, Entry::new(Kind::Recording))))
    }

    unsafe fn replay(&self, recording: &Self::Recording, times: u64) -> Result<()> {
        let steps = (0..times).flat_map(|_| &recording.value);
        // SAFETY: the caller's promises are passed on.
        self.enqueue("replay", || steps.for_each(|step| unsafe { step.run() }))
    }

    fn alloc_pinned(&self, bytes: u64) -> Result<Option<Box<dyn Pinned>>> {
        call("alloc_pinned")?;
        let entry = Entry::of_memory(Kind::Pinned, bytes)?;
        Ok(Some(Box::new(counted(Block::new(bytes), entry))))
    }

    unsafe fn start_copy(&self, copy: &PinnedCopy<'_, Self::Buffer>) -> Result<Box<dyn Event>> {
        match draw("start_copy") {
            Some(Fault::Late) => return Ok(event(Err(driver_error("start_copy")))),
            fault => outcome("start_copy", fault)?,
        }
        let window = (copy.buffer.value).window(copy.window.offset, copy.window.bytes);
        let host = copy.host.start().as_ptr();
        let host = host.wrapping_add(copy.host_offset as usize);
        let (from, to) = match copy.direction {
            Direction::Upload => (host, window.cast()),
            Direction::Download => (window.cast(), host),
        };
        // SAFETY: both ranges lie inside their memory, which nothing else uses meanwhile.
        unsafe { ptr::copy_nonoverlapping(from, to, window.len()) };
        Ok(event(copy.after.iter().try_for_each(|it| it.wait())))
    }

    fn mark(&self) -> Result<Box<dyn Event>> {
        call("mark")?;
        Ok(event(self.late.lock().unwrap().clone().map_or(Ok(()), Err)))
    }

    /// As on a GPU, the main queue goes on whatever became of the event's work.
    fn follow(&self, _: &dyn Event) -> Result<()> {
        call("follow")
    }
}
