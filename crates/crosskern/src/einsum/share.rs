//! A part of an einsum's slices, summed on the host, and the sum of such parts.

use std::ops::Range;

use crosskern_core::{DType, InexactElement, Result};
use crosskern_ops::{Layout, Schedule, Tiling, host_buffer};
use xxhash_rust::xxh3::Xxh3Default;

use super::call::Call;
use super::host::{self, Term};
use super::invalid;

/// A message lists no more missing shares than this.
const MOST_NAMED: usize = 20;

/// What all shares of one einsum have in common.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Whole {
    /// Digests of the network with its order and precision, and of the operands.
    pub plan: u64,
    pub data: u64,
    pub dtype: DType,
    pub is_scaled: bool,
    pub tiling: Tiling,
    /// The number of shares.
    pub count: u64,
}

impl Whole {
    pub fn new(call: &Call<'_>, schedule: &Schedule, count: u64) -> Result<Self> {
        let (network, order) = (schedule.network(), schedule.order());
        let mut plan = Digest::default();
        plan.list(call.precision.name().bytes().map(u64::from));
        for at in 0..network.operand_count() {
            plan.list(network.labels(at).iter().map(|&label| label.into()));
            plan.list(network.shape(at).iter().map(|&size| size as u64));
        }
        plan.list(network.output().iter().map(|&label| label.into()));
        // Which slices a share has depends on the sliced labels and on their sequence, and its last bits on the steps.
        plan.list(
            order
                .cuts
                .iter()
                .flat_map(|cut| [cut.label.into(), cut.parts as u64]),
        );
        for step in &order.steps {
            plan.list(
                step.inputs
                    .iter()
                    .map(|&input| network.number(input) as u64),
            );
        }
        let mut data = Digest::default();
        for array in &call.arrays {
            data.list(
                host::download(call.device, array)?
                    .into_iter()
                    .map(f64::to_bits),
            );
        }
        let [plan, data] = [plan, data].map(|it| it.0.digest());
        Ok(Self {
            plan,
            data,
            dtype: schedule.dtype(),
            is_scaled: false,
            tiling: schedule.tiling(),
            count,
        })
    }
}

/// A hash that is the same on every machine and in every release.
#[derive(Default)]
struct Digest(Xxh3Default);

impl Digest {
    /// Adds the words and then their number, so that lists cannot run together.
    fn list(&mut self, words: impl Iterator<Item = u64>) {
        let mut count = 0_u64;
        for word in words {
            self.0.update(&word.to_le_bytes());
            count += 1;
        }
        self.0.update(&count.to_le_bytes());
    }
}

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

    /// Adds all shares of an einsum up, by their numbers, in whatever sequence they are given.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`](crate::Error::Invalid), which names the shares that are missing, unfinished, given twice, or of
    /// another plan or other data.
    pub fn combine<'s>(shares: impl IntoIterator<Item = &'s Self>) -> Result<ShareSum> {
        let mut shares = Vec::from_iter(shares);
        shares.sort_by_key(|share| share.index);
        let first = *shares
            .first()
            .ok_or_else(|| invalid("there is no share to combine"))?;
        check_complete(&shares)?;
        let Whole {
            tiling,
            dtype,
            is_scaled,
            ..
        } = &first.whole;
        let mut tiles = Vec::<Term>::new();
        for share in shares {
            for (tile, term) in (share.slices().start / tiling.per_tile..).zip(&share.tiles) {
                match tiles.get_mut(tile as usize) {
                    Some(sum) => sum.add(term),
                    None => tiles.push(term.clone()),
                }
            }
        }
        let mut exponent = 0;
        if *is_scaled {
            tiles = tiles.into_iter().map(Term::normalized).collect();
            let common = tiles.iter().map(|tile| tile.exponent).max().unwrap_or(0);
            tiles.iter_mut().for_each(|tile| tile.shift_to(common));
            let most = tiles
                .iter()
                .map(|tile| host::largest(&tile.parts))
                .fold(0.0, f64::max);
            if most > 0.0 {
                let factor;
                (exponent, factor) = host::decimal(most, common);
                tiles
                    .iter_mut()
                    .flat_map(|tile| &mut tile.parts)
                    .for_each(|part| *part *= factor);
            }
        }
        let parts = assemble(tiling, &tiles, dtype.parts())?;
        Ok(ShareSum {
            dtype: *dtype,
            shape: tiling.shape.clone(),
            parts,
            exponent: is_scaled.then_some(exponent),
        })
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

/// `shares` are sorted, and there is one.
fn check_complete(shares: &[&Share]) -> Result<()> {
    let (first, count) = (shares[0], shares[0].count());
    for pair in shares.windows(2) {
        let (index, other) = (pair[1].index, first.index);
        if let Some(what) = first.mismatch(pair[1]) {
            return Err(invalid(format!(
                "share {index} is of {what} than share {other}"
            )));
        }
        if pair[0].index == index {
            return Err(invalid(format!("share {index} of {count} is given twice")));
        }
    }
    let is_missing = |index: &u64| {
        shares
            .binary_search_by_key(index, |share| share.index)
            .is_err()
    };
    let missing = (0..count)
        .filter(is_missing)
        .map(|index| format!("share {index} of {count} is missing"));
    let unfinished = shares
        .iter()
        .filter(|share| !share.is_finished())
        .map(|share| {
            let (index, done, slices) = (share.index, share.done(), share.slices());
            format!(
                "share {index} of {count} is unfinished, with {done} of its {} slices",
                slices.end - slices.start
            )
        });
    let faults = Vec::from_iter(missing.chain(unfinished).take(MOST_NAMED));
    let lacking = count - shares.iter().filter(|share| share.is_finished()).count() as u64;
    match lacking - faults.len() as u64 {
        _ if lacking == 0 => Ok(()),
        0 => Err(invalid(faults.join("; "))),
        more => Err(invalid(format!(
            "{}; and so are {more} more",
            faults.join("; ")
        ))),
    }
}

/// The parts of the whole output in row-major order, from those of its tiles. An element has `width` parts.
fn assemble(tiling: &Tiling, tiles: &[Term], width: usize) -> Result<Vec<f64>> {
    let output = Layout::contiguous(&tiling.shape)?;
    let mut all = host_buffer(output.len() * width)?;
    // Behind the last divided axis, a tile's elements lie side by side.
    let outer = tiling.cuts.iter().map(|&[axis, _]| axis).max().unwrap_or(0);
    for (number, term) in (0..).zip(tiles).filter(|_| !output.is_empty()) {
        let tile = tiling.tile(&output, number)?;
        let run = tile.shape()[outer..].iter().product::<usize>() * width;
        for (row, parts) in term.parts.chunks(run).enumerate() {
            let step = |(rest, at), axis: usize| {
                let size = tile.shape()[axis];
                (
                    rest / size,
                    at + rest % size * tile.strides()[axis] as usize,
                )
            };
            let (_, first) = (0..outer).rev().fold((row, tile.offset()), step);
            all[first * width..][..run].copy_from_slice(parts);
        }
    }
    Ok(all)
}

/// The result of an einsum that ran in [shares](Share), on the host.
#[derive(Clone, Debug, PartialEq)]
pub struct ShareSum {
    dtype: DType,
    shape: Vec<usize>,
    pub(super) parts: Vec<f64>,
    exponent: Option<i64>,
}

impl ShareSum {
    /// The type in which it was computed.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The shape of the result.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// For [scaled](Share::scaled) shares, the power of ten by which the elements are to be multiplied.
    pub fn exponent(&self) -> Option<i64> {
        self.exponent
    }

    /// The elements in row-major order, rounded from `f64` to `T`.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`](crate::Error::Invalid) if one of `T` and the plan's type is complex, and the other is not.
    pub fn to_vec<T: InexactElement>(&self) -> Result<Vec<T>> {
        match T::DTYPE.is_complex() == self.dtype.is_complex() {
            true => host::elements(&self.parts),
            false => Err(invalid(format!(
                "the shares hold {}, not {}",
                self.dtype,
                T::DTYPE
            ))),
        }
    }
}
