//! The element-wise operations and sums that are plain contractions, with the shape rules of NumPy.

use crosskern_core::{Job, Number, Result, c64};

use crate::layout::{Shape, broadcast_shape, shape_error};
use crate::matmul::Labels;
use crate::planner::own_labels;
use crate::{Array, Label, Planner};

/// `shape` with size 1 along `axis`.
pub fn reduced_shape(operation: &'static str, shape: &[usize], axis: usize) -> Result<Shape> {
    let mut reduced = Shape::from_slice(shape);
    let missing = || shape_error(operation, format!("shape {shape:?} has no axis {axis}"));
    *reduced.get_mut(axis).ok_or_else(missing)? = 1;
    Ok(reduced)
}

fn check_output(operation: &'static str, shape: &[usize], output: &Array) -> Result<()> {
    if shape == output.shape() {
        return Ok(());
    }
    let found = output.shape();
    let problem = format!("the result has shape {shape:?}, the output {found:?}");
    Err(shape_error(operation, problem))
}

impl Planner {
    /// `output = a * b`, element by element. The output has their [`broadcast_shape`].
    pub fn mul(&self, a: &Array, b: &Array, output: &Array) -> Result<Job> {
        check_output(
            "mul",
            &broadcast_shape("mul", a.shape(), b.shape())?,
            output,
        )?;
        let labels = own_labels(output.layout());
        let inputs = [a, b].map(|input| (input, &labels[labels.len() - input.shape().len()..]));
        self.contract("mul", 1.0, &inputs, 0.0, (output, &labels))
    }

    /// `array *= factor`. A factor of 0 leaves the array unread.
    pub fn scale(&self, factor: impl Into<Number>, array: &Array) -> Result<Job> {
        let factor = factor.into();
        // Adding a negative zero changes no product, not even the sign of a zero.
        let addend = if factor.to_complex() == c64::ZERO {
            0.0
        } else {
            -0.0
        };
        let output = (array, &own_labels(array.layout())[..]);
        self.contract("scale", addend, &[], factor, output)
    }

    /// Writes the sum of the products of the elements of `a` and `b`, which have one shape, to
    /// `total`, which has no axis.
    pub fn dot(&self, a: &Array, b: &Array, total: &Array) -> Result<Job> {
        if a.shape() != b.shape() {
            let problem = format!("shapes {:?} and {:?} differ", a.shape(), b.shape());
            return Err(shape_error("dot", problem));
        }
        let labels = own_labels(a.layout());
        self.contract("dot", 1.0, &[(a, &labels), (b, &labels)], 0.0, (total, &[]))
    }

    /// Writes the sums along `axis` to `output`, which has the [`reduced_shape`].
    pub fn sum_axis(&self, input: &Array, axis: usize, output: &Array) -> Result<Job> {
        check_output(
            "sum_axis",
            &reduced_shape("sum_axis", input.shape(), axis)?,
            output,
        )?;
        let labels = own_labels(input.layout());
        let mut kept: Labels = labels.clone();
        kept[axis] = labels.len() as Label;
        self.contract("sum_axis", 1.0, &[(input, &labels)], 0.0, (output, &kept))
    }
}
