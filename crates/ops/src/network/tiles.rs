//! How the slices of a schedule make up its output.
//!
//! A tile is the part of the output that one slice adds to. The slices of a tile have consecutive numbers.

use std::ops::Range;

use crosskern_core::Result;
use crosskern_einsum::Cut;

use super::Schedule;
use super::residence::{TERMS_PER_SUM, slices_per_tile};
use crate::Layout;

/// The terms of a block, after which a wait for the device hardly counts.
const BLOCK_TERMS: u128 = 1 << 33;
/// The same for each element of a tile, which goes to the host.
const BLOCK_TERMS_PER_ELEMENT: u128 = 1 << 14;
/// Blocks stay short enough for there to be this many to hand out.
const LEAST_BLOCKS: u64 = 256;

/// An output's division into tiles.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tiling {
    /// The shape of the output.
    pub shape: Vec<usize>,
    /// Each divided axis with its number of parts. They are the digits of a tile's number, from the lowest on.
    pub cuts: Vec<[usize; 2]>,
    /// The slices of one tile.
    pub per_tile: u64,
}

impl Tiling {
    /// The number of slices of all tiles.
    pub fn slices(&self) -> u64 {
        (self.cuts.iter()).fold(self.per_tile, |count, &[_, parts]| {
            count.saturating_mul(parts as u64)
        })
    }

    /// The shape of a tile.
    pub fn tile_shape(&self) -> Vec<usize> {
        let mut shape = self.shape.clone();
        self.cuts
            .iter()
            .for_each(|&[axis, parts]| shape[axis] /= parts);
        shape
    }

    /// Tile number `tile` of an output with `layout`.
    pub fn tile(&self, layout: &Layout, mut tile: u64) -> Result<Layout> {
        let (shape, mut offset) = (self.tile_shape(), layout.offset());
        for &[axis, parts] in &self.cuts {
            let first = (tile % parts as u64) as usize * shape[axis];
            offset = offset.wrapping_add_signed(first as isize * layout.strides()[axis]);
            tile /= parts as u64;
        }
        Layout::strided(&shape, layout.strides(), offset)
    }
}

impl Schedule {
    /// The tiles of its output.
    pub fn tiling(&self) -> Tiling {
        let axis = |cut: &Cut| self.network.output().iter().position(|&it| it == cut.label);
        Tiling {
            shape: self.output_shape().to_vec(),
            cuts: (self.order.cuts.iter())
                .filter_map(|cut| Some([axis(cut)?, cut.parts]))
                .collect(),
            per_tile: slices_per_tile(&self.network, &self.order),
        }
    }

    /// The first of `slices` that a device sums in one go. This depends on the order alone, so that every machine adds
    /// the same numbers up.
    pub fn block(&self, slices: Range<u64>) -> Range<u64> {
        let (count, per_tile) = (
            self.order.slices(),
            slices_per_tile(&self.network, &self.order),
        );
        let elements = self.order.steps[self.order.steps.len() - 1].elements;
        let terms = BLOCK_TERMS.max(elements.saturating_mul(BLOCK_TERMS_PER_ELEMENT));
        let wanted = terms / (self.order.cost / u128::from(count)).max(1);
        let most = (count / LEAST_BLOCKS).min(TERMS_PER_SUM);
        let length = (wanted.min(most.into()) as u64).clamp(1, per_tile - slices.start % per_tile);
        slices.start..slices.end.min(slices.start + length)
    }

    /// The part that `slice` has of each sliced label.
    pub(super) fn digits(&self, mut slice: u64) -> Vec<usize> {
        let digit = |cut: &Cut| {
            let digit = slice % cut.parts as u64;
            slice /= cut.parts as u64;
            digit as usize
        };
        self.order.cuts.iter().map(digit).collect()
    }
}
