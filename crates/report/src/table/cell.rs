//! The figures of one workload on one device.

use crate::number;
use crate::{Clock, Device, Outcome, Row, Run, TUNED};

/// The peers that every backend on an NVIDIA card is held against, with their names, and the backend
/// that runs them. No workload has both.
pub const CARD_PEERS: [(&str, &str); 2] = [("peer:cublas", "cuBLAS"), ("peer:torch", "PyTorch")];
const CARD_BACKEND: &str = "cuda";

/// Whose figures a line shows.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    Ours,
    /// A variant that is neither ours nor a peer, such as a forced kernel.
    Other(&'a str),
    /// The device's peers, fastest first.
    Peer(usize),
    /// A peer on CUDA, where another backend reaches this card.
    Card,
}

#[derive(Clone, Copy)]
pub enum Figure {
    /// The median, or the status of a row that has none.
    Time,
    Noise,
    Rate,
    RateAndUnit,
    Share,
    /// Our speed over the subject's.
    Ratio,
    Name,
    Blank,
}

/// What all cells of a device share, which takes a pass over the run to find.
pub struct Column<'a> {
    device: &'a Device,
    card: Option<&'a Device>,
    mixed_clocks: bool,
}

impl<'a> Column<'a> {
    pub fn new(run: &'a Run, device: &'a Device) -> Self {
        Self {
            device,
            card: card_peer_device(run, device),
            mixed_clocks: clocks(run, device) == MIXED,
        }
    }
}

pub struct Cell<'a> {
    run: &'a Run,
    workload: &'a str,
    device: &'a Device,
    mixed_clocks: bool,
    ours: Option<&'a Row>,
    peers: Vec<&'a Row>,
    card: Option<&'a Row>,
}

impl<'a> Cell<'a> {
    pub fn new(run: &'a Run, workload: &'a str, column: &Column<'a>) -> Self {
        let device = column.device;
        let ours = run.row(workload, &device.id, TUNED);
        let here = |row: &&Row| row.device == device.id;
        // A workload that was skipped altogether says so once.
        let skipped = |row: &Row| matches!(row.outcome, Outcome::Skipped(_));
        let shown = |row: &&Row| row.is_peer() && !(skipped(row) && ours.is_some_and(skipped));
        let mut peers: Vec<_> = run
            .results
            .of(workload)
            .filter(here)
            .filter(shown)
            .collect();
        let time = |row: &Row| row.measurement().map_or(f64::INFINITY, |m| m.median_s);
        peers.sort_by(|a, b| time(a).total_cmp(&time(b)));
        let card = (column.card)
            .and_then(|card| {
                CARD_PEERS
                    .iter()
                    .find_map(|peer| run.row(workload, &card.id, peer.0))
            })
            .filter(|peer| ours.is_some_and(|ours| ours.ratio_to(peer).is_some()));
        Self {
            run,
            workload,
            device,
            mixed_clocks: column.mixed_clocks,
            ours,
            peers,
            card,
        }
    }

    pub fn has_ours(&self) -> bool {
        self.ours.is_some()
    }

    pub fn peer_count(&self) -> usize {
        self.peers.len()
    }

    /// One figure, or nothing where it does not exist.
    pub fn text(&self, subject: Subject<'_>, figure: Figure) -> String {
        let text = self.row(subject).and_then(|row| self.figure(row, figure));
        text.unwrap_or_default()
    }

    /// Our share of the ceiling.
    pub fn share(&self) -> Option<f64> {
        self.ours?.share_of(&self.device.ceilings)
    }

    /// Our speed over the subject's.
    pub fn ratio(&self, subject: Subject<'_>) -> Option<f64> {
        self.ours?.ratio_to(self.row(subject)?)
    }

    /// Our speed over that of this variant on the same card.
    pub fn ratio_on_card(&self, variant: &str) -> Option<f64> {
        self.ours?
            .ratio_to(self.card.filter(|row| row.variant == variant)?)
    }

    fn row(&self, subject: Subject<'_>) -> Option<&'a Row> {
        match subject {
            Subject::Ours => self.ours,
            Subject::Other(variant) => self.run.row(self.workload, &self.device.id, variant),
            Subject::Peer(index) => self.peers.get(index).copied(),
            Subject::Card => self.card,
        }
    }

    fn figure(&self, row: &Row, figure: Figure) -> Option<String> {
        Some(match figure {
            Figure::Time => match &row.outcome {
                Outcome::Ok(times) => {
                    let odd = times.clock == Clock::Host && self.mixed_clocks;
                    let mark = if odd { "*" } else { "" };
                    format!("{mark}{}", number::seconds(times.median_s))
                }
                Outcome::Skipped(_) => row.outcome.status().to_owned(),
                failed => failed.status().to_uppercase(),
            },
            Figure::Noise => format!("±{}", number::percent(row.measurement()?.noise()?)),
            Figure::Rate => number::giga(row.rate()?),
            Figure::RateAndUnit => {
                let unit = number::unit(row.work.bound);
                format!("{} {unit}", number::giga(row.rate()?))
            }
            Figure::Share => {
                let share = row.share_of(&self.device.ceilings)?;
                let flag = if share > 1.0 { "!" } else { "" };
                format!("{flag}{}", number::percent(share))
            }
            Figure::Ratio => number::ratio(self.ours?.ratio_to(row)?),
            Figure::Name => variant_name(self.run, row).to_owned(),
            Figure::Blank => return None,
        })
    }
}

/// The device on which a peer ran on the same card, if that is another than `device`.
pub fn card_peer_device<'a>(run: &'a Run, device: &Device) -> Option<&'a Device> {
    let card = run.same_card(device, CARD_BACKEND)?;
    let ran =
        |row: &Row| row.device == card.id && CARD_PEERS.iter().any(|peer| peer.0 == row.variant);
    (device.backend != CARD_BACKEND && run.results.iter().any(ran)).then_some(card)
}

/// A peer's own name, or else the variant.
pub fn variant_name<'a>(run: &'a Run, row: &'a Row) -> &'a str {
    let device = run.device(&row.device);
    let mut peers = device.into_iter().flat_map(|device| &device.peers);
    let peer = peers.find(|peer| peer.variant == row.variant);
    peer.map_or(&row.variant, |peer| &peer.name)
}

pub const MIXED: &str = "mixed";

/// The clock of a device's rows.
pub fn clocks(run: &Run, device: &Device) -> &'static str {
    let used = |clock| {
        let rows = run.results.iter().filter(|row| row.device == device.id);
        rows.filter_map(Row::measurement).any(|m| m.clock == clock)
    };
    match (used(Clock::Device), used(Clock::Host)) {
        (true, true) => MIXED,
        (true, false) => "device",
        (false, true) => "host",
        (false, false) => "",
    }
}
