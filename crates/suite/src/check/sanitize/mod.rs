//! Runs a kernel under Oclgrind or compute-sanitizer, which see races and bad accesses that happen
//! to leave the result right.

mod log;
mod tool;

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;
use std::{fmt, panic, thread};

use crosskern_check::{Correctness, Description, Sizes, Tuning, printable};
use serde::{Deserialize, Serialize};

use super::{Ending, Trial};
use crate::Event;
use crate::event::Observer;
use crate::interrupt::Hold;
use crate::process::{Death, Heard};
use crate::protocol::{Request, Setback, WatchTask, Watched};
use log::{Defect, Reading};
use tool::Tool;

/// A log repeats its defects, so what lies beyond this many bytes is not read.
const LONGEST_LOG: u64 = 64 << 20;
/// The time for one launch in a search that nobody asked for. The sizes are chosen to need about a
/// tenth of it.
const BRIEF_PATIENCE: Duration = Duration::from_secs(20);

/// How far races and bad accesses are looked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Sanitize {
    /// Not at all.
    Off,
    /// At small sizes, within about the time that a check takes anyway.
    #[default]
    Brief,
    /// Also at the failing size or the one asked for, and with the check's own time-out.
    Thorough,
}

/// What the sanitizers said.
#[derive(Debug, Default, Serialize)]
pub struct Sanitized {
    /// Why none ran.
    unavailable: Option<&'static str>,
    passes: Vec<Pass>,
}

/// One tool's launches.
#[derive(Debug, Default, Serialize)]
struct Pass {
    tool: &'static str,
    sizes: Vec<String>,
    defects: Vec<Defect>,
    /// Why it did not get to the end, or did not see everything.
    unfinished: Option<String>,
    #[serde(skip)]
    finds_races: bool,
}

/// Watches the kernel that a check ended with. That check is over, so nothing is being timed.
pub fn run(
    trial: &Trial<'_>,
    description: &Description,
    ending: &Ending,
    effort: Sanitize,
    observer: &mut Observer<'_>,
) -> Sanitized {
    let has_hung = matches!(ending, Ending::Died(casualty) if casualty.has_hung);
    let tools = match (effort, ending) {
        (Sanitize::Off, _) => Err("--no-sanitize was given"),
        (_, Ending::Refused(_)) => Err("the kernel did not run"),
        (Sanitize::Brief, _) if has_hung => Err("the kernel did not end; --sanitize tries anyway"),
        _ => Tool::find(&trial.device.record.backend),
    };
    let tools = match tools {
        Ok(tools) => tools,
        Err(why) => {
            let (unavailable, passes) = (Some(why), Vec::new());
            return Sanitized {
                unavailable,
                passes,
            };
        }
    };
    observer(Event::Activity(&format!(
        "{} looking for races",
        trial.device.record.id
    )));
    let (tuning, suspect) = lead(ending);
    let search = &Search {
        trial,
        description,
        tuning,
        largest: match ending {
            Ending::Judged(it) => it.size_ranges().iter().map(|it| (it.0, it.1[1])).collect(),
            _ => Sizes::default(),
        },
        suspect: suspect.filter(|_| effort == Sanitize::Thorough),
        effort,
    };
    let passes = thread::scope(|scope| {
        let threads = Vec::from_iter(
            tools
                .iter()
                .map(|tool| scope.spawn(move || search.pass(tool))),
        );
        // An interrupted thread unwinds, and so must this one.
        let ended = threads.into_iter().map(thread::ScopedJoinHandle::join);
        ended
            .map(|it| it.unwrap_or_else(|payload| panic::resume_unwind(payload)))
            .collect()
    });
    Sanitized {
        unavailable: None,
        passes,
    }
}

/// The candidate that the check ended with, and the sizes that are most worth watching.
fn lead(ending: &Ending) -> (Tuning, Option<Sizes>) {
    match ending {
        Ending::Judged(findings) => {
            let sizes = match &findings.verdict {
                Correctness::Wrong(fault) => &fault.sizes,
                _ => &findings.sizes,
            };
            (findings.tuning.clone(), Some(sizes.clone()))
        }
        Ending::Died(casualty) => {
            let during = casualty.during.clone();
            let (candidate, sizes) = during.map(|it| (it.candidate, it.sizes)).unzip();
            (candidate.flatten().unwrap_or_default(), sizes)
        }
        Ending::Refused(_) => Default::default(),
    }
}

struct Search<'a> {
    trial: &'a Trial<'a>,
    description: &'a Description,
    tuning: Tuning,
    largest: Sizes,
    suspect: Option<Sizes>,
    effort: Sanitize,
}

impl Search<'_> {
    fn pass(&self, tool: &Tool) -> Pass {
        let mut pass = Pass {
            tool: tool.name(),
            finds_races: tool.finds_races(),
            ..Pass::default()
        };
        let too_large = |sizes| format!("the least launch, at {sizes}, is too large for it");
        let cure = match self.effort {
            Sanitize::Thorough => "try a smaller --size or smaller arrays",
            _ => "--sanitize allows more",
        };
        pass.unfinished = match self.watch(tool, &mut pass) {
            Ok(Watched::Done) => None,
            Ok(Watched::TooLarge(sizes)) => {
                let sampled = tool.sampling().map(|tool| self.watch(&tool, &mut pass));
                let part = match sampled {
                    Some(Ok(Watched::Done)) => ", so it watched only the first and the last group",
                    _ => "",
                };
                Some(format!("{}{part}; {cure}", too_large(sizes)))
            }
            Err(why) => Some(why),
        };
        pass
    }

    fn watch(&self, tool: &Tool, pass: &mut Pass) -> Result<Watched, String> {
        let _hold = Hold::new();
        let folder =
            tempfile::tempdir().map_err(|error| format!("no folder for its log: {error}"))?;
        let (log, trial) = (folder.path().join("log"), self.trial);
        let launcher = tool.around(trial.launcher, &log).grouped();
        let opened = launcher.open(tool.device(&trial.device.record.id), &mut |_| {});
        let mut child = opened.map_err(|failure| failure.to_string())?;
        let request = Request::Watch(Box::new(WatchTask {
            description: self.description.clone(),
            tuning: self.tuning.clone(),
            suspect: self.suspect.clone(),
            largest: self.largest.clone(),
            reach: tool.reach(self.effort),
        }));
        let is_brief = self.effort == Sanitize::Brief;
        let (patience, cure) = match is_brief && BRIEF_PATIENCE < trial.timeout {
            true => (BRIEF_PATIENCE, "--sanitize"),
            false => (trial.timeout, "--timeout"),
        };
        let mut has_enough = false;
        let reply = child.ask_while(&request, patience, &mut |heard| {
            if let Heard::Progress(doing) = heard {
                // A tool is slowest where it has most to report.
                let has_defects = |it: Reading| !it.defects.is_empty();
                has_enough = is_brief
                    && !pass.sizes.is_empty()
                    && self.read(tool, &log).is_ok_and(has_defects);
                pass.sizes
                    .extend((!has_enough).then(|| doing.stage.clone()));
            }
            !has_enough
        });
        // The log is whole only once the tool has ended.
        drop(child);
        let Reading { defects, doubt } = self.read(tool, &log)?;
        pass.defects = defects;
        match (reply, doubt) {
            _ if has_enough => Ok(Watched::Done),
            (_, Some(doubt)) => Err(doubt),
            (Ok(reply), _) => Result::map_err(reply, |it: Setback| gist(&it.into_reason())),
            (Err(death @ Death::Hung(_)), _) => Err(format!("{death}; {cure} allows more")),
            (Err(death), _) => Err(death.to_string()),
        }
    }

    fn read(&self, tool: &Tool, log: &Path) -> Result<Reading, String> {
        let mut bytes = Vec::new();
        let read = File::open(log).and_then(|log| log.take(LONGEST_LOG).read_to_end(&mut bytes));
        read.map_err(|error| format!("it left no log: {error}"))?;
        Ok(tool.read(&String::from_utf8_lossy(&bytes), self.description))
    }
}

/// A reason in one line: its first, with the first error of a compiler's log.
fn gist(reason: &str) -> String {
    let mut lines = reason.lines();
    let first = lines.next().into_iter();
    Vec::from_iter(first.chain(lines.find(|line| line.contains("error")))).join(" ")
}

impl Sanitized {
    /// Why the kernel is wrong, if a tool found a defect.
    pub fn accusation(&self) -> Option<String> {
        let defects = self.passes.iter().flat_map(|pass| &pass.defects);
        let defects: Vec<_> = defects.map(Defect::to_string).collect();
        (!defects.is_empty()).then(|| printable(&defects.join("; ")))
    }

    /// Why a race may have gone unseen. There is no such doubt once the tool has found a defect.
    pub fn races_not_checked(&self) -> Option<String> {
        let Some(pass) = self.passes.iter().find(|pass| pass.finds_races) else {
            return self.unavailable.map(String::from);
        };
        let why = pass
            .unfinished
            .as_ref()
            .filter(|_| pass.defects.is_empty())?;
        Some(printable(&format!("{}: {why}", pass.tool)))
    }
}

/// What each tool found. Why races were not looked for is part of the verdict, and not said here.
impl fmt::Display for Sanitized {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = Vec::new();
        for pass in &self.passes {
            let sizes = pass.sizes.join(" and ");
            let at = if sizes.is_empty() { "" } else { " at " };
            let verdict = match (&pass.defects[..], &pass.unfinished) {
                ([], None) => "found nothing".into(),
                ([], Some(_)) if pass.finds_races => continue,
                ([], Some(why)) => format!("did not finish, so it proves nothing: {why}"),
                _ => "found:".into(),
            };
            lines.push(format!("{}{at}{sizes} {verdict}", pass.tool));
            lines.extend(pass.defects.iter().map(|defect| format!("  {defect}")));
        }
        f.write_str(&printable(&lines.join("\n")))
    }
}
