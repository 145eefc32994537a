//! Exact results for integers and booleans, from kernels that compute in floats.

use crosskern::{DType, EinsumPlan, Element, Error, Subscripts, Tensor, einsum};
use crosskern_einsum::{Label, Network, Order, Source};

use super::blame;
use crate::Failure;

/// Refuses integer operands for which `plan` might round a product or a sum.
///
/// No partial result that reaches an output is larger than the same einsum of the operands'
/// magnitudes. If that stays within the range in which `T` holds every integer, nothing is rounded,
/// whatever the order of the sums.
pub fn require_exact<T: Element>(
    plan: &EinsumPlan<T>,
    network: &Network,
    operands: &[Tensor<T>],
) -> Result<(), Failure> {
    if operands.len() == 1 && terms_per_sum(network) <= 1.0 {
        // The elements are only moved.
        return Ok(());
    }
    let dtype = T::DTYPE;
    let bits = match dtype {
        DType::F64 => f64::MANTISSA_DIGITS,
        _ => f32::MANTISSA_DIGITS,
    };
    let bounds = || {
        let magnitudes = operands.iter().map(Tensor::abs);
        let magnitudes = magnitudes.collect::<Result<Vec<_>, _>>()?;
        plan.run(&Vec::from_iter(&magnitudes))?.to_vec()
    };
    let exact = 0.0..(1_u64 << bits) as f64;
    match (bounds().map_err(blame)?.iter()).all(|bound| exact.contains(&bound.to_f64())) {
        true => Ok(()),
        false => Err(Failure::Usage(format!(
            "the products or sums of these integers reach 2^{bits}, from where {dtype} rounds them, \
             so the result might be wrong; --type {dtype} allows rounding"
        ))),
    }
}

fn terms_per_sum(network: &Network) -> f64 {
    let labels = 0..network.label_count() as Label;
    let summed = labels.filter(|label| !network.output().contains(label));
    summed.map(|label| network.size(label) as f64).product()
}

/// NumPy's einsum of booleans, given as 0 and 1: a product is "and", and a sum is "or".
///
/// Each step's counts are cut back to 1. Otherwise a long chain would reach infinity, whose product
/// with 0 is not 0.
pub fn logical(
    network: &Network,
    order: &Order,
    operands: &[Tensor<f32>],
) -> Result<Vec<u8>, Error> {
    let one = operands[0].device().full(1.0, [])?;
    let mut results: Vec<Option<Tensor<f32>>> = Vec::new();
    for step in &order.steps {
        let take = |source: &Source| match *source {
            Source::Operand(at) => operands[at].clone(),
            Source::Step(at) => results[at].take().expect("each result is read once"),
        };
        let inputs: Vec<_> = step.inputs.iter().map(take).collect();
        let labels_of = |&source| network.source_labels(order, source);
        let labels: Vec<_> = step.inputs.iter().map(labels_of).collect();
        // An earlier step may have dropped an axis of size 1, which changes no element's place.
        let mut output = step.labels.clone();
        output.retain(|&label| network.size(label) != 1);
        let subscripts = Subscripts::labels(&labels, &output);
        results.push(Some(
            einsum(subscripts, &Vec::from_iter(&inputs))?.minimum(&one)?,
        ));
    }
    let last = results.pop().flatten().expect("an order has a step");
    Ok(last
        .to_vec()?
        .into_iter()
        .map(|it| u8::from(it != 0.0))
        .collect())
}
