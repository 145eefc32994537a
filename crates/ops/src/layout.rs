//! Where the elements of an array lie in its buffer.

use std::ops::{Bound, Range, RangeBounds};

use crosskern_core::{Error, Result};
use smallvec::{SmallVec, smallvec};

/// The most axes that an array can have, as in NumPy.
const MAX_RANK: usize = 64;
/// Keeps every offset in bytes, and the sum of a few of them, inside `isize`.
const MAX_ELEMENTS: usize = isize::MAX as usize / 64;

/// The size of each axis.
pub(crate) type Shape = SmallVec<[usize; 4]>;

/// A shape with strides and an offset, all counted in elements.
///
/// Every element lies at a non-negative position, and no arithmetic on positions overflows. An
/// axis of size 1 and all axes of an empty layout may have any stride.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    shape: Shape,
    strides: SmallVec<[isize; 4]>,
    offset: usize,
}

pub(crate) fn shape_error(operation: &'static str, problem: String) -> Error {
    Error::Shape { operation, problem }
}

/// Comes before a list of the caller's is copied, or quoted in a message.
fn check_rank(operation: &'static str, rank: usize) -> Result<()> {
    if rank > MAX_RANK {
        let problem = format!("{rank} axes are more than the {MAX_RANK} allowed");
        return Err(shape_error(operation, problem));
    }
    Ok(())
}

pub(crate) fn check_shape(operation: &'static str, shape: &[usize]) -> Result<()> {
    check_rank(operation, shape.len())?;
    let mut sizes = shape.iter().filter(|&&size| size != 0);
    match sizes.try_fold(1_usize, |count, &size| count.checked_mul(size)) {
        Some(count) if count <= MAX_ELEMENTS => Ok(()),
        _ => Err(shape_error(
            operation,
            format!("the size of shape {shape:?} overflows: the limit is {MAX_ELEMENTS} elements"),
        )),
    }
}

/// The shape that `a` and `b` broadcast to. They line up at their last axes, and a missing axis or
/// one of size 1 repeats.
pub fn broadcast_shape(operation: &'static str, a: &[usize], b: &[usize]) -> Result<Shape> {
    let size = |from_end: usize| {
        let of = |shape: &[usize]| shape.iter().rev().nth(from_end).copied().unwrap_or(1);
        match (of(a), of(b)) {
            (1, size) | (size, 1) => Ok(size),
            (left, right) if left == right => Ok(left),
            (left, right) => Err(shape_error(
                operation,
                format!(
                    "shapes {a:?} and {b:?} do not broadcast: the sizes {left} and {right} differ"
                ),
            )),
        }
    };
    (0..a.len().max(b.len())).rev().map(size).collect()
}

impl Layout {
    /// Row-major and dense, from the start of the buffer.
    pub fn contiguous(shape: &[usize]) -> Result<Self> {
        check_shape("shape", shape)?;
        let mut strides: SmallVec<_> = smallvec![0; shape.len()];
        let mut step = 1;
        for (stride, &size) in strides.iter_mut().zip(shape).rev() {
            *stride = step as isize;
            step *= size.max(1);
        }
        Ok(Self {
            shape: shape.into(),
            strides,
            offset: 0,
        })
    }

    /// Any strides; `offset` is the position of the element whose indices are all zero.
    pub fn strided(shape: &[usize], strides: &[isize], offset: usize) -> Result<Self> {
        check_shape("view", shape)?;
        check_rank("view", strides.len())?;
        if shape.len() != strides.len() {
            let problem = format!("shape {shape:?} and strides {strides:?} differ in length");
            return Err(shape_error("view", problem));
        }
        if shape.contains(&0) {
            return Self::contiguous(shape);
        }
        let (mut low, mut high) = (offset as i128, offset as i128);
        for (&size, &stride) in shape.iter().zip(strides) {
            let reach = (size as i128 - 1) * stride as i128;
            low += reach.min(0);
            high += reach.max(0);
        }
        if low < 0 || high >= MAX_ELEMENTS as i128 {
            let problem = format!(
                "shape {shape:?} with strides {strides:?} and offset {offset} reaches outside its \
                 buffer, from position {low} to {high}"
            );
            return Err(shape_error("view", problem));
        }
        // The stride of an axis of size 1 is never followed, so it is kept small enough to scale.
        let most = MAX_ELEMENTS as isize;
        Ok(Self {
            shape: shape.into(),
            strides: strides.iter().map(|s| *s.clamp(&-most, &most)).collect(),
            offset,
        })
    }

    /// Any strides, with the lowest element at the start of the buffer.
    pub(crate) fn lowest_at_zero(shape: &[usize], strides: &[isize]) -> Result<Self> {
        let below = |(&size, &stride): (&usize, &isize)| {
            size.saturating_sub(1)
                .saturating_mul(stride.min(0).unsigned_abs())
        };
        let offset = shape
            .iter()
            .zip(strides)
            .map(below)
            .fold(0, usize::saturating_add);
        Self::strided(shape, strides, offset)
    }

    /// The same from another `offset` on, which leaves room for its negative strides.
    pub(crate) fn at(&self, offset: usize) -> Self {
        Self {
            offset,
            ..self.clone()
        }
    }

    /// Where the real parts of complex elements lie, or with `part` 1 the imaginary ones, counted in
    /// real numbers.
    pub(crate) fn of_part(&self, part: usize) -> Self {
        Self {
            shape: self.shape.clone(),
            strides: self.strides.iter().map(|stride| 2 * stride).collect(),
            offset: 2 * self.offset + part * usize::from(!self.is_empty()),
        }
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The distance between neighbours along each axis.
    pub fn strides(&self) -> &[isize] {
        &self.strides
    }

    /// The position of the element whose indices are all zero.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether there is no element.
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// The sizes and strides of the axes with more than one element.
    pub(crate) fn long_axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> {
        let axes = self.shape.iter().copied().zip(self.strides.iter().copied());
        axes.filter(|&(size, _)| size > 1)
    }

    /// Whether the elements follow each other in row-major order with no gap.
    pub fn is_contiguous(&self) -> bool {
        let dense = |step: usize, (size, stride)| (stride == step as isize).then(|| step * size);
        self.is_empty() || self.long_axes().rev().try_fold(1, dense).is_some()
    }

    /// From the lowest position of an element to just past the highest.
    pub fn span(&self) -> Range<usize> {
        if self.is_empty() {
            return 0..0;
        }
        span(self.offset, self.long_axes())
    }

    /// The positions of the elements, in row-major order.
    pub fn positions(&self) -> impl Iterator<Item = usize> + '_ {
        let mut index: SmallVec<[usize; 4]> = smallvec![0; self.rank()];
        let mut next = self.offset as isize;
        (0..self.len()).map(move |_| {
            let position = next as usize;
            for axis in (0..index.len()).rev() {
                if index[axis] + 1 < self.shape[axis] {
                    index[axis] += 1;
                    next += self.strides[axis];
                    break;
                }
                next -= index[axis] as isize * self.strides[axis];
                index[axis] = 0;
            }
            position
        })
    }

    fn size_of(&self, operation: &'static str, axis: usize) -> Result<usize> {
        let missing = || format!("shape {:?} has no axis {axis}", self.shape());
        let size = self.shape.get(axis).copied();
        size.ok_or_else(|| shape_error(operation, missing()))
    }

    /// Replaces `axis` by `size` elements, `step` apart, from index `start` on.
    fn stepped(&self, axis: usize, start: usize, size: usize, step: isize) -> Result<Self> {
        let (mut shape, mut strides) = (self.shape.clone(), self.strides.clone());
        shape[axis] = size;
        if shape.contains(&0) {
            return Self::contiguous(&shape);
        }
        let offset = self.offset as isize + start as isize * strides[axis];
        if size > 1 {
            strides[axis] *= step;
        }
        Self::strided(&shape, &strides, offset as usize)
    }

    /// Reorders the axes: axis `i` of the result is axis `order[i]`.
    pub fn permute(&self, order: &[usize]) -> Result<Self> {
        check_rank("permute", order.len())?;
        let rank = self.rank();
        if order.len() != rank || !(0..rank).all(|axis| order.contains(&axis)) {
            let shape = self.shape();
            let problem = format!("{order:?} does not name each axis of shape {shape:?} once");
            return Err(shape_error("permute", problem));
        }
        Ok(Self {
            shape: order.iter().map(|&axis| self.shape[axis]).collect(),
            strides: order.iter().map(|&axis| self.strides[axis]).collect(),
            offset: self.offset,
        })
    }

    /// Swaps the last two axes. With fewer than two, nothing changes.
    pub fn transpose(&self) -> Self {
        let mut swapped = self.clone();
        if let Some(row) = self.rank().checked_sub(2) {
            swapped.shape.swap(row, row + 1);
            swapped.strides.swap(row, row + 1);
        }
        swapped
    }

    /// Keeps every `step`-th index of `range` along `axis`.
    pub fn slice(&self, axis: usize, range: impl RangeBounds<usize>, step: usize) -> Result<Self> {
        let size = self.size_of("slice", axis)?;
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&end) => end.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => size,
        };
        if step == 0 {
            return Err(shape_error("slice", "the step is 0".into()));
        }
        if start > end || end > size {
            let shape = self.shape();
            let problem = format!("{start}..{end} is not within axis {axis} of shape {shape:?}");
            return Err(shape_error("slice", problem));
        }
        self.stepped(axis, start, (end - start).div_ceil(step), step as isize)
    }

    /// Fixes `axis` at `index` and drops it.
    pub fn select(&self, axis: usize, index: usize) -> Result<Self> {
        if index >= self.size_of("select", axis)? {
            let shape = self.shape();
            let problem = format!("index {index} is not within axis {axis} of shape {shape:?}");
            return Err(shape_error("select", problem));
        }
        let mut selected = self.stepped(axis, index, 1, 1)?;
        selected.shape.remove(axis);
        selected.strides.remove(axis);
        Ok(selected)
    }

    /// Reverses `axis`.
    pub fn flip(&self, axis: usize) -> Result<Self> {
        let size = self.size_of("flip", axis)?;
        self.stepped(axis, size.saturating_sub(1), size, -1)
    }

    /// Repeats axes of size 1, and adds leading axes, to reach `shape`.
    pub fn broadcast_to(&self, shape: &[usize]) -> Result<Self> {
        check_rank("broadcast", shape.len())?;
        let refused = || {
            let problem = format!("shape {:?} cannot become {shape:?}", self.shape());
            shape_error("broadcast", problem)
        };
        let added = shape.len().checked_sub(self.rank()).ok_or_else(refused)?;
        let mut strides = vec![0; shape.len()];
        for (axis, &size) in self.shape.iter().enumerate() {
            if size == shape[added + axis] {
                strides[added + axis] = self.strides[axis];
            } else if size != 1 {
                return Err(refused());
            }
        }
        Self::strided(shape, &strides, self.offset)
    }

    /// The same elements, in row-major order, under another shape; an error if no strides give that.
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        let dense = Self::contiguous(shape)?;
        let refused = |why: &str| {
            let problem = format!("shape {:?} cannot become {shape:?}: {why}", self.shape());
            shape_error("reshape", problem)
        };
        if dense.len() != self.len() {
            return Err(refused("the numbers of elements differ"));
        }
        if self.is_empty() {
            return Ok(dense);
        }
        // Each new axis, innermost first, is cut from a run of evenly spaced elements.
        let mut old = self.long_axes().rev().peekable();
        let mut strides = dense.strides;
        let (mut run, mut step) = (1, 1);
        for (stride, &size) in strides.iter_mut().zip(shape).rev() {
            if run == 1 && size > 1 {
                (run, step) = old.next().unwrap_or((1, 1));
                while let Some((more, _)) = old.next_if(|&(_, next)| next == step * run as isize) {
                    run *= more;
                }
            }
            if run % size != 0 {
                return Err(refused("its strides do not allow it; make a copy first"));
            }
            *stride = step;
            run /= size;
            step *= size as isize;
        }
        Self::strided(shape, &strides, self.offset)
    }
}

/// The positions covered by non-empty `axes`, as sizes and strides, from `offset` on.
pub(crate) fn span(offset: usize, axes: impl IntoIterator<Item = (usize, isize)>) -> Range<usize> {
    let (mut low, mut high) = (offset as isize, offset as isize);
    for (size, stride) in axes {
        let reach = (size as isize - 1) * stride;
        low += reach.min(0);
        high += reach.max(0);
    }
    low as usize..high as usize + 1
}
