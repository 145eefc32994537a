//! Computes blocks of slices on one device, and mends those whose steps have left the type's range.
//!
//! If an element has come near underflow, the block runs again with such elements lifted. Where that changes the sum, and where
//! the sum is not finite, it runs with scaling, which also bounds what underflow has still taken.

use std::cell::OnceCell;
use std::ops::Range;

use crosskern_core::{Number, Result};
use crosskern_ops::{
    Array, Findings, FloatLimits, GoOn, Octaves, Planner, Ranging, Schedule, Slicer,
    lifted_operands, safe_magnitude,
};

use super::host::{self, Term};
use crate::Device;

/// A scaled run leaves an operand as it is if its largest part is within this many octaves of 1.
const PLAIN_OCTAVES: f64 = 20.0;

/// Operands of which those far from 1 have been brought nearer.
struct Scaled {
    arrays: Vec<Array>,
    /// The power of two that has been taken out of all, and what that has left of each.
    exponent: i64,
    octaves: Vec<Octaves>,
}

impl Scaled {
    /// Parts below `2^floor` are then lifted.
    fn new(device: &Device, operands: &[Array], floor: f64) -> Result<Self> {
        let (mut arrays, mut exponent, mut left) = (Vec::new(), 0, Vec::new());
        for array in operands {
            let Octaves { least, most } = host::octaves(device, array)?;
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

/// A place for the operands of the blocks that need mending, which are made for the first of those.
#[derive(Default)]
pub(super) struct Copies {
    lifted: OnceCell<Vec<Array>>,
    scaled: OnceCell<Scaled>,
    scaled_and_lifted: OnceCell<Scaled>,
}

/// One device's part in a run. It holds the memory of one slicer at a time.
pub(super) struct Blocks<'a> {
    device: &'a Device,
    planner: &'a Planner,
    schedule: &'a Schedule,
    operands: &'a [Array],
    /// That of a block's first run.
    ranging: Ranging,
    copies: &'a Copies,
    /// The operands' least magnitudes.
    leasts: OnceCell<Vec<f64>>,
    slicer: Option<(Slicer<'a>, Ranging)>,
}

impl<'a> Blocks<'a> {
    /// This compiles the kernels.
    pub fn new(
        (device, planner): (&'a Device, &'a Planner),
        schedule: &'a Schedule,
        (operands, copies): (&'a [Array], &'a Copies),
        ranging: Ranging,
    ) -> Result<Self> {
        let mut blocks = Self {
            device,
            planner,
            schedule,
            operands,
            ranging,
            copies,
            leasts: OnceCell::new(),
            slicer: None,
        };
        blocks.slicer(ranging)?;
        Ok(blocks)
    }

    /// The operands for one of the two scaled rangings.
    fn scaled(&self, ranging: Ranging) -> Result<&'a Scaled> {
        let (place, floor) = match ranging {
            Ranging::Scaled => (&self.copies.scaled, f64::NEG_INFINITY),
            _ => (
                &self.copies.scaled_and_lifted,
                safe_magnitude(self.planner, self.schedule.dtype()),
            ),
        };
        if let Some(known) = place.get() {
            return Ok(known);
        }
        let made = Scaled::new(self.device, self.operands, floor)?;
        Ok(place.get_or_init(|| made))
    }

    fn lifted(&self) -> Result<&'a [Array]> {
        if let Some(known) = self.copies.lifted.get() {
            return Ok(known);
        }
        let (device, leasts) = (self.device.executor(), self.leasts.get());
        let leasts = leasts.expect("a plain run comes first");
        let on_host = |array: &Array, floor| host::lowered(self.device, array, 0, floor);
        let made = lifted_operands(
            (device, self.planner),
            self.schedule,
            (self.operands, leasts),
            on_host,
        )?;
        Ok(self.copies.lifted.get_or_init(|| made))
    }

    fn slicer(&mut self, ranging: Ranging) -> Result<&mut Slicer<'a>> {
        let slicer = match self.slicer.take().filter(|it| it.1 == ranging) {
            Some((slicer, _)) => slicer,
            None => {
                let operands = Vec::from_iter(match ranging {
                    Ranging::Scaled | Ranging::ScaledAndLifted => &self.scaled(ranging)?.arrays,
                    Ranging::Lifted => self.lifted()?,
                    Ranging::Plain => self.operands,
                });
                let device = self.device.executor();
                Slicer::new(
                    device,
                    self.planner,
                    self.schedule,
                    (&operands, &self.leasts),
                    ranging,
                )?
            }
        };
        Ok(&mut self.slicer.insert((slicer, ranging)).0)
    }

    /// `output = alpha * (the sum of all slices) + beta * output`. Only a tile that needs mending passes through the host.
    pub fn update(
        &mut self,
        factors: [Number; 2],
        output: &Array,
        go_on: &mut GoOn<'_>,
    ) -> Result<()> {
        if !self.schedule.is_guarded() || self.device.executor().is_recording() {
            return self
                .slicer(Ranging::Plain)?
                .run_into(factors, output, go_on);
        }
        let (device, tiling) = (self.device, self.schedule.tiling());
        let (mut largest, mut lost) = (0.0_f64, f64::NEG_INFINITY);
        for tile in 0..tiling.slices() / tiling.per_tile {
            let block = tile * tiling.per_tile..(tile + 1) * tiling.per_tile;
            let findings = self.run_plain(block.clone(), go_on)?;
            let findings = findings.expect("the schedule is guarded");
            let sum = match is_sound(&findings) {
                true => {
                    largest = largest.max(findings.largest);
                    self.slicer(Ranging::Plain)?.latest_sum().clone()
                }
                false => {
                    let dtype = self.slicer(Ranging::Plain)?.latest_sum().dtype();
                    let term = self.mend(block, &findings, go_on)?;
                    (largest, lost) =
                        (largest.max(host::largest(&term.parts)), lost.max(term.lost));
                    host::upload(device, dtype, &term.parts, &tiling.tile_shape())?
                }
            };
            let (slicer, _) = self.slicer.as_ref().expect("one has just run");
            slicer.add_to_tile(factors, &sum, output, tile)?;
        }
        let gain = factors[0].to_complex().norm().log2();
        host::check_plain_digits(self.schedule.dtype(), lost + gain, largest.log2() + gain)
    }

    /// The sum of a [block](Schedule::block) of slices, on the host.
    pub fn sum(&mut self, block: Range<u64>, go_on: &mut GoOn<'_>) -> Result<Term> {
        if self.ranging == Ranging::Scaled {
            return self.scaled_sum(block, go_on);
        }
        match self.run_plain(block.clone(), go_on)? {
            Some(findings) if !is_sound(&findings) => self.mend(block, &findings, go_on),
            _ => self.download(Ranging::Plain).map(Term::new),
        }
    }

    fn run_plain(&mut self, block: Range<u64>, go_on: &mut GoOn<'_>) -> Result<Option<Findings>> {
        let slicer = self.slicer(Ranging::Plain)?;
        slicer.sum(block, go_on)?;
        slicer.findings()
    }

    /// The latest sum.
    fn download(&mut self, ranging: Ranging) -> Result<Vec<f64>> {
        host::download(self.device, self.slicer(ranging)?.latest_sum())
    }

    /// The sum of `block`, whose plain run has just ended with `findings`.
    fn mend(
        &mut self,
        block: Range<u64>,
        findings: &Findings,
        go_on: &mut GoOn<'_>,
    ) -> Result<Term> {
        let (plain, digits) = (
            self.download(Ranging::Plain)?,
            FloatLimits::of(self.schedule.dtype()).digits,
        );
        let mut is_spoilt = false;
        if findings.has_sunk {
            self.slicer(Ranging::Lifted)?.sum(block.clone(), go_on)?;
            // The two runs round alike, but for the sums that a lifted element enters.
            let rounding = host::largest(&plain) * (2.0 - digits).exp2();
            let agree = |(plain, lifted): (&f64, f64)| {
                !plain.is_finite() || (plain - lifted).abs() <= rounding
            };
            is_spoilt = !plain.iter().zip(self.download(Ranging::Lifted)?).all(agree);
        }
        if !is_spoilt && findings.largest.is_finite() {
            return Ok(Term::new(plain));
        }

        let mut term = self.scaled_sum(block, go_on)?;
        term.shift_to(0);
        // Scaling in turn loses the elements that lie far below the largest.
        let (loss, certain) = (term.lost.exp2(), (term.lost + digits).exp2());
        for (part, plain) in term.parts.iter_mut().zip(plain) {
            let is_plain_better = match is_spoilt && plain.is_finite() {
                true => (*part - plain).abs() <= loss,
                false => part.abs() < certain || (plain != 0.0 && plain.is_finite()),
            };
            if is_plain_better || part.is_nan() {
                *part = plain;
            }
        }
        if !is_spoilt {
            term.lost = f64::NEG_INFINITY;
        }
        Ok(term)
    }

    /// Where the bound on its loss comes near its digits, a lifted run may give a lower one.
    fn scaled_sum(&mut self, block: Range<u64>, go_on: &mut GoOn<'_>) -> Result<Term> {
        let mut sum = self.run_scaled(block.clone(), Ranging::Scaled, go_on)?;
        let digits = FloatLimits::of(self.schedule.dtype()).digits;
        if sum.lost > sum.exponent as f64 - 2.0 * digits {
            let lifted = self.run_scaled(block, Ranging::ScaledAndLifted, go_on)?;
            sum.lost = sum.lost.min(sum.distance(&lifted, digits));
        }
        Ok(sum)
    }

    fn run_scaled(
        &mut self,
        block: Range<u64>,
        ranging: Ranging,
        go_on: &mut GoOn<'_>,
    ) -> Result<Term> {
        let (device, schedule, scaled) = (self.device, self.schedule, self.scaled(ranging)?);
        let slicer = self.slicer(ranging)?;
        let mut slice = |slice: u64| -> Result<Term> {
            let sum = host::download(device, slicer.sum(slice..slice + 1, go_on)?)?;
            let scaling = slicer.scaling().expect("the slicer scales");
            let found = host::download(device, &scaling.found)?;
            let (scales, lost) = scaling.read(schedule, &scaled.octaves, &found);
            let term = Term {
                lost,
                ..Term::new(sum)
            };
            Ok(term.scaled(scales, scaled.exponent))
        };
        let mut sum = slice(block.start)?;
        for next in block.start + 1..block.end {
            sum.add(&slice(next)?);
        }
        Ok(sum)
    }
}

fn is_sound(findings: &Findings) -> bool {
    findings.largest.is_finite() && !findings.has_sunk
}
