//! The cost model of the search, in floating point.

use std::ops::Add;

use super::graph::bounded;

/// Costs this close, in ratio, differ only by rounding.
const TIE: f64 = 1.0 + 1e-13;

/// What a search minimises.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Goal {
    /// The sum of the steps' costs.
    #[default]
    Cost,
    /// The sum of the steps' times, each of which is bound by its arithmetic or by its memory traffic.
    Time {
        /// The terms that the device computes in the time that it moves one element.
        balance: f64,
    },
}

impl Goal {
    /// The price of a step with `terms` terms, which reads and writes `traffic` elements.
    #[inline(always)]
    pub(super) fn of_step(self, terms: f64, traffic: f64) -> f64 {
        match self {
            Self::Cost => terms,
            Self::Time { balance } => terms.max(balance * traffic),
        }
    }
}

/// What some steps cost.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Price {
    pub cost: f64,
    /// The elements that the steps write. Each is read once, so this stands for all traffic that an order can avoid.
    pub written: f64,
}

impl Price {
    pub const WORST: Self = Self {
        cost: f64::INFINITY,
        written: f64::INFINITY,
    };

    /// A lower cost, or the same with less traffic.
    pub fn beats(self, other: Self) -> bool {
        self.cost <= other.cost * TIE
            && (self.cost * TIE < other.cost || self.written * TIE < other.written)
    }
}

impl Add for Price {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            cost: self.cost + other.cost,
            written: self.written + other.written,
        }
    }
}

/// One input of a pairwise step.
#[derive(Clone, Copy)]
pub(super) struct Input {
    /// The product of its edges.
    pub size: f64,
    /// The product of its private labels, which is 1 for an intermediate.
    pub private: f64,
    /// Whether a unary step may sum the private labels first.
    pub may_presum: bool,
}

impl Input {
    /// The unary step that sums the private labels.
    pub fn presum(self, goal: Goal) -> Price {
        let whole = bounded(self.size * self.private);
        Price {
            cost: goal.of_step(whole, whole + self.size),
            written: self.size,
        }
    }
}

/// The price of a pairwise step with the unary steps that pay off before it, and which inputs get one. `span` is the
/// product of the edges of both inputs, and `size` that of the result.
pub(super) fn pair(goal: Goal, span: f64, size: f64, inputs: [Input; 2]) -> (Price, [bool; 2]) {
    let price = |presummed: [bool; 2]| {
        let (mut unary, mut terms, mut traffic) = (Price::default(), span, size);
        for (input, presummed) in inputs.into_iter().zip(presummed) {
            if presummed {
                unary = unary + input.presum(goal);
                traffic += input.size;
            } else {
                terms = bounded(terms * input.private);
                traffic += input.size * input.private;
            }
        }
        let own = Price {
            cost: goal.of_step(terms, traffic),
            written: size,
        };
        (unary + own, presummed)
    };
    let mut best = price([false; 2]);
    let [left, right] = inputs.map(|input| input.may_presum && input.private > 1.0);
    for (allowed, choice) in [
        (left, [true, false]),
        (right, [false, true]),
        (left && right, [true, true]),
    ] {
        if allowed && price(choice).0.beats(best.0) {
            best = price(choice);
        }
    }
    best
}

/// The intermediates of a subtree.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Memory {
    /// The most that is live while the subtree is computed.
    pub peak: f64,
    /// What stays live afterwards.
    pub held: f64,
}

impl Memory {
    /// A result that is computed from operands alone.
    pub fn of_result(size: f64) -> Self {
        Self {
            peak: size,
            held: size,
        }
    }

    /// Whether computing this subtree before `other` needs no more memory than the reverse.
    pub fn goes_before(self, other: Self) -> bool {
        self.peak - self.held >= other.peak - other.held
    }

    /// Both subtrees, in the better sequence, and then a step that writes `size` elements of intermediate.
    pub fn join(self, other: Self, size: f64) -> Self {
        let (first, second) = if self.goes_before(other) {
            (self, other)
        } else {
            (other, self)
        };
        let peak = first
            .peak
            .max(first.held + second.peak)
            .max(first.held + second.held + size);
        Self { peak, held: size }
    }
}
