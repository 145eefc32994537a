//! Takes cases from a shared queue, and runs them in a child process.

use std::collections::VecDeque;
use std::sync::mpsc::Sender;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::process::{Child, Heard};
use crate::protocol::Request;
use crate::{CaseResult, Event, Failure, Launcher, Listed};

/// For each device, the names of the cases that nobody has taken yet.
pub(super) struct Queue<'a>(Mutex<Vec<VecDeque<&'a str>>>);

impl<'a> Queue<'a> {
    pub fn new(cases: Vec<VecDeque<&'a str>>) -> Self {
        Self(Mutex::new(cases))
    }

    fn cases(&self) -> MutexGuard<'_, Vec<VecDeque<&'a str>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A case of the device that a worker has open or, failing that, of the one with most left.
    fn take(&self, open: usize) -> Option<(usize, &'a str)> {
        let mut cases = self.cases();
        let device = match cases[open].is_empty() {
            true => (0..cases.len()).max_by_key(|&device| cases[device].len())?,
            false => open,
        };
        Some((device, cases[device].pop_front()?))
    }
}

/// What a worker tells about the device with some index.
pub(super) enum News<'a> {
    Started(&'a str),
    Notice(String),
    Ended(&'a str, CaseResult, Duration),
    /// The device did not open, and its other cases are given up.
    Unopened(Failure),
}

#[derive(Clone, Copy)]
pub(super) struct Worker<'w, 'a> {
    pub launcher: &'w Launcher,
    pub devices: &'w [Listed],
    pub queue: &'w Queue<'a>,
    pub timeout: Duration,
}

impl<'a> Worker<'_, 'a> {
    /// Starts on the device with index `first`, and returns once the queue is empty.
    pub fn work(self, first: usize, news: &Sender<(usize, News<'a>)>) {
        let (mut open, mut healthy) = (first, None::<Child>);
        while let Some((device, name)) = self.queue.take(open) {
            let tell = |what: News<'a>| drop(news.send((device, what)));
            let mut notices = |event: Event<'_>| {
                if let Event::Notice(text) = event {
                    tell(News::Notice(text.into()));
                }
            };
            let id = self.devices[device].record.id.as_str();
            let kept = healthy.take().filter(|_| device == open);
            open = device;
            tell(News::Started(name));
            let mut child = match kept.map_or_else(|| self.launcher.open(id, &mut notices), Ok) {
                Ok(child) => child,
                Err(failure) => {
                    self.queue.cases()[device].clear();
                    tell(News::Unopened(failure));
                    continue;
                }
            };
            let (start, request) = (Instant::now(), Request::Case { name: name.into() });
            let reply = child.ask(&request, self.timeout, &mut |heard| match heard {
                Heard::Progress(doing) => {
                    tell(News::Notice(format!("{id} {name}: {}", doing.stage)))
                }
                chatter => Heard::relay(id, &mut notices)(chatter),
            });
            let verdict = reply.unwrap_or_else(|death| CaseResult::Failed(death.to_string()));
            // A failure may have poisoned the context, which must not fail the next case too.
            healthy = (!matches!(verdict, CaseResult::Failed(_))).then_some(child);
            tell(News::Ended(name, verdict, start.elapsed()));
        }
    }
}
