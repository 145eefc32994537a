//! The ways to label axes.

use crosskern_einsum::Path;
use crosskern_ops::Notation;

use super::Network;

/// The labels of an einsum's operands and output: a string, integers, or a [`Network`].
///
/// A reference to a string or to a network converts into this, so most callers never name it.
#[derive(Clone, Debug)]
pub struct Subscripts<'a> {
    pub(crate) notation: Notation<'a>,
    /// The order that comes with the labels.
    pub(crate) path: Option<&'a Path>,
}

impl<'a> Subscripts<'a> {
    /// Any integers as labels, one for each axis of each operand and of the output. This serves
    /// networks that a program builds. The rules are those of the string form with an
    /// explicit output and no ellipsis.
    ///
    /// ```
    /// # use crosskern::{Device, Subscripts, einsum};
    /// # let dev = Device::best()?;
    /// let (a, x) = (dev.full(1.0_f32, [2, 3])?, dev.full(2.0, [3])?);
    /// let inputs = [vec![100, 7], vec![7]];
    /// let y = einsum(Subscripts::labels(&inputs, &[100]), &[&a, &x])?;
    /// assert_eq!(y.to_vec()?, [6.0, 6.0]);
    /// # Ok::<(), crosskern::Error>(())
    /// ```
    pub fn labels(inputs: &'a [impl AsRef<[u32]>], output: &'a [u32]) -> Self {
        let inputs = inputs.iter().map(AsRef::as_ref).collect();
        Self {
            notation: Notation::Labels { inputs, output },
            path: None,
        }
    }
}

impl<'a, S: AsRef<str> + ?Sized> From<&'a S> for Subscripts<'a> {
    fn from(spec: &'a S) -> Self {
        Self {
            notation: Notation::Text(spec.as_ref()),
            path: None,
        }
    }
}

impl<'a> From<&'a Network> for Subscripts<'a> {
    fn from(network: &'a Network) -> Self {
        Self {
            notation: Notation::Network(&network.labels),
            path: network.order().map(|order| &order.0),
        }
    }
}
