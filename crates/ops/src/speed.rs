//! Measures a GPU whose speed does not follow from its description.
//!
//! Planners need the speed only to keep launches within a watchdog's time, so a rough and low figure
//! serves. It is taken by the host's clock, once for each device and driver, and kept in the cache.

use std::time::{Duration, Instant};

use crosskern_core::{DType, DeviceInfo, Error, Executor, Job, Language, Result, Speed};
use crosskern_disk::DiskCache;
use parking_lot::Mutex;

use crate::{Array, Planner, Settings};

/// The peak probe grows until it takes this long, so that the host's latency is a small part.
const LONG_ENOUGH: Duration = Duration::from_millis(2);
/// The most that is copied to measure the bandwidth.
const COPY_BYTES: u64 = 32 << 20;
const RUNS: usize = 3;

/// `info`, with its measured speed if a planner needs one. `open` opens the device for that.
///
/// A device that cannot be measured, perhaps for a passing lack of memory, is planned for as a slow one.
pub fn with_speed(
    mut info: DeviceInfo,
    open: impl FnOnce(DeviceInfo) -> Result<Box<dyn Executor>>,
) -> DeviceInfo {
    /// Also where the cache is off, a process measures a device once.
    static KNOWN: Mutex<Vec<(String, Speed)>> = Mutex::new(Vec::new());

    let is_known = info.capabilities.megahertz.is_some() && info.compute_units.is_some();
    if is_known || info.limits.watchdog.is_none() || info.language == Language::Rust {
        return info;
    }
    let key = format!("{:?}", (info.backend, &info.name, &info.driver));
    let mut known = KNOWN.lock();
    if let Some((_, speed)) = known.iter().find(|it| it.0 == key) {
        info.measured = Some(*speed);
        return info;
    }
    let cache = crosskern_disk::root().map(|root| DiskCache::speeds(&root));
    let stored = cache.as_ref().and_then(|cache| read(cache, &key));
    info.measured = stored.or_else(|| {
        let speed = open(info.clone()).and_then(|it| measure(&*it)).ok()?;
        let [flops, bytes] = [speed.flops_per_s, speed.bytes_per_s].map(u64::to_le_bytes);
        // A cache that cannot be written costs only another measurement.
        let _ = cache.map(|cache| cache.write(&key, &[&flops, &bytes]));
        Some(speed)
    });
    known.extend(info.measured.map(|speed| (key, speed)));
    info
}

fn read(cache: &DiskCache, key: &str) -> Option<Speed> {
    let number = |bytes: Vec<u8>| Some(u64::from_le_bytes(bytes.try_into().ok()?));
    let [flops_per_s, bytes_per_s] = cache.read(key)?.map(number);
    Some(Speed {
        flops_per_s: flops_per_s?,
        bytes_per_s: bytes_per_s?,
    })
}

fn measure(device: &dyn Executor) -> Result<Speed> {
    let (info, dtype) = (device.info(), DType::F32);
    let planner = Planner::new(info, Settings::default())?;
    let (mut iterations, mut flops) = (4, 0.0);
    let flops_per_s = loop {
        let probe = planner.peak_probe(device, dtype, iterations)?;
        let time = fastest(device, &probe.job)?;
        if time >= LONG_ENOUGH || probe.flops <= flops {
            let results: Vec<f32> = probe.output.to_vec(device, &planner)?;
            if results.iter().any(|&it| f64::from(it) != probe.expected) {
                return Err(Error::Driver {
                    device: info.to_string(),
                    operation: "measuring",
                    message: "the probe's result is wrong".into(),
                });
            }
            break probe.flops / time.as_secs_f64();
        }
        (iterations, flops) = (4 * iterations, probe.flops);
    };

    let room = info.limits.buffer_bytes.min(info.limits.memory_bytes / 4);
    let len = COPY_BYTES.min(room) as usize / dtype.size();
    // SAFETY: the fill writes all of `from`, and the copy all of `to`, before anything reads them.
    let [from, to] = [(); 2].map(|()| unsafe { Array::uninit(device, dtype, &[len]) });
    let (from, to) = (from?, to?);
    device.run(&planner.fill(1.0, &from)?)?;
    let time = fastest(device, &planner.copy(&from, &to)?)?;
    Ok(Speed {
        flops_per_s: flops_per_s as u64,
        bytes_per_s: ((2 * len * dtype.size()) as f64 / time.as_secs_f64()) as u64,
    })
}

fn fastest(device: &dyn Executor, job: &Job) -> Result<Duration> {
    device.prepare(job.plan())?;
    (0..RUNS).try_fold(Duration::MAX, |best, _| {
        device.sync()?;
        let start = Instant::now();
        device.run(job).and_then(|()| device.sync())?;
        Ok(best.min(start.elapsed()))
    })
}
