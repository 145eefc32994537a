//! Plans a complex form as real ones, so that every real kernel serves complex numbers too.
//!
//! A complex array is a real one with a further axis of size 2. The [`Method`]s differ in what becomes of
//! that axis. Each multiplies every part by every part, so a small imaginary part keeps its accuracy.

mod functions;
mod method;
mod pair;
mod paired;
mod real;

use crosskern_core::{DeviceInfo, Plan, Slot};

pub(crate) use functions::{angle, apply, takes};
pub(crate) use pair::Pair;
pub(crate) use paired::IMAGINARY;

use crate::form::{BETA, Factor, Form, Obstacle};
use crate::{Settings, sequence};
use method::Method;
use real::STAGE;

/// Plans a real form.
type RealPlanner<'a> = &'a dyn Fn(&Settings, &Form) -> Result<Plan, Obstacle>;

/// The plan of `work`, a plain form with a complex output.
pub(crate) fn plan(
    info: &DeviceInfo,
    settings: &Settings,
    work: &Form,
    plan_real: RealPlanner<'_>,
) -> Result<Plan, Obstacle> {
    let (mut forms, mut work) = (Vec::new(), work.clone());
    // A real kernel can add to its output, but not turn it.
    if !work.k.is_empty() && work.factors[BETA] == Factor::Complex {
        forms.push(paired::scaling(&work));
        (work.accumulates, work.factors[BETA]) = (true, Factor::One);
    }
    // The other half is for the real kernels.
    let room = (settings.workspace_bytes / 2).min(info.limits.buffer_bytes);
    let method = Method::choose(info, settings, &work, room);
    let mut stage_bytes = 0;
    for piece in method.pieces(work, room) {
        stage_bytes = stage_bytes.max(method.stage_bytes(&piece));
        forms.extend(method.forms(&piece));
    }

    let left = Settings {
        workspace_bytes: settings.workspace_bytes - stage_bytes,
        ..settings.clone()
    };
    let mut main = 0;
    let plans = sequence::within_workspace(&left, |settings| {
        let (mut plans, mut best) = (Vec::new(), (false, 0));
        for form in &forms {
            if (form.is_plain, form.terms()) > best {
                (best, main) = ((form.is_plain, form.terms()), plans.len());
            }
            plans.extend(plans_of(settings, form, plan_real)?);
        }
        Ok::<_, Obstacle>(plans)
    })?;
    let configuration = format!("{method}: {}", plans[main].configuration);
    let stage = Vec::from_iter((stage_bytes > 0).then_some(stage_bytes));
    let joined = sequence::join(plans, main, &stage, |_, slot| match *slot {
        Slot::Operand(STAGE, window) => Slot::Temporary(0, window),
        _ => slot.clone(),
    });
    Ok(Plan {
        configuration,
        ..joined
    })
}

/// One plan, or one for each part of the output where a sum must be split.
fn plans_of(
    settings: &Settings,
    form: &Form,
    plan_real: RealPlanner<'_>,
) -> Result<Vec<Plan>, Obstacle> {
    match plan_real(settings, form) {
        Err(Obstacle::Fusion) => form
            .by_stores()
            .map(|it| plan_real(settings, &it))
            .collect(),
        whole => Ok(vec![whole?]),
    }
}
