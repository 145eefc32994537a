//! hyperfine's `--export-json`. A row has its command's name, and its times are in seconds.

use serde::Deserialize;

use super::{parse, row, run, timed};
use crate::{Outcome, Run, Work};

#[derive(Deserialize)]
struct File {
    results: Vec<Command>,
}

#[derive(Deserialize)]
struct Command {
    command: String,
    times: Vec<f64>,
    /// With `--ignore-failure`, runs that failed have times too. One that a signal ended may have no code.
    #[serde(default)]
    exit_codes: Vec<Option<i64>>,
}

pub fn read(text: &str) -> Result<Run, String> {
    let of_command = |it: Command| {
        let outcome = match it
            .exit_codes
            .iter()
            .filter(|&&code| code != Some(0))
            .count()
        {
            0 => timed(it.times),
            failed => Outcome::Error {
                reason: format!("{failed} of its {} runs failed", it.exit_codes.len()),
            },
        };
        row(&it.command, None, outcome, Work::default())
    };
    let rows = parse::<File>(text)?.results.into_iter().map(of_command);
    Ok(run("hyperfine", None, None, rows.collect()))
}
