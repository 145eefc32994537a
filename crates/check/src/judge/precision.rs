//! Finds how many bits of its inputs a kernel keeps.

use crosskern_harness::rig::precision;

use super::model::Model;
use super::probe::{Prober, Trial};
use super::verdict::{Cause, Finding};
use crate::CheckError;

/// Says which format has `kept` significant bits, if a common one does.
fn format_of(kept: u32) -> &'static str {
    match kept {
        8 => ", as in bf16",
        11 => ", as in half or TF32",
        24 => ", as in f32",
        _ => "",
    }
}

/// Gives sums one term, and finds the smallest `2^-b` for which `1 + 2^-b` differs from 1.
pub(super) fn measure(
    prober: &mut Prober<'_>,
    model: &Model,
) -> Result<Option<Finding>, CheckError> {
    let (dtype, tolerance) = (
        prober.problem.dtype().real(),
        prober.problem.leeway().tolerance,
    );
    let bits = precision(dtype);
    let units = prober.fill(|input, at| f64::from(model.term(input, at) == 0));
    let plain = prober.run(Trial::clean(&units))?;
    for probed in 0..units.len() {
        let mut notices = |step: f64| {
            let mut inputs = units.clone();
            inputs[probed]
                .iter_mut()
                .for_each(|value| *value *= 1.0 + step);
            let output = prober.run(Trial::clean(&inputs))?;
            let differs = |(a, b): (&f64, &f64)| a != b && b.is_finite();
            Ok::<_, CheckError>(output.iter().zip(&plain).any(differs))
        };
        let step_of = |bit: u32| (1.0 - f64::from(bit)).exp2();
        // The last two bits can be lost to the rounding of a right kernel. An input that makes no
        // difference even when doubled has some other fault.
        let (mut kept, mut lost) = (1, bits - 2);
        if notices(step_of(lost))? || !notices(step_of(kept))? {
            continue;
        }
        while lost - kept > 1 {
            let bit = kept.midpoint(lost);
            *(if notices(step_of(bit))? {
                &mut kept
            } else {
                &mut lost
            }) = bit;
        }
        let (name, format) = (prober.problem.name(probed), format_of(kept));
        if tolerance.is_some_and(|share| step_of(kept + 1) <= share) {
            continue;
        }
        return Ok(Some(Cause::LoweredPrecision.shown_by(format!(
            "1 + 2^-{kept} in {name} gives the same result as 1: {kept} of the {bits} bits of {dtype} are kept{format}"
        ))));
    }
    Ok(None)
}
