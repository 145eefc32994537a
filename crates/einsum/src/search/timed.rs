//! A search that runs on all cores until its time is up.

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use super::random::Random;
use super::tournament::Tournament;
use super::tree::Tree;
use super::{Search, SearchProgress};

const REPORT_EVERY: Duration = Duration::from_millis(50);
/// A thread aims at this many tournaments, so that little is lost in the last one.
const TOURNAMENTS: u32 = 8;

/// Tells the caller of a timed search how it stands, and remembers being told to stop.
pub(super) struct Watch<'a> {
    watcher: Option<&'a dyn Fn(SearchProgress) -> bool>,
    start: Instant,
    latest: Cell<SearchProgress>,
    is_stopped: Cell<bool>,
}

impl<'a> Watch<'a> {
    pub fn new(search: &Search<'a>, start: Instant) -> Self {
        Self {
            watcher: search.watch.filter(|_| search.time.is_some()),
            start,
            latest: Cell::new(SearchProgress {
                elapsed: Duration::ZERO,
                cost: f64::INFINITY,
                slices: 1,
            }),
            is_stopped: Cell::new(false),
        }
    }

    /// Makes `best` the subject of the next reports.
    pub fn note(&self, best: &Tree) {
        let (cost, slices) = (best.terms() * best.slices() as f64, best.slices());
        self.latest.set(SearchProgress {
            cost,
            slices,
            ..self.latest.get()
        });
    }

    /// Reports first, if that is due.
    pub fn is_stopped(&self) -> bool {
        if let Some(watcher) = self.watcher.filter(|_| !self.is_stopped.get()) {
            let (latest, elapsed) = (self.latest.get(), self.start.elapsed());
            if elapsed >= latest.elapsed + REPORT_EVERY && latest.cost.is_finite() {
                self.latest.set(SearchProgress { elapsed, ..latest });
                self.is_stopped.set(!watcher(self.latest.get()));
            }
        }
        self.is_stopped.get()
    }
}

/// The best tree found until `time` has passed, or `watch` is told to stop. `best` is the one to beat, and
/// `admit` makes a tree fit or refuses it.
pub(super) fn improve<'a>(
    (base, cap): (&Tree<'a>, f64),
    best: Tree<'a>,
    (watch, time): (&Watch<'_>, Duration),
    admit: &(dyn Fn(Tree<'a>) -> Option<Tree<'a>> + Sync),
) -> Tree<'a> {
    let (best, is_stopped, start) = (Mutex::new(best), AtomicBool::new(false), watch.start);
    let best_so_far = || best.lock().expect("no holder of the lock panics");
    let is_over = || is_stopped.load(Relaxed) || start.elapsed() >= time;
    let work = |seed: u64| {
        let random = Random::new(seed);
        let mut tournament = Tournament {
            base,
            cap,
            random,
            is_over: &is_over,
        };
        for round in (0_u64..).take_while(|_| !is_over()) {
            let left = time.saturating_sub(start.elapsed());
            let work = (time / TOURNAMENTS)
                .min(left / 2)
                .max(REPORT_EVERY)
                .as_nanos()
                .min(1 << 34) as u64;
            // New trees come first, and the last third of the time goes to the best.
            let found = if round % 3 == 2 || left < time / 3 {
                let mut tree = best_so_far().clone();
                tournament.improve(&mut tree, work / 2);
                Some(tree)
            } else {
                tournament.run(Vec::new(), work)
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
            watch.note(&best_so_far());
            is_stopped.store(watch.is_stopped(), Relaxed);
            thread::sleep(REPORT_EVERY);
        }
    });
    best.into_inner().expect("no holder of the lock panics")
}
