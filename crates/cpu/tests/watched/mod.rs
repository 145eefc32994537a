//! Runs the built-in kernels in child processes that a sanitizer watches.

#[path = "../kernels/case.rs"]
pub mod case;
#[path = "../../../core/tests/contract/require.rs"]
mod require;
mod tight;
mod work;

use std::path::Path;
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::{env, fs};

use libtest_mimic::{Arguments, Failed, Trial};

pub use work::{Problems, Rig};

/// Operands fill their buffers, so that the sanitizer's own red zones lie right beside them.
const GUARD: usize = 0;
/// Names the part that a child runs. With any other value, the child ends at once.
pub const PART: &str = "CROSSKERN_TEST_WATCHED";
/// As much of a log as a failure shows.
const SHOWN_LINES: usize = 80;

/// The work of one child.
pub struct Part {
    name: &'static str,
    run: fn(),
    /// What the sanitizer must say. With `None`, it must say nothing at all.
    report: Option<&'static str>,
    is_slow: bool,
}

impl Part {
    pub const fn clean(name: &'static str, run: fn()) -> Self {
        Self {
            name,
            run,
            report: None,
            is_slow: false,
        }
    }

    /// A kernel with a planted fault, which shows that the sanitizer is looking.
    pub const fn faulty(name: &'static str, run: fn(), report: &'static str) -> Self {
        let report = Some(report);
        Self {
            report,
            ..Self::clean(name, run)
        }
    }

    /// Leaves the part to `cargo xtask test --full`.
    pub const fn slow(self) -> Self {
        let is_slow = true;
        Self { is_slow, ..self }
    }

    fn judge(&self, watch: &impl Fn(&Path, &Path) -> Command) -> Result<(), Failed> {
        let folder = tempfile::tempdir()?;
        let log = folder.path().join("log");
        let mut child = watch(&env::current_exe()?, &log);
        let output = child.env(PART, self.name).output()?;
        // A child that was not watched leaves no log.
        let log =
            fs::read_to_string(log).map_err(|error| format!("no log: {error}; {output:?}"))?;
        let is_expected = self.report.map_or(log.is_empty(), |it| log.contains(it));
        if is_expected && output.status.success() {
            return Ok(());
        }
        let shown: Vec<_> = log.lines().take(SHOWN_LINES).collect();
        let (wanted, errors) = (self.report.unwrap_or("nothing"), output.stderr);
        Err(Failed::from(format!(
            "the child ended with {}\n{}\nthe sanitizer should report {wanted}, and wrote:\n{}",
            output.status,
            String::from_utf8_lossy(&errors),
            shown.join("\n")
        )))
    }
}

/// Makes each part a test. `find` gives the command that runs a program under `tool` with a log file,
/// or the reason why there is none.
pub fn main<W>(tool: &str, find: fn() -> Result<W, String>, parts: &'static [Part]) -> ExitCode
where
    W: Fn(&Path, &Path) -> Command + Send + Sync + 'static,
{
    if let Ok(name) = env::var(PART) {
        let named = parts.iter().filter(|part| part.name == name);
        named.for_each(|part| (part.run)());
        return ExitCode::SUCCESS;
    }
    let is_wanted = |part: &&Part| !part.is_slow || require::is_full();
    let trials = match find().map(Arc::new) {
        Err(why) => vec![require::absent(tool, why)],
        Ok(watch) => Vec::from_iter(parts.iter().filter(is_wanted).map(|part| {
            let watch = Arc::clone(&watch);
            Trial::test(format!("{tool}::{}", part.name), move || {
                part.judge(&*watch)
            })
        })),
    };
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
