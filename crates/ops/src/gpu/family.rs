//! What the planner asks of each kind of kernel.

use crosskern_core::Source;

use super::limits::Excess;
use super::machine::Machine;
use super::steps::Builder;
use crate::form::Form;

/// Up to this many multiply-adds, any kernel takes about as long as its launch. Such products all
/// use the direct kernel, so that a new shape costs no compilation.
pub(super) const SMALL_PRODUCT: usize = 1 << 18;

/// One kernel with all its configurations.
pub(super) trait Family {
    /// The names under which its configurations can be forced on `machine`.
    fn candidates(&self, machine: &Machine) -> Vec<String>;

    /// Its fastest way to compute `work`, if it has any that is worth ranking. With a `demand`, which
    /// is one of its candidates, any way that comes nearest to that.
    fn offer(&self, machine: &Machine, work: &Form, demand: Option<&str>)
    -> Option<Box<dyn Offer>>;

    /// Its offer with no demand, unless it can tell at little cost that this is not under `to_beat` cycles.
    fn bid(&self, machine: &Machine, work: &Form, _to_beat: f64) -> Option<Box<dyn Offer>> {
        self.offer(machine, work, None)
    }

    /// Kernels for `machine` that between them have each of its tiles, and a sample of its other
    /// parameters.
    fn samples(&self, machine: &Machine) -> Vec<Source>;
}

/// A way to compute one form.
pub(super) trait Offer {
    /// Its predicted time.
    fn cycles(&self) -> f64;

    /// Adds its launches, or says how the form must be cut first.
    fn emit(&self, builder: &mut Builder) -> Result<(), Excess>;
}

/// Whether a kernel that multiplies in tiles should bid for `work`, under `demand`.
pub(super) fn is_for_tiles(work: &Form, demand: Option<&str>) -> bool {
    work.is_float_product()
        && (demand.is_some() || !work.k.is_empty() && work.terms() > SMALL_PRODUCT)
}

/// The one of `all` that is called `name`.
pub(super) fn named<T: ToString>(
    all: impl IntoIterator<Item = T>,
    name: Option<&str>,
) -> Option<T> {
    all.into_iter().find(|it| Some(&*it.to_string()) == name)
}
