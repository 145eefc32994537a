//! Plans for gpu devices.
#![allow(unused)]
use crosskern_core::{DType, DeviceInfo, Error, Plan, Result, Source};

use crate::Settings;
use crate::contraction::Contraction;
use crate::probe::PeakPlan;

pub(crate) fn plan(info: &DeviceInfo, settings: &Settings, work: &Contraction) -> Result<Plan> {
    todo!()
}
pub(crate) fn candidates(info: &DeviceInfo, dtype: DType) -> Vec<String> {
    Vec::new()
}
pub(crate) fn peak(info: &DeviceInfo, dtype: DType, iterations: u32) -> Result<PeakPlan> {
    todo!()
}
/// Built-in kernels for `info`, covering every kernel file, tile shape and parameter value.
pub fn shipped_sources(info: &DeviceInfo) -> Vec<Source> {
    Vec::new()
}
