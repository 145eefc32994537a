//! A network reduced to what decides the cost of an order.

use crate::{Label, Network};

/// Sizes and costs stop here, so that their sums and products stay finite and comparable.
pub(super) const CEILING: f64 = 1e100;

/// A label of a tensor that something outside the tensor needs.
#[derive(Clone, Copy)]
pub(super) struct Leg {
    pub label: Label,
    /// How many of the operands that went into the tensor have the label.
    pub holders: u32,
}

/// Labels of size 1 cost nothing and are left out. So are those of size 0, with which no step needs to run.
pub(super) struct Graph<'a> {
    pub network: &'a Network,
    /// A label is summed once it has this many holders. Those of the output never do.
    pub degrees: Vec<u32>,
    /// The legs of each operand, in ascending order.
    pub legs: Vec<Vec<Leg>>,
    /// For each operand, the product of the summed labels that it alone has. These are not among its legs.
    pub private: Vec<f64>,
}

impl<'a> Graph<'a> {
    pub fn new(network: &'a Network) -> Self {
        let degrees = network.degrees();
        let of_operand = |operand| {
            let labels = network.varying(operand).filter(|&it| network.size(it) > 1);
            let (own, mut shared): (Vec<_>, Vec<_>) =
                labels.partition(|&it| degrees[it as usize] == 1);
            shared.sort_unstable();
            let legs = shared.into_iter().map(|label| Leg { label, holders: 1 });
            (
                legs.collect(),
                bounded(own.iter().map(|&it| network.size(it) as f64).product()),
            )
        };
        let (legs, private) = (0..network.operand_count()).map(of_operand).unzip();
        Self {
            network,
            degrees,
            legs,
            private,
        }
    }

    pub fn operand_count(&self) -> usize {
        self.private.len()
    }

    /// Appends the legs of the product of two tensors to `kept`, and shows `sum` the other labels.
    pub fn join(
        &self,
        mut left: &[Leg],
        mut right: &[Leg],
        kept: &mut Vec<Leg>,
        mut sum: impl FnMut(Label),
    ) {
        while let ([a, after_a @ ..], [b, after_b @ ..]) = (left, right) {
            let (label, mut holders) = (a.label.min(b.label), 0);
            if a.label == label {
                (left, holders) = (after_a, a.holders);
            }
            if b.label == label {
                (right, holders) = (after_b, holders + b.holders);
            }
            match holders == self.degrees[label as usize] {
                true => sum(label),
                false => kept.push(Leg { label, holders }),
            }
        }
        kept.extend_from_slice(left);
        kept.extend_from_slice(right);
    }
}

pub(super) fn bounded(value: f64) -> f64 {
    value.min(CEILING)
}

/// The positions of the set bits.
pub(super) fn bits(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (word != 0).then(|| word.trailing_zeros() as usize)?;
        word &= word - 1;
        Some(bit)
    })
}

/// A logarithm to the base 2 that is linear between the powers of two. It is exact arithmetic, where the last bits of a
/// library's logarithm, and so the order, would differ between platforms.
pub(super) fn octaves(value: f64) -> f64 {
    (value.to_bits() as i64 - 1.0_f64.to_bits() as i64) as f64 / (1_u64 << 52) as f64
}

/// The inverse of [`octaves`].
pub(super) fn raised(octaves: f64) -> f64 {
    f64::from_bits(((octaves * (1_u64 << 52) as f64) as i64 + 1.0_f64.to_bits() as i64) as u64)
}
