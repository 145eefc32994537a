//! The terminal table: workloads down, devices across.
//!
//! A device has one column however narrow the terminal is. What gives way is the number of figures
//! on a line: all of a row's, two, or one.

pub(crate) mod cell;
mod grid;
mod means;
mod notes;
pub(crate) mod studies;

use std::collections::HashSet;

use cell::{Cell, Column, Figure, Subject};
use grid::Grid;
pub(crate) use means::{geometric_mean, least, median};
pub(crate) use notes::{caveats, printed_ceilings};

use crate::row::UNVERIFIED;
use crate::{Row, Run, TUNED, Tags, mode, number};

/// One workload on every device.
struct Block<'a> {
    workload: &'a str,
    tags: &'a Tags,
    /// The id, with the type where several workloads have that id; or else the workload.
    title: String,
    cells: Vec<Cell<'a>>,
}

impl Block<'_> {
    fn title(&self) -> &str {
        &self.title
    }

    fn mode(&self) -> &str {
        mode::of(self.workload)
    }
}

/// How many figures share a line.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fold {
    Wide,
    Pairs,
    Single,
}

/// The run as plain text: its devices, the table, and what the table cannot say.
///
/// It keeps within `width` columns where the number of devices allows: six fit in 80.
pub fn table(run: &Run, width: usize) -> String {
    let mut plain = run.without_rows();
    let rows = run.results.iter().filter(|row| row.tags.study.is_none());
    plain.results = rows.cloned().collect();
    let mut parts = vec![notes::devices(run, width)];
    if run.studies.is_empty() || !plain.results.is_empty() {
        parts.extend(workloads(&plain, width));
    } else {
        parts.push(notes::caveats(run, width));
    }
    parts.extend(studies::all(run, width));
    parts.push(notes::reasons(run, width));
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

/// The table of a run that has no study, and the notes on it.
fn workloads(run: &Run, width: usize) -> [String; 3] {
    let mut blocks: Vec<Block<'_>> = Vec::new();
    let columns: Vec<_> = run.devices.iter().map(|it| Column::new(run, it)).collect();
    let mut seen = HashSet::new();
    let measured = run.results.iter().map(|row| &row.workload);
    for workload in run.method.workloads.iter().chain(measured) {
        if seen.insert(workload)
            && let Some(row) = run.results.of(workload).next()
        {
            let cell = |column| Cell::new(run, workload, column);
            blocks.push(Block {
                workload,
                tags: &row.tags,
                title: row.tags.id.as_ref().unwrap_or(workload).clone(),
                cells: columns.iter().map(cell).collect(),
            });
        }
    }
    let mut ids = HashSet::new();
    let mut named = blocks.iter().filter_map(|block| block.tags.id.as_ref());
    if !named.all(|id| ids.insert(id)) && blocks.iter().any(|it| it.mode() != blocks[0].mode()) {
        for block in blocks.iter_mut().filter(|block| block.tags.id.is_some()) {
            block.title = format!("{} {}", block.title, block.mode());
        }
    }

    let fitting = [Fold::Wide, Fold::Pairs]
        .into_iter()
        .map(|fold| lay_out(run, &blocks, fold))
        .find(|grid| grid.width() <= width);
    let grid = fitting.unwrap_or_else(|| lay_out(run, &blocks, Fold::Single));
    [
        grid.to_string(),
        notes::wrap("", &means::lowest(run, &blocks), width)
            .trim_start()
            .to_owned(),
        notes::key(run, width) + &notes::caveats(run, width),
    ]
}

/// A row's time and rate as the table prints them, or its status if it has none.
pub fn speed(row: &Row) -> String {
    let Some(measurement) = row.measurement() else {
        return row.outcome.status().to_owned();
    };
    let rate = row.printed_rate();
    let mark = row.is_unverified().then(|| UNVERIFIED.to_owned());
    let parts = [Some(number::seconds(measurement.median_s)), rate, mark];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}

fn lay_out(run: &Run, blocks: &[Block<'_>], fold: Fold) -> Grid {
    let mut grid = Grid::default();
    let ids = run.devices.iter().map(|device| device.id.clone());
    grid.spanning("", ids.collect());
    let clocks = run.devices.iter().map(|device| cell::clocks(run, device));
    grid.spanning("clock", clocks.map(str::to_owned).collect());
    if fold == Fold::Wide {
        let names = |device: &crate::Device| {
            let mut rows = run.results.iter().filter(|row| row.variant != TUNED);
            let compared = rows.any(|row| row.device == device.id)
                || cell::card_peer_device(run, device).is_some();
            let names = ["time", "noise", "rate", "ceiling", "ratio", "peer"];
            let count = if compared { 6 } else { 4 };
            names.map(str::to_owned)[..count].to_vec()
        };
        grid.figures("", run.devices.iter().map(names).collect());
    }
    grid.rule();
    for block @ Block {
        workload, cells, ..
    } in blocks
    {
        if fold != Fold::Wide {
            grid.heading(block.title());
        } else if !cells.iter().any(Cell::has_ours) {
            // Our own figures share the title's line, and a line without figures is left out.
            grid.spanning(block.title(), vec![String::new(); cells.len()]);
        }
        let rows = run.results.of(workload);
        let unit = rows.clone().next().map_or("", |row| row.work.unit());
        let others = other_variants(rows);
        let peers = cells.iter().map(Cell::peer_count).max().unwrap_or(0);
        for (label, subject, figures) in lines(fold, block.title(), unit, peers, &others) {
            let texts = |cell: &Cell<'_>| {
                let text = |&figure| cell.text(subject, figure);
                figures.iter().map(text).collect()
            };
            grid.figures(&label, cells.iter().map(texts).collect());
        }
    }
    grid.rule();
    means::add(&mut grid, run, blocks);
    grid
}

/// The variants that are neither ours nor a peer, in the order measured.
fn other_variants<'a>(rows: impl Iterator<Item = &'a Row>) -> Vec<&'a str> {
    let mut variants = Vec::new();
    for row in rows.filter(|row| row.variant != TUNED && !row.is_peer()) {
        if !variants.contains(&row.variant.as_str()) {
            variants.push(&row.variant);
        }
    }
    variants
}

/// The lines of one workload: a label, whose figures the line shows, and which.
fn lines<'a>(
    fold: Fold,
    workload: &str,
    unit: &str,
    peers: usize,
    others: &[&'a str],
) -> Vec<(String, Subject<'a>, &'static [Figure])> {
    use Figure::{Blank, Name, Noise, Rate, RateAndUnit, Ratio, Share, Time};
    use Subject::{Card, Other, Ours, Peer};

    let mut lines = Vec::new();
    let mut line = |label: &str, subject, figures: &'static [Figure]| {
        lines.push((label.to_owned(), subject, figures));
    };
    match fold {
        Fold::Wide => {
            const ALL: &[Figure] = &[Time, Noise, RateAndUnit, Share, Ratio, Name];
            line(workload, Ours, &ALL[..4]);
            (0..peers).for_each(|peer| line("  peer", Peer(peer), ALL));
            let ratio = &[Blank, Blank, Blank, Blank, Ratio, Name];
            line("  on the same card", Card, ratio);
        }
        Fold::Pairs => {
            line("  time, noise", Ours, &[Time, Noise]);
            line(&format!("  {unit}, ceiling"), Ours, &[Rate, Share]);
            for peer in (0..peers).map(Peer) {
                line("  ratio to peer", peer, &[Ratio, Name]);
                line(&format!("    time, {unit}"), peer, &[Time, Rate]);
            }
            line("  on the same card", Card, &[Ratio, Name]);
        }
        Fold::Single => {
            line("  time", Ours, &[Time]);
            line("  noise", Ours, &[Noise]);
            line(&format!("  {unit}"), Ours, &[Rate]);
            line("  ceiling", Ours, &[Share]);
            for peer in (0..peers).map(Peer) {
                line("  peer", peer, &[Name]);
                line("    time", peer, &[Time]);
                line(&format!("    {unit}"), peer, &[Rate]);
                line("    ratio", peer, &[Ratio]);
            }
            line("  same card", Card, &[Name]);
            line("    ratio", Card, &[Ratio]);
        }
    }
    for other in others {
        let figures: &[Figure] = match fold {
            Fold::Wide => &[Time, Noise, RateAndUnit, Share, Ratio],
            Fold::Pairs => &[Time, Rate],
            Fold::Single => &[Time],
        };
        line(&format!("  {other}"), Other(other), figures);
    }
    lines
}
