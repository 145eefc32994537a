//! A part of an einsum's slices, summed on the host.

use std::ops::Range;

use crosskern_core::Result;

use super::host::Term;
use super::invalid;
use super::whole::Whole;

/// One of several equal parts of a plan's slices, with the sum of those that have run.
///
/// Shares can run in other processes, on other machines and on any device. [`EinsumPlan::share`](crate::EinsumPlan::share)
/// starts one, [`run_share`](crate::EinsumPlan::run_share) takes it on from where it stands, and
/// [`combine`](Self::combine) adds them all up. A share knows its plan and its operands by their digests, and refuses others.
///
/// ```
/// # use crosskern::{Device, EinsumPlan, PlanOptions, Share};
/// # let dev = Device::best()?;
/// let a = dev.full(1.0_f32, [4, 4])?;
/// let plan = EinsumPlan::new(&dev, "ab,bc,ca->", &[[4, 4]; 3], PlanOptions::new().min_slices(3))?;
/// let mut files = Vec::new();
/// for index in 0..3 {
///     let mut share = plan.share(&[&a, &a, &a], index, 3)?;
///     plan.run_share(&[&a, &a, &a], &mut share, |_to_be_saved| Ok(()))?;
///     files.push(share.to_bytes());
/// }
/// let shares: Vec<_> = files.iter().map(|file| Share::from_bytes(file)).collect::<Result<_, _>>()?;
/// assert_eq!(Share::combine(&shares)?.to_vec::<f32>()?, [64.0]);
/// # Ok::<(), crosskern::Error>(())
/// ```
#[derive(Clone, PartialEq)]
pub struct Share {
    pub(super) whole: Whole,
    pub(super) index: u64,
    /// The first of its slices that has not been added.
    pub(super) next: u64,
    /// The sums for the tiles that those before it add to.
    pub(super) tiles: Vec<Term>,
}

impl Share {
    pub(super) fn new(whole: Whole, index: u64) -> Result<Self> {
        if index >= whole.count {
            return Err(invalid(format!(
                "there is no share {index} of {}; shares count from 0",
                whole.count
            )));
        }
        let mut share = Self {
            whole,
            index,
            next: 0,
            tiles: Vec::new(),
        };
        share.next = share.slices().start;
        Ok(share)
    }

    /// The same share from its start, with a power of ten beside its values, as [`EinsumPlan::run_scaled`](crate::EinsumPlan::run_scaled) has it.
    #[must_use]
    pub fn scaled(mut self) -> Self {
        (self.whole.is_scaled, self.next, self.tiles) = (true, self.slices().start, Vec::new());
        self
    }

    /// Its number, from 0.
    pub fn index(&self) -> u64 {
        self.index
    }

    /// The number of shares.
    pub fn count(&self) -> u64 {
        self.whole.count
    }

    /// The numbers of its slices. It has none if the plan has fewer slices than shares.
    pub fn slices(&self) -> Range<u64> {
        let all = u128::from(self.whole.tiling.slices());
        let bound = |index: u64| (all * u128::from(index) / u128::from(self.count())) as u64;
        bound(self.index)..bound(self.index + 1)
    }

    /// How many of them have run.
    pub fn done(&self) -> u64 {
        self.next - self.slices().start
    }

    /// Whether all of them have run.
    pub fn is_finished(&self) -> bool {
        self.next == self.slices().end
    }

    /// Why the two are not shares of the same sum, in a few words such as `other data`; `None` if they are.
    pub fn mismatch(&self, other: &Self) -> Option<&'static str> {
        let (own, other) = (&self.whole, &other.whole);
        let differences = [
            (own.count != other.count, "another number of shares"),
            (own.dtype != other.dtype, "another element type"),
            (
                own.plan != other.plan || own.tiling != other.tiling,
                "another plan",
            ),
            (own.data != other.data, "other data"),
            (
                own.is_scaled != other.is_scaled,
                "another choice of scaling",
            ),
        ];
        differences.into_iter().find(|it| it.0).map(|it| it.1)
    }

    /// Adds the sum of the slices from `next` up to `end`, which are of one tile.
    pub(super) fn add(&mut self, end: u64, term: Term) {
        match self
            .tiles
            .last_mut()
            .filter(|_| !self.next.is_multiple_of(self.whole.tiling.per_tile))
        {
            Some(sum) => sum.add(&term),
            None => self.tiles.push(term),
        }
        self.next = end;
    }
}

impl std::fmt::Debug for Share {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "Share({} of {}, {} of slices {:?} done)",
            self.index,
            self.count(),
            self.done(),
            self.slices()
        )
    }
}
