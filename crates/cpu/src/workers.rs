//! The threads that help the caller with a launch.
//!
//! The caller posts its task on a board, works on it, and takes it down. Helpers hold the board's
//! read lock while they work, so taking the task down is the barrier between launches, and it waits
//! only for helpers that came: one that wakes late delays nobody. A helper is a rayon job that
//! watches the board for a moment after each task, and then ends, which lets rayon park its thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::time::Instant;
use std::{hint, ptr, thread};

use parking_lot::{Mutex, RwLock};
use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};

use crate::affinity::{Affinity, CALLER};
use crate::solo::{PATIENCE, Solo};
use crate::task::{Scratch, Task};

/// Looks between two offers of the core to another thread.
const SPINS: u32 = 128;
/// The helpers that one thread wakes. Waking takes far longer than asking for it, so the tree is flat.
const FAN_OUT: usize = 4;

pub(crate) struct Workers {
    /// One thread fewer than the device has, for the caller is one of them.
    pool: Option<ThreadPool>,
    /// The pool's and the caller, kept here so that a launch on one thread does not touch the pool.
    threads: usize,
    board: Arc<Board>,
}

/// What belongs to whichever thread is launching.
#[derive(Default)]
pub(crate) struct Caller {
    scratch: Scratch,
    solo: Solo,
}

#[derive(Default)]
struct Board {
    task: RwLock<Option<Posted>>,
    posts: Posts,
    /// Helpers that the latest task can keep busy.
    wanted: AtomicUsize,
    /// Helpers that have been spawned and have not left.
    awake: AtomicUsize,
    /// The scratch memory of helpers that have left.
    spare: Mutex<Vec<Scratch>>,
    affinity: Affinity,
}

/// Counts the tasks posted, on a cache line that idle helpers can poll without slowing the caller.
#[derive(Default)]
#[repr(align(128))]
struct Posts(AtomicU64);

/// A task that outlives its time on the board.
struct Posted(*const Task<'static>);

// SAFETY: this stands for a shared reference, and `Task` is `Sync`.
unsafe impl Send for Posted {}
// SAFETY: threads get only a shared reference to the `Task`, which is `Sync`.
unsafe impl Sync for Posted {}

/// Takes the task down when dropped, after the last helper has let go of it.
struct Posting<'a>(&'a Board);

impl Drop for Posting<'_> {
    fn drop(&mut self) {
        let task = &self.0.task;
        let free = || (!task.is_locked()).then(|| task.try_write()).flatten();
        *spin(free).unwrap_or_else(|| task.write()) = None;
    }
}

impl Workers {
    pub fn new(threads: usize) -> Result<Self, ThreadPoolBuildError> {
        let build = || {
            ThreadPoolBuilder::new()
                .num_threads(threads - 1)
                .thread_name(|index| format!("crosskern-{index}"))
                .build()
        };
        let pool = (threads > 1).then(build).transpose()?;
        Ok(Self {
            threads: 1 + pool.as_ref().map_or(0, ThreadPool::current_num_threads),
            pool,
            board: Arc::new(Board {
                affinity: Affinity::new(threads),
                ..Board::default()
            }),
        })
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Runs all of `task`. A brief one starts without the helpers if they sleep.
    #[inline]
    pub fn run(&self, task: &Task<'_>, is_brief: bool, caller: &mut Caller) {
        let helpers = || task.left().clamp(1, self.threads as u64) as usize - 1;
        if is_brief && helpers() > 0 && self.board.awake.load(SeqCst) == 0 {
            caller.solo.start(task, &mut caller.scratch);
        }
        let wanted = helpers();
        let pool = self.pool.as_ref().filter(|_| wanted > 0);
        let _posting = pool.map(|pool| self.post(pool, task, wanted));
        task.work(CALLER, &mut caller.scratch);
    }

    /// Offers `task` to `wanted` helpers, until the result is dropped.
    #[inline(never)]
    fn post<'a>(&'a self, pool: &ThreadPool, task: &'a Task<'_>, wanted: usize) -> Posting<'a> {
        let board = &self.board;
        let posting = Posting(board);
        *board.task.write() = Some(Posted(ptr::from_ref(task).cast()));
        board.affinity.take(CALLER);
        board.wanted.store(wanted, SeqCst);
        board.posts.0.fetch_add(1, SeqCst);
        board.wake(|helper| pool.spawn(move || helper.help()));
        posting
    }
}

impl Board {
    /// Counts one more helper, if one is wanted.
    fn enlist(&self) -> bool {
        let wanted = self.wanted.load(SeqCst);
        let one_more = |awake| (awake < wanted).then_some(awake + 1);
        self.awake.try_update(SeqCst, SeqCst, one_more).is_ok()
    }

    /// Starts some of the helpers that are still wanted. They start the others, in a tree, which
    /// spares the caller a system call for each.
    fn wake(self: &Arc<Self>, spawn: impl Fn(Arc<Self>)) {
        let mut has_woken = false;
        for _ in (0..FAN_OUT).take_while(|_| self.enlist()) {
            spawn(Arc::clone(self));
            has_woken = true;
        }
        if has_woken {
            // A helper that was woken on this core can only leave it by running.
            thread::yield_now();
        }
    }

    /// The life of an enlisted helper, on a thread of the pool.
    fn help(self: Arc<Self>) {
        let mut scratch = self.spare.lock().pop().unwrap_or_default();
        let worker = CALLER + 1 + rayon::current_thread_index().unwrap_or(0);
        let posts = || self.posts.0.load(SeqCst);
        loop {
            let seen = posts();
            self.affinity.take(worker);
            self.wake(|helper| rayon::spawn(move || helper.help()));
            if let Some(Some(Posted(task))) = self.task.try_read().as_deref() {
                // SAFETY: the caller keeps the task alive until it gets the write lock.
                unsafe { &**task }.work(worker, &mut scratch);
            }
            if spin(|| (posts() != seen).then_some(())).is_none() {
                self.awake.fetch_sub(1, SeqCst);
                // A task posted just now may have counted on this helper.
                if posts() == seen || !self.enlist() {
                    break;
                }
            }
        }
        self.affinity.leave(worker);
        self.spare.lock().push(scratch);
    }
}

/// Calls `attempt` until it succeeds or patience runs out.
fn spin<T>(mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let mut start = None;
    loop {
        for _ in 0..SPINS {
            if let Some(found) = attempt() {
                return Some(found);
            }
            hint::spin_loop();
        }
        if start.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
            return None;
        }
        thread::yield_now();
    }
}
