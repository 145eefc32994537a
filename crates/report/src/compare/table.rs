//! The verdicts for a terminal.

use super::notes::rows;
use super::{Change, ChangeKind, Comparison};
use crate::number::seconds;
use crate::row::{UNVERIFIED, is_main};

/// More rows than this of one harmless verdict are folded.
const LONGEST_LIST: usize = 12;
const GAP: &str = "  ";
const HEADER: [&str; 7] = [
    "verdict", "device", "workload", "new/old", "interval", "old", "new",
];
/// The columns from here on hold numbers.
const FIRST_FIGURE: usize = 3;
/// The columns from here on give way in a narrow terminal.
const FIRST_MEDIAN: usize = 5;

fn cells(change: &Change) -> [String; 7] {
    let mark = if change.fails { "FAIL " } else { "" };
    let device = match (&change.old_device, &change.new_device) {
        (Some(old), Some(new)) if old != new => format!("{old} -> {new}"),
        _ => change.device().to_owned(),
    };
    let mut workload = change.id.as_ref().unwrap_or(&change.workload).clone();
    if !is_main(&change.variant) {
        workload += &format!(" {}", change.variant);
    }
    if change.unverified {
        workload += &format!(" ({UNVERIFIED})");
    }
    let interval = |(low, high): (f64, f64)| format!("{low:.3}..{high:.3}");
    [
        format!("{mark}{}", change.verdict),
        device,
        workload,
        (change.ratio.map(|ratio| format!("{ratio:.3}"))).unwrap_or_default(),
        change.interval.map(interval).unwrap_or_default(),
        change.old_median_s.map(seconds).unwrap_or_default(),
        change.new_median_s.map(seconds).unwrap_or_default(),
    ]
}

impl Comparison {
    /// How many rows have each verdict, as in `1 slower, 40 same`.
    pub fn summary(&self) -> String {
        let counted = ChangeKind::ALL.into_iter().filter_map(|verdict| {
            let count = self.changes.iter().filter(|c| c.verdict == verdict).count();
            (count > 0).then(|| format!("{count} {verdict}"))
        });
        let verdicts = counted.collect::<Vec<_>>().join(", ");
        match self.changes.iter().filter(|it| it.unverified).count() {
            0 => verdicts,
            count => format!("{verdicts}; {count} {UNVERIFIED}"),
        }
    }

    /// The verdicts and notes for a terminal of `width` columns, failures first.
    pub fn table(&self, width: usize) -> String {
        let mut entries = vec![(HEADER.map(String::from), "")];
        let mut folded = Vec::new();
        let alike = |a: &Change, b: &Change| (a.fails, a.verdict) == (b.fails, b.verdict);
        for group in self.changes.chunk_by(alike) {
            let Change { fails, verdict, .. } = group[0];
            let is_dull = matches!(
                verdict,
                ChangeKind::Same | ChangeKind::New | ChangeKind::Inconclusive
            );
            let shown = match is_dull && !fails {
                true => &group[..group.len().min(LONGEST_LIST)],
                false => group,
            };
            entries.extend(shown.iter().map(|it| (cells(it), it.reason.as_str())));
            if shown.len() < group.len() {
                folded.push(format!("{} more {verdict}", group.len() - shown.len()));
            }
        }
        let widest = |column: usize| entries.iter().map(|e| e.0[column].chars().count()).max();
        let mut widths: Vec<_> = (0..HEADER.len()).filter_map(widest).collect();
        if widths.iter().sum::<usize>() + GAP.len() * (widths.len() - 1) > width {
            widths.truncate(FIRST_MEDIAN);
        }
        let mut lines = Vec::new();
        for (cells, reason) in &entries {
            let pad = |(column, &width): (usize, &usize)| match column {
                ..FIRST_FIGURE => format!("{:<1$}", cells[column], width.min(u8::MAX.into())),
                _ => format!("{:>width$}", cells[column]),
            };
            let padded: Vec<_> = widths.iter().enumerate().map(pad).collect();
            lines.push(padded.join(GAP));
            lines.extend((!reason.is_empty()).then(|| format!("{GAP}{GAP}{reason}")));
        }
        if !folded.is_empty() {
            let folded = folded.join(", ");
            lines.push(format!("... and {folded}; `compare --json` lists them all"));
        }
        lines.push(String::new());
        lines.extend(self.notes.iter().cloned());
        let (total, summary) = (rows(self.changes.len()), self.summary());
        let failing = self.changes.iter().filter(|change| change.fails).count();
        lines.push(match failing {
            0 => format!("Passed on {total}: {summary}."),
            _ => format!("FAILED on {failing} of {total}: {summary}."),
        });
        // Names come from files and drivers, and must not steer the terminal.
        let clean = |line: &String| line.replace(char::is_control, " ").trim_end().to_owned();
        lines.iter().map(|line| clean(line) + "\n").collect()
    }
}
