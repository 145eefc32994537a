//! Makes launches of the printed kernel.

use std::sync::Arc;

use crosskern_core::{DeviceKind, Source, Step};
use crosskern_kernels::gpu::{Printed, Vectors, Word};
use crosskern_kernels::program::Program;

use super::interface::{Described, Line, RANK_STEP, check_arguments, rank};
use super::limits::{Excess, grid};
use super::machine::Machine;
use super::steps::{Extent, Recent};
use super::watchdog;
use crate::form::{Axis, Form, K, M};

/// A longer text takes a compiler too long. It counts the instructions of all of a thread's items.
const MOST_INSTRUCTIONS: usize = 4000;

/// How the printed kernel goes through a form whose kept axes are all in m.
#[derive(Clone, Copy)]
pub(super) struct Traversal {
    pub vectors: Vectors,
    pub threads: u32,
    pub items: u32,
    pub keeps: bool,
    pub is_solitary: bool,
    pub resident: u32,
}

/// The most of `wanted` items for which the text of `program` stays short enough.
pub(super) fn affordable(
    machine: &Machine,
    program: &Program,
    vectors: Vectors,
    wanted: u32,
) -> u32 {
    // A software device gains nothing from loads in flight, and compiles slowly.
    let wanted = if machine.info.kind == DeviceKind::Software {
        wanted.min(2)
    } else {
        wanted
    };
    let width = if vectors == Vectors::None { 1 } else { 4 };
    let most = MOST_INSTRUCTIONS / (width * program.cost().max(1) as usize);
    wanted.min(most as u32).max(1)
}

/// The line of `work` under `vectors`.
fn line(work: &Form, vectors: Vectors) -> Option<Line> {
    let group = vectors.group()?;
    let length = work.groups()[group].first().map_or(1, |axis| axis.size);
    if let Vectors::Trimmed(..) = vectors {
        return Some(Line {
            group,
            items: (length / 4).max(1),
        });
    }
    let early = match vectors {
        Vectors::Checked(_, Some(anchor)) => {
            let unaligned = work
                .axes()
                .filter(|axis| work.stride(axis, anchor) % 4 != 0);
            if unaligned.count() > 1 {
                3
            } else {
                work.operands[anchor].offset % 4
            }
        }
        _ => 0,
    };
    Some(Line {
        group,
        items: (length + early).div_ceil(4),
    })
}

/// The items of m and of k.
pub(super) fn items(work: &Form, vectors: Vectors) -> [usize; 2] {
    let line = line(work, vectors);
    [M, K].map(|group| {
        let sizes = work.groups()[group].iter().map(|axis| axis.size);
        match line.filter(|line| line.group == group) {
            Some(line) => line.items * sizes.skip(1).product::<usize>(),
            None => sizes.product(),
        }
    })
}

impl Traversal {
    /// The kernel for `work`, which writes `copies` of its outputs, and what binds its arguments.
    pub fn describe<'a>(
        self,
        machine: &Machine,
        work: &'a Form,
        copies: usize,
    ) -> Result<(Printed, Described<'a>), Excess> {
        let Self {
            vectors,
            threads,
            items,
            keeps,
            is_solitary,
            resident,
        } = self;
        // A row is found once in a thread, and an expression keeps its kernel when a size changes.
        let (kept, reduced, name) = match (rank(work.m.len()), work.k.is_empty()) {
            (kept, true) if work.is_plain || matches!(vectors, Vectors::Trimmed(..)) => {
                (kept, 0, "elementwise")
            }
            (kept, true) => (kept.max(RANK_STEP), 0, "elementwise"),
            (kept, false) if is_solitary => (kept, rank(work.k.len()), "total"),
            (kept, false) => (kept.max(RANK_STEP), rank(work.k.len()), "direct"),
        };
        let shape = ([0, kept, 0, reduced], line(work, vectors));
        let described = Described::new(
            machine,
            work,
            (work.kernel_program(), name),
            shape,
            Some(copies),
        )?;
        let (language, interface) = (machine.info.language, described.interface.clone());
        Ok((
            Printed {
                language,
                interface,
                vectors,
                threads,
                items,
                keeps,
                is_solitary,
                resident,
                rounds_pairs: machine.info.capabilities.rounds_pairs,
            },
            described,
        ))
    }

    /// Whether `operand` is aligned wherever the anchor is.
    fn is_in_step(self, work: &Form, operand: usize) -> bool {
        let Vectors::Trimmed(_, anchor) = self.vectors else {
            return false;
        };
        let agree = |axis: &Axis| (work.stride(axis, operand) - work.stride(axis, anchor)) % 4 == 0;
        work.operands[operand].offset % 4 == work.operands[anchor].offset % 4
            && work.axes().all(agree)
    }

    /// A launch on `work`. `schedule` gives the words that share out its rows.
    pub fn step(
        self,
        machine: &Machine,
        work: &Form,
        extent: Extent,
        schedule: impl Fn(Word) -> usize,
    ) -> Result<Step, Excess> {
        static TEXTS: Recent<Printed> = Recent::new();
        watchdog::check(machine, work, extent.workgroups, extent.cycles)?;
        let grid = grid(machine, extent.workgroups, self.threads)?;
        let (printed, described) = self.describe(machine, work, extent.splits)?;
        if printed.local_bytes() > machine.local_bytes() {
            return Err(Excess::Operands);
        }
        let args = described.arguments(printed.windows(), &printed.words(), |word| match word {
            Word::EndWorkgroup => extent.workgroups,
            Word::InStep(operand) => self.is_in_step(work, operand).into(),
            other => schedule(other),
        });
        check_arguments(machine, work, &args)?;
        let source: Arc<Source> = TEXTS.get(printed, Printed::source);
        let mut step = Step::new(source, grid, args);
        step.predicted = Some(machine.time(extent.cycles));
        Ok(step)
    }
}
