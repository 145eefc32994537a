//! A comment for a pull request: what is wrong and what regressed, and the rest folded beneath.

mod comment;
mod text;

use comment::Section;
use text::code;

use crate::number;
use crate::row::UNVERIFIED;
use crate::{Change, ChangeKind, Device, Outcome, Report, Row, Run, TUNED};

const NOT_OK: &[&str] = &["Status", "Workload", "Device", "Variant", "Reason"];
const CHANGES: &[&str] = &[
    "Verdict",
    "Workload",
    "Device",
    "Variant",
    "Old",
    "New",
    "New / old time",
    "Interval",
    "Note",
];
const RESULTS: &[&str] = &[
    "Workload",
    "Device",
    "Variant",
    "Time",
    "Noise",
    "Rate",
    "Of ceiling",
    "Tuned speed / this",
];
const DEVICES: &[&str] = &["Device", "Name", "Driver", "Host", "Revision", "Started"];

pub fn render(report: &Report) -> String {
    let run = report.latest();
    let comparisons = report.comparisons().iter();
    let mut changes: Vec<_> = comparisons.flat_map(|it| &it.changes).collect();
    changes.sort_by_key(|change| (!change.fails, change.verdict));
    let mut failed: Vec<_> = run.results.iter().filter(|row| row.has_failed()).collect();
    failed.sort_by_key(|row| !matches!(row.outcome, Outcome::Wrong { .. }));
    let head = head(report, failed.len(), &changes);

    let is_regression =
        |change: &&Change| change.fails || change.verdict < ChangeKind::Inconclusive;
    let (regressions, mut others): (Vec<_>, Vec<_>) = changes.into_iter().partition(is_regression);
    others.retain(|change| change.verdict != ChangeKind::Same);
    let is_skipped = |row: &&Row| matches!(row.outcome, Outcome::Skipped(_));
    let skipped = run.results.iter().filter(is_skipped).map(not_ok).collect();
    let timed = |is_unverified: bool| {
        let rows = run
            .results
            .iter()
            .filter(|it| it.is_unverified() == is_unverified);
        rows.filter_map(|it| result(run, it)).collect()
    };
    let devices = run.devices.iter().map(|it| device(report, it)).collect();
    let findings = run.studies.iter().flat_map(|study| {
        let line = |text: &String| vec![code(&study.name), code(&study.device), code(text)];
        study.conclusions.iter().map(line)
    });

    let open = |title, columns, rows| Section {
        title,
        folded: false,
        columns,
        rows,
    };
    let folded = |title, columns, rows| Section {
        folded: true,
        ..open(title, columns, rows)
    };
    let lines = |changes: Vec<&Change>| changes.into_iter().map(change).collect();
    let sections = [
        open("Failures", NOT_OK, failed.into_iter().map(not_ok).collect()),
        open("Regressions", CHANGES, lines(regressions)),
        open("Notes", &["Concerning", "Note"], notes(report)),
        folded("Other changes", CHANGES, lines(others)),
        folded("Devices", DEVICES, devices),
        folded(
            "Studies",
            &["Study", "Device", "Finding"],
            findings.collect(),
        ),
        folded("Verified results", RESULTS, timed(false)),
        folded("Unverified results", RESULTS, timed(true)),
        folded("Skipped", NOT_OK, skipped),
    ];
    comment::compose(head, &sections)
}

fn head(report: &Report, failed: usize, changes: &[&Change]) -> String {
    let run = report.latest();
    let timed = run.results.iter().filter_map(Row::measurement).count();
    let unverified = run.results.iter().filter(|it| it.is_unverified()).count();
    let state = if failed > 0 || changes.iter().any(|change| change.fails) {
        "failing"
    } else if timed == 0 {
        "nothing was measured"
    } else if changes.is_empty() {
        "no failures"
    } else {
        "passing"
    };
    let tally = |verdict| {
        let count = changes.iter().filter(|it| it.verdict == verdict).count();
        (count > 0).then(|| format!("{count} {verdict}"))
    };
    let tallies: Vec<_> = ChangeKind::ALL.into_iter().filter_map(tally).collect();
    let compared = match (tallies.join(", "), report.baseline()) {
        (tallies, _) if tallies.is_empty() => "Nothing was compared with an earlier run.".into(),
        (tallies, Some(_)) => format!("Against the baseline: {tallies}."),
        (tallies, None) => format!("Against the run before: {tallies}."),
    };
    let (verified, skipped) = (timed - unverified, run.results.len() - timed - failed);
    let unverified = match unverified {
        0 => String::new(),
        count => format!("{count} {UNVERIFIED}, "),
    };
    format!(
        "## crosskern: {state}\n\n\
         Rows: {verified} verified, {unverified}{failed} failed, {skipped} skipped. {compared}\n"
    )
}

/// What differs between the compared runs, and what lessens the worth of the latest ones.
fn notes(report: &Report) -> Vec<Vec<String>> {
    let mut notes = Vec::new();
    for device in &report.latest().devices {
        let Some(run) = report.history(&device.id).next_back() else {
            continue;
        };
        let caveats = crate::table::caveats(run, usize::MAX);
        notes.extend((caveats.lines()).map(|line| vec![code(&device.id), line.to_owned()]));
    }
    for comparison in report.comparisons() {
        let mut devices: Vec<_> = comparison.changes.iter().map(Change::device).collect();
        devices.sort_unstable();
        devices.dedup();
        let devices = code(&devices.join(", "));
        notes.extend((comparison.notes.iter()).map(|note| vec![devices.clone(), code(note)]));
    }
    notes
}

fn not_ok(row: &Row) -> Vec<String> {
    let reason = row.outcome.reason().unwrap_or_default();
    let cells = [&*row.workload, &row.device, &row.variant, reason].map(code);
    let status = format!("**{}**", row.outcome.status());
    [status].into_iter().chain(cells).collect()
}

fn change(change: &Change) -> Vec<String> {
    let stress = if change.fails { "**" } else { "" };
    let range = |(low, high)| format!("{} to {}", number::ratio(low), number::ratio(high));
    let figures = [
        change.old_median_s.map(number::seconds),
        change.new_median_s.map(number::seconds),
        change.ratio.map(number::ratio),
        change.interval.map(range),
    ];
    let mark = if change.unverified {
        format!(" ({UNVERIFIED})")
    } else {
        String::new()
    };
    [format!("{stress}{}{stress}{mark}", change.verdict)]
        .into_iter()
        .chain([&*change.workload, change.device(), &change.variant].map(code))
        .chain(figures.map(Option::unwrap_or_default))
        .chain([code(&change.reason)])
        .collect()
}

fn result(run: &Run, row: &Row) -> Option<Vec<String>> {
    let times = row.measurement()?;
    let ours = (run.row(&row.workload, &row.device, TUNED)).filter(|_| row.variant != TUNED);
    let share = (run.device(&row.device)).and_then(|device| row.share_of(&device.ceilings));
    let figures = [
        Some(number::seconds(times.median_s)),
        (times.noise()).map(|noise| format!("±{}", number::percent(noise))),
        row.printed_rate(),
        share.map(number::percent),
        ours.and_then(|ours| ours.ratio_to(row)).map(number::ratio),
    ];
    let names = [&*row.workload, &row.device, &row.variant].map(code);
    let figures = figures.map(Option::unwrap_or_default);
    Some(names.into_iter().chain(figures).collect())
}

fn device(report: &Report, device: &Device) -> Vec<String> {
    let run = report.history(&device.id).next_back();
    let run = run.unwrap_or(report.latest());
    let revision = run.revision.as_deref().unwrap_or_default();
    let (host, started) = (&run.machine.hostname, &run.started);
    let cells = [
        &*device.id,
        &device.name,
        &device.driver,
        host,
        revision,
        started,
    ];
    cells.map(code).into()
}
