//! Strided axes, and groups of them.

use smallvec::SmallVec;

/// The most different sets of strides in one form: those of `a`, `b` and `c`, and nine more.
pub(crate) const WALKS: usize = 12;

/// The distance between neighbours along an axis, in elements, for each walk.
pub(crate) type Strides = [isize; WALKS];

/// One loop of a form.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Axis {
    pub size: usize,
    pub strides: Strides,
}

impl Axis {
    /// An axis along which only `a`, `b` and `c` can move.
    pub fn new(size: usize, strides: [isize; 3]) -> Self {
        let strides = std::array::from_fn(|walk| strides.get(walk).copied().unwrap_or(0));
        Self { size, strides }
    }

    /// The strides of those three.
    pub fn main_strides(&self) -> [isize; 3] {
        std::array::from_fn(|walk| self.strides[walk])
    }
}

/// Axes that act as one, innermost first. No axis means a size of 1.
pub(crate) type Group = SmallVec<[Axis; 2]>;

/// The number of index values in a group.
pub(crate) fn extent(group: &[Axis]) -> usize {
    group.iter().map(|axis| axis.size).product()
}

/// `group` with the axis at `position` innermost.
pub(crate) fn led_by(mut group: Group, position: usize) -> Group {
    if position > 0 {
        group[..=position].rotate_right(1);
    }
    group
}

/// `group` in the order of `walk`'s memory.
pub(crate) fn sorted_for(mut group: Group, walk: usize) -> Group {
    group.sort_by_key(|axis| axis.strides[walk].unsigned_abs().wrapping_sub(1));
    group
}

/// Joins the axes of `group` that can act as one.
pub(crate) fn merge(group: &mut Group) {
    while let Some((inner, outer)) = mergeable(group) {
        group[inner].size *= group[outer].size;
        group.remove(outer);
    }
}

/// Two axes of which the outer continues where the inner ends, in every operand.
fn mergeable(group: &[Axis]) -> Option<(usize, usize)> {
    let indices = 0..group.len();
    let mut pairs = indices
        .clone()
        .flat_map(|i| indices.clone().map(move |o| (i, o)));
    pairs.find(|&(inner, outer)| {
        let Axis { size, strides } = group[inner];
        inner != outer && group[outer].strides == strides.map(|stride| stride * size as isize)
    })
}
