//! The workloads outside studies, and their table against the devices.

use std::collections::HashMap;
use std::hash::Hash;

use super::page::{Cell, Panel, Section};
use crate::number;
use crate::row::{UNVERIFIED, is_main};
use crate::table::cell::{CARD_PEERS, card_peer_device, card_peers, variant_name};
use crate::{Clock, Device, OWN, Report, Row, Run};

/// Tables with more lines than this start folded.
pub const MOST_UNFOLDED: usize = 150;

/// Speeds that differ by less than this share are a tie, however quiet their samples are.
const TIE: f64 = 0.03;

/// One workload on every device.
pub struct Workload<'a> {
    /// Any of its rows, for the name and tags that they share.
    pub first: &'a Row,
    /// One for each device of the report.
    pub entries: Vec<Entry<'a>>,
}

/// One workload on one device.
pub struct Entry<'a> {
    /// The row that stands for the device: the tuned one, or else the first that is no peer's.
    pub lead: Option<&'a Row>,
    others: Vec<&'a Row>,
    /// The vendor's peer, where another backend reaches the same card.
    card: Option<(&'a Row, &'static str)>,
}

/// The items under their keys, in the order in which the keys first appear.
pub fn grouped<T, K: Clone + Eq + Hash>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<(K, Vec<T>)> {
    let (mut groups, mut places) = (Vec::<(K, Vec<T>)>::new(), HashMap::new());
    for item in items {
        let at = *places.entry(key(&item)).or_insert_with_key(|key| {
            groups.push((key.clone(), Vec::new()));
            groups.len() - 1
        });
        groups[at].1.push(item);
    }
    groups
}

/// The rows that belong to no study.
pub fn plain(run: &Run) -> impl Iterator<Item = &Row> {
    run.results.iter().filter(|row| row.tags.study.is_none())
}

/// The operation and element type, such as `matmul/bf16`, or the group of another tool's row.
pub fn kind(row: &Row) -> &str {
    if row.variant == OWN {
        return row.tags.family.as_deref().unwrap_or(&row.workload);
    }
    let end = row.workload.match_indices('/').nth(1);
    end.map_or(&row.workload, |(at, _)| &row.workload[..at])
}

pub fn name(row: &Row) -> Cell {
    Cell::workload(row.tags.id.as_deref(), &row.workload)
}

pub fn status(row: &Row) -> Cell {
    let class = if row.has_failed() { "bad" } else { "" };
    Cell {
        tip: row.outcome.reason().unwrap_or_default().into(),
        ..Cell::styled(class, row.outcome.status())
    }
}

pub fn workloads(report: &Report) -> Vec<Workload<'_>> {
    let run = report.latest();
    // Only a device's own run tells which card it shares: PCI addresses repeat across machines.
    let cards = run.devices.iter().map(|device| {
        let own = report.history(&device.id).next_back()?;
        card_peer_device(own, own.device(&device.id)?)
    });
    let cards: Vec<_> = cards.collect();
    let groups = grouped(plain(run), |row| &row.workload).into_iter();
    let workloads = groups.map(|(workload, rows)| {
        let entry = |(device, card): (&Device, &Option<&Device>)| {
            let here = rows.iter().copied().filter(|row| row.device == device.id);
            let mut others: Vec<_> = here.collect();
            others.sort_by_key(|row| (!is_main(&row.variant), row.is_peer()));
            let leads = others.first().is_some_and(|row| !row.is_peer());
            let fastest = card_peers(run, workload, *card).into_iter().next();
            let named = |&(variant, name): &(&str, &'static str)| {
                Some((fastest.filter(|row| row.variant == variant)?, name))
            };
            Entry {
                lead: leads.then(|| others.remove(0)),
                others,
                card: CARD_PEERS.iter().find_map(named),
            }
        };
        Workload {
            first: rows[0],
            entries: run.devices.iter().zip(&cards).map(entry).collect(),
        }
    });
    workloads.collect()
}

impl<'a> Workload<'a> {
    /// The timed lead rows with their devices' places, fastest first.
    pub fn ranking(&self) -> Vec<(usize, &'a Row)> {
        let timed = |(at, entry): (usize, &Entry<'a>)| {
            Some((at, entry.lead.filter(|row| row.measurement().is_some())?))
        };
        let mut rows: Vec<_> = self.entries.iter().enumerate().filter_map(timed).collect();
        let time = |row: &Row| row.measurement().map_or(f64::INFINITY, |it| it.median_s);
        rows.sort_by(|a, b| time(a.1).total_cmp(&time(b.1)));
        rows
    }

    pub fn fastest(&self) -> Option<&'a Row> {
        Some(self.ranking().first()?.1)
    }

    /// The places of the fastest device and of those that tie with it, in order.
    pub fn winners(&self) -> Vec<usize> {
        let ranking = self.ranking();
        let noise = |row: &Row| row.measurement().and_then(|it| it.noise()).unwrap_or(0.0);
        let ties = |(_, row): &&(usize, &Row)| {
            let (best, lead) = (ranking[0].1, ranking[0].1.ratio_to(row).unwrap_or(1.0));
            lead <= 1.0 + TIE.max(noise(best).hypot(noise(row)))
        };
        let mut winners = Vec::from_iter(ranking.iter().take_while(ties).map(|it| it.0));
        winners.sort_unstable();
        winners
    }
}

impl<'a> Entry<'a> {
    /// Those on this device or its card.
    pub fn peers(&self) -> impl Iterator<Item = &'a Row> {
        let peers = self.others.iter().copied().filter(|row| row.is_peer());
        peers.chain(self.card.map(|it| it.0))
    }

    /// The lead's speed over that of the fastest peer.
    pub fn ratio_to_peers(&self) -> Option<f64> {
        let ratios = self.peers().filter_map(|peer| self.lead?.ratio_to(peer));
        ratios.min_by(f64::total_cmp)
    }

    fn cell(&self, run: &Run, device: &Device, is_best: bool) -> Cell {
        let mut cell = match self.lead {
            Some(row) => lead(row, device, is_best),
            None => Cell::figure(None),
        };
        let own = self.others.iter();
        let own = own.map(|&row| (row, variant_name(run, row).to_owned()));
        let card = self.card.filter(|it| it.0.measurement().is_some());
        for (row, name) in own.chain(card.map(|(row, name)| (row, format!("{name} on this card"))))
        {
            let ratio = self.lead.and_then(|lead| lead.ratio_to(row));
            let mark = if row.is_unverified() {
                ", unverified"
            } else {
                ""
            };
            let time = row
                .measurement()
                .map(|it| number::seconds(it.median_s) + mark);
            let (class, text) = match (time, ratio) {
                (Some(time), Some(ratio)) => (
                    if ratio >= 1.0 { "good" } else { "" },
                    format!("{} {name} ({time})", number::ratio(ratio)),
                ),
                (Some(time), None) => ("", format!("{name}: {time}")),
                (None, _) => {
                    let Cell { class, text, .. } = status(row);
                    (class, format!("{name}: {text}"))
                }
            };
            cell = cell.note(class, text);
        }
        cell
    }
}

fn lead(row: &Row, device: &Device, is_best: bool) -> Cell {
    let variant = if is_main(&row.variant) {
        ""
    } else {
        &row.variant
    };
    let Some(times) = row.measurement() else {
        return status(row).note("", variant);
    };
    let noise = times.noise().map(|it| format!(" ±{}", number::percent(it)));
    let text = number::seconds(times.median_s) + &noise.unwrap_or_default();
    let share = row.share_of(&device.ceilings).map(|share| {
        let flag = if share > 1.0 { " (!)" } else { "" };
        format!(" · {} of ceiling{flag}", number::percent(share))
    });
    let (clock, error, configuration) = (
        times.clock,
        number::error(times.rel_error),
        &times.configuration,
    );
    let conditions = times.conditions.as_ref();
    let cell = Cell {
        tip: format!(
            "{clock} clock, relative error {error}\n{configuration}\n{}",
            conditions.map(ToString::to_string).unwrap_or_default()
        )
        .trim_end()
        .into(),
        ..Cell::styled(if is_best { "best" } else { "n" }, text)
    };
    let speed = row.printed_rate().unwrap_or_default() + &share.unwrap_or_default();
    let is_odd = times.clock == Clock::Host && device.kind != "cpu";
    let clock = if is_odd { "host clock" } else { "" };
    let is_throttled = conditions.is_some_and(|it| it.is_throttled());
    (cell.note("", variant).note("", speed).note("", clock))
        .note("bad", if row.is_unverified() { UNVERIFIED } else { "" })
        .note("bad", if is_throttled { "throttled" } else { "" })
}

pub fn section(report: &Report, workloads: &[Workload<'_>]) -> Section {
    let run = report.latest();
    // A device that ran studies alone gets no column.
    let has_rows = |(_, device): &(usize, &Device)| plain(run).any(|row| row.device == device.id);
    let columns: Vec<_> = run.devices.iter().enumerate().filter(has_rows).collect();
    let line = |workload: &Workload<'_>| {
        let best = Some(workload.winners()).filter(|it| it.len() < workload.ranking().len());
        let best = best.unwrap_or_default();
        let cells = (columns.iter())
            .map(|&(at, it)| workload.entries[at].cell(run, it, best.contains(&at)));
        [name(workload.first)].into_iter().chain(cells).collect()
    };
    let mut table = Panel::table(&["Workload"], workloads.iter().map(line).collect());
    (table.head).extend(columns.iter().map(|it| device_name(report, it.1)));
    if workloads.len() > MOST_UNFOLDED {
        table = table.titled(format!("{} workloads", workloads.len()), false);
    }
    Section {
        id: "results",
        link: "Results",
        title: "Workloads by device",
        intro: "Median time and noise, with the fastest devices in bold unless all tie. A \
                ratio is the first line's speed over the other's: above 1x, the first is faster. \
                A rate above the measured ceiling (!) had help from a cache or from other hardware \
                than the ceiling's, or one of the two was disturbed."
            .into(),
        panels: vec![table],
    }
}

pub fn device_name(report: &Report, device: &Device) -> Cell {
    Cell::new(&device.id).note("", report.describe(device))
}
