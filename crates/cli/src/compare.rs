//! `crosskern compare`, and the flags and ending that `bench` shares with it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use crosskern_report::{ChangeKind, CompareOptions, Comparison, Format, Run};
use crosskern_suite::{Commands, Destination, Failure, Old, Paired};
use serde_json::json;

use crate::flags::{self, COMPARING};
use crate::output::{self, Progress};
use crate::report;

const RUNNING: &str = "Running commands";

#[derive(Args)]
pub struct Compare {
    /// The results to compare against: a run file; the JSON of Google Benchmark, pytest-benchmark, nvbench or hyperfine; or a
    /// folder of criterion's results or of rows
    #[arg(
        value_name = "OLD",
        required_unless_present = "run",
        conflicts_with = "run"
    )]
    old: Option<PathBuf>,
    /// The results to judge; leave them out to compare two devices of OLD
    #[arg(value_name = "NEW", required_unless_present_any = ["old_device", "run"])]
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
    /// Also write a report: .html, .md or .csv
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    #[command(flatten)]
    running: Running,
    #[command(flatten)]
    gate: Gate,
}

#[derive(Args)]
#[command(next_help_heading = RUNNING)]
struct Running {
    /// Run an old and a new shell command in turns, each in quotes, until the verdicts are settled; with --against, one command
    #[arg(long, value_name = "COMMAND", num_args = 1..=2)]
    run: Vec<String>,
    /// The old side runs the command in a temporary checkout of this git revision
    #[arg(long, value_name = "REVISION", requires = "run")]
    against: Option<String>,
    /// The file of JSON that the commands write [default: what they print, or leave in $CROSSKERN_RESULTS; else their own time]
    #[arg(long, value_name = "FILE", requires = "run")]
    results: Option<PathBuf>,
    /// Run exactly this many rounds
    #[arg(long, value_name = "N", requires = "run", conflicts_with = "time_cap", value_parser = clap::value_parser!(u32).range(1..=10_000))]
    rounds: Option<u32>,
    /// The time for the rounds after the first
    #[arg(long, value_name = "TIME", requires = "run", value_parser = flags::time, default_value = "5min")]
    time_cap: Duration,
    /// Stop a command, and fail, when one run of it takes longer
    #[arg(long, value_name = "TIME", requires = "run", value_parser = flags::time, default_value = "10min")]
    timeout: Duration,
    /// Write the new rows to this run file, and the old ones to RUN.old.json
    #[arg(long, short, value_name = "RUN.json", requires = "run")]
    out: Option<PathBuf>,
}

impl Running {
    fn commands(self) -> Result<Commands, Failure> {
        let refuse = |why: &str| Err(Failure::Usage(why.into()));
        let (old, new) = match (self.against, &self.run[..]) {
            _ if self.run.iter().any(|it| it.trim().is_empty()) => {
                return refuse("a command of --run is empty");
            }
            (Some(revision), [line]) => (Old::Revision(revision), line),
            (None, [old, new]) => (Old::Command(old.clone()), new),
            (Some(_), _) => return refuse("with --against, --run takes one command, in quotes"),
            (None, _) => {
                return refuse(
                    "--run takes an old and a new command, each in quotes, or one beside --against REVISION",
                );
            }
        };
        let Self {
            results,
            rounds,
            time_cap,
            timeout,
            out,
            ..
        } = self;
        Ok(Commands {
            old,
            new: new.clone(),
            results,
            rounds,
            time_cap,
            timeout,
            out,
        })
    }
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
    let options = CompareOptions {
        devices: arguments.old_device.zip(arguments.new_device),
        ..arguments.gate.options()
    };
    let (report, json) = (arguments.report.as_deref(), arguments.json);
    match &arguments.old {
        Some(old) => of_files(old, arguments.new.as_deref(), &options, report, json),
        None => of_commands(&arguments.running.commands()?, &options, report, json),
    }
}

fn of_files(
    old: &Path,
    new: Option<&Path>,
    options: &CompareOptions,
    report: Option<&Path>,
    json: bool,
) -> Result<(), Failure> {
    let report = report.map(|path| checked_report(path, [old].into_iter().chain(new)));
    let report = report.transpose()?;
    let read = |path: &Path| Run::read(path).map_err(|error| Failure::Usage(error.to_string()));
    let old = read(old)?;
    let new = new.map_or_else(|| Ok(old.clone()), read)?;
    let comparison =
        Comparison::new(&old, &new, options).map_err(|error| Failure::Usage(error.to_string()))?;
    let reported = report.map_or(Ok(()), |(file, format)| {
        report::write(file, format, &new, Some(&old), options)
    });
    print(&comparison, &[], json);
    output::gravest([status(&comparison), reported])
}

fn of_commands(
    commands: &Commands,
    options: &CompareOptions,
    report: Option<&Path>,
    json: bool,
) -> Result<(), Failure> {
    let report = report.map(|path| checked_report(path, commands.files()));
    let (report, mut progress) = (report.transpose()?, Progress::new());
    let Paired {
        old,
        new,
        mut failures,
    } = commands.run(options, &mut |event| progress.show(event))?;
    drop(progress);
    let comparison = Comparison::new(&old, &new, options);
    let reported = report.map_or(Ok(()), |(file, format)| {
        // Where the old command failed at once, its rows are all there is to show.
        let shown = if new.results.is_empty() { &old } else { &new };
        report::write(
            file,
            format,
            shown,
            comparison.is_ok().then_some(&old),
            options,
        )
    });
    let comparison = comparison.unwrap_or_else(|error| {
        if failures.is_empty() {
            failures.push(Failure::Failed(error.to_string()));
        }
        Comparison {
            changes: Vec::new(),
            notes: Vec::new(),
        }
    });
    print(&comparison, &failures, json);
    let failures = failures.into_iter().map(Err);
    output::gravest(failures.chain([status(&comparison), reported]))
}

/// The file of `--report`, if it can be written and is none of `others`.
fn checked_report(
    path: &Path,
    others: impl IntoIterator<Item = impl AsRef<Path>>,
) -> Result<(Destination<'_>, Format), Failure> {
    let file = Destination::new(path, "--report");
    file.spare("the file", others)?;
    file.check()?;
    Ok((file, report::format_of(path, "--report")?))
}

fn print(comparison: &Comparison, failures: &[Failure], json: bool) {
    if json {
        let Comparison { changes, notes } = comparison;
        let failed = failures.iter().map(ToString::to_string);
        let notes = Vec::from_iter(failed.chain(notes.iter().cloned()));
        let fails = comparison.fails() || !failures.is_empty();
        let all = json!({ "fails": fails, "changes": changes, "notes": notes });
        output::result(&format!("{all:#}"));
    } else if comparison.fails() || failures.is_empty() {
        // The table would otherwise say that a failed command has passed.
        output::result(&comparison.table(output::width()));
    }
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
