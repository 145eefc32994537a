//! A device's turn in a round. Two programs alternate workload by workload, since noise drifts.

use std::time::Instant;

use super::plan::{AgendaItem, Entry, Plan};
use super::row_set::Counterpart;
use super::session::Session;
use super::visit::{Company, Host, Visit};
use crate::event::Observer;
use crate::peers::Python;
use crate::{Event, Failure, Listed};

/// A waiting child may still hold the memory of what it measured. It is ended once the operands
/// since its start, times this, pass the device's memory.
const MEMORY_FACTOR: u64 = 8;
/// The memory of a device that does not tell.
const ASSUMED_MEMORY: u64 = 4 << 30;

/// What a device does in one round.
pub struct Steps<'a> {
    own: Vec<AgendaItem<'a>>,
    python: Vec<(Python, Vec<&'a Entry>)>,
}

impl Steps<'_> {
    pub fn count(&self) -> usize {
        self.own.len() + self.python.iter().map(|it| it.1.len()).sum::<usize>()
    }
}

/// The visits of both programs to one device.
struct Pair<'a> {
    new: Visit<'a>,
    old: Visit<'a>,
    /// The operands' bytes since a child was last ended.
    bytes: u64,
    /// Whether the device has turned out to admit one process at a time.
    exclusive: bool,
}

impl Session {
    /// Each device's steps in the round in hand.
    pub(super) fn steps<'a>(&self, plan: &'a Plan) -> Vec<Steps<'a>> {
        let only = &self.state.only;
        let agendas = plan.agendas.iter().zip(&self.new.run.devices).enumerate();
        let steps = agendas.map(|(place, (agenda, device))| {
            let is_open = |step: &AgendaItem<'_>| {
                (only.as_ref()).is_none_or(|it| it.contains(&(place, step.name())))
            };
            let entries = |python: Python| {
                let all = agenda.entries.iter();
                (python, all.filter(|it| python.runs(&it.workload)).collect())
            };
            let python = Python::of_backend(&device.backend);
            let python = python.filter(|_| plan.peers && only.is_none());
            Steps {
                own: agenda.steps().filter(is_open).collect(),
                python: python.map(entries).collect(),
            }
        });
        steps.collect()
    }

    pub(super) fn take_turn(
        &mut self,
        plan: &Plan,
        place: usize,
        steps: &Steps<'_>,
        observer: &mut Observer<'_>,
    ) {
        let Some(device) = self.new.devices[place].clone() else {
            return;
        };
        let (launcher, round) = (self.new.launcher.clone(), self.state.round);
        let visit = |host| Visit::new(plan, place, &launcher, host, &device, place, round);
        let old = self.old.as_ref().and_then(|side| {
            let index = side.devices[..place].iter().flatten().count();
            Some((side.launcher.clone(), side.devices[place].clone()?, index))
        });
        let stand_in = Some((&launcher, &device));
        match &old {
            Some((launcher, device, index)) => {
                let mut pair = Pair {
                    new: visit(Host::Own),
                    old: Visit::new(plan, place, launcher, Host::Other, device, *index, round),
                    bytes: 0,
                    exclusive: false,
                };
                pair.old.stand_in = stand_in;
                pair.new.with_peers &= self.state.only.is_none();
                for &step in &steps.own {
                    self.alternate(&mut pair, step, observer);
                }
                self.end(pair.new);
                self.end(pair.old);
            }
            None => {
                if self.old.is_some() {
                    let id = &device.record.id;
                    observer(Event::Notice(&format!("the old program has no {id}")));
                }
                self.go_alone(visit(Host::Own), steps.own.iter().copied(), observer);
            }
        }
        for (python, entries) in &steps.python {
            let steps = entries.iter().map(|entry| AgendaItem::Workload(entry));
            self.go_alone(visit(Host::Python(*python)), steps, observer);
        }
    }

    fn go_alone<'a>(
        &mut self,
        mut visit: Visit<'_>,
        steps: impl Iterator<Item = AgendaItem<'a>>,
        observer: &mut Observer<'_>,
    ) {
        for step in steps {
            let other = self.saved.as_ref().and_then(|saved| {
                // Whoever raises the cap wants the rows that the lower one skipped.
                let binds = visit.plan.time_cap.as_secs_f64() <= saved.method.time_cap_s;
                let baseline = self.state.baseline.as_ref()?;
                Some(Counterpart {
                    run: saved,
                    device: baseline.twin(&visit.device.record)?,
                    binds,
                })
            });
            visit.take(step, Company::All, &mut self.new.run, other, observer);
            self.checkpoint(observer);
            observer(Event::Step);
        }
        self.end(visit);
    }

    fn alternate(
        &mut self,
        pair: &mut Pair<'_>,
        step: AgendaItem<'_>,
        observer: &mut Observer<'_>,
    ) {
        let Some(old_side) = &mut self.old else {
            return;
        };
        let (start, round) = (Instant::now(), self.state.round);
        let (new, old) = (&mut self.new.run, &mut old_side.run);
        let bytes = match step {
            AgendaItem::Workload(entry) => entry.workload.bytes(),
            AgendaItem::Study(_) | AgendaItem::Kernel(_) => 0,
        };
        pair.bytes = pair.bytes.saturating_add(bytes);
        let crowded = is_crowded(pair.new.device, pair.bytes);
        // The third turn is idle, unless the first skipped a row that the second then measured.
        let new_is_first = round.is_multiple_of(2);
        let turns = [new_is_first, !new_is_first, new_is_first];
        for is_new in turns {
            let (visit, run, waiting, other) = match is_new {
                true => (&mut pair.new, &mut *new, &mut pair.old, &*old),
                false => (&mut pair.old, &mut *old, &mut pair.new, &*new),
            };
            let ceilings = &mut run.devices[visit.index].ceilings;
            if *ceilings == Default::default() {
                ceilings.clone_from(&other.devices[waiting.index].ceilings);
            }
            let other = Some(Counterpart {
                run: other,
                device: &other.devices[waiting.index].id,
                binds: false,
            });
            // Peers would change what the caches and the cores do between one side's samples.
            if !visit.owes(step, Company::Ours, run, other) {
                continue;
            }
            let must_share = waiting.child.is_some() && !crowded;
            pair.exclusive = pair.exclusive || (must_share && !visit.opens(run, observer));
            if crowded || pair.exclusive {
                self.traces.extend(waiting.close().unwrap_or_default());
            }
            visit.take(step, Company::Ours, run, other, observer);
        }
        if pair.new.owes(step, Company::All, new, None) {
            if crowded || pair.exclusive {
                pair.old.child = None;
            }
            pair.new.take(step, Company::All, new, None, observer);
        }
        if crowded {
            pair.bytes = bytes;
        }
        if self.state.only.is_some() {
            let spent = self.settling.entry((pair.new.index, step.name()));
            *spent.or_default() += start.elapsed();
        }
        self.checkpoint(observer);
        observer(Event::Step);
    }

    fn end(&mut self, mut visit: Visit<'_>) {
        match visit.close() {
            Ok(traces) => self.traces.extend(traces),
            Err(failure) => self.failures.push(failure),
        }
        let refusal = visit.refusal.map(|failure| match visit.host {
            Host::Other => Failure::Failed(format!("in the old program, {failure}")),
            _ => self.survey.blame(failure),
        });
        self.failures.extend(refusal);
    }
}

fn is_crowded(device: &Listed, bytes: u64) -> bool {
    let memory = Some(device.record.memory_bytes).filter(|&it| it > 0);
    bytes.saturating_mul(MEMORY_FACTOR) > memory.unwrap_or(ASSUMED_MEMORY)
}
