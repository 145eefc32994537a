//! Gathers the slices of small operands into tables.
//!
//! A step that reads a sliced operand in place cannot be recorded, since the operand moves. So the small operands that
//! move with the same digits are copied once into a table, with a row for each value of those. A slice then copies one
//! row to a fixed place, where any number of steps read it.

use std::collections::BTreeMap;

use crosskern_core::{Buffer, DType, DeviceInfo, Job, Result};

use super::Schedule;
use super::track::{Track, period};
use crate::{Array, Layout, Planner, Settings};

/// Fewer slices do not repay the copies.
const LEAST_SLICES: u64 = 16;
/// The most elements of a small operand in one slice, and of all rows of a table.
const MOST_ELEMENTS: [usize; 2] = [1 << 14, 1 << 23];
/// The bytes to which operands in a row are aligned, for the widest loads.
const VECTOR_BYTES: usize = 16;

#[derive(Debug)]
pub(super) struct Table {
    /// The digits that choose a row, from the lowest on, each with its number of values.
    digits: Vec<(usize, usize)>,
    /// Each operand with its place in a row.
    pub members: Vec<(usize, Layout)>,
    /// The elements of a row and of all rows.
    lengths: [usize; 2],
}

impl Schedule {
    /// The tables for operands on `tracks`, which take up to half the workspace, and the settings that leave the steps the rest.
    pub(super) fn tables(
        &self,
        info: &DeviceInfo,
        settings: &Settings,
        tracks: &[Track],
    ) -> Result<(Vec<Table>, Settings)> {
        let (mut groups, size) = (BTreeMap::<_, (Vec<_>, usize)>::new(), self.dtype.size());
        for (operand, track) in tracks.iter().enumerate() {
            if self.order.slices() < LEAST_SLICES
                || track.moves.is_empty()
                || track.first.len() > MOST_ELEMENTS[0]
            {
                continue;
            }
            let digits = track
                .moves
                .iter()
                .map(|&(digit, _)| (digit, self.order.cuts[digit].parts));
            let (members, end) = groups.entry(Vec::from_iter(digits)).or_default();
            members.push((operand, Layout::contiguous(track.first.shape())?.at(*end)));
            *end += track.first.len().next_multiple_of(VECTOR_BYTES / size);
        }
        let mut settings = self.limited(settings);
        let (mut tables, mut room) = (
            Vec::new(),
            (settings.workspace_bytes / 2).min(info.limits.binding_bytes),
        );
        // Those of the lowest digits come first, and move most often.
        for (digits, (members, end)) in groups {
            let row = end.next_multiple_of(period(info, self));
            let all = digits
                .iter()
                .fold(row, |all, &(_, parts)| all.saturating_mul(parts));
            let bytes = all.saturating_add(row).saturating_mul(size) as u64;
            if all <= MOST_ELEMENTS[1] && bytes <= room {
                (room, settings.workspace_bytes) = (room - bytes, settings.workspace_bytes - bytes);
                tables.push(Table {
                    digits,
                    members,
                    lengths: [row, all],
                });
            }
        }
        Ok((tables, settings))
    }
}

/// A table in a device's memory.
pub(super) struct LoadedTable {
    row: Array,
    all: Array,
    /// The number of the row that is in place.
    present: Option<usize>,
}

impl Table {
    /// Those of its two buffers: for a row, and for all rows.
    pub fn bytes(&self, dtype: DType) -> [u64; 2] {
        self.lengths.map(|len| (len * dtype.size()) as u64)
    }

    /// The table in its two buffers, and the jobs that must fill it before its first use.
    pub fn load(
        &self,
        planner: &Planner,
        buffers: &[Buffer],
        operands: &[(Array, Track)],
    ) -> Result<(LoadedTable, Vec<Job>)> {
        let dtype = operands[0].0.dtype();
        // SAFETY: the first job writes all rows, and a row is read only after one of them has been copied there.
        let array = |nth: usize| unsafe {
            Array::of_buffer(
                buffers[nth].clone(),
                dtype,
                Layout::contiguous(&[self.lengths[nth]])?,
            )
        };
        let (row, all) = (array(0)?, array(1)?);
        let mut jobs = vec![planner.fill(0, &all)?];
        for (operand, place) in &self.members {
            let (array, Track { first, moves }) = &operands[*operand];
            let (mut axes, mut pitch) = (Vec::new(), self.lengths[0]);
            for (&(_, parts), &(_, by)) in self.digits.iter().zip(moves) {
                axes.push((parts, [by, pitch as isize]));
                pitch *= parts;
            }
            let own = (0..first.rank()).map(|axis| {
                (
                    first.shape()[axis],
                    [first.strides()[axis], place.strides()[axis]],
                )
            });
            axes.extend(own.filter(|axis| axis.0 > 1));
            let shape = Vec::from_iter(axes.iter().map(|axis| axis.0));
            let layout = |side: usize, offset| {
                Layout::strided(
                    &shape,
                    &Vec::from_iter(axes.iter().map(|axis| axis.1[side])),
                    offset,
                )
            };
            jobs.push(planner.copy(
                &array.view(layout(0, first.offset())?)?,
                &all.view(layout(1, place.offset())?)?,
            )?);
        }
        Ok((
            LoadedTable {
                row,
                all,
                present: None,
            },
            jobs,
        ))
    }

    /// The job that puts the row of the slice with these `digits` in place, unless it is there.
    pub fn select(
        &self,
        planner: &Planner,
        loaded: &mut LoadedTable,
        digits: &[usize],
    ) -> Result<Option<Job>> {
        let row = self
            .digits
            .iter()
            .rev()
            .fold(0, |row, &(digit, parts)| row * parts + digits[digit]);
        if loaded.present.replace(row) == Some(row) {
            return Ok(None);
        }
        planner
            .copy(
                &loaded
                    .all
                    .view(loaded.row.layout().at(row * self.lengths[0]))?,
                &loaded.row,
            )
            .map(Some)
    }
}
