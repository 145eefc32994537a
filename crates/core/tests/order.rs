//! What the safe layer makes a copy wait for, seen from a backend that only takes notes.

use std::any::Any;
use std::cell::RefCell;
use std::ptr::NonNull;
use std::sync::atomic::AtomicU64;

use crosskern_core::{
    Arg, Backend, Buffer, DeviceInfo, Direction, Event, Executor, Foreign, Grid, HostBuffer,
    Language, Launch, Pinned, PinnedCopy, RawLaunch, Result, Runtime, Source, Transfer, Window,
};

const BYTES: u64 = 64;

thread_local!(static CALLS: RefCell<Vec<String>> = RefCell::default());
thread_local!(static LABELS: RefCell<Vec<String>> = RefCell::default());

/// Notes a call, and returns an event that is known by the call's position.
fn note(call: impl Into<String>) -> Box<dyn Event> {
    CALLS.with_borrow_mut(|calls| {
        calls.push(call.into());
        Box::new(Position(calls.len() - 1))
    })
}

struct Position(usize);

fn position(event: &dyn Event) -> usize {
    (event as &dyn Any).downcast_ref::<Position>().unwrap().0
}

impl Event for Position {
    fn is_done(&self) -> Result<bool> {
        Ok(false)
    }

    fn wait(&self) -> Result<()> {
        Ok(())
    }
}

#[derive(Default)]
#[repr(align(64))]
struct Line([AtomicU64; 8]);

impl Pinned for Line {
    fn start(&self) -> NonNull<u8> {
        NonNull::from(&self.0).cast()
    }
}

struct Notes;

// SAFETY: nothing runs, and the tests download nothing.
unsafe impl Backend for Notes {
    const NAME: &'static str = "notes";
    type Buffer = ();
    type Kernel = ();
    type Recording = ();

    fn discover() -> Result<Vec<DeviceInfo>> {
        Ok(vec![DeviceInfo::new(Self::NAME, 0, "", Language::CudaC)])
    }

    fn open(_: &DeviceInfo) -> Result<Self> {
        Ok(Self)
    }

    fn alloc(&self, _: u64) -> Result<()> {
        Ok(())
    }

    unsafe fn upload(&self, (): &(), _: u64, _: &[u8]) -> Result<()> {
        Ok(())
    }

    unsafe fn download(&self, (): &(), _: u64, _: &mut [u8]) -> Result<()> {
        Ok(())
    }

    fn compile(&self, _: &Source) -> Result<()> {
        Ok(())
    }

    unsafe fn launch(&self, _: &[RawLaunch<'_, Self>]) -> Result<()> {
        note("launch");
        Ok(())
    }

    fn sync(&self) -> Result<()> {
        Ok(())
    }

    fn alloc_pinned(&self, bytes: u64) -> Result<Option<Box<dyn Pinned>>> {
        Ok((bytes <= BYTES).then(|| Box::new(Line::default()) as _))
    }

    unsafe fn start_copy(&self, copy: &PinnedCopy<'_, ()>) -> Result<Box<dyn Event>> {
        let after: Vec<_> = copy.after.iter().map(|event| position(*event)).collect();
        Ok(note(format!("copy after {after:?}")))
    }

    fn mark(&self) -> Result<Box<dyn Event>> {
        Ok(note("mark"))
    }

    fn follow(&self, event: &dyn Event) -> Result<()> {
        note(format!("follow {}", position(event)));
        Ok(())
    }

    unsafe fn import(&self, memory: Foreign) -> Result<()> {
        assert!(memory.start.is_multiple_of(256));
        Ok(())
    }

    fn wants_labels(&self) -> bool {
        true
    }

    fn label(&self, name: Option<&str>) {
        LABELS.with_borrow_mut(|labels| labels.push(name.unwrap_or("end").into()));
    }
}

/// An idle device, and two buffers that it has used.
fn open() -> (Runtime<Notes>, [Buffer; 2]) {
    let device = Runtime::open(Notes::discover().unwrap().remove(0)).unwrap();
    // SAFETY: nothing reads them.
    let buffers = [(); 2].map(|()| unsafe { device.alloc(BYTES) }.unwrap());
    buffers.iter().for_each(|buffer| launch(&device, buffer));
    device.sync().unwrap();
    CALLS.take();
    LABELS.take();
    (device, buffers)
}

fn launch(device: &dyn Executor, buffer: &Buffer) {
    let kernel = device.compile(&Source::new(Language::CudaC, "", "k"));
    let (kernel, args) = (kernel.unwrap(), [Arg::Buffer(buffer, Window::first(BYTES))]);
    // SAFETY: nothing runs.
    unsafe { device.launch(&[Launch::new(&kernel, Grid::linear(1, 1), args)]) }.unwrap();
}

fn copy(device: &dyn Executor, buffer: &Buffer) {
    let host = HostBuffer::<f32>::new(device, 4).unwrap();
    drop(Transfer::start(device, Direction::Upload, buffer, buffer.first_byte(), host).unwrap());
}

fn import(device: &dyn Executor, address: usize) -> Buffer {
    // SAFETY: nothing runs.
    unsafe { device.import(address..address + BYTES as usize, false, Box::new(())) }.unwrap()
}

#[test]
fn copies_of_foreign_memory_are_ordered_by_address() {
    let (device, _) = open();
    let [x, alias, neighbour] = [1024, 1056, 1088].map(|address| import(&device, address));
    copy(&device, &x);
    launch(&device, &neighbour);
    launch(&device, &alias);
    copy(&device, &x);
    copy(&device, &alias);
    let expected = "mark; copy after [0]; launch; follow 1; launch; mark; copy after [1, 5]; \
                    mark; copy after [1, 6, 7]";
    assert_eq!(CALLS.take().join("; "), expected);
}

#[test]
fn no_copy_reaches_the_bytes_that_align_foreign_memory() {
    let (device, _) = open();
    let x = import(&device, 1028);
    assert_eq!((x.first_byte(), x.bytes()), (4, 4 + BYTES));
    assert!(device.upload(&x, 4, &[0; 64]).is_ok());
    assert!(device.upload(&x, 3, &[0; 1]).is_err() && device.upload(&x, 5, &[0; 64]).is_err());
}

#[test]
fn a_copy_is_ordered_against_its_own_buffer_alone() {
    let (device, [x, y]) = open();
    launch(&device, &y);
    copy(&device, &x);
    launch(&device, &y);
    launch(&device, &x);
    launch(&device, &y);
    copy(&device, &x);
    copy(&device, &y);
    let expected = "launch; copy after []; launch; follow 1; launch; mark; launch; \
                    copy after [1, 5]; mark; copy after [8]";
    assert_eq!(CALLS.take().join("; "), expected);
}

#[test]
fn a_long_loop_soon_runs_without_events() {
    let (device, [x, _]) = open();
    copy(&device, &x);
    (0..100).for_each(|_| launch(&device, &x));
    assert!(CALLS.take()[50..].iter().all(|call| call == "launch"));
}

#[test]
fn a_copy_keeps_its_buffer_until_memory_runs_out() {
    let (device, [x, _y]) = open();
    device.set_memory_budget(2 * BYTES);
    copy(&device, &x);
    drop(x);
    assert_eq!(device.memory().in_use, 2 * BYTES);
    // SAFETY: nothing reads it.
    let reused = unsafe { device.alloc(BYTES) }.unwrap();
    copy(&device, &reused);
    assert_eq!(CALLS.take(), ["copy after []", "mark", "copy after [1]"]);
}

#[test]
fn a_profiler_gets_labels_without_a_trace() {
    let (device, [x, _]) = open();
    launch(&device, &x);
    device.sync().unwrap();
    let expected = "compile: k; end; launch: k; end; wait: sync; end";
    assert_eq!(LABELS.take().join("; "), expected);
}
