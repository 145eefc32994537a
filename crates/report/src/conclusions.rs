//! What a study's verified rows say, in a sentence or two. One that lacks its rows is left out.

use crate::number::{self, FLOPS, percent, seconds, significant};
use crate::study::steps;
use crate::{Measurement, Row, Run, Study, TUNED, Topic};

/// Times that differ by less than this factor are called about the same.
const ALIKE: f64 = 1.05;

impl Run {
    /// The rows of `study`, in the order measured.
    pub fn rows_of(&self, study: &Study) -> Vec<&Row> {
        let belongs =
            |row: &&Row| row.device == study.device && row.tags.study.as_ref() == Some(&study.name);
        self.results.iter().filter(belongs).collect()
    }

    /// Draws each known study's conclusions from the rows as they now are.
    pub fn conclude(&mut self) {
        for at in 0..self.studies.len() {
            let study = &self.studies[at];
            if let Some(topic) = study.topic() {
                self.studies[at].conclusions = draw(self, study, topic);
            }
        }
    }
}

/// A verified row.
#[derive(Clone, Copy)]
struct Timed<'a>(&'a Row, &'a Measurement);

impl Timed<'_> {
    fn time(self) -> f64 {
        self.1.median_s
    }

    fn speed_over(self, other: Self) -> f64 {
        other.time() / self.time()
    }

    /// Ends a sentence whose subject is this row.
    fn against(self, other: Self, name: &str) -> String {
        match self.speed_over(other) {
            ratio @ ALIKE.. => format!("{} times faster than {name}", significant(ratio)),
            ratio if ratio * ALIKE > 1.0 => format!("about as fast as {name}"),
            ratio => format!("{} times slower than {name}", significant(1.0 / ratio)),
        }
    }
}

fn verified<'a>(run: &'a Run, study: &Study) -> Vec<Timed<'a>> {
    let rows = run.rows_of(study).into_iter();
    rows.filter_map(|row| Some(Timed(row, row.measurement()?)))
        .collect()
}

fn named<'a>(rows: &[Timed<'a>], variant: &str) -> Option<Timed<'a>> {
    rows.iter().copied().find(|it| it.0.variant == variant)
}

fn fastest<'a>(rows: impl IntoIterator<Item = Timed<'a>>) -> Option<Timed<'a>> {
    rows.into_iter()
        .min_by(|a, b| a.time().total_cmp(&b.time()))
}

fn draw(run: &Run, study: &Study, topic: Topic) -> Vec<String> {
    let rows = verified(run, study);
    let cases = || rows.chunk_by(|a, b| a.0.workload == b.0.workload);
    let sentences = match topic {
        Topic::MatmulLadder => vec![climb(&rows), beside_cpu(run, study, &rows)],
        Topic::SaxpyTransfers => vec![copies(&rows), pinning(&rows)],
        Topic::LaunchLoop => {
            let longest = cases().next_back().unwrap_or_default();
            vec![waiting(longest), replaying(longest)]
        }
        Topic::EinsumCodegen => vec![planning(&rows), accuracy(&rows)],
        Topic::SyncTiming => cases().map(timers).collect(),
    };
    sentences.into_iter().flatten().collect()
}

fn climb(rows: &[Timed<'_>]) -> Option<String> {
    let ours: Vec<_> = rows.iter().copied().filter(|it| !it.0.is_peer()).collect();
    let gain = |pair: &&[Timed<'_>]| pair[1].speed_over(pair[0]);
    let step = ours.windows(2).max_by(|a, b| gain(a).total_cmp(&gain(b)))?;
    let tuned = named(rows, TUNED)?;
    let peer = fastest(rows.iter().copied().filter(|it| it.0.is_peer()));
    let peer = peer.map(|peer| format!(" and {}", tuned.against(peer, &peer.0.variant)));
    Some(format!(
        "The tuned kernel is {}{}; the largest step, a factor of {}, is from {} to {}.",
        tuned.against(ours[0], &ours[0].0.variant),
        peer.unwrap_or_default(),
        significant(gain(&step)),
        step[0].0.variant,
        step[1].0.variant,
    ))
}

/// Sizes may differ between devices, so this compares rates.
fn beside_cpu(run: &Run, study: &Study, rows: &[Timed<'_>]) -> Option<String> {
    let is_cpu = |id: &str| run.device(id).is_some_and(|device| device.backend == "cpu");
    let mut studies = run.studies.iter();
    let cpu = studies.find(|it| it.name == study.name && is_cpu(&it.device))?;
    let rate = named(&verified(run, cpu), TUNED)?.0.rate()?;
    let bar = format!("the CPU's tuned kernel ({})", number::rate(rate, FLOPS));
    match rows.iter().find(|it| it.0.rate() > Some(rate)) {
        _ if cpu.device == study.device || rows.is_empty() => None,
        Some(first) => Some(format!(
            "The first rung to beat {bar} is {}.",
            first.0.variant
        )),
        None => Some(format!("No rung beats {bar}.")),
    }
}

fn copies(rows: &[Timed<'_>]) -> Option<String> {
    let (copying, resident) = (named(rows, Study::COPYING)?, named(rows, Study::RESIDENT)?);
    let phases = copying.1.phases;
    let copies = phases.upload_s? + phases.download_s?;
    let total = copies + phases.allocation_s? + phases.kernel_s?;
    Some(format!(
        "Copies are {} of the loop that allocates and copies, and allocation is {}; keeping the \
         data on the device is {}.",
        percent(copies / total),
        percent(phases.allocation_s? / total),
        resident.against(copying, "that loop"),
    ))
}

fn pinning(rows: &[Timed<'_>]) -> Option<String> {
    let gain = named(rows, Study::PINNED)?.against(named(rows, Study::COPYING)?, "that loop");
    Some(format!(
        "Where the data must travel, allocating once and overlapping pinned copies is {gain}."
    ))
}

fn waiting(rows: &[Timed<'_>]) -> Option<String> {
    let waiting = named(rows, Study::SYNC_EACH)?;
    let others = rows.iter().filter(|it| it.0.variant != Study::SYNC_EACH);
    let (best, steps) = (fastest(others.copied())?, steps(waiting.0)?);
    Some(format!(
        "Over {steps} steps, a sync after each makes a step take {}; the best other way, {}, takes \
         {} and is {}.",
        seconds(waiting.time() / steps),
        best.0.variant,
        seconds(best.time() / steps),
        best.against(waiting, "that"),
    ))
}

fn replaying(rows: &[Timed<'_>]) -> Option<String> {
    let replay = named(rows, Study::REPLAY)?;
    Some(format!(
        "With the kernel unchanged, replay is {}, and the host spends {} a step in the call.",
        replay.against(named(rows, Study::SYNC_EACH)?, "a sync after each"),
        seconds(replay.1.phases.enqueue_s? / steps(replay.0)?),
    ))
}

fn planning(rows: &[Timed<'_>]) -> Option<String> {
    let planned = named(rows, TUNED)?;
    let others = rows.iter().filter(|it| it.0.variant != TUNED);
    let gains: Vec<_> = others
        .map(|&it| planned.against(it, &it.0.variant))
        .collect();
    (!gains.is_empty()).then(|| format!("The planned kernel is {}.", gains.join(" and ")))
}

fn accuracy(rows: &[Timed<'_>]) -> Option<String> {
    let worst = rows
        .iter()
        .filter_map(|it| it.1.rel_error)
        .reduce(f64::max)?;
    let planned = named(rows, TUNED)?.1.rel_error?;
    Some(format!(
        "Its relative error is {planned:.1e}, and the largest of all is {worst:.1e}."
    ))
}

fn timers(rows: &[Timed<'_>]) -> Option<String> {
    let synced = named(rows, Study::AFTER_SYNC)?;
    let mut sentence = format!(
        "For {}, a timer stopped after sync reads {}",
        synced.0.workload.rsplit('/').next()?,
        seconds(synced.time())
    );
    if let Some(device) = named(rows, Study::DEVICE_CLOCK) {
        sentence += &format!(" and the device's clock {}", seconds(device.time()));
    }
    if let Some(launch) = named(rows, Study::LAUNCH_COST) {
        sentence += &format!(
            "; one stopped after the launch reads {} ({} of the first), which is the cost of the \
             call and no speed",
            seconds(launch.time()),
            percent(launch.time() / synced.time())
        );
    }
    Some(sentence + ".")
}
