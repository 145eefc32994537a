//! A search that runs on all cores until its time is up.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use super::contest::Contest;
use super::random::Random;
use super::tree::Tree;
use super::{Search, SearchProgress};

const REPORT_EVERY: Duration = Duration::from_millis(50);
/// A thread aims at this many contests, so that little is lost in the last one.
const CONTESTS: u32 = 8;

/// The best tree found by the time that `search` has run out, or has been told to stop. `best` is the one to beat, and
/// `admit` makes a tree fit or refuses it.
pub(super) fn improve<'a>(
    (base, cap): (&Tree<'a>, f64),
    best: Tree<'a>,
    (search, start, time): (&Search<'_>, Instant, Duration),
    admit: &(dyn Fn(Tree<'a>) -> Option<Tree<'a>> + Sync),
) -> Tree<'a> {
    let (best, is_stopped) = (Mutex::new(best), AtomicBool::new(false));
    let best_so_far = || best.lock().expect("no holder of the lock panics");
    let is_over = || is_stopped.load(Relaxed) || start.elapsed() >= time;
    let work = |seed: u64| {
        let random = Random::new(seed);
        let mut contest = Contest {
            base,
            cap,
            random,
            is_over: &is_over,
        };
        for round in (0_u64..).take_while(|_| !is_over()) {
            let left = time.saturating_sub(start.elapsed());
            let work = (time / CONTESTS)
                .min(left / 2)
                .max(REPORT_EVERY)
                .as_nanos()
                .min(1 << 34) as u64;
            // New trees come first, and the last third of the time goes to the best.
            let found = if round % 3 == 2 || left < time / 3 {
                let mut tree = best_so_far().clone();
                contest.improve(&mut tree, work / 2);
                Some(tree)
            } else {
                contest.run(Vec::new(), work)
            };
            if let Some(tree) = found.and_then(admit) {
                let mut best = best_so_far();
                if tree.total().beats(best.total()) {
                    *best = tree;
                }
            }
        }
    };
    thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, usize::from) as u64;
        let spawn = |core| thread::Builder::new().spawn_scoped(scope, move || work(1 + core));
        let workers = Vec::from_iter((0..cores).flat_map(spawn));
        while workers.iter().any(|worker| !worker.is_finished()) {
            let progress = {
                let best = best_so_far();
                SearchProgress {
                    elapsed: start.elapsed(),
                    cost: best.terms() * best.slices() as f64,
                    slices: best.slices(),
                }
            };
            if search.watch.is_some_and(|watch| !watch(progress)) {
                is_stopped.store(true, Relaxed);
            }
            thread::sleep(REPORT_EVERY);
        }
    });
    best.into_inner().expect("no holder of the lock panics")
}
