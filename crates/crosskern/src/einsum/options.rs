//! What a plan must keep to.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::Duration;

use crosskern_core::Precision;
use crosskern_ops::{Demands, Room};

use super::call::room;
use super::progress::Watcher;
use super::{EinsumOrder, EinsumProgress};
use crate::Device;

/// What an [`EinsumPlan`](crate::EinsumPlan) must keep to, and how its order is found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PlanOptions {
    pub(super) memory_limit: Option<u64>,
    largest_tensor: Option<u64>,
    min_slices: u64,
    minimizes_time: bool,
    pub(super) search_time: Option<Duration>,
    pub(super) order: Option<EinsumOrder>,
    pub(super) precision: Precision,
    pub(super) other_devices: Vec<Device>,
    pub(super) watcher: Option<Watcher>,
}

// Options are never changed in place, and a device stays usable after a panic.
impl UnwindSafe for PlanOptions {}
impl RefUnwindSafe for PlanOptions {}

impl PlanOptions {
    /// The order with the fewest operations that a short search finds, sliced if the device's memory asks for it.
    pub fn new() -> Self {
        Self::default()
    }

    /// Caps the [memory beyond the operands and the output](crate::EinsumPlan::peak_bytes) on each device. The plan
    /// meets it with another order or with slices, at the price of more operations.
    ///
    /// Scaling may copy operands, within the same limit. One of four times their size keeps room for that; under a lower one,
    /// such a run is refused if the steps leave too little.
    #[must_use]
    pub fn memory_limit(mut self, bytes: u64) -> Self {
        self.memory_limit = Some(bytes);
        self
    }

    /// Caps the elements of each result between steps, as cotengra's `target_size` does.
    #[must_use]
    pub fn largest_tensor(mut self, elements: u64) -> Self {
        self.largest_tensor = Some(elements);
        self
    }

    /// Asks for at least this many slices, as far as the labels allow, so that each [share](crate::Share) has work.
    #[must_use]
    pub fn min_slices(mut self, slices: u64) -> Self {
        self.min_slices = slices;
        self
    }

    /// Minimises the device's predicted time in place of the cost. That counts the memory traffic of each step too.
    #[must_use]
    pub fn minimize_time(mut self) -> Self {
        self.minimizes_time = true;
        self
    }

    /// Searches for this long on all cores, also if a [`Network`](crate::Network) has an order. The result is no worse
    /// than that of the short search, and differs from run to run. An order that is known to be the best ends it early.
    #[must_use]
    pub fn search_time(mut self, time: Duration) -> Self {
        self.search_time = Some(time);
        self
    }

    /// Takes `order` in place of a search. More labels are sliced only where a limit or the device asks for it.
    #[must_use]
    pub fn order(mut self, order: EinsumOrder) -> Self {
        self.order = Some(order);
        self
    }

    /// Sets how the plan multiplies `f32` tensors, as [`Options::precision`](crate::Options::precision) does for one call.
    #[must_use]
    pub fn precision(mut self, precision: Precision) -> Self {
        self.precision = precision;
        self
    }

    /// Spreads the slices over `devices` too, of any backends, by their speed. The operands are copied there, and the
    /// result comes to the plan's own device. A device that lacks the plan's precision computes in the full one.
    ///
    /// The slices are summed in a fixed order. The last bits still vary where the devices' kernels round differently.
    #[must_use]
    pub fn also_on<'d>(mut self, devices: impl IntoIterator<Item = &'d Device>) -> Self {
        self.other_devices.extend(devices.into_iter().cloned());
        self
    }

    /// Calls `watcher` on the calling thread during a [timed search](Self::search_time), and before each run that is sliced or
    /// long. It then hears about ten times a second, between steps, unless that would need a second copy of a large output.
    /// Such a run then waits for the device as it goes.
    ///
    /// With `false`, it ends a search at the best order so far, and a run with [`Error::Stopped`](crate::Error::Stopped).
    #[must_use]
    pub fn on_progress(
        mut self,
        watcher: impl Fn(EinsumProgress) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.watcher = Some(Watcher(Arc::new(watcher)));
        self
    }

    /// The limits and the goal, for a plan on `device`.
    pub(super) fn demands(&self, device: &Device) -> Demands<'static> {
        Demands {
            room: self
                .other_devices
                .iter()
                .map(room)
                .fold(room(device), Room::min),
            memory_limit: self.memory_limit,
            largest: self.largest_tensor,
            least_slices: self.min_slices,
            minimizes_time: self.minimizes_time,
            ..Demands::default()
        }
    }
}
