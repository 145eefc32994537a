//! Adds the shares of an einsum up.

use std::borrow::Borrow;
use std::fmt::Display;

use crosskern_core::{DType, InexactElement, Result};
use crosskern_ops::{Layout, Tiling, host_buffer};

use super::host::{self, Term};
use super::whole::Whole;
use super::{Share, invalid};

/// A message lists no more missing shares than this.
const MOST_NAMED: usize = 20;

impl Share {
    /// Adds all shares of an einsum up, by their numbers, in whatever sequence they are given.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`](crate::Error::Invalid), which names the shares that are missing, unfinished, given twice, or of
    /// another plan or other data. Scaled shares are also refused as by [`run_scaled`](crate::EinsumPlan::run_scaled).
    pub fn combine<'s>(shares: impl IntoIterator<Item = &'s Self>) -> Result<ShareSum> {
        let shares = Vec::from_iter(shares);
        let names = Vec::from_iter((0..shares.len()).map(|at| format!("item {at}")));
        combine(&names, |at| Ok(shares[at]))
    }

    /// The same with one share in memory at a time. `load` gets a position in `names` and gives that share, twice for each.
    ///
    /// # Errors
    ///
    /// That of `load`, and those of [`combine`](Self::combine), which then use `names`.
    pub fn combine_from(
        names: &[impl Display],
        load: impl FnMut(usize) -> Result<Self>,
    ) -> Result<ShareSum> {
        combine(names, load)
    }

    /// All but its sums.
    fn outline(&self) -> Self {
        Self {
            whole: self.whole.clone(),
            tiles: Vec::new(),
            ..*self
        }
    }
}

fn combine<S: Borrow<Share>>(
    names: &[impl Display],
    mut load: impl FnMut(usize) -> Result<S>,
) -> Result<ShareSum> {
    let outline = |at| load(at).map(|share| (share.borrow().outline(), at));
    let mut outlines: Vec<_> = (0..names.len()).map(outline).collect::<Result<_>>()?;
    outlines.sort_by_key(|(share, _)| share.index);
    check_complete(&outlines, names)?;
    let (whole, mut tiles) = (&outlines[0].0.whole, Vec::<Term>::new());
    for (outline, at) in &outlines {
        let loaded = load(*at)?;
        let share = loaded.borrow();
        if share.outline() != *outline {
            return Err(invalid(format!("{} has changed meanwhile", names[*at])));
        }
        for (tile, term) in (share.slices().start / whole.tiling.per_tile..).zip(&share.tiles) {
            match tiles.get_mut(tile as usize) {
                Some(sum) => sum.add(term),
                None => tiles.push(term.clone()),
            }
        }
    }
    ShareSum::new(whole, tiles)
}

/// `shares` are sorted, and each has the position of its name.
fn check_complete(shares: &[(Share, usize)], names: &[impl Display]) -> Result<()> {
    let count = shares
        .first()
        .ok_or_else(|| invalid("there is no share to combine"))?
        .0
        .count();
    for pair in shares.windows(2) {
        let [(one, first), (other, second)] =
            [&pair[0], &pair[1]].map(|(share, at)| (share, &names[*at]));
        let index = other.index;
        if let Some(what) = one.mismatch(other) {
            return Err(invalid(format!(
                "share {index} ({second}) is of {what} than share {} ({first})",
                one.index
            )));
        }
        if one.index == index {
            return Err(invalid(format!(
                "share {index} of {count} is given twice, as {first} and as {second}"
            )));
        }
    }
    let is_missing = |index: &u64| shares.binary_search_by_key(index, |it| it.0.index).is_err();
    let missing = (0..count)
        .filter(is_missing)
        .map(|index| format!("share {index} of {count} is missing"));
    let unfinished = || {
        shares
            .iter()
            .map(|it| &it.0)
            .filter(|share| !share.is_finished())
    };
    let described = unfinished().map(|share| {
        let (index, done, slices) = (share.index, share.done(), share.slices());
        format!(
            "share {index} of {count} is unfinished, with {done} of its {} slices",
            slices.end - slices.start
        )
    });
    let faults = Vec::from_iter(missing.chain(described).take(MOST_NAMED));
    let lacking = count - (shares.len() - unfinished().count()) as u64;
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
fn assemble(tiling: &Tiling, mut tiles: Vec<Term>, width: usize) -> Result<Vec<f64>> {
    if let Some(whole) = tiles.pop_if(|_| tiling.cuts.is_empty()) {
        return Ok(whole.parts);
    }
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

/// The largest finite part of all `tiles`, and the highest of their losses.
fn largest_and_lost(tiles: &[Term]) -> (f64, f64) {
    let both = |(most, lost): (f64, f64), it: &Term| {
        (most.max(host::largest(&it.parts)), lost.max(it.lost))
    };
    tiles.iter().fold((0.0, f64::NEG_INFINITY), both)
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
    /// The result whose tiles have these sums.
    pub(super) fn new(whole: &Whole, mut tiles: Vec<Term>) -> Result<Self> {
        let mut exponent = whole.is_scaled.then_some(0);
        if whole.is_scaled {
            tiles = tiles.into_iter().map(Term::normalized).collect();
            let common = tiles.iter().map(|tile| tile.exponent).max().unwrap_or(0);
            tiles.iter_mut().for_each(|tile| tile.shift_to(common));
            let (most, lost) = largest_and_lost(&tiles);
            host::check_digits(whole.dtype, lost, common as f64 + most.log2())?;
            if most > 0.0 {
                let (power, factor) = host::decimal(most, common);
                tiles
                    .iter_mut()
                    .flat_map(|tile| &mut tile.parts)
                    .for_each(|part| *part *= factor);
                exponent = Some(power);
            }
        } else {
            let (most, lost) = largest_and_lost(&tiles);
            host::check_plain_digits(whole.dtype, lost, most.log2())?;
        }
        let parts = assemble(&whole.tiling, tiles, whole.dtype.parts())?;
        Ok(Self {
            dtype: whole.dtype,
            shape: whole.tiling.shape.clone(),
            parts,
            exponent,
        })
    }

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
