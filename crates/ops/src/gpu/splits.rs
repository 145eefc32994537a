//! Where the tensor cores' kernels add up the splits of a sum: in the workspace, or within a cluster of workgroups.
//!
//! A cluster saves the second launch, which is much of a small product's time.

use std::fmt;

use super::machine::Machine;
use crate::TensorCores;

/// The clusters' sizes. Each is a kernel of its own.
const CLUSTERS: [usize; 5] = [2, 3, 4, 6, 8];
/// A cluster lies within one group of multiprocessors. Those are uneven, so only this share counts as groups of this size.
const GROUP: usize = 16;
const GROUPED: f64 = 0.91;
/// A part of a GPU may be spread over this many groups, so only the fullest is sure to hold its even share.
const MOST_GROUPS: usize = 8;
/// Cycles for a cluster's start and its two barriers, and bytes per cycle between its workgroups.
const MEETING: f64 = 800.0;
const CLUSTER_RATE: f64 = 7.0;
/// The further cycles that clusters of two are measured to take.
const PAIRING: f64 = 800.0;

/// Into how many parts a sum is split, and where they meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Splits {
    pub count: usize,
    is_clustered: bool,
}

/// The sums that a workgroup sends when its cluster joins them, and its room for those of others.
#[derive(Clone, Copy)]
pub(super) struct JoinSpace {
    pub warps: u32,
    pub sums_bytes: u32,
    pub room_bytes: u32,
}

impl JoinSpace {
    /// The most bytes that one workgroup gets in a cluster of `size`.
    fn bytes(self, size: usize) -> u32 {
        self.warps.div_ceil(size as u32) * (size as u32 - 1) * self.sums_bytes / self.warps
    }
}

/// The clusters of `size` that run at once, with a multiprocessor for each workgroup.
pub(super) fn cluster_places(machine: &Machine, size: usize) -> usize {
    let units = machine.units().min(machine.info.limits.groups[0] as usize);
    match size {
        1 | 2 => units / size,
        _ => (GROUPED * (units * (GROUP / size)) as f64) as usize / GROUP,
    }
}

impl Splits {
    /// A sum in one part.
    pub const NONE: Self = Self::stored(1);

    const fn stored(count: usize) -> Self {
        Self {
            count,
            is_clustered: false,
        }
    }

    /// The ways to try for `tiles` sums of `slices`: the `wanted` counts of at most `most` in the workspace, and each cluster of which
    /// all run at once, with `resident` workgroups to a multiprocessor. A count in the settings is the only one.
    pub fn candidates(
        machine: &Machine,
        [tiles, slices, resident]: [usize; 3],
        (wanted, most): (impl IntoIterator<Item = usize>, usize),
        join_space: Option<JoinSpace>,
    ) -> Vec<Self> {
        // No split may be empty.
        let filled = |count: usize| slices.div_ceil(slices.div_ceil(count));
        // A launch of clusters cannot be cut into ranges for a watchdog.
        let has_clusters = machine.tensor_cores >= TensorCores::Wgmma
            && machine.info.limits.submission_time().is_none();
        let can_cluster = |&count: &usize| {
            has_clusters
                && count * MOST_GROUPS <= machine.units()
                && CLUSTERS.contains(&count)
                && filled(count) == count
                && tiles <= resident * cluster_places(machine, count)
                && tiles * count <= machine.info.limits.groups[0] as usize
                && join_space.is_some_and(|it| it.bytes(count) <= it.room_bytes)
        };
        let clustered = |count| Self {
            count,
            is_clustered: true,
        };
        let stored = |count: usize| Self::stored(filled(count.clamp(1, most)));
        match machine.splits {
            Some(count) if can_cluster(&count) => vec![clustered(count)],
            Some(count) => vec![stored(count)],
            None => (wanted.into_iter().map(stored))
                .chain(CLUSTERS.into_iter().filter(can_cluster).map(clustered))
                .collect(),
        }
    }

    /// The workgroups of a cluster; 1 for none.
    pub fn cluster(self) -> usize {
        if self.is_clustered { self.count } else { 1 }
    }

    /// The results that the kernel writes for each output.
    pub fn results(self) -> usize {
        self.count / self.cluster()
    }

    /// What it costs to add up `outputs` sums.
    pub fn cycles(self, machine: &Machine, outputs: usize, join_space: JoinSpace) -> f64 {
        if !self.is_clustered {
            return machine.split_cycles(outputs, self.count);
        }
        let sending = f64::from(join_space.bytes(self.count)) / CLUSTER_RATE;
        MEETING + PAIRING * f64::from(self.count == 2) + sending
    }
}

/// The end of a plan's configuration.
impl fmt::Display for Splits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.count, self.is_clustered) {
            (1, _) => Ok(()),
            (count, false) => write!(f, ", {count} splits"),
            (count, true) => write!(f, ", {count} splits in a cluster"),
        }
    }
}
