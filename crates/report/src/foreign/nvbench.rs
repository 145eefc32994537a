//! nvbench's `--json`, in version 1 of its format. Each state gives a row for its single cold launches, and one of the
//! variant `batch` for its launches in a row. The file has their statistics, in seconds, and no samples.

use serde::Deserialize;
use serde_json::Value;

use super::{parse, row, run, timed};
use crate::{Cache, Clock, Device, OWN, Outcome, Row, Run, SkipCause, Work};

/// The kinds of measurement: how their tags start, whose clock counts, and their rows' variant and caches.
const KINDS: [(&str, Clock, &str, Cache); 3] = [
    ("nv/cold", Clock::Device, OWN, Cache::Cold),
    ("nv/cpu_only", Clock::Host, OWN, Cache::Hot),
    ("nv/batch", Clock::Device, "batch", Cache::Hot),
];
/// A state that throws is skipped with a reason that starts so.
const THROWN: &str = "Unexpected error:";

#[derive(Deserialize)]
struct Header {
    #[serde(default)]
    meta: Value,
}

#[derive(Deserialize)]
struct File {
    devices: Option<Vec<Card>>,
    benchmarks: Option<Vec<Benchmark>>,
}

#[derive(Deserialize)]
struct Card {
    id: i64,
    name: String,
    number_of_sms: Option<u32>,
    global_memory_size: Option<u64>,
}

#[derive(Deserialize)]
struct Benchmark {
    name: String,
    states: Option<Vec<State>>,
}

#[derive(Deserialize)]
struct State {
    /// The device and the values of the axes, as in `Device=0 Size=2^20`.
    name: String,
    device: Option<i64>,
    summaries: Option<Vec<Summary>>,
    is_skipped: bool,
    skip_reason: Option<String>,
}

#[derive(Deserialize)]
struct Summary {
    tag: String,
    data: Option<Vec<Datum>>,
}

#[derive(Deserialize)]
struct Datum {
    name: String,
    /// A number too is written as a string.
    value: String,
}

impl State {
    fn figure(&self, tag: &str) -> Option<f64> {
        let summary = self.summaries.iter().flatten().find(|it| it.tag == tag)?;
        let datum = summary
            .data
            .iter()
            .flatten()
            .find(|it| it.name == "value")?;
        datum.value.parse().ok()
    }

    /// Its rows, on the host.
    fn rows(&self, benchmark: &str) -> Vec<Row> {
        let own = self
            .device
            .and_then(|id| self.name.strip_prefix(&format!("Device={id}")));
        let name = match own.unwrap_or(&self.name).trim() {
            "" => benchmark.to_owned(),
            axes => format!("{benchmark}/{axes}"),
        };
        let row = |outcome, work| row(&name, Some(benchmark), outcome, work);
        let measured = |(kind, clock, variant, cache): (&str, _, &str, _)| {
            let time = format!(
                "{kind}/time/{}",
                if clock == Clock::Host { "cpu" } else { "gpu" }
            );
            let mean = self.figure(&format!("{time}/mean"))?;
            let mut outcome = timed(vec![self.figure(&format!("{time}/median")).unwrap_or(mean)]);
            if let Outcome::Ok(times) = &mut outcome {
                (times.clock, times.cache) = (clock, cache);
            }
            // Its rates are over the mean time.
            let count = |rate| self.figure(&format!("{kind}/bw/{rate}")).unwrap_or(0.0) * mean;
            let work = Work::counted([0.0, count("global/bytes_per_second"), count("item_rate")]);
            Some(Row {
                variant: variant.into(),
                ..row(outcome, work)
            })
        };
        let rows = Vec::from_iter(KINDS.into_iter().filter_map(measured));
        let reason = self.skip_reason.clone().unwrap_or_default();
        let outcome = match self.is_skipped {
            true if reason.starts_with(THROWN) => Outcome::Error { reason },
            true => Outcome::skipped(SkipCause::Other, reason),
            false if rows.is_empty() => timed(Vec::new()),
            false => return rows,
        };
        vec![row(outcome, Work::default())]
    }
}

fn device(card: &Card) -> Device {
    Device {
        id: format!("cuda:{}", card.id),
        backend: "cuda".into(),
        identity: card.name.clone(),
        name: card.name.clone(),
        kind: "discrete-gpu".into(),
        compute_units: card.number_of_sms,
        memory_bytes: card.global_memory_size.unwrap_or(0),
        ..Device::default()
    }
}

pub fn read(text: &str) -> Result<Run, String> {
    let version = &parse::<Header>(text)?.meta["version"];
    if version["json"]["major"] != 1 {
        return Err(
            "it is not in version 1 of the format, which nvbench has written since 2022".into(),
        );
    }
    let file: File = parse(text)?;
    let (cards, mut rows) = (file.devices.unwrap_or_default(), Vec::new());
    for benchmark in file.benchmarks.iter().flatten() {
        for state in benchmark.states.iter().flatten() {
            let card = cards.iter().find(|it| Some(it.id) == state.device);
            rows.extend(
                state
                    .rows(&benchmark.name)
                    .into_iter()
                    .map(|row| match card {
                        Some(card) => Row {
                            device: device(card).id,
                            ..row
                        },
                        None => row,
                    }),
            );
        }
    }
    let mut run = run("nvbench", version["nvbench"]["string"].as_str(), None, rows);
    let mut devices = Vec::from_iter(cards.iter().map(device));
    devices.retain(|device| run.results.iter().any(|row| row.device == device.id));
    run.devices.extend(devices);
    run.method.cache = Cache::Cold;
    Ok(run)
}
