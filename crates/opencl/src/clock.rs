//! A device's profiling clock: its unit, and its times on the host's clock.

use std::ops::Range;
use std::time::{Duration, Instant};

use cl3::event::CL_PROFILING_COMMAND_END;
use crosskern_core::{ClockRate, DeviceInfo, Result};
use parking_lot::Mutex;

use crate::handle::Handle;

/// The nanoseconds in a tick: as the standard has it, and as Apple's driver has it on Apple silicon.
const TICKS: [[u64; 2]; 2] = [[1, 1], [125, 3]];

/// One of an event's profiling times in ticks, if the driver kept it.
fn ticks(event: &Handle, edge: u32) -> Option<u64> {
    let time = cl3::event::get_event_profiling_info(event.raw(), edge).ok()?;
    Some(u64::from(time)).filter(|&time| time > 0)
}

/// Relates a device's clock to the host's.
///
/// A command is stamped as queued during the call that enqueues it, so each traced command bounds the
/// offset between the clocks. One offset serves all commands, which keeps their order and gaps, and it
/// moves only as far as a bound demands, which follows drift. OpenCL 1.2 has no call that reads both.
pub(crate) struct Clock {
    /// The nanoseconds in a tick, as a fraction.
    tick: [u64; 2],
    anchor: Mutex<Option<(u64, Instant)>>,
}

impl Clock {
    /// `None` if the device's clock keeps pace with the host's in no known unit.
    ///
    /// `run` gives the event of a command that has ended.
    pub fn of(info: &DeviceInfo, mut run: impl FnMut() -> Result<Handle>) -> Result<Option<Self>> {
        let read = || Ok(ticks(&run()?, CL_PROFILING_COMMAND_END).map(Duration::from_nanos));
        let rate = ClockRate::of(info, read)?;
        let fits = |[x, y]: &[u64; 2]| {
            rate.as_ref()
                .is_some_and(|it| it.allows(*x as f64 / *y as f64))
        };
        Ok(TICKS.into_iter().find(fits).map(|tick| Self {
            tick,
            anchor: Mutex::default(),
        }))
    }

    /// One of an event's profiling times in nanoseconds, if the driver kept it.
    pub fn stamp(&self, event: &Handle, edge: u32) -> Option<u64> {
        let [numerator, denominator] = self.tick.map(u128::from);
        u64::try_from(u128::from(ticks(event, edge)?) * numerator / denominator).ok()
    }

    /// The host's time at the device's time `queued`, which is known to lie within `call`.
    pub fn place(&self, queued: u64, call: &Range<Instant>) -> Instant {
        let mut anchor = self.anchor.lock();
        let expected = anchor.and_then(|known| shifted(known, queued));
        let host = expected.unwrap_or(call.start).clamp(call.start, call.end);
        *anchor = Some((queued, host));
        host
    }
}

/// The host's time at the device's `time`, given one moment on both clocks.
pub(crate) fn shifted((device, host): (u64, Instant), time: u64) -> Option<Instant> {
    let distance = Duration::from_nanos(time.abs_diff(device));
    match time < device {
        true => host.checked_sub(distance),
        false => host.checked_add(distance),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_offset_moves_only_when_a_call_contradicts_it() {
        let (tick, anchor) = (TICKS[0], Mutex::default());
        let (clock, origin) = (Clock { tick, anchor }, Instant::now());
        let at = |nanoseconds| origin + Duration::from_nanos(nanoseconds);
        assert_eq!(clock.place(5000, &(at(0)..at(90))), at(0));
        assert_eq!(clock.place(5200, &(at(150)..at(250))), at(200));
        assert_eq!(clock.place(5400, &(at(430)..at(500))), at(430));
        assert_eq!(clock.place(5100, &(at(100)..at(140))), at(130));
        assert_eq!(clock.place(6000, &(at(900)..at(950))), at(950));
    }
}
