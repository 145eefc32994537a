//! Recording on a rayon worker, which runs other jobs while it waits.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use crosskern::{Device, Error, Result};
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::typical::expect;

pub const STANDALONE: &[crate::Standalone] = &[
    ("stealing::a_queued_job_is_not_recorded", queued_job),
    ("stealing::many_jobs_record_at_once", many_jobs),
    ("stealing::a_wait_for_another_job_is_an_error", waiting),
];

fn pool(threads: usize) -> ThreadPool {
    ThreadPoolBuilder::new()
        .num_threads(threads)
        .build()
        .unwrap()
}

/// One job lies in the worker's own queue and one comes from outside, while it waits in each way.
fn queued_job() -> Result<()> {
    let (dev, other) = (Device::open("cpu")?, pool(1));
    let waits: [&(dyn Fn() + Sync); 2] = [&|| _ = rayon::yield_now(), &|| {
        other.install(|| thread::sleep(Duration::from_millis(20)));
    }];
    for wait in waits {
        let (one, (sender, made)) = (pool(1), mpsc::channel());
        let job = || {
            let (dev, sender) = (dev.clone(), sender.clone());
            move || sender.send(dev.full(7.0_f32, [10])).unwrap()
        };
        let mut y = dev.zeros::<f32>([10])?;
        let recording = one.install(|| {
            rayon::spawn(job());
            thread::scope(|scope| drop(scope.spawn(|| one.spawn(job()))));
            dev.record(|| {
                (0..3).for_each(|_| wait());
                y.fill(2.0)
            })
        })?;
        (made.iter().take(2)).try_for_each(|tensor| expect(&tensor?, 7.0))?;
        assert_eq!(recording.launches(), 1);
        expect(&y, 0.0)?;
        recording.replay(1)?;
        expect(&y, 2.0)?;
    }
    Ok(())
}

fn many_jobs() -> Result<()> {
    let dev = Device::open("cpu")?;
    let job = |nth: u16| {
        let (x, mut y) = (dev.full(f32::from(nth), [10])?, dev.zeros([10])?);
        let recording = dev.record(|| {
            let nap = |_| thread::sleep(Duration::from_micros(200));
            (0..8).into_par_iter().with_max_len(1).for_each(nap);
            y.saxpy(1.0, &x)
        })?;
        assert_eq!(recording.launches(), 1);
        recording.replay(2)?;
        expect(&y, 2.0 * f32::from(nth))
    };
    pool(4).install(|| (0..200).into_par_iter().with_max_len(1).try_for_each(job))
}

/// Only the recording thread can run the job that it waits for.
fn waiting() -> Result<()> {
    let (dev, (sender, made)) = (Device::open("cpu")?, mpsc::channel());
    let (recorded, made) = pool(1).install(move || {
        let own = dev.clone();
        rayon::spawn(move || sender.send(own.full(7.0_f32, [10])).unwrap());
        let mut tensor = None;
        let recorded = dev.record(|| {
            while tensor.is_none() {
                rayon::yield_now();
                tensor = made.try_recv().ok();
            }
            Ok(())
        });
        (recorded, tensor.unwrap())
    });
    assert!(matches!(recorded, Err(Error::Invalid { .. })));
    assert_eq!(made.err(), recorded.err());
    Ok(())
}
