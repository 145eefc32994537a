//! Holds a device's clock against the host's.
//!
//! Drivers get the unit of their timestamps wrong: Apple's OpenCL counts ticks of 125/3 ns as
//! nanoseconds, and wgpu guesses Metal's period from the GPU's name. Short runs then pass every check
//! of a single time, since the host's latency hides the difference.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::{DeviceInfo, Result};

/// The readings end when the rate is known to this factor, or else after `LONGEST`.
const PRECISION: f64 = 1.05;
const LONGEST: Duration = Duration::from_millis(100);
/// A coarse clock needs this long to move by many ticks.
const SHORTEST: Duration = Duration::from_millis(2);
/// The readings of which the promptest starts the interval.
const FIRST_READINGS: usize = 4;
/// What two sound clocks may differ by.
const DRIFT: f64 = 1.02;

/// The least and the most host seconds that can have passed for each second of a device's clock.
#[derive(Clone, Debug, PartialEq)]
pub struct ClockRate(RangeInclusive<f64>);

/// A time of the device, which fell between two of the host.
struct Reading {
    before: Instant,
    device: Duration,
    after: Instant,
}

impl ClockRate {
    /// The rate of the clock of `device`, which a process measures once.
    ///
    /// `read` makes the device take a timestamp, and waits for it. The result is `None` if the device
    /// gives none, or its clock does not advance.
    pub fn of(
        device: &DeviceInfo,
        read: impl FnMut() -> Result<Option<Duration>>,
    ) -> Result<Option<Self>> {
        static KNOWN: Mutex<Vec<(String, Option<ClockRate>)>> = Mutex::new(Vec::new());
        let (id, mut known) = (device.id(), KNOWN.lock());
        if let Some((_, rate)) = known.iter().find(|it| it.0 == id) {
            return Ok(rate.clone());
        }
        let rate = Self::measure(read)?;
        known.push((id, rate.clone()));
        Ok(rate)
    }

    /// The readings follow each other closely, since some devices stop their clock while they idle.
    /// A slow or busy host widens the bounds, and never makes them wrong.
    fn measure(mut read: impl FnMut() -> Result<Option<Duration>>) -> Result<Option<Self>> {
        let mut take = || {
            let before = Instant::now();
            let device = read()?;
            let after = Instant::now();
            Ok(device.map(|device| Reading {
                before,
                device,
                after,
            }))
        };
        let first = (0..FIRST_READINGS).map(|_| take());
        let first: Option<Vec<_>> = first.collect::<Result<_>>()?;
        let Some(first) = (first.into_iter().flatten()).min_by_key(|it| it.after - it.before)
        else {
            return Ok(None);
        };
        while let Some(last) = take()? {
            let rate = Self::between(&first, &last);
            let is_sharp = |Self(bounds): &Self| *bounds.end() <= PRECISION * bounds.start();
            let passed = last.before - first.after;
            if passed > LONGEST || passed > SHORTEST && rate.as_ref().is_some_and(is_sharp) {
                return Ok(rate);
            }
        }
        Ok(None)
    }

    fn between(first: &Reading, last: &Reading) -> Option<Self> {
        let device = last.device.checked_sub(first.device)?;
        let host = [last.before - first.after, last.after - first.before];
        let [least, most] = host.map(|host| host.div_duration_f64(device));
        (!device.is_zero()).then_some(Self(least..=most))
    }

    /// Whether the device's times can be right when multiplied by `scale`.
    pub fn allows(&self, scale: f64) -> bool {
        (self.0.start() / DRIFT..=self.0.end() * DRIFT).contains(&scale)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rate_of(clock: impl Fn(Duration) -> Option<Duration>) -> Option<ClockRate> {
        let start = Instant::now();
        ClockRate::measure(|| Ok(clock(start.elapsed()))).unwrap()
    }

    #[test]
    fn a_clock_allows_its_own_scale_and_no_distant_one() {
        for scale in [1.0, 125.0 / 3.0, 1.0 / 83.333] {
            let rate = rate_of(|time| Some(time.div_f64(scale))).unwrap();
            assert!(rate.allows(scale), "{rate:?}");
            assert!(!rate.allows(scale * 10.0) && !rate.allows(scale / 10.0));
        }
    }

    #[test]
    fn a_clock_that_is_absent_or_does_not_advance_has_no_rate() {
        assert_eq!(rate_of(|_| None), None);
        assert_eq!(rate_of(|_| Some(Duration::from_secs(1))), None);
        assert_eq!(rate_of(|time| Some(Duration::MAX - time)), None);
    }
}
