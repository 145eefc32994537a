//! `crosskern bench`

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use clap::Parser;
use crosskern_report::{Cache, Comparison, Format, table};
use crosskern_suite::{
    Baseline, Bench, Destination, Failure, Finished, Launcher, OldTree, Purpose, Session,
};

use crate::arguments::{self, Command};
use crate::output::{self, Progress};
use crate::{REVISION, compare, report};

/// Names a folder for the report of each run.
const REPORTS: &str = "CROSSKERN_REPORTS";

/// `words` are those of the whole command.
pub fn run(
    launcher: &Launcher,
    arguments: arguments::Bench,
    words: &[OsString],
) -> Result<(), Failure> {
    let mut report = arguments.report.clone();
    let mut options = arguments.gate.options();
    let session = match &arguments.resume {
        Some(path) => {
            let session = Session::resume(launcher, path)?;
            if let Ok(Command::Bench(first)) = Command::try_parse_from(session.command()) {
                (options, report) = (first.gate.options(), report.or(first.report));
            }
            session
        }
        None => prepare(launcher, arguments, words)?,
    };
    let report = match report {
        Some(path) => Some((path, "--report")),
        None => default_report(session.path())?.map(|path| (path, REPORTS)),
    };
    let report = match &report {
        Some((path, setting)) => Some((path, setting, check_report(&session, path, setting)?)),
        None => None,
    };
    let mut progress = Progress::new();
    let finished = session.run(&options, &mut |event| progress.show(event))?;
    drop(progress);

    let run = &finished.run;
    output::result(&table(run, output::width()));
    if let Some(summary) = &finished.trace_summary {
        output::result(&format!("\n{summary}"));
    }
    let comparison = (finished.old.as_ref()).map(|old| Comparison::new(old, run, &options));
    let old = finished.old.as_ref();
    let old = old.filter(|_| matches!(comparison, Some(Ok(_))));
    let verdict = match comparison {
        Some(Ok(comparison)) => {
            output::result("");
            compare::conclude(&comparison)
        }
        // A run that is saved has a use without a comparison.
        Some(Err(error)) if finished.saved_path.is_some() => {
            output::remark(&format!("note: {error}"));
            Ok(())
        }
        Some(Err(error)) => Err(Failure::Usage(error.to_string())),
        None => Ok(()),
    };
    output::result("");
    for (name, path) in [
        ("Old run file", finished.old_path.as_ref()),
        ("Run file", Some(&finished.path)),
        ("Baseline", finished.saved_path.as_ref()),
    ] {
        if let Some(path) = path.filter(|_| finished.is_written) {
            output::result(&format!("{name}: {}", path.display()));
        }
    }
    let reported = report.map_or(Ok(()), |(path, setting, format)| {
        report::write(Destination::new(path, setting), format, run, old, &options)?;
        output::result(&format!("Report: {}", path.display()));
        Ok(())
    });
    output::gravest(failures(&finished).map(Err).chain([verdict, reported]))
}

fn prepare(
    launcher: &Launcher,
    arguments: arguments::Bench,
    words: &[OsString],
) -> Result<Session, Failure> {
    let work = arguments.work.read()?;
    if arguments.out.as_deref().and_then(Format::of).is_some() {
        output::remark("note: --out names the run file, which is JSON; --report writes a report");
    }
    let every_device =
        arguments.work.selectors(&work).is_empty() && variable("CROSSKERN_DEVICE").is_none();
    let name = (arguments.baseline.as_ref()).or(arguments.save_baseline.as_ref());
    let purpose = match (&arguments.save_baseline, arguments.replace_all) {
        (None, _) => Purpose::Compare,
        (Some(_), false) => Purpose::Update,
        (Some(_), true) => Purpose::ReplaceAll,
    };
    let new_tree = arguments.new_tree.as_deref().unwrap_or(Path::new("."));
    let old_tree = (arguments.old_tree.as_ref()).map(|old| OldTree::new(old, new_tree));
    let old_tree = old_tree.transpose()?;
    let baseline = name.map(|name| Baseline::named(name, purpose, every_device));
    let baseline = baseline.transpose()?;
    let survey = arguments.work.survey(launcher, &work)?;
    let words = words.iter().map(|word| word.to_string_lossy().into_owned());
    let bench = Bench {
        work,
        imitate_baseline: arguments.work.names_nothing() && arguments.baseline.is_some(),
        peers: arguments.peers,
        kernels: arguments.kernels,
        sanitize: match arguments.no_sanitize {
            true => crosskern_suite::Sanitize::Off,
            false => crosskern_suite::Sanitize::Brief,
        },
        cache: arguments.hot.then_some(Cache::Hot),
        time_cap: arguments.time_cap,
        rounds: arguments.rounds,
        timeout: arguments.timeout,
        out: arguments.out,
        trace: arguments.trace,
        revision: REVISION.map(String::from),
        against: arguments.against,
        against_revision: arguments.against_revision,
        old_tree,
        baseline,
        command: words.collect(),
    };
    bench.prepare(launcher, survey)
}

fn variable(name: &str) -> Option<PathBuf> {
    Some(env::var_os(name).filter(|value| !value.is_empty())?.into())
}

fn default_report(run_file: &Path) -> Result<Option<PathBuf>, Failure> {
    let Some((folder, name)) = variable(REPORTS).zip(run_file.file_name()) else {
        return Ok(None);
    };
    let path = folder.join(name).with_extension("html");
    fs::create_dir_all(&folder).map_err(|it| Destination::new(&path, REPORTS).failure(&it))?;
    Ok(Some(path))
}

/// The format of the report at `path`, if it can be written there.
fn check_report(session: &Session, path: &Path, setting: &'static str) -> Result<Format, Failure> {
    session.check_report(Destination::new(path, setting))?;
    report::format_of(path, setting)
}

/// What went wrong, each once and the gravest first.
fn failures(Finished { run, failures, .. }: &Finished) -> impl Iterator<Item = Failure> {
    let count = |status| {
        let rows = run.results.iter();
        rows.filter(|row| row.outcome.status() == status).count()
    };
    let (wrong, failed) = (count("wrong"), count("error") + count("timeout"));
    let mut seen = HashSet::new();
    let mut all = failures.clone();
    all.retain(|failure| seen.insert(failure.to_string()));
    if run.has_failures() {
        let rows = run.results.len();
        let tally = Failure::Failed(format!("{wrong} wrong and {failed} failed of {rows} rows"));
        // A wrong result matters more than a device that did not open.
        all.insert(if wrong > 0 { 0 } else { all.len() }, tally);
    }
    all.into_iter()
}
