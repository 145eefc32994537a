//! `crosskern tune`

use std::time::Duration;

use clap::Args;
use crosskern_suite::{Event, Failure, Launcher, TuneRow, Tuner};

use crate::flags::time;
use crate::output::{self, Progress};
use crate::workloads::Workloads;

#[derive(Args)]
#[command(mut_arg("suite", |it| it.help(
    "default (used when no workload is named), matmul (ten shapes), fused, drawn, tccg, a TOML \
     suite file, or a list of contractions with the tab-separated columns spec and sizes"
)))]
pub struct Tune {
    #[command(flatten)]
    work: Workloads,
    /// Start no more candidates after this time, for each workload on each device
    #[arg(long, value_name = "TIME", value_parser = time, default_value = "30s")]
    budget: Duration,
    /// Remove all winners and compiled kernels from the cache ($CROSSKERN_CACHE, or the user's
    /// cache folder), and tune nothing
    #[arg(long, conflicts_with_all = ["workloads", "suite", "only", "types", "selectors", "budget"])]
    clear: bool,
}

pub fn run(launcher: &Launcher, arguments: &Tune) -> Result<(), Failure> {
    let tuner = Tuner::new()?;
    let root = tuner.root.display();
    if arguments.clear {
        let [winners, kernels] = tuner.clear()?;
        let removed = format!("Removed from {root}: winners {winners}, compiled kernels {kernels}");
        output::result(&removed);
        return Ok(());
    }
    let work = arguments.work.read()?;
    tuner.check()?;
    let survey = arguments.work.survey(launcher, &work)?;

    let mut progress = Progress::new();
    let rows = tuner.run(launcher, &survey, &work, arguments.budget, &mut |event| {
        if let Event::Tuned(row) = event {
            progress.above(|| output::result(&lines(row)));
        }
        progress.show(event);
    });
    drop(progress);
    let outcomes = rows.into_iter().map(|row| row.outcome);
    let outcomes = outcomes.collect::<Result<Vec<_>, _>>()?;
    if outcomes.iter().all(Option::is_none) {
        let idle = "nothing was tuned: name a workload that the devices can compute";
        return Err(Failure::Usage(idle.into()));
    }
    if let Some(error) = outcomes.into_iter().find_map(|tuned| tuned?.cache_error) {
        return Err(tuner.unwritable(&error));
    }
    output::result(&format!("Cache: {root}"));
    Ok(())
}

fn lines(row: &TuneRow) -> String {
    let title = format!("{} {}", row.device, row.workload);
    let tuned = match &row.outcome {
        Ok(Some(tuned)) => tuned,
        Ok(None) => return format!("{title}: skipped, the device lacks this type or mode\n"),
        Err(failure) => return format!("{title}: FAILED: {failure}\n"),
    };
    let (tried, (default, default_time)) = (tuned.tried, &tuned.default);
    let extent = match tuned.is_complete {
        true if tried == 0 => "nothing to tune, since it has only one plan".into(),
        true => format!("tried all {tried} candidates"),
        false => format!("the budget ended after {tried} of the candidates"),
    };
    let winner = match &tuned.winner {
        Some((winner, time)) => {
            let gain = default_time.div_duration_f64(*time);
            format!("{time:>9.2?}  {winner} ({gain:.2} times as fast)")
        }
        None => "the default stays".into(),
    };
    format!("{title}: {extent}\n  default  {default_time:>9.2?}  {default}\n  winner   {winner}\n")
}
