//! Plans `f32-split` through scaled `f16` parts, which the tensor cores multiply twice as fast as TF32.
//!
//! Only the device sees whether the data allows that. So the launches for TF32 parts follow, with their planes in the same
//! place, and each kernel first reads whether it is wanted.

use std::sync::Arc;

use crosskern_core::{DType, Grid, Slot, Source, Step};
use crosskern_kernels::gpu::{
    HalvedStack, Halving, Hopper, HopperOperands, HopperTile, Kernel, halve,
};

use super::launch::Product;
use super::matrices::{Matrices, Way, first_word};
use super::{FEWEST_ROWS, REGION, copies, model};
use crate::TensorCores;
use crate::form::{A, B, Form, extent};
use crate::gpu::family::{Family, Offer, is_for_tiles};
use crate::gpu::limits::Excess;
use crate::gpu::machine::{MAX_INDEX, Machine};
use crate::gpu::mma::is_too_short_to_split;
use crate::gpu::splits::Splits;
use crate::gpu::steps::{Builder, plain_variant};
use crate::gpu::workspace::first_free;

/// Where the workspace is short, a sum is cut into parts of no fewer terms than this.
const FEWEST_TERMS: usize = 1024;
/// A whole workgroup shares a line of this many elements, and a warp a shorter one.
const LONG_LINE: usize = 2048;
/// The lines of a workgroup whose rows run across them: while it measures, and while it writes.
const SPANS: [usize; 2] = [128, 32];

fn name(tile: HopperTile) -> String {
    format!("hopper-halves-{tile}")
}

fn tiles(machine: &Machine) -> impl Iterator<Item = HopperTile> + use<> {
    let is_split = model::operands(machine) == Some(HopperOperands::Split);
    model::tiles(machine).filter(move |tile| is_split && [tile.m, tile.n] == [128; 2])
}

pub(in crate::gpu) struct Halves;

impl Family for Halves {
    fn candidates(&self, machine: &Machine) -> Vec<String> {
        tiles(machine).map(name).collect()
    }

    fn offer(
        &self,
        machine: &Machine,
        work: &Form,
        demand: Option<&str>,
    ) -> Option<Box<dyn Offer>> {
        let is_short = demand.is_none() && is_too_short_to_split(machine.precision, work);
        let is_whole = machine.splits.is_none_or(|splits| splits == 1);
        let can_serve = is_for_tiles(work, demand) && !work.k.is_empty() && !is_short && is_whole;
        let is_wanted = |tile: &HopperTile| can_serve && demand.is_none_or(|it| it == name(*tile));
        let choices = tiles(machine).filter(is_wanted).flat_map(|tile| {
            let ways = Way::all(work).into_iter();
            ways.filter_map(move |way| Choice::new(machine, way, tile))
        });
        let best = choices.min_by(|a, b| a.cycles.total_cmp(&b.cycles))?;
        // Either kind of parts may run, and TF32 takes under twice as long.
        (!machine.is_too_long(2.0 * best.cycles)).then(|| Box::new(best) as _)
    }

    fn samples(&self, machine: &Machine) -> Vec<Source> {
        let sample = |tile: HopperTile| {
            let kernel = Kernel::Hopper(Hopper {
                operands: HopperOperands::Halved,
                tile,
                along_k: [false, true],
                c_mapped: true,
                c_along_m: false,
                c_pairs: false,
                c_vectors: false,
                join: 1,
                hides_epilogue: false,
                is_short: false,
            });
            [kernel.source(&plain_variant(machine)), halve()]
        };
        let tile = HopperTile {
            m: 128,
            n: 128,
            cluster: 2,
        };
        let is_shown = machine.dtype == DType::F32 && machine.tensor_cores >= TensorCores::Wgmma;
        Vec::from_iter(is_shown.then(|| sample(tile)).into_iter().flatten())
    }
}

/// Where the header and the planes lie in the workspace, in words.
struct Places {
    header: usize,
    /// Those on `a`, those on `b`, and their end.
    notes: [usize; 3],
    halves: [Matrices; 2],
    tf32: Matrices,
}

impl Places {
    fn new(way: &Way) -> Self {
        let [batch, m, n, _] = way.work.groups().map(|group| extent(group));
        let header = first_free(&way.work);
        let of_a = header + Halving::VERDICT_WORDS;
        let of_b = of_a + batch * Halving::note_words(m);
        let end = of_b + batch * Halving::note_words(n);
        let a = way.inputs[A].planes(2, end);
        let b = way.inputs[B].planes(2, a.words().end.next_multiple_of(REGION));
        Self {
            header,
            notes: [of_a, of_b, end],
            halves: [a, b],
            tf32: way.inputs[B].planes(4, end),
        }
    }

    fn end(&self) -> usize {
        self.halves[B].words().end.max(self.tf32.words().end)
    }
}

struct Choice {
    way: Way,
    /// For `f16` parts, and for TF32.
    kernels: [Hopper; 2],
    /// What must be cut first, for the planes to fit the workspace.
    excess: Option<Excess>,
    cycles: f64,
}

impl Choice {
    fn new(machine: &Machine, way: Way, tile: HopperTile) -> Option<Self> {
        let work = &way.work;
        let tf32 = model::kernel(machine, &way, work, tile, Splits::NONE)?;
        let c_mapped = work.is_plain && !tf32.c_along_m && Matrices::of_output(work, 1).is_some();
        let halved = Hopper {
            operands: HopperOperands::Halved,
            c_mapped,
            c_vectors: work.is_plain && !c_mapped && model::has_output_vectors(work),
            is_short: false,
            ..tf32
        };
        if u64::from(halved.local_bytes()) > machine.info.limits.local_bytes {
            return None;
        }
        let (mut sizes, mut pieces) = (work.groups().map(|group| extent(group)), [1; 4]);
        let inputs = |[batch, m, n, k]: [usize; 4]| batch as f64 * (m + n) as f64 * k as f64;
        // The copies and the planes both grow with the inputs.
        let words_per_element = Places::new(&way).end() as f64 / inputs(sizes);
        let room = machine.workspace_elements().min(MAX_INDEX / 2) as f64;
        let mut excess = None;
        while inputs(sizes) * words_per_element > room {
            let (group, cut) = cheapest_cut(&way, sizes)?;
            (sizes[group], pieces[group]) = (sizes[group].div_ceil(2), 2 * pieces[group]);
            excess = excess.or(Some(cut));
        }
        Some(Self {
            cycles: model::halved_cycles(machine, &way, halved, sizes, pieces),
            way,
            kernels: [halved, tf32],
            excess,
        })
    }

    /// The launches that make the `f16` parts for `product`.
    fn halving(&self, places: &Places, workspace: Slot, product: &Step) -> Vec<Step> {
        let buffers = [product.args[A].clone(), product.args[B].clone(), workspace];
        let (first, source) = (buffers.each_ref().map(first_word), Arc::new(halve()));
        let stack = |input: usize, pass: usize| {
            let (own, planes) = (self.way.inputs[input], places.halves[input]);
            let ([columns, lines, matrices], threads) = (own.sizes, Halving::THREADS as usize);
            let (team, span, strips) = match own.along_k {
                true if columns >= LONG_LINE => (threads, 1, pass - 1),
                true => (32, threads / 32, pass - 1),
                false => (0, SPANS[pass - 1], columns.div_ceil(Halving::STRIP)),
            };
            let [planes_at, notes] =
                [planes.words().start, places.notes[input]].map(|it| it - first[2]);
            HalvedStack {
                origins: [own.offset - first[input], planes_at, notes].map(|it| it as u64),
                sizes: own.sizes.map(|it| it as u32),
                strides: own.strides.map(|it| it as u32),
                pitch: planes.strides[0] as u32,
                team: team as u32,
                span: span as u32,
                workgroups: (strips * lines.div_ceil(span) * matrices) as u32,
                input: input as u32,
            }
        };
        let header_words = (places.notes[2] - places.header) as u32;
        let launch = |pass: usize| {
            // `b` lies along k, so only `a` is ever measured, and it is written first.
            let stacks = [B, A].map(|input| stack(input, pass.max(1)));
            let workgroups = match pass {
                0 => header_words.div_ceil(Halving::THREADS),
                _ => stacks[0].workgroups + stacks[1].workgroups,
            };
            let halving = Halving {
                stacks,
                header: (places.header - first[2]) as u64,
                header_words,
                pass: pass as u32,
            };
            let value = Slot::Value(bytemuck::bytes_of(&halving).into());
            let grid = Grid::linear(workgroups, Halving::THREADS);
            let mut step = Step::new(Arc::clone(&source), grid, [&buffers[..], &[value]].concat());
            step.predicted = product.predicted;
            (workgroups > 0).then_some(step)
        };
        (0..3).filter_map(launch).collect()
    }
}

/// The group to halve, of a piece of these `sizes`. Cutting rows splits the other input again, and cutting the sum passes over the output again.
fn cheapest_cut(way: &Way, [batch, m, n, k]: [usize; 4]) -> Option<(usize, Excess)> {
    let rows = |position: usize| Excess::Rows(position ^ usize::from(way.is_swapped));
    let can_cut_sum = k >= 2 * FEWEST_TERMS && way.work.can_accumulate();
    // Each with the elements that it moves again, over those that it takes out of a piece.
    let cuts = [
        (batch > 1, 0.0, (0, rows(A))),
        (m >= 2 * FEWEST_ROWS, n as f64 / m as f64, (1, rows(A))),
        (n >= 2 * FEWEST_ROWS, m as f64 / n as f64, (2, rows(B))),
        (
            can_cut_sum,
            (m * n) as f64 / ((m + n) * k) as f64,
            (3, Excess::Terms),
        ),
    ];
    let possible = cuts.into_iter().filter(|it| it.0);
    possible.min_by(|a, b| a.1.total_cmp(&b.1)).map(|it| it.2)
}

impl Offer for Choice {
    fn cycles(&self) -> f64 {
        self.cycles
    }

    fn emit(&self, builder: &mut Builder) -> Result<(), Excess> {
        self.excess.map_or(Ok(()), Err)?;
        let (machine, way, places) = (builder.machine(), &self.way, Places::new(&self.way));
        let product = |nth: usize, planes| Product {
            kernel: self.kernels[nth],
            splits: 1,
            cycles: self.cycles,
            inputs: way.inputs,
            planes,
            header: Some(places.header),
        };
        let halved = product(0, places.halves.map(Some));
        let tf32 = product(1, [None, Some(places.tf32)]);
        let (first, second) = (
            halved.step(machine, &way.work)?,
            tf32.step(machine, &way.work)?,
        );
        let workspace = halved.workspace(machine).expect("it has planes");

        let copies = way.packs.iter().map(|copy| copies::step(machine, copy));
        let mut steps = copies.collect::<Result<Vec<_>, _>>()?;
        steps.extend(self.halving(&places, workspace, &first));
        steps.push(first);
        steps.extend(tf32.splitting(machine, &second));
        steps.push(second);
        let name = name(self.kernels[0].tile);
        builder.add(vec![name.clone()], way.describe(name).join(", "), steps);
        Ok(())
    }
}
