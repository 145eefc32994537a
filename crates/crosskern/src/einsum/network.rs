//! A tensor network without its data, and the order of its steps.

use crosskern_core::Result;
use crosskern_einsum::{Name, Path};
use crosskern_ops::refusal;

use super::Subscripts;

/// The labels and shapes of an einsum, and perhaps an order. A reference to it serves as an einsum's subscripts.
///
/// ```
/// # use crosskern::{Device, EinsumOrder, Network, einsum};
/// # let dev = Device::best()?;
/// let network = Network::new("ab,bc,ca->", &[[2, 2]; 3])?;
/// let network = network.with_order(EinsumOrder::new([[1, 2], [0, 1]]).slice("b"))?;
/// let a = dev.upload(&[1.0_f32, 2.0, 3.0, 4.0], [2, 2])?;
/// assert_eq!(einsum(&network, &[&a, &a, &a])?.item()?, 155.0);
/// # Ok::<(), crosskern::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Network {
    pub(super) labels: crosskern_einsum::Network,
    pub(super) order: Option<EinsumOrder>,
}

impl Network {
    /// The network of operands with these subscripts and shapes.
    ///
    /// # Errors
    ///
    /// As for [`einsum`](crate::einsum()).
    pub fn new<'s>(
        subscripts: impl Into<Subscripts<'s>>,
        shapes: &[impl AsRef<[usize]>],
    ) -> Result<Self> {
        let (Subscripts { notation, path }, shapes) = (
            subscripts.into(),
            Vec::from_iter(shapes.iter().map(AsRef::as_ref)),
        );
        let (labels, _) = notation.bind(&shapes).map_err(refusal)?;
        Self::from_parts(labels, path.cloned())
    }

    /// For the project's own crates. This is no part of the stable interface.
    #[doc(hidden)]
    pub fn from_parts(labels: crosskern_einsum::Network, path: Option<Path>) -> Result<Self> {
        path.iter()
            .try_for_each(|path| labels.check(path))
            .map_err(refusal)?;
        Ok(Self {
            labels,
            order: path.map(EinsumOrder),
        })
    }

    /// Reads a network file: JSON with `inputs`, `output` and `size_dict` as cotengra has them, or a saved plan.
    ///
    /// ```
    /// let text = r#"{"inputs": [["a", "b"], ["b"]], "output": ["a"], "size_dict": {"a": 3, "b": 5}}"#;
    /// assert_eq!(crosskern::Network::from_json(text)?.shapes(), [&[3, 5][..], &[5]]);
    /// # Ok::<(), crosskern::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`](crate::Error::Invalid) for other text, a later version or an order that does not fit the
    /// network. [`Error::Shape`](crate::Error::Shape) for sizes that disagree.
    #[cfg(feature = "json")]
    pub fn from_json(text: &str) -> Result<Self> {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let (labels, path) = crosskern_einsum::Network::from_json(text).map_err(refusal)?;
        Ok(Self {
            labels,
            order: path.map(EinsumOrder),
        })
    }

    /// The text of its file, with the order. It names no device and no element type.
    #[cfg(feature = "json")]
    pub fn to_json(&self) -> String {
        self.labels.to_json(self.order().map(|order| &order.0))
    }

    /// The same network with `order` in place of a search.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`](crate::Error::Invalid) if the order leaves a tensor out, or names a position or a label that
    /// is not there.
    pub fn with_order(self, order: EinsumOrder) -> Result<Self> {
        Self::from_parts(self.labels, Some(order.0))
    }

    /// Its order, if it has one.
    pub fn order(&self) -> Option<&EinsumOrder> {
        self.order.as_ref()
    }

    /// The shape of each operand.
    pub fn shapes(&self) -> Vec<&[usize]> {
        (0..self.labels.operand_count())
            .map(|at| self.labels.shape(at))
            .collect()
    }

    /// The shape of the result.
    pub fn output_shape(&self) -> Vec<usize> {
        self.labels.output_shape()
    }
}

/// The steps of an einsum in opt_einsum's form, and the labels that are sliced.
///
/// Each step takes the tensors at some positions out of a list, and appends its result. At first the list holds the
/// operands. The steps may run in another sequence, and one of over two tensors takes them from left to right.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EinsumOrder(pub(super) Path);

impl EinsumOrder {
    /// The order with these steps, and no slices.
    pub fn new(path: impl IntoIterator<Item = impl AsRef<[usize]>>) -> Self {
        let steps = path.into_iter().map(|step| step.as_ref().to_vec());
        Self(Path {
            steps: steps.collect(),
            sliced: Vec::new(),
        })
    }

    /// Gives each index of `label` slices of its own. A label is a letter, an integer, or a word of a network file.
    #[must_use]
    pub fn slice(mut self, label: impl ToString) -> Self {
        self.0.sliced.push((Name::new(&label.to_string()), None));
        self
    }

    /// Divides the range of `label` into `parts`, which must divide its size.
    #[must_use]
    pub fn slice_into(mut self, label: impl ToString, parts: usize) -> Self {
        self.0
            .sliced
            .push((Name::new(&label.to_string()), Some(parts)));
        self
    }

    /// The steps.
    pub fn path(&self) -> &[Vec<usize>] {
        &self.0.steps
    }

    /// The sliced labels, each with its number of parts if a part has several indices.
    pub fn sliced(&self) -> Vec<(String, Option<usize>)> {
        self.0
            .sliced
            .iter()
            .map(|(name, parts)| (name.spelling(), *parts))
            .collect()
    }
}
