//! The studies' kernels with one input, on the CPU.

use std::ops::Range;
use std::slice;

use crosskern_core::{Grid, Source, Workgroup};

/// The rows of a grid, and the elements of a vector, that one workgroup takes.
const ROWS: usize = 32;
const ELEMENTS: usize = 1 << 14;

/// Calls `compute` with the whole input and the workgroup's `own` elements of the output.
fn with_operands(
    group: &Workgroup<'_>,
    own: Range<usize>,
    compute: impl FnOnce(&[f32], &mut [f32]),
) {
    let after = group.buffer::<f32>(1);
    assert!(own.end <= after.len(), "the output is too short");
    // SAFETY: nothing writes the input, and no other workgroup has these elements of the output.
    unsafe {
        let after = slice::from_raw_parts_mut(after.cast::<f32>().add(own.start), own.len());
        compute(&*group.buffer::<f32>(0), after);
    }
}

/// One substep on the `rows` of a band. Its outermost rows and columns stay.
fn substep(before: &[f32], after: &mut [f32], rows: Range<usize>, side: usize) {
    for (y, after) in rows.zip(after.chunks_mut(side)) {
        let row = |y: usize| &before[y * side..][..side];
        after.copy_from_slice(row(y));
        if y > 0 && (y + 1) * side < before.len() {
            let (up, middle, down) = (row(y - 1), row(y), row(y + 1));
            for x in 1..side - 1 {
                after[x] = 0.25 * ((middle[x - 1] + middle[x + 1]) + (up[x] + down[x]));
            }
        }
    }
}

/// Each workgroup takes a band of rows. For several substeps it repeats its neighbours' work on a halo,
/// of which each substep spoils one more row.
pub(super) fn jacobi(name: &str, side: usize, substeps: usize) -> (Source, Grid) {
    let source = Source::rust(name, move |group| {
        let (side, first) = (
            group.value::<u32>(2) as usize,
            group.id()[0] as usize * ROWS,
        );
        let end = side.min(first + ROWS);
        let (top, bottom) = (first.saturating_sub(substeps), side.min(end + substeps));
        with_operands(group, first * side..end * side, |before, after| {
            let (mut band, mut spare) = (&before[top * side..bottom * side], Vec::new());
            let mut latest = Vec::new();
            for _ in 1..substeps {
                spare.resize(band.len(), 0.0);
                substep(band, &mut spare, 0..bottom - top, side);
                std::mem::swap(&mut latest, &mut spare);
                band = &latest;
            }
            substep(band, after, first - top..end - top, side);
        });
    });
    (source, Grid::linear(side.div_ceil(ROWS) as u32, 1))
}

pub(super) fn square(len: usize) -> (Source, Grid) {
    let source = Source::rust("square", |group| {
        let (len, first) = (
            group.value::<u32>(2) as usize,
            group.id()[0] as usize * ELEMENTS,
        );
        with_operands(group, first..len.min(first + ELEMENTS), |a, b| {
            b.iter_mut().zip(&a[first..]).for_each(|(b, a)| *b = a * a);
        });
    });
    (source, Grid::linear(len.div_ceil(ELEMENTS) as u32, 1))
}
