//! The studies as text: each one's figures, and then its conclusions.

use super::grid::Grid;
use super::notes::wrap;
use crate::number::{self, seconds};
use crate::study::steps;
use crate::{Measurement, Row, Run, Study, Topic};

const BINS: usize = 24;
const BARS: [char; 9] = ['·', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// A text for each study that the run holds.
pub fn all(run: &Run, width: usize) -> impl Iterator<Item = String> {
    Topic::ALL.into_iter().map(move |topic| {
        let studies = run.studies.iter().filter(|it| it.topic() == Some(topic));
        let studies: Vec<_> = studies.collect();
        if studies.is_empty() {
            return String::new();
        }
        let mut text = wrap(&format!("{}: ", topic.name()), key(topic), width);
        let note = |study: &Study, text: &str| wrap(&format!("{}: ", study.device), text, width);
        let findings = |study: &Study| match study.conclusions.is_empty() {
            true => note(study, "Too few verified rows for a conclusion."),
            false => note(study, &study.conclusions.join(" ")),
        };
        if matches!(topic, Topic::MatmulLadder | Topic::EinsumCodegen) {
            text.extend(studies.iter().map(|study| note(study, &study.setting)));
            text += &format!("\n{}\n", side_by_side(run, topic, &studies, width));
            text.extend(studies.into_iter().map(findings));
            return text;
        }
        for study in studies {
            let grid = one_device(topic, &run.rows_of(study));
            text += &format!("\n{}{grid}{}", note(study, &study.setting), findings(study));
        }
        text
    })
}

/// The question that opens a study's key.
pub fn question(topic: Topic) -> &'static str {
    key(topic).split_inclusive('?').next().unwrap_or_default()
}

fn key(topic: Topic) -> &'static str {
    match topic {
        Topic::MatmulLadder => "what does each idea in a matmul kernel gain?",
        Topic::SaxpyTransfers => {
            "where does a loop of saxpy spend its time? Times are those of the whole loop. \
             Overlapped parts are timed alone, so their sum may exceed the total."
        }
        Topic::LaunchLoop => {
            "what do many small launches cost? Times are per step: until the device is done, in \
             the host's launch calls, and from the first kernel to the last with the gaps between."
        }
        Topic::EinsumCodegen => "how should ik,kj->ij become a kernel? Errors are relative norms.",
        Topic::SyncTiming => {
            "when should the timer stop? The histograms of one size share a logarithmic axis."
        }
    }
}

/// The row's figures, or else its status.
fn cells(row: &Row, figures: impl Fn(&Measurement) -> Vec<String>) -> Vec<String> {
    let status = || vec![row.outcome.status().to_owned()];
    row.measurement().map_or_else(status, figures)
}

fn texts(names: &[&str]) -> Vec<String> {
    names.iter().map(|&name| name.to_owned()).collect()
}

/// Variants down and devices across, in as many tables as `width` demands.
fn side_by_side(run: &Run, topic: Topic, studies: &[&Study], width: usize) -> String {
    let mut names = texts(&["time", number::FLOPS]);
    names.extend((topic == Topic::EinsumCodegen).then(|| "error".to_owned()));
    let figures = |row: &Row| {
        cells(row, |it| {
            let rate = number::bare_rate(row.work.flops / it.median_s);
            let all = [seconds(it.median_s), rate, number::error(it.rel_error)];
            all[..names.len()].to_vec()
        })
    };
    let lay_out = |studies: &[&Study]| {
        let mut grid = Grid::default();
        grid.spanning("", studies.iter().map(|it| it.device.clone()).collect());
        grid.figures("", vec![names.clone(); studies.len()]);
        grid.rule();
        let columns: Vec<_> = studies.iter().map(|study| run.rows_of(study)).collect();
        let mut variants = Vec::new();
        for row in columns.iter().flatten() {
            if !variants.contains(&&row.variant) {
                variants.push(&row.variant);
            }
        }
        for variant in variants {
            let of = |rows: &Vec<&Row>| {
                let row = rows.iter().find(|row| row.variant == *variant);
                row.map(|row| figures(row)).unwrap_or_default()
            };
            grid.figures(variant, columns.iter().map(of).collect());
        }
        grid
    };
    let fits = |&count: &usize| studies.chunks(count).all(|it| lay_out(it).width() <= width);
    let count = (1..=studies.len()).rev().find(fits).unwrap_or(1);
    let tables = studies.chunks(count).map(|it| lay_out(it).to_string());
    tables.collect::<Vec<_>>().join("\n")
}

/// One block of variants for each size.
fn one_device(topic: Topic, rows: &[&Row]) -> Grid {
    let mut grid = Grid::default();
    for case in rows.chunk_by(|a, b| a.workload == b.workload) {
        let all = case.iter().filter_map(|row| row.measurement());
        let axis = range(all.flat_map(|it| it.samples_s.iter().copied()));
        let names = match topic {
            Topic::SaxpyTransfers => {
                texts(&["total", "allocation", "upload", "kernel", "download"])
            }
            Topic::LaunchLoop => texts(&["total", "enqueue", "device", ""]),
            _ => {
                let span = format!("{} to {}", seconds(axis.0), seconds(axis.1));
                let span = if axis.0 <= axis.1 { &span } else { "" };
                texts(&["min", "median", "mean", "deviation", number::BYTES, span])
            }
        };
        let title = case[0].workload.rsplit('/').next().unwrap_or_default();
        grid.figures(&format!("  {title}"), vec![spaced(names)]);
        for row in case {
            let figures = cells(row, |it| match topic {
                Topic::SaxpyTransfers => {
                    let at = it.phases;
                    let parts = [at.allocation_s, at.upload_s, at.kernel_s, at.download_s];
                    times(it, &parts, 1.0)
                }
                Topic::LaunchLoop => {
                    let parts = [it.phases.enqueue_s, it.phases.kernel_s];
                    let mut figures = times(it, &parts, steps(row).unwrap_or(1.0));
                    figures.push(it.configuration.clone());
                    figures
                }
                _ => distribution(row, it, axis),
            });
            grid.figures(&format!("    {}", row.variant), vec![spaced(figures)]);
        }
    }
    grid
}

/// Figures with units need a wider gap than the grid's.
fn spaced(figures: Vec<String>) -> Vec<String> {
    figures.iter().map(|figure| format!(" {figure}")).collect()
}

fn times(measurement: &Measurement, parts: &[Option<f64>], divisor: f64) -> Vec<String> {
    let total = Some(measurement.median_s);
    let text = |time: &Option<f64>| time.map_or("-".into(), |time| seconds(time / divisor));
    [&total].into_iter().chain(parts).map(text).collect()
}

fn range(values: impl Iterator<Item = f64>) -> (f64, f64) {
    values.fold((f64::INFINITY, 0.0), |(least, most), it| {
        (it.min(least), it.max(most))
    })
}

fn distribution(row: &Row, measurement: &Measurement, axis: (f64, f64)) -> Vec<String> {
    let samples = &measurement.samples_s;
    let count = samples.len() as f64;
    let mean = samples.iter().sum::<f64>() / count;
    let squares: f64 = samples.iter().map(|sample| (sample - mean).powi(2)).sum();
    let deviation = (squares / (count - 1.0).max(1.0)).sqrt();
    let least = range(samples.iter().copied()).0;
    let mut figures = [least, measurement.median_s, mean, deviation]
        .map(seconds)
        .to_vec();
    figures.push(row.rate().map_or("-".into(), number::bare_rate));
    figures.push(histogram(samples, axis));
    figures
}

fn histogram(samples: &[f64], (least, most): (f64, f64)) -> String {
    let mut counts = [0_usize; BINS];
    for sample in samples {
        // An axis of no length gives NaN, which the cast turns into the first bin.
        let place = (sample / least).ln() / (most / least).ln();
        counts[((place * BINS as f64) as usize).min(BINS - 1)] += 1;
    }
    let tallest = counts.into_iter().fold(1, usize::max);
    let bar = |count: usize| BARS[(count * (BARS.len() - 1)).div_ceil(tallest)];
    counts.into_iter().map(bar).collect()
}
