//! A GPU that computes nothing. Like the real drivers it batches all that it gets until it is made to
//! submit, and like the real systems it ends a submission that takes too long.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::time::Duration;

use crosskern_core::{Backend, DeviceInfo, Error, RawLaunch, Result, Runtime, Source};

/// What the device of this thread does and has done.
#[derive(Default)]
pub struct Timeline {
    /// The system's, which the description may not know of.
    pub watchdog: Option<Duration>,
    /// The true times of the next launches, which repeat.
    pub times: VecDeque<Duration>,
    /// Whether a wait takes the host as long as the work takes the device.
    pub is_real_time: bool,
    pub submissions: Vec<Duration>,
    pub waits: usize,
    open: Duration,
    unawaited: Duration,
}

thread_local! {
    pub static TIMELINE: RefCell<Timeline> = RefCell::default();
}

impl Timeline {
    fn run(&mut self, launches: usize) {
        for _ in 0..launches {
            self.open += self.times[0];
            self.times.rotate_left(1);
        }
    }

    fn submit(&mut self) {
        if !self.open.is_zero() {
            self.unawaited += self.open;
            self.submissions.push(std::mem::take(&mut self.open));
        }
    }
}

/// Opens `info` under `watchdog`, with a new timeline.
pub fn open(info: &DeviceInfo, watchdog: Option<Duration>) -> Runtime<Simulated> {
    TIMELINE.set(Timeline {
        watchdog,
        ..Timeline::default()
    });
    Runtime::open(info.clone()).unwrap()
}

pub struct Simulated;

// SAFETY: there is no memory, and nothing is downloaded.
unsafe impl Backend for Simulated {
    const NAME: &'static str = "simulated";
    type Buffer = ();
    type Kernel = ();
    /// The number of its launches.
    type Recording = usize;

    fn discover() -> Result<Vec<DeviceInfo>> {
        Ok(Vec::new())
    }

    fn open(_: &DeviceInfo) -> Result<Self> {
        Ok(Self)
    }

    fn alloc(&self, _: u64) -> Result<()> {
        Ok(())
    }

    unsafe fn upload(&self, (): &(), _: u64, _: &[u8]) -> Result<()> {
        Ok(())
    }

    unsafe fn download(&self, (): &(), _: u64, _: &mut [u8]) -> Result<()> {
        unreachable!("nothing has been computed")
    }

    fn compile(&self, _: &Source) -> Result<()> {
        Ok(())
    }

    unsafe fn launch(&self, launches: &[RawLaunch<'_, Self>]) -> Result<()> {
        TIMELINE.with_borrow_mut(|it| it.run(launches.len()));
        Ok(())
    }

    unsafe fn record(&self, launches: &[RawLaunch<'_, Self>]) -> Result<Option<usize>> {
        Ok(Some(launches.len()))
    }

    unsafe fn replay(&self, launches: &usize, times: u64) -> Result<()> {
        TIMELINE.with_borrow_mut(|it| it.run(launches * times as usize));
        Ok(())
    }

    fn flush(&self) -> Result<()> {
        TIMELINE.with_borrow_mut(Timeline::submit);
        Ok(())
    }

    fn sync(&self) -> Result<()> {
        TIMELINE.with_borrow_mut(|it| {
            it.submit();
            it.waits += 1;
            let unawaited = std::mem::take(&mut it.unawaited);
            std::thread::sleep(unawaited * it.is_real_time.into());
            let most = it.watchdog.unwrap_or(Duration::MAX);
            match it.submissions.iter().find(|&&time| time > most) {
                None => Ok(()),
                Some(time) => Err(Error::Driver {
                    device: Self::NAME.into(),
                    operation: "sync",
                    message: format!("the watchdog ended a submission of {time:?}"),
                }),
            }
        })
    }
}
