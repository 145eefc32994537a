//! What a reader looks for first: wrong results, and what changed.

use super::page::{Cell, Panel, Section, Tile, counted};
use super::plot::{Plot, style};
use super::results::{grouped, name, status};
use super::strip::{Dot, Scale};
use crate::number;
use crate::row::{UNVERIFIED, is_main};
use crate::table::cell::variant_name;
use crate::{Change, ChangeKind, Outcome, Report, Row, Run};

pub fn wrong(run: &Run) -> (Tile, Section) {
    let mut rows: Vec<_> = run.results.iter().filter(|it| it.has_failed()).collect();
    rows.sort_by_key(|row| !matches!(row.outcome, Outcome::Wrong { .. }));
    let lines = rows.iter().map(|row| {
        vec![
            name(row),
            Cell::figure(row.device.clone()).note("", variant_name(run, row)),
            status(row),
            Cell::styled("prose", row.outcome.reason().unwrap_or_default()),
        ]
    });
    let is_timed = run.results.iter().any(|row| row.measurement().is_some());
    let (class, intro) = match (rows.is_empty(), is_timed) {
        (true, _) if run.results.iter().any(Row::is_unverified) => {
            ("", "Nothing failed, but not every result was verified.")
        }
        (false, _) => (
            "bad",
            "These gave a wrong answer or none, and so have no speed.",
        ),
        (true, true) => (
            "good",
            "Nothing: every result that ran passed verification.",
        ),
        (true, false) => ("", "No result was measured."),
    };
    let head = ["Workload", "Device", "Status", "Reason"];
    let section = Section {
        id: "wrong",
        link: "Wrong",
        title: "What is wrong",
        intro: intro.into(),
        panels: vec![Panel::table(&head, lines.collect())],
    };
    let tile = Tile::new(section.id, class, rows.len(), "wrong or failed");
    (tile, section)
}

fn is_regression(change: &Change) -> bool {
    change.fails || change.verdict <= ChangeKind::LessAccurate
}

/// The styles of worse, better and other times, and their names.
const MARKS: [(usize, &str); 3] = [(1, "worse"), (0, "faster"), (Plot::GREY, "same")];

fn dot(change: &Change) -> Option<Dot> {
    let (ratio, name) = (
        change.ratio?,
        change.id.as_ref().unwrap_or(&change.workload),
    );
    let mark = match change.verdict {
        _ if is_regression(change) => MARKS[0],
        ChangeKind::Faster => MARKS[1],
        _ => MARKS[2],
    };
    let unverified = if change.unverified {
        ", unverified"
    } else {
        ""
    };
    Some(Dot {
        ratio,
        interval: change.interval,
        style: mark.0,
        is_hollow: change.verdict == ChangeKind::Inconclusive,
        tip: format!("{name}: {}, {ratio:.3}x{unverified}", change.verdict),
    })
}

/// All comparisons in one picture, with a line for each device.
pub fn changed(report: &Report) -> Section {
    let mut changes = Vec::from_iter(report.comparisons().iter().flat_map(|it| &it.changes));
    changes.sort_by_key(|change| change.verdict);
    let scale = Scale::new(&Vec::from_iter(changes.iter().filter_map(|it| dot(it))));
    let mut devices = grouped(changes, |change| change.device());
    devices.sort_by_key(|it| it.0);
    let line = |(device, changes): (&str, Vec<&Change>)| {
        let verdicts = grouped(&changes, |change| change.verdict).into_iter();
        let counts =
            Vec::from_iter(verdicts.map(|(verdict, all)| format!("{} {verdict}", all.len())));
        let class = if changes.iter().any(|it| is_regression(it)) {
            "bad"
        } else {
            "n"
        };
        let unverified = if changes.iter().any(|it| it.unverified) {
            UNVERIFIED
        } else {
            ""
        };
        let dots = changes.iter().filter_map(|it| dot(it)).map(|dot| Dot {
            interval: None,
            ..dot
        });
        vec![
            Cell::new(device),
            Cell::styled(class, counts.join(", ")).note("bad", unverified),
            scale.cell(dots),
        ]
    };
    let mut table = Panel::table(
        &["Device", "Verdicts"],
        devices.into_iter().map(line).collect(),
    );
    table
        .head
        .push(scale.head("New time over the old, for each row"));
    table.marks = Vec::from(MARKS.map(|(nth, name)| (style(nth), false, name.into())));
    table
        .marks
        .push((style(Plot::GREY), true, "inconclusive".into()));
    Section {
        id: "changed",
        link: "Changed",
        title: "What changed",
        intro: String::new(),
        panels: vec![table],
    }
}

pub fn regressed(report: &Report) -> (Tile, Section) {
    let comparisons = report.comparisons();
    let mut changes: Vec<_> = comparisons.iter().flat_map(|it| &it.changes).collect();
    changes.sort_by_key(|change| change.verdict);
    let mut section = Section {
        id: "regressed",
        link: "Regressed",
        title: "What regressed",
        intro: "Nothing was compared. Give a baseline, or several runs of one device.".into(),
        panels: Vec::new(),
    };
    if changes.is_empty() {
        return (Tile::new(section.id, "", "–", "not compared"), section);
    }
    let verdicts = grouped(changes.iter().copied(), |change| change.verdict);
    let counts = verdicts.iter().map(|it| format!("{} {}", it.1.len(), it.0));
    section.intro = format!(
        "Of {}: {}. A ratio is the new time over the old, so above 1x is slower.",
        counted(changes.len(), "result"),
        counts.collect::<Vec<_>>().join(", ")
    );
    let (worse, others): (Vec<_>, Vec<_>) = changes.iter().partition(|it| is_regression(it));
    let notes = grouped(comparisons.iter().flat_map(|it| &it.notes), |&note| note);
    let mut first = table(&worse);
    first.notes = notes.into_iter().map(|it| it.0.clone()).collect();
    let title = counted(others.len(), "other result");
    section.panels = vec![first, table(&others).titled(title, true)];

    let open = others
        .iter()
        .filter(|it| it.verdict == ChangeKind::Inconclusive);
    let (label, calm) = match open.count() {
        0 => ("regressed".into(), "good"),
        open => (format!("regressed ({open} inconclusive)"), ""),
    };
    let class = if worse.is_empty() { calm } else { "bad" };
    (Tile::new(section.id, class, worse.len(), &label), section)
}

fn table(changes: &[&Change]) -> Panel {
    let scale = Scale::new(&Vec::from_iter(changes.iter().filter_map(|it| dot(it))));
    let line = |change: &&Change| {
        let class = match change.verdict {
            _ if is_regression(change) => "bad",
            ChangeKind::Faster => "good",
            _ => "n",
        };

        let interval = (change.interval).map(|(low, high)| format!("{low:.3} to {high:.3}"));
        let ratio = Cell::figure(change.ratio.map(|ratio| format!("{ratio:.3}x")));
        vec![
            Cell::workload(change.id.as_deref(), &change.workload),
            Cell::figure(change.device().to_owned()).note(
                "",
                if is_main(&change.variant) {
                    ""
                } else {
                    &change.variant
                },
            ),
            Cell::styled(class, change.verdict.name())
                .note("bad", if change.unverified { UNVERIFIED } else { "" }),
            ratio.note("", interval.unwrap_or_default()),
            Cell {
                class: "prose",
                ..scale.cell(dot(change))
            },
            Cell::figure(change.old_median_s.map(number::seconds)),
            Cell::figure(change.new_median_s.map(number::seconds)),
            Cell::styled("prose", &change.reason),
        ]
    };
    let head = [
        "Workload",
        "Device",
        "Verdict",
        "Ratio, interval",
        "Old",
        "New",
        "Reason",
    ];
    let mut table = Panel::table(&head, changes.iter().map(line).collect());
    table.head.insert(4, scale.head(""));
    table
}
