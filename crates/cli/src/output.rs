//! Results go to the standard output, progress and notices to the standard error.

use std::collections::HashSet;
use std::io::{self, ErrorKind, Write};
use std::sync::OnceLock;

use crosskern_report::{Outcome, Row};
use crosskern_suite::{Event, Failure};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

/// The width of output that goes to a file or a pipe.
const PLAIN_WIDTH: usize = 120;

/// The first error of the standard output.
static UNPRINTED: OnceLock<io::Error> = OnceLock::new();

/// Prints a result. If that fails the command goes on, since it may have files yet to write, and
/// [`status`] tells at the end.
pub fn result(text: &str) {
    printed(writeln!(io::stdout(), "{}", inert(text.trim_end())));
}

/// Takes note of a write to the standard output. A reader that has gone, as `head` does, is no error.
pub fn printed(outcome: io::Result<()>) {
    if let Err(error) = outcome.and_then(|()| io::stdout().flush())
        && error.kind() != ErrorKind::BrokenPipe
    {
        UNPRINTED.set(error).ok();
    }
}

/// An error if a result was lost.
pub fn status() -> Result<(), Failure> {
    let lost = |error| Failure::Usage(format!("cannot write to the standard output: {error}"));
    UNPRINTED.get().map(lost).map_or(Ok(()), Err)
}

/// Prints a line for the user. If that fails there is nowhere left to say so.
pub fn remark(text: &str) {
    writeln!(io::stderr(), "{}", inert(text)).ok();
}

/// The first failure among `outcomes`, which decides the exit status. The others are printed.
pub fn gravest(outcomes: impl IntoIterator<Item = Result<(), Failure>>) -> Result<(), Failure> {
    let mut failures = outcomes.into_iter().filter_map(Result::err);
    let gravest = failures.next();
    failures.for_each(|failure| remark(&format!("error: {failure}")));
    gravest.map_or(Ok(()), Err)
}

/// The last words of a command that `signal` ends.
pub fn farewell(signal: &str) {
    let terminal = console::Term::stderr();
    if !ProgressDrawTarget::stderr().is_hidden() {
        terminal.clear_line().ok();
    }
    remark(&format!("error: interrupted by {signal}"));
}

/// Messages quote files, compilers and drivers, none of which may steer a terminal.
fn inert(text: &str) -> String {
    let steers = |c: char| c < ' ' && !matches!(c, '\n' | '\r' | '\t');
    text.replace(steers, "\u{fffd}")
}

/// The columns that results may take.
pub fn width() -> usize {
    let terminal = console::Term::stdout().size_checked();
    let set = std::env::var("COLUMNS").ok().and_then(|n| n.parse().ok());
    let width = set.or(terminal.map(|(_, columns)| columns.into()));
    width.unwrap_or(PLAIN_WIDTH)
}

/// A line for each finished row, and on a terminal a bar beneath them.
///
/// The bar has no timer of its own, which would take processor time from a measurement.
pub struct Progress {
    bar: ProgressBar,
    /// A driver repeats its remarks in every process, and once is enough.
    noted: HashSet<String>,
}

impl Progress {
    pub fn new() -> Self {
        let template = ProgressStyle::with_template("[{bar:20}] {pos}/{len} {wide_msg}");
        let style = template.unwrap_or_else(|_| ProgressStyle::default_bar());
        Self {
            bar: ProgressBar::new(0).with_style(style.progress_chars("=> ")),
            noted: HashSet::new(),
        }
    }

    pub fn show(&mut self, event: Event<'_>) {
        let bar = &self.bar;
        match event {
            Event::Planned(steps) => bar.set_length(steps as u64),
            Event::Step => bar.inc(1),
            Event::Activity(text) => {
                bar.set_message(text.to_owned());
                bar.force_draw();
            }
            Event::Notice(text) => {
                if self.noted.insert(text.to_owned()) {
                    self.above(|| remark(&format!("note: {text}")));
                }
            }
            Event::Row(row) | Event::OldRow(row) => {
                let side = if matches!(event, Event::OldRow(_)) {
                    "old "
                } else {
                    ""
                };
                let (step, steps) = (bar.position() + 1, bar.length().unwrap_or(0));
                self.above(|| remark(&format!("[{step}/{steps}] {side}{}", summary(row))));
            }
            Event::Case { .. } | Event::Tuned(_) => {}
        }
    }

    /// Lets `print` write without tearing the bar.
    pub fn above<T>(&self, print: impl FnOnce() -> T) -> T {
        self.bar.suspend(print)
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

fn summary(row: &Row) -> String {
    let detail = match &row.outcome {
        Outcome::Ok(measurement) => &measurement.configuration,
        other => other.reason().unwrap_or_default(),
    };
    let detail = detail.lines().next().unwrap_or_default();
    let (device, variant) = (&row.device, &row.variant);
    // The table shows only the id, so this is where the user sees what a list's row was read as.
    let workload = match &row.tags.id {
        Some(id) => format!("{id} ({})", row.workload),
        None => row.workload.clone(),
    };
    let speed = crosskern_report::speed(row);
    format!("{device} {workload} {variant}: {speed} ({detail})")
}
