//! `crosskern selftest`

use crosskern_suite::{
    CaseResult, Destination, Event, Failure, Launcher, Selftest, SelftestReport, Survey, Tally,
};

use crate::arguments;
use crate::output::{self, Progress};

pub fn run(launcher: &Launcher, arguments: &arguments::Selftest) -> Result<(), Failure> {
    let mut selftest = Selftest::new(arguments.filter.as_deref().unwrap_or_default())?;
    selftest.timeout = arguments.timeout.unwrap_or(selftest.timeout);
    selftest.jobs = arguments.jobs;
    if arguments.list {
        output::result(&selftest.names().join("\n"));
        return Ok(());
    }
    let selectors = &arguments.devices.selectors;
    let Some(path) = &arguments.out else {
        return test(launcher, &selftest, selectors, None);
    };
    let destination = Destination::new(path, "--out");
    destination.check()?;
    let mut report = SelftestReport::new(crate::REVISION, &Survey::everything(launcher));
    let outcome = test(
        launcher,
        &selftest,
        selectors,
        Some((&mut report, destination)),
    );
    // A mistake on the command line says nothing of the machine, and must not cost an earlier report.
    if !matches!(outcome, Err(Failure::Usage(_))) {
        report.finish(&outcome);
        report.write(destination)?;
        output::remark(&format!("wrote {}", path.display()));
    }
    outcome
}

fn test(
    launcher: &Launcher,
    selftest: &Selftest,
    selectors: &[String],
    mut report: Option<(&mut SelftestReport, Destination<'_>)>,
) -> Result<(), Failure> {
    let survey = Survey::select(launcher, selectors)?;

    let mut progress = Progress::new();
    let tallies = selftest.run(launcher, &survey, &mut |event| {
        if let Some((report, destination)) = &mut report
            && report.note(event)
        {
            // The last write reports a failure.
            let _ = report.write(*destination);
        }
        match case_line(event) {
            Some(line) => progress.above(|| output::result(&line)),
            None => progress.show(event),
        }
    });
    drop(progress);
    if let Some((report, _)) = report {
        report.note_tallies(&survey.selected, &tallies);
    }

    let mut summary = String::new();
    for (device, tally) in survey.selected.iter().zip(&tallies) {
        summary += &format!("\n{} ({}): ", device.record.id, device.record.name);
        summary += &match tally {
            Ok(tally) => tally_lines(tally),
            Err(failure) => format!("not tested: {failure}"),
        };
    }
    for absence in survey.absences() {
        summary += &format!("\nnot tested: {absence}");
    }
    output::result(&summary);

    let failed: usize = tallies.iter().flatten().map(|t| t.failed.len()).sum();
    if failed > 0 {
        return Err(Failure::Failed(format!("{failed} of the cases failed")));
    }
    let tallies = tallies.into_iter().collect::<Result<Vec<_>, _>>()?;
    if tallies.iter().all(|tally| tally.passed == 0) {
        let nothing = "every case was skipped, so nothing was tested";
        return Err(Failure::Failed(nothing.into()));
    }
    Ok(())
}

fn case_line(event: Event<'_>) -> Option<String> {
    let Event::Case {
        device,
        name,
        verdict,
        elapsed,
    } = event
    else {
        return None;
    };
    Some(match verdict {
        CaseResult::Passed => format!("ok      {device} {name} ({:.2} s)", elapsed.as_secs_f64()),
        CaseResult::Failed(reason) => format!("FAILED  {device} {name}: {reason}"),
        CaseResult::Skipped(reason) => format!("skipped {device} {name}: {reason}"),
    })
}

fn tally_lines(tally: &Tally) -> String {
    let (passed, failed, skipped) = (tally.passed, tally.failed.len(), tally.skipped);
    let names = tally.failed.iter().map(|name| format!("\n  FAILED {name}"));
    format!("{passed} passed, {failed} failed, {skipped} skipped") + &names.collect::<String>()
}
