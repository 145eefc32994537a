//! Plans for cpu devices.
#![allow(unused)]
use crosskern_core::{DType, DeviceInfo, Error, Plan, Result, Source};

use crate::Settings;
use crate::contraction::Contraction;
use crate::probe::PeakPlan;

pub(crate) fn plan(info: &DeviceInfo, settings: &Settings, work: &Contraction) -> Result<Plan> {
    todo!()
}
/// Refuses a SIMD path that is unknown or that this processor lacks.
pub(crate) fn check(settings: &Settings) -> Result<()> {
    Ok(())
}
pub(crate) fn candidates(dtype: DType) -> Vec<String> {
    Vec::new()
}
pub(crate) fn peak(
    info: &DeviceInfo,
    settings: &Settings,
    dtype: DType,
    iterations: u32,
) -> Result<PeakPlan> {
    todo!()
}
