//! One program's round on one device: keeps a child alive, and charges each death to the rows that
//! caused it.

use std::time::Duration;

use crosskern_harness::Workload;
use crosskern_report::{Ceilings, Origin, Outcome, Peer, Row, Run, SkipCause, TUNED, Tags};

use super::plan::{Agenda, AgendaItem, Entry, Plan};
use super::row_set::{self, Counterpart, Duty};
use crate::child::work_of;
use crate::event::Observer;
use crate::peers::Python;
use crate::process::{Child, Death, Heard};
use crate::protocol::{Doing, Measured, Request, Task};
use crate::{Event, Failure, Launcher, Listed};

/// What the time cap does not cover: loading libraries and compiling, on a busy machine.
pub const SET_UP: Duration = Duration::from_secs(120);
/// How many times its cap a row may take before it counts as hung, since predictions err.
const OVERRUN: u32 = 3;
/// A time cap that no prediction passes.
const NO_CAP: Duration = Duration::from_secs(1 << 40);

/// The program that the children of a visit run.
#[derive(Clone, Copy)]
pub enum Host {
    /// This one, with our kernels and the peers that are libraries.
    Own,
    /// The build that this one is compared with.
    Other,
    Python(Python),
}

/// Which variants of a workload to measure.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Company {
    All,
    /// No peers.
    Ours,
}

/// A workload's variants, and what their rows are called.
pub struct Contest<'a> {
    pub workload: &'a Workload,
    pub name: String,
    pub tags: Tags,
    pub variants: Vec<String>,
    pub time_cap: Duration,
}

pub struct Visit<'a> {
    pub(super) plan: &'a Plan,
    pub(super) agenda: &'a Agenda,
    pub(super) launcher: &'a Launcher,
    pub(super) host: Host,
    pub(super) device: &'a Listed,
    /// The device's place in the list of this program's run.
    pub(super) index: usize,
    pub(super) round: u32,
    pub(super) with_peers: bool,
    pub(super) child: Option<Child>,
    /// Why the device did not open, if it did not.
    pub(super) refusal: Option<Failure>,
    /// On the old side, the new program and its name for the device.
    pub(super) stand_in: Option<(&'a Launcher, &'a Listed)>,
}

impl<'a> Visit<'a> {
    /// A visit with the agenda at `place` in the plan.
    pub fn new(
        plan: &'a Plan,
        place: usize,
        launcher: &'a Launcher,
        host: Host,
        device: &'a Listed,
        index: usize,
        round: u32,
    ) -> Self {
        Self {
            plan,
            agenda: &plan.agendas[place],
            launcher,
            host,
            device,
            index,
            round,
            with_peers: plan.peers && !matches!(host, Host::Other),
            child: None,
            refusal: None,
            stand_in: None,
        }
    }

    /// Whether `run` lacks rows of `step` that this round should give.
    pub fn owes(
        &self,
        step: AgendaItem<'_>,
        company: Company,
        run: &Run,
        other: Option<Counterpart<'_>>,
    ) -> bool {
        match step {
            AgendaItem::Workload(entry) => !self
                .duties(&self.contest(entry, company), run, other)
                .is_empty(),
            AgendaItem::Study(topic) => self.owes_study(topic, run),
            AgendaItem::Kernel(entry) => self.owes_kernel(entry, run),
        }
    }

    /// Adds the rows of `step` that this round owes to `run`.
    pub fn take(
        &mut self,
        step: AgendaItem<'_>,
        company: Company,
        run: &mut Run,
        other: Option<Counterpart<'_>>,
        observer: &mut Observer<'_>,
    ) {
        match step {
            AgendaItem::Workload(entry) => {
                self.hold(&self.contest(entry, company), run, other, observer)
            }
            AgendaItem::Study(topic) => self.study(topic, run, other, observer),
            AgendaItem::Kernel(entry) => self.kernel(entry, run, observer),
        }
    }

    fn contest<'e>(&self, entry: &'e Entry, company: Company) -> Contest<'e> {
        let mut variants = Vec::new();
        if let Host::Python(python) = self.host {
            variants.push(python.record().variant);
        } else {
            let kernels = self.device.kernels.get(entry.workload.mode().name());
            let kernels = kernels.into_iter().flatten();
            let kernels = kernels.filter(|name| self.plan.wants_kernel(name));
            variants.push(TUNED.to_owned());
            variants.extend(kernels.map(|name| Origin::Kernel(name).to_string()));
            if company == Company::All && self.with_peers {
                variants.extend(self.peers_on(&entry.workload));
            }
        }
        Contest {
            workload: &entry.workload,
            name: entry.workload.to_string(),
            tags: entry.tags.clone(),
            variants,
            time_cap: self.plan.time_cap,
        }
    }

    fn duties(
        &self,
        contest: &Contest<'_>,
        run: &Run,
        other: Option<Counterpart<'_>>,
    ) -> Vec<(String, Duty)> {
        let row = |variant: &str| run.row(&contest.name, &self.device.record.id, variant);
        let duty = |variant: &String| {
            // A kernel that cannot compute the workload has left no row.
            let is_forced = Origin::of(variant).kernel().is_some();
            if is_forced && row(variant).is_none() && row(TUNED).is_some() {
                return None;
            }
            let theirs = other.and_then(|other| other.row(&contest.name, variant));
            let binds = other.is_some_and(|other| other.binds);
            let duty = row_set::duty(row(variant), theirs, binds, self.round);
            (duty != Duty::None).then(|| (variant.clone(), duty))
        };
        contest.variants.iter().filter_map(duty).collect()
    }

    /// Adds this round's rows of `contest` to `run`.
    pub(super) fn hold(
        &mut self,
        contest: &Contest<'_>,
        run: &mut Run,
        other: Option<Counterpart<'_>>,
        observer: &mut Observer<'_>,
    ) {
        let duties = self.duties(contest, run, other);
        let with = |wanted: Duty| -> Vec<_> {
            let duties = duties.iter().filter(|(_, duty)| *duty == wanted);
            duties.map(|(variant, _)| variant.clone()).collect()
        };
        self.measure(contest, with(Duty::Uncapped), NO_CAP, run, observer);
        self.measure(contest, with(Duty::Capped), contest.time_cap, run, observer);
        let reason = "the baseline skipped it for its time cap; --time-cap allows more";
        let skipped = self.failed(
            contest.workload,
            &with(Duty::Skip),
            &Outcome::skipped(SkipCause::TimeCap, reason),
        );
        for row in skipped.rows {
            self.record(row, &contest.name, &contest.tags, run, observer);
        }
    }

    pub(super) fn record(
        &self,
        mut row: Row,
        name: &str,
        tags: &Tags,
        run: &mut Run,
        observer: &mut Observer<'_>,
    ) {
        (row.workload, row.tags) = (name.into(), tags.clone());
        observer(match self.host {
            Host::Other => Event::OldRow(&row),
            _ => Event::Row(&row),
        });
        run.record(row);
    }

    fn measure(
        &mut self,
        contest: &Contest<'_>,
        mut pending: Vec<String>,
        time_cap: Duration,
        run: &mut Run,
        observer: &mut Observer<'_>,
    ) {
        let workload = contest.workload;
        if let Some(what) = self.device.lacks(workload) {
            let reason = format!("this build has no {what}");
            let skipped = Outcome::skipped(SkipCause::Unsupported, reason);
            for row in self.failed(workload, &pending, &skipped).rows {
                self.record(row, &contest.name, &contest.tags, run, observer);
            }
            return;
        }
        while !pending.is_empty() {
            let record = &mut run.devices[self.index];
            let child = match self.host {
                Host::Own | Host::Other => self.ready_child(record, observer),
                Host::Python(python) => match self.ready_python(python, record, observer) {
                    Some(child) => Ok(child),
                    None => return,
                },
            };
            let loaded =
                |peer: &Peer, name: &str| peer.variant == name && peer.unavailable.is_none();
            pending.retain(|variant| {
                let is_peer = matches!(Origin::of(variant), Origin::Peer(_));
                !is_peer || record.peers.iter().any(|p| loaded(p, variant))
            });
            let rows = match child {
                _ if pending.is_empty() => {
                    self.child = child.ok();
                    return;
                }
                Ok(child) => self.ask(
                    child,
                    workload,
                    time_cap,
                    &pending,
                    &record.ceilings,
                    observer,
                ),
                Err(failure) => {
                    let reason = failure.to_string();
                    self.refusal = Some(failure);
                    self.failed(workload, &pending, &Outcome::Error { reason })
                }
            };
            for mut row in rows.rows {
                row.work = work_of(workload);
                pending.retain(|variant| *variant != row.variant);
                // Of `all`, only the kernels that can compute the workload were asked for.
                let kernel = row.origin().kernel();
                let named = self.plan.kernels.iter().any(|k| Some(&**k) == kernel);
                if named || !rows.inapplicable.contains(&row.variant) {
                    self.record(row, &contest.name, &contest.tags, run, observer);
                }
            }
        }
    }

    /// Measures `variants` side by side, and gives rows for at least one of them.
    fn ask(
        &mut self,
        mut child: Child,
        workload: &Workload,
        time_cap: Duration,
        variants: &[String],
        ceilings: &Ceilings,
        observer: &mut Observer<'_>,
    ) -> Measured {
        let id = &self.device.record.id;
        let request = Request::Measure(Task {
            workload: workload.to_string(),
            variants: variants.to_vec(),
            cache: self.plan.cache,
            time_cap,
            round: self.round,
            ceilings: ceilings.clone(),
            brief: self.plan.rounds.is_brief(self.round),
        });
        let mut last = Doing::new("preparing", variants.to_vec());
        let mut listener = |heard: Heard<'_>| match heard {
            Heard::Progress(doing) => {
                let what = format!(
                    "{id} {workload} {} {}",
                    doing.stage,
                    doing.variants.join(" ")
                );
                observer(Event::Activity(&what));
                if doing.variants.iter().all(|name| variants.contains(name)) {
                    last = doing.clone();
                }
            }
            chatter => Heard::relay(id, observer)(chatter),
        };
        let patience = self.patience(variants.len());
        match child.ask::<Measured>(&request, patience, &mut listener) {
            Ok(measured) => {
                self.child = (!measured.poisoned).then_some(child);
                measured
            }
            Err(death) => self.failed(workload, &last.variants, &after(&death, &last.stage)),
        }
    }

    pub(super) fn patience(&self, variants: usize) -> Duration {
        let cap = self.plan.time_cap;
        let rows = cap.saturating_mul(OVERRUN * variants as u32);
        self.plan.timeout.unwrap_or(SET_UP.saturating_add(rows))
    }

    fn failed(&self, workload: &Workload, variants: &[String], outcome: &Outcome) -> Measured {
        let row = |variant: &String| Row {
            workload: workload.to_string(),
            device: self.device.record.id.clone(),
            variant: variant.clone(),
            tags: Tags::default(),
            outcome: outcome.clone(),
            work: work_of(workload),
        };
        Measured {
            rows: variants.iter().map(row).collect(),
            inapplicable: Vec::new(),
            poisoned: true,
        }
    }
}

/// The outcome of the rows whose child died during `stage`.
pub(super) fn after(death: &Death, stage: &str) -> Outcome {
    let reason = format!("while {stage}, {death}");
    match death {
        Death::Ended(_) => Outcome::Error { reason },
        Death::Hung(_) => Outcome::Timeout {
            reason: format!("{reason}; --timeout allows more"),
        },
    }
}
