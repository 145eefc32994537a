//! Finds the order of an einsum, and saves it.

use std::io::Write;

use crosskern::{EinsumPlan, Error, Network, PlanOptions, Storable, Subscripts};
use crosskern_einsum::{Order, SearchProgress};
use crosskern_ops::{Demands, Room, magnitude};

use super::{Einsum, Labels, Task, blame, in_slices};
use crate::event::Observer;
use crate::interrupt::{self, Absorb, Hold};
use crate::{Destination, Event, Failure};

/// With this many slices for each share, the shares differ in size by a quarter at most.
const SLICES_PER_SHARE: u64 = 4;

impl Einsum {
    /// The limits and the goal, in the memory of the devices.
    pub(super) fn demands(&self, task: &Task) -> Demands<'static> {
        let rooms = task
            .devices
            .iter()
            .map(|device| Room::of(device.info(), device.memory().budget));
        let per_share = if task.path.is_some() {
            1
        } else {
            SLICES_PER_SHARE
        };
        Demands {
            room: rooms.fold(Room::ENDLESS, Room::min),
            memory_limit: self.memory_limit,
            largest: self.largest_tensor,
            least_slices: self.min_slices.max(self.is_scaled.into()).max(
                self.slices
                    .map_or(0, |it| it.count.saturating_mul(per_share)),
            ),
            minimizes_time: self.minimizes_time,
            ..Demands::default()
        }
    }

    /// An order that is not `to_run` here may be for another machine. The user's limits then stand in for the device's.
    pub(super) fn find_order(
        &self,
        task: &Task,
        to_run: bool,
        observer: &mut Observer<'_>,
    ) -> Result<Order, Failure> {
        let path = task.path.as_ref().filter(|_| self.search_time.is_none());
        let is_limited = self.memory_limit.is_some() || self.largest_tensor.is_some();
        let mut demands = Demands {
            path,
            search_time: self.search_time,
            ..self.demands(task)
        };
        // A share's plan must not depend on the devices of its rank.
        if self.slices.is_none() {
            demands = demands.spread_over(task.devices.len());
        }
        if !to_run && (is_limited || path.is_some()) {
            demands.room = Room::ENDLESS;
        }
        demands.may_give_up = !to_run && !is_limited && demands.least_slices == 0;
        // Any other signal ends the search too, and then waits for the plan to be saved.
        let (_hold, absorb) = self
            .search_time
            .map(|_| (Hold::new(), Absorb::new()))
            .unzip();
        let is_cut_short = || absorb.as_ref().is_some_and(Absorb::is_cut_short);
        let watch = |progress: SearchProgress| {
            (self.progress)(progress.into());
            !is_cut_short()
        };
        let demands = Demands {
            watch: Some(&watch),
            ..demands
        };
        let order = demands
            .order(task.devices[0].info(), &task.network, task.dtype)
            .map_err(blame)?;
        if is_cut_short() {
            observer(Event::Notice(
                "the search was cut short, and the best order so far is kept",
            ));
        }
        if let Some(file) = &self.save_plan {
            let json = task.network.to_json(Some(&task.network.path(&order)));
            Destination::new(file, "--save-plan").write(|file| writeln!(file, "{json}"))?;
            let (name, cost, slices) = (
                file.display(),
                magnitude(order.cost),
                in_slices(order.slices()),
            );
            observer(Event::Notice(&format!(
                "wrote {name}: an order that costs {cost}{slices}"
            )));
        }
        drop(absorb);
        interrupt::check();
        Ok(order)
    }

    /// Finds the order and saves it, and computes nothing.
    pub fn save_order(&self, observer: &mut Observer<'_>) -> Result<(), Failure> {
        let task = self.task(self.bind(false, observer)?)?;
        let order = self.find_order(&task, false, observer)?;
        self.fits(&task, &order, observer);
        Ok(())
    }

    /// Whether the devices hold `order`. If not, the user is told.
    pub(super) fn fits(&self, task: &Task, order: &Order, observer: &mut Observer<'_>) -> bool {
        let fits = self
            .demands(task)
            .are_met_by(&task.network, task.dtype, order);
        let why = match self.memory_limit.is_some()
            || self.largest_tensor.is_some()
            || task.path.is_some()
        {
            true => "a run there would slice it further",
            false => {
                "no slices were found that do and take under a year; --memory-limit slices it for another device"
            }
        };
        if !fits {
            observer(Event::Notice(&format!(
                "this order does not fit {}, and {why}",
                task.device_names()
            )));
        }
        fits
    }

    pub(super) fn plan<T: Storable>(
        &self,
        task: &Task,
        order: &Order,
    ) -> Result<EinsumPlan<T>, Error> {
        let network = Network::from_parts(task.network.clone(), Some(task.network.path(order)))?;
        let progress = self.progress.clone();
        let mut options = PlanOptions::new()
            .order(network.order().expect("it has been given one").clone())
            .min_slices((self.is_scaled || self.slices.is_some()).into())
            .precision(self.precision)
            .also_on(&task.devices[1..])
            .on_progress(move |it| {
                progress(it);
                !interrupt::has_come()
            });
        options = self
            .memory_limit
            .into_iter()
            .fold(options, PlanOptions::memory_limit);
        options = self
            .largest_tensor
            .into_iter()
            .fold(options, PlanOptions::largest_tensor);
        if self.minimizes_time {
            options = options.minimize_time();
        }
        let subscripts = match &self.labels {
            Labels::Spec(text) => Subscripts::from(text),
            Labels::File(_) => Subscripts::from(&network),
        };
        EinsumPlan::new(&task.devices[0], subscripts, &network.shapes(), options)
    }
}
