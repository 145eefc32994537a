//! The matmul ladder's rungs on the CPU, where a workgroup is a task and local memory is the stack.

use std::ops::{AddAssign, Mul, Range};
use std::slice;

use crosskern_core::{Element, Source};

/// The side of a workgroup's square of `c`.
pub(super) const SIDE: usize = 64;

pub(super) trait Real: Element + Default + AddAssign + Mul<Output = Self> {}
impl Real for f32 {}
impl Real for f64 {}

/// One workgroup's part of the product.
pub(super) struct Part<'a, T> {
    /// Its rows of `a`.
    a: &'a [T],
    b: &'a [T],
    /// Its columns of each of its rows of `c`.
    c: Vec<&'a mut [T]>,
    columns: Range<usize>,
    n: usize,
    k: usize,
}

/// A kernel whose workgroups share `c` out evenly, and each give their part to `compute`.
pub(super) fn source<T: Real>(name: &str, compute: fn(Part<'_, T>)) -> Source {
    Source::rust(name, move |group| {
        let [m, n, k] = [3, 4, 5].map(|index| group.value::<u32>(index) as usize);
        let share = |len: usize, axis: usize| {
            let edge = |id: u32| len * id as usize / group.count()[axis] as usize;
            edge(group.id()[axis])..edge(group.id()[axis] + 1)
        };
        let (rows, columns, c) = (share(m, 1), share(n, 0), group.buffer::<T>(2));
        assert!(c.len() >= m * n, "c has fewer than {m}x{n} elements");
        // SAFETY: nothing writes the inputs, and no other workgroup has these elements of `c`.
        let (a, b, c) = unsafe {
            let start = |row: usize| c.cast::<T>().add(row * n + columns.start);
            let own = rows
                .clone()
                .map(|row| slice::from_raw_parts_mut(start(row), columns.len()));
            (
                &*group.buffer::<T>(0),
                &*group.buffer::<T>(1),
                own.collect(),
            )
        };
        let a = &a[rows.start * k..rows.end * k];
        compute(Part {
            a,
            b,
            c,
            columns,
            n,
            k,
        });
    })
}

/// Each term is added to memory.
pub(super) fn global_accumulator(mut part: Part<'_, f32>) {
    for (row, c) in part.c.iter_mut().enumerate() {
        for (c, column) in c.iter_mut().zip(part.columns.clone()) {
            *c = 0.0;
            for i in 0..part.k {
                // Without this, the compiler would climb to the next rung by itself.
                *std::hint::black_box(&mut *c) +=
                    part.a[row * part.k + i] * part.b[i * part.n + column];
            }
        }
    }
}

/// The sum stays in a register, but still walks down a column of `b`.
pub(super) fn register_sum<T: Real>(mut part: Part<'_, T>) {
    for (row, c) in part.c.iter_mut().enumerate() {
        for (c, column) in c.iter_mut().zip(part.columns.clone()) {
            let mut sum = T::default();
            for i in 0..part.k {
                sum += part.a[row * part.k + i] * part.b[i * part.n + column];
            }
            *c = sum;
        }
    }
}

/// The inner loop runs along rows of `b` and `c`, so it uses whole cache lines and vectors.
pub(super) fn coalesced(mut part: Part<'_, f32>) {
    for (row, c) in part.c.iter_mut().enumerate() {
        c.fill(0.0);
        for i in 0..part.k {
            let a = part.a[row * part.k + i];
            let b = &part.b[i * part.n..][part.columns.clone()];
            c.iter_mut().zip(b).for_each(|(c, b)| *c += a * b);
        }
    }
}

type Tile = [[f32; SIDE]; SIDE];

/// Copies square tiles of `a` and `b` to the stack, padded with zeros, and lets `multiply` add their
/// product to a tile of `c`.
fn through_tiles(mut part: Part<'_, f32>, multiply: impl Fn(&Tile, &Tile, &mut Tile)) {
    let mut c = [[0.0; SIDE]; SIDE];
    for first in (0..part.k).step_by(SIDE) {
        let terms = SIDE.min(part.k - first);
        let (mut a, mut b) = ([[0.0; SIDE]; SIDE], [[0.0; SIDE]; SIDE]);
        for (to, row) in a.iter_mut().zip(part.a.chunks(part.k)) {
            to[..terms].copy_from_slice(&row[first..][..terms]);
        }
        for (to, i) in b.iter_mut().zip(first..part.k) {
            to[..part.columns.len()].copy_from_slice(&part.b[i * part.n..][part.columns.clone()]);
        }
        multiply(&a, &b, &mut c);
    }
    for (to, row) in part.c.iter_mut().zip(&c) {
        to.copy_from_slice(&row[..part.columns.len()]);
    }
}

/// The loops of [`coalesced`], on tiles that stay in the nearest caches.
pub(super) fn local_tiles(part: Part<'_, f32>) {
    through_tiles(part, |a, b, c| {
        for (a, c) in a.iter().zip(c) {
            for (a, b) in a.iter().zip(b) {
                c.iter_mut().zip(b).for_each(|(c, b)| *c += a * b);
            }
        }
    });
}

/// Each 4x4 block of `c` stays in registers for a whole tile.
pub(super) fn register_blocks(part: Part<'_, f32>) {
    through_tiles(part, |a, b, c| {
        for (a, c) in a.as_chunks::<4>().0.iter().zip(c.as_chunks_mut::<4>().0) {
            for block in 0..SIDE / 4 {
                let mut sums: [[f32; 4]; 4] = c.each_ref().map(|row| row.as_chunks().0[block]);
                for (i, b) in b.iter().enumerate() {
                    let b = &b.as_chunks::<4>().0[block];
                    for (sums, a) in sums.iter_mut().zip(a) {
                        sums.iter_mut().zip(b).for_each(|(sum, b)| *sum += a[i] * b);
                    }
                }
                for (row, sums) in c.iter_mut().zip(sums) {
                    row.as_chunks_mut().0[block] = sums;
                }
            }
        }
    });
}
