//! Keeps one library's idle worker threads off the cores while another is timed.
//!
//! Thread pools spin for a while after their last task: rayon's for microseconds, OpenBLAS's for
//! tens of milliseconds.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// Outlasts the spinning of the peers that are known.
const LONGEST_WAIT: Duration = Duration::from_millis(250);
/// Outlasts the spinning of the device's own workers.
const OWN_SPIN: Duration = Duration::from_millis(1);

/// Waits until this is the process's only running thread, or for a fixed time where that is unknown.
pub(super) fn wait_until_alone() {
    let began = Instant::now();
    while running_threads() != Some(1) && began.elapsed() < LONGEST_WAIT {
        sleep(Duration::from_millis(2));
    }
}

/// Lets the device's workers fall asleep, while this core stays awake.
pub(super) fn outlast_own_workers() {
    let began = Instant::now();
    while began.elapsed() < OWN_SPIN {
        std::thread::yield_now();
    }
}

fn running_threads() -> Option<usize> {
    let tasks = fs::read_dir("/proc/self/task").ok()?.flatten();
    let stats = tasks.filter_map(|task| fs::read_to_string(task.path().join("stat")).ok());
    // The state follows the thread's name, which is in parentheses and may contain any.
    let runs =
        |stat: &String| (stat.rsplit_once(") ")).is_some_and(|(_, rest)| rest.starts_with('R'));
    Some(stats.filter(runs).count())
}
