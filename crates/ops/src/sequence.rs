//! Joins plans that run one after another into one, in which they share their workspace.

use crosskern_core::{Plan, Slot};

use crate::Settings;
use crate::buffers::{Buffers, Need};
use crate::winners::MARK;

fn share_workspaces(plans: &[Plan]) -> Buffers {
    let needs = plans.iter().enumerate().flat_map(|(step, plan)| {
        (plan.temporaries.iter()).map(move |&bytes| Need {
            bytes,
            steps: step..=step,
        })
    });
    Buffers::share(&needs.collect::<Vec<_>>())
}

/// The plans that `plan_all` makes, under a lower cap if that is what keeps them to the cap together.
pub(crate) fn within_workspace<E>(
    settings: &Settings,
    mut plan_all: impl FnMut(&Settings) -> Result<Vec<Plan>, E>,
) -> Result<Vec<Plan>, E> {
    let mut reduced = settings.clone();
    loop {
        let plans = plan_all(&reduced)?;
        if share_workspaces(&plans).total() <= settings.workspace_bytes
            || reduced.workspace_bytes == 0
        {
            return Ok(plans);
        }
        // Steps that each keep to the limit can pass it together, by cutting it up differently.
        reduced.workspace_bytes /= 2;
    }
}

/// One plan with the launches of all, which is named after number `largest`. Its first temporaries have
/// the sizes `between`, and `rebind` translates the operands and scalars of each plan.
pub(crate) fn join(
    plans: Vec<Plan>,
    largest: usize,
    between: &[u64],
    rebind: impl Fn(usize, &Slot) -> Slot,
) -> Plan {
    let workspaces = share_workspaces(&plans);
    let own = &plans[largest].configuration;
    let mut joined = Plan {
        configuration: match plans.len() {
            1 => own.clone(),
            steps => {
                let is_tuned = plans.iter().any(|it| it.configuration.ends_with(MARK));
                let mark = if is_tuned { MARK } else { "" };
                format!(
                    "{}, in the largest of {steps} steps{mark}",
                    own.trim_end_matches(MARK)
                )
            }
        },
        candidates: plans[largest].candidates.clone(),
        temporaries: [between, &workspaces.bytes].concat(),
        steps: Vec::new(),
    };
    let mut homes = &workspaces.homes[..];
    for (number, plan) in plans.into_iter().enumerate() {
        for mut step in plan.steps {
            for slot in &mut step.args {
                *slot = match *slot {
                    Slot::Temporary(index, window) => {
                        Slot::Temporary(between.len() + homes[index], window)
                    }
                    Slot::Operand(..) | Slot::Scalar(_) => rebind(number, slot),
                    Slot::Value(_) => continue,
                };
            }
            joined.steps.push(step);
        }
        homes = &homes[plan.temporaries.len()..];
    }
    joined
}
