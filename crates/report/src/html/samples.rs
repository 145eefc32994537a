//! Each row's samples, round by round.

use std::collections::{BTreeMap, BTreeSet};

use super::axis::range;
use super::page::{Cell, Panel, Section, Sketch, counted};
use super::results::{name, plain};
use crate::number;
use crate::table::cell::variant_name;
use crate::{Measurement, Run};

/// Drawings are the bulk of the file, so a large report has those of the noisiest rows.
const MOST_DRAWN: usize = 1000;
const MOST_UNFOLDED: usize = 40;
const ROUND_HEIGHT: usize = 7;

pub fn section(run: &Run) -> Section {
    let rows = plain(run).filter_map(|row| {
        let times = row.measurement()?;
        Some((row, times, times.noise()))
    });
    let mut rows: Vec<_> = rows.collect();
    rows.sort_by(|a, b| b.2.unwrap_or(0.0).total_cmp(&a.2.unwrap_or(0.0)));
    let lines = rows.iter().take(MOST_DRAWN).map(|&(row, times, noise)| {
        let noise = noise.map(|it| format!("±{}", number::percent(it)));
        vec![
            name(row),
            Cell::figure(row.device.clone()).note("", variant_name(run, row)),
            Cell::figure(number::seconds(times.median_s)).note("", noise.unwrap_or_default()),
            Cell::figure(times.samples_s.len().to_string()),
            by_round(times),
        ]
    });
    let head = ["Workload", "Device", "Median", "Samples", "Time by round"];
    let title = match rows.len() {
        all if all > MOST_DRAWN => format!("The {MOST_DRAWN} noisiest of {all} results"),
        all => format!("{}, noisiest first", counted(all, "result")),
    };
    let table = Panel::table(&head, lines.collect());
    Section {
        id: "samples",
        link: "Samples",
        title: "Sample distributions",
        intro: "Each stroke is a sample, each line of strokes a round in a fresh process, and the \
                long stroke the median. Rounds that lie apart show noise between processes."
            .into(),
        panels: vec![table.titled(title, rows.len() > MOST_UNFOLDED)],
    }
}

/// A line of strokes for each round, on an axis from the least sample to the greatest.
pub fn by_round(times: &Measurement) -> Cell {
    let Some((least, most)) = range(times.samples_s.iter().copied()) else {
        return Cell::figure(None);
    };
    let place = |time: f64| match most > least {
        true => (100.0 * (time - least) / (most - least)).clamp(0.0, 100.0),
        false => 50.0,
    };
    let mut rounds = BTreeMap::<u32, BTreeSet<u8>>::new();
    for (at, &time) in times.samples_s.iter().enumerate() {
        let round = times.sample_rounds.get(at).copied().unwrap_or(0);
        let places = rounds.entry(round).or_default();
        places.insert(place(time).round() as u8);
    }
    let strokes = rounds.values().enumerate().flat_map(|(line, places)| {
        let y = line * ROUND_HEIGHT + 3;
        places.iter().map(move |x| format!("M{x} {y}v4"))
    });
    let sketch = Sketch {
        height: rounds.len() * ROUND_HEIGHT + 3,
        path: strokes.collect(),
        median: Some(place(times.median_s)),
        ends: [least, most].map(number::seconds),
    };
    Cell {
        sketch: Some(sketch),
        ..Cell::styled("drawn", "")
    }
}
