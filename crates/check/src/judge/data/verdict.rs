//! The runs that judge a kernel by its files, and the causes that they show.

use super::expected::Expected;
use super::{Data, MARK, POISON, SPARSE, Setting};
use crate::judge::verdict::{Cause, Correctness, Fault, Finding, Right, WrongElement};
use crate::{CheckError, Sizes};

/// The runs after the first plain one. Those that show most come first.
const SETTINGS: [Setting; 9] = [
    Setting::Plain,
    Setting::Plain,
    Setting::BesidePoison,
    Setting::Over(MARK),
    Setting::Over(POISON),
    Setting::OverResult(usize::MAX),
    Setting::OverResult(SPARSE),
    Setting::OverResult(1),
    Setting::OverNearResult,
];

/// What the runs so far have shown.
#[derive(Default)]
struct Record {
    findings: Vec<Finding>,
    element: Option<WrongElement>,
    /// Where the first wrong result was wrong, in words.
    unexplained: Option<String>,
    rel_error: f64,
    /// The outputs whose plain runs differ within the tolerance.
    unsteady: Vec<String>,
    /// Whether anything was wrong in a run over zeros.
    fails_over_zeros: bool,
}

impl Record {
    fn has(&self, cause: Cause) -> bool {
        self.findings.iter().any(|it| it.cause == cause)
    }

    /// Whether a result was wrong, and nothing shows why.
    fn is_unexplained(&self) -> bool {
        let explains =
            |it: &Finding| !matches!(it.cause, Cause::OutOfBoundsWrite | Cause::InputsChanged);
        self.unexplained.is_some() && !self.findings.iter().any(explains)
    }
}

impl Data<'_> {
    /// Runs the kernel a few times, and compares its outputs with the expected arrays.
    pub fn judge(&mut self) -> Result<Correctness, CheckError> {
        let mut record = Record::default();
        let trespasses = self.start()?;
        record.findings.extend(trespasses);
        record.fails_over_zeros = !record.findings.is_empty();
        self.examine(None, &mut record)?;
        for setting in SETTINGS {
            let trespasses = self.run(setting)?;
            record.findings.extend(trespasses.iter().map(Finding::of));
            record.fails_over_zeros |= !trespasses.is_empty();
            if !self.is_as_plain() || setting == Setting::Over(MARK) {
                self.examine(Some(setting), &mut record)?;
            }
        }
        if self.has_responded {
            self.run(Setting::Nudged(1))?;
            if self.is_as_plain() {
                let evidence = "other inputs gave another result at first, and later the same";
                record.findings.push(Cause::EarlierRuns.shown_by(evidence));
            }
        }
        if record.is_unexplained() {
            record.findings.extend(self.find_conjugate()?);
        }
        Ok(self.conclude(record))
    }

    /// Takes the plain run that others are compared with, and gives its writes outside the outputs.
    ///
    /// A nudged run comes before it, so that a kernel which keeps its first result keeps a wrong one.
    pub(super) fn start(&mut self) -> Result<Vec<Finding>, CheckError> {
        let is_nudged = self.nudge().is_some();
        if is_nudged {
            self.run(Setting::Nudged(1))?;
            self.keep_as_plain()?;
        }
        let trespasses = self.run(Setting::Plain)?;
        let has_moved = |(place, expected): (usize, &Expected)| {
            let moved = expected.differences(&self.slots[place].plain, self.rig.result(place));
            moved.contains(&true)
        };
        self.has_responded |= is_nudged && self.outputs().any(has_moved);
        self.keep_as_plain()?;
        Ok(trespasses.iter().map(Finding::of).collect())
    }

    /// The first wrong element of the latest run, in the output at `place`.
    pub(super) fn first_wrong(&self, place: usize) -> Option<WrongElement> {
        let slot = &self.slots[place];
        (slot.expected.as_ref()?).first_wrong(&slot.name, 0, self.rig.result(place))
    }

    /// Measures the responses if the latest run is wrong without them. The host's copy of its results
    /// stays as it was.
    pub(super) fn allow_for_cancelling(&mut self) -> Result<(), CheckError> {
        let is_wrong = |place: usize| self.first_wrong(place).is_some();
        if self.can_measure_responses() && self.output_places().any(is_wrong) {
            let places = Vec::from_iter(self.output_places());
            let results = Vec::from_iter(places.iter().map(|&it| self.rig.result(it).to_vec()));
            self.measure_responses()?;
            for (place, result) in places.into_iter().zip(results) {
                self.rig.result_mut(place).copy_from_slice(&result);
            }
        }
        Ok(())
    }

    /// Notes what the latest run shows. It had `setting`, or was the first plain one.
    fn examine(&mut self, setting: Option<Setting>, record: &mut Record) -> Result<(), CheckError> {
        self.allow_for_cancelling()?;
        for (place, expected) in self.outputs() {
            let (slot, found) = (&self.slots[place], self.rig.result(place));
            let name = &slot.name;
            if setting == Some(Setting::Plain)
                && found != slot.plain
                && !record.unsteady.contains(name)
            {
                record.unsteady.push(name.clone());
            }
            let Some(element) = self.first_wrong(place) else {
                record.rel_error = record.rel_error.max(expected.rel_error(found));
                continue;
            };
            record.element.get_or_insert(element);
            record.fails_over_zeros |=
                matches!(setting, None | Some(Setting::Plain | Setting::BesidePoison));
            let wrong = expected.wrong(found);
            let place_of = |set: &[bool]| expected.region(name, set);
            record.unexplained.get_or_insert_with(|| place_of(&wrong));
            let Some(setting) = setting else {
                record.findings.extend(expected.explain(name, found));
                continue;
            };
            // Where runs vary, a difference between two of them shows nothing else.
            let has_varied = record.has(Cause::Varying);
            let is_explained = record.has(Cause::Unwritten) || record.has(Cause::NotCleared);
            let size = slot.number.size();
            let holds = |bytes: &[u8], at: usize, byte: u8| {
                let element = at * size..(at + 1) * size;
                match &slot.input {
                    Some(input) => bytes[element.clone()] == input[element],
                    None => bytes[element].iter().all(|&it| it == byte),
                }
            };
            let mut set = expected.differences(found, &slot.plain);
            let (cause, what) = match setting {
                Setting::Plain => (Cause::Varying, "differed between runs on the same inputs"),
                Setting::Over(MARK) => {
                    let kept = |at: usize| wrong[at] && holds(found, at, MARK);
                    let unwritten = Vec::from_iter(
                        (0..slot.len).map(|at| kept(at) && holds(&slot.plain, at, 0)),
                    );
                    if unwritten.contains(&true) {
                        set = unwritten;
                        (Cause::Unwritten, "kept what was there before the run")
                    } else {
                        (0..slot.len).for_each(|at| set[at] &= kept(at) && !has_varied);
                        (
                            Cause::EarlierRuns,
                            "is written over zeros, and left as it is over other numbers",
                        )
                    }
                }
                _ if has_varied => continue,
                Setting::BesidePoison => (
                    Cause::OutOfBoundsRead,
                    "changed with the memory just outside the inputs",
                ),
                _ if is_explained || record.has(Cause::EarlierRuns) => continue,
                Setting::Over(_) if !expected.wrong(&slot.plain).contains(&true) => (
                    Cause::NotCleared,
                    "changed with what was there before the run; if the output must start from given values, pass them as an input in place (in0:out0)",
                ),
                _ => (
                    Cause::EarlierRuns,
                    "changed with what was there before the run",
                ),
            };
            if set.contains(&true) {
                record
                    .findings
                    .push(cause.shown_by(format!("{} {what}", place_of(&set))));
            }
        }
        Ok(())
    }

    fn conclude(&self, mut record: Record) -> Correctness {
        let is_unexplained = record.is_unexplained();
        let mut findings = std::mem::take(&mut record.findings);
        findings.sort_by_key(|finding| finding.cause);
        findings.dedup_by_key(|finding| finding.cause);
        if let Some(place) = record.unexplained.filter(|_| is_unexplained) {
            findings
                .push(Cause::Unknown.shown_by(format!("{place} differed from the expected array")));
        }
        if findings.is_empty() {
            let varies = |name| format!("{name} varies between runs, within the tolerance");
            return Correctness::Right(Right {
                rel_error: record.rel_error,
                sizes: vec![self.subject.sizes().clone()],
                notes: record.unsteady.iter().map(varies).collect(),
            });
        }
        let has = |causes: &[Cause]| findings.iter().any(|it| causes.contains(&it.cause));
        let mut notes = Vec::new();
        if !record.fails_over_zeros && has(&[Cause::NotCleared, Cause::Unwritten]) {
            notes.push(
                "it is right over zeros; if its host clears the output first, say --cleared".into(),
            );
        }
        let mut slots = self.slots.iter().zip(self.subject.slots());
        if !self.subject.dtype().is_complex()
            && let Some((slot, _)) = slots.find(|it| it.0.parts == 2 && it.1.element.is_none())
        {
            notes.push(format!(
                "the signature does not tell the type of {}, so its parts are {} as in its file; if they are not, say --type c32 or c64",
                slot.name, slot.number
            ));
        }
        if let Some(cap) = self.device.info().limits.loop_iterations
            && self.subject.has_loop()
            && record.fails_over_zeros
            && has(&[Cause::Unknown, Cause::Unwritten])
        {
            notes.push(format!("this driver silently ends a work item's loops after {cap} iterations; if they are that long here, the result is no evidence against the kernel"));
        }
        Correctness::Wrong(Fault::new(findings, Sizes::default(), record.element, notes).into())
    }
}
