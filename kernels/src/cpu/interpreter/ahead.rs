//! Prefetches what the next tile will read, a few lines between each two nodes.
//!
//! A tile reads its operands in a burst and then computes. The processor's own prefetcher stops with the
//! reads, so memory would idle for as long as the arithmetic takes.

use super::compiled::{Compiled, Strided};
use super::memory::Region;
use super::registers::Line;
use crate::cpu::axes::A;
use crate::cpu::simd::Vector;

/// The bytes from what a tile reads to what is prefetched, at the least.
const DISTANCE: usize = 4096;

/// The addresses that are still to be prefetched, from one to another, for each contiguous operand.
pub(super) struct Ahead {
    streams: Vec<(Option<usize>, *const u8, *const u8)>,
    /// The values of all blocks of a tile.
    span: usize,
    /// The lines to take from each stream after each node.
    lines: usize,
}

impl Ahead {
    pub fn new(compiled: &Compiled) -> Self {
        let values = compiled.shape[0] * compiled.shape[1];
        let nodes = compiled.kernel.program.nodes.len() - compiled.schedule.launch.len();
        Self {
            streams: Vec::new(),
            span: values * compiled.blocks,
            lines: usize::from(compiled.kernel.is_large) * (2 * values / 16).div_ceil(nodes.max(1)),
        }
    }

    /// Notes that `region` of `operand` has been read. The next tile is taken to lie behind it.
    #[inline(always)]
    pub fn follow(&mut self, operand: &Strided, buffer: *const u8, region: &Region) {
        let is_stream =
            operand.rows.strides()[A] != 0 && operand.has_terms == region.terms.is_some();
        if self.lines == 0 || !is_stream {
            return;
        }
        let size = operand.dtype.size();
        let distance = (self.span * size).max(DISTANCE);
        region.stretches(operand, |it| {
            let from = buffer
                .wrapping_offset(it.position * size as isize)
                .wrapping_add(distance);
            let to = from.wrapping_add(it.len * size * usize::from(it.stride == 1));
            match self
                .streams
                .iter_mut()
                .find(|stream| stream.0 == operand.argument)
            {
                Some(stream) if stream.2 == from => stream.2 = to,
                Some(stream) => (stream.1, stream.2) = (from, to),
                None => self.streams.push((operand.argument, from, to)),
            }
        });
    }

    /// # Safety
    ///
    /// The processor must have `V`'s instructions.
    #[inline(always)]
    pub unsafe fn fetch<V: Vector>(&mut self) {
        for (_, next, end) in &mut self.streams {
            for _ in 0..self.lines.min(
                end.addr()
                    .saturating_sub(next.addr())
                    .div_ceil(size_of::<Line>()),
            ) {
                // SAFETY: the caller vouches for the instruction, which takes any address.
                unsafe { V::prefetch_far(next.cast()) };
                *next = next.wrapping_add(size_of::<Line>());
            }
        }
    }
}
