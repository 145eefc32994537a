//! Which device is fastest for what, and how the devices stand against their peers.

use super::page::{Cell, Panel, Section};
use super::results::{Workload, device_name, grouped, kind, rate};
use crate::number;
use crate::table::{geometric_mean, least, median};
use crate::{Device, Row, Run};

const MOST_NAMED: usize = 2;

pub fn section(run: &Run, workloads: &[Workload<'_>]) -> Section {
    let ranked = workloads.iter().map(|it| (it, it.ranking()));
    let ranked = ranked.filter(|(_, ranking)| !ranking.is_empty());
    let mut lines = Vec::new();
    // A device that alone has a result wins nothing, so those workloads get lines of their own.
    let groups = grouped(ranked, |(it, ranking)| {
        (kind(it.first), &it.first.tags.family, ranking.len() > 1)
    });
    for ((kind, family, contested), all) in groups {
        let mut winners = grouped(&all, |(_, ranking)| ranking[0].0);
        winners.sort_by_key(|(_, won)| usize::MAX - won.len());
        for (at, won) in winners {
            let rows: Vec<_> = won.iter().map(|it| it.1[0].1).collect();
            let leads = won.iter().map(|it| it.1[0].1.ratio_to(it.1.get(1)?.1));
            let peers = won.iter().map(|it| it.0.entries[at].ratio_to_peers());
            let rates = rows.iter().filter_map(|row| Some((row.rate()?, row)));
            let best = rates.max_by(|a, b| a.0.total_cmp(&b.0));
            let (class, share) = match contested {
                true => ("good", format!("{} of {}", won.len(), all.len())),
                false => ("n", format!("{} with no rival", won.len())),
            };
            lines.push(vec![
                Cell::new(kind).note("", family.clone().unwrap_or_default()),
                Cell {
                    class,
                    ..device_name(&run.devices[at])
                },
                Cell::styled("prose", share).note("", named(&rows)),
                Cell::figure(best.and_then(|it| rate(it.1))),
                mean(leads),
                mean(peers),
            ]);
        }
    }
    let head = [
        "Work",
        "Fastest device",
        "Workloads",
        "Best rate",
        "To next device",
        "To best peer",
    ];
    let of_device = |(at, device): (usize, &Device)| {
        let entries = workloads.iter().map(|it| &it.entries[at]);
        let shares = (entries.clone()).map(|it| it.lead?.share_of(&device.ceilings));
        let share = geometric_mean(shares.flatten()).map(number::percent);
        let peers = mean(entries.map(|it| it.ratio_to_peers()));
        vec![device_name(device), peers, Cell::figure(share)]
    };
    let devices = run.devices.iter().enumerate().map(of_device);
    let devices = devices.filter(|_| !lines.is_empty()).collect();
    let devices = Panel::table(&["Device", "To best peer", "Of the ceiling"], devices);
    Section {
        id: "fastest",
        link: "Fastest",
        title: "Which device is fastest for what",
        intro: "Ratios are geometric means of speed, so above 1x is faster. Peers do not compete \
                for fastest."
            .into(),
        panels: vec![
            Panel::table(&head, lines),
            devices.titled("Each device over all workloads", true),
        ],
    }
}

fn mean(ratios: impl Iterator<Item = Option<f64>>) -> Cell {
    let ratios: Vec<_> = ratios.flatten().collect();
    let cell = Cell::figure(geometric_mean(ratios.iter().copied()).map(number::ratio));
    if ratios.len() < 2 {
        return cell;
    }
    let [median, least] = [median(&ratios), least(&ratios)].map(number::ratio);
    (cell.note("", format!("median: {median}")))
        .note("", format!("lowest of {}: {least}", ratios.len()))
}

/// The first few by their short names or sizes.
fn named(rows: &[&Row]) -> String {
    let short = |row: &&Row| {
        let sizes = row.workload[kind(row).len()..].trim_start_matches('/');
        row.tags.id.as_deref().unwrap_or(sizes).to_owned()
    };
    let names: Vec<_> = rows.iter().take(MOST_NAMED).map(short).collect();
    names.join(", ") + if rows.len() > MOST_NAMED { "…" } else { "" }
}
