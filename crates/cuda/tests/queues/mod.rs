//! Side copies, events, spans and unrolled graphs, on the backend itself.

use std::ops::Range;
use std::time::{Duration, Instant};
use std::{slice, thread};

use crosskern_core::Direction::{self, Download, Upload};
use crosskern_core::{Arg, Backend, Event, Grid, Launch, Pinned, PinnedCopy, RawLaunch, Window};
use crosskern_cuda::{Buffer, Cuda, Kernel};

use crate::contract::Fixture;

const LEN: usize = 64;
const BYTES: u64 = 4 * LEN as u64;
/// Steps of `churn` that take some milliseconds, and bring any small value to 4.
const LONG: &[u8] = &2_000_000_u32.to_ne_bytes();

/// A backend with one buffer, zero at first, and pinned memory of twice its size.
struct Rig {
    cuda: Cuda,
    churn: Kernel,
    buffer: Buffer,
    host: Box<dyn Pinned>,
}

impl Rig {
    fn new(f: &Fixture) -> Self {
        let cuda = Cuda::open(f.device.info()).unwrap();
        let mut rig = Self {
            churn: cuda.compile(&f.source("churn")).unwrap(),
            buffer: cuda.alloc(BYTES).unwrap(),
            host: cuda.alloc_pinned(2 * BYTES).unwrap().unwrap(),
            cuda,
        };
        // SAFETY: both writes cover their memory exactly.
        unsafe {
            rig.host.start().write_bytes(0, 2 * BYTES as usize);
            rig.cuda
                .upload(&rig.buffer, 0, &[0; BYTES as usize])
                .unwrap();
        }
        rig.halves()[0].fill(9.0);
        rig
    }

    /// What uploads read, and what downloads write.
    fn halves(&mut self) -> &mut [[f32; LEN]] {
        // SAFETY: the memory is written, and the tests call this with no copy in flight.
        unsafe { slice::from_raw_parts_mut(self.host.start().cast().as_ptr(), 2) }
    }

    fn churn<'a>(&'a self, steps: &'a [u8]) -> RawLaunch<'a, Cuda> {
        let args = [
            Arg::Buffer(&self.buffer, Window::first(BYTES)),
            Arg::Value(steps),
        ];
        Launch::new(&self.churn, Grid::linear(1, LEN as u32), args)
    }

    fn launch(&self, steps: &[u8]) -> Box<dyn Event> {
        // SAFETY: the buffer holds the grid.
        unsafe { self.cuda.launch_traced(&self.churn(steps)) }
            .unwrap()
            .unwrap()
    }

    fn copy(&self, direction: Direction, after: &dyn Event, is_traced: bool) -> Box<dyn Event> {
        let mut copy = PinnedCopy::new(direction, &self.buffer, Window::first(BYTES), &*self.host);
        let after = [after];
        (copy.after, copy.is_traced) = (&after, is_traced);
        copy.host_offset = if direction == Upload { 0 } else { BYTES };
        // SAFETY: the ranges are inside, and the tests order each copy by events.
        unsafe { self.cuda.start_copy(&copy) }.unwrap()
    }

    fn mark(&self) -> Box<dyn Event> {
        self.cuda.mark().unwrap()
    }

    fn download(&mut self) -> [f32; LEN] {
        self.copy(Download, &*self.mark(), false).wait().unwrap();
        self.halves()[1]
    }
}

fn span(event: &dyn Event) -> Range<Instant> {
    event.span().unwrap().unwrap()
}

pub fn copies_and_kernels_follow_their_events(f: &Fixture) {
    let mut rig = Rig::new(f);
    assert!(rig.host.start().addr().get().is_multiple_of(64));
    rig.launch(LONG);
    assert!(
        rig.download()
            .iter()
            .all(|value| (value - 4.0).abs() < 1e-5)
    );

    // Only the upload's wait keeps the long kernel from overwriting it, and only `follow` keeps the
    // short kernel behind the upload, which a download delays further.
    let first = rig.launch(LONG);
    let uploaded = rig.copy(Upload, &*rig.copy(Download, &*first, false), false);
    rig.cuda.follow(&*uploaded).unwrap();
    rig.launch(&1_u32.to_ne_bytes());
    assert_eq!(rig.download(), [9.0 * 0.75 + 1.0; LEN]);
    assert!(first.is_done().unwrap() && uploaded.is_done().unwrap());
    assert_eq!(uploaded.span().unwrap(), None);
}

pub fn sync_and_drop_wait_for_side_copies(f: &Fixture) {
    let rig = Rig::new(f);
    // The kernel runs on another backend's stream, so that this one's main stream is idle.
    let other = Rig::new(f);
    let copied = rig.copy(Download, &*other.launch(LONG), false);
    rig.cuda.sync().unwrap();
    assert!(copied.is_done().unwrap());
    let copied = rig.copy(Download, &*other.launch(LONG), false);
    drop(rig.host);
    assert!(copied.is_done().unwrap());
}

pub fn spans_lie_in_order_between_the_hosts_times(f: &Fixture) {
    let rig = Rig::new(f);
    // SAFETY: the buffer holds the grid, and outlives the recording.
    let graph = unsafe { rig.cuda.record(&[rig.churn(LONG)]) }
        .unwrap()
        .unwrap();
    // The pause outlasts an anchor of the clock, and shows a span that is placed at its reading.
    for _ in 0..2 {
        let before = Instant::now();
        let launched = rig.launch(LONG);
        // SAFETY: as above.
        let replayed = unsafe { rig.cuda.replay_traced(&graph, 3) }
            .unwrap()
            .unwrap();
        let downloaded = rig.copy(Download, &*replayed, true);
        let uploaded = rig.copy(Upload, &*downloaded, true);
        uploaded.wait().unwrap();
        let after = Instant::now();
        thread::sleep(Duration::from_millis(150));
        let spans = [launched, replayed, downloaded, uploaded].map(|event| span(&*event));
        // The clocks are matched to within a round trip, which a busy machine stretches.
        let slack = Duration::from_micros(500);
        assert!(
            before <= spans[0].start && spans[3].end <= after + slack,
            "{before:?} {spans:?} {after:?}"
        );
        assert!(spans.iter().all(|span| span.start < span.end), "{spans:?}");
        assert!(
            spans.is_sorted_by(|a, b| a.end <= b.start + slack),
            "{spans:?}"
        );
    }
}

pub fn a_launch_is_traced_behind_the_gate(f: &Fixture) {
    let (rig, mut launched) = (Rig::new(f), None);
    let time = rig.cuda.timed_launch(true, &mut || {
        launched = Some(rig.launch(LONG));
        Ok(())
    });
    let (time, span) = (time.unwrap().unwrap(), span(&*launched.unwrap()));
    assert!(
        span.start < span.end && span.end - span.start <= time,
        "{span:?} {time:?}"
    );
}

pub fn unrolled_replays_run_exactly_as_often_as_asked(f: &Fixture) {
    let (axpy, x) = (f.kernel("axpy"), f.upload(&[1.0; LEN]));
    for (launches, times) in [(1, 1), (1, 511), (2, 500), (3, 64), (300, 3), (2, 500_000)] {
        let y = f.upload(&[0.0; LEN]);
        let mut enqueue = || (0..launches).try_for_each(|_| f.axpy(&axpy, &y, &x, 1.0));
        let recording = f.device.record(&mut enqueue).unwrap();
        f.device.replay(&recording, times).unwrap();
        assert_eq!(f.download(&y), [(launches * times) as f32; LEN]);
    }
}
