//! Which device is fastest for what, and how the devices stand against their peers.

use super::page::{Cell, Panel, Section, counted};
use super::plot::{Plot, style};
use super::results::{Workload, device_name, grouped, kind};
use super::strip::{Dot, Scale};
use crate::number;
use crate::row::UNVERIFIED;
use crate::table::{geometric_mean, least, median};
use crate::{Device, Report, Row};

const MOST_NAMED: usize = 2;
/// Further lines are folded.
const MOST_LINES: usize = 12;

/// The workloads of one kind that the same devices have won.
struct Line<'a> {
    winners: Vec<usize>,
    workloads: Vec<&'a Workload<'a>>,
}

impl<'a> Line<'a> {
    fn rows(&self) -> impl Iterator<Item = &'a Row> {
        self.workloads.iter().filter_map(|it| it.fastest())
    }

    /// Each device, and the best peer, as a mean share of the fastest device's speed.
    fn speeds(&self, devices: &[Device]) -> Vec<Dot> {
        let dot = |name: &str, style, ratios: Vec<f64>| {
            let ratio = geometric_mean(ratios.iter().copied())?;
            let (speed, count) = (number::ratio(ratio), counted(ratios.len(), "workload"));
            let tip = format!("{name}: {speed} in {count}");
            Some(Dot {
                ratio,
                interval: None,
                style,
                is_hollow: false,
                tip,
            })
        };
        let own = devices.iter().enumerate().filter_map(|(at, device)| {
            let share = |it: &&Workload<'_>| it.entries[at].lead?.ratio_to(it.fastest()?);
            dot(
                &device.id,
                at,
                self.workloads.iter().filter_map(share).collect(),
            )
        });
        let best_peer = |it: &&Workload<'_>| {
            let peers = it.entries.iter().flat_map(|entry| entry.peers());
            peers
                .filter_map(|peer| peer.ratio_to(it.fastest()?))
                .reduce(f64::max)
        };
        let peer = dot(
            "the best peer",
            Plot::GREY,
            self.workloads.iter().filter_map(best_peer).collect(),
        );
        own.chain(peer.map(|dot| Dot {
            is_hollow: true,
            ..dot
        }))
        .collect()
    }

    /// Each workload as a share of its device's ceiling.
    fn shares(&self, devices: &[Device]) -> Vec<Dot> {
        let at = self.winners[0];
        let dot = |row: &Row| {
            let ratio = row.share_of(&devices[at].ceilings)?;
            let tip = format!(
                "{}: {} of the ceiling",
                row.workload,
                number::percent(ratio)
            );
            Some(Dot {
                ratio,
                interval: None,
                style: at,
                is_hollow: false,
                tip,
            })
        };
        self.rows().filter_map(dot).collect()
    }

    fn verdict(&self, devices: &[Device]) -> Cell {
        let ids = Vec::from_iter(self.winners.iter().map(|&at| &*devices[at].id));
        let lead = |it: &&Workload<'_>| it.fastest()?.ratio_to(it.ranking().get(ids.len())?.1);
        let lead = geometric_mean(self.workloads.iter().filter_map(lead));
        let lead = lead.map(|it| format!("{} the next", number::ratio(it)));
        let cell = match (&ids[..], &lead) {
            ([only], None) => Cell::styled("n", *only).note("", "no rival"),
            ([winner], _) => Cell::styled("good", *winner),
            _ => Cell::new(format!("Tie: {}", ids.join(", "))),
        };
        cell.note("", lead.unwrap_or_default())
    }

    fn work(&self) -> Cell {
        let rows = Vec::from_iter(self.rows());
        let (kind, family) = (kind(rows[0]), rows[0].tags.family.as_deref());
        let short = |row: &&Row| {
            let rest = row.workload.strip_prefix(kind).unwrap_or(&row.workload);
            row.tags
                .id
                .as_deref()
                .unwrap_or(rest.trim_start_matches('/'))
                .to_owned()
        };
        let mut names = Vec::from_iter(rows.iter().take(MOST_NAMED).map(short)).join(", ");
        if rows.len() > MOST_NAMED {
            names += &format!(" and {} more", rows.len() - MOST_NAMED);
        }
        let title = match family.filter(|&it| it != kind) {
            Some(family) => format!("{kind}, {family}"),
            None => kind.into(),
        };
        Cell::styled("name", title).note("", names)
    }

    fn best(&self) -> Cell {
        let rated = self.rows().filter_map(|row| Some((row.rate()?, row)));
        let row = rated.max_by(|a, b| a.0.total_cmp(&b.0)).map(|it| it.1);
        let row = row.or(self.rows().next());
        let time = || Some(number::seconds(row?.measurement()?.median_s));
        let leads = self.workloads.iter().flat_map(|it| it.ranking());
        let is_unverified = leads.into_iter().any(|it| it.1.is_unverified());
        Cell::figure(row.and_then(Row::printed_rate).or_else(time))
            .note("bad", if is_unverified { UNVERIFIED } else { "" })
    }
}

pub fn section(report: &Report, workloads: &[Workload<'_>]) -> Section {
    let devices = &report.latest().devices;
    let timed = workloads.iter().filter(|it| it.fastest().is_some());
    let mut lines = Vec::new();
    for (_, all) in grouped(timed, |it| (kind(it.first), &it.first.tags.family)) {
        // A device that alone has a result wins nothing, so those workloads get lines of their own.
        let mut groups = grouped(all, |it| (it.winners(), it.ranking().len() > 1));
        groups.sort_by_key(|it| usize::MAX - it.1.len());
        lines.extend(
            groups
                .into_iter()
                .map(|((winners, _), workloads)| Line { winners, workloads }),
        );
    }
    let mut dots = Vec::from_iter(lines.iter().map(|it| it.speeds(devices)));
    let has_rivals = dots.iter().any(|it| it.len() > 1);
    if !has_rivals {
        dots = lines.iter().map(|it| it.shares(devices)).collect();
    }
    let has_dots = dots.iter().any(|it| !it.is_empty());
    let scale = Scale::new(dots.iter().flatten());
    let has_peers = dots.iter().flatten().any(|it| it.is_hollow);
    let cells = lines.iter().zip(dots).map(|(line, dots)| {
        vec![
            line.work(),
            line.verdict(devices),
            scale.cell(dots),
            line.best(),
        ]
    });
    // One device with no peers and no ceilings has nothing to be held against.
    let mut cells = Vec::from_iter(cells.filter(|_| has_dots));
    let table = |lines| {
        let mut table = Panel::table(&["Work", "Fastest", "Best"], lines);
        let title = if has_rivals {
            "Speed beside the fastest"
        } else {
            "Share of the ceiling"
        };
        table.head.insert(2, scale.head(title));
        table
    };
    let further = cells.split_off(cells.len().min(MOST_LINES));
    let title = counted(further.len(), "more line");
    let mut first = table(cells);
    let named = devices.iter().enumerate().map(|(at, it)| {
        (
            style(at),
            false,
            format!("{} · {}", it.id, report.describe(it)),
        )
    });
    first.marks = named
        .chain(has_peers.then(|| (style(Plot::GREY), true, "the best peer".into())))
        .collect();

    let of_device = |(at, device): (usize, &Device)| {
        let entries = workloads.iter().map(|it| &it.entries[at]);
        let shares = (entries.clone()).map(|it| it.lead?.share_of(&device.ceilings));
        let share = geometric_mean(shares.flatten()).map(number::percent);
        let peers = mean(entries.map(|it| it.ratio_to_peers()));
        vec![device_name(report, device), peers, Cell::figure(share)]
    };
    let overall = devices
        .iter()
        .enumerate()
        .map(of_device)
        .filter(|_| has_dots);
    let overall = Panel::table(
        &["Device", "To best peer", "Of the ceiling"],
        overall.collect(),
    );
    Section {
        id: "fastest",
        link: "Fastest",
        title: "Which device is fastest for what",
        intro: "Ratios are geometric means of speed. Devices within 3%, or within their noise, tie. Peers do not compete.".into(),
        panels: vec![first, table(further).titled(title, true), overall.titled("Each device over all workloads", true)],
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
