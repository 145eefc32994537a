//! The timestamps that a batch writes: around a timed launch, and around each traced dispatch.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use parking_lot::Mutex;
use wgpu::{ComputePass, Features, QuerySet};

use crate::queue::Commands;

pub(crate) const START: u32 = 0;
pub(crate) const END: u32 = 1;

/// The state of one timed launch.
pub(crate) struct Stamps {
    queries: QuerySet,
    can_stamp_inside: bool,
    pub has_started: bool,
}

impl Stamps {
    pub fn new(queries: &QuerySet, features: Features) -> Self {
        Self {
            queries: queries.clone(),
            can_stamp_inside: features.contains(Features::TIMESTAMP_QUERY_INSIDE_PASSES),
            has_started: false,
        }
    }

    /// The first pass writes the start, and every pass overwrites the end.
    pub fn pass(&mut self, commands: &mut Commands<'_>, encode: impl FnOnce(&mut ComputePass<'_>)) {
        let is_first = !std::mem::replace(&mut self.has_started, true);
        // A pass's own first stamp does not wait for the copies and clears ahead of it, and would
        // count them. One inside the pass does wait.
        let inside = is_first && self.can_stamp_inside;
        let descriptor = wgpu::ComputePassDescriptor {
            label: None,
            timestamp_writes: Some(wgpu::ComputePassTimestampWrites {
                query_set: &self.queries,
                beginning_of_pass_write_index: (is_first && !inside).then_some(START),
                end_of_pass_write_index: Some(END),
            }),
        };
        commands.pass(&descriptor, |pass| {
            if inside {
                pass.write_timestamp(&self.queries, START);
            }
            encode(pass);
        });
    }
}

/// Timestamps that are each written once, and read together. A page lasts as long as its events.
pub(crate) struct Page {
    pub queries: wgpu::QuerySet,
    pub used: AtomicU32,
    /// Those read so far.
    pub ticks: Mutex<Vec<u64>>,
}

/// One timestamp.
#[derive(Clone)]
pub(crate) struct Stamp {
    pub page: Arc<Page>,
    pub index: u32,
}

impl Stamp {
    pub fn write(&self, pass: &mut ComputePass<'_>) {
        pass.write_timestamp(&self.page.queries, self.index);
    }

    pub fn known(&self) -> Option<u64> {
        self.page.ticks.lock().get(self.index as usize).copied()
    }
}
