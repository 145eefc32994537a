//! The shape rules of matmul, which are NumPy's.

use crosskern_core::Result;
use smallvec::SmallVec;

use crate::Label;
use crate::layout::shape_error;

const M: Label = 0;
const N: Label = 1;
const K: Label = 2;
const FIRST_BATCH: Label = 3;

pub(crate) type Labels = SmallVec<[Label; 4]>;

/// The shape of `a` times `b`.
///
/// The last two axes are the matrices and the others are batches, which broadcast. A vector is a row
/// on the left and a column on the right, and its axis of size 1 is left out of the result.
pub fn matmul_shape(a: &[usize], b: &[usize]) -> Result<SmallVec<[usize; 4]>> {
    let refused = |why: String| {
        let problem = format!("cannot multiply shape {a:?} by shape {b:?}: {why}");
        shape_error("matmul", problem)
    };
    let (a_batch, a_matrix) = a.split_at(a.len().saturating_sub(2));
    let (b_batch, b_matrix) = b.split_at(b.len().saturating_sub(2));
    let (Some((a_k, m)), Some((b_k, n))) = (a_matrix.split_last(), b_matrix.split_first()) else {
        return Err(refused("a scalar is no matrix".into()));
    };
    if a_k != b_k {
        return Err(refused(format!("the inner sizes {a_k} and {b_k} differ")));
    }
    let mut shape = SmallVec::new();
    for from_end in (0..a_batch.len().max(b_batch.len())).rev() {
        let size = |batch: &[usize]| batch.iter().rev().nth(from_end).copied().unwrap_or(1);
        shape.push(match (size(a_batch), size(b_batch)) {
            (1, size) | (size, 1) => size,
            (left, right) if left == right => left,
            (left, right) => {
                return Err(refused(format!(
                    "the batch sizes {left} and {right} differ"
                )));
            }
        });
    }
    shape.extend(m.iter().chain(n).copied());
    Ok(shape)
}

/// The labels of both inputs and of the output, for inputs of these non-zero ranks.
pub(crate) fn labels(a_rank: usize, b_rank: usize) -> [Labels; 3] {
    let with_batch = |rank: usize, matrix: &[Option<Label>]| -> Labels {
        let batch = (0..rank.saturating_sub(2) as Label).rev();
        let batch = batch.map(|from_end| FIRST_BATCH + from_end);
        batch.chain(matrix.iter().flatten().copied()).collect()
    };
    let (m, n) = ((a_rank > 1).then_some(M), (b_rank > 1).then_some(N));
    [
        with_batch(a_rank, &[m, Some(K)]),
        with_batch(b_rank, &[Some(K), n]),
        with_batch(a_rank.max(b_rank), &[m, n]),
    ]
}
