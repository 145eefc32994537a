//! Where a sliced operand lies in each slice.

use std::collections::BTreeSet;

use crosskern_core::{DeviceInfo, Result};

use super::Schedule;
use crate::{Layout, placement};

/// Where an operand lies in each slice.
#[derive(Clone, Debug)]
pub(super) struct Track {
    /// Its layout in the first slice.
    pub first: Layout,
    /// The digits that move it, each with the elements by which one count does.
    pub moves: Vec<(usize, isize)>,
}

impl Track {
    /// `layout` is that of all slices of the schedule's `value`.
    pub fn new(schedule: &Schedule, layout: &Layout, value: usize) -> Result<Self> {
        let value = &schedule.values[value];
        let moved = |(digit, cut): (usize, &crosskern_einsum::Cut)| {
            let axes = value
                .axes()
                .zip(layout.shape().iter().zip(layout.strides()));
            let own = axes.filter(|((label, _), (whole, _))| *label == cut.label && **whole > 1);
            let by: isize = own
                .map(|((_, size), (_, stride))| size as isize * stride)
                .sum();
            (by != 0).then_some((digit, by))
        };
        Ok(Self {
            first: Layout::strided(&value.shape, layout.strides(), layout.offset())?,
            moves: schedule
                .order
                .cuts
                .iter()
                .enumerate()
                .filter_map(moved)
                .collect(),
        })
    }

    /// The position of its lowest element in the slice with these digits.
    pub fn lowest(&self, digits: &[usize]) -> usize {
        let moved = self
            .moves
            .iter()
            .map(|&(digit, by)| digits[digit] as isize * by);
        self.first.span().start.wrapping_add_signed(moved.sum())
    }

    /// The layout of a slice whose lowest element has this position.
    pub fn at(&self, lowest: usize) -> Layout {
        self.first
            .at(self.first.offset() - self.first.span().start + lowest)
    }
}

/// The elements of which a shift of a window must be a multiple.
pub(super) fn period(info: &DeviceInfo, schedule: &Schedule) -> usize {
    placement::alignment(info) as usize / schedule.dtype.size()
}

/// The remainders that the lowest elements of `tracks` have together in some slice, but no more than one track can have.
pub(super) fn remainders(
    schedule: &Schedule,
    tracks: &[&Track],
    period: usize,
) -> BTreeSet<Vec<usize>> {
    let first = tracks.iter().map(|track| track.first.span().start % period);
    let mut all = BTreeSet::from([first.collect::<Vec<_>>()]);
    for (digit, cut) in schedule.order.cuts.iter().enumerate() {
        let by = |track: &&Track| {
            track
                .moves
                .iter()
                .find(|it| it.0 == digit)
                .map_or(0, |it| it.1)
        };
        let by = Vec::from_iter(
            tracks
                .iter()
                .map(|it| by(it).rem_euclid(period as isize) as usize),
        );
        let moved = |from: &Vec<usize>, count: usize| {
            from.iter()
                .zip(&by)
                .map(|(from, by)| (from + count * by) % period)
                .collect()
        };
        let counts = 0..cut.parts.min(period);
        all = all
            .iter()
            .flat_map(|from| counts.clone().map(|count| moved(from, count)))
            .collect();
        all = all.into_iter().take(period).collect();
    }
    all
}
