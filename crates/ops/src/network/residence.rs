//! Where the results of an order's steps lie, and how often each step runs.
//!
//! A slice's number has a digit for each sliced label. A step of level `n` runs whenever digit `n` or a higher one has
//! changed, and one of the top level only once. It can have a higher level than the step that reads it only if its result
//! is kept meanwhile, which takes memory.

use std::cmp::Reverse;

use crosskern_core::DType;
use crosskern_einsum::{Network, Order, Source};

use crate::buffers::{Buffers, Need};

/// No sum of slices has more terms, so that it is as accurate as a short one. Longer ones are sums of such sums.
pub(super) const TERMS_PER_SUM: u64 = 256;

/// The type of the results between the steps of an einsum in `dtype`. The range of `f16` is so narrow
/// that they can leave it although the last result does not.
pub fn intermediate_type(dtype: DType) -> DType {
    match dtype {
        DType::F16 => DType::F32,
        other => other,
    }
}

/// The type of a slice's result, and of the sums of those.
pub(super) fn slice_type(dtype: DType) -> DType {
    match dtype {
        DType::F16 | DType::BF16 => DType::F32,
        other => other,
    }
}

/// Which results are kept while the slices that do not change them go by.
#[derive(Clone, Copy)]
pub(super) struct Keeping {
    /// The most elements of one that no slice changes.
    pub constant: u128,
    /// The most elements of any other.
    pub changing: u128,
}

impl Keeping {
    pub const NOTHING: Self = Self {
        constant: 0,
        changing: 0,
    };
    pub const CONSTANTS: Self = Self {
        constant: u128::MAX,
        changing: 0,
    };
}

#[derive(Debug)]
pub(crate) struct Residence {
    /// That of each step.
    pub levels: Vec<usize>,
    /// The steps, from the top level down.
    pub sequence: Vec<usize>,
    /// A need for each step's result, and then one for each sum of slices. Without slices, the last step has none.
    pub buffers: Buffers,
}

impl Residence {
    /// With `is_sliced`, the last step too writes a buffer of the plan's.
    pub(super) fn new(
        network: &Network,
        order: &Order,
        dtype: DType,
        is_sliced: bool,
        keeping: Keeping,
    ) -> Self {
        let (count, top) = (order.steps.len(), order.cuts.len());
        let dependence = &network.dependence(&order.steps, &order.cuts)[network.operand_count()..];
        let (mut levels, mut readers) = (vec![0; count], vec![count; count]);
        for (reader, step) in order.steps.iter().enumerate().rev() {
            for &input in &step.inputs {
                let Source::Step(input) = input else { continue };
                let own = (dependence[input].trailing_zeros() as usize).min(top);
                let most = if own == top {
                    keeping.constant
                } else {
                    keeping.changing
                };
                levels[input] = if order.steps[input].elements <= most {
                    own
                } else {
                    levels[reader]
                };
                readers[input] = reader;
            }
        }
        let mut sequence = Vec::from_iter(0..count);
        sequence.sort_by_key(|&step| Reverse(levels[step]));
        let mut places = vec![0; count];
        (0..count).for_each(|place| places[sequence[place]] = place);

        let bytes = |step: usize, dtype: DType| {
            let elements = u64::try_from(order.steps[step].elements).unwrap_or(u64::MAX);
            elements.saturating_mul(dtype.size() as u64)
        };
        let need = |step: usize| Need {
            bytes: bytes(step, intermediate_type(dtype)),
            steps: match levels[readers[step]] == levels[step] {
                true => places[step]..=places[readers[step]],
                false => places[step]..=count,
            },
        };
        let mut needs = Vec::from_iter((0..count - 1).map(need));
        if is_sliced {
            let firsts = [count - 1]
                .into_iter()
                .chain((0..sum_count(network, order)).map(|_| 0));
            let bytes = bytes(count - 1, slice_type(dtype));
            needs.extend(firsts.map(|first| Need {
                bytes,
                steps: first..=count,
            }));
        }
        let buffers = Buffers::share(&needs);
        Self {
            levels,
            sequence,
            buffers,
        }
    }

    /// How often a step runs in all slices.
    pub fn runs(&self, order: &Order, step: usize) -> u64 {
        (order.cuts[self.levels[step]..].iter())
            .map(|cut| cut.parts as u64)
            .product()
    }

    /// The cost of all slices.
    pub fn cost(&self, order: &Order) -> u128 {
        let steps = order.steps.iter().enumerate();
        let costs = steps.map(|(at, step)| step.cost.saturating_mul(self.runs(order, at).into()));
        costs.fold(0, u128::saturating_add)
    }
}

/// The slices that add up to the same part of the output.
pub(super) fn slices_per_tile(network: &Network, order: &Order) -> u64 {
    let summed = order
        .cuts
        .iter()
        .filter(|cut| !network.output().contains(&cut.label));
    summed.map(|cut| cut.parts as u64).product()
}

/// The depth of the sums of sums.
fn sum_count(network: &Network, order: &Order) -> u32 {
    (slices_per_tile(network, order) - 1)
        .checked_ilog(TERMS_PER_SUM)
        .map_or(0, |depth| depth + 1)
}
