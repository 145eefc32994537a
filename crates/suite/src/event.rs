//! What a command reports while it runs.

use std::time::Duration;

use crosskern_report::Row;

use crate::{CaseResult, Failure, Tuned};

/// One piece of news from a running command.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// The command will take this many steps, unless a later event says more.
    Planned(usize),
    /// What is being done now, in a few words.
    Activity(&'a str),
    /// Something that the user should read: a missing peer, or a line that a driver printed.
    Notice(&'a str),
    /// One round's result of a row.
    Row(&'a Row),
    /// The same from the program that this one is compared with.
    OldRow(&'a Row),
    /// A conformance case has ended.
    Case {
        /// The device's id.
        device: &'a str,
        /// The case's name.
        name: &'a str,
        /// How it ended.
        verdict: &'a CaseResult,
        /// How long it took.
        elapsed: Duration,
    },
    /// The search for one workload on one device has ended.
    Tuned(&'a TuneRow),
    /// One of the planned steps is over.
    Step,
}

/// The search for one workload on one device.
#[derive(Clone, Debug)]
pub struct TuneRow {
    /// The device's id.
    pub device: String,
    /// The workload's name.
    pub workload: String,
    /// `None` if the device lacks the workload's type or mode.
    pub outcome: Result<Option<Tuned>, Failure>,
}

pub(crate) type Observer<'a> = dyn FnMut(Event<'_>) + 'a;
