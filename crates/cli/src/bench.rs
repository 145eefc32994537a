//! `crosskern bench`

use crosskern_report::{Cache, table};
use crosskern_suite::{Bench, Failure, Finished, Launcher, Survey, Work};

use crate::arguments;
use crate::output::{self, Progress};

pub fn run(launcher: &Launcher, arguments: arguments::Bench) -> Result<(), Failure> {
    let mut work = Work::new(
        arguments.suite.as_deref(),
        &arguments.only,
        &arguments.workloads,
    )?;
    if let Some(cap) = arguments.time_cap {
        work.set_time_cap(cap);
    }
    for notice in &work.notices {
        output::remark(&format!("note: {notice}"));
    }
    let survey = Survey::select(launcher, &arguments.devices.selectors)?;
    for absence in survey.absences() {
        output::remark(&format!("note: {absence}"));
    }
    let bench = Bench {
        work,
        peers: arguments.peers,
        kernels: arguments.kernels,
        cache: match arguments.hot {
            true => Cache::Hot,
            false => Cache::Cold,
        },
        rounds: arguments.rounds,
        timeout: arguments.timeout,
        out: arguments.out,
        trace: arguments.trace,
        revision: option_env!("CROSSKERN_REVISION").map(String::from),
    };
    let mut progress = Progress::new();
    let Finished {
        run,
        path,
        trace_summary,
        failures,
    } = bench.run(launcher, &survey, &mut |event| progress.show(event))?;
    drop(progress);

    output::result(&table(&run, output::width()))?;
    if let Some(summary) = trace_summary {
        output::result(&format!("\n{summary}"))?;
    }
    output::result(&format!("\nRun file: {}", path.display()))?;
    let count = |status| {
        let rows = run.results.iter();
        rows.filter(|row| row.outcome.status() == status).count()
    };
    let (wrong, failed) = (count("wrong"), count("error") + count("timeout"));
    match failures.into_iter().next() {
        // A wrong result matters more than a device that did not open.
        Some(failure) if wrong == 0 => Err(failure),
        _ if run.has_failures() => Err(Failure::Failed(format!(
            "{wrong} wrong and {failed} failed of {} rows",
            run.results.len()
        ))),
        _ => Ok(()),
    }
}
