//! Divides a plan's memory among results between steps, workspace and copies of operands.

use crosskern_core::{DType, Error, Result};
use crosskern_einsum::{Network, Order};

use super::guard::is_guarded;
use super::residence::{Keeping, Residence};
use super::{Demands, OPERATION, Room, Schedule};
use crate::buffers::pooled;

/// Kept results may take as much as the rest of a plan's memory, and at least this.
const KEPT_BYTES: u64 = 64 << 20;

/// A memory limit of this many times the operands keeps room for a copy of them, which a run that is not plain may need.
const LIMIT_PER_COPY: u64 = 4;

fn dense_bytes(shape: &[usize], dtype: DType) -> u64 {
    (shape.iter()).fold(dtype.size() as u64, |all, &it| {
        all.saturating_mul(it as u64)
    })
}

/// The size of each of these `operands`.
fn operand_bytes(
    network: &Network,
    dtype: DType,
    operands: impl Iterator<Item = usize>,
) -> impl Iterator<Item = u64> {
    operands.map(move |at| dense_bytes(network.shape(at), dtype))
}

/// The room that a slicer leaves for copies of the operands.
#[derive(Clone, Copy)]
struct Reserve {
    bytes: u64,
    /// The least memory limit that has it.
    from: u64,
}

impl Reserve {
    fn new(network: &Network, dtype: DType) -> Self {
        let sizes = || operand_bytes(network, dtype, 0..network.operand_count());
        Self {
            bytes: pooled(sizes()) * u64::from(dtype.real().is_float()),
            from: sizes()
                .fold(0, u64::saturating_add)
                .saturating_mul(LIMIT_PER_COPY),
        }
    }

    fn under(self, limit: u64) -> u64 {
        self.bytes * u64::from(self.from <= limit && limit < u64::MAX)
    }
}

/// The most workspace that the pool does not round up beyond `bytes`.
fn workspace_in(bytes: u64) -> u64 {
    bytes / 9 * 8
}

/// The memory that a plan may take.
pub(super) struct Allowance<'a> {
    network: &'a Network,
    dtype: DType,
    is_always_sliced: bool,
    /// What the device leaves for all its buffers, and for one; and the elements of one.
    room_bytes: u64,
    buffer_bytes: u64,
    largest: u128,
    limit: u64,
    reserve: Reserve,
}

impl<'a> Allowance<'a> {
    pub fn new(demands: &Demands<'_>, room: Room, network: &'a Network, dtype: DType) -> Self {
        let given = operand_bytes(network, dtype, 0..network.operand_count()).fold(
            dense_bytes(&network.output_shape(), dtype),
            u64::saturating_add,
        );
        let left = match room.bytes {
            u64::MAX => u64::MAX,
            // Broadcast views can seem larger than the device. A quarter is left to the driver and to other tensors.
            all => all.checked_sub(given).unwrap_or(all) / 4 * 3,
        };
        Self {
            network,
            dtype,
            is_always_sliced: demands.least_slices > 0 || is_guarded(demands, network, dtype),
            room_bytes: left,
            buffer_bytes: room.buffer_bytes,
            largest: demands.largest.map_or(u128::MAX, u128::from),
            limit: demands.memory_limit.unwrap_or(u64::MAX),
            reserve: Reserve::new(network, dtype),
        }
    }

    pub fn is_sliced(&self, order: &Order) -> bool {
        self.is_always_sliced || !order.cuts.is_empty()
    }

    /// What the limit leaves for the buffers and the workspace of `order`.
    fn limit(&self, order: &Order) -> u64 {
        self.limit - self.reserve.under(self.limit) * u64::from(self.is_sliced(order))
    }

    fn residence(&self, order: &Order, keeping: Keeping) -> Residence {
        Residence::new(
            self.network,
            order,
            self.dtype,
            self.is_sliced(order),
            keeping,
        )
    }

    /// The bytes that a sliced `order` needs, with these `bare` buffers.
    fn least_bytes(&self, order: &Order, bare: &Residence) -> u64 {
        // An eighth is for workspace and kept results. What no slice changes must be among those, unless it is no work.
        let (total, repeated) = (bare.buffers.pooled(), bare.cost(order));
        let full = self.residence(order, Keeping::CONSTANTS);
        let must_keep = repeated - full.cost(order) > repeated / 100;
        (total.saturating_add(total.div_ceil(7))).max(full.buffers.pooled() * u64::from(must_keep))
    }

    /// A memory limit that holds `order`.
    pub fn least_limit(&self, order: &Order) -> u64 {
        let bytes = self.least_bytes(order, &self.residence(order, Keeping::NOTHING));
        bytes.saturating_add(self.reserve.under(bytes))
    }

    pub fn holds(&self, order: &Order) -> bool {
        let bare = self.residence(order, Keeping::NOTHING);
        let most = bare.buffers.bytes.first().copied().unwrap_or(0);
        let bytes = self.limit(order).min(self.room_bytes);
        (most <= self.buffer_bytes && order.largest() <= self.largest)
            && bare.buffers.pooled() <= bytes
            && (order.cuts.is_empty() || self.least_bytes(order, &bare) <= bytes)
    }

    /// Keeps as many results as fit, the constant ones first and then the small ones. Also gives the workspace that is left.
    pub fn settle(&self, order: &Order) -> (Residence, u64) {
        let bare = self.residence(order, Keeping::NOTHING);
        let bytes = match order.cuts.is_empty() {
            true => self.limit(order),
            false => self.limit(order).min(self.room_bytes),
        };
        let total = bare.buffers.pooled();
        let sizes = || {
            std::iter::successors(Some(order.largest()), |&size| {
                (size > 1).then_some(size / 2)
            })
        };
        let keep = |keeping: Keeping, bytes: u64| {
            Some(self.residence(order, keeping)).filter(|it| it.buffers.pooled() <= bytes)
        };
        let spare = (bytes.saturating_sub(total) / 2).min(total.max(KEPT_BYTES));
        let kept = (!order.cuts.is_empty()).then(|| {
            let changing = |changing| {
                keep(
                    Keeping {
                        changing,
                        ..Keeping::CONSTANTS
                    },
                    total.saturating_add(spare),
                )
            };
            let constant = |constant| {
                keep(
                    Keeping {
                        constant,
                        changing: 0,
                    },
                    bytes,
                )
            };
            sizes()
                .find_map(changing)
                .or_else(|| sizes().find_map(constant))
        });
        let residence = kept.flatten().unwrap_or(bare);
        let workspace = workspace_in(bytes.saturating_sub(residence.buffers.pooled()));
        (residence, workspace)
    }
}

impl Schedule {
    /// What copies of these `operands` take from the pool.
    pub fn copy_bytes(&self, operands: impl Iterator<Item = usize>) -> u64 {
        pooled(operand_bytes(&self.network, self.dtype, operands))
    }

    /// The workspace that `limit` leaves beside its buffers and so many `bytes` of copies.
    pub fn workspace_beside(&self, bytes: u64, limit: u64) -> Result<u64> {
        let left = limit.saturating_sub(self.residence.buffers.pooled());
        left.checked_sub(bytes).map(workspace_in).ok_or_else(|| {
            let problem = format!(
                "keeping the steps in the range of {} takes {bytes} bytes for copies of operands, but the memory limit of {limit} bytes \
                 leaves {left}; a limit of {} bytes keeps room for them",
                self.dtype,
                Reserve::new(&self.network, self.dtype).from
            );
            Error::Invalid { operation: OPERATION, problem }
        })
    }
}
