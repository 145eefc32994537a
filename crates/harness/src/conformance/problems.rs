//! Short ways to write the problems of the cases. Their sizes are small constants, so none fails.

use crosskern_core::c64;
use crosskern_ops::{Label, Layout};

use super::session::Session;
use crate::Problem;

/// A way to lay out the elements of an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum View {
    Dense,
    /// The last two axes are swapped in memory.
    Transposed,
    /// Dense, but this many elements off any alignment.
    Offset(usize),
    /// Each row is followed by this many unused elements.
    Padded(usize),
    /// Only one in this many elements along the last axis is used.
    Stepped(usize),
    /// Every axis runs backwards.
    Reversed,
    /// The first axis repeats one slice. Only an input can be like this.
    Repeated,
}

impl View {
    /// The views that an output can have.
    pub const WRITABLE: [Self; 6] = [
        Self::Dense,
        Self::Transposed,
        Self::Offset(1),
        Self::Padded(3),
        Self::Stepped(2),
        Self::Reversed,
    ];

    pub fn layout(self, shape: &[usize]) -> Layout {
        let mut order: Vec<_> = (0..shape.len()).rev().collect();
        if self == Self::Transposed && order.len() > 1 {
            order.swap(0, 1);
        }
        let (mut step, padding, mut offset) = match self {
            Self::Offset(offset) => (1, 0, offset),
            Self::Padded(padding) => (1, padding, 0),
            Self::Stepped(step) => (step, 0, 0),
            _ => (1, 0, 0),
        };
        let mut strides = vec![0; shape.len()];
        for (depth, axis) in order.into_iter().enumerate() {
            strides[axis] = match self {
                Self::Repeated if axis == 0 => 0,
                Self::Reversed => {
                    offset += step * shape[axis].saturating_sub(1);
                    -(step as isize)
                }
                _ => step as isize,
            };
            step = step * shape[axis] + if depth == 0 { padding } else { 0 };
        }
        Layout::strided(shape, &strides, offset).expect("a view stays inside its span")
    }
}

impl Problem {
    /// Lays out the inputs, and then the output, as `views` say.
    pub(super) fn viewed(mut self, views: impl IntoIterator<Item = View>) -> Self {
        for (operand, view) in self.operands.iter_mut().zip(views) {
            operand.layout = view.layout(operand.layout.shape());
        }
        self
    }

    /// Shrinks one axis of an input to size 1, so that it broadcasts.
    pub(super) fn broadcasting(mut self, input: usize, axis: usize) -> Self {
        let mut shape = self.operands[input].layout.shape().to_vec();
        shape[axis] = 1;
        self.operands[input].layout = View::Dense.layout(&shape);
        self
    }

    /// Moves the output into the buffer of `input`. Both get `view`, and the output starts
    /// `distance` elements after the input.
    pub(super) fn in_buffer_of(mut self, input: usize, view: View, distance: usize) -> Self {
        for (index, offset) in [(input, 0), (self.operands.len() - 1, distance)] {
            let layout = view.layout(self.operands[index].layout.shape());
            let moved = Layout::strided(layout.shape(), layout.strides(), layout.offset() + offset);
            self.operands[index].layout = moved.expect("a view can move up");
        }
        self.host_of_output = Some(input);
        self
    }
}

impl Session<'_> {
    /// A dense problem such as `ac,cb->ab`, where `a` has the first of `sizes`, `b` the second...
    pub fn problem(&self, spec: &str, sizes: &[usize]) -> Problem {
        let labels = |letters: &str| -> Vec<Label> {
            letters
                .bytes()
                .map(|letter| (letter - b'a').into())
                .collect()
        };
        let (inputs, output) = spec.split_once("->").expect("a spec has an arrow");
        let inputs: Vec<_> = inputs.split_terminator(',').map(labels).collect();
        let inputs: Vec<_> = inputs.iter().map(Vec::as_slice).collect();
        Problem::dense(self.mode(), sizes, &inputs, &labels(output)).expect("the sizes are small")
    }

    /// The product of an `m` by `k` matrix and a `k` by `n` one.
    pub fn matmul(&self, [m, n, k]: [usize; 3]) -> Problem {
        self.problem("ac,cb->ab", &[m, n, k])
    }

    pub fn saxpy(&self, n: usize) -> Problem {
        self.problem("a->a", &[n]).scaled(c64::new(-3.0, 2.0), 1.0)
    }
}
