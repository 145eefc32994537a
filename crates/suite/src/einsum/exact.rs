//! Exact results for integers, from kernels that compute in floats.

use crosskern::{DType, EinsumPlan, Element, Tensor};
use crosskern_einsum::{Label, Network};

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
