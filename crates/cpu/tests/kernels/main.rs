//! The built-in kernels, on every SIMD path that this processor has.

mod case;
mod exact;
mod numerics;

use crosskern_core::{Backend, DType, DeviceInfo, Executor, Job, Result, Runtime};
use crosskern_cpu::Cpu;
use crosskern_ops::{Array, Expression, Function, Planner, Settings};

/// Elements on either side of an operand. In an input they are NaN, like its gaps.
const GUARD: usize = 67;
const DTYPES: [DType; 2] = [DType::F32, DType::F64];

/// A device with three threads, whatever the machine has, after `change` to its description.
fn open(change: impl FnOnce(&mut DeviceInfo)) -> Runtime<Cpu> {
    let mut info = Cpu::discover().unwrap().remove(0);
    info.compute_units = Some(3);
    change(&mut info);
    Runtime::open(info).unwrap()
}

/// A planner for each SIMD path that the processor has.
fn planners(info: &DeviceInfo, settings: &Settings) -> Vec<Planner> {
    let planner = |name: &str| {
        let simd = Some(name.into());
        Planner::new(
            info,
            Settings {
                simd,
                ..settings.clone()
            },
        )
        .ok()
    };
    let paths = ["avx512", "avx2", "neon", "portable"];
    let planners: Vec<_> = paths.into_iter().filter_map(planner).collect();
    assert!(planners.len() > usize::from(cfg!(target_arch = "aarch64")));
    planners
}

/// A planner for each SIMD path, with each candidate forced and with none.
fn forced_planners(info: &DeviceInfo, workspace_bytes: u64) -> Vec<Planner> {
    let names = planners(info, &Settings::default())[0].candidates(DType::F32);
    let settings = |candidate| Settings {
        workspace_bytes,
        candidate,
        ..Settings::default()
    };
    let candidates = names.into_iter().map(Some).chain([None]);
    candidates
        .flat_map(|name| planners(info, &settings(name)))
        .collect()
}

#[test]
fn a_bad_simd_path_is_refused_with_the_valid_ones() {
    let info = Cpu::discover().unwrap().remove(0);
    let foreign = if cfg!(target_arch = "aarch64") {
        "avx2"
    } else {
        "neon"
    };
    for (name, fault) in [("sse9", "unknown"), (foreign, "lacks")] {
        let settings = Settings {
            simd: Some(name.into()),
            ..Settings::default()
        };
        let message = Planner::new(&info, settings).err().unwrap().to_string();
        assert!(
            [name, fault, "portable"]
                .iter()
                .all(|word| message.contains(word)),
            "{message}"
        );
    }
}

#[test]
fn only_small_dense_products_start_without_the_helpers() {
    let device = open(|_| ());
    let planner = Planner::new(device.info(), Settings::default()).unwrap();
    let zeros = |shape: &[usize]| {
        Array::upload(&device, &vec![0.0_f32; shape.iter().product()], shape).unwrap()
    };
    let is_brief = |job: Result<Job>| job.unwrap().plan().steps[0].source.is_brief();
    let cube = |side| {
        let [a, b, c] = [0; 3].map(|_| zeros(&[side, side]));
        planner.matmul(1.0, &a, &b, 0.0, &c)
    };
    assert!(is_brief(cube(40)));
    assert!(!is_brief(cube(400)));

    let [x, y] = [0; 2].map(|_| zeros(&[50_000]));
    assert!(is_brief(planner.copy(&x, &y)));
    let tan = Expression::apply(Function::Tan, [Expression::input(x.clone())]).unwrap();
    assert!(!is_brief(planner.evaluate("tan", &tan, &y)));
    let matrix = zeros(&[50_000, 32]);
    let column = matrix.view(matrix.layout().select(1, 0).unwrap()).unwrap();
    assert!(!is_brief(planner.copy(&column, &y)));
}

#[test]
fn a_job_for_fewer_threads_is_refused() {
    let device = open(|_| ());
    let ones = || Array::upload(&device, &vec![1.0_f32; 400 * 400], &[400, 400]).unwrap();
    let run = |threads| {
        let mut info = device.info().clone();
        info.compute_units = Some(threads);
        let planner = Planner::new(&info, Settings::default())?;
        let (a, c) = (ones(), ones());
        // Both inputs are packed, into each thread's own scratch memory.
        let a = a.view(a.layout().permute(&[1, 0])?)?;
        let ran = device.run(&planner.matmul(1.0, &a, &a, 0.0, &c)?);
        let right = if ran.is_ok() { 400.0 } else { 1.0 };
        assert_eq!(c.to_vec::<f32>(&device, &planner)?, [right; 400 * 400]);
        ran
    };
    let refusal = run(1).unwrap_err().to_string();
    assert!(refusal.contains("planned for 1 threads"), "{refusal}");
    assert_eq!([run(3), run(5)], [Ok(()), Ok(())]);
}
