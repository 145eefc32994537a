//! The lines of memory that a box touches, and the order in which its output waits in scratch memory.

use super::tiling::{Edge, Role};
use crate::cpu::axes::{A, B, C};
use crate::cpu::simd::{LINE_BYTES, MAX_LANES};

/// The shortest stretch of the output that is written around the caches, in bytes.
pub const LONG_STRETCH: usize = 256;

/// An axis of a box in one operand: its extent, its stride, and its pitch in scratch memory.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub extent: usize,
    pub stride: isize,
    pub pitch: usize,
}

/// The offset and the place in scratch memory of each index of `spans`, the first fastest.
pub(super) fn table(spans: &[Span]) -> Vec<(isize, usize)> {
    let mut all = vec![(0, 0)];
    for span in spans {
        let inner = all.len();
        for index in 1..span.extent {
            all.extend_from_within(..inner);
            for entry in &mut all[index * inner..] {
                *entry = (
                    entry.0 + index as isize * span.stride,
                    entry.1 + index * span.pitch,
                );
            }
        }
    }
    all
}

/// `spans` in the order of memory, and how many of the first are contiguous together.
pub(super) fn in_order(mut spans: Vec<Span>) -> (Vec<Span>, usize) {
    spans.retain(|span| span.extent > 1);
    spans.sort_by_key(|span| (span.stride <= 0, span.stride.unsigned_abs()));
    let mut len = 1;
    let continues = |span: &&Span| {
        let holds = span.stride == len;
        len *= span.extent as isize;
        holds
    };
    let count = spans.iter().take_while(continues).count();
    (spans, count)
}

/// The length of the contiguous stretches of a box in `operand`, and where each starts.
fn stretches(edges: &[Edge], operand: usize) -> (usize, Vec<isize>) {
    let moving = edges.iter().filter(|edge| edge.strides[operand] != 0);
    let span = |edge: &Edge| Span {
        extent: edge.extent,
        stride: edge.strides[operand],
        pitch: 0,
    };
    let (spans, count) = in_order(moving.map(span).collect());
    let len = spans[..count].iter().map(|span| span.extent).product();
    (
        len,
        table(&spans[count..]).into_iter().map(|it| it.0).collect(),
    )
}

/// The distance in the ordered output between stretches of `len`. Long ones are an odd number of the widest
/// vectors apart, so that they fall into different cache sets.
fn pitch_of(len: usize) -> usize {
    match len < 4 * MAX_LANES {
        true => len,
        false => (len.div_ceil(MAX_LANES) | 1) * MAX_LANES,
    }
}

/// The elements that the ordered output of any box of `edges` takes at the most.
pub(super) fn ordered_len(edges: &[Edge]) -> usize {
    let kept = edges.iter().filter(|edge| edge.role != Role::Depth);
    // The shortest stretch that is padded grows by less than a half.
    (kept.map(|edge| edge.extent).product::<usize>() * 3 / 2).next_multiple_of(MAX_LANES)
}

/// `edges` with the strides of the ordered output in place of the output's. It holds one stretch after another.
pub(super) fn with_ordered_output(edges: &[Edge]) -> Vec<Edge> {
    let (mut edges, len) = (edges.to_vec(), stretches(edges, C).0);
    let mut kept = Vec::from_iter(edges.iter_mut().filter(|edge| edge.role != Role::Depth));
    kept.sort_by_key(|edge| edge.strides[C]);
    let mut inner = 1;
    for edge in kept {
        edge.strides[C] = if inner < len {
            inner
        } else {
            inner / len * pitch_of(len)
        } as isize;
        inner *= edge.extent;
    }
    edges
}

/// Where the boxes of one shape lie in memory.
#[derive(Debug)]
pub(super) struct Footprint {
    /// An element in each line of each operand, wherever the box starts.
    pub lines: [Vec<isize>; 3],
    /// The length of the output's stretches, their distance in the ordered output, and where each starts.
    pub stretch: usize,
    pub pitch: usize,
    pub stretches: Vec<isize>,
    /// The first and the last element of each of those, if they are long.
    pub ends: Option<Vec<isize>>,
}

impl Footprint {
    /// For elements of `size` bytes.
    pub fn new(edges: &[Edge], size: usize) -> Self {
        let all = [A, B, C].map(|operand| stretches(edges, operand));
        let lines = all.each_ref().map(|(len, starts)| {
            let within = || (0..len - 1).step_by(LINE_BYTES / size).chain([len - 1]);
            starts
                .iter()
                .flat_map(|start| within().map(move |it| start + it as isize))
                .collect()
        });
        let [.., (stretch, stretches)] = all;
        let ends = stretches
            .iter()
            .flat_map(|&start| [start, start + stretch as isize - 1]);
        Self {
            ends: (stretch * size >= LONG_STRETCH).then(|| ends.collect()),
            pitch: pitch_of(stretch),
            lines,
            stretch,
            stretches,
        }
    }

    /// The lines of the output that are read before they are written. With `uncached`, whole ones are not.
    pub fn lines_to_own(&self, uncached: bool) -> &[isize] {
        self.ends
            .as_ref()
            .filter(|_| uncached)
            .unwrap_or(&self.lines[C])
    }
}
