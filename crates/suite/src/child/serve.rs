//! The child's end: answers requests until its input ends.

use std::io::{self, Write};
use std::num::NonZero;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;
use std::{process, thread};

use crosskern_core::{DeviceInfo, Executor};
use crosskern_harness::conformance::{Subject, cases};
use crosskern_harness::soak;
use crosskern_ops::{Planner, Settings};
use serde::Serialize;

use super::cap::{self, Cap, Capped};
use super::measure::Measurer;
use super::{check, describe, handicap, offline, tune, watch};
use crate::process::group;
use crate::protocol::{Doing, MARKER, Message, Request, Setback};
use crate::studies::Lab;
use crate::{CaseResult, Failure};

/// How long a child may outlive its input, which ends at the latest when its parent dies.
const GRACE: Duration = Duration::from_secs(5);

/// Serves the parent process over standard input and output. `revision` is the commit that the
/// program was built from.
pub fn serve(revision: Option<&str>) -> io::Result<()> {
    let requests = requests();
    let Ok(first) = requests.recv() else {
        return Ok(());
    };
    match first? {
        Request::Discover { backend, selectors } => {
            reply(describe::discover(&backend, &selectors, revision))
        }
        Request::Compile {
            description,
            architecture,
        } => {
            let mut report = |doing| drop(send(&Message::Progress(doing)));
            reply(offline::compile(
                &description,
                &architecture,
                Cap::new(give_up),
                &mut report,
            ))
        }
        Request::Open { device } => match open(&device) {
            Ok((planner, device)) => {
                reply(Ok::<(), Failure>(()))?;
                serve_device(&*device, &planner, &requests)
            }
            Err(error) => reply(Err::<(), Failure>(error.into())),
        },
        other => Err(out_of_turn(&other)),
    }
}

/// Refuses a bad value in a variable that children read. A command asks before it writes anything,
/// since a child's refusal would be a row, and replace an older run file.
pub fn check_variables() -> Result<(), Failure> {
    crosskern::check_variables()?;
    memory_cap()?;
    cap::mebibytes()?;
    Ok(handicap::check()?)
}

/// The most bytes that a child takes of its device's memory.
fn memory_cap() -> crosskern_core::Result<u64> {
    const VARIABLE: &str = "CROSSKERN_DEVICE_MEMORY";
    let text = std::env::var_os(VARIABLE).unwrap_or_default();
    match text.to_string_lossy().trim() {
        "" => Ok(u64::MAX),
        text => match text.parse::<NonZero<u64>>() {
            Ok(mebibytes) => Ok(mebibytes.get().saturating_mul(1 << 20)),
            Err(_) => Err(crosskern_core::Error::Invalid {
                operation: VARIABLE,
                problem: format!("`{text}` is no number of MiB, such as 4096"),
            }),
        },
    }
}

fn requests() -> Receiver<io::Result<Request>> {
    let (sender, requests) = mpsc::channel();
    thread::spawn(move || {
        for line in io::stdin().lines() {
            let request = line.and_then(|line| Ok(serde_json::from_str(&line)?));
            let broken = request.is_err();
            if sender.send(request).is_err() || broken {
                break;
            }
        }
        drop(sender);
        // Otherwise a hung orphan would hold its device for ever.
        group::end_own(group::GRACE);
        thread::sleep(GRACE);
        process::exit(1);
    });
    requests
}

fn open(id: &str) -> crosskern_core::Result<(Planner, Box<dyn Executor>)> {
    let mut info: DeviceInfo = crosskern::Device::select(id)?.swap_remove(0);
    info.limits.memory_bytes = info.limits.memory_bytes.min(memory_cap()?);
    let settings = Settings::for_device(&info)?.with_cached_winners();
    let device = crosskern::open_executor(info)?;
    Ok((Planner::new(device.info(), settings)?, device))
}

fn serve_device(
    device: &dyn Executor,
    planner: &Planner,
    requests: &Receiver<io::Result<Request>>,
) -> io::Result<()> {
    let mut measurer = Measurer::new(device, planner);
    let subject = Subject::new(device.info().clone(), crosskern::open_executor);
    let mut lab = Lab::new(device, planner);
    let capped = Capped::new(device, Cap::new(give_up));
    // A parent that has gone is noticed at the reply.
    let mut report = |doing| drop(send(&Message::Progress(doing)));
    for request in requests {
        match request? {
            Request::Ceilings => reply(measurer.ceilings()),
            Request::LoadPeer { variant } => reply(measurer.load_peer(&variant)),
            Request::Measure(task) => reply(measurer.measure(&task, &mut report)?),
            Request::SizeStudy { topic, time } => {
                reply(lab.sizes(topic, time).map_err(|error| error.to_string()))
            }
            Request::Study(task) => reply(lab.run(&task, &mut report)?),
            Request::StartTrace => {
                lab.start_trace();
                reply(())
            }
            Request::FinishTrace => reply(lab.finish_trace().map_err(|error| error.to_string())),
            Request::Case { name } if name == soak::NAME => {
                let outcome = soak::run(device, planner, &mut |stretch| {
                    report(Doing::new(stretch, Vec::new()));
                });
                let failed =
                    |failure: crosskern_harness::Failure| CaseResult::Failed(failure.to_string());
                reply(outcome.map_or_else(failed, |()| CaseResult::Passed))
            }
            Request::Case { name } => {
                let case = cases().into_iter().find(|case| case.name() == name);
                let missing = || CaseResult::Failed("there is no such case".into());
                reply(case.map_or_else(missing, |c| c.run(&subject)))
            }
            Request::Check(task) => reply(check::check(&capped, planner, *task, &mut report)),
            Request::Tune(task) => reply(tune::tune(device, planner, &task, &mut report)),
            Request::Watch(task) => reply(watch::watch(&capped, &task, &mut report)),
            other => Err(out_of_turn(&other)),
        }?;
    }
    Ok(())
}

/// Answers the request in hand from another thread, and ends this process.
fn give_up(why: String) -> ! {
    reply(Err::<(), _>(Setback::OverCap(why))).ok();
    group::end_own(Duration::ZERO);
    process::exit(2)
}

fn out_of_turn(request: &Request) -> io::Error {
    io::Error::other(format!("{request:?} came out of turn"))
}

fn reply(reply: impl Serialize) -> io::Result<()> {
    send(&Message::Reply(serde_json::to_value(reply)?))
}

fn send(message: &Message) -> io::Result<()> {
    let line = format!("{MARKER}{}\n", serde_json::to_string(message)?);
    let mut stdout = io::stdout().lock();
    stdout.write_all(line.as_bytes())?;
    stdout.flush()
}
