//! `crosskern einsum`

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use clap::{ArgGroup, Args, ValueEnum};
use crosskern_suite::{EinsumProgress, Event, Failure, Labels, Mode, Slices};
use indicatif::{ProgressBar, ProgressStyle};

use crate::flags::{modes, time};
use crate::output;

const EXPLAINING: &str = "Explaining";
const ORDERING: &str = "Order and memory";
const SHARING: &str = "Many machines";
/// The flags of an einsum that computes nothing.
const EXPLAINERS: [&str; 4] = ["explain", "sizes", "json", "source"];
/// The least and the most time between two lines of progress in a log.
const LOG_EVERY: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(60)];

#[derive(Args)]
#[command(group = ArgGroup::new("dry").args(["explain", "save_plan"]).multiple(true))]
pub struct Einsum {
    /// NumPy's subscripts, in quotes: 'ik,kj->ij'; none with --network or --combine
    #[arg(allow_hyphen_values = true, required_unless_present = "network")]
    spec: Option<OsString>,
    /// A .npy file for each operand, or one .npz with all
    #[arg(value_name = "IN.npy", required_unless_present_any = ["sizes", "network", "combine"])]
    inputs: Vec<PathBuf>,
    /// In place of the subscripts: JSON with inputs, output and size_dict, or a saved plan
    #[arg(long, value_name = "FILE", conflicts_with = "sizes")]
    network: Option<PathBuf>,
    /// Write the result to this file, or with --slices the share into this folder
    #[arg(long, short, value_name = "OUT.npy", conflicts_with_all = EXPLAINERS)]
    #[arg(required_unless_present_any = EXPLAINERS.iter().chain(&["save_plan"]))]
    out: Option<PathBuf>,
    /// Give the result as a value and a power of ten, in a .npz file
    #[arg(long, requires = "out")]
    scaled: bool,
    /// Write a Chrome trace, which Perfetto opens, and print its summary
    #[arg(long, value_name = "TRACE.json", requires = "out", conflicts_with_all = EXPLAINERS)]
    trace: Option<PathBuf>,
    /// cpu, cuda, opencl, wgpu, cuda:1, opencl:nvidia or gpu; repeat it to spread the slices over several
    /// [default: $CROSSKERN_DEVICE, or the best]
    #[arg(long = "device", short, value_name = "SEL")]
    devices: Vec<String>,
    /// Compute in this type, even if that rounds inputs [default: f32, f64, c32 or c64, to hold them exactly]
    #[arg(long = "type", alias = "dtype", value_name = "TYPE")]
    #[arg(value_parser = modes(), ignore_case = true)]
    pub mode: Option<Mode>,
    /// Slice until the memory beyond the operands and the result is at most this: 500MB, 2GiB, or none
    /// [default: what the device has]
    #[arg(long, value_name = "BYTES", value_parser = bytes, help_heading = ORDERING)]
    memory_limit: Option<u64>,
    /// Slice until no result between steps has more elements, such as 2^28
    #[arg(long, value_name = "N", value_parser = count, help_heading = ORDERING)]
    largest_tensor: Option<u64>,
    /// Make at least this many slices
    #[arg(long, value_name = "N", value_parser = count, help_heading = ORDERING)]
    min_slices: Option<u64>,
    /// Search this long for the order, on all cores; Ctrl-C keeps the best so far
    #[arg(long, value_name = "TIME", value_parser = time, help_heading = ORDERING)]
    search_time: Option<Duration>,
    /// What the order minimises [default: cost]
    #[arg(long, alias = "minimise", value_name = "WHAT", help_heading = ORDERING)]
    minimize: Option<Goal>,
    /// Save the network with its order and slices, for --network; without --out, compute nothing
    #[arg(long, value_name = "PLAN.json", help_heading = ORDERING)]
    save_plan: Option<PathBuf>,
    /// Compute share I of N, from 0, or go on with it; auto takes both from mpirun or srun
    #[arg(long, value_name = "I/N", num_args = 0..=1, default_missing_value = "auto", help_heading = SHARING)]
    #[arg(requires = "out", conflicts_with_all = ["save_plan", "explain"])]
    slices: Option<Slices>,
    /// Add up the shares in the folders or files that are named in place of operands
    #[arg(long, requires = "out", help_heading = SHARING, conflicts_with_all = [
        "network", "trace", "devices", "mode", "memory_limit", "largest_tensor", "min_slices", "search_time",
        "minimize", "save_plan", "slices", "explain",
    ])]
    combine: bool,
    /// Print the steps, their kernels and the cost, and run nothing
    #[arg(long, help_heading = EXPLAINING)]
    explain: bool,
    /// With --explain or --save-plan, the labels' sizes in place of files
    #[arg(long, value_name = "i=2,j=3", conflicts_with = "inputs", help_heading = EXPLAINING)]
    #[arg(alias = "size", requires = "dry")]
    sizes: Option<String>,
    /// With --explain, print JSON
    #[arg(long, requires = "explain", help_heading = EXPLAINING)]
    json: bool,
    /// With --explain, print the source of the kernels too
    #[arg(long, requires = "explain", help_heading = EXPLAINING)]
    source: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Goal {
    /// The number of terms
    Cost,
    /// The predicted time on the device
    Time,
}

fn bytes(text: &str) -> Result<u64, &'static str> {
    match text {
        "none" => Ok(u64::MAX),
        _ => {
            parse_size::parse_size(text).or(Err("give a size such as 4096, 500MB or 2GiB, or none"))
        }
    }
}

fn count(text: &str) -> Result<u64, &'static str> {
    let (base, power) = text
        .split_once('^')
        .or(text.split_once("**"))
        .unwrap_or((text, "1"));
    let number = base.parse::<u64>().ok().zip(power.parse().ok());
    let number = number.and_then(|(base, power)| base.checked_pow(power));
    let float = text
        .parse::<f64>()
        .ok()
        .filter(|it| it.fract() == 0.0 && *it < 1e19);
    number
        .or(float.map(|it| it as u64))
        .filter(|&it| it > 0)
        .ok_or("give a number such as 1000000 or 2^28, from 1 to below 2^64")
}

/// Shows progress as a bar on a terminal, and in a log as lines at growing intervals.
struct Progress {
    bar: ProgressBar,
    /// The time of the latest report, and that from which the log gets its next line.
    times: Mutex<[Duration; 2]>,
    search_time: Duration,
}

impl Progress {
    const STEPS: u64 = 1000;

    fn new(search_time: Option<Duration>) -> Self {
        let style = ProgressStyle::with_template("[{bar:20}] {wide_msg}");
        let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
        Self {
            bar: ProgressBar::new(Self::STEPS).with_style(style.progress_chars("=> ")),
            times: Mutex::new([Duration::ZERO, LOG_EVERY[0]]),
            search_time: search_time.unwrap_or(Duration::MAX),
        }
    }

    fn show(&self, progress: EinsumProgress) {
        let (elapsed, part) = match progress {
            EinsumProgress::Searching { elapsed, .. } => {
                (elapsed, elapsed.div_duration_f64(self.search_time))
            }
            EinsumProgress::Running {
                elapsed,
                done,
                slices,
                ..
            } => (elapsed, done / slices as f64),
            _ => return,
        };
        let [latest, next] = &mut *self.times.lock().unwrap_or_else(PoisonError::into_inner);
        // A run starts its own clock after a search.
        if elapsed < std::mem::replace(latest, elapsed) {
            *next = LOG_EVERY[0];
        }
        let line = format!("{} s: {progress}", elapsed.as_secs());
        if !self.bar.is_hidden() {
            self.bar.set_position((part * Self::STEPS as f64) as u64);
            self.bar.set_message(line);
        } else if elapsed >= *next {
            *next = elapsed + (elapsed / 2).clamp(LOG_EVERY[0], LOG_EVERY[1]);
            output::remark(&line);
        }
    }
}

pub fn run(arguments: Einsum) -> Result<(), Failure> {
    let progress = Arc::new(Progress::new(arguments.search_time));
    let bar = progress.bar.clone();
    let mut observer = |event: Event<'_>| {
        if let Event::Notice(text) = event {
            bar.suspend(|| output::remark(&format!("note: {text}")));
        }
    };
    let printed = compute(arguments, progress, &mut observer);
    bar.finish_and_clear();
    printed?.inspect(|text| output::result(text));
    Ok(())
}

/// Gives what is to be printed.
fn compute(
    mut arguments: Einsum,
    progress: Arc<Progress>,
    observer: &mut dyn FnMut(Event<'_>),
) -> Result<Option<String>, Failure> {
    // With these flags, the first word is a file too.
    let first = arguments
        .spec
        .take_if(|_| arguments.network.is_some() || arguments.combine);
    if let Some(flag) = first
        .as_ref()
        .filter(|word| word.as_encoded_bytes().starts_with(b"--"))
    {
        return Err(Failure::Usage(format!(
            "einsum has no flag {}; --help lists them",
            flag.display()
        )));
    }
    let inputs = Vec::from_iter(first.map(PathBuf::from).into_iter().chain(arguments.inputs));
    if let Some(out) = arguments.out.as_ref().filter(|_| arguments.combine) {
        return crosskern_suite::combine(&inputs, out, observer).map(|()| None);
    }
    if arguments.slices.is_some() && arguments.search_time.is_some() {
        return Err(Failure::Usage(
            "with --search-time each share would find another order; search once with --save-plan, and give that file to --network"
                .into(),
        ));
    }
    let spec = arguments.spec.unwrap_or_default().into_string();
    let spec = spec.map_err(|_| Failure::Usage("the spec is not UTF-8 text".into()))?;
    let einsum = crosskern_suite::Einsum {
        labels: arguments.network.map_or(Labels::Spec(spec), Labels::File),
        inputs,
        sizes: arguments.sizes,
        devices: arguments.devices,
        dtype: arguments.mode.map(Mode::dtype),
        precision: arguments.mode.map(Mode::precision).unwrap_or_default(),
        memory_limit: arguments.memory_limit,
        largest_tensor: arguments.largest_tensor,
        min_slices: arguments.min_slices.unwrap_or(0),
        minimizes_time: arguments.minimize == Some(Goal::Time),
        search_time: arguments.search_time,
        save_plan: arguments.save_plan,
        is_scaled: arguments.scaled,
        slices: arguments.slices,
        progress: Arc::new(move |it| progress.show(it)),
    };
    if let Some(out) = &arguments.out {
        return einsum.run(out, arguments.trace.as_deref(), observer);
    }
    if !arguments.explain {
        return einsum.save_order(observer).map(|()| None);
    }
    let mut explanation = einsum.explain(observer)?;
    explanation.kernel_source.take_if(|_| !arguments.source);
    Ok(Some(match arguments.json {
        true => serde_json::to_string_pretty(&explanation)
            .map_err(|error| Failure::Failed(error.to_string()))?,
        false => format!(
            "{}\n\n{}",
            explanation.text,
            explanation.kernel_source.unwrap_or_default()
        ),
    }))
}
