//! Runs whose slices are added up on the host: on several devices, or scaled.

use crosskern_core::{Number, Result};
use crosskern_ops::{Array, Schedule, addition};

use super::call::Call;
use super::spread;
use super::whole::Whole;
use super::{Share, ShareSum, host};
use crate::Device;

/// A sum returns to the device in pieces of at most this size, or of half the memory limit.
const PIECE_BYTES: u64 = 64 << 20;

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
        factors: [Number; 2],
        output: &Array,
    ) -> Result<()> {
        let (sum, dtype) = (
            self.sum_on_host(others, schedule, false)?,
            schedule.sum_type(),
        );
        let bytes = PIECE_BYTES.min(self.memory_limit.unwrap_or(u64::MAX) / 2);
        let mut rest = &sum.parts[..];
        host::each_piece(output, bytes as usize / dtype.size(), &mut |piece| {
            let parts;
            (parts, rest) = rest.split_at(piece.layout().len() * dtype.parts());
            let sum = host::upload(self.device, dtype, parts, piece.shape())?;
            self.device
                .run(|planner| addition(planner, factors, &sum, piece))
        })
    }
}
