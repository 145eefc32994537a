//! What a caller asks of an order, and the search for one that fits the memory.

use std::hash::Hash;
use std::time::Duration;

use crosskern_core::{DType, DeviceInfo, Error, Result};
use crosskern_einsum::{Goal, Network, Order, Path, Search, SearchProgress};

use super::allowance::Allowance;
use super::rates::{LONGEST_RUN, Rates};
use super::{OPERATION, refusal};
use crate::cache::Key;

/// With this many slices for each device, none waits long for the others at the end.
const SLICES_PER_DEVICE: u64 = 8;

/// The memory of a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Room {
    /// All of it.
    pub bytes: u64,
    /// Its largest buffer.
    pub buffer_bytes: u64,
}

impl Room {
    /// No limit.
    pub const ENDLESS: Self = Self {
        bytes: u64::MAX,
        buffer_bytes: u64::MAX,
    };

    /// That of the device of `info`, under a budget.
    pub fn of(info: &DeviceInfo, budget: u64) -> Self {
        Self {
            bytes: info.limits.memory_bytes.min(budget),
            buffer_bytes: info.limits.buffer_bytes,
        }
    }

    /// What both have.
    #[must_use]
    pub fn min(self, other: Self) -> Self {
        Self {
            bytes: self.bytes.min(other.bytes),
            buffer_bytes: self.buffer_bytes.min(other.buffer_bytes),
        }
    }
}

/// What the order of an einsum must keep to. The default is the cheapest order, with no slices.
#[derive(Clone, Copy)]
pub struct Demands<'a> {
    /// The memory in which the operands, the output and the plan's own must find place, if they can.
    pub room: Room,
    /// The most bytes for results between steps and for workspace.
    pub memory_limit: Option<u64>,
    /// The most elements of one such result.
    pub largest: Option<u64>,
    /// The least number of slices. With any but 0, even a plan of one slice is run by a [`Slicer`](super::Slicer).
    pub least_slices: u64,
    /// Whether a long network goes without [probes](super::Schedule::is_guarded), which would need a slicer.
    pub is_unguarded: bool,
    /// Whether to minimise the predicted time in place of the cost.
    pub minimizes_time: bool,
    /// Whether the order may leave the room, if its slices there would take [too long](LONGEST_RUN) to be run.
    pub may_give_up: bool,
    /// The order to take, in place of a search.
    pub path: Option<&'a Path>,
    /// How long to search.
    pub search_time: Option<Duration>,
    /// Hears of such a search, and ends it by returning `false`.
    pub watch: Option<&'a dyn Fn(SearchProgress) -> bool>,
}

impl Default for Demands<'_> {
    fn default() -> Self {
        Self {
            room: Room::ENDLESS,
            memory_limit: None,
            largest: None,
            least_slices: 0,
            is_unguarded: false,
            minimizes_time: false,
            may_give_up: false,
            path: None,
            search_time: None,
            watch: None,
        }
    }
}

impl Demands<'_> {
    /// Asks for enough slices to keep several `devices` busy, unless the given order has slices of its own.
    #[must_use]
    pub fn spread_over(mut self, devices: usize) -> Self {
        if devices > 1 {
            let has_slices = self.path.is_some_and(|path| !path.sliced.is_empty());
            self.least_slices = self.least_slices.max(if has_slices {
                1
            } else {
                SLICES_PER_DEVICE * devices as u64
            });
        }
        self
    }

    /// Adds all that the order depends on to `key`, unless that includes the clock.
    pub(crate) fn identify(&self, key: &mut Key) -> bool {
        let limits = [self.memory_limit, self.largest];
        let flags = [
            self.minimizes_time,
            self.may_give_up,
            self.is_unguarded,
            self.path.is_some(),
            self.least_slices > 0,
        ];
        let flags = flags.into_iter().chain(limits.map(|it| it.is_some()));
        // What is absent takes no word, since a plain call hashes them all.
        let words = [
            flags.fold(0, |all, it| all << 1 | u64::from(it)),
            self.room.bytes,
            self.room.buffer_bytes,
        ];
        let given = limits
            .into_iter()
            .flatten()
            .chain((self.least_slices > 0).then_some(self.least_slices));
        words.into_iter().chain(given).for_each(|it| key.word(it));
        self.path.inspect(|path| path.hash(key));
        self.search_time.is_none() || self.path.is_some()
    }

    /// The best order found for `network` in `dtype` on the device of `info`. It keeps to the limits, and where it can to
    /// the room. One that the device cannot hold can still be shown, and running it is an error with the sizes.
    pub fn order(&self, info: &DeviceInfo, network: &Network, dtype: DType) -> Result<Order> {
        let (own, all) = (
            Allowance::new(self, Room::ENDLESS, network, dtype),
            Allowance::new(self, self.room, network, dtype),
        );
        let rates = Rates::new(info, dtype);
        let is_hopeless = |order: &Order| {
            rates.of_order(network, order, &all.settle(order).0) > LONGEST_RUN.as_secs_f64()
        };
        let search = Search {
            goal: match self.minimizes_time {
                true => Goal::Time {
                    balance: rates.balance(),
                },
                false => Goal::Cost,
            },
            fits: Some(&|order| all.holds(order)),
            is_hopeless: self.may_give_up.then_some(&is_hopeless),
            least_slices: self.least_slices,
            time: self.search_time,
            watch: self.watch,
        };
        let order = match self.path {
            Some(path) => network.follow(path, &search).map_err(refusal)?,
            None => network.search(&search),
        };
        if own.holds(&order) {
            return Ok(order);
        }
        let limit = match (self.memory_limit, self.largest) {
            (_, Some(largest)) if order.largest() > largest.into() => {
                format!("limit of {largest} elements a tensor")
            }
            (limit, _) => format!("memory limit of {} bytes", limit.unwrap_or(u64::MAX)),
        };
        let problem = match order.largest() {
            0 | 1 => format!(
                "the {limit} is too low even for the smallest slices, which need {} bytes",
                own.least_limit(&order)
            ),
            _ => format!(
                "no order was found that keeps to the {limit} in under 2^62 slices; unsliced, the best costs {}",
                magnitude(order.cost)
            ),
        };
        Err(Error::Invalid {
            operation: OPERATION,
            problem,
        })
    }

    /// Whether `order` keeps to the limits and to the room.
    pub fn are_met_by(&self, network: &Network, dtype: DType, order: &Order) -> bool {
        Allowance::new(self, self.room, network, dtype).holds(order)
    }
}

/// A count that may have saturated, as a power of ten.
pub fn magnitude(count: u128) -> String {
    match count {
        u128::MAX => "over 10^38".into(),
        _ => format!("10^{:.2}", (count as f64).log10()),
    }
}
