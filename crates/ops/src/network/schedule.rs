//! The order of a network's steps and the buffers between them, which depend on shapes alone.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use crosskern_core::{DType, DeviceInfo, Error, Result};
use crosskern_einsum::{self as einsum, Network, Order, Spec};
use smallvec::SmallVec;

use super::OPERATION;
use super::allowance::Allowance;
use super::demands::Demands;
use super::guard::is_guarded;
use super::rates::Rates;
use super::residence::{Residence, intermediate_type, slice_type};
use crate::layout::shape_error;
use crate::{Label, Layout};

/// The labels of a network's operands and output.
#[derive(Clone, Debug)]
pub enum Notation<'a> {
    /// NumPy's string form.
    Text(&'a str),
    /// An integer for each axis.
    Labels {
        /// Those of each operand.
        inputs: SmallVec<[&'a [Label]; 4]>,
        /// Those of the output.
        output: &'a [Label],
    },
    /// Labels that have their shapes already.
    Network(&'a Network),
}

impl Notation<'_> {
    /// The network of operands of `shapes`, and its subscripts for a message.
    pub fn bind(&self, shapes: &[&[usize]]) -> einsum::Result<(Network, String)> {
        let spec = match self {
            Self::Text(text) => Spec::parse(text)?,
            Self::Labels { inputs, output } => Spec::from_labels(inputs, Some(output))?,
            Self::Network(network) => network.spec(),
        };
        Ok((spec.bind(shapes)?, spec.brief()))
    }
}

/// An operand, or the result of a step, in one slice.
#[derive(Debug)]
pub(crate) struct Value {
    pub labels: Vec<Label>,
    pub shape: Vec<usize>,
    /// The values that its step reads; none for an operand.
    pub inputs: SmallVec<[usize; 2]>,
    /// The result of the step that reads it; for the output, itself.
    pub reader: usize,
}

impl Value {
    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn axes(&self) -> impl Iterator<Item = (Label, usize)> {
        self.labels.iter().copied().zip(self.shape.iter().copied())
    }
}

/// An einsum of operands with fixed shapes, broken into steps.
#[derive(Debug)]
pub struct Schedule {
    /// Stands for all of this in the keys of plans. No other schedule of the process has it.
    pub(crate) id: u64,
    pub(crate) dtype: DType,
    subscripts: String,
    pub(super) network: Network,
    pub(super) order: Order,
    output_shape: Vec<usize>,
    pub(crate) operands: usize,
    /// The operands, the intermediates in the order of their steps, then the output. With an empty
    /// axis there is no intermediate, and one step stands for the whole network.
    pub(crate) values: Vec<Value>,
    is_sliced: bool,
    is_guarded: bool,
    pub(super) residence: Residence,
    /// What the memory limit leaves for workspace.
    pub(super) workspace_bytes: u64,
}

impl Schedule {
    pub(crate) fn new(
        info: &DeviceInfo,
        notation: &Notation<'_>,
        dtype: DType,
        shapes: &[&[usize]],
        demands: &Demands<'_>,
    ) -> Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let (network, subscripts) = notation.bind(shapes).map_err(refusal)?;
        let (operands, output_shape) = (shapes.len(), network.output_shape());
        for shape in shapes.iter().chain([&&output_shape[..]]) {
            Layout::contiguous(shape)?;
        }
        let is_empty = network.has_empty_label();
        let demands = if is_empty {
            &Demands::default()
        } else {
            demands
        };
        let order = demands.order(info, &network, dtype)?;
        let memory = Allowance::new(demands, demands.room, &network, dtype);
        let (is_sliced, (residence, workspace_bytes)) =
            (memory.is_sliced(&order), memory.settle(&order));

        let sizes = network.sliced_sizes(&order.cuts);
        let value = |labels: &[Label], inputs| Value {
            labels: labels.into(),
            shape: labels.iter().map(|&label| sizes[label as usize]).collect(),
            inputs,
            reader: 0,
        };
        let mut values =
            Vec::from_iter((0..operands).map(|at| value(network.labels(at), SmallVec::new())));
        for (value, shape) in values.iter_mut().zip(shapes) {
            (value.shape.iter_mut().zip(*shape).filter(|it| *it.1 == 1)).for_each(|it| *it.0 = 1);
        }
        match is_empty {
            true => values.push(value(network.output(), (0..operands).collect())),
            false => values.extend(order.steps.iter().map(|step| {
                value(
                    &step.labels,
                    step.inputs.iter().map(|&it| network.number(it)).collect(),
                )
            })),
        }
        for reader in operands..values.len() {
            for input in values[reader].inputs.clone().into_iter().chain([reader]) {
                values[input].reader = reader;
            }
        }
        Ok(Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            dtype,
            subscripts,
            is_guarded: is_guarded(demands, &network, dtype),
            network,
            order,
            output_shape,
            operands,
            values,
            is_sliced,
            residence,
            workspace_bytes,
        })
    }

    /// The shape of the result.
    pub fn output_shape(&self) -> &[usize] {
        &self.output_shape
    }

    /// The labels and shapes.
    pub fn network(&self) -> &Network {
        &self.network
    }

    /// The steps and the sliced labels.
    pub fn order(&self) -> &Order {
        &self.order
    }

    /// Whether a [`Slicer`](super::Slicer) runs it, and not one job.
    pub fn is_sliced(&self) -> bool {
        self.is_sliced
    }

    /// Whether its runs are checked for steps that leave the type's range.
    pub fn is_guarded(&self) -> bool {
        self.is_guarded
    }

    /// How often the step that makes `result` runs in all slices.
    pub(super) fn runs(&self, result: usize) -> u64 {
        self.residence.runs(&self.order, result - self.operands)
    }

    /// The type of the operands and the output.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The type of a slice's result, and of the sums of those.
    pub fn sum_type(&self) -> DType {
        slice_type(self.dtype)
    }

    /// The bytes of the buffers between its steps.
    pub fn intermediate_bytes(&self) -> u64 {
        self.residence.buffers.total()
    }

    /// The seconds that all slices are predicted to take on the device of `info`.
    pub fn seconds(&self, info: &DeviceInfo) -> f64 {
        match self.is_empty() {
            true => 0.0,
            false => {
                Rates::new(info, self.dtype).of_order(&self.network, &self.order, &self.residence)
            }
        }
    }

    /// Whether some axis is empty, so that the result has no element or only zeros.
    pub fn is_empty(&self) -> bool {
        self.network.has_empty_label()
    }

    /// The type in which `value` is stored.
    pub(super) fn type_of(&self, value: usize) -> DType {
        match self.values.len() - value {
            _ if value < self.operands => self.dtype,
            1 if self.is_sliced => slice_type(self.dtype),
            1 => self.dtype,
            _ => intermediate_type(self.dtype),
        }
    }

    /// The values that steps make.
    pub(super) fn results(&self) -> Range<usize> {
        self.operands..self.values.len()
    }

    /// The terms of each sum in the step that makes `result`.
    pub(super) fn terms(&self, result: usize) -> f64 {
        let Value { labels, inputs, .. } = &self.values[result];
        let axes = inputs.iter().flat_map(|&input| self.values[input].axes());
        let summed = axes.filter(|(label, size)| *size != 1 && !labels.contains(label));
        let sizes = BTreeMap::from_iter(summed).into_values();
        sizes.map(|size| size as f64).product()
    }

    /// The cost and the floating-point operations of the step that makes `result`, in all slices.
    pub(super) fn operations(&self, result: usize) -> (u128, u128) {
        let cost = self.order.steps[result - self.operands].cost;
        let cost = cost.saturating_mul(self.runs(result).into());
        let per_term =
            self.values[result].inputs.len() - 1 + usize::from(self.terms(result) != 1.0);
        (cost, cost.saturating_mul(per_term as u128))
    }

    /// A step's subscripts, in the caller's names.
    pub(super) fn spell<'a>(
        &self,
        inputs: impl Iterator<Item = &'a [Label]>,
        result: &[Label],
    ) -> String {
        self.network.sub_spec(&inputs.collect::<Vec<_>>(), result)
    }

    /// Refuses operands of other shapes than the schedule's.
    pub fn check_operands<'a>(
        &self,
        operands: impl ExactSizeIterator<Item = &'a [usize]>,
    ) -> Result<()> {
        let refused = |problem| Err(shape_error(OPERATION, problem));
        if operands.len() != self.operands {
            let (planned, given) = (self.operands, operands.len());
            return refused(format!(
                "the plan is for {planned} operands, but got {given}"
            ));
        }
        for (index, given) in operands.enumerate() {
            let planned = self.network.shape(index);
            if given != planned {
                return refused(format!(
                    "operand {index} has shape {given:?}, but the plan is for {planned:?}; make a \
                     plan for each set of shapes"
                ));
            }
        }
        Ok(())
    }

    pub(crate) fn check_output(&self, given: &[usize]) -> Result<()> {
        let right = self.output_shape();
        if given == right {
            return Ok(());
        }
        let problem = format!("the result of `{self}` has shape {right:?}, the output {given:?}");
        Err(shape_error(OPERATION, problem))
    }
}

/// The subscripts, with an explicit output.
impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.subscripts.fmt(f)
    }
}

/// The library's error for a fault in a network or its order.
pub fn refusal(error: einsum::Error) -> Error {
    use einsum::Error::{EllipsisDropped, Mismatch, Rank};
    let (operation, problem) = (OPERATION, error.to_string());
    match error {
        Rank { .. } | EllipsisDropped { .. } | Mismatch { .. } => {
            Error::Shape { operation, problem }
        }
        _ => Error::Invalid { operation, problem },
    }
}
