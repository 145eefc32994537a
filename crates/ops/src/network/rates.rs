//! A device's speed, roughly: enough to weigh arithmetic against traffic, and to tell seconds from hours.

use std::time::Duration;

use crosskern_core::{DType, DeviceInfo, DeviceKind, Language};
use crosskern_einsum::{Network, Order, Source};

use super::residence::Residence;
use crate::{cpu, gpu};

/// Sliced work that is predicted to take longer is refused: a year.
pub const LONGEST_RUN: Duration = Duration::from_secs(365 * 86_400);
/// The share of a device's peaks that the steps of networks tend to reach.
const EFFICIENCY: f64 = 0.5;
/// How much slower they are on a GPU's driver that runs on the processor, and in the processor's own interpreter.
const SLOWDOWN: f64 = 30.0;

#[derive(Clone, Copy, Debug)]
pub(super) struct Rates {
    /// The seconds for one term of a sum, for moving one element, and for one launch.
    term: f64,
    element: f64,
    launch: f64,
}

impl Rates {
    pub fn new(info: &DeviceInfo, dtype: DType) -> Self {
        let real = match dtype.real() {
            DType::F64 | DType::I64 => DType::F64,
            _ => DType::F32,
        };
        let [multiply_add, byte, launch] = match info.language {
            Language::Rust => cpu::seconds_per_unit(info, real),
            _ => gpu::seconds_per_unit(info, real),
        };
        // On the CPU, 16-bit products with much reuse reach the SIMD kernels, and integers never do.
        let is_interpreted = info.language == Language::Rust && dtype.real() != real;
        let moving = if info.kind == DeviceKind::Software || is_interpreted {
            SLOWDOWN
        } else {
            1.0
        };
        let computing = if is_interpreted && dtype.is_float() {
            1.0
        } else {
            moving
        };
        Self {
            term: computing * multiply_add * if dtype.is_complex() { 4.0 } else { 1.0 }
                / EFFICIENCY,
            element: moving * byte * dtype.size() as f64 / EFFICIENCY,
            launch,
        }
    }

    /// The terms that are computed in the time that one element is moved.
    pub fn balance(self) -> f64 {
        self.element / self.term
    }

    /// The seconds of one run of each step.
    pub fn of_steps(self, network: &Network, order: &Order) -> Vec<f64> {
        let sizes = network.sliced_sizes(&order.cuts);
        let elements = |&source: &Source| match source {
            Source::Operand(at) => network
                .varying(at)
                .map(|it| sizes[it as usize] as f64)
                .product(),
            Source::Step(at) => order.steps[at].elements as f64,
        };
        let seconds = order.steps.iter().map(|step| {
            let moved = step.inputs.iter().map(elements).sum::<f64>() + step.elements as f64;
            self.launch + (step.cost as f64 * self.term).max(moved * self.element)
        });
        seconds.collect()
    }

    /// The seconds of all slices.
    pub fn of_order(self, network: &Network, order: &Order, residence: &Residence) -> f64 {
        let steps = self.of_steps(network, order).into_iter().enumerate();
        steps
            .map(|(step, seconds)| seconds * residence.runs(order, step) as f64)
            .sum()
    }
}

/// A predicted time in the largest unit of which it has two.
pub fn rough_time(seconds: f64) -> String {
    let year = LONGEST_RUN.as_secs_f64();
    let units = [
        (year, "years"),
        (86_400.0, "days"),
        (3600.0, "hours"),
        (60.0, "min"),
        (1.0, "s"),
        (1e-3, "ms"),
    ];
    let (size, unit) = units
        .into_iter()
        .find(|unit| seconds >= 2.0 * unit.0)
        .unwrap_or((1e-6, "µs"));
    match seconds / size {
        count @ ..1e6 => format!("{count:.0} {unit}"),
        count => format!("10^{:.0} {unit}", count.log10()),
    }
}
