//! Rescues a result for which some step has left the range of the type.

use crosskern::{DType, EinsumPlan, Element, Error, InexactElement, Tensor, c64};
use crosskern_ops::{FloatLimits, MOST_UNGUARDED_OPERANDS};

use crate::Event;
use crate::event::Observer;

fn is_finite<T: Element>(element: &T) -> bool {
    element.to_number().to_complex().is_finite()
}

fn is_zero<T: Element>(element: &T) -> bool {
    element.to_number().to_complex() == c64::ZERO
}

/// What suggests that a step has left the range.
fn symptom<T: Element>(elements: &[T]) -> Option<&'static str> {
    match elements.iter().all(is_finite) {
        true => (!elements.is_empty() && elements.iter().all(is_zero)).then_some("all zeros"),
        false => Some("not finite"),
    }
}

/// A power of two, at most 0, that divides all of `elements`.
fn grain<T: InexactElement<Real: Element>>(elements: &[T]) -> f64 {
    let sizes = bytemuck::cast_slice::<T, T::Real>(elements)
        .iter()
        .map(|it| it.to_f64().abs());
    let least = sizes.filter(|&it| it > 0.0).fold(f64::INFINITY, f64::min);
    (least.log2().floor() - FloatLimits::of(T::DTYPE).digits).min(0.0)
}

/// If `elements` are all zeros, or some are not finite although the operands are, runs `plan` again with scaling.
/// Those elements are then replaced, provided that the result fits the type.
pub(super) fn rescue<T: InexactElement<Real: Element>>(
    plan: &EinsumPlan<T>,
    operands: &[&Tensor<T>],
    elements: &mut [T],
    observer: &mut Observer<'_>,
) -> Result<(), Error> {
    let (dtype, has_vanished) = (T::DTYPE, elements.iter().all(is_zero));
    let Some(what) = symptom(elements) else {
        return Ok(());
    };
    let mut grains = 0.0;
    for operand in operands {
        let own = operand.to_vec()?;
        if own.iter().all(is_zero) || !own.iter().all(is_finite) {
            return Ok(());
        }
        grains += grain(&own);
    }
    // Every step's elements are multiples of that power. Only a result in `f16` has less range than the steps.
    let FloatLimits { normal, digits, .. } = FloatLimits::of(dtype);
    if has_vanished && dtype != DType::F16 && grains >= normal + digits {
        return Ok(());
    }
    let mut note = |text: String| observer(Event::Notice(&text));
    note(format!(
        "the result is {what}, so it is computed again with each step scaled"
    ));
    let (value, exponent) = match plan.run_scaled(operands) {
        // Numbers that are not finite mislead nobody, and the guard vouches for a long network's zeros.
        Err(error @ (Error::Invalid { .. } | Error::OutOfMemory { .. }))
            if !has_vanished || operands.len() > MOST_UNGUARDED_OPERANDS =>
        {
            note(format!("that failed, so the result stays {what}: {error}"));
            return Ok(());
        }
        other => other?,
    };
    // The power itself may pass the range where the product does not.
    let power = exponent.clamp(-600, 600) as i32;
    let [half, rest] = [power / 2, power - power / 2].map(|it| 10_f64.powi(it));
    let value = value.to_vec()?;
    let mut again = value.clone();
    for part in bytemuck::cast_slice_mut::<T, T::Real>(&mut again) {
        *part = Element::from_f64(part.to_f64() * half * rest);
    }
    if !again.iter().all(is_finite) || (again.iter().all(is_zero) && !value.iter().all(is_zero)) {
        note(format!(
            "the result is about 10^{exponent}, beyond the range of {dtype}; --scaled gives it with a power of ten"
        ));
        return Ok(());
    }
    for (element, again) in elements.iter_mut().zip(again) {
        if has_vanished || !is_finite(element) {
            *element = again;
        }
    }
    Ok(())
}

/// Gives advice if the sum of unscaled shares looks as if it had left the range.
pub(super) fn advise<T: Element>(elements: &[T], observer: &mut Observer<'_>) {
    if let Some(what) = symptom(elements) {
        observer(Event::Notice(&format!(
            "the result is {what}; if a step passes the range of {}, compute the shares with --scaled",
            T::DTYPE
        )));
    }
}
