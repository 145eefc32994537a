//! Computes blocks of slices on one device, and mends those whose steps have left the type's range.
//!
//! If an element has come near underflow, the block runs again with such elements lifted. Where that changes the sum, and where
//! the sum is not finite, it runs with scaling, which also bounds what underflow has still taken.
//!
//! Lifted terms can absorb each other and then cancel, so the operands' magnitudes, which cannot, get the same two runs.

use std::ops::Range;

use crosskern_core::{Number, Result};
use crosskern_ops::{Array, Findings, FloatLimits, GoOn, Ranging, Slicer, addition};

use super::copies::{Operands, Run, Scales};
use super::host::{self, Term};

/// Lifted elements tip the rounding of sums, so two runs may differ by this many octaves more than one rounding without any loss.
const NOISE: f64 = 2.0;

/// One device's part in a run. It holds the memory of one slicer at a time.
pub(super) struct Blocks<'a> {
    operands: Operands<'a>,
    /// That of a block's first run.
    ranging: Ranging,
    slicer: Option<(Slicer<'a>, Run)>,
}

impl<'a> Blocks<'a> {
    /// This compiles the kernels.
    pub fn new(mut operands: Operands<'a>, ranging: Ranging) -> Result<Self> {
        let slicer = Some((operands.slicer(ranging.into())?, ranging.into()));
        Ok(Self {
            operands,
            ranging,
            slicer,
        })
    }

    fn slicer(&mut self, run: impl Into<Run>) -> Result<&mut Slicer<'a>> {
        let run = run.into();
        let slicer = match self.slicer.take().filter(|it| it.1 == run) {
            Some((slicer, _)) => slicer,
            None => self.operands.slicer(run)?,
        };
        Ok(&mut self.slicer.insert((slicer, run)).0)
    }

    /// The binary digits of the steps.
    fn digits(&self) -> f64 {
        FloatLimits::of(self.operands.schedule.dtype()).digits
    }

    /// `output = alpha * (the sum of all slices) + beta * output`. Only a tile that needs mending passes through the host.
    pub fn update(
        &mut self,
        factors: [Number; 2],
        output: &Array,
        go_on: &mut GoOn<'_>,
    ) -> Result<()> {
        let Operands {
            device,
            planner,
            schedule,
            ..
        } = self.operands;
        if !schedule.is_guarded() || device.executor().is_recording() {
            return self
                .slicer(Ranging::Plain)?
                .run_into(factors, output, go_on);
        }
        let tiling = schedule.tiling();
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
                    let term = self.mend(block, &findings, go_on)?;
                    (largest, lost) =
                        (largest.max(host::largest(&term.parts)), lost.max(term.lost));
                    // The tile takes the place of the slicer's.
                    self.slicer = None;
                    host::upload(
                        device,
                        schedule.sum_type(),
                        &term.parts,
                        &tiling.tile_shape(),
                    )?
                }
            };
            let tile = output.view(tiling.tile(output.layout(), tile)?)?;
            device
                .executor()
                .run(&addition(planner, factors, &sum, &tile)?)?;
        }
        let gain = factors[0].to_complex().norm().log2();
        host::check_plain_digits(schedule.dtype(), lost + gain, largest.log2() + gain)
    }

    /// The sum of a [block](crosskern_ops::Schedule::block) of slices, on the host.
    pub fn sum(&mut self, block: Range<u64>, go_on: &mut GoOn<'_>) -> Result<Term> {
        if self.ranging == Ranging::Scaled {
            return self.scaled_sum(block, go_on);
        }
        match self.run_plain(block.clone(), go_on)? {
            Some(findings) if !is_sound(&findings) => self.mend(block, &findings, go_on),
            _ => self.latest_plain(),
        }
    }

    fn run_plain(&mut self, block: Range<u64>, go_on: &mut GoOn<'_>) -> Result<Option<Findings>> {
        let slicer = self.slicer(Ranging::Plain)?;
        slicer.sum(block, go_on)?;
        slicer.findings()
    }

    fn latest_plain(&mut self) -> Result<Term> {
        host::download(
            self.operands.device,
            self.slicer(Ranging::Plain)?.latest_sum(),
        )
        .map(Term::new)
    }

    /// The sum of `block` in one run.
    fn run(
        &mut self,
        block: Range<u64>,
        run: impl Into<Run>,
        go_on: &mut GoOn<'_>,
    ) -> Result<Term> {
        self.slicer(run)?;
        let Operands {
            device, schedule, ..
        } = self.operands;
        let (slicer, _) = self.slicer.as_mut().expect("it has just been made");
        if slicer.scaling().is_none() {
            return host::download(device, slicer.sum(block, go_on)?).map(Term::new);
        }
        let Scales { exponents, octaves } = self.operands.scales()?;
        let exponent = exponents.iter().sum();
        let mut slice = |slice: u64| -> Result<Term> {
            let sum = host::download(device, slicer.sum(slice..slice + 1, go_on)?)?;
            let scaling = slicer.scaling().expect("the slicer scales");
            let found = host::download(device, &scaling.found)?;
            let (scales, lost) = scaling.read(schedule, octaves, &found);
            let term = Term {
                lost,
                ..Term::new(sum)
            };
            Ok(term.scaled(scales, exponent))
        };
        let mut sum = slice(block.start)?;
        for next in block.start + 1..block.end {
            sum.add(&slice(next)?);
        }
        Ok(sum)
    }

    /// The power of two by which underflow may have changed `sum`, which the first of `rangings` has given for `block`. The second lifts.
    ///
    /// An answer above `enough` may be too low.
    fn loss(
        &mut self,
        block: Range<u64>,
        (sum, [ranging, lifting]): (&Term, [Ranging; 2]),
        enough: f64,
        go_on: &mut GoOn<'_>,
    ) -> Result<f64> {
        let digits = self.digits() - NOISE;
        let lifted = self.run(block.clone(), lifting, go_on)?;
        let shown = sum.distance(&lifted, digits);
        if shown > enough {
            return Ok(shown);
        }
        let of_magnitudes = |ranging| Run {
            ranging,
            takes_magnitudes: true,
        };
        let magnitudes = self.run(block.clone(), of_magnitudes(lifting), go_on)?;
        if magnitudes.parts == lifted.parts && magnitudes.exponent == lifted.exponent {
            // Nothing has cancelled.
            return Ok(shown);
        }
        let hidden = self
            .run(block, of_magnitudes(ranging), go_on)?
            .distance(&magnitudes, digits);
        Ok(shown.max(hidden))
    }

    /// The sum of `block`, whose plain run has just ended with `findings`.
    fn mend(
        &mut self,
        block: Range<u64>,
        findings: &Findings,
        go_on: &mut GoOn<'_>,
    ) -> Result<Term> {
        let (plain, digits) = (self.latest_plain()?, self.digits());
        let rounding = host::largest(&plain.parts).log2() + NOISE - digits;
        let runs = (&plain, [Ranging::Plain, Ranging::Lifted]);
        let is_spoilt =
            findings.has_sunk && self.loss(block.clone(), runs, rounding, go_on)? > rounding;
        if !is_spoilt && findings.largest.is_finite() {
            return Ok(plain);
        }

        let mut term = self.scaled_sum(block, go_on)?;
        term.shift_to(0);
        // Scaling in turn loses the elements that lie far below the largest.
        let (loss, certain) = (term.lost.exp2(), (term.lost + digits).exp2());
        for (part, plain) in term.parts.iter_mut().zip(plain.parts) {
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
        let mut sum = self.run(block.clone(), Ranging::Scaled, go_on)?;
        let digits = self.digits();
        if sum.lost > sum.exponent as f64 - 2.0 * digits {
            let runs = (&sum, [Ranging::Scaled, Ranging::ScaledAndLifted]);
            let tested = self.loss(block, runs, sum.lost + NOISE, go_on)? - NOISE;
            sum.lost = sum.lost.min(tested);
        }
        Ok(sum)
    }
}

fn is_sound(findings: &Findings) -> bool {
    findings.largest.is_finite() && !findings.has_sunk
}
