//! Criterion benchmarks of the harness's workloads, on the clock of every device present.
//!
//! `cargo bench -p crosskern --features all,criterion --bench devices -- [FILTER]`
//!
//! `CROSSKERN_DEVICE` narrows the devices. A wrong result ends the run before it gets a time.

use std::env;
use std::error::Error;
use std::time::Duration;

use criterion::{Criterion, SamplingMode, Throughput};
use crosskern::Device;
use crosskern::criterion::DeviceTime;
use crosskern_harness::{Call, Failure, Method, Rigor, Verifier, Workload};

/// Small enough for a driver that emulates a GPU.
const EVERYWHERE: [&str; 6] = [
    "saxpy/f32/1024",
    "saxpy/f32/4194304",
    "matmul/f32/256x256x256",
    "einsum/f64/ik,kj->ij/i=300,j=300,k=300",
    "einsum/f32/bij,bjk->bik/b=64,i=32,j=32,k=32",
    "einsum/f32/ij->ji/i=1024,j=1024",
];
const ON_GPUS: [&str; 2] = ["saxpy/f32/33554432", "matmul/f32/4000x4000x4000"];

/// The call that runs `workload`, once it has passed on the buffers that it is timed on.
fn verified<'d>(clock: &'d DeviceTime, workload: &Workload) -> Result<Call<'d>, Failure> {
    let (device, planner) = clock.internals();
    let mut verifier = Verifier::with(
        device,
        &workload.problem()?,
        Method::default().seed,
        Rigor::BeforeTiming,
        0,
    )?;
    let mut call = Call::of_job(device, verifier.operands().job(&planner)?)?;
    verifier.verify(&mut call.enqueue)?;
    Ok(call)
}

fn bench(device: &Device) -> crosskern::Result<()> {
    let (info, clock) = (device.info(), DeviceTime::new(device)?.with_flops());
    eprintln!("{device}: {} clock", clock.clock());
    let mut criterion = Criterion::default()
        .with_measurement(clock.clone())
        .sample_size(20)
        .warm_up_time(Duration::from_secs(1))
        .measurement_time(Duration::from_secs(2))
        .configure_from_args();
    let mut group = criterion.benchmark_group(info.id());
    group.sampling_mode(SamplingMode::Flat);
    let large = ON_GPUS.iter().filter(|_| info.kind.is_gpu());
    for &name in EVERYWHERE.iter().chain(large) {
        let workload: Workload = name.parse()?;
        if !info.supports(workload.dtype()) {
            eprintln!("{device}: {name} is skipped: no {}", workload.dtype());
            continue;
        }
        group.throughput(match workload.is_memory_bound() {
            true => Throughput::BytesDecimal(workload.bytes()),
            false => Throughput::Elements(workload.flops() as u64),
        });
        // Criterion calls the closure once per sample, and never if its filter leaves the name out.
        let mut call = None;
        group.bench_function(name, |bencher| {
            let call = call.get_or_insert_with(|| {
                verified(&clock, &workload).unwrap_or_else(|why| panic!("{device}: {name}: {why}"))
            });
            bencher.iter_custom(|runs| clock.time(runs, &mut call.enqueue).expect("a timed run"));
        });
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let selector = env::var("CROSSKERN_DEVICE")
        .ok()
        .filter(|it| !it.is_empty());
    for info in Device::select(selector.as_deref().unwrap_or("all"))? {
        bench(&Device::from_info(&info)?)?;
    }
    Ok(())
}
