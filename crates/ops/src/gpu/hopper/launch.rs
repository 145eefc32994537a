//! The launches of Hopper's kernel, and of the one that makes TF32 parts for it.

use crosskern_core::{DType, Grid, Slot, Step};
use crosskern_kernels::gpu::{
    Hopper, HopperOperands, HopperSchedule, Kernel, Planes, SPLIT_THREADS, split_planes,
};

use super::matrices::{Matrices, first_word};
use super::model::Counts;
use crate::form::{A, B, C, Form};
use crate::gpu::limits::{Excess, window};
use crate::gpu::machine::{MAX_INDEX, Machine};
use crate::gpu::steps::{self, Extent};

/// The kernel's last arguments are the planes' buffer and this many tensor maps.
const MAPS: usize = 3;
/// The workgroups for each multiprocessor of a splitting that may have nothing to do.
const STANDBY_WORKGROUPS: usize = 8;

/// One launch of the product kernel.
pub(super) struct Product {
    pub kernel: Hopper,
    pub splits: usize,
    pub cycles: f64,
    pub inputs: [Matrices; 2],
    /// What it reads in place of each input, from the workspace.
    pub planes: [Option<Matrices>; 2],
    /// The element of the workspace that says whether `f16` parts serve, where both kinds are launched.
    pub header: Option<usize>,
}

impl Product {
    /// Its window of the workspace, if it needs one.
    pub fn workspace(&self, machine: &Machine) -> Option<Slot> {
        let words = || self.planes.iter().flatten().map(Matrices::words);
        let start = words().map(|it| it.start).chain(self.header).min()?;
        let span = start..words().map(|it| it.end).max()?;
        let window = window(machine, DType::F32, span);
        Some(Slot::Temporary(0, window))
    }

    pub fn step(&self, machine: &Machine, work: &Form) -> Result<Step, Excess> {
        let (kernel, tile) = (self.kernel, self.kernel.tile);
        let counts = Counts::new(machine, work, tile);
        let items = counts.items * self.splits;
        if items > MAX_INDEX {
            return Err(Excess::Workgroups);
        }
        let workspace = self.workspace(machine);
        // The tiles in flight cover about a square.
        let square = (counts.places * tile.n as usize / (tile.m * tile.cluster) as usize).isqrt();
        let band = if machine.wants_rows_in_order(work) {
            1
        } else {
            square
        };
        let header = self.header.zip(workspace.as_ref());
        let schedule = HopperSchedule {
            tiles: counts.tiles.map(|count| count as u32),
            band: band.clamp(1, counts.tiles[0]) as u32,
            splits: self.splits as u32,
            slices_per_split: counts.slices.div_ceil(self.splits) as u32,
            split_stride: work.outputs() as i32,
            header: header.map_or(-1, |(at, slot)| (at - first_word(slot)) as i32),
        };
        let extent = Extent {
            workgroups: items.min(counts.places) * tile.cluster as usize,
            splits: self.splits / kernel.join as usize,
            cycles: self.cycles,
        };
        let schedule = Some(bytemuck::bytes_of(&schedule));
        let mut step = steps::step(machine, Kernel::Hopper(kernel), work, schedule, extent)?;
        step.grid = step.grid.with_local_bytes(kernel.local_bytes().into());

        step.args.push(workspace.unwrap_or(step.args[B].clone()));
        let [a_map, b_map] =
            [(A, tile.m, 1), (B, tile.n, tile.cluster)].map(|(input, rows, sharing)| {
                let (own, argument) = match self.planes[input] {
                    Some(planes) => (planes, step.args.len() - 1),
                    None => (self.inputs[input], input),
                };
                let lines = match own.along_k {
                    true => rows,
                    false => Hopper::LINE_BYTES / own.element_bytes as u32,
                };
                own.map(
                    &step,
                    argument,
                    lines / sharing,
                    kernel.operands == HopperOperands::Tf32,
                )
            });
        let c = Matrices::of_output(work, extent.splits).filter(|_| kernel.c_mapped);
        let c_map = c.map_or(a_map, |c| c.map(&step, C, Hopper::STORED_ROWS, false));
        let maps = [a_map, b_map, c_map].map(|map| Slot::Value(bytemuck::bytes_of(&map).into()));
        step.args.extend(maps);
        Ok(step)
    }

    /// The launch that makes the TF32 planes of `b` for `product`, which is its step.
    pub fn splitting(&self, machine: &Machine, product: &Step) -> Option<Step> {
        let (b, planes) = (self.inputs[B], self.planes[B]?);
        let buffers = [B, product.args.len() - 1 - MAPS].map(|at| product.args[at].clone());
        let [from, to] = buffers.each_ref().map(first_word);
        let description = Planes {
            origins: [b.offset - from, planes.offset - to].map(|it| it as u64),
            verdict: self.header.map_or(-1, |at| (at - to) as i64),
            sizes: b.sizes.map(|size| size as u32),
            strides: b.strides.map(|stride| stride as u32),
            pitch: planes.strides[0] as u32,
        };
        let quads = b.sizes[0].div_ceil(4) * b.sizes[1] * b.sizes[2];
        let most = self
            .header
            .map_or(usize::MAX, |_| STANDBY_WORKGROUPS * machine.units());
        let workgroups = quads.div_ceil(SPLIT_THREADS as usize).min(most);
        let value = Slot::Value(bytemuck::bytes_of(&description).into());
        let grid = Grid::linear(workgroups as u32, SPLIT_THREADS);
        let mut step = Step::new(split_planes(), grid, [&buffers[..], &[value]].concat());
        // That is the time of all launches of the product.
        step.predicted = product.predicted;
        Some(step)
    }
}
