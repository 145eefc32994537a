//! What the host and a device did, on one clock.

mod json;
mod summary;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant, SystemTime};
use std::{fmt, thread};

pub use summary::{KernelTime, TraceSummary};

use crate::Direction;

/// The most spans that a trace keeps: some 20 MB in memory, and twice that as JSON.
const MAX_SPANS: usize = 1 << 18;
/// The device's tracks, which are numbered from 1. Those of threads follow.
const DEVICE_TRACKS: [&str; 3] = ["device: kernels", "device: uploads", "device: downloads"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Activity {
    Compile,
    Alloc,
    Copy(Direction),
    Launch,
    Wait,
}

impl Activity {
    fn name(self) -> &'static str {
        match self {
            Self::Compile => "compile",
            Self::Alloc => "alloc",
            Self::Copy(_) => "copy",
            Self::Launch => "launch",
            Self::Wait => "wait",
        }
    }
}

/// What a span stands for.
#[derive(Clone)]
pub(crate) struct Work {
    activity: Activity,
    name: Arc<str>,
    bytes: u64,
    launches: u64,
}

impl Work {
    pub fn new(activity: Activity, name: impl Into<Arc<str>>) -> Self {
        Self {
            activity,
            name: name.into(),
            bytes: 0,
            launches: 0,
        }
    }

    pub fn with_bytes(self, bytes: u64) -> Self {
        Self { bytes, ..self }
    }

    pub fn copy(direction: Direction, bytes: u64) -> Self {
        Self::new(Activity::Copy(direction), direction.name()).with_bytes(bytes)
    }

    pub fn launches(name: impl Into<Arc<str>>, launches: u64) -> Self {
        Self {
            launches,
            ..Self::new(Activity::Launch, name)
        }
    }

    /// The text for a vendor's profiler.
    pub fn label(&self) -> String {
        format!("{}: {}", self.activity.name(), self.name)
    }
}

#[derive(Clone)]
struct Span {
    work: Work,
    track: u32,
    /// Since the start of the trace.
    time: Range<Duration>,
}

impl Span {
    fn is_on_device(&self) -> bool {
        self.track as usize <= DEVICE_TRACKS.len()
    }

    fn duration(&self) -> Duration {
        self.time.end - self.time.start
    }
}

/// The compilations, allocations, copies, launches and waits of one device, with their times.
#[derive(Clone)]
pub struct Trace {
    device: String,
    start: Instant,
    /// The start on the wall clock, which other processes share.
    since_epoch: Duration,
    elapsed: Duration,
    tracks: BTreeMap<u32, String>,
    spans: Vec<Span>,
    dropped: u64,
}

impl Trace {
    pub(crate) fn new(device: String) -> Self {
        Self {
            device,
            start: Instant::now(),
            since_epoch: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
            elapsed: Duration::ZERO,
            tracks: (1..).zip(DEVICE_TRACKS.map(String::from)).collect(),
            spans: Vec::new(),
            dropped: 0,
        }
    }

    pub(crate) fn room(&self) -> usize {
        MAX_SPANS - self.spans.len()
    }

    pub(crate) fn count_dropped(&mut self, spans: u64) {
        self.dropped = self.dropped.saturating_add(spans);
    }

    fn push(&mut self, work: Work, track: u32, time: Range<Instant>) {
        if self.room() == 0 {
            return self.count_dropped(1);
        }
        let since_start = |instant: Instant| instant.saturating_duration_since(self.start);
        let time = since_start(time.start)..since_start(time.end.max(time.start));
        self.spans.push(Span { work, track, time });
    }

    /// Adds a span to the calling thread's track.
    pub(crate) fn push_host(&mut self, work: Work, time: Range<Instant>) {
        static NEXT: AtomicU32 = AtomicU32::new(DEVICE_TRACKS.len() as u32 + 1);
        thread_local!(static TRACK: u32 = NEXT.fetch_add(1, Ordering::Relaxed));
        let track = TRACK.with(|track| *track);
        if self.room() > 0 {
            let name = || format!("host: {}", thread::current().name().unwrap_or("thread"));
            self.tracks.entry(track).or_insert_with(name);
        }
        self.push(work, track, time);
    }

    pub(crate) fn push_device(&mut self, work: Work, time: Range<Instant>) {
        let track = match work.activity {
            Activity::Copy(Direction::Upload) => 2,
            Activity::Copy(Direction::Download) => 3,
            _ => 1,
        };
        self.push(work, track, time);
    }

    /// Ends the trace, and sorts the spans by their start, outer ones first.
    pub(crate) fn closed(mut self) -> Self {
        self.elapsed = self.start.elapsed();
        (self.spans).sort_by_key(|span| (span.time.start, std::cmp::Reverse(span.time.end)));
        // The work of one device track is serial, and seems to overlap only by the clocks' error.
        let mut ends = [Duration::ZERO; DEVICE_TRACKS.len()];
        for span in self.spans.iter_mut().filter(|span| span.is_on_device()) {
            let end = &mut ends[span.track as usize - 1];
            span.time = span.time.start.max(*end)..span.time.end.max(*end);
            *end = span.time.end;
        }
        self.spans.sort_by_key(|span| span.time.start);
        self
    }
}

impl fmt::Debug for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Trace({} spans on {})", self.spans.len(), self.device)
    }
}
