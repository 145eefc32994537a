//! The operands of the runs that mend a block: lifted, scaled, or as magnitudes.

use std::cell::OnceCell;

use crosskern_core::Result;
use crosskern_ops::{
    Array, Expression, Function, Octaves, Planner, Ranging, Schedule, lifted_operands,
    safe_magnitude,
};

use super::{OPERATION, host};
use crate::Device;

/// A scaled run leaves an operand as it is if its largest part is within this many octaves of 1.
const PLAIN_OCTAVES: f64 = 20.0;

/// Operands of which those far from 1 have been brought nearer.
pub(super) struct Scaled {
    pub arrays: Vec<Array>,
    /// The power of two that has been taken out of all, and what that has left of each.
    pub exponent: i64,
    pub octaves: Vec<Octaves>,
}

impl Scaled {
    /// `found` has the operands' own octaves. Parts below `2^floor` are then lifted.
    fn new(device: &Device, operands: &[Array], found: &[Octaves], floor: f64) -> Result<Self> {
        let (mut arrays, mut exponent, mut left) = (Vec::new(), 0, Vec::new());
        for (array, &Octaves { least, most }) in operands.iter().zip(found) {
            let is_far = most.is_finite() && most.abs() > PLAIN_OCTAVES;
            let octaves = if is_far { most as i64 } else { 0 };
            let [least, most] = [least, most].map(|it| it - octaves as f64);
            left.push(Octaves { least, most });
            exponent += octaves;
            arrays.push(match is_far || least < floor {
                true => host::lowered(device, array, octaves, floor)?,
                false => array.clone(),
            });
        }
        Ok(Self {
            arrays,
            exponent,
            octaves: left,
        })
    }
}

/// A place for those that several blocks share. Each is made when it is first needed.
#[derive(Default)]
pub(super) struct Copies {
    lifted: OnceCell<Vec<Array>>,
    /// Those of the operands, which take a download of each.
    octaves: OnceCell<Vec<Octaves>>,
    scaled: OnceCell<Scaled>,
    scaled_and_lifted: OnceCell<Scaled>,
}

fn once<T>(place: &OnceCell<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match place.get() {
        Some(known) => Ok(known),
        None => make().map(|made| place.get_or_init(|| made)),
    }
}

impl Copies {
    /// `operands` as `ranging` scales them, if it does.
    pub fn scaled(
        &self,
        (device, planner): (&Device, &Planner),
        schedule: &Schedule,
        operands: &[Array],
        ranging: Ranging,
    ) -> Result<Option<&Scaled>> {
        let (place, floor) = match ranging {
            Ranging::Plain | Ranging::Lifted => return Ok(None),
            Ranging::Scaled => (&self.scaled, f64::NEG_INFINITY),
            Ranging::ScaledAndLifted => (
                &self.scaled_and_lifted,
                safe_magnitude(planner, schedule.dtype()),
            ),
        };
        let read = || {
            operands
                .iter()
                .map(|it| host::octaves(device, it))
                .collect()
        };
        let found = once(&self.octaves, read)?;
        once(place, || Scaled::new(device, operands, found, floor)).map(Some)
    }

    /// `operands`, which have these least magnitudes, for a lifted run.
    pub fn lifted(
        &self,
        (device, planner): (&Device, &Planner),
        schedule: &Schedule,
        operands: (&[Array], &[f64]),
    ) -> Result<&[Array]> {
        let on_host = |array: &Array, floor| host::lowered(device, array, 0, floor);
        let make = || lifted_operands((device.executor(), planner), schedule, operands, on_host);
        once(&self.lifted, make).map(Vec::as_slice)
    }
}

/// The magnitudes of the elements of `array`, in its type.
pub(super) fn magnitudes((device, planner): (&Device, &Planner), array: &Array) -> Result<Array> {
    let (device, dtype) = (device.executor(), array.dtype());
    let all = Expression::apply(Function::Abs, [Expression::input(array.clone())])?.cast(dtype)?;
    // SAFETY: the job writes every element, and it is returned only then.
    let copy = unsafe { Array::uninit(device, dtype, array.shape()) }?;
    device
        .run(&planner.evaluate(OPERATION, &all, &copy)?)
        .map(|()| copy)
}
