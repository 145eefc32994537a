//! `crosskern compare`, and the flags and ending that `bench` shares with it.

use std::path::{Path, PathBuf};

use clap::Args;
use crosskern_report::{ChangeKind, CompareOptions, Comparison, Run};
use crosskern_suite::Failure;
use serde_json::json;

use crate::flags::COMPARING;
use crate::output;

#[derive(Args)]
pub struct Compare {
    /// The run file to compare against
    #[arg(value_name = "OLD.json")]
    old: PathBuf,
    /// The run file to judge; leave it out to compare two devices of OLD
    #[arg(value_name = "NEW.json", required_unless_present = "old_device")]
    new: Option<PathBuf>,
    /// Compare this device of OLD, whatever its identity: cuda, cuda:1, opencl:nvidia or gpu
    #[arg(long, value_name = "SEL", requires = "new_device")]
    old_device: Option<String>,
    /// The device of NEW to hold against --old-device
    #[arg(long, value_name = "SEL", requires = "old_device")]
    new_device: Option<String>,
    /// Print JSON, with every row
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    gate: Gate,
}

#[derive(Args)]
#[command(next_help_heading = COMPARING)]
pub struct Gate {
    /// The change in time that counts, in percent: 5 or 5% [default: the suite file's, or 5%]
    #[arg(long, value_name = "PERCENT", value_parser = threshold, allow_negative_numbers = true)]
    threshold: Option<f64>,
    /// The verdicts that exit with 1, with commas between: slower, now-wrong, missing,
    /// less-accurate, inconclusive, faster, new, same; or none [default: slower,now-wrong,missing]
    #[arg(long, value_name = "LIST", value_parser = verdicts)]
    fail_on: Vec<Verdicts>,
    /// Leave the rows of other libraries out of the comparison
    #[arg(long)]
    ignore_peers: bool,
}

#[derive(Clone)]
struct Verdicts(Vec<ChangeKind>);

impl Gate {
    pub fn options(&self) -> CompareOptions {
        let mut options = CompareOptions {
            threshold: self.threshold,
            ignore_peers: self.ignore_peers,
            ..CompareOptions::default()
        };
        if !self.fail_on.is_empty() {
            options.fail_on = self.fail_on.iter().flat_map(|it| it.0.clone()).collect();
        }
        options
    }
}

/// A bare number below 1 is refused, since other tools read it as a share.
fn threshold(text: &str) -> Result<f64, String> {
    let marked = text.trim().strip_suffix('%');
    let number = marked.unwrap_or(text).trim();
    match number.parse::<f64>() {
        Ok(percent) if marked.is_none() && 0.0 < percent && percent < 1.0 => Err(format!(
            "{number} could be a share or a percentage; write {}% or {number}%",
            (percent * 100.0) as f32
        )),
        Ok(percent) if percent.is_finite() && percent >= 0.0 => Ok(percent / 100.0),
        _ => Err("expected a percentage of 0 or more, such as 5 or 2.5%".into()),
    }
}

fn verdicts(list: &str) -> Result<Verdicts, String> {
    let spelling = |name: &str| name.trim().to_lowercase().replace([' ', '_'], "-");
    if spelling(list) == "none" {
        return Ok(Verdicts(Vec::new()));
    }
    let names = ChangeKind::ALL.map(|verdict| spelling(verdict.name()));
    let verdict = |word: &str| match names.iter().position(|name| *name == spelling(word)) {
        Some(at) => Ok(ChangeKind::ALL[at]),
        None if spelling(word) == "wrong" => Ok(ChangeKind::NowWrong),
        None => Err(format!(
            "`{word}` is no verdict; choose from {}, or give none alone",
            names.join(", ")
        )),
    };
    let parsed = list.split(',').map(verdict).collect::<Result<_, _>>();
    parsed.map(Verdicts)
}

pub fn run(arguments: Compare) -> Result<(), Failure> {
    let read = |path: &Path| Run::read(path).map_err(|error| Failure::Usage(error.to_string()));
    let old = read(&arguments.old)?;
    let new = arguments.new.as_deref().map(read).transpose()?;
    let options = CompareOptions {
        devices: arguments.old_device.zip(arguments.new_device),
        ..arguments.gate.options()
    };
    let comparison = Comparison::new(&old, new.as_ref().unwrap_or(&old), &options)
        .map_err(|error| Failure::Usage(error.to_string()))?;
    if !arguments.json {
        return conclude(&comparison);
    }
    let Comparison { changes, notes } = &comparison;
    let document = json!({ "fails": comparison.fails(), "changes": changes, "notes": notes });
    output::result(&format!("{document:#}"));
    status(&comparison)
}

/// Prints the verdicts, and fails if any of them does.
pub fn conclude(comparison: &Comparison) -> Result<(), Failure> {
    output::result(&comparison.table(output::width()));
    status(comparison)
}

fn status(comparison: &Comparison) -> Result<(), Failure> {
    let changes = &comparison.changes;
    match changes.iter().filter(|change| change.fails).count() {
        0 => Ok(()),
        failed => Err(Failure::Failed(format!(
            "the comparison fails on {failed} of {} rows",
            changes.len()
        ))),
    }
}
