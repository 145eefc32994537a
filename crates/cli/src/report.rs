//! `crosskern report`.

use std::io::Write;
use std::path::{Path, PathBuf};

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use crosskern_report::{CompareOptions, Format, Run};
use crosskern_suite::{Baseline, Destination, Failure};

use crate::compare::Gate;
use crate::flags::COMPARING;
use crate::output;

#[derive(Args)]
#[command(mut_arg("fail_on", |flag| flag.help(
    "The verdicts that the report marks as failing, as for compare; the exit status stays 0"
)))]
pub struct Report {
    /// Run files, from one machine or many, in any order; or other tools' results, as for compare
    #[arg(value_name = "RUN.json", required = true)]
    runs: Vec<PathBuf>,
    /// The file to write [default: the standard output]
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
    /// The form of the report [default: by the extension of --out: .html, .md or .csv; without --out, markdown]
    #[arg(long, value_parser = formats(), ignore_case = true)]
    format: Option<Format>,
    /// Compare with this saved baseline or run file [default: each device's run before its latest]
    #[arg(long, value_name = "NAME|FILE", help_heading = COMPARING)]
    baseline: Option<PathBuf>,
    #[command(flatten)]
    gate: Gate,
}

fn formats() -> impl TypedValueParser<Value = Format> {
    PossibleValuesParser::new(Format::ALL.map(Format::name)).try_map(|name| {
        let mut all = Format::ALL.into_iter();
        (all.find(|format| format.name().eq_ignore_ascii_case(&name))).ok_or("no such format")
    })
}

impl Report {
    fn format(&self) -> Result<Format, String> {
        match (self.format, &self.out) {
            (Some(Format::Html), None) => Err("an HTML report needs --out FILE".into()),
            (Some(format), _) => Ok(format),
            (None, None) => Ok(Format::Markdown),
            (None, Some(out)) => Format::of(out).ok_or_else(|| {
                format!(
                    "the name {} does not tell the format; add --format with one of {}",
                    out.display(),
                    Format::ALL.map(Format::name).join(", ")
                )
            }),
        }
    }
}

pub fn run(arguments: &Report) -> Result<(), Failure> {
    let format = arguments.format().map_err(Failure::Usage)?;
    let baseline = arguments.baseline.as_deref().map(Baseline::find);
    let baseline = baseline.transpose()?;
    let out = arguments.out.as_deref();
    let out = out.map(|path| (path, Destination::new(path, "--out")));
    if let Some((_, file)) = out {
        file.spare("the input", arguments.runs.iter().chain(&baseline))?;
        file.check()?;
    }
    let read = |path: &PathBuf| Run::read(path).map_err(|error| Failure::Usage(error.to_string()));
    let runs: Vec<_> = arguments.runs.iter().map(read).collect::<Result<_, _>>()?;
    if runs.iter().all(|run| run.results.is_empty()) {
        return Err(Failure::Usage(
            "the run files have no results, so there is nothing to report".into(),
        ));
    }
    let baseline = baseline.as_ref().map(read).transpose()?;
    let report = crosskern_report::Report::new(runs, baseline, &arguments.gate.options())
        .map_err(|error| Failure::Usage(error.to_string()))?;
    let text = report.render(format);
    match out {
        Some((path, file)) => {
            file.write(|file| file.write_all(text.as_bytes()))?;
            output::remark(&format!("note: wrote {}", path.display()));
        }
        None => output::result(&text),
    }
    Ok(())
}

/// The format of the report at `path`, which `setting` has named.
pub fn format_of(path: &Path, setting: &str) -> Result<Format, Failure> {
    Format::of(path).ok_or_else(|| {
        Failure::Usage(format!(
            "the name {} does not tell the format of {setting}; end it in .html, .md or .csv. \
             --out names the run file, which is JSON",
            path.display()
        ))
    })
}

/// Writes the report on a run that another command has made.
pub fn write(
    file: Destination<'_>,
    format: Format,
    run: &Run,
    old: Option<&Run>,
    options: &CompareOptions,
) -> Result<(), Failure> {
    let report = crosskern_report::Report::new(vec![run.clone()], old.cloned(), options);
    let report = report.map_err(|error| Failure::Failed(format!("no report: {error}")))?;
    let page = report.render(format);
    file.write(|file| file.write_all(page.as_bytes()))
}
