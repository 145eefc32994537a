//! `crosskern check`

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use crosskern_suite::{
    Checked, Description, Destination, Failure, Judged, KernelCheck, Launcher, Question, Reference,
    Sanitize, Script, UserKernel,
};

use crate::output::{self, Progress};
use crate::{REVISION, flags};

const KERNEL: &str = "The kernel";
const LAUNCH: &str = "Its launch";
const DATA: &str = "A kernel that is judged by .npy files, or by a Python function";
const TUNING: &str = "Tuning";

#[derive(Args)]
pub struct Check {
    /// A .cl, .cu or .wgsl file, or a TOML file that describes one; flags override that file.
    /// Without --as, the TOML file of the kernel's stem is read
    #[arg(value_name = "KERNEL")]
    file: PathBuf,
    /// opencl:nvidia, cuda:1, gpu, all and so on; repeatable. Only devices that take the language are used
    /// [default: $CROSSKERN_DEVICE, or the best of them]
    #[arg(long = "device", short = 'd', value_name = "SEL")]
    selectors: Vec<String>,
    /// Look for races and bad accesses at larger sizes too. Small ones are watched by default, where
    /// Oclgrind or compute-sanitizer is installed
    #[arg(long, overrides_with = "no_sanitize")]
    sanitize: bool,
    /// Do not look for races; the verdict then says so
    #[arg(long, overrides_with = "sanitize")]
    no_sanitize: bool,
    /// Stop a kernel when one step, such as a size or the timing, takes longer [default: 60s]
    #[arg(long, value_name = "TIME", value_parser = flags::time)]
    timeout: Option<Duration>,
    /// Write a run file, which compare and report read
    #[arg(long, short, value_name = "RUN.json")]
    out: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Run nothing, and print the errors, registers and spills for this architecture, with no GPU: sm_90 for CUDA, gfx1100 for OpenCL
    #[arg(long, value_name = "ARCH", conflicts_with_all = ["selectors", "out", "judge", "sanitize"])]
    compile_only: Option<String>,
    /// Judge it at many sizes against this function of NumPy arrays, which gets its inputs in 64 bits
    #[arg(long, value_name = "FILE.py:FUNCTION", group = "judge", help_heading = DATA)]
    #[arg(conflicts_with_all = ["operation", "inputs", "expected"])]
    reference: Option<String>,
    /// For the Python package: ask for the right outputs through the standard streams
    #[arg(long, hide = true, group = "judge")]
    ask_reference: bool,
    /// With --reference, the shape of in0, then of in1 and so on: m,k or 'float64[n]' or 'int32[n] in 0..m'; repeatable
    #[arg(long = "shape", value_name = "SHAPE", requires = "judge", help_heading = DATA)]
    shapes: Vec<String>,
    #[command(flatten)]
    flags: Flags,
}

/// What a TOML file can say too.
#[derive(Args)]
struct Flags {
    /// What it computes: matmul, saxpy or einsum:SPEC
    #[arg(long = "as", value_name = "OP", help_heading = KERNEL)]
    operation: Option<String>,
    /// Its parameters in order, from m,n,k,a,b,c,alpha,beta; n,alpha,x,y; or the spec's labels and in0,in1,...,out.
    /// An optional pointer takes null
    #[arg(long, value_name = "LIST", help_heading = KERNEL)]
    args: Option<String>,
    /// Its name, where the file has several
    #[arg(long, value_name = "NAME", help_heading = KERNEL)]
    kernel: Option<String>,
    /// f32, f64, f16 or bf16, where the signature does not tell; c32 or c64 for complex numbers
    #[arg(long = "type", alias = "dtype", value_name = "TYPE", help_heading = KERNEL)]
    dtype: Option<String>,
    /// row, col, or one for each operand, such as a=col,b=row; a=conj or a=col+conj conjugates a complex input [default: row]
    #[arg(long, value_name = "ORDER", help_heading = KERNEL)]
    layout: Option<String>,
    /// Its host sets the output to zero before each launch, as for a kernel that adds to it
    #[arg(long, help_heading = KERNEL)]
    cleared: bool,
    /// The relative error that the outputs may have
    #[arg(long, value_name = "SHARE", help_heading = KERNEL)]
    tolerance: Option<f64>,
    /// Also look for headers in this folder; repeatable
    #[arg(long = "include-dir", short = 'I', value_name = "FOLDER", help_heading = KERNEL)]
    include_dirs: Vec<PathBuf>,
    /// Set a macro or a constant, in place of the source's own: TILE=16, 'ADD(a,b)=(a+b)'; repeatable
    #[arg(long = "define", short = 'D', value_name = "NAME[=VALUE]", help_heading = KERNEL)]
    defines: Vec<String>,
    /// Work items along each axis, as expressions in the sizes and tuning parameters
    #[arg(long, value_name = "EXPRS", conflicts_with = "groups", help_heading = LAUNCH)]
    global: Option<String>,
    /// Workgroups along each axis, as in CUDA's grid or a WGSL dispatch
    #[arg(long, value_name = "EXPRS", help_heading = LAUNCH)]
    groups: Option<String>,
    /// Work items per workgroup along each axis
    #[arg(long, value_name = "EXPRS", help_heading = LAUNCH)]
    local: Option<String>,
    /// Dynamic local memory per workgroup
    #[arg(long, value_name = "EXPR", help_heading = LAUNCH)]
    local_bytes: Option<String>,
    /// The size to verify and time: 1024, 300x200x100 or m=300,n=200,k=100
    #[arg(long, alias = "sizes", value_name = "N", help_heading = LAUNCH)]
    size: Option<String>,
    /// Try only sizes that are multiples of this: 16 or k=8,n=4
    #[arg(long, value_name = "N", help_heading = LAUNCH)]
    multiple_of: Option<String>,
    /// The array for in0, then for in1 and so on; repeatable
    #[arg(long = "input", value_name = "IN.npy", help_heading = DATA)]
    inputs: Vec<PathBuf>,
    /// What out0 must hold, then out1 and so on; repeatable
    #[arg(long, value_name = "OUT.npy", help_heading = DATA)]
    expected: Vec<PathBuf>,
    /// Launch it this often, with out0 as the next in0 and so on; --expected is the last result, and --reference one step
    #[arg(long, value_name = "N", help_heading = DATA)]
    repeat: Option<u64>,
    /// The operations of one launch, for its rate
    #[arg(long, value_name = "EXPR", help_heading = DATA)]
    flops: Option<String>,
    /// The bytes that one launch reads and writes, for its rate
    #[arg(long, value_name = "EXPR", help_heading = DATA)]
    bytes: Option<String>,
    /// Search these values of a macro, a constant or a name in the launch; repeatable
    #[arg(long, value_name = "NAME=V,V,...", help_heading = TUNING)]
    tune: Vec<String>,
    /// Try only candidates that meet this, such as 'TILE%WPT==0'; repeatable
    #[arg(long = "constraint", value_name = "CONDITION", help_heading = TUNING)]
    constraints: Vec<String>,
    /// Start no more candidates after this time [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = flags::time, help_heading = TUNING)]
    budget: Option<Duration>,
}

impl Flags {
    fn apply(self, to: &mut Description) -> Result<(), Failure> {
        if self.global.is_some() || self.groups.is_some() {
            (to.global, to.groups) = (self.global, self.groups);
        }
        let budget = self.budget.map(|time| time.as_secs_f64().to_string());
        for (flag, field) in [
            (self.operation, &mut to.operation),
            (self.args, &mut to.args),
            (self.kernel, &mut to.kernel),
            (self.dtype, &mut to.dtype),
            (self.layout, &mut to.layout),
            (self.local, &mut to.local),
            (self.local_bytes, &mut to.local_bytes),
            (self.size, &mut to.size),
            (self.multiple_of, &mut to.multiple_of),
            (self.flops, &mut to.flops),
            (self.bytes, &mut to.bytes),
            (budget, &mut to.budget),
        ] {
            *field = flag.or(field.take());
        }
        to.cleared |= self.cleared;
        to.repeat = self.repeat.or(to.repeat);
        to.tolerance = self.tolerance.or(to.tolerance);
        to.include_dirs.splice(..0, self.include_dirs);
        replace(&mut to.inputs, self.inputs);
        replace(&mut to.expected, self.expected);
        replace(&mut to.constraints, self.constraints);

        // A flag decides whether a name is fixed or tuned, and leaves the file's other names alone.
        let name = |entry: &str| String::from_iter(entry.split(['=', '(']).next().map(str::trim));
        let is_tuned = |fixed: &String| self.tune.iter().any(|it| name(it) == *fixed);
        if let Some(both) = self.defines.iter().map(|it| name(it)).find(is_tuned) {
            let problem = format!("-D and --tune both give {both}; leave one of them out");
            return Err(Failure::Usage(problem));
        }
        let given = self.defines.iter().chain(&self.tune);
        let given: Vec<_> = given.map(|entry| name(entry)).collect();
        for (flags, entries) in [(self.defines, &mut to.defines), (self.tune, &mut to.tune)] {
            entries.retain(|entry| !given.contains(&name(entry)));
            entries.extend(flags);
        }
        Ok(())
    }
}

fn replace<T>(list: &mut Vec<T>, flags: Vec<T>) {
    if !flags.is_empty() {
        *list = flags;
    }
}

/// Prints one line of JSON, and reads one with the list of the files that have been written.
fn ask_reference(question: &Question) -> Result<Vec<PathBuf>, Failure> {
    let question =
        serde_json::to_string(question).map_err(|error| Failure::Usage(error.to_string()))?;
    output::result(&question);
    let line = std::io::stdin()
        .lines()
        .next()
        .and_then(Result::ok)
        .unwrap_or_default();
    serde_json::from_str(&line).map_err(|_| Failure::Usage("the reference gave no result".into()))
}

fn compile_only(
    launcher: &Launcher,
    check: &KernelCheck,
    architecture: &str,
    is_json: bool,
) -> Result<(), Failure> {
    let mut progress = Progress::new();
    let all = check.compile_only(launcher, architecture, &mut |event| progress.show(event))?;
    drop(progress);
    match is_json {
        true => output::result(&format!(
            "{:#}",
            serde_json::json!({ "format": 1, "compilations": all })
        )),
        false => all.iter().for_each(|it| output::result(&it.to_string())),
    }
    match all.iter().filter(|it| it.usage.is_none()).count() {
        0 => Ok(()),
        failed => Err(Failure::Usage(format!(
            "{failed} of {} did not compile",
            all.len()
        ))),
    }
}

pub fn run(launcher: &Launcher, arguments: Check) -> Result<(), Failure> {
    let mut kernel = UserKernel::find(&arguments.file, arguments.flags.operation.is_none())?;
    arguments.flags.apply(&mut kernel.description)?;
    let check = KernelCheck {
        kernel,
        selectors: arguments.selectors,
        sanitize: match (arguments.sanitize, arguments.no_sanitize) {
            (true, _) => Sanitize::Thorough,
            (_, true) => Sanitize::Off,
            _ => Sanitize::Brief,
        },
        timeout: arguments.timeout,
        out: arguments.out,
        revision: REVISION.map(String::from),
    };
    if let Some(architecture) = &arguments.compile_only {
        return compile_only(launcher, &check, architecture, arguments.json);
    }
    let mut script = arguments
        .reference
        .map(|it| Script::start(&it, check.timeout))
        .transpose()?;
    if let Some((out, script)) = check.out.as_ref().zip(script.as_ref()) {
        Destination::new(out, "--out").spare("the reference", [script.file()])?;
    }
    let has_reference = arguments.ask_reference || script.is_some();
    let mut function = |question| match &mut script {
        Some(script) => script.answer(question),
        None => ask_reference(&question),
    };
    let reference = has_reference
        .then(|| Reference::new(&arguments.shapes, &mut function))
        .transpose()?;
    let mut progress = Progress::new();
    let Judged {
        devices: all,
        unwritten,
    } = check.run(launcher, reference, &mut |event| progress.show(event))?;
    drop(progress);

    if arguments.json {
        let results: Vec<_> = all.iter().map(Checked::to_json).collect();
        let document = serde_json::json!({ "format": 1, "results": results });
        output::result(&format!("{document:#}"));
    } else {
        let mut texts: Vec<_> = all.iter().map(Checked::to_string).collect();
        let written = check.out.filter(|_| unwritten.is_none());
        texts.extend(written.map(|it| format!("Run file: {}", it.display())));
        output::result(&texts.join("\n\n"));
    }
    // A wrong kernel matters more than a device that refused it.
    let failures = all.iter().filter_map(Checked::failure);
    let gravest = failures.min_by_key(|it| !matches!(it, Failure::Failed(_)));
    output::gravest(gravest.into_iter().chain(unwritten).map(Err))
}
