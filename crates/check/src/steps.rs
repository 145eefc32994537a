//! `--repeat`: a kernel that is one step of a loop, whose outputs are the next step's inputs.

use std::cell::RefCell;
use std::rc::Rc;

use crosskern_core::{Executor, Result};
use crosskern_harness::Call;

use crate::expression::items;
use crate::subject::bind::View;
use crate::{CheckError, Description, Subject};

const MOST_STEPS: u64 = 1_000_000;
/// A driver's queue may block, behind a closed gate, once it holds more launches.
const MOST_GATED: u64 = 8;

impl Description {
    /// The launches of one run.
    pub fn steps(&self) -> Result<u64, CheckError> {
        let problem = match self.repeat {
            None => return Ok(1),
            Some(_)
                if self
                    .operation
                    .as_deref()
                    .is_some_and(|it| it.trim() != "npy") =>
            {
                "--repeat is for a kernel that --expected or --reference judges, not --as".into()
            }
            Some(steps @ 1..=MOST_STEPS) => return Ok(steps),
            Some(steps) => format!("--repeat takes 1 to {MOST_STEPS} launches, not {steps}"),
        };
        Err(CheckError::Input(problem))
    }

    /// Each output with the input that it becomes, if they have as many elements: those of `in1:out0`, and else those of one number.
    pub fn feeds(&self) -> Vec<[usize; 2]> {
        let number = |word: &str, prefix| match word.trim().strip_prefix(prefix)? {
            "" => Some(0),
            digits => digits.parse::<usize>().ok(),
        };
        let in_place = |item: &str| {
            let (input, output) = item.split_once(':')?;
            Some([
                number(output, "out")?,
                number(input, "in").filter(|&it| it < self.inputs.len())?,
            ])
        };
        let args = self.args.as_deref().unwrap_or_default().to_lowercase();
        let in_place = Vec::from_iter(items(&args).into_iter().filter_map(in_place));
        let free = (0..self.inputs.len()).filter(|nth| !in_place.iter().any(|it| it.contains(nth)));
        free.map(|nth| [nth; 2]).chain(in_place.clone()).collect()
    }
}

/// The loop of a step kernel. Both buffers of a pair start with the input, and the last step writes the output's.
pub(crate) struct Loop<'a> {
    device: &'a dyn Executor,
    steps: u64,
    /// A step with the buffers swapped, and one with them as given.
    turns: Rc<RefCell<[Call<'a>; 2]>>,
}

fn step(call: &mut Call<'_>) -> Result<()> {
    call.reset.as_mut().map_or(Ok(()), |reset| reset())?;
    (call.enqueue)()
}

impl<'a> Loop<'a> {
    /// `pairs` are the places among `buffers` that are swapped.
    pub fn new(
        device: &'a dyn Executor,
        subject: &Subject,
        buffers: &[View],
        pairs: &[[usize; 2]],
    ) -> Result<Self, CheckError> {
        let mut swapped = buffers.to_vec();
        pairs.iter().for_each(|&[a, b]| swapped.swap(a, b));
        let turns = [
            subject.bind_buffers(device, &swapped)?,
            subject.bind_buffers(device, buffers)?,
        ];
        Ok(Self {
            device,
            steps: subject.description().steps()?,
            turns: Rc::new(turns.into()),
        })
    }

    fn call(&self, way: &str, enqueue: impl FnMut() -> Result<()> + 'a) -> Call<'a> {
        let name = format!(
            "{}, {} {way}",
            self.turns.borrow()[1].configuration,
            self.steps
        );
        let mut call = Call::new(name, enqueue);
        (call.own_threads, call.workspace_bytes, call.can_gate) =
            (false, Some(0), self.steps <= MOST_GATED);
        call
    }

    /// With a launch for each step.
    pub fn launched(&self) -> Call<'a> {
        let (turns, steps) = (Rc::clone(&self.turns), self.steps);
        self.call("launches", move || {
            (1..=steps)
                .rev()
                .try_for_each(|left| step(&mut turns.borrow_mut()[left as usize % 2]))
        })
    }

    /// With a recording of two steps.
    pub fn replayed(&self) -> Result<Call<'a>> {
        let (device, turns, steps) = (self.device, Rc::clone(&self.turns), self.steps);
        let recording = device.record(&mut || turns.borrow_mut().iter_mut().try_for_each(step))?;
        Ok(self.call("steps replayed", move || {
            if steps % 2 == 1 {
                step(&mut turns.borrow_mut()[1])?;
            }
            device.replay(&recording, steps / 2)
        }))
    }
}
