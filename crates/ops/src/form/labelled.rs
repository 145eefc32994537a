//! Brings operands with labelled axes into a plain form.

use std::sync::Arc;

use crosskern_core::{DType, Result, Slot};
use crosskern_kernels::program::Program;

use super::{A, ALPHA, Axis, B, BETA, C, Factor, Form, Group, Home, Operand};
use crate::Layout;
use crate::layout::shape_error;

/// Names an axis. Axes with one label run together, within an operand and across operands.
pub type Label = u32;

/// What labelled operands amount to.
pub(crate) enum Analysis {
    /// The output has no element.
    EmptyOutput,
    /// A summed axis has no element, so every sum is zero.
    EmptySum,
    /// Real work.
    Work(Box<Form>),
}

impl Form {
    /// Brings labelled operands into a plain form. Size 1 broadcasts in the inputs.
    pub fn analyse(
        operation: &'static str,
        dtype: DType,
        inputs: &[(&Layout, &[Label])],
        output: (&Layout, &[Label]),
    ) -> Result<Analysis> {
        let axes = labelled_axes(operation, inputs, output)?;
        if output.0.is_empty() {
            return Ok(Analysis::EmptyOutput);
        }
        if axes.iter().any(|(_, axis)| axis.size == 0) {
            return Ok(Analysis::EmptySum);
        }
        let mut sizes = axes.iter().map(|(_, axis)| axis.size);
        if sizes.try_fold(1_usize, usize::checked_mul).is_none() {
            let problem = "the number of terms overflows".into();
            return Err(shape_error(operation, problem));
        }

        let mut form = Self::of_axes(dtype, inputs.len(), []);
        for (index, (layout, _)) in inputs.iter().enumerate().chain([(C, &output)]) {
            form.operands[index].offset = layout.offset();
        }
        form.add_axes(axes.into_iter().map(|(_, axis)| axis));
        Ok(Analysis::Work(Box::new(form)))
    }

    /// The plain form of so many `inputs` over `axes`, with each operand at the start of its buffer.
    pub fn of_axes(dtype: DType, inputs: usize, axes: impl IntoIterator<Item = Axis>) -> Self {
        let operand = |index: usize| match index < inputs || index == C {
            true => Operand::new(index, Home::Operand(index), dtype, 0),
            false => Operand::new(index, Home::Nowhere, dtype, 0),
        };
        let mut form = Self {
            program: Arc::new(Program::product(dtype, inputs)),
            scalars: [ALPHA, BETA].map(Slot::Scalar).into(),
            factors: [Factor::One, Factor::Zero],
            label: None,
            is_plain: true,
            accumulates: false,
            dtype,
            inputs,
            operands: [A, B, C].map(operand).into(),
            batch: Group::new(),
            m: Group::new(),
            n: Group::new(),
            k: Group::new(),
            shares_buffer: false,
        };
        form.add_axes(axes);
        form
    }

    fn add_axes(&mut self, axes: impl IntoIterator<Item = Axis>) {
        for axis in axes.into_iter().filter(|axis| axis.size > 1) {
            self.insert(axis, axis.strides[C] == 0);
        }
        self.tidy();
    }
}

/// One axis per label, with the strides of an operand's repeated labels added up.
fn labelled_axes(
    operation: &'static str,
    inputs: &[(&Layout, &[Label])],
    output: (&Layout, &[Label]),
) -> Result<Vec<(Label, Axis)>> {
    let mut axes: Vec<(Label, Axis)> = Vec::new();
    for (operand, &(layout, labels)) in [(C, &output)].into_iter().chain(inputs.iter().enumerate())
    {
        let shape = layout.shape();
        if labels.len() != shape.len() {
            let problem = format!("{} labels do not fit shape {shape:?}", labels.len());
            return Err(shape_error(operation, problem));
        }
        for ((&label, &size), &stride) in labels.iter().zip(shape).zip(layout.strides()) {
            let index = axes.iter().position(|(known, _)| *known == label);
            let index = index.unwrap_or_else(|| {
                axes.push((label, Axis::new(size, [0; 3])));
                axes.len() - 1
            });
            let axis = &mut axes[index].1;
            if axis.size == 1 && !output.1.contains(&label) {
                axis.size = size;
            }
            if size != axis.size && (size != 1 || operand == C) {
                let known = axis.size;
                let problem = format!("label {label} has size {known}, but {size} in {shape:?}");
                return Err(shape_error(operation, problem));
            }
            if size > 1 {
                axis.strides[operand] += stride;
            }
        }
    }
    Ok(axes)
}
