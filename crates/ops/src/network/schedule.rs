//! The order of a network's steps and the buffers between them, which depend on shapes alone.

use std::fmt;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use crosskern_core::{DType, DeviceInfo, Error, Result};
use crosskern_einsum::{self as einsum, Network, Order, Source, Spec};
use smallvec::SmallVec;

use super::OPERATION;
use crate::buffers::{Buffers, Need};
use crate::layout::shape_error;
use crate::{Label, Layout};

/// How often the search is repeated under a lower cap before a memory limit counts as unmet.
const RETRIES: usize = 6;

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
}

impl Notation<'_> {
    fn spec(&self) -> einsum::Result<Spec> {
        match self {
            Self::Text(text) => Spec::parse(text),
            Self::Labels { inputs, output } => Spec::from_labels(inputs, Some(output)),
        }
    }
}

/// An operand, or the result of a step.
#[derive(Debug)]
pub(crate) struct Value {
    pub labels: Vec<Label>,
    pub shape: Vec<usize>,
    /// The values that its step reads; none for an operand.
    pub inputs: SmallVec<[usize; 2]>,
}

impl Value {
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
    spec: Spec,
    network: Network,
    pub(crate) operands: usize,
    /// The operands, the intermediates in the order of their steps, then the output. With an empty
    /// axis there is no intermediate, and one step stands for the whole network.
    pub(crate) values: Vec<Value>,
    /// The buffers of the intermediates.
    pub(super) intermediates: Buffers,
}

impl Schedule {
    pub(crate) fn new(
        info: &DeviceInfo,
        notation: &Notation<'_>,
        dtype: DType,
        shapes: &[&[usize]],
        memory_limit: Option<u64>,
    ) -> Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let spec = notation.spec().map_err(refusal)?;
        let network = spec.bind(shapes).map_err(refusal)?;
        let operands = shapes.len();
        let operand = |index: usize| Value {
            labels: network.labels(index).into(),
            shape: shapes[index].into(),
            inputs: SmallVec::new(),
        };
        let result = |labels: &[Label], inputs| Value {
            labels: labels.into(),
            shape: labels.iter().map(|&label| network.size(label)).collect(),
            inputs,
        };
        let mut values: Vec<_> = (0..operands).map(operand).collect();
        let whole = result(network.output(), (0..operands).collect());
        for value in values.iter().chain([&whole]) {
            Layout::contiguous(&value.shape)?;
        }

        let mut intermediates = Buffers::share(&[]);
        if network.has_empty_label() {
            values.push(whole);
        } else {
            let order;
            (order, intermediates) = fitting_order(info, &network, dtype, memory_limit)?;
            let index = |source: &Source| match *source {
                Source::Operand(index) => index,
                Source::Step(step) => operands + step,
            };
            let steps = order.steps.iter();
            values
                .extend(steps.map(|it| result(&it.labels, it.inputs.iter().map(index).collect())));
        }
        Ok(Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            dtype,
            spec,
            network,
            operands,
            values,
            intermediates,
        })
    }

    /// The shape of the result.
    pub fn output_shape(&self) -> &[usize] {
        &self.values[self.values.len() - 1].shape
    }

    /// Whether some axis is empty, so that the result has no element or only zeros.
    pub(crate) fn is_empty(&self) -> bool {
        self.network.has_empty_label()
    }

    /// The type in which `value` is stored.
    pub(super) fn type_of(&self, value: usize) -> DType {
        match (self.operands..self.values.len() - 1).contains(&value) {
            true => intermediate_type(self.dtype),
            false => self.dtype,
        }
    }

    /// The values that steps make.
    pub(super) fn results(&self) -> Range<usize> {
        self.operands..self.values.len()
    }

    /// The result of the step that reads an intermediate.
    pub(super) fn reader(&self, intermediate: usize) -> usize {
        let reads = |value: &Value| value.inputs.contains(&intermediate);
        (self.values.iter().position(reads)).expect("a step reads each intermediate")
    }

    /// The cost and the floating-point operations of the step that makes `result`.
    pub(super) fn operations(&self, result: usize) -> (u128, u128) {
        let Value { labels, inputs, .. } = &self.values[result];
        let axes = inputs.iter().flat_map(|&input| self.values[input].axes());
        let mut all: Vec<_> = axes.filter(|axis| axis.1 != 1).map(|axis| axis.0).collect();
        all.sort_unstable();
        all.dedup();
        let cost = self.network.elements(&all);
        let has_sum = all.iter().any(|label| !labels.contains(label));
        let per_term = inputs.len() - 1 + usize::from(has_sum);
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
    pub(crate) fn check_operands<'a>(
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
        for (index, (given, value)) in operands.zip(&self.values).enumerate() {
            let planned = &value.shape;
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
        self.spec.fmt(f)
    }
}

/// The type of the results between the steps of an einsum in `dtype`. The range of `f16` is so narrow
/// that they can leave it although the last result does not.
pub fn intermediate_type(dtype: DType) -> DType {
    match dtype {
        DType::F16 => DType::F32,
        other => other,
    }
}

fn refusal(error: einsum::Error) -> Error {
    use einsum::Error::{EllipsisDropped, Mismatch, Rank};
    let (operation, problem) = (OPERATION, error.to_string());
    match error {
        Rank { .. } | EllipsisDropped { .. } | Mismatch { .. } => {
            Error::Shape { operation, problem }
        }
        _ => Error::Invalid { operation, problem },
    }
}

/// The cheapest order found whose buffers keep to `limit`, and if possible to the device's limits.
///
/// The search counts the elements that are alive together. Whole buffers can take more than that, and
/// then the search is repeated under a lower cap.
fn fitting_order(
    info: &DeviceInfo,
    network: &Network,
    dtype: DType,
    limit: Option<u64>,
) -> Result<(Order, Buffers)> {
    let size = intermediate_type(dtype).size() as u64;
    let limit = limit.unwrap_or(u64::MAX);
    let room = limit.min(info.limits.memory_bytes);
    let (mut order, mut least, mut beyond_device) = (network.order(), u64::MAX, None);
    for retry in 0..=RETRIES {
        let buffers = buffers_of(&order, size);
        let (total, largest) = (buffers.total(), buffers.bytes.first().copied().unwrap_or(0));
        if total <= room && largest <= info.limits.buffer_bytes {
            return Ok((order, buffers));
        }
        least = least.min(total);
        let lower = order.peak_elements.saturating_sub(1);
        // Aims as far below as the buffers were above, but steps down gently at first.
        let share =
            (room as f64 / total as f64).min(info.limits.buffer_bytes as f64 / largest as f64);
        let aim = match retry {
            0 => u128::from(room / size),
            _ => (order.peak_elements as f64 * share) as u128,
        };
        if total <= limit && beyond_device.is_none() {
            beyond_device = Some((order, buffers));
        }
        order = match network.order_within(aim.min(lower)) {
            Ok(order) => order,
            // The leanest order shows what the limit would have to be.
            Err(einsum::Error::MemoryCap { least, .. }) if least <= lower => {
                network.order_within(least).map_err(refusal)?
            }
            Err(_) => break,
        };
    }
    // A plan that the device cannot hold can still be shown. Running it is an error with the sizes.
    beyond_device.ok_or_else(|| Error::Invalid {
        operation: OPERATION,
        problem: format!(
            "no order was found whose intermediates fit in the memory limit of {limit} bytes; the \
             leanest found takes {least}. Raise the limit, or compute the result in slices"
        ),
    })
}

fn buffers_of(order: &Order, element_bytes: u64) -> Buffers {
    let steps = &order.steps;
    let need = |(index, step): (usize, &einsum::OrderStep)| {
        let reads = |reader: &einsum::OrderStep| reader.inputs.contains(&Source::Step(index));
        let elements = u64::try_from(step.elements).unwrap_or(u64::MAX);
        Some(Need {
            bytes: elements.saturating_mul(element_bytes),
            steps: index..=steps.iter().position(reads)?,
        })
    };
    let needs: Vec<_> = steps.iter().enumerate().filter_map(need).collect();
    Buffers::share(&needs)
}
