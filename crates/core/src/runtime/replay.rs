//! Makes recordings and replays them.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::{Runtime, capture, check};
use crate::launch::List;
use crate::raw::Raw;
use crate::recording::Captured;
use crate::trace::{Activity, Work};
use crate::{Backend, Buffer, Launch, Recording, ReplayMethod, Result};

impl<B: Backend> Runtime<B> {
    pub(super) fn make_recording(&self) -> Result<Recording> {
        let launches = capture::close(&self.info)?;
        let mut buffers: Vec<Buffer> = Vec::new();
        let raw = {
            let _span = self.span(|| Work::new(Activity::Compile, "recording"));
            let list: Vec<_> = launches.iter().map(Captured::launch).collect();
            buffers.extend(list.iter().flat_map(Launch::buffers).cloned());
            buffers.sort_unstable_by_key(|buffer| Arc::as_ptr(&buffer.0));
            buffers.dedup_by(|a, b| a.is(b));
            let mut lowered = List::new();
            self.lower(&list, &mut lowered)?;
            let _queue = self.queue.lock();
            match lowered.is_empty() {
                true => None,
                // SAFETY: each launch was vouched for when it was captured, and the recording owns
                // its kernels and buffers.
                false => unsafe { self.backend.record(&lowered) }?,
            }
        };
        Ok(Recording {
            method: match &raw {
                Some(raw) => self.backend.replay_method(raw),
                None => ReplayMethod::emulated("a loop of launches"),
            },
            buffers,
            raw: raw.map(Raw::new),
            launches,
            predicted: OnceLock::new(),
            device: Arc::clone(&self.info),
        })
    }

    /// Under a watchdog, the backend's own recording serves only where a turn is known to fit one
    /// submission. Any other turn is launched from the list.
    pub(super) fn replay_recording(&self, recording: &Recording, times: u64) -> Result<()> {
        check::owner(&self.info, "recording", &recording.device)?;
        if times == 0 || recording.launches.is_empty() {
            return Ok(());
        }
        let mut order = self.queue.lock();
        order.submit(&self.backend, &recording.buffers)?;
        let mut left = times;
        let budget = self.info.limits.submission_time();
        let fitting = |budget| recording.predicted.get().filter(|&&time| time <= budget);
        if recording.raw.is_none() || budget.is_some_and(|it| fitting(it).is_none()) {
            let list: Vec<_> = recording.launches.iter().map(Captured::launch).collect();
            let mut lowered = List::new();
            self.lower(&list, &mut lowered)?;
            while left > 0 {
                if let (Some(budget), Some(_)) = (budget, &recording.raw)
                    && let Some(time) = self.predict(&list).filter(|&time| time <= budget)
                {
                    recording.predicted.get_or_init(|| time);
                    break;
                }
                // SAFETY: the launches were vouched for when they were captured, and the queue is held.
                unsafe { self.enqueue(&mut order, &list, &lowered) }?;
                left -= 1;
            }
        }
        while left > 0 {
            let mut turns = left;
            if let (Some(budget), Some(&time)) = (budget, recording.predicted.get()) {
                let most = budget.as_nanos() / time.max(Duration::from_nanos(1)).as_nanos();
                let most = u32::try_from(most.clamp(1, left.into())).unwrap_or(u32::MAX);
                self.make_room(&mut order, budget, time * most)?;
                turns = most.into();
            }
            // SAFETY: the queue is held.
            unsafe { self.replay_raw(recording, turns) }?;
            left -= turns;
        }
        Ok(())
    }

    /// # Safety
    ///
    /// The queue must be held, and follow the copies of the recording's buffers.
    unsafe fn replay_raw(&self, recording: &Recording, times: u64) -> Result<()> {
        let raw = self.own("recording", &recording.device, recording.raw.as_ref())?;
        // SAFETY: the launches were vouched for when they were captured, and the caller holds the queue.
        let replay = |is_traced| unsafe {
            match is_traced {
                true => self.backend.replay_traced(raw, times),
                false => self.backend.replay(raw, times).map(|()| None),
            }
        };
        if !self.observer.is_on() {
            return replay(false).map(drop);
        }
        let launches = times.saturating_mul(recording.launches() as u64);
        self.observed(Work::launches(recording.label(), launches), replay)
    }
}
