//! Reads what the timed runs leave in the output.
//!
//! Each element that is read is compared with a verified result of the same inputs. The one that is
//! farthest from it, if rounding does not plainly explain that, is held to the reference.

use crosskern_core::{Error, Result};
use rayon::prelude::*;

use super::network::Arithmetic;
use super::reference::only;
use super::rounded::Rounded;
use super::terms::Terms;
use super::{Failure, Judge, Pass, Verifier};
use crate::rig::{Elements, Pattern, encoded, has_no_gaps, precision};
use crate::{Cache, Call, Stretch, Witness};

/// Where a run adds to the output, what it starts from is read as well. This many elements then
/// leave the caches as they were, cold or hot.
const MOST_UPDATED: [usize; 2] = [1 << 16, 1 << 12];

/// What is known of the timed run under way.
#[derive(Default)]
pub(super) struct Watch {
    runs: u64,
    /// Ordinary numbers, to put in the place of results.
    stale: Vec<u8>,
    /// The parts of the output that are read, each with what it held if the run adds to that.
    stretches: Vec<(Stretch, Vec<u8>)>,
    found: Vec<u8>,
    /// Two right results differ by less than this, nearly always.
    screen: f64,
}

/// An element that differs from the verified result.
struct Suspect {
    /// By how much more than the rounding of the last operations explains.
    excess: f64,
    /// Counted from the output's lowest element.
    element: usize,
    found: f64,
    /// What `beta` multiplied, if that is not what was loaded.
    old: Option<f64>,
}

impl Witness for Verifier<'_> {
    fn begin(&mut self, call: &mut Call<'_>) -> Result<(), Failure> {
        let (dtype, layout) = (self.problem.result_type, &self.problem.output().layout);
        if !has_no_gaps(layout) || layout.strides().iter().any(|&stride| stride < 0) {
            let (operation, problem) = ("timing", "the output is not dense".into());
            return Err(Error::Invalid { operation, problem }.into());
        }
        if self.problem.imaginary[1] != 0.0 && self.problem.reads_output() {
            let (operation, problem) = ("timing", "beta is not real".into());
            return Err(Error::Invalid { operation, problem }.into());
        }
        let mut stale = vec![0.0; layout.len().min(Stretch::LONGEST)];
        if self.passed != Some(Pass::Reals) {
            self.check(Pass::Reals, &mut call.enqueue)?;
        }
        Pattern::reals(dtype, !self.seed).fill(0, &mut stale);
        self.watch.stale = encoded(dtype, &stale);
        if let Judge::Rounded(rounded) = &self.judge {
            let typical = rounded.mean(|right| rounded.tolerance.typical(right));
            let share = rounded.tolerance.given.map_or(3.0, |_| 0.5);
            self.watch.screen = share * typical;
        }
        Ok(())
    }

    fn before_run(&mut self, cache: Cache) -> Result<()> {
        let (problem, watch) = (&self.problem, &mut self.watch);
        let (output, size) = (problem.output_place(), problem.result_type.size());
        let most = match problem.reads_output() {
            true => MOST_UPDATED[usize::from(cache == Cache::Hot)],
            false => Stretch::MOST,
        };
        watch.runs += 1;
        watch.stretches.clear();
        for stretch in Stretch::choose(problem.output().layout.len(), most, cache, watch.runs) {
            let stale = &watch.stale[..stretch.spoilt.len() * size];
            self.rig.write(output, stretch.spoilt.start, stale)?;
            let mut old = Vec::new();
            if problem.reads_output() {
                old.resize(stretch.read.len() * size, 0);
                self.rig.read(output, stretch.read.start, &mut old)?;
            }
            watch.stretches.push((stretch, old));
        }
        Ok(())
    }

    fn after_run(&mut self) -> Result<(), Failure> {
        let mut worst: Option<Suspect> = None;
        for at in 0..self.watch.stretches.len() {
            let suspects = worst.into_iter().chain(self.read_stretch(at)?);
            worst = suspects.max_by(|a, b| a.excess.total_cmp(&b.excess));
        }
        worst.map_or(Ok(()), |suspect| self.confirm(&suspect))
    }

    fn end(&mut self) -> Result<(), Failure> {
        self.passed = None;
        let (output, dtype) = (self.problem.output_place(), self.problem.result_type);
        let len = self.problem.output().layout.len();
        let mut compared = Ok(());
        if !self.problem.reads_output() {
            let whole = |first: usize| Stretch {
                read: first..len.min(first + Stretch::LONGEST),
                spoilt: 0..0,
            };
            let stretches = (0..len).step_by(Stretch::LONGEST).map(whole);
            self.watch.stretches = stretches.map(|it| (it, Vec::new())).collect();
            compared = self.after_run();
        }
        let trespasses = self.rig.observe(&[output], |_| Ok(()))?;
        let wrong = |what: String| Err(Failure::Wrong(format!("in the timed runs, {what}")));
        if let Some(trespass) = trespasses.into_iter().next() {
            return wrong(self.given.in_elements(trespass).to_string());
        }
        compared?;
        let result = Elements::new(dtype, self.rig.result(output));
        let updated = (0..len * usize::from(self.problem.reads_output())).into_par_iter();
        match updated.find_first(|&element| !result.at(element).is_finite()) {
            Some(element) => wrong(format!("position {element} became {}", result.at(element))),
            None => Ok(()),
        }
    }
}

impl Verifier<'_> {
    /// The position of the output's lowest element in its buffer.
    fn lowest(&self) -> usize {
        self.parts.output.layout().span().start
    }

    /// Downloads one stretch, and gives its most suspect element if that passes the screen.
    fn read_stretch(&mut self, at: usize) -> Result<Option<Suspect>> {
        let (problem, lowest, watch) = (&self.problem, self.lowest(), &mut self.watch);
        let (output, dtype) = (problem.output_place(), problem.result_type);
        let ((stretch, old), size) = (&watch.stretches[at], dtype.size());
        let (first, len) = (stretch.read.start, stretch.read.len());
        watch.found.resize(len * size, 0);
        self.rig.read(output, first, &mut watch.found)?;
        let verified = &self.rig.result(output)[first * size..][..len * size];
        if old.is_empty() && watch.found == verified {
            return Ok(None);
        }
        let (found, verified) = (
            Elements::new(dtype, &watch.found),
            Elements::new(dtype, verified),
        );
        // Two right results can differ in their last place, and each addition of the old output too.
        let last_place = (1.0 - f64::from(precision(dtype))).exp2();
        let mut worst = None;
        let mut threshold = watch.screen;
        for element in 0..len {
            let (found, mut expected) = (found.at(element), verified.at(element));
            let old = (!old.is_empty()).then(|| Elements::new(dtype, old).at(element));
            let mut magnitude = expected.abs();
            if let Some(old) = old {
                let loaded = self.judge.reference().old(lowest + first + element);
                expected += problem.beta * (old - loaded);
                magnitude += expected.abs() + (problem.beta * old).abs();
            }
            let excess = match (found - expected).abs() - last_place * magnitude {
                // An earlier run is at fault, which the end of sampling shows.
                _ if !expected.is_finite() => continue,
                excess if excess.is_nan() => f64::INFINITY,
                excess => excess,
            };
            if excess > threshold {
                let element = first + element;
                threshold = excess;
                worst = Some(Suspect {
                    excess,
                    element,
                    found,
                    old,
                });
            }
        }
        Ok(worst)
    }

    /// Holds one element to the reference.
    fn confirm(&mut self, suspect: &Suspect) -> Result<(), Failure> {
        let (reference, layout) = (self.judge.reference(), self.parts.output.layout());
        let along = |(&size, &stride): (&usize, &isize)| {
            suspect.element.checked_div(stride as usize).unwrap_or(0) % size
        };
        let index = Vec::from_iter(layout.shape().iter().zip(layout.strides()).map(along));
        let found = suspect.found;
        // The right value now, whether `found` will do for it, and the right value over what was loaded.
        let (right, is_right, better) = match &self.judge {
            Judge::Exact(_) => return Ok(()),
            Judge::Fused(fused) => {
                let (right, is_right) = fused.confirm(&index, found);
                (right, is_right, right)
            }
            Judge::Rounded(Rounded { tolerance, .. }) => {
                let position = self.lowest() + suspect.element;
                let product = |turned| reference.product(&only(&index), &|_| None, turned);
                let over = |own: f64| {
                    let old = |turned| {
                        if turned {
                            reference.old_part(position, true)
                        } else {
                            own
                        }
                    };
                    reference.combined(product, |turned| Terms::of(old(turned)))
                };
                let loaded = reference.old(position);
                let right = over(suspect.old.unwrap_or(loaded));
                let is_wrong = tolerance.excess(found, &right) > tolerance.most(&right);
                (right.sum.high, !is_wrong, over(loaded).sum.high)
            }
        };
        if !is_right {
            let element = reference.mismatch(&index, found, right);
            let remark = self.unwritten(suspect);
            return Err(Failure::Wrong(format!("in a timed run, {element}{remark}")));
        }
        // So the verified result is off here. Whatever left it is found out in its own next run.
        let dtype = self.problem.result_type;
        let better = encoded(dtype, &[better]);
        let verified = self.rig.result_mut(self.problem.output_place());
        verified[suspect.element * dtype.size()..][..dtype.size()].copy_from_slice(&better);
        Ok(())
    }

    /// Says so if the element is as it was before the run.
    fn unwritten(&self, suspect: &Suspect) -> &'static str {
        let stale = Elements::new(self.problem.result_type, &self.watch.stale);
        let mut spoilt = self.watch.stretches.iter().map(|it| &it.0.spoilt);
        let planted = spoilt.find(|range| range.contains(&suspect.element));
        let planted = planted.map(|range| stale.at(suspect.element - range.start));
        match suspect.old.or(planted) == Some(suspect.found) {
            true => ", which is what it held before that run: the work was skipped",
            false => "",
        }
    }
}
