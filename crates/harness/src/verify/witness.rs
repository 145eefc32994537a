//! Makes each timed run prove that it did its work.

use std::cell::RefCell;
use std::ops::Range;

use crosskern_core::Result;

use crate::rig::random;
use crate::{Cache, Call, Failure};

/// The stretches of an output that are read after each run.
const STRETCHES: usize = 8;
/// The elements of a stretch that are spoilt, unless all are.
const FEW: usize = 48;

/// Knows what a run must leave in its output. All of its calls lie outside the time.
pub trait Witness {
    /// Puts the operands into the state that sampling starts from. It may run `call`, which has been
    /// verified on them.
    fn begin(&mut self, call: &mut Call<'_>) -> Result<(), Failure>;

    /// Spoils some of the output, so that a run which skips its work leaves a wrong result.
    fn before_run(&mut self, cache: Cache) -> Result<()>;

    /// Reads the output of the run that followed.
    fn after_run(&mut self) -> Result<(), Failure>;

    /// Reads all that the last run left, and checks that no run has changed anything but the output.
    fn end(&mut self) -> Result<(), Failure>;
}

/// A call with the witness of its operands, which calls on the same operands share.
pub struct Watched<'w, 'a> {
    /// The call.
    pub call: &'w mut Call<'a>,
    /// Its witness.
    pub witness: &'w RefCell<dyn Witness + 'w>,
}

/// Elements of an output that are read after a timed run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stretch {
    /// Those that are read.
    pub read: Range<usize>,
    /// Those among them that are spoilt before it.
    pub spoilt: Range<usize>,
}

impl Stretch {
    /// The most elements that are read after one run. More would leave a GPU idle for milliseconds.
    pub const MOST: usize = 1 << 20;
    /// The most in one stretch.
    pub const LONGEST: usize = Self::MOST / STRETCHES;

    /// The stretches for run number `run`: all of `len` elements, or `most` of them from all over.
    ///
    /// The output mostly looks finished, and only a few elements of each stretch are spoilt. Where a
    /// flush follows, all are in every other run.
    pub fn choose(len: usize, most: usize, cache: Cache, run: u64) -> impl Iterator<Item = Self> {
        let within = move |range: Range<usize>, len: usize, stream: usize| {
            let len = len.min(range.len());
            let start = range.start + random(run, stream as u64) as usize % (range.len() - len + 1);
            start..start + len
        };
        let is_all = cache == Cache::Cold && run.is_multiple_of(2);
        let count = (len / FEW).clamp(len.min(1), STRETCHES);
        (0..count).map(move |at| {
            let part = len * at / count..len * (at + 1) / count;
            let read = within(part, most.min(Self::MOST) / STRETCHES, at);
            let spoilt = if is_all {
                read.len()
            } else {
                FEW.min(read.len().div_ceil(2))
            };
            Self {
                spoilt: within(read.clone(), spoilt, STRETCHES + at),
                read,
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_output_is_read_whole_and_a_large_one_from_all_over() {
        for len in [0, 1, 47, 1000, Stretch::MOST] {
            let read = Stretch::choose(len, Stretch::MOST, Cache::Cold, 1).flat_map(|it| it.read);
            assert!(read.eq(0..len));
        }
        let large: Vec<_> = Stretch::choose(1 << 30, 1 << 12, Cache::Hot, 2).collect();
        for (at, Stretch { read, spoilt }) in large.iter().enumerate() {
            assert_eq!((read.start >> 27, read.len(), spoilt.len()), (at, 512, FEW));
            assert!(read.start <= spoilt.start && spoilt.end <= read.end);
        }
    }
}
