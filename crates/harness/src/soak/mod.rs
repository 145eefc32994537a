//! A long run of mixed operations on ever new shapes, with every result checked and memory watched.

mod memory;
mod operands;
mod operations;

use std::collections::VecDeque;

use crosskern_core::Executor;
use crosskern_ops::Planner;

use crate::Failure;
use crate::dice::Dice;
pub use memory::Stretch;
use operands::Known;
use operations::{Counter, KINDS};

const SEED: u64 = 0x50a4;

/// The name under which `crosskern selftest` runs the soak.
pub const NAME: &str = "soak";
/// The length of a full soak.
pub const OPERATIONS: u64 = 100_000;

const STRETCHES: u64 = 10;
/// Operations between two looks at the memory.
const BETWEEN_LOOKS: u64 = 50;
/// The most results that wait for their check, so that later work is enqueued behind them.
const MOST_UNCHECKED: usize = 8;

/// Runs a full soak, and reports each tenth of it. It fails on a wrong result, on an error, and if
/// memory grows.
pub fn run(
    device: &dyn Executor,
    planner: &Planner,
    report: &mut dyn FnMut(&Stretch),
) -> Result<(), Failure> {
    let mut soak = Soak::new(device, planner)?;
    let mut stretches = Vec::new();
    for _ in 0..STRETCHES {
        let stretch = soak.advance(OPERATIONS / STRETCHES)?;
        report(&stretch);
        stretches.push(stretch);
    }
    memory::judge(&stretches).map_err(Failure::Wrong)
}

/// A soak under way. Every one runs the same sequence of operations.
pub struct Soak<'d> {
    device: &'d dyn Executor,
    planner: &'d Planner,
    dice: Dice,
    counter: Counter,
    /// Each with the number and the kind of the operation that made it.
    unchecked: VecDeque<(u64, &'static str, Known)>,
    done: u64,
}

impl<'d> Soak<'d> {
    /// A soak on a device that nothing else uses meanwhile.
    pub fn new(device: &'d dyn Executor, planner: &'d Planner) -> Result<Self, Failure> {
        Ok(Self {
            device,
            planner,
            dice: Dice::new(SEED),
            counter: Counter::new(device, planner)?,
            unchecked: VecDeque::new(),
            done: 0,
        })
    }

    /// Runs and checks the next `operations`. They must give back all the device memory they take.
    pub fn advance(&mut self, operations: u64) -> Result<Stretch, Failure> {
        let held = self.device.memory().in_use;
        let mut stretch = Stretch::default();
        for _ in 0..operations {
            self.step()?;
            if self.done.is_multiple_of(BETWEEN_LOOKS) {
                stretch.look(self.device);
            }
        }
        self.check_down_to(0)?;
        self.device.sync()?;
        (stretch.done, stretch.held_bytes) = (self.done, self.device.memory().in_use);
        if stretch.held_bytes != held {
            return Err(Failure::Wrong(format!(
                "after {} operations the device has {} bytes in use, and before them {held}",
                self.done, stretch.held_bytes
            )));
        }
        Ok(stretch)
    }

    fn step(&mut self) -> Result<(), Failure> {
        let weights = KINDS.iter().map(|(_, weight, _)| weight).sum();
        let mut ticket = self.dice.within(1..=weights);
        let drawn = KINDS.iter().find(|(_, weight, _)| {
            ticket = ticket.saturating_sub(*weight);
            ticket == 0
        });
        let &(kind, _, operation) = drawn.expect("the ticket is within the weights");
        self.done += 1;
        let result = operation(self).map_err(|failure| blame(self.done, kind, &failure))?;
        self.unchecked.push_back((self.done, kind, result));
        self.check_down_to(MOST_UNCHECKED)
    }

    fn check_down_to(&mut self, left: usize) -> Result<(), Failure> {
        while self.unchecked.len() > left
            && let Some((number, kind, result)) = self.unchecked.pop_front()
        {
            (self.check(&result)).map_err(|failure| blame(number, kind, &failure))?;
        }
        Ok(())
    }
}

fn blame(number: u64, kind: &str, failure: &Failure) -> Failure {
    Failure::Wrong(format!("operation {number} ({kind}): {failure}"))
}
