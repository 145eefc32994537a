//! Runs whose slices are added up on the host: on several devices, or scaled.

use crosskern_core::{Number, Result};
use crosskern_ops::{Array, Schedule, add_to_tile};

use super::call::Call;
use super::spread;
use super::whole::Whole;
use super::{Share, host};
use crate::Device;

impl Call<'_> {
    /// The only share of all slices, as this device and `others` finish it.
    pub fn sum_on_host(
        &self,
        others: &[Device],
        schedule: &Schedule,
        is_scaled: bool,
    ) -> Result<Share> {
        let whole = Whole {
            plan: 0,
            data: 0,
            dtype: schedule.dtype(),
            is_scaled,
            tiling: schedule.tiling(),
            count: 1,
        };
        let mut share = Share::new(whole, 0)?;
        spread::run((self, others), schedule, &mut share, &mut |_| Ok(()))?;
        Ok(share)
    }

    /// `output = alpha * sum + beta * output`, with the sum from this device and `others`.
    pub fn update_from_host(
        &self,
        others: &[Device],
        schedule: &Schedule,
        factors: [Number; 2],
        output: &Array,
    ) -> Result<()> {
        let Share { whole, tiles, .. } = self.sum_on_host(others, schedule, false)?;
        host::check_plain_tiles(whole.dtype, &tiles)?;
        let (planner, shape) = (self.device.planner(), whole.tiling.tile_shape());
        (0..).zip(tiles).try_for_each(|(tile, term)| {
            let sum = host::upload(self.device, schedule.sum_type(), &term.parts, &shape)?;
            let device = (self.device.executor(), &*planner);
            add_to_tile(device, factors, &sum, (output, &whole.tiling, tile))
        })
    }
}
