//! Operands with given elements, each on a rig of its own.

use std::cell::RefCell;

use crosskern_core::{Job, Result};
use crosskern_ops::{Array, Layout};

use crate::conformance::problems::View;
use crate::conformance::session::{Check, Session, ensure};
use crate::rig::{Contents, Elements, Place, Rig};

/// What lies around the operands. It is above every input of a maximum, so a stray read shows.
const FILLER: f64 = 24_576.0;

pub(super) struct Placed<'s> {
    pub array: Array,
    rig: RefCell<Rig<'s>>,
    /// What it was given, from its lowest element to its highest.
    host: Vec<f64>,
}

/// Where the elements of `layout` lie from its lowest one, in row-major order.
fn offsets(layout: &Layout) -> impl Iterator<Item = usize> {
    let lowest = layout.span().start;
    layout.positions().map(move |position| position - lowest)
}

impl<'s> Placed<'s> {
    /// `value(index)`, rounded to the type, at each index in row-major order.
    pub fn input(
        s: &Session<'s>,
        shape: &[usize],
        view: View,
        value: impl Fn(usize) -> f64,
    ) -> Result<Self> {
        let layout = view.layout(shape);
        let mut host = vec![FILLER; layout.span().len()];
        for (index, offset) in offsets(&layout).enumerate() {
            host[offset] = s.dtype.round(value(index));
        }
        let place = Place {
            name: "an operand".into(),
            size: s.dtype.size(),
            layout,
            host: None,
        };
        // SAFETY: it is loaded before its array is handed out.
        let mut rig = unsafe { Rig::new(s.device, &[place], 0) }?;
        let around = |_| Contents::number(s.dtype, FILLER);
        rig.load(&[Contents::values(s.dtype, &host)], around)?;
        Ok(Self {
            array: rig.array(0, s.dtype)?,
            rig: rig.into(),
            host,
        })
    }

    pub fn output(s: &Session<'s>, shape: &[usize], view: View) -> Result<Self> {
        Self::input(s, shape, view, |_| FILLER)
    }

    /// The elements as they were placed, broadcast to `shape`, in row-major order.
    pub fn elements(&self, shape: &[usize]) -> Result<Vec<f64>> {
        let layout = self.array.layout().broadcast_to(shape)?;
        Ok(offsets(&layout).map(|offset| self.host[offset]).collect())
    }

    /// Runs a job that writes this operand, checks that it changes nothing around it or in `inputs`,
    /// and returns the elements in row-major order.
    pub fn after(&self, s: &Session<'_>, job: &Job, inputs: &[&Placed<'_>]) -> Check<Vec<f64>> {
        let (plan, cap) = (job.plan(), s.planner.settings().workspace_bytes);
        let (name, used) = (&plan.configuration, plan.workspace_bytes());
        ensure!(
            used <= cap,
            "{name}: its workspace of {used} bytes is over the cap of {cap}"
        );
        let mut trespasses = self.rig.borrow_mut().observe(&[0], |_| s.device.run(job))?;
        for input in inputs {
            trespasses.extend(input.rig.borrow_mut().observe(&[], |_| Ok(()))?);
        }
        ensure!(trespasses.is_empty(), "{name}: {}", trespasses[0]);
        let rig = self.rig.borrow();
        let found = Elements::new(s.dtype, rig.result(0));
        Ok(offsets(self.array.layout())
            .map(|at| found.at(at))
            .collect())
    }
}

/// Checks that `found` equals `right` element by element, where any NaN equals any other.
pub(super) fn expect_equal(what: &str, found: &[f64], right: &[f64]) -> Check {
    let (len, needed) = (found.len(), right.len());
    ensure!(len == needed, "{what}: {len} elements, not {needed}");
    for (index, (found, right)) in found.iter().zip(right).enumerate() {
        let is_equal = found == right || (found.is_nan() && right.is_nan());
        ensure!(
            is_equal,
            "{what}: element {index} is {found:?}, not {right:?}"
        );
    }
    Ok(())
}
