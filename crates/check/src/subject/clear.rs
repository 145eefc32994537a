//! `--cleared`: the kernel's host sets the output to zero before each launch.
//!
//! That is work which the result needs, so it is part of the call and of its time.

use crosskern_core::{DType, Executor, Job, c64};
use crosskern_harness::Call;
use crosskern_ops::{Array, Layout, Planner, Settings};

use super::Subject;
use super::bind::View;
use crate::{CheckError, Kind};

impl Subject {
    /// Refuses `--cleared` for a kernel that is given what its output holds.
    pub(super) fn check_clearing(&self) -> Result<(), CheckError> {
        let has_pure_output = match self.kind() {
            Kind::Data => self.slots().iter().any(|slot| slot.input.is_none()),
            _ => self.factors().1 == c64::ZERO || self.has_addend(),
        };
        match self.description.cleared && !has_pure_output {
            true => Err(CheckError::Input(
                "--cleared does not fit this kernel: it is given its old output, which must count"
                    .into(),
            )),
            false => Ok(()),
        }
    }

    /// `call`, after the `outputs` have been cleared if the description asks for that.
    pub(super) fn clearing<'a>(
        &self,
        device: &'a dyn Executor,
        mut call: Call<'a>,
        outputs: Vec<View>,
    ) -> Result<Call<'a>, CheckError> {
        if !self.description.cleared {
            return Ok(call);
        }
        let planner = Planner::new(device.info(), Settings::default())?;
        let fill = |(buffer, window): &View| -> crosskern_core::Result<Job> {
            let is_in_words = (window.offset | window.bytes).is_multiple_of(4);
            let dtype = if is_in_words { DType::F32 } else { DType::F16 };
            let [offset, len] = [window.offset, window.bytes].map(|it| it as usize / dtype.size());
            let layout = Layout::strided(&[len], &[1], offset)?;
            // SAFETY: a kernel is bound only to buffers that have been written.
            let job = planner.fill(0.0, &unsafe {
                Array::of_buffer(buffer.clone(), dtype, layout)
            }?)?;
            device.prepare(job.plan()).map(|()| job)
        };
        let fills = outputs.iter().map(fill).collect::<Result<Vec<_>, _>>()?;
        let mut launch = call.enqueue;
        call.enqueue = Box::new(move || {
            fills.iter().try_for_each(|job| device.run(job))?;
            launch()
        });
        // No fill is narrower than two bytes, so the last of an odd number is uploaded.
        let odd = Vec::from_iter(outputs.into_iter().filter(|it| it.1.bytes % 2 == 1));
        call.reset = Some(Box::new(move || {
            let last = |(buffer, window): &View| {
                device.upload(buffer, window.offset + window.bytes - 1, &[0])
            };
            odd.iter().try_for_each(last)
        }));
        Ok(call)
    }
}
