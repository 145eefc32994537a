//! What each stand-in must not get past the backends.

use std::env;
use std::time::Duration;

use crosskern::{Clock, Device, Error, Grid, Language, Limits, Result, Source, Tensor};

pub struct Case {
    pub name: &'static str,
    pub backends: &'static [&'static str],
    /// The value of `STAND_IN`.
    pub behaviour: &'static str,
    pub run: fn() -> Result<()>,
}

macro_rules! cases {
    ($($run:ident: $backends:expr, $behaviour:literal;)*) => {
        pub const CASES: &[Case] = &[$(Case {
            name: stringify!($run),
            backends: &$backends,
            behaviour: $behaviour,
            run: $run,
        }),*];
    };
}

cases! {
    a_killed_command_buffer_is_an_error: ["wgpu"], "apple";
    a_mac_prefers_metal_and_is_measured: ["wgpu", "opencl"], "apple";
    apples_opencl_stamps_are_scaled: ["opencl"], "apple";
    a_clock_with_a_wrong_rate_is_not_used: ["wgpu", "opencl"], "slow-clock";
    an_integrated_gpu_goes_on_in_the_hosts_memory: ["wgpu"], "apu";
    uploads_work_when_memory_has_run_out: ["wgpu"], "";
    a_failed_opencl_kernel_is_reported: ["opencl"], "fail";
    an_unknown_cuda_status_is_reported: ["cuda"], "";
}

fn tell_driver(variable: &str, value: Option<&str>) {
    // SAFETY: only this thread's calls read the environment, in the stand-in.
    unsafe {
        match value {
            Some(value) => env::set_var(variable, value),
            None => env::remove_var(variable),
        }
    }
}

fn assert_all(found: &[f32], right: f32) {
    assert_eq!(found.iter().find(|&&it| it != right), None);
}

/// Each command buffer of an upload, two launches and a download is killed in turn. wgpu adds some that
/// hold only barriers, so the right result may still come, but never another.
fn a_killed_command_buffer_is_an_error() -> Result<()> {
    let mut errors = 0;
    for nth in 0.. {
        let dev = Device::open("wgpu")?;
        let (x, mut y) = (dev.full(1.0_f32, [1000])?, dev.zeros([1000])?);
        y.saxpy(1.0, &x)?;
        assert_all(&y.to_vec()?, 1.0);
        tell_driver("KILL", Some(&nth.to_string()));
        let mut work = || {
            y.write(&[10.0; 1000])?;
            y.saxpy(2.0, &x)?;
            dev.sync()?;
            y.saxpy(3.0, &x)?;
            y.to_vec()
        };
        let (result, was_killed) = (work(), env::var("KILL").unwrap() == "done");
        tell_driver("KILL", None);
        match result {
            Ok(found) => assert_all(&found, 15.0),
            Err(error) => {
                assert!(error.to_string().contains("the system ended"), "{error}");
                assert!(was_killed && dev.sync().is_err() && x.to_vec().is_err());
                errors += 1;
            }
        }
        if !was_killed {
            break;
        }
    }
    assert!(errors >= 4, "only {errors} killed command buffers mattered");

    // A wait alone must tell, too.
    let dev = Device::open("wgpu")?;
    let mut y = dev.zeros::<f32>([1000])?;
    dev.sync()?;
    let told = (0..4).any(|nth| {
        tell_driver("KILL", Some(&nth.to_string()));
        y.fill(1.0).and_then(|()| dev.sync()).is_err()
    });
    assert!(told);
    Ok(())
}

fn a_mac_prefers_metal_and_is_measured() -> Result<()> {
    let opencl = Device::select("opencl")?.remove(0);
    assert_eq!(opencl.architecture.as_deref(), Some("apple"));
    let dev = Device::best()?;
    let info = dev.info();
    assert_eq!((info.backend, info.kind), ("wgpu", opencl.kind));
    for info in [info, &opencl] {
        assert_eq!(info.limits.watchdog, Some(Limits::APPLE_WATCHDOG));
        assert_eq!(info.capabilities.registers, 128);
    }
    assert!(info.measured.is_some_and(|speed| speed.flops_per_s > 0));
    let a = dev.full(2.0_f32, [512, 512])?;
    dev.start_trace();
    assert_all(&a.matmul(&a)?.to_vec()?, 2048.0);
    assert!(dev.finish_trace()?.summary().launches > 0);
    Ok(())
}

/// The device's time of a wait on the host, between two launches, and the host's time of all that.
fn time_of_a_pause(dev: &Device, pause: Duration) -> Result<crosskern::Timing> {
    let mut y = dev.zeros::<f32>([16])?;
    y.fill(1.0)?;
    dev.time(|| {
        y.fill(2.0).and_then(|()| dev.sync())?;
        std::thread::sleep(pause);
        y.fill(3.0)
    })
}

fn apples_opencl_stamps_are_scaled() -> Result<()> {
    let (dev, pause) = (Device::open("opencl")?, Duration::from_millis(2));
    time_of_a_pause(&dev, pause)?;
    let timing = time_of_a_pause(&dev, pause)?;
    assert_eq!(timing.clock, Clock::Device);
    assert!(timing.elapsed >= pause, "{timing:?}");
    Ok(())
}

fn a_clock_with_a_wrong_rate_is_not_used() -> Result<()> {
    for backend in ["opencl", "wgpu"] {
        let (dev, pause) = (Device::open(backend)?, Duration::from_millis(2));
        let timing = time_of_a_pause(&dev, pause)?;
        assert!(timing.clock == Clock::Host && timing.elapsed >= pause);
        // A clock that runs fast still fits inside a much longer wait of the host's.
        let mut y = dev.zeros::<f32>([16])?;
        let timing = dev.time(|| {
            std::thread::sleep(Duration::from_millis(200));
            y.fill(1.0)
        })?;
        assert_eq!(timing.clock, Clock::Host, "{backend}");
    }
    Ok(())
}

fn an_integrated_gpu_goes_on_in_the_hosts_memory() -> Result<()> {
    let dev = Device::open("wgpu")?;
    assert_eq!(dev.memory().budget, (1 << 30) + (16 << 20));
    let (x, mut y) = (dev.full(1.0_f32, [8 << 20])?, dev.full(2.0, [8 << 20])?);
    y.saxpy(3.0, &x)?;
    assert_all(&y.to_vec()?, 5.0);
    Ok(())
}

fn uploads_work_when_memory_has_run_out() -> Result<()> {
    const LEN: usize = 24 << 20;
    let dev = Device::open("wgpu")?;
    let (mut y, mut small) = (dev.zeros::<f32>([LEN])?, dev.zeros::<f32>([4])?);
    dev.sync()?;
    tell_driver("FULL", Some("1"));
    // What is left of the allocator's blocks goes too.
    let mut filling: Vec<Tensor<f32>> = Vec::new();
    for len in [1 << 18, 1 << 12] {
        while let Ok(tensor) = dev.zeros([len]) {
            filling.push(tensor);
        }
    }
    assert!(matches!(
        dev.zeros::<f32>([LEN]),
        Err(Error::OutOfMemory { .. })
    ));
    y.write(&vec![7.0; LEN])?;
    for value in 0..100_u8 {
        small.fill(value.into())?;
        small.write(&[value.into(); 4])?;
    }
    assert_all(&y.to_vec()?, 7.0);
    assert_all(&small.to_vec()?, 99.0);
    Ok(())
}

fn a_failed_opencl_kernel_is_reported() -> Result<()> {
    type Wait = fn(&Device, &Tensor<f32>) -> Result<()>;
    let waits: [Wait; 4] = [
        |dev, _| dev.sync(),
        |_, y| y.to_vec().map(drop),
        |dev, y| y.read_async(dev.pinned(7)?)?.wait().map(drop),
        |dev, y| dev.time(|| y.clone().fill(1.0)).map(drop),
    ];
    for (wait, is_replayed) in waits.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let dev = Device::open("opencl")?;
        let code = "kernel void one(global float *y) { y[get_global_id(0)] = 1; }";
        let kernel = dev.compile(&Source::new(Language::OpenClC, code, "one"))?;
        let (y, mut other) = (dev.zeros::<f32>([7])?, dev.zeros::<f32>([7])?);
        // SAFETY: each of the seven work items writes its own element.
        let launch = || unsafe { dev.launch(&kernel, Grid::linear(1, 7), &[(&y).into()]) };
        match is_replayed {
            true => dev.record(launch)?.replay(1)?,
            false => launch()?,
        }
        (0..100).try_for_each(|_| other.fill(2.0))?;
        let error = wait(&dev, &y).unwrap_err().to_string();
        assert!(error.contains("CL_OUT_OF_RESOURCES"), "{error}");
        assert!(y.to_vec().is_err());
    }
    Ok(())
}

fn an_unknown_cuda_status_is_reported() -> Result<()> {
    let error = Device::open("cuda").unwrap_err().to_string();
    assert!(error.contains("CUDA_ERROR_YET_TO_COME"), "{error}");
    Ok(())
}
