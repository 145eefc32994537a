//! A spec bound to shapes.

use crate::name::join_names;
use crate::spec::Term;
use crate::{Error, Name, Result, Spec, admit};

/// A label of a [`Network`]. Labels are dense, `0..label_count()`; [`Network::name`] gives what the user wrote.
pub type Label = u32;

/// Operands whose every axis has a label, and whose sizes agree.
///
/// An axis has its label's size, or size 1, and then it broadcasts. A label that repeats within an operand takes a
/// diagonal. The product of an operand's or the output's sizes may exceed `usize`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Network {
    operands: Vec<Operand>,
    output: Vec<Label>,
    sizes: Vec<usize>,
    names: Vec<Name>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Operand {
    labels: Vec<Label>,
    shape: Vec<usize>,
}

impl Spec {
    /// Binds the spec to one shape for each operand, by NumPy's rules for ellipses and broadcasting.
    pub fn bind(&self, shapes: &[impl AsRef<[usize]>]) -> Result<Network> {
        if shapes.len() != self.inputs.len() {
            return Err(Error::OperandCount {
                spec: self.brief(),
                terms: self.inputs.len(),
                given: shapes.len(),
            });
        }
        admit::operands(shapes.iter().map(|shape| shape.as_ref().len()))?;
        let mut width = 0;
        for (operand, shape) in shapes.iter().enumerate() {
            width = width.max(self.ellipsis_width(operand, shape.as_ref())?);
        }
        if width > 0 && self.output.ellipsis.is_none() {
            return Err(Error::EllipsisDropped {
                width,
                at: self.mark(&self.output),
            });
        }
        admit::output(self.output.names.len() + width)?;
        let operands = self.inputs.iter().zip(shapes).map(|(term, shape)| {
            let shape = shape.as_ref().to_vec();
            Operand {
                labels: self.labels(term, shape.len() - term.names.len(), width),
                shape,
            }
        });
        let operands: Vec<_> = operands.collect();
        let names: Vec<_> = (0..width as u32)
            .map(Name::Ellipsis)
            .chain(self.names.iter().cloned())
            .collect();
        let sizes = broadcast(&operands, &names)?;
        Ok(Network {
            operands,
            output: self.labels(&self.output, width, width),
            sizes,
            names,
        })
    }

    fn ellipsis_width(&self, operand: usize, shape: &[usize]) -> Result<usize> {
        let term = &self.inputs[operand];
        let spare = shape.len().checked_sub(term.names.len());
        spare
            .filter(|&spare| spare == 0 || term.ellipsis.is_some())
            .ok_or_else(|| Error::Rank {
                operand,
                shape: shape.to_vec(),
                term: term.to_string(),
                labels: term.names.len(),
                at: self.mark(term),
            })
    }

    /// The broadcast ellipsis takes the labels `0..width`, of which this term has the last `own_width`.
    fn labels(&self, term: &Term, own_width: usize, width: usize) -> Vec<Label> {
        let named = |name| width + self.names.partition_point(|other| other < name);
        let (before, after) = term.names.split_at(term.ellipsis.unwrap_or(0));
        let labels = before
            .iter()
            .map(named)
            .chain(width - own_width..width)
            .chain(after.iter().map(named));
        labels.map(|label| label as Label).collect()
    }
}

fn broadcast(operands: &[Operand], names: &[Name]) -> Result<Vec<usize>> {
    // For each label, the (operand, axis, size) that fixes its size, and the one seen last.
    let mut fixed = vec![(0, 0, 1); names.len()];
    let mut latest = vec![(usize::MAX, 0, 1); names.len()];
    for (operand, Operand { labels, shape }) in operands.iter().enumerate() {
        for (axis, (&label, &size)) in labels.iter().zip(shape).enumerate() {
            let label = label as usize;
            let mismatch = |(other, other_axis, other_size)| Error::Mismatch {
                label: names[label].clone(),
                operands: [other, operand],
                axes: [other_axis, axis],
                sizes: [other_size, size],
            };
            if latest[label].0 == operand && latest[label].2 != size {
                return Err(mismatch(latest[label]));
            }
            latest[label] = (operand, axis, size);
            if fixed[label].2 == 1 {
                fixed[label] = latest[label];
            } else if size != 1 && size != fixed[label].2 {
                return Err(mismatch(fixed[label]));
            }
        }
    }
    Ok(fixed.into_iter().map(|(_, _, size)| size).collect())
}

/// The methods that take an operand's index or a label panic if the network has no such operand or label.
impl Network {
    /// The number of operands.
    pub fn operand_count(&self) -> usize {
        self.operands.len()
    }

    /// The label of each axis of an operand.
    pub fn labels(&self, operand: usize) -> &[Label] {
        &self.operands[operand].labels
    }

    /// An operand's own shape, before broadcasting.
    pub fn shape(&self, operand: usize) -> &[usize] {
        &self.operands[operand].shape
    }

    /// The label of each axis of the result, none twice.
    pub fn output(&self) -> &[Label] {
        &self.output
    }

    /// The shape of the result.
    pub fn output_shape(&self) -> Vec<usize> {
        self.output.iter().map(|&label| self.size(label)).collect()
    }

    /// The number of distinct labels.
    pub fn label_count(&self) -> usize {
        self.sizes.len()
    }

    /// A label's size after broadcasting.
    pub fn size(&self, label: Label) -> usize {
        self.sizes[label as usize]
    }

    /// Whether some label has size 0. The result is then empty or all zero, and no step needs to run.
    pub fn has_empty_label(&self) -> bool {
        self.sizes.contains(&0)
    }

    /// The product of the labels' sizes, or `u128::MAX` if it is larger.
    pub fn elements(&self, labels: &[Label]) -> u128 {
        labels.iter().fold(1, |product: u128, &label| {
            product.saturating_mul(self.size(label) as u128)
        })
    }

    /// A label as the user knows it.
    pub fn name(&self, label: Label) -> Name {
        self.names[label as usize].clone()
    }

    /// The label that the user knows as `name`.
    pub fn label(&self, name: &Name) -> Option<Label> {
        self.names.binary_search(name).ok().map(|at| at as Label)
    }

    /// The labels without their sizes. Bound to the same shapes, it gives this network.
    pub fn spec(&self) -> Spec {
        let term = |labels: &[Label]| labels.iter().map(|&label| self.name(label)).collect();
        Spec {
            text: None,
            inputs: self.operands.iter().map(|it| term(&it.labels)).collect(),
            output: term(&self.output),
            names: self.names.clone(),
        }
    }

    /// Labels as a term: `ik`, or with spaces where some are not letters, `...0 i k` or `7 12`.
    pub fn term(&self, labels: &[Label]) -> String {
        join_names(
            &labels
                .iter()
                .map(|&label| self.name(label))
                .collect::<Vec<_>>(),
        )
    }

    /// Terms as a spec, such as `ik,kj->ij`.
    pub fn sub_spec(&self, inputs: &[&[Label]], output: &[Label]) -> String {
        let inputs: Vec<_> = inputs.iter().map(|labels| self.term(labels)).collect();
        format!("{}->{}", inputs.join(","), self.term(output))
    }

    /// The labels along which an operand varies, each once: those of its axes whose size is not 1.
    pub fn varying(&self, operand: usize) -> impl Iterator<Item = Label> {
        let Operand { labels, shape } = &self.operands[operand];
        let is_first = |axis: usize| !labels[..axis].contains(&labels[axis]);
        (0..labels.len())
            .filter(move |&axis| shape[axis] != 1 && is_first(axis))
            .map(|axis| labels[axis])
    }

    /// For each label, the number of operands that vary along it, and one more if the output has it.
    pub(crate) fn degrees(&self) -> Vec<u32> {
        let mut degrees = vec![0; self.label_count()];
        let held = (0..self.operand_count()).flat_map(|operand| self.varying(operand));
        for label in held.chain(self.output.iter().copied()) {
            degrees[label as usize] += 1;
        }
        degrees
    }
}
