//! The studies: conclusions first, then where each variant's time went.

use super::axis::is_drawable;
use super::page::{Bar, Cell, Panel, Section};
use super::results::{grouped, status};
use super::samples::by_round;
use crate::number;
use crate::table::cell::variant_name;
use crate::table::studies::question;
use crate::{Measurement, Phases, Row, Run, Study, Topic};

/// A part of the time: its colour, its name, and where a measurement has it.
type Part = (usize, &'static str, fn(&Phases) -> Option<f64>);

const TOTAL: (usize, &str) = (6, "total");
const KERNEL: Part = (0, "kernels", |it| it.kernel_s);
const TRANSFERS: [Part; 4] = [
    (3, "allocation", |it| it.allocation_s),
    (4, "upload", |it| it.upload_s),
    KERNEL,
    (2, "download", |it| it.download_s),
];
const LAUNCHES: [Part; 2] = [(1, "launch calls", |it| it.enqueue_s), KERNEL];

/// The parts that a study measures over the same span as its total.
fn parts(study: &Study) -> &'static [Part] {
    match study.topic() {
        Some(Topic::SaxpyTransfers) => &TRANSFERS,
        Some(Topic::LaunchLoop) => &LAUNCHES,
        _ => &[],
    }
}

pub fn section(run: &Run) -> Section {
    let mut panels = Vec::new();
    for (name, studies) in grouped(&run.studies, |study| &study.name) {
        for (at, study) in studies.into_iter().enumerate() {
            let question = study.topic().map(|it| format!(": {}", question(it)));
            let title = format!("{name} on {}{}", study.device, question.unwrap_or_default());
            panels.push(panel(run, study).titled(title, at > 0));
        }
    }
    Section {
        id: "studies",
        link: "Studies",
        title: "Studies",
        intro: "The bars of one workload share a scale. Parts that overlap are timed alone, so \
                their sum may exceed the total."
            .into(),
        panels,
    }
}

fn panel(run: &Run, study: &Study) -> Panel {
    let parts = parts(study);
    let shows_samples = study.topic() == Some(Topic::SyncTiming);
    // The host makes its launch calls while the device runs, so those two do not add up.
    let stacked = study.topic() != Some(Topic::LaunchLoop);
    let mut lines = Vec::new();
    for (workload, rows) in grouped(run.rows_of(study), |row| &row.workload) {
        let times = rows.iter().filter_map(|row| row.measurement());
        let join: fn(f64, f64) -> f64 = if stacked { |a, b| a + b } else { f64::max };
        let span = |it: &Measurement| timed(it, parts).map(|part| part.1).fold(0.0, join);
        let longest = times
            .map(|it| span(it).max(it.median_s))
            .fold(0.0, f64::max);
        let size = workload.split_once('/').map_or(&**workload, |it| it.1);
        let line = |row: &Row| {
            let mut cells = vec![Cell::new(variant_name(run, row)).note("", size)];
            let Some(times) = row.measurement() else {
                let reason = row.outcome.reason().unwrap_or_default();
                cells.extend([status(row), Cell::new(reason), Cell::figure(None)]);
                return cells;
            };
            let time = Cell::figure(number::seconds(times.median_s));
            cells.extend([
                time.note("", row.printed_rate().unwrap_or_default()),
                match shows_samples {
                    true => by_round(times),
                    false => breakdown(times, parts, stacked, longest),
                },
                Cell::figure(number::error(times.rel_error)),
            ]);
            cells
        };
        lines.extend(rows.into_iter().map(line));
    }
    let drawn = match shows_samples {
        true => "Time by round",
        false => "Time taken",
    };
    let mut panel = Panel::table(&["Variant", "Median", drawn, "Relative error"], lines);
    panel.notes.push(match study.conclusions.is_empty() {
        true => "Too few verified rows for a conclusion.".into(),
        false => study.conclusions.join(" "),
    });
    panel.notes.push(format!("Setting: {}.", study.setting));
    if !parts.is_empty() {
        panel.legend.push(TOTAL);
        panel.legend.extend(parts.iter().map(|it| (it.0, it.1)));
    }
    panel
}

fn timed<'a>(times: &'a Measurement, parts: &'a [Part]) -> impl Iterator<Item = (&'a Part, f64)> {
    let time = |part: &'a Part| Some((part, part.2(&times.phases).filter(|&it| it > 0.0)?));
    parts.iter().filter_map(time)
}

/// The total as one bar, and under it the parts: end to end, or each as a bar of its own.
fn breakdown(times: &Measurement, parts: &[Part], stacked: bool, longest: f64) -> Cell {
    let mut cell = Cell::styled("drawn", "");
    if !is_drawable(longest) {
        return cell;
    }
    let bar = |(colour, name): (usize, &str), start: f64, time: f64| Bar {
        colour,
        start: 100.0 * start / longest,
        width: (100.0 * time / longest).max(0.3),
        tip: format!("{name} {}", number::seconds(time)),
    };
    cell.bars.push(vec![bar(TOTAL, 0.0, times.median_s)]);
    let mut end = 0.0;
    let stack = timed(times, parts).map(|(part, time)| {
        end = if stacked { end + time } else { time };
        bar((part.0, part.1), end - time, time)
    });
    let stack: Vec<_> = stack.collect();
    let words: Vec<_> = stack
        .iter()
        .map(|bar| bar.tip.replace(' ', "\u{a0}"))
        .collect();
    cell = cell.note("", words.join(" · "));
    match stacked && !stack.is_empty() {
        true => cell.bars.push(stack),
        false => cell.bars.extend(stack.into_iter().map(|bar| vec![bar])),
    }
    cell
}
