//! The figures of one workload on one device.

use crate::number;
use crate::{Clock, Device, Outcome, Row, Run, TUNED};

/// The peers that every backend on an NVIDIA card is held against, with their names, and the backend
/// that runs them.
pub const CARD_PEERS: [(&str, &str); 4] = [
    ("peer:cublas", "cuBLAS"),
    ("peer:cutensor", "cuTENSOR"),
    ("peer:torch", "PyTorch"),
    ("peer:torch-compile", "torch.compile"),
];
const CARD_BACKEND: &str = "cuda";

/// Whose figures a line shows.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    Ours,
    /// A variant that is neither ours nor a peer, such as a forced kernel.
    Other(&'a str),
    /// The device's peers, fastest first.
    Peer(usize),
    /// The fastest peer on CUDA, where another backend reaches this card.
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
    /// Those on CUDA, fastest first.
    card_peers: Vec<&'a Row>,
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
        sort_by_time(&mut peers);
        let mut card_peers = card_peers(run, workload, column.card);
        card_peers.retain(|peer| ours.is_some_and(|ours| ours.ratio_to(peer).is_some()));
        Self {
            run,
            workload,
            device,
            mixed_clocks: column.mixed_clocks,
            ours,
            peers,
            card_peers,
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
            .ratio_to(self.card_peers.iter().find(|row| row.variant == variant)?)
    }

    fn row(&self, subject: Subject<'_>) -> Option<&'a Row> {
        match subject {
            Subject::Ours => self.ours,
            Subject::Other(variant) => self.run.row(self.workload, &self.device.id, variant),
            Subject::Peer(index) => self.peers.get(index).copied(),
            Subject::Card => self.card_peers.first().copied(),
        }
    }

    fn figure(&self, row: &Row, figure: Figure) -> Option<String> {
        Some(match figure {
            Figure::Time => match &row.outcome {
                Outcome::Ok(times) => {
                    let odd = times.clock == Clock::Host && self.mixed_clocks;
                    let mark = if odd { "*" } else { "" };
                    let doubt = if times.is_verified() { "" } else { "?" };
                    format!("{doubt}{mark}{}", number::seconds(times.median_s))
                }
                Outcome::Skipped(_) => row.outcome.status().to_owned(),
                failed => failed.status().to_uppercase(),
            },
            Figure::Noise => format!("±{}", number::percent(row.measurement()?.noise()?)),
            Figure::Rate => number::bare_rate(row.rate()?),
            Figure::RateAndUnit => row.printed_rate()?,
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

fn sort_by_time(rows: &mut [&Row]) {
    let time = |row: &Row| row.measurement().map_or(f64::INFINITY, |m| m.median_s);
    rows.sort_by(|a, b| time(a).total_cmp(&time(b)));
}

/// The rows of the [`CARD_PEERS`] on `card`, fastest first.
pub fn card_peers<'a>(run: &'a Run, workload: &str, card: Option<&Device>) -> Vec<&'a Row> {
    let row = |peer: &(&str, &str)| run.row(workload, &card?.id, peer.0);
    let mut rows = Vec::from_iter(CARD_PEERS.iter().filter_map(row));
    sort_by_time(&mut rows);
    rows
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
