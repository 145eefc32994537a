//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser};
use clap_complete::Shell;

use crate::examples;
use crate::flags::{COMPARING, Devices, time};
use crate::workloads::Workloads;

/// The hidden command that a child process is started with.
pub const CHILD: &str = "child";

const MEASURING: &str = "Measuring";

/// Verifies and times the same computations on every CPU and GPU.
#[derive(Parser)]
#[command(name = "crosskern", version, after_help = examples::PROGRAM)]
pub enum Command {
    /// List the devices and their limits, and say why a backend is absent
    #[command(after_help = examples::DEVICES)]
    Devices {
        /// Print JSON, with every limit and the names of the kernels
        #[arg(long)]
        json: bool,
    },
    /// Verify and time workloads on each device, print a table and write a run file
    #[command(after_help = examples::BENCH)]
    Bench(Box<Bench>),
    /// Judge your own kernel: whether it is right, how fast it is, and why
    #[command(after_help = examples::CHECK)]
    Check(Box<crate::check::Check>),
    /// Search for the fastest kernel configurations, and keep them in the cache
    #[command(after_help = examples::TUNE)]
    Tune(crate::tune::Tune),
    /// Give a verdict on each row of new results against old ones, from files or from your own commands
    #[command(after_help = examples::COMPARE)]
    Compare(Box<crate::compare::Compare>),
    /// Merge run files into a report: HTML, Markdown, CSV, or JSON for a tracker
    #[command(after_help = examples::REPORT)]
    Report(crate::report::Report),
    /// Compute an einsum or a tensor network from .npy files, or explain its order and cost
    #[command(after_help = examples::EINSUM)]
    Einsum(Box<crate::einsum::Einsum>),
    /// Run the conformance suite on each device
    #[command(after_help = examples::SELFTEST)]
    Selftest(Selftest),
    /// Print a script that completes commands and flags in a shell
    #[command(after_help = examples::COMPLETIONS)]
    Completions {
        /// The shell that the script is for
        #[arg(ignore_case = true)]
        shell: Shell,
    },
    #[command(name = CHILD, hide = true)]
    Child,
}

impl Command {
    /// Whether it may open a device, itself or through its children.
    pub fn opens_devices(&self) -> bool {
        matches!(
            self,
            Self::Bench(_) | Self::Check(_) | Self::Tune(_) | Self::Einsum(_) | Self::Selftest(_)
        )
    }
}

#[derive(Args)]
#[command(mut_arg("workloads", |it| it.help(
    "saxpy/TYPE/N, matmul/TYPE/MxNxK, einsum/TYPE/SPEC/SIZES, network/TYPE/FILE, softmax/TYPE/RxC, \
     layer-norm/TYPE/RxC, gelu/TYPE/N or linear-gelu/TYPE/MxNxK, with a TYPE as for --type; or a \
     study: matmul-ladder, saxpy-transfers, launch-loop, einsum-codegen or sync-timing"
)))]
pub struct Bench {
    #[command(flatten)]
    pub work: Workloads,
    /// Write this run file [default: a new one in $CROSSKERN_RUNS, or the current folder]
    #[arg(long, short, value_name = "RUN.json")]
    pub out: Option<PathBuf>,
    /// Write the report, in the format that the name ends in: .html, .md or .csv
    /// [default: one in $CROSSKERN_REPORTS, if that is set]
    #[arg(long, value_name = "FILE.html")]
    pub report: Option<PathBuf>,
    /// Write a Chrome trace of all devices, which Perfetto opens, and print its summary
    #[arg(long, value_name = "TRACE.json")]
    pub trace: Option<PathBuf>,
    /// Go on with an interrupted run, with the options that it began with
    #[arg(long, value_name = "RUN.json", conflicts_with_all = [
        "workloads", "suite", "only", "types", "selectors", "peers", "kernels", "out", "trace", "hot", "rounds",
        "time_cap", "timeout", "against", "baseline", "save_baseline", "threshold", "fail_on", "ignore_peers",
    ])]
    pub resume: Option<PathBuf>,
    /// Also verify and time cuBLAS, CLBlast and OpenBLAS, and for einsum PyTorch and NumPy,
    /// where they are installed
    #[arg(long, help_heading = MEASURING)]
    pub peers: bool,
    /// Also verify and time this kernel configuration, or all; repeatable
    #[arg(long = "kernel", value_name = "NAME", help_heading = MEASURING)]
    pub kernels: Vec<String>,
    /// Leave the operands in the caches between samples
    #[arg(long, help_heading = MEASURING)]
    pub hot: bool,
    /// Measure each device this many times, each in a fresh process [default: up to 20 while time is short;
    /// at least 5 with a baseline; with --against 3, and up to 30 for inconclusive rows]
    #[arg(long, value_name = "N", help_heading = MEASURING)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1000))]
    pub rounds: Option<u32>,
    /// Skip a row that is predicted to take longer [default: the suite's, or 120s for named or listed workloads].
    /// Each study shrinks to about this time [default: 10s]
    #[arg(long, value_name = "TIME", value_parser = time, help_heading = MEASURING)]
    pub time_cap: Option<Duration>,
    /// Do not look for races in your own kernels; their rows then say so
    #[arg(long, help_heading = MEASURING)]
    pub no_sanitize: bool,
    /// Stop a row after this long without progress [default: 120s, plus 3 time caps per variant]
    #[arg(long, value_name = "TIME", value_parser = time, help_heading = MEASURING)]
    pub timeout: Option<Duration>,
    /// Take turns with another build of crosskern, and compare with it; its rows go to RUN.old.json
    #[arg(long, value_name = "BINARY", group = "old", help_heading = COMPARING)]
    pub against: Option<PathBuf>,
    /// With --against, an earlier copy of your sources; the old side runs its version of your kernels
    #[arg(long, value_name = "FOLDER", requires = "against", help_heading = COMPARING)]
    #[arg(conflicts_with_all = ["baseline", "save_baseline", "resume"])]
    pub old_tree: Option<PathBuf>,
    /// The folder that --old-tree is a copy of [default: the current one]
    #[arg(long, value_name = "FOLDER", requires = "old_tree", help_heading = COMPARING)]
    pub new_tree: Option<PathBuf>,
    /// The commit of a BINARY that does not tell it
    #[arg(long, value_name = "TEXT", requires = "against", hide = true)]
    pub against_revision: Option<String>,
    /// Compare with this saved baseline or run file, and leave it alone; without workloads, measure the same
    #[arg(long, value_name = "NAME|FILE", group = "old", help_heading = COMPARING)]
    pub baseline: Option<String>,
    /// Compare with this baseline if it exists, then replace the rows that were measured
    /// [folder: $CROSSKERN_BASELINES, or crosskern-baselines beside the run files]
    #[arg(long, value_name = "NAME", group = "old", help_heading = COMPARING)]
    pub save_baseline: Option<String>,
    /// With --save-baseline, drop the baseline's rows that this run does not measure
    #[arg(long, requires = "save_baseline", help_heading = COMPARING)]
    #[arg(conflicts_with_all = ["against", "baseline", "resume"])]
    pub replace_all: bool,
    #[command(flatten)]
    pub gate: crate::compare::Gate,
}

#[derive(Args)]
pub struct Selftest {
    /// Run only the cases with this text in their name; or soak, which runs 100,000 mixed
    /// operations and watches the memory
    pub filter: Option<String>,
    #[command(flatten)]
    pub devices: Devices,
    /// Print the names of the cases and run none
    #[arg(long)]
    pub list: bool,
    /// Write the machine, its devices and every case's result to this JSON file, for a bug report
    #[arg(long, value_name = "FILE", conflicts_with = "list")]
    pub out: Option<PathBuf>,
    /// Run this many cases at once [default: one for each core, as far as memory allows]
    #[arg(long, short, value_name = "N")]
    pub jobs: Option<std::num::NonZero<usize>>,
    /// Fail a case that takes longer [default: 300s]
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub timeout: Option<Duration>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_is_spelt_alike_in_each_command() {
        for (word, name) in [
            ("F64", "f64"),
            ("bfloat16", "bf16"),
            ("tf32", "tf32"),
            ("complex64", "c32"),
        ] {
            for flag in ["--type", "--dtype"] {
                let parse = |words: &[&str]| {
                    Command::try_parse_from([&["crosskern"], words, &[flag, word]].concat())
                };
                let Ok(Command::Einsum(einsum)) = parse(&["einsum", "i", "a.npy", "--explain"])
                else {
                    panic!("einsum refuses {flag} {word}");
                };
                assert_eq!(einsum.mode.unwrap().name(), name);
                for words in [&["bench"][..], &["tune"], &["check", "k.cl"]] {
                    assert!(parse(words).is_ok(), "{words:?} {flag} {word}");
                }
            }
        }
    }
}
