//! The parent's part in a study: has the sizes chosen once, and collects each round's rows.

use crosskern_harness::Variant;
use crosskern_report::{Outcome, Row, Run, Study, TUNED, Tags, Topic, Work};
use serde::de::DeserializeOwned;

use super::row_set::{Counterpart, is_behind};
use super::visit::{Contest, Visit, after};
use crate::Event;
use crate::event::Observer;
use crate::process::Heard;
use crate::protocol::{Measured, Request, StudyTask};
use crate::studies::{self, Plain};

/// The sizes already fit the time, so the cap on a row only guards against a wild misprediction.
const CAP_FACTOR: u32 = 10;
/// The variant of the row that stands for a study that failed as a whole.
const WHOLE: &str = "all";

impl Visit<'_> {
    /// Whether this round has yet to measure the study. One without samples gets no second try.
    pub(super) fn owes_study(&self, topic: Topic, run: &Run) -> bool {
        let is_its = |row: &&Row| {
            row.tags.study.as_deref() == Some(topic.name()) && row.device == self.device.record.id
        };
        let rows: Vec<_> = run.results.iter().filter(is_its).collect();
        let is_current = |row: &&Row| row.measurement().is_some() && !is_behind(row, self.round);
        let has_earlier = rows.iter().any(|row| is_behind(row, self.round));
        rows.is_empty() || (has_earlier && !rows.iter().any(is_current))
    }

    /// Adds this round's rows of a study to `run`.
    pub(super) fn study(
        &mut self,
        topic: Topic,
        run: &mut Run,
        other: Option<Counterpart<'_>>,
        observer: &mut Observer<'_>,
    ) {
        if !self.owes_study(topic, run) {
            return;
        }
        let tags = self.agenda.studies[&topic].clone();
        let rows = self.conduct(topic, &tags, run, other, observer);
        let rows = rows.unwrap_or_else(|outcome| {
            vec![Row {
                workload: topic.name().into(),
                device: self.device.record.id.clone(),
                variant: WHOLE.into(),
                tags: Tags::default(),
                outcome: *outcome,
                work: Work::default(),
            }]
        });
        for row in rows {
            let name = row.workload.clone();
            self.record(row, &name, &tags, run, observer);
        }
        run.conclude();
    }

    /// Gives the rows that are not yet in `run`.
    fn conduct(
        &mut self,
        topic: Topic,
        tags: &Tags,
        run: &mut Run,
        other: Option<Counterpart<'_>>,
        observer: &mut Observer<'_>,
    ) -> Result<Vec<Row>, Box<Outcome>> {
        let (time, round) = (self.plan.study_time, self.round);
        let sizes = self.sizes(topic, run, other, observer)?;
        let plain = Plain::of(topic);
        if plain.is_empty() {
            let request = Request::Study(StudyTask {
                topic,
                sizes,
                time,
                round,
            });
            let measured: Measured = self.request(topic, &request, run, observer)?;
            self.child.take_if(|_| measured.poisoned);
            return Ok(measured.rows);
        }
        let workload = studies::product(topic, sizes[0]).map_err(failed)?;
        let mut variants: Vec<_> = plain.iter().map(Variant::name).collect();
        variants.push(TUNED.into());
        if topic == Topic::MatmulLadder {
            variants.extend(self.peers_on(&workload));
        }
        let name = workload.to_string();
        let operands = name.split_once('/').map_or("", |parts| parts.1);
        let contest = Contest {
            workload: &workload,
            name: format!("{}/{operands}", topic.name()),
            tags: tags.clone(),
            variants,
            time_cap: time.max(studies::SHORTEST_CAP) * CAP_FACTOR,
        };
        self.hold(&contest, run, other, observer);
        Ok(Vec::new())
    }

    /// The sizes of earlier rounds or of the compared run, or else those that the child finds.
    fn sizes(
        &mut self,
        topic: Topic,
        run: &mut Run,
        other: Option<Counterpart<'_>>,
        observer: &mut Observer<'_>,
    ) -> Result<Vec<usize>, Box<Outcome>> {
        let device = &self.device.record.id;
        let known = |run: &Run, device: &str| {
            let is_this = |it: &&Study| it.topic() == Some(topic) && it.device == device;
            let study = run.studies.iter().find(is_this).cloned();
            study.filter(|it| !it.sizes.is_empty())
        };
        if let Some(study) = known(run, device) {
            return Ok(study.sizes);
        }
        if let Some(study) = other.and_then(|other| known(other.run, other.device)) {
            run.studies.push(Study {
                device: device.clone(),
                conclusions: Vec::new(),
                ..study.clone()
            });
            return Ok(study.sizes);
        }
        let time = self.plan.study_time;
        let request = Request::SizeStudy { topic, time };
        let sizes: Result<Vec<usize>, String> = self.request(topic, &request, run, observer)?;
        // The error may have poisoned the child's context.
        self.child.take_if(|_| sizes.is_err());
        let sizes = sizes.map_err(failed)?;
        run.studies.push(Study {
            name: topic.name().into(),
            device: device.clone(),
            setting: studies::setting(topic, &sizes),
            sizes: sizes.clone(),
            conclusions: Vec::new(),
        });
        Ok(sizes)
    }

    fn request<T: DeserializeOwned>(
        &mut self,
        topic: Topic,
        request: &Request,
        run: &mut Run,
        observer: &mut Observer<'_>,
    ) -> Result<T, Box<Outcome>> {
        let child = self.ready_child(&mut run.devices[self.index], observer);
        let mut child = child.map_err(|failure| failed(self.refusal.insert(failure)))?;
        let (id, name) = (&self.device.record.id, topic.name());
        let mut stage = "preparing".to_owned();
        observer(Event::Activity(&format!("{id} {name} {stage}")));
        let mut listener = |heard: Heard<'_>| match heard {
            Heard::Progress(doing) => {
                stage = format!("{} {}", doing.stage, doing.variants.join(" "));
                observer(Event::Activity(&format!("{id} {name} {stage}")));
            }
            chatter => Heard::relay(id, observer)(chatter),
        };
        let reply = child.ask(request, self.patience(1), &mut listener);
        self.child = reply.is_ok().then_some(child);
        reply.map_err(|death| after(&death, &stage).into())
    }
}

fn failed(error: impl ToString) -> Box<Outcome> {
    let reason = error.to_string();
    Outcome::Error { reason }.into()
}
