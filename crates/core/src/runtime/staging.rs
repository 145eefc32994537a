//! Copies large ordinary slices through pinned memory.
//!
//! A driver does that with one thread, whose `memcpy` is far slower than the bus. Here each of several
//! threads has a lane of two chunks, and works on one while the other is on the bus.

use std::num::NonZero;
use std::{panic, ptr, thread};

use parking_lot::Mutex;

use crate::{Backend, Direction, Event, Pinned, PinnedCopy, Result, Window};

/// Large enough to hide the start of a copy, and small enough to stay in the host's caches.
const CHUNK: usize = 2 << 20;
const CHUNKS_PER_LANE: usize = 2;
const LANE: usize = CHUNK * CHUNKS_PER_LANE;
/// This many threads outrun a bus.
const MAX_LANES: usize = 8;
/// Below this, starting threads costs what they gain.
const MIN_BYTES: usize = 2 * LANE;

/// The host's side of a copy.
pub(super) enum Slice<'a> {
    Source(&'a [u8]),
    Target(&'a mut [u8]),
}

impl Slice<'_> {
    pub fn len(&self) -> usize {
        match self {
            Self::Source(bytes) => bytes.len(),
            Self::Target(bytes) => bytes.len(),
        }
    }

    pub fn direction(&self) -> Direction {
        match self {
            Self::Source(_) => Direction::Upload,
            Self::Target(_) => Direction::Download,
        }
    }

    fn split_chunk(&mut self) -> Option<Self> {
        let chunk = ..self.len().min(CHUNK);
        let front = match self {
            Self::Source(bytes) => bytes.split_off(chunk).map(Self::Source),
            Self::Target(bytes) => bytes.split_off_mut(chunk).map(Self::Target),
        };
        front.filter(|front| front.len() > 0)
    }
}

/// The lanes of one device, allocated when first needed.
#[derive(Default)]
pub(super) struct Staging(Vec<Box<dyn Pinned>>);

impl Staging {
    /// The lanes for a copy of `bytes`. With none, the copy is left to the driver.
    pub fn lanes(&mut self, backend: &impl Backend, bytes: usize) -> &[Box<dyn Pinned>] {
        if bytes < MIN_BYTES {
            return &[];
        }
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let wanted = (bytes / LANE).min(cores).min(MAX_LANES);
        // Where pinned memory is short, fewer lanes do.
        while self.0.len() < wanted
            && let Ok(Some(lane)) = backend.alloc_pinned(LANE as u64)
        {
            self.0.push(lane);
        }
        &self.0[..wanted.min(self.0.len())]
    }
}

/// A chunk on the bus.
struct Moving<'a> {
    piece: Slice<'a>,
    end: Box<dyn Event>,
}

impl Drop for Moving<'_> {
    fn drop(&mut self) {
        // After another chunk's error, this one still must not outlive the call.
        let _ = self.end.wait();
    }
}

/// Copies between `slice` and `offset` in `buffer`, and waits for it.
///
/// # Safety
///
/// The range must lie inside the buffer, which nothing else may touch meanwhile. `lanes` must come
/// from [`Staging::lanes`] for this backend.
pub(super) unsafe fn copy<B: Backend>(
    backend: &B,
    lanes: &[Box<dyn Pinned>],
    buffer: &B::Buffer,
    offset: u64,
    slice: Slice<'_>,
) -> Result<()> {
    let rest = Mutex::new((offset, slice));
    let claim = || {
        let (next, slice) = &mut *rest.lock();
        let piece = slice.split_chunk()?;
        let (offset, bytes) = (*next, piece.len() as u64);
        *next += bytes;
        Some((piece, Window { offset, bytes }))
    };
    let driver = Mutex::new(());
    let drive = |lane: &dyn Pinned| -> Result<()> {
        let mut slots: [Option<Moving<'_>>; CHUNKS_PER_LANE] = Default::default();
        for index in (0..CHUNKS_PER_LANE).cycle() {
            let chunk = lane.start().as_ptr().wrapping_add(index * CHUNK);
            if let Some(mut moving) = slots[index].take() {
                moving.end.wait()?;
                if let Slice::Target(to) = &mut moving.piece {
                    // SAFETY: the finished copy has filled that much of this thread's chunk.
                    unsafe { ptr::copy_nonoverlapping(chunk, to.as_mut_ptr(), to.len()) };
                }
            }
            let Some((piece, window)) = claim() else {
                if slots.iter().all(Option::is_none) {
                    break;
                }
                continue;
            };
            if let Slice::Source(from) = piece {
                // SAFETY: the piece fits in this thread's chunk, which is off the bus.
                unsafe { ptr::copy_nonoverlapping(from.as_ptr(), chunk, from.len()) };
            }
            let mut copy = PinnedCopy::new(piece.direction(), buffer, window, lane);
            copy.host_offset = (index * CHUNK) as u64;
            let _driver = driver.lock();
            // SAFETY: windows are disjoint, and the chunk is left alone until the event is done.
            let end = unsafe { backend.start_copy(&copy) }?;
            slots[index] = Some(Moving { piece, end });
        }
        Ok(())
    };
    thread::scope(|scope| {
        // The share of a thread that fails to start goes to the others.
        let spawn = |lane| (thread::Builder::new().spawn_scoped(scope, move || drive(lane))).ok();
        let others: Vec<_> = lanes[1..].iter().map(|l| &**l).filter_map(spawn).collect();
        let own = drive(&*lanes[0]);
        let joined = others.into_iter().map(thread::ScopedJoinHandle::join);
        (joined.map(|result| result.unwrap_or_else(|cause| panic::resume_unwind(cause))))
            .fold(own, Result::and)
    })
}
