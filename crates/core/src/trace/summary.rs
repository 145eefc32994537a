//! Where the time of a trace went.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use super::{Activity, Trace};
use crate::Direction;

/// A longer gap between two kernels is the host's own work, and no cost of launching.
const LAUNCH_GAP: Duration = Duration::from_micros(500);
/// Fewer launches than this are no loop.
const MIN_LAUNCHES: u64 = 10;
/// The kernels that the text lists.
const KERNELS_SHOWN: usize = 12;

/// The device's time in one kernel, or in the replays of one sequence.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelTime {
    /// The kernel's label.
    pub name: String,
    /// How often it ran.
    pub launches: u64,
    /// The time of all its runs.
    pub total: Duration,
}

/// The figures of a [`Trace`]. They leave out the events that it dropped.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TraceSummary {
    /// The device.
    pub device: String,
    /// From the start of the trace to its end.
    pub elapsed: Duration,
    /// The kernels, longest first.
    pub kernels: Vec<KernelTime>,
    /// The launches of all kernels.
    pub launches: u64,
    /// The device's time in all kernels.
    pub kernel_time: Duration,
    /// The time of all copies, some of which may overlap with other work.
    pub copy_time: Duration,
    /// Bytes copied to the device.
    pub uploaded_bytes: u64,
    /// Bytes copied from the device.
    pub downloaded_bytes: u64,
    /// The time with no kernel and no copy, between the device's first work and its last.
    pub idle_time: Duration,
    /// The number of gaps that make up the idle time.
    pub idle_gaps: u64,
    /// The longest of them.
    pub longest_gap: Duration,
    /// The part of the idle time in short gaps between two kernels.
    pub launch_gap_time: Duration,
    /// The host's time in the compiler.
    pub compile_time: Duration,
    /// The host's time in the driver's allocator.
    pub alloc_time: Duration,
    /// The host's time waiting for the device.
    pub wait_time: Duration,
    /// Events that the trace had no room or no time stamp for.
    pub dropped_events: u64,
}

impl Trace {
    /// Adds the trace up.
    pub fn summary(&self) -> TraceSummary {
        let mut sum = TraceSummary {
            device: self.device.clone(),
            elapsed: self.elapsed,
            dropped_events: self.dropped,
            ..TraceSummary::default()
        };
        let mut kernels = BTreeMap::<&str, KernelTime>::new();
        // The end of the device's work so far, and whether a kernel ended it.
        let mut busy: Option<(Duration, bool)> = None;
        for span in &self.spans {
            let (work, time) = (&span.work, span.duration());
            if !span.is_on_device() {
                match work.activity {
                    Activity::Compile => sum.compile_time += time,
                    Activity::Alloc => sum.alloc_time += time,
                    Activity::Wait => sum.wait_time += time,
                    Activity::Copy(Direction::Upload) => sum.uploaded_bytes += work.bytes,
                    Activity::Copy(Direction::Download) => sum.downloaded_bytes += work.bytes,
                    Activity::Launch => {}
                }
                continue;
            }
            let is_kernel = work.activity == Activity::Launch;
            if is_kernel {
                let kernel = kernels.entry(&work.name).or_default();
                kernel.launches += work.launches;
                kernel.total += time;
                sum.launches += work.launches;
                sum.kernel_time += time;
            } else {
                sum.copy_time += time;
            }
            if let Some((end, was_kernel)) = busy
                && span.time.start > end
            {
                sum.add_gap(span.time.start - end, was_kernel && is_kernel);
            }
            busy = busy.max(Some((span.time.end, is_kernel)));
        }
        let named = |(name, kernel): (&str, _)| KernelTime {
            name: name.into(),
            ..kernel
        };
        sum.kernels = kernels.into_iter().map(named).collect();
        (sum.kernels).sort_by_key(|kernel| std::cmp::Reverse(kernel.total));
        sum
    }
}

impl TraceSummary {
    fn add_gap(&mut self, gap: Duration, is_between_kernels: bool) {
        self.idle_time += gap;
        self.idle_gaps += 1;
        self.longest_gap = self.longest_gap.max(gap);
        if is_between_kernels && gap < LAUNCH_GAP {
            self.launch_gap_time += gap;
        }
    }

    /// A sentence with the cure, if copies or the gaps between launches take longer than the kernels.
    pub fn diagnosis(&self) -> Option<String> {
        let (kernels, copies, gaps) = (self.kernel_time, self.copy_time, self.launch_gap_time);
        if copies > kernels.max(gaps) {
            return Some(format!(
                "Copies dominate: {copies:.1?} against {kernels:.1?} in kernels. Keep the data on \
                 the device, or overlap the copies from pinned memory."
            ));
        }
        (gaps > kernels && self.launches >= MIN_LAUNCHES).then(|| {
            format!(
                "Launches dominate: the device waits {gaps:.1?} between kernels that take \
                 {kernels:.1?}. Sync less often, replay a recording, or do more in each kernel."
            )
        })
    }
}

impl fmt::Display for TraceSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}, traced for {:.1?}", self.device, self.elapsed)?;
        let (time, launches) = (self.kernel_time, self.launches);
        writeln!(f, "kernels {time:>9.1?} in {launches} launches")?;
        for kernel in self.kernels.iter().take(KERNELS_SHOWN) {
            let (total, launches) = (kernel.total, kernel.launches);
            let each = total.div_f64(launches.max(1) as f64);
            let name = kernel.name.escape_debug();
            writeln!(f, "        {total:>9.1?} = {launches} x {each:.1?}  {name}")?;
        }
        if let Some(more @ 1..) = self.kernels.len().checked_sub(KERNELS_SHOWN) {
            writeln!(f, "        and {more} more")?;
        }
        let (time, up, down) = (self.copy_time, self.uploaded_bytes, self.downloaded_bytes);
        writeln!(f, "copies  {time:>9.1?} for {up} bytes up and {down} down")?;
        let (time, gaps, most) = (self.idle_time, self.idle_gaps, self.longest_gap);
        writeln!(f, "idle    {time:>9.1?} in {gaps} gaps of up to {most:.1?}")?;
        write!(
            f,
            "host    {:>9.1?} compiling, {:.1?} allocating, {:.1?} waiting",
            self.compile_time, self.alloc_time, self.wait_time
        )?;
        if let dropped @ 1.. = self.dropped_events {
            write!(f, "\n{dropped} events were dropped, and are not counted.")?;
        }
        (self.diagnosis()).map_or(Ok(()), |sentence| write!(f, "\n{sentence}"))
    }
}

#[cfg(test)]
mod tests {
    use super::super::{MAX_SPANS, Work};
    use super::*;

    /// The summary of the device's `work`, each from one microsecond to another.
    fn summarize(work: impl IntoIterator<Item = (Work, u64, u64)>) -> TraceSummary {
        let mut trace = Trace::new("device".into());
        let start = trace.start;
        let at = |micros| start + Duration::from_micros(micros);
        for (work, from, to) in work {
            trace.push_device(work, at(from)..at(to));
        }
        trace.closed().summary()
    }

    fn kernels(count: u64, busy: u64) -> impl Iterator<Item = (Work, u64, u64)> {
        (0..count).map(move |step| (Work::launches("step", 1), 10 * step, 10 * step + busy))
    }

    #[test]
    fn the_diagnosis_names_what_takes_longest() {
        assert_eq!(summarize(kernels(20, 9)).diagnosis(), None);
        let gappy = summarize(kernels(20, 2));
        assert_eq!((gappy.idle_gaps, gappy.idle_time.as_micros()), (19, 152));
        assert!(gappy.diagnosis().unwrap().starts_with("Launches"));
        let copy = (Work::copy(Direction::Upload, 8), 0, 900);
        let covered = summarize(kernels(20, 2).chain([copy]));
        assert_eq!(covered.idle_gaps, 0);
        assert!(covered.diagnosis().unwrap().starts_with("Copies"));
    }

    #[test]
    fn a_full_trace_counts_what_it_drops() {
        let summary = summarize(kernels(MAX_SPANS as u64 + 7, 9));
        assert_eq!(summary.launches, MAX_SPANS as u64);
        assert!(summary.to_string().contains("7 events were dropped"));
    }
}
