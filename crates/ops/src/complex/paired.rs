//! The forms whose programs hold each complex number as two real ones.

use std::sync::Arc;

use crosskern_core::{Compute, Slot};
use crosskern_kernels::program::{Id, Op, Program};

use super::pair::Pair;
use super::real::{STAGE, Stage, on_real_parts};
use crate::form::{A, ALPHA, Axis, B, BETA, C, Factor, Form, Home, K, Operand};

/// The walks of what is read in the places of `a` and `b`. Only a product's own operands have theirs.
const READ: [usize; 2] = [C + 1, C + 2];
/// The job's scalars that hold the imaginary parts of `alpha` and `beta`.
pub(crate) const IMAGINARY: [usize; 2] = [2, 3];

/// A real form on its way, which does some of the complex form `work`.
struct Builder<'a> {
    work: &'a Form,
    form: Form,
    program: Program,
    scalars: Vec<Slot>,
    compute: Compute,
}

impl<'a> Builder<'a> {
    /// With `output` as the place of the first number that it writes.
    fn new(work: &'a Form, output: Operand) -> Self {
        let mut form = Form::of_axes(work.dtype.real(), 0, []);
        (form.operands[C], form.shares_buffer) = (output, work.shares_buffer);
        Self {
            work,
            form,
            program: Program::default(),
            scalars: Vec::new(),
            compute: work.dtype.compute(),
        }
    }

    /// One that writes the output of `work`.
    fn of_output(work: &'a Form) -> Self {
        Self::new(work, real_part(work, C, C))
    }

    /// Adds an axis with its strides in the output and along the walks that are read.
    fn axis(&mut self, size: usize, written: isize, read: [isize; 2], is_reduced: bool) {
        let mut axis = Axis::new(size, [0, 0, written]);
        (axis.strides[READ[A]], axis.strides[READ[B]]) = (read[A], read[B]);
        match is_reduced {
            true => self.form.k.push(axis),
            false => self.form.m.push(axis),
        }
    }

    /// The position in the form of the operand that lies `further` on than `first`.
    fn operand(&mut self, first: Operand, further: usize) -> usize {
        let offset = first.offset + further;
        let (own, all) = (Operand { offset, ..first }, &mut self.form.operands);
        let known = all.iter().position(|it| *it == own);
        known.unwrap_or_else(|| {
            all.push(own);
            all.len() - 1
        })
    }

    fn load(&mut self, first: Operand, further: usize) -> Id {
        let operand = self.operand(first, further);
        self.program.push(Op::Load(operand), self.compute)
    }

    /// The element of `a`, `b` or `c`, along `walk`.
    fn element(&mut self, operand: usize, walk: usize) -> Pair {
        let (own, first) = (
            self.work.operands[operand],
            real_part(self.work, operand, walk),
        );
        let value = Pair {
            re: self.load(first, 0),
            im: own.dtype.is_complex().then(|| self.load(first, 1)),
        };
        value.conjugated_if(&mut self.program, own.is_conjugated)
    }

    /// The value of `alpha` or `beta`.
    fn factor(&mut self, which: usize) -> Pair {
        let work = self.work;
        let mut scalar = |slot: Slot| {
            self.scalars.push(slot);
            (self.program).push(Op::Scalar(self.scalars.len() - 1), self.compute)
        };
        let is_complex = work.factors[which] == Factor::Complex;
        Pair {
            re: scalar(work.scalar(which)),
            im: is_complex.then(|| scalar(Slot::Scalar(IMAGINARY[which]))),
        }
    }

    /// `value` times `alpha` or `beta`.
    fn scaled(&mut self, which: usize, value: Pair) -> Pair {
        if self.work.factors[which] == Factor::One {
            return value;
        }
        self.factor(which).times(&mut self.program, value)
    }

    /// Writes the parts of `value` as the output holds them, `further` on and `pitch` apart.
    fn store(&mut self, value: Pair, further: usize, pitch: usize) {
        let value = value.conjugated_if(&mut self.program, self.work.operands[C].is_conjugated);
        for (part, id) in value.both(&mut self.program).into_iter().enumerate() {
            let operand = self.operand(self.form.operands[C], further + part * pitch);
            self.program.stores.push((operand, id));
        }
    }

    /// Ends with `c = value + beta * c`.
    fn update(mut self, value: Option<Pair>, label: &str) -> Form {
        let old = (self.work.factors[BETA] != Factor::Zero).then(|| {
            let old = self.element(C, C);
            self.scaled(BETA, old)
        });
        let total = match (value, old) {
            (Some(value), Some(old)) => value.plus(&mut self.program, old),
            (value, old) => (value.or(old))
                .unwrap_or_else(|| Pair::real(self.program.constant(self.compute, 0))),
        };
        self.store(total, 0, 1);
        self.finish(label)
    }

    fn finish(mut self, label: &str) -> Form {
        self.form.tidy();
        Form {
            program: Arc::new(self.program.extract(&self.program.stores, |_, _| None)),
            scalars: self.scalars.into(),
            label: Some(label.into()),
            is_plain: false,
            ..self.form
        }
    }
}

/// The real part of `a`, `b` or `c`, along `walk`.
fn real_part(work: &Form, operand: usize, walk: usize) -> Operand {
    let own = work.operands[operand];
    Operand::new(
        walk,
        own.home,
        own.dtype.real(),
        own.offset * own.dtype.parts(),
    )
}

fn staged(work: &Form, walk: usize) -> Operand {
    Operand::new(walk, Home::Operand(STAGE), work.dtype.real(), 0)
}

/// All of `work`. With a sum, `beta` must be real, and each part of the output then stands by itself.
pub(super) fn whole(work: &Form) -> Form {
    let mut builder = Builder::of_output(work);
    for (group, axes) in on_real_parts(work).groups().into_iter().enumerate() {
        for Axis { size, strides } in axes {
            builder.axis(*size, strides[C], [strides[A], strides[B]], group == K);
        }
    }
    let factors = Vec::from_iter((0..work.inputs).map(|it| builder.element(it, READ[it])));
    let term = (factors.into_iter()).reduce(|a, b| a.times(&mut builder.program, b));
    let sum = |builder: &mut Builder<'_>, term: Pair| match work.k.is_empty() {
        true => term,
        false => term.map(|part| builder.program.sum(part, work.dtype.real())),
    };
    let value = match (term, work.factors[ALPHA]) {
        (None, Factor::Zero) => None,
        (None, _) => Some(builder.factor(ALPHA)),
        (Some(term), Factor::Complex) => {
            let term = builder.scaled(ALPHA, term);
            Some(sum(&mut builder, term))
        }
        (Some(term), _) => {
            let total = sum(&mut builder, term);
            Some(builder.scaled(ALPHA, total))
        }
    };
    builder.update(value, "complex")
}

/// `c = beta * c`.
pub(super) fn scaling(work: &Form) -> Form {
    let mut builder = Builder::of_output(work);
    for axis in work.output_axes() {
        builder.axis(axis.size, 2 * axis.strides[C], [0; 2], false);
    }
    builder.update(None, "complex scale")
}

/// Fills the stage of [`with_blocks`](super::real::with_blocks). The rows of a block are what a part of `a`
/// of 1 adds to the output: `b`, and `i * b`.
pub(super) fn blocks(work: &Form, stage: &Stage) -> Form {
    let mut builder = Builder::new(work, staged(work, C));
    builder.form.shares_buffer = false;
    for &(size, own, dense) in &stage.axes {
        builder.axis(size, dense, [0, own], false);
    }
    let mut value = builder.element(B, READ[B]);
    if work.factors[ALPHA] == Factor::Complex {
        value = builder.scaled(ALPHA, value);
    }
    let turned = value.turned(&mut builder.program, work.operands[A].is_conjugated);
    let [down, across] = stage.pitches;
    builder.store(value, 0, across);
    builder.store(turned, down, across);
    builder.finish("complex blocks")
}

/// Makes the output of the stage of [`by_parts`](super::real::by_parts).
pub(super) fn joining(work: &Form, stage: &Stage) -> Form {
    let mut builder = Builder::of_output(work);
    builder.form.shares_buffer = false;
    for &(size, own, dense) in &stage.axes {
        builder.axis(size, own, [dense, 0], false);
    }
    let ([of_a, of_b], first) = (stage.pitches, staged(work, READ[A]));
    // The sum of `a` times one part of `b`.
    let with_part = |builder: &mut Builder<'_>, further: usize| {
        let value = Pair {
            re: builder.load(first, further),
            im: (of_a != 0).then(|| builder.load(first, further + of_a)),
        };
        value.conjugated_if(&mut builder.program, work.operands[A].is_conjugated)
    };
    let mut sum = with_part(&mut builder, 0);
    if of_b != 0 {
        let other = with_part(&mut builder, of_b);
        let turned = other.turned(&mut builder.program, work.operands[B].is_conjugated);
        sum = sum.plus(&mut builder.program, turned);
    }
    let value = builder.scaled(ALPHA, sum);
    builder.update(Some(value), "complex join")
}
