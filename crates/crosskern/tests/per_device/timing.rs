//! The sampling benchmark and the criterion measurement, on every device.

use std::cell::Cell;
use std::thread::sleep;
use std::time::Duration;

use criterion::Throughput;
use criterion::measurement::Measurement;
use crosskern::criterion::DeviceTime;
use crosskern::{BenchOptions, Clock, Device, DeviceInfo, Error, Result};
use libtest_mimic::Trial;

const PAUSE: Duration = Duration::from_millis(10);

fn quick() -> BenchOptions {
    BenchOptions::new().hot(true).max_time(Duration::ZERO)
}

fn statistics_describe_the_samples(dev: &Device) -> Result<()> {
    let (x, mut y) = (dev.full(1.0_f32, [999])?, dev.zeros([999])?);
    let (mut same, options) = (y.clone(), quick().hot(false).samples(7, 7));
    let timed = dev.bench_with_reset(options, || same.fill(1.0), || y.saxpy(2.0, &x))?;
    assert_eq!(y.to_vec()?, [3.0; 999]);

    let mut sorted = timed.samples.clone();
    sorted.sort();
    let (count, range) = (sorted.len(), sorted[6] - sorted[0]);
    assert_eq!((count, timed.min, timed.median), (7, sorted[0], sorted[3]));
    let mean = sorted.iter().sum::<Duration>() / 7;
    assert!(timed.mean.abs_diff(mean) <= Duration::from_nanos(1));
    assert!(range / 4 <= timed.deviation && timed.deviation <= range);
    let ending = format!("n = 7, cold, {} clock)", timed.clock);
    assert!(timed.to_string().ends_with(&ending), "{timed}");
    Ok(())
}

fn every_run_follows_a_reset(dev: &Device) -> Result<()> {
    let (mut y, is_fresh) = (dev.zeros::<f32>([999])?, Cell::new(false));
    let reset = || {
        assert!(!is_fresh.replace(true));
        Ok(())
    };
    let work = || {
        assert!(is_fresh.replace(false));
        y.fill(1.0)
    };
    dev.bench_with_reset(quick(), reset, work).map(drop)
}

/// A gate would hide the pause, since the device would not start until after it.
fn work_that_waits_keeps_all_its_time(dev: &Device) -> Result<()> {
    let mut y = dev.zeros::<f32>([999])?;
    let timed = dev.bench(quick(), || {
        y.fill(1.0)?;
        sleep(PAUSE);
        y.fill(2.0)?;
        y.to_vec().map(|found| assert_eq!(found, [2.0; 999]))
    })?;
    assert!(timed.median >= PAUSE / 3, "{timed}");
    Ok(())
}

fn an_error_in_any_run_comes_back(dev: &Device) -> Result<()> {
    let mut y = dev.zeros::<f32>([999])?;
    let refusal = y.write(&[]).unwrap_err();
    // These fall in the first run, the warm-up, the trial of the gate and the samples.
    for (failing, in_reset) in [(1, false), (2, true), (4, false), (12, false), (12, true)] {
        let runs = Cell::new(0);
        let outcome = |is_reset| match is_reset == in_reset && runs.get() == failing {
            true => Err(refusal.clone()),
            false => Ok(()),
        };
        let reset = || {
            runs.set(runs.get() + 1);
            outcome(true)
        };
        let work = || y.fill(1.0).and_then(|()| outcome(false));
        let result = dev.bench_with_reset(quick().samples(20, 20), reset, work);
        assert_eq!((result, runs.get()), (Err(refusal.clone()), failing));
    }
    y.to_vec().map(|found| assert_eq!(found, [1.0; 999]))
}

fn misuse_is_refused(dev: &Device) -> Result<()> {
    let idle = |options| dev.bench(options, || Ok(())).map(drop);
    for refused in [
        idle(quick().samples(0, 5)),
        idle(quick().samples(6, 5)),
        idle(quick().stability(f64::NAN)),
        dev.record(|| idle(quick())).map(drop),
        dev.bench(quick(), || idle(quick())).map(drop),
    ] {
        assert!(matches!(refused, Err(Error::Invalid { .. })), "{refused:?}");
    }
    idle(quick().samples(1, 1))
}

fn criterion_spans_the_work_and_names_the_clock(dev: &Device) -> Result<()> {
    let time = DeviceTime::new(dev)?.with_flops();
    let (x, mut y) = (dev.full(1.0_f32, [999])?, dev.zeros([999])?);
    time.time(3, || y.saxpy(2.0, &x))?;
    let batch = time.start();
    y.saxpy(2.0, &x)?;
    dev.sync()?;
    sleep(PAUSE);
    y.saxpy(2.0, &x)?;
    assert!(time.end(batch) >= PAUSE / 2);
    assert_eq!(y.to_vec()?, [10.0; 999]);

    let is_host = time.clock() == Clock::Host;
    assert!(is_host || !dev.info().id().starts_with("cpu"));
    let label = if is_host { " (host)" } else { "" };
    let (format, flops) = (time.formatter(), Throughput::Elements(4000));
    assert_eq!(format.format_value(2000.0), format!("2.0000 µs{label}"));
    let rate = format.format_throughput(&flops, 2000.0);
    assert_eq!(rate, format!("2.0000 GFLOP/s{label}"));
    Ok(())
}

macro_rules! named {
    ($($case:ident),*) => { [$((stringify!($case), $case as fn(&Device) -> Result<()>)),*] };
}

pub fn trials_of(info: DeviceInfo) -> impl Iterator<Item = Trial> {
    let cases = named![
        statistics_describe_the_samples,
        every_run_follows_a_reset,
        work_that_waits_keeps_all_its_time,
        an_error_in_any_run_comes_back,
        misuse_is_refused,
        criterion_spans_the_work_and_names_the_clock
    ];
    cases.into_iter().map(move |(name, case)| {
        let (name, info) = (format!("{}::{name}", info.id()), info.clone());
        Trial::test(name, move || Ok(case(&Device::from_info(&info)?)?))
    })
}
