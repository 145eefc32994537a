//! Restates a complex problem in real numbers, so that each part of each element is judged as a real is.
//!
//! Every complex operand gains a last axis of size 2, along its parts. The problem is then laid out like a
//! batch of two real ones, but its reference joins the parts by the rule `i * i = -1`.

use crosskern_core::Result;
use crosskern_ops::{Array, Layout};

use super::network::{Arithmetic, Factor, Values};
use crate::rig::Trespass;
use crate::{Operands, Problem, Reading};

impl Problem {
    /// The real problem that stands for this one, which is itself if it is real. Its output is read plainly.
    pub(super) fn in_parts(&self) -> Result<Self> {
        let mut parts = self.clone();
        if !self.dtype.is_complex() {
            return Ok(parts);
        }
        let label = self.axes.iter().map(|axis| axis.0 + 1).max().unwrap_or(0);
        let complex = parts.operands.iter_mut().zip(&self.readings);
        for (operand, _) in complex.filter(|it| *it.1 != Reading::Real) {
            let layout = &operand.layout;
            let strides = layout.strides().iter().map(|stride| 2 * stride);
            operand.layout = Layout::strided(
                &[layout.shape(), &[2]].concat(),
                &Vec::from_iter(strides.chain([1])),
                2 * layout.offset(),
            )?;
            operand.labels.push(label);
        }
        parts.axes.insert(self.output().labels.len(), (label, 2));
        (parts.dtype, parts.result_type) = (self.dtype.real(), self.result_type.real());
        // Each product of two parts is added once more.
        parts.additions = 2.0 * self.additions + self.inputs().len() as f64;
        parts.has_parts = true;
        if self.readings.last() == Some(&Reading::Conjugated) {
            parts.imaginary = self.imaginary.map(|part| -part);
            for reading in &mut parts.readings {
                *reading = match reading {
                    Reading::Plain => Reading::Conjugated,
                    Reading::Conjugated => Reading::Plain,
                    Reading::Real => Reading::Real,
                };
            }
        }
        Ok(parts)
    }

    /// The axis of the output that runs along the parts, if there is one.
    pub(super) fn part_axis(&self) -> Option<usize> {
        self.has_parts.then(|| self.output().labels.len() - 1)
    }

    /// The real terms in each sum. Each further complex factor doubles them.
    pub(super) fn real_terms(&self) -> f64 {
        let inputs = &self.readings[..self.inputs().len()];
        let complex = inputs
            .iter()
            .filter(|&&it| self.has_parts && it != Reading::Real);
        self.terms() * (complex.count().saturating_sub(1) as f64).exp2()
    }

    /// A `trespass` that was seen on [its parts](Self::in_parts), counted in this problem's elements.
    pub(super) fn in_elements(&self, mut trespass: Trespass) -> Trespass {
        let parts = |name: &str| {
            let place = (0..=self.output_place()).find(|&place| self.name(place) == name);
            place.map_or(1, |place| self.type_of(place).parts())
        };
        match &mut trespass {
            Trespass::Outside {
                name,
                before,
                after,
            } => {
                let distances = [before, after].into_iter().flatten();
                distances.for_each(|far| *far = far.div_ceil(parts(name)));
            }
            Trespass::Gap { name, position } | Trespass::Input { name, position } => {
                *position /= parts(name);
            }
        }
        trespass
    }

    /// The operands of this problem, in the memory of those of [its parts](Self::in_parts).
    pub(super) fn operands_in(&self, parts: &Operands) -> Result<Operands> {
        let joined = |place: usize, array: &Array| {
            let (dtype, layout) = (self.type_of(place), array.layout());
            if !dtype.is_complex() {
                return Ok(array.clone());
            }
            let rank = layout.rank() - 1;
            let strides = Vec::from_iter(layout.strides()[..rank].iter().map(|stride| stride / 2));
            let layout = Layout::strided(&layout.shape()[..rank], &strides, layout.offset() / 2)?;
            // SAFETY: it is the same memory, which is written before the real array is read.
            unsafe { Array::of_buffer(array.buffer().clone(), dtype, layout) }
        };
        let (inputs, output) = (parts.inputs.iter().enumerate(), self.output_place());
        let inputs = inputs.map(|(place, array)| joined(place, array));
        let mut operands = Operands::new(
            self,
            inputs.collect::<Result<_>>()?,
            joined(output, &parts.output)?,
        );
        operands.addend = parts
            .addend
            .as_ref()
            .map(|it| joined(output, it))
            .transpose()?;
        Ok(operands)
    }
}

/// Makes a product of real `factors`, each with whether it is conjugated, the complex one that they stand
/// for, times `i` if that is `turned`. Its parts then run along the axis `parts`, as each factor's did.
///
/// Each factor gets an axis of its own for its parts, and one for those of the product so far. This returns
/// the number of those axes, which all have size 2 and follow the others, and the factors.
pub(super) fn multiplied<'a, T: Arithmetic>(
    factors: Vec<(Factor<'a, T>, bool)>,
    (parts, axes): (usize, usize),
    turned: bool,
) -> (usize, Vec<Factor<'a, T>>) {
    let added = 1 + 2 * factors.iter().filter(|it| it.0.strides[parts] != 0).count();
    let table = |values: &[f64], along: &[usize]| {
        let mut strides = vec![0; axes + added];
        (along.iter().rev().zip([1, 2, 4])).for_each(|(&axis, stride)| strides[axis] = stride);
        let values = Values::Table(values.iter().map(|&it| T::of(it)).collect());
        Factor {
            values,
            origin: 0,
            strides,
        }
    };
    let mut so_far = axes;
    let mut all = vec![table(&[f64::from(!turned), f64::from(turned)], &[so_far])];
    for (mut factor, is_conjugated) in factors {
        factor.strides.resize(axes + added, 0);
        if factor.strides[parts] != 0 {
            factor.strides.swap(parts, so_far + 1);
            let s = if is_conjugated { -1.0 } else { 1.0 };
            // 1 * 1, 1 * i, i * 1 and i * i, each as two parts.
            let products = [1.0, 0.0, 0.0, s, 0.0, 1.0, -s, 0.0];
            all.push(table(&products, &[so_far, so_far + 1, so_far + 2]));
            so_far += 2;
        }
        all.push(factor);
    }
    all.push(table(&[1.0, 0.0, 0.0, 1.0], &[so_far, parts]));
    (added, all)
}
