//! Plans contractions that sum nothing.

use std::fmt;

use crosskern_kernels::gpu::Kernel;

use super::catalog;
use super::steps::{Builder, Excess, Piece, has_vectors};
use crate::contraction::{A, B, C, extent};

/// How the elements are shared out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Shape {
    pub vector: bool,
    pub threads: u32,
    pub items: u32,
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let item = if self.vector { "vector" } else { "scalar" };
        write!(f, "{item}-{}x{}", self.threads, self.items)
    }
}

pub(super) fn emit(
    builder: &mut Builder,
    piece: &Piece,
    forced: Option<Shape>,
) -> Result<(), Excess> {
    let work = piece.work.with_outputs_in_m();
    let mut operands = [A, B].into_iter().take(work.inputs).chain([C]);
    let is_aligned = operands.all(|operand| has_vectors(&work, &work.m, operand));
    let mut shapes = forced.into_iter().chain(catalog::ELEMENTWISE);
    let shape = shapes.find(|shape| is_aligned || !shape.vector);
    let shape = shape.expect("the catalog has a scalar shape");

    let threads = builder.machine().threads(shape.threads);
    let kernel = Kernel::Elementwise {
        inputs: work.inputs as u32,
        vector: shape.vector,
        threads,
        items: shape.items,
    };
    let per_workgroup = threads * shape.items * if shape.vector { 4 } else { 1 };
    let workgroups = extent(&work.m).div_ceil(per_workgroup as usize);
    let step = builder.step(kernel, &piece.with(work), None, workgroups, 1)?;
    builder.add(shape.to_string(), [step]);
    Ok(())
}
