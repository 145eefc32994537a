//! Judges a network that is too large for any reference to follow, on operands whose result is known beforehand.

mod vectors;

use std::sync::Arc;
use std::time::Duration;

use crosskern_core::{DType, Executor, Precision, Result, c64};
use crosskern_ops::{Array, Layout, Schedule, intermediate_type};

use super::tolerance::TF32_BITS;
use crate::rig::{Contents, Elements, Place, Rig, encoded, precision, random};
use crate::{Cache, Call, Failure, Operands, Pass, Witness};
use vectors::Vectors;

/// The operands of one network on one device, between guard zones. The rig knows them as rows of real parts.
pub(crate) struct NetworkVerifier<'d> {
    schedule: Arc<Schedule>,
    precision: Precision,
    seed: u64,
    rig: Rig<'d>,
    operands: Operands,
    /// The latest pass, its result, and the share of each element by which a right one may be off.
    pass: Pass,
    right: Vec<c64>,
    tolerance: f64,
    /// What the run before the timed ones left. They must repeat it bit for bit.
    verified: Vec<u8>,
}

impl<'d> NetworkVerifier<'d> {
    /// Each has contents of its own.
    pub const PASSES: [Pass; 4] = [Pass::Integers, Pass::Integers, Pass::Integers, Pass::Reals];

    pub fn new(
        device: &'d dyn Executor,
        schedule: Arc<Schedule>,
        precision: Precision,
        seed: u64,
    ) -> Result<Self> {
        let (network, dtype) = (schedule.network(), schedule.dtype());
        let count = network.operand_count();
        let shapes = Vec::from_iter(
            (0..count)
                .map(|at| network.shape(at))
                .chain([schedule.output_shape()]),
        );
        let place = |(at, shape): (usize, &&[usize])| {
            Ok(Place {
                name: if at == count {
                    "the output".into()
                } else {
                    format!("input {at}")
                },
                size: dtype.real().size(),
                layout: Layout::contiguous(&[Layout::contiguous(shape)?.len() * dtype.parts()])?,
                host: None,
            })
        };
        let places: Vec<_> = shapes
            .iter()
            .enumerate()
            .map(place)
            .collect::<Result<_>>()?;
        // SAFETY: it is loaded below, before its operands are handed out.
        let rig = unsafe { Rig::new(device, &places, 0) }?;
        let array = |at: usize| {
            let ((buffer, window), dense) = (rig.window(at), Layout::contiguous(shapes[at])?);
            let layout = Layout::strided(
                shapes[at],
                dense.strides(),
                window.offset as usize / dtype.size(),
            )?;
            // SAFETY: these are the bytes of the rig's operand.
            unsafe { Array::of_buffer(buffer, dtype, layout) }
        };
        let operands = Operands {
            alpha: c64::ONE,
            inputs: (0..count).map(array).collect::<Result<_>>()?,
            beta: c64::ZERO,
            output: array(count)?,
            addend: None,
            labels: (0..count)
                .map(|at| network.labels(at))
                .chain([network.output()])
                .map(Vec::from)
                .collect(),
            formula: None,
        };
        let mut verifier = Self {
            schedule,
            precision,
            seed,
            rig,
            operands,
            pass: Pass::Reals,
            right: Vec::new(),
            tolerance: 0.0,
            verified: Vec::new(),
        };
        verifier.load(Pass::Integers).map(|()| verifier)
    }

    pub fn operands(&self) -> &Operands {
        &self.operands
    }

    pub fn passes(&self) -> Vec<Pass> {
        Self::PASSES.into()
    }

    pub fn transfers(&self) -> (Duration, Duration) {
        self.rig
            .transfers(&Vec::from_iter(0..self.output()), &[self.output()])
    }

    /// Its index in the rig.
    fn output(&self) -> usize {
        self.operands.inputs.len()
    }

    fn encode(&self, elements: &[c64]) -> Vec<u8> {
        let dtype = self.schedule.dtype();
        let parts = elements
            .iter()
            .flat_map(|it| [it.re, it.im].into_iter().take(dtype.parts()));
        encoded(dtype.real(), &Vec::from_iter(parts))
    }

    fn decode(&self, bytes: &[u8]) -> Vec<c64> {
        let dtype = self.schedule.dtype();
        let parts = Elements::new(dtype.real(), bytes).to_vec();
        parts
            .chunks(dtype.parts())
            .map(|it| c64::new(it[0], it.get(1).copied().unwrap_or(0.0)))
            .collect()
    }

    /// Gives the inputs new contents, and the output NaN.
    fn load(&mut self, pass: Pass) -> Result<()> {
        self.seed = random(self.seed, 0);
        let (network, dtype) = (self.schedule.network(), self.schedule.dtype());
        let vectors = match pass {
            Pass::Reals => Vectors::reals(network, dtype, self.seed),
            _ => Vectors::exact(network, self.schedule.order(), dtype, self.seed),
        };
        let (poison, output) = (Contents::number(dtype.real(), f64::NAN), self.output());
        let (mut inside, mut loss) = (Vec::new(), 0.0);
        for operand in 0..output {
            let elements = vectors.operand(network, operand);
            let bytes = self.encode(&elements);
            let losses = self
                .decode(&bytes)
                .into_iter()
                .zip(elements)
                .map(|(stored, it)| (stored / it - 1.0).norm());
            loss += losses.fold(0.0, f64::max);
            inside.push(Contents::bytes(Arc::new(bytes)));
        }
        inside.push(poison.clone());
        self.tolerance = if pass == Pass::Reals {
            (loss + self.rounding()).exp_m1()
        } else {
            0.0
        };
        (self.pass, self.right) = (pass, vectors.result(network));
        self.rig.forget(output);
        self.rig.load(&inside, |place| {
            if place == output {
                Contents::marks(dtype.real())
            } else {
                poison.clone()
            }
        })
    }

    /// The most that the steps can lose of a term, if none cancel. Tensor cores cut off, which loses twice what rounding does.
    fn rounding(&self) -> f64 {
        let (dtype, order) = (self.schedule.dtype(), self.schedule.order());
        let roundoff = |bits: u32| 2.0 * (-f64::from(bits)).exp2() * dtype.parts().pow(2) as f64;
        let stored = match self.precision == Precision::Tf32 || dtype == DType::F16 {
            true => TF32_BITS,
            false => precision(intermediate_type(dtype).real()),
        };
        let sums = vectors::sums(self.schedule.network(), order);
        let terms: f64 = sums
            .iter()
            .map(|sum| sum.iter().map(|it| it.1 as f64).product::<f64>())
            .sum();
        2.0 * sums.len() as f64 * roundoff(stored)
            + terms * roundoff(precision(dtype.accumulator().real()))
    }

    /// Gives the error of a right result, as a share of its norm.
    fn judge(&self, bytes: &[u8]) -> Result<f64, Failure> {
        let (mut error, mut norm) = (0.0, 0.0);
        for (at, (found, right)) in self.decode(bytes).into_iter().zip(&self.right).enumerate() {
            if !found.is_finite() || (found - right).norm() > self.tolerance * right.norm() {
                let [found, right] = [found, *right].map(|it| {
                    if it.im == 0.0 {
                        it.re.to_string()
                    } else {
                        it.to_string()
                    }
                });
                let contents = if self.pass == Pass::Reals {
                    "random reals"
                } else {
                    "powers of two"
                };
                return Err(Failure::Wrong(format!(
                    "on outer products of {contents}, element {at} is {found}, not {right}"
                )));
            }
            (error, norm) = (error + (found - right).norm_sqr(), norm + right.norm_sqr());
        }
        Ok((error / norm).sqrt())
    }

    fn observe(&mut self, enqueue: &mut dyn FnMut() -> Result<()>) -> Result<f64, Failure> {
        match self.rig.observe(&[self.output()], |_| enqueue())?.first() {
            Some(trespass) => Err(Failure::Wrong(trespass.to_string())),
            None => self.judge(self.rig.result(self.output())),
        }
    }

    pub fn check(
        &mut self,
        pass: Pass,
        enqueue: &mut dyn FnMut() -> Result<()>,
    ) -> Result<f64, Failure> {
        self.load(pass)?;
        self.observe(enqueue)
    }

    pub fn recheck(&mut self, enqueue: &mut dyn FnMut() -> Result<()>) -> Result<(), Failure> {
        match self.check(Pass::Integers, enqueue) {
            Err(Failure::Wrong(what)) => Err(Failure::Wrong(format!("after sampling, {what}"))),
            other => other.map(drop),
        }
    }
}

impl Witness for NetworkVerifier<'_> {
    fn begin(&mut self, call: &mut Call<'_>) -> Result<(), Failure> {
        if self.pass != Pass::Reals {
            self.check(Pass::Reals, &mut call.enqueue)?;
        }
        self.verified = self.rig.result(self.output()).into();
        Ok(())
    }

    fn before_run(&mut self, _: Cache) -> Result<()> {
        self.rig.write(
            self.output(),
            0,
            &self.encode(&vec![f64::NAN.into(); self.right.len()]),
        )
    }

    fn after_run(&mut self) -> Result<(), Failure> {
        let mut bytes = vec![0; self.right.len() * self.schedule.dtype().size()];
        self.rig.read(self.output(), 0, &mut bytes)?;
        match bytes == self.verified {
            true => Ok(()),
            false => Err(Failure::Wrong(
                "a timed run on random reals left another result than the verified one".into(),
            )),
        }
    }

    fn end(&mut self) -> Result<(), Failure> {
        self.observe(&mut || Ok(())).map(drop)
    }
}
