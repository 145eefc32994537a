//! Runs whose slices are added up on the host: on several devices, or scaled.

use crosskern_core::{Number, Result};
use crosskern_ops::{Array, Schedule};

use super::call::Call;
use super::spread;
use super::whole::Whole;
use super::{OPERATION, Share, ShareSum, host};
use crate::Device;

impl Call<'_> {
    /// The sum of all slices, from this device and `others`.
    pub fn sum_on_host(
        &self,
        others: &[Device],
        schedule: &Schedule,
        is_scaled: bool,
    ) -> Result<ShareSum> {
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
        ShareSum::new(&share.whole, share.tiles)
    }

    /// `output = alpha * sum + beta * output`, with the sum from this device and `others`.
    pub fn update_from_host(
        &self,
        others: &[Device],
        schedule: &Schedule,
        [alpha, beta]: [Number; 2],
        output: &Array,
    ) -> Result<()> {
        let sum = self.sum_on_host(others, schedule, false)?;
        let sum = host::upload(self.device, schedule.dtype(), &sum.parts, output.shape())?;
        let labels = Vec::from_iter(0..sum.shape().len() as u32);
        self.device.run(|planner| {
            planner.contract(
                OPERATION,
                alpha,
                &[(&sum, &labels)],
                beta,
                (output, &labels),
            )
        })
    }
}
