//! NVRTC without a device: every built-in kernel compiles for every architecture that is promised.

#[path = "../../core/tests/contract/require.rs"]
mod require;

use std::collections::HashSet;
use std::process::ExitCode;

use crosskern_core::{DeviceInfo, DeviceKind, Error, Language, ParameterKind, Slot, Source};
use crosskern_cuda::{Compiler, Image};
use libtest_mimic::{Arguments, Failed, Trial};

/// How much of the built-in kernels a target compiles.
#[derive(Clone, Copy, PartialEq)]
enum Coverage {
    EverySource,
    /// One source of each kernel, which keeps the targets between the oldest and the newest cheap.
    EveryKernel,
}

/// A compute capability, its shared memory per block in KiB, and its coverage.
const TARGETS: [(u32, u64, Coverage); 8] = [
    (61, 48, Coverage::EverySource),
    (75, 64, Coverage::EveryKernel),
    (80, 163, Coverage::EveryKernel),
    (86, 99, Coverage::EveryKernel),
    (89, 99, Coverage::EveryKernel),
    (90, 227, Coverage::EverySource),
    (100, 227, Coverage::EveryKernel),
    (120, 99, Coverage::EveryKernel),
];

fn main() -> ExitCode {
    let mut trials = Vec::new();
    for (what, oldest, targets) in [("nvrtc12", 61, &TARGETS[..1]), ("nvrtc", 75, &TARGETS[1..])] {
        if let Err(error) = Compiler::new(oldest) {
            trials.push(require::absent(what, error));
            continue;
        }
        for (name, case) in [
            ("reads_signatures", reads_signatures as fn(&Compiler)),
            ("errors_carry_the_log", errors_carry_the_log),
            ("caches_kernels_on_disk", caches_kernels_on_disk),
            (
                "compiles_the_backends_own_kernels",
                compiles_the_backends_own_kernels,
            ),
        ] {
            trials.push(Trial::test(format!("{what}::{name}"), move || {
                case(&Compiler::new(oldest)?);
                Ok(())
            }));
        }
        let name = format!("{what}::expressions_take_their_arguments");
        trials.push(Trial::test(name, move || {
            expressions_take_their_arguments(oldest)
        }));
        for &target in targets {
            let name = format!("{what}::built_in_kernels_compile_for_sm_{}", target.0);
            // Only Hopper has all the kernels.
            let has_all = target.0 == 90;
            let trial = Trial::test(name, move || built_in_kernels_compile(target));
            trials.extend((has_all || require::is_full()).then_some(trial));
        }
    }
    if Compiler::new(90).is_ok() {
        trials.push(Trial::test(
            "the_target_follows_the_device",
            the_target_follows_the_device,
        ));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn source(code: &str, entry: &str) -> Source {
    Source::new(Language::CudaC, code, entry)
}

fn caches_kernels_on_disk(uncached: &Compiler) {
    let root = tempfile::tempdir().unwrap();
    let is_old = uncached.target() == "sm_61";
    let compile = |capability, source: &Source| {
        let compiler = Compiler::new(capability).unwrap().with_cache(root.path());
        let image = compiler.compile(source).unwrap();
        (image.code().to_vec(), image.parameters().to_vec())
    };
    let entries = || -> Vec<_> {
        let entries = std::fs::read_dir(root.path().join("kernels")).unwrap();
        entries.map(|entry| entry.unwrap().path()).collect()
    };
    let (capability, other) = if is_old { (61, 70) } else { (75, 80) };
    let code = "__global__ void k(float *x, int n) { x[n] = N; }";
    let one = source(code, "k").define("N", 1);
    let compiled = compile(capability, &one);
    let entry = entries().remove(0);

    // A miss would put a new file in the entry's place, and the link would keep the old one.
    let link = root.path().join("link");
    std::fs::hard_link(&entry, &link).unwrap();
    assert_eq!(compile(capability, &one), compiled);
    std::fs::write(&link, "garbage").unwrap();
    assert_eq!(std::fs::read(&entry).unwrap(), b"garbage");
    assert_eq!(compile(capability, &one), compiled);

    let two = source(code, "k").define("N", 2);
    assert_ne!(compile(capability, &two).0, compiled.0);
    assert_ne!(compile(other, &one).0, compiled.0);
    compile(capability, &one.with_include_dir(root.path()));
    assert_eq!(entries().len(), 3);
}

/// The size of each value, and 0 for each buffer.
fn sizes(image: &Image) -> Vec<usize> {
    let kinds = image.parameters().iter().map(|parameter| parameter.kind);
    let size = |kind| match kind {
        ParameterKind::Value { bytes, .. } => bytes.unwrap(),
        ParameterKind::Opaque => size_of::<crosskern_core::TensorMap>(),
        _ => 0,
    };
    kinds.map(size).collect()
}

fn card(capability: u32, shared: u64) -> DeviceInfo {
    let mut info = DeviceInfo::new("cuda", 0, "any card", Language::CudaC);
    info.architecture = Some(format!("sm_{capability}"));
    info.vendor = "NVIDIA".into();
    info.kind = DeviceKind::DiscreteGpu;
    (info.has_f64, info.has_i64) = (true, true);
    info.limits.binding_alignment = 1;
    info.limits.local_bytes = shared << 10;
    info.limits.workgroup_size = 1024;
    info.limits.workgroup_axes = [1024, 1024, 64];
    info.limits.groups[0] = i32::MAX.unsigned_abs();
    info = info.with_profile();
    info.capabilities.has_tensor_maps = true;
    info
}

/// Printed kernels and epilogues take values of the sizes that the planner passes. The oldest compiler
/// gets those of a card without tensor cores, and the other Hopper's.
fn expressions_take_their_arguments(oldest: u32) -> Result<(), Failed> {
    let (capability, shared) = if oldest < 75 { (oldest, 48) } else { (90, 227) };
    let (compiler, mut seen) = (Compiler::new(capability)?, HashSet::new());
    let plans = crosskern_ops::sample_plans(&card(capability, shared))?;
    for step in plans.iter().flat_map(|plan| &plan.steps) {
        // The kernels that only make the samples' operands are all alike.
        if step.source.label().starts_with("index") || !seen.insert(step.source.code()) {
            continue;
        }
        let found = sizes(&compiler.compile(&step.source)?);
        assert_eq!(found.len(), step.args.len(), "{:?}", step.source);
        for (found, slot) in found.into_iter().zip(&step.args) {
            match slot {
                Slot::Value(bytes) => assert_eq!(found, bytes.len(), "{:?}", step.source),
                Slot::Scalar(_) => assert!(matches!(found, 4 | 8)),
                Slot::Operand(..) | Slot::Temporary(..) => assert_eq!(found, 0),
            }
        }
    }
    assert!(seen.len() >= 8, "only {} kernels are planned", seen.len());
    Ok(())
}

fn built_in_kernels_compile(
    (capability, shared, coverage): (u32, u64, Coverage),
) -> Result<(), Failed> {
    let mut sources = crosskern_ops::shipped_sources(&card(capability, shared));
    assert!(!sources.is_empty());
    if coverage == Coverage::EveryKernel {
        let mut seen = HashSet::new();
        sources.retain(|source| seen.insert((source.code().to_owned(), source.entry().to_owned())));
    }
    let compiler = Compiler::new(capability)?;
    for source in sources {
        let image = compiler.compile(&source);
        let image = image.map_err(|error| format!("{source:?}: {error}"))?;
        assert!(image.code().starts_with(b"\x7fELF"), "{source:?}");
    }
    Ok(())
}

fn reads_signatures(compiler: &Compiler) {
    let code = r#"
        struct Five { int words[5]; };
        extern "C" __global__ void plain(const float *__restrict__, Five, T, T *const, char) {}
        namespace own { template <class U> __global__ void generic(U, U *) {} }
        __global__ void bare() {}
    "#;
    for (entry, parameters) in [
        ("plain", &[0, 20, 8, 0, 1][..]),
        ("own::generic<short>", &[2, 0]),
        ("bare", &[]),
    ] {
        let image = compiler.compile(&source(code, entry).define("T", "long long"));
        assert_eq!(sizes(&image.unwrap()), parameters, "{entry}");
    }
}

fn errors_carry_the_log(compiler: &Compiler) {
    for (code, part) in [
        (
            "__global__ void k() {\n undeclared;\n}",
            "mine.cu(2): error",
        ),
        ("__global__ void other() {}", "no kernel is called `k`"),
        ("__global__ void k() { asm(\"nonsense;\"); }", "nonsense"),
        ("\0", "NUL"),
    ] {
        let broken = source(code, "k").define("UNUSED", 1).with_label("mine.cu");
        let error = compiler.compile(&broken).unwrap_err();
        assert!(
            matches!(&error, Error::Compile { log, .. } if log.contains(part)),
            "{error}"
        );
    }
}

fn compiles_the_backends_own_kernels(compiler: &Compiler) {
    let gate = compiler.compile(&source(include_str!("../src/gate.cu"), "gate"));
    assert_eq!(sizes(&gate.unwrap()), [8, 4, 4]);
    let axpy = compiler.compile(&source(include_str!("kernels.cu"), "axpy").define("BIAS", 0));
    assert_eq!(sizes(&axpy.unwrap()), [0, 0, 4, 4]);
}

fn the_target_follows_the_device() -> Result<(), Failed> {
    assert_eq!(Compiler::new(86)?.target(), "sm_86");
    assert_eq!(Compiler::new(90)?.target(), "sm_90a");
    let step = source(include_str!("../benches/overhead/step.cu"), "step");
    let overlapping = Compiler::new(90)?.compile(&step.define("OVERLAPS", 1))?;
    assert_eq!(sizes(&overlapping), [0, 0]);
    let image = Compiler::new(990)?.compile(&source("__global__ void k() {}", "k"))?;
    assert!(std::str::from_utf8(image.code())?.contains(".entry"));
    assert!(image.code().ends_with(b"\0"));
    let error = Compiler::new(20).unwrap_err().to_string();
    assert!(error.contains("does not compile for sm_20"), "{error}");
    Ok(())
}
