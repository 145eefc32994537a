//! The two ways to label axes.

use crosskern_ops::Notation;

/// The labels of an einsum's operands and output: a string, or integers.
///
/// A reference to a string converts into this, so most callers never name it.
#[derive(Clone, Debug)]
pub struct Subscripts<'a>(pub(crate) Notation<'a>);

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
        Self(Notation::Labels { inputs, output })
    }
}

impl<'a, S: AsRef<str> + ?Sized> From<&'a S> for Subscripts<'a> {
    fn from(spec: &'a S) -> Self {
        Self(Notation::Text(spec.as_ref()))
    }
}
