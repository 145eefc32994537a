//! The vendors' compilers, which need no card: each kernel that a described GPU gets compiles for it,
//! and those of its products keep their numbers in registers.

mod hlsl;
mod opencl;
pub mod radv;
mod translate;

use std::process::Command;

use crosskern_core::{DeviceInfo, Source};
use crosskern_cuda::Compiler;
use crosskern_hardware::{Api, Card, cards};
use crosskern_harness::Operation;
use libtest_mimic::Trial;
use rayon::prelude::*;

use crate::suites::{self, is_product};
use crate::{require, simulated};

/// The bytes or registers that a kernel spills, or the compiler's messages.
type Spills = Result<u64, String>;
type CompileAll = Box<dyn Fn(&[Source]) -> Vec<Spills> + Send>;

pub fn trials() -> Vec<Trial> {
    let mut trials = Vec::new();
    for card in cards() {
        for (api, info) in card.listings() {
            let info = suites::opened(&card, info);
            trials.extend(trials_of(&card, api, &info));
        }
    }
    if require::is_full() && opencl::has_ocloc().is_ok() {
        let name = "compilers::ocloc::the_largest_tile_would_spill";
        trials.push(Trial::test(name, || Ok(the_largest_tile_would_spill()?)));
    }
    trials
}

/// This is why the planner counts registers, and shows that spills are seen.
fn the_largest_tile_would_spill() -> Result<(), String> {
    let card = cards()
        .into_iter()
        .find(|it| it.architecture == "intel")
        .unwrap();
    let (_, info) = card.listings().find(|it| it.0 == Api::OpenCl).unwrap();
    let sources = crosskern_ops::shipped_sources(&info);
    let largest = sources.iter().find(|source| is_product(source)).unwrap();
    assert!(opencl::ocloc(&card.target.unwrap(), largest)? > 0);
    Ok(())
}

fn trials_of(card: &Card, api: Api, info: &DeviceInfo) -> Vec<Trial> {
    let name = |tool: &str| format!("compilers::{tool}::{}", card.name);
    let trial = |tool: &str, compile: CompileAll| {
        let info = info.clone();
        Trial::test(name(tool), move || {
            let (sources, defaults) = chosen(&info);
            Ok(judge(&sources, defaults, compile(&sources))?)
        })
    };
    let each = |compile: Box<dyn Fn(&Source) -> Spills + Send + Sync>| {
        Box::new(move |all: &[Source]| all.par_iter().map(&compile).collect())
    };
    let if_present = |tool: &str, presence: Result<(), String>, compile| match presence {
        Ok(()) => trial(tool, compile),
        Err(why) => require::absent(tool, why),
    };
    let (target, family) = (card.target.clone(), card.mesa_family.clone());
    match (api, target) {
        // Metal's own compiler is for macOS alone.
        (Api::Metal, _) => vec![trial(
            "msl",
            each(Box::new(|it| translate::msl(it).map(|_| 0))),
        )],
        _ if !require::is_full() => Vec::new(),
        (Api::Cuda, _) => {
            let capability: u32 = card.architecture["sm_".len()..].parse().unwrap();
            let tool = if capability < 75 { "nvrtc12" } else { "nvrtc" };
            let presence = Compiler::new(capability).map(drop);
            let compile = each(Box::new(move |source| nvrtc(capability, source)));
            vec![if_present(
                tool,
                presence.map_err(|it| it.to_string()),
                compile,
            )]
        }
        (Api::OpenCl, Some(target)) if card.architecture == "intel" => {
            let compile = each(Box::new(move |source| opencl::ocloc(&target, source)));
            vec![if_present("ocloc", opencl::has_ocloc(), compile)]
        }
        (Api::OpenCl, Some(target)) => {
            let compile = each(Box::new(move |source| opencl::clang(&target, source)));
            vec![if_present("amdgpu", opencl::has_clang(), compile)]
        }
        (Api::Vulkan, _) => Vec::from_iter(family.map(|family| {
            let compile = Box::new(move |all: &[Source]| radv::compile(&family, all));
            if_present("radv", radv::is_present(), compile)
        })),
        (Api::Direct3d, _) => Vec::from(hlsl::TOOLS.each_ref().map(|tool| {
            let compile = Box::new(move |all: &[Source]| tool.compile(all));
            if_present(tool.name, tool.is_present(), compile)
        })),
        _ => Vec::new(),
    }
}

/// The kernels that the suites' contractions get in every type, and how many those are. After them come
/// products of other layouts, and the built-in kernels that are no products.
fn chosen(info: &DeviceInfo) -> (Vec<Source>, usize) {
    let (device, mut all) = (simulated::open(info, None), Vec::<Source>::new());
    let mut add = |sources: Vec<Source>| {
        for source in sources {
            let is_same =
                |it: &Source| (it.code(), it.defines()) == (source.code(), source.defines());
            all.extend((!all.iter().any(is_same)).then_some(source));
        }
        all.len()
    };
    let planned = |workload| {
        let job = suites::job(&device, &workload);
        Vec::from_iter(job.plan().steps.iter().map(|it| Source::clone(&it.source)))
    };
    let defaults = add(suites::named(info)
        .filter(|it| !matches!(it.operation(), Operation::Fused(..)))
        .cloned()
        .flat_map(planned)
        .collect());
    for (layout, n) in ["ki,kj", "ik,jk", "ki,jk"]
        .into_iter()
        .flat_map(|it| [(it, 300), (it, 2048)])
    {
        add(planned(
            format!("einsum/f32/{layout}->ij/i={n},j={n},k={n}")
                .parse()
                .unwrap(),
        ));
    }
    let others = crosskern_ops::shipped_sources(info).into_iter();
    add(others.filter(|source| !is_product(source)).collect());
    if crate::require::is_full() {
        let plans = crosskern_ops::sample_plans(info).unwrap();
        let steps = plans.iter().flat_map(|plan| &plan.steps);
        add(steps.map(|it| Source::clone(&it.source)).collect());
    }
    (all, defaults)
}

/// The bytes that a kernel spills today on its worst target. Only the largest tiles of `mma` have any.
fn known_spills(source: &Source) -> u64 {
    let has = |name: &str, value: &str| {
        source
            .defines()
            .iter()
            .any(|it| it.0 == name && it.1 == value)
    };
    match source.label() {
        "mma_product" if has("OPERANDS", "3") => 192,
        "mma_product" if has("A_FORMAT", "0") => 32,
        "mma_product" if has("A_VECTOR", "1") && has("B_VECTOR", "1") => 400,
        "mma_product" => 32,
        _ => 0,
    }
}

/// All must compile, and the products among the first `defaults` must spill no more than is known.
fn judge(sources: &[Source], defaults: usize, results: Vec<Spills>) -> Result<(), String> {
    assert!(sources.len() == results.len() && sources.iter().any(is_product));
    let name = |source: &Source| {
        let defines = source
            .defines()
            .iter()
            .map(|(name, value)| format!(" -D{name}={value}"));
        source.label().to_owned() + &defines.collect::<String>()
    };
    let fault = |(nth, (source, result)): (usize, (&Source, Spills))| match result {
        Ok(spills) if nth < defaults && is_product(source) && spills > known_spills(source) => {
            Some(format!("spills {spills}: {}\n", name(source)))
        }
        Ok(_) => None,
        Err(log) => Some(format!("does not compile: {}\n{log}\n", name(source))),
    };
    let faults: String = sources
        .iter()
        .zip(results)
        .enumerate()
        .filter_map(fault)
        .collect();
    if faults.is_empty() {
        Ok(())
    } else {
        Err(faults)
    }
}

fn nvrtc(capability: u32, source: &Source) -> Spills {
    let compiler = Compiler::new(capability).map_err(|error| error.to_string())?;
    let image = compiler.compile(source).map_err(|it| it.to_string())?;
    let [_, spills, ..] = image.usage().ok_or(image.log())?;
    Ok(spills)
}

/// The number that follows the first `label` in `text`.
fn number_after(text: &str, label: &str) -> Option<u64> {
    let rest = text.split_once(label)?.1.trim_start();
    rest.split(|c: char| !c.is_ascii_digit())
        .next()?
        .parse()
        .ok()
}

/// All that `command` prints, as the error if it fails.
fn printed(command: &mut Command) -> Result<String, String> {
    let program = command.get_program().to_owned();
    let output = (command.output()).map_err(|error| format!("{}: {error}", program.display()))?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if output.status.success() {
        Ok(text)
    } else {
        Err(format!("{text}{}", output.status))
    }
}
