//! Orders in opt_einsum's form.

use crate::error::counted;
use crate::search::Skeleton;
use crate::{Cut, Error, MAX_SLICES, Name, Network, Order, Result, slices};

/// An order as users give and get it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Path {
    /// Each step takes the tensors at these positions out of a list, and appends its result. At first the list holds
    /// the operands.
    pub steps: Vec<Vec<usize>>,
    /// The sliced labels, each with its number of parts; `None` stands for one part for each index.
    pub sliced: Vec<(Name, Option<usize>)>,
}

impl Network {
    /// `order` in opt_einsum's form.
    pub fn path(&self, order: &Order) -> Path {
        let mut list = List::new(self.operand_count(), order.steps.len());
        let step = |step: &crate::OrderStep| {
            let numbers = Vec::from_iter(step.inputs.iter().map(|&it| self.number(it)));
            let positions = numbers.iter().map(|&it| list.position(it)).collect();
            list.replace(&numbers);
            positions
        };
        let cut = |cut: &Cut| {
            let parts = Some(cut.parts).filter(|&parts| parts != self.size(cut.label));
            (self.name(cut.label), parts)
        };
        Path {
            steps: order.steps.iter().map(step).collect(),
            sliced: order.cuts.iter().map(cut).collect(),
        }
    }

    /// Refuses a path that is not one of this network.
    pub fn check(&self, path: &Path) -> Result<()> {
        self.skeleton(path).map(drop)
    }

    /// The pairs that `path` contracts. A step of more than two tensors takes them from left to right.
    pub(crate) fn skeleton(&self, path: &Path) -> Result<Skeleton> {
        let operands = self.operand_count();
        let mut skeleton = Skeleton {
            merges: Vec::new(),
            presummed: vec![false; operands],
            cuts: self.cuts(&path.sliced)?,
        };
        let mut list = List::new(operands, path.steps.len());
        // For each tensor that has been in the list, its number among the operands and the merges.
        let mut nodes = Vec::from_iter(0..operands);
        for (step, positions) in path.steps.iter().enumerate() {
            let fault = |problem: String| Err(Error::Path(format!("step {step} {problem}")));
            let mut sorted = positions.clone();
            sorted.sort_unstable();
            match sorted.last() {
                None => return fault("names no tensor".into()),
                Some(last) if *last >= list.len => {
                    let left = counted(list.len, "tensor is", "tensors are");
                    return fault(format!(
                        "names position {last}, but only {left} left; positions count from 0 in a list from which each \
                         step removes its inputs, and to which it appends its result"
                    ));
                }
                Some(_) => {}
            }
            if let Some(twins) = sorted.windows(2).find(|pair| pair[0] == pair[1]) {
                return fault(format!("names position {} twice", twins[0]));
            }
            let numbers = Vec::from_iter(positions.iter().map(|&it| list.number(it)));
            list.replace(&numbers);
            let mut result = nodes[numbers[0]];
            if numbers.len() == 1 && result < operands {
                skeleton.presummed[result] = true;
            }
            for &next in &numbers[1..] {
                skeleton.merges.push([result, nodes[next]]);
                result = operands + skeleton.merges.len() - 1;
            }
            nodes.push(result);
        }
        match (list.len, list.number(0)) {
            (1, _) => Ok(skeleton),
            (_, operand) if operand < operands => Err(Error::Path(format!(
                "no step takes operand {operand}, and {} tensors are left at the end",
                list.len
            ))),
            (left, _) => Err(Error::Path(format!(
                "{left} tensors are left at the end, so a step is missing"
            ))),
        }
    }

    fn cuts(&self, sliced: &[(Name, Option<usize>)]) -> Result<Vec<Cut>> {
        let (mut cuts, mut is_sliced) = (Vec::new(), vec![false; self.label_count()]);
        for (name, parts) in sliced {
            let fault = |problem: &str| Error::Path(format!("the sliced label {name} {problem}"));
            let label = self.label(name).ok_or_else(|| fault("is in no operand"))?;
            if std::mem::replace(&mut is_sliced[label as usize], true) {
                return Err(fault("is given twice"));
            }
            let size = self.size(label);
            match parts.unwrap_or(size) {
                _ if size == 0 => {}
                1 => {}
                parts if parts > 0 && size.is_multiple_of(parts) => cuts.push(Cut { label, parts }),
                parts => {
                    return Err(fault(&format!(
                        "has size {size}, so not {parts} equal parts"
                    )));
                }
            }
            if slices::count(&cuts) > MAX_SLICES {
                return Err(Error::Path("it has over 2^62 slices".into()));
            }
        }
        Ok(cuts)
    }
}

/// The tensors that are left, as a Fenwick tree over their numbers. Removing from a plain list would be quadratic.
struct List {
    sums: Vec<usize>,
    /// The number of the next result.
    next: usize,
    len: usize,
}

impl List {
    fn new(operands: usize, steps: usize) -> Self {
        let mut list = Self {
            sums: vec![0; (operands + steps + 1).next_power_of_two()],
            next: 0,
            len: 0,
        };
        (0..operands).for_each(|_| list.replace(&[]));
        list
    }

    /// Removes the tensors `numbers`, and appends a new one.
    fn replace(&mut self, numbers: &[usize]) {
        for (number, change) in numbers.iter().map(|&it| (it, -1)).chain([(self.next, 1)]) {
            let mut at = number + 1;
            while let Some(sum) = self.sums.get_mut(at) {
                *sum = sum.wrapping_add_signed(change);
                at += 1 << at.trailing_zeros();
            }
        }
        self.next += 1;
        self.len = self.len + 1 - numbers.len();
    }

    fn position(&self, number: usize) -> usize {
        let spans = std::iter::successors(Some(number), |at| Some(at & at.checked_sub(1)?));
        spans.map(|at| self.sums[at]).sum()
    }

    fn number(&self, mut position: usize) -> usize {
        let mut number = 0;
        for bit in (0..self.sums.len().ilog2()).rev() {
            if let Some(rest) = position.checked_sub(self.sums[number | 1 << bit]) {
                (number, position) = (number | 1 << bit, rest);
            }
        }
        number
    }
}
