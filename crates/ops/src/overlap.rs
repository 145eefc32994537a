//! Whether layouts in one buffer share an element, or arrays in any two a byte.
//!
//! Blocks of one matrix interleave without touching, so comparing their spans is not enough. The
//! question is whether a sum of bounded multiples of strides can hit a target. That is NP-complete,
//! but views made by slicing answer it in a few steps; a search that runs long answers "yes".

use std::ops::Range;

use crate::{Array, Layout};

const SEARCH_STEPS: u32 = 100_000;

/// Any multiple of `stride` from 0 to `most` times.
#[derive(Clone, Copy)]
struct Term {
    stride: usize,
    most: usize,
}

fn terms(layout: &Layout) -> impl Iterator<Item = Term> {
    layout.long_axes().map(|(size, stride)| Term {
        stride: stride.unsigned_abs(),
        most: size - 1,
    })
}

/// Whether some position belongs to both layouts.
pub(crate) fn overlap(a: &Layout, b: &Layout) -> bool {
    let (a_span, b_span) = (a.span(), b.span());
    if a_span.start.max(b_span.start) >= a_span.end.min(b_span.end) {
        return false;
    }
    // Steps up from the lowest element of `a` meet steps down from the highest of `b`.
    reachable(terms(a).chain(terms(b)), b_span.end - 1 - a_span.start)
}

/// Whether two layouts in one buffer, each with the size of its elements, have a byte in common.
pub(crate) fn overlap_in_buffer(both: [(&Layout, usize); 2]) -> bool {
    match both[0].1 == both[1].1 {
        true => overlap(both[0].0, both[1].0),
        false => overlap_in_memory(both.map(|(layout, size)| (layout, (0, size)))),
    }
}

/// Whether arrays of different buffers have a byte in common, as they can where memory is foreign.
#[inline]
pub(crate) fn are_aliases(a: &Array, b: &Array) -> bool {
    let (of_a, of_b) = (a.buffer(), b.buffer());
    let placed = |array: &Array| (array.buffer().address().unwrap_or(0), array.dtype().size());
    !of_a.is(of_b)
        && of_a.meets(of_b)
        && overlap_in_memory([(a.layout(), placed(a)), (b.layout(), placed(b))])
}

/// Whether some byte belongs to both layouts, each with its buffer's address and its elements' size.
#[cold]
fn overlap_in_memory(both: [(&Layout, (usize, usize)); 2]) -> bool {
    let [a, b] = both.map(|(layout, (address, size))| {
        let Range { start, end } = layout.span();
        address + start * size..address + end * size
    });
    if a.start.max(b.start) >= a.end.min(b.end) {
        return false;
    }
    // Counting in the largest common unit lets the search rule out as much as it does for elements.
    let distance = b.end - a.start;
    let unit = both
        .iter()
        .fold(distance, |unit, &(_, (_, size))| gcd(unit, size));
    let in_units = both.into_iter().flat_map(|(layout, (_, size))| {
        let width = size / unit;
        let within = Term {
            stride: 1,
            most: width - 1,
        };
        let scaled = terms(layout).map(move |term| Term {
            stride: term.stride * width,
            ..term
        });
        scaled.chain((width > 1).then_some(within))
    });
    reachable(in_units, distance / unit - 1)
}

/// Whether two elements of the layout have one position.
pub(crate) fn self_overlap(layout: &Layout) -> bool {
    if layout.is_contiguous() {
        return false;
    }
    let terms: Vec<_> = terms(layout).collect();
    // Two such elements first differ along some axis: forwards there, either way on the later ones.
    terms.iter().enumerate().any(|(axis, first)| {
        let later = &terms[axis + 1..];
        let backwards: usize = later.iter().map(|term| term.stride * term.most).sum();
        let either_way = later.iter().map(|&term| Term {
            most: 2 * term.most,
            ..term
        });
        let further = Term {
            most: first.most - 1,
            ..*first
        };
        let target = backwards.checked_sub(first.stride);
        target.is_some_and(|target| reachable(either_way.chain([further]), target))
    })
}

fn reachable(terms: impl Iterator<Item = Term>, target: usize) -> bool {
    let mut terms: Vec<_> = terms.filter(|term| term.stride > 0).collect();
    terms.sort_by_key(|term| std::cmp::Reverse(term.stride));
    terms.dedup_by(|next, kept| {
        let same = next.stride == kept.stride;
        kept.most += if same { next.most } else { 0 };
        same
    });
    search(&terms, target, &mut { SEARCH_STEPS })
}

fn search(terms: &[Term], target: usize, steps: &mut u32) -> bool {
    let Some((first, rest)) = terms.split_first() else {
        return target == 0;
    };
    if *steps == 0 {
        return true;
    }
    *steps -= 1;
    if !target.is_multiple_of(terms.iter().map(|term| term.stride).fold(0, gcd)) {
        return false;
    }
    let reach: usize = rest.iter().map(|term| term.stride * term.most).sum();
    let least = target.saturating_sub(reach).div_ceil(first.stride);
    let most = first.most.min(target / first.stride);
    (least..=most).any(|times| search(rest, target - times * first.stride, steps))
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use proptest::prelude::*;

    use super::*;

    fn layouts() -> impl Strategy<Value = Layout> {
        let axes = prop::collection::vec((0..5_usize, -12..13_isize), 0..4);
        (axes, 150..170_usize).prop_map(|(axes, offset)| {
            let (shape, strides): (Vec<_>, Vec<_>) = axes.into_iter().unzip();
            Layout::strided(&shape, &strides, offset).unwrap()
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn agrees_with_enumeration(a in layouts(), b in layouts()) {
            let of_a: HashSet<_> = a.positions().collect();
            prop_assert_eq!(self_overlap(&a), of_a.len() < a.len());
            prop_assert_eq!(overlap(&a, &b), b.positions().any(|p| of_a.contains(&p)));
        }

        #[test]
        fn agrees_with_enumeration_of_bytes(
            a in layouts(), b in layouts(), powers in [0..4_u32, 0..4], shift in 0..24_usize,
        ) {
            let sizes = powers.map(|power| 1_usize << power);
            // The middles of the two lie close together.
            let places = [(2000 - 160 * sizes[0], sizes[0]), (2000 + shift - 160 * sizes[1], sizes[1])];
            let both = [(&a, places[0]), (&b, places[1])];
            let [of_a, of_b] = both.map(|(layout, (address, size))| {
                let bytes = |at: usize| address + at * size..address + (at + 1) * size;
                layout.positions().flat_map(bytes).collect::<HashSet<_>>()
            });
            prop_assert_eq!(overlap_in_memory(both), !of_a.is_disjoint(&of_b));
        }
    }

    #[test]
    fn blocks_of_a_large_matrix_are_disjoint() {
        let whole = Layout::contiguous(&[500_000, 500_000]).unwrap();
        let left = whole.slice(1, ..1000, 1).unwrap();
        assert!(!overlap(&left, &whole.slice(1, 1000.., 1).unwrap()));
        assert!(overlap(&left, &whole.slice(1, 999.., 1).unwrap()));
        assert!(!self_overlap(&left.transpose()));
    }
}
