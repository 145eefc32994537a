//! Runs the harness on an open device, and turns its results into rows.

use std::io;

use crosskern_core::{Error, Executor};
use crosskern_harness::{
    Bench, Method, Progress, Roofline, Stage, Tuned, Variant, VariantResult, Workload,
};
use crosskern_ops::Planner;
use crosskern_report::{self as report, Origin, Outcome, SkipCause};

use super::forced::Forced;
use super::handicap::Handicapped;
use crate::peers;
use crate::protocol::{Doing, Measured, Task};
use crate::studies::Plain;

/// A brief round samples for one part in this many of the usual time.
const BRIEF_PART: u32 = 6;

pub struct Measurer<'d> {
    device: &'d dyn Executor,
    planner: &'d Planner,
    bench: Bench<'d>,
    peers: Vec<Box<dyn Variant>>,
}

impl<'d> Measurer<'d> {
    pub fn new(device: &'d dyn Executor, planner: &'d Planner) -> Self {
        Self {
            device,
            planner,
            bench: Bench::new(device, planner),
            peers: Vec::new(),
        }
    }

    pub fn ceilings(&mut self) -> report::Ceilings {
        self.bench.ceilings()
    }

    pub fn load_peer(&mut self, variant: &str) -> report::Peer {
        let (record, peer) = peers::load(variant, self.device);
        self.peers.extend(peer);
        record
    }

    pub fn measure(&mut self, task: &Task, report: &mut dyn FnMut(Doing)) -> io::Result<Measured> {
        let workload: Workload = task.workload.parse().map_err(io::Error::other)?;
        let tuned = Handicapped(Tuned(self.planner));
        let kernels = task.variants.iter();
        let forced: Vec<_> = kernels
            .filter_map(|variant| Origin::of(variant).kernel())
            .map(|kernel| Forced::new(kernel, &workload, self.planner.settings()))
            .collect();
        let plain: Vec<_> = Plain::all().collect();
        let mut variants: Vec<_> = plain.iter().map(|it| it as &dyn Variant).collect();
        variants.push(&tuned);
        variants.extend(forced.iter().map(|forced| forced as &dyn Variant));
        variants.extend(self.peers.iter().map(Box::as_ref));
        variants.retain(|variant| task.variants.contains(&variant.name()));
        if variants.len() != task.variants.len() {
            return Err(io::Error::other(format!("{task:?} has an unknown variant")));
        }

        let mut history = History::default();
        let mut progress = |progress: Progress<'_>| report(history.note(progress));
        let method = method(task, &workload);
        let mut results = (self.bench).measure(&workload, &variants, &method, &mut progress);

        // After one variant has poisoned the context, every other call fails as well.
        let fault = |m: &VariantResult| {
            let faulted = matches!(m.error, Some(Error::Driver { .. }));
            faulted.then(|| history.last_step_of(&m.variant))
        };
        let first_fault = results.iter().filter_map(fault).min();
        results.retain(|m| fault(m).is_none() || fault(m) == first_fault);
        let row = |result: VariantResult| report::Row {
            workload: task.workload.clone(),
            device: self.device.info().id(),
            outcome: in_round(result.outcome, task.round),
            variant: result.variant,
            tags: report::Tags::default(),
            work: work_of(&workload),
        };
        let inapplicable = forced.iter().filter(|forced| forced.inapplicable.get());
        Ok(Measured {
            rows: results.into_iter().map(row).collect(),
            inapplicable: inapplicable.map(Variant::name).collect(),
            poisoned: first_fault.is_some(),
        })
    }
}

/// The steps of one measurement, which tell the variant that caused a fault.
#[derive(Default)]
struct History(Vec<(Stage, Vec<String>)>);

impl History {
    fn note(&mut self, Progress { stage, variant, .. }: Progress<'_>) -> Doing {
        let mut variants = vec![variant.to_owned()];
        if stage == Stage::Sampling {
            // Samples alternate, so this step belongs to all that came as far as the one named.
            let checks = self.0.iter().filter(|step| step.0 == Stage::Verifying);
            let checked = checks.flat_map(|step| &step.1);
            let passes = |name: &str| checked.clone().filter(|other| *other == name).count();
            for name in checked.clone() {
                if passes(name) == passes(variant) && !variants.contains(name) {
                    variants.push(name.clone());
                }
            }
        }
        self.0.push((stage, variants.clone()));
        Doing::new(stage, variants)
    }

    fn last_step_of(&self, variant: &str) -> Option<usize> {
        let concerns = |step: &(Stage, Vec<String>)| step.1.iter().any(|name| name == variant);
        self.0.iter().rposition(concerns)
    }
}

fn method(task: &Task, workload: &Workload) -> Method {
    let mut method = Method::default();
    method.time_cap = task.time_cap;
    if task.brief {
        method.sampling_time /= BRIEF_PART;
    }
    if Plain::all().any(|plain| task.variants.contains(&plain.name())) {
        method.min_samples = Plain::FEWEST_SAMPLES;
    }
    // It bounds the time from above, which the plain peak does for tensor cores as well.
    let peak = task
        .ceilings
        .flops_per_s
        .get(workload.dtype().accumulator().real().name());
    let roofline = |(bytes_per_s, &flops_per_s)| Roofline {
        bytes_per_s,
        flops_per_s,
    };
    method.roofline = task.ceilings.bytes_per_s.zip(peak).map(roofline);
    method.seed += u64::from(task.round);
    method.cache = task.cache;
    method
}

/// The counts from which a workload's rates follow.
pub fn work_of(workload: &Workload) -> report::Work {
    report::Work {
        flops: workload.flops(),
        bytes: workload.bytes() as f64,
        bound: match workload.is_memory_bound() {
            true => report::Bound::Memory,
            false => report::Bound::Compute,
        },
        items: 0.0,
    }
}

/// `outcome` as the row of `round` has it.
fn in_round(mut outcome: Outcome, round: u32) -> Outcome {
    match &mut outcome {
        Outcome::Ok(measurement) => measurement.sample_rounds.fill(round),
        Outcome::Skipped(skip) if skip.cause == SkipCause::TimeCap => {
            skip.reason += "; --time-cap allows more";
        }
        _ => {}
    }
    outcome
}
