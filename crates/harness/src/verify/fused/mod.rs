//! The checks of a formula, line by line of its output: a row, or a piece of a vector.
//!
//! Each element is held to its own bound, in `f64` or for `f64` in double-double. Only a product is
//! too dear for that, and so takes three passes. On reals, some pieces of rows are compared. In the
//! probe, few terms are not zero and every element is compared. On integers, every term of every
//! element enters a projection of its row (Freivalds' method).

mod inputs;
mod projection;
mod rounding;
mod values;

use std::ops::Range;

use crosskern_core::DType;
use rayon::prelude::*;

use super::non_finite::Spot;
use super::reference::{Fault, Reference, remark_on};
use super::tolerance::Tolerance;
use crate::rig::{Elements, Scale, random, round_all};
use crate::wide::Wide;
use crate::{Formula, Operands, Pass, Problem};
use projection::Projection;
use rounding::Rounding;
use values::{Bounded, Real, Sum};

/// The place of the bias among the operands of a product.
const BIAS: usize = 2;
/// The elements of a vector that make one line.
const PIECE: usize = 1 << 12;
/// On reals, a product is compared in pieces of this many columns,
const SAMPLE_COLUMNS: usize = 16;
/// in at least this many,
const FEWEST_SAMPLES: usize = 4;
/// and in as many as have this many terms together.
const SAMPLE_TERMS: usize = 1 << 22;

/// Elements of the output that lie side by side.
#[derive(Clone)]
struct Line {
    row: usize,
    columns: Range<usize>,
}

/// The sums of the squares of some elements' errors, and of their right values.
type Squares = [f64; 2];

/// Contents for the problem of a formula, and the judge of its result.
pub(super) struct Fused {
    /// It knows the contents and their places. Its sums are not those of the formula.
    pub reference: Reference,
    /// That of the first input.
    pub scale: Scale,
    formula: Formula,
    pass: Pass,
    seed: u64,
    /// The rows and the columns of the output. A vector is one row.
    shape: [usize; 2],
    /// The terms in each sum of a product.
    depth: usize,
    /// The elements of each input that has one for each column.
    vectors: Vec<Vec<f64>>,
    /// That of the product alone, where there is one.
    tolerance: Tolerance,
    rounding: Rounding,
}

impl Fused {
    pub fn new(
        formula: Formula,
        problem: &Problem,
        operands: &Operands,
        seed: u64,
        pass: Pass,
    ) -> Self {
        let reference = Reference::new(problem, operands, |operand, _| {
            inputs::pattern(
                formula,
                problem,
                pass,
                operand,
                random(seed, operand as u64),
            )
        });
        let (shape, origin) = (reference.shape(), reference.position(0, &[]));
        let mut product = problem.clone();
        if formula == Formula::LinearGelu {
            product.operands.remove(BIAS);
        }
        let mut fused = Self {
            scale: inputs::scale(formula, shape, origin, pass, seed),
            shape: match *shape {
                [rows, columns] => [rows, columns],
                _ => [1, problem.output().layout.len()],
            },
            depth: problem.summed_sizes().product(),
            vectors: Vec::new(),
            tolerance: Tolerance::new(&product, pass == Pass::Probe, 0.0),
            rounding: Rounding::new(problem.dtype),
            reference,
            formula,
            pass,
            seed,
        };
        let inputs = problem.inputs().iter().enumerate().skip(1);
        let vectors = inputs.filter(|it| it.1.labels.len() == 1);
        fused.vectors = Vec::from_iter(vectors.map(|it| fused.input(it.0, 0, it.1.layout.len())));
        fused
    }

    /// The norm of the errors over the norm of the right values, or the first wrong element.
    /// `result` is all of the output's buffer.
    pub fn judge(&self, result: Elements<'_>) -> Result<f64, Fault> {
        let row_of_b = |k: usize| self.input(1, k * self.shape[1], self.shape[1]);
        let project = || Projection::new(!self.seed, self.depth, row_of_b, &self.vectors[0]);
        let projection = (self.pass == Pass::Integers).then(project);
        let judge = |line: Line| {
            let found = self.found(result, &line);
            match &projection {
                // Where a row does not pass, comparing its elements decides.
                Some(it) if it.passes(&self.row_of_a(line.row), &found) => Ok([0.0; 2]),
                _ => self.compare(&line, &found).map_err(Box::new),
            }
        };
        let add = |a: Squares, b: Squares| [a[0] + b[0], a[1] + b[1]];
        let mut squares = [0.0; 2];
        let samples = self.samples();
        let count = samples.as_ref().map_or(self.line_count(), Vec::len);
        let line = |at: usize| {
            samples
                .as_ref()
                .map_or_else(|| self.line(at), |it| it[at].clone())
        };
        // Batches grow, so a result that is wrong throughout is refused early.
        let mut batch = 0..count.min(1);
        while !batch.is_empty() {
            let verdicts = batch.clone().into_par_iter().map(|at| judge(line(at)));
            let verdict = verdicts.reduce(|| Ok([0.0; 2]), |a, b| Ok(add(a?, b?)));
            squares = add(squares, verdict.map_err(|fault| *fault)?);
            batch = batch.end..count.min(16 * batch.end);
        }
        Ok((squares[0] / squares[1].max(f64::MIN_POSITIVE)).sqrt())
    }

    /// Passes a result that is NaN wherever it depends on one of the `spots`, and nowhere else.
    pub fn judge_spread(&self, spots: &[Spot], result: Elements<'_>) -> Result<f64, Fault> {
        let judge = |line: Line| {
            let is_vector = self.formula == Formula::Gelu;
            let spoils_row = !is_vector && spots.iter().any(|it| it.index[0] == line.row);
            let is_reached = |column: usize| {
                spoils_row || (is_vector && spots.iter().any(|it| it.index[0] == column))
            };
            let mut found = line.columns.clone().zip(self.found(result, &line));
            let (column, found) = found.find(|it| it.1.is_nan() != is_reached(it.0))?;
            let index = self.index(line.row, column);
            let right = match found.is_nan() {
                true => self.right_at(&index).value.high,
                false => f64::NAN,
            };
            let element = self.reference.mismatch(&index, found, right);
            Some((element, remark_on(found)))
        };
        let lines = (0..self.line_count()).into_par_iter();
        let fault = lines.find_map_first(|at| judge(self.line(at)));
        fault.map_or(Ok(0.0), Err)
    }

    /// The right value of the element at `index`, and whether `found` may stand for it.
    pub fn confirm(&self, index: &[usize], found: f64) -> (f64, bool) {
        let right = self.right_at(index);
        (right.value.high, self.rounding.allows(found, right))
    }

    fn right_at(&self, index: &[usize]) -> Bounded<Wide> {
        let (row, column) = match *index {
            [row, column] => (row, column),
            _ => (0, index[0]),
        };
        let columns = match self.formula {
            Formula::Softmax | Formula::LayerNorm => 0..self.shape[1],
            Formula::Gelu | Formula::LinearGelu => column..column + 1,
        };
        let at = column - columns.start;
        self.right(&Line { row, columns })[at]
    }

    fn index(&self, row: usize, column: usize) -> Vec<usize> {
        [row, column][2 - self.reference.shape().len()..].to_vec()
    }

    fn line_count(&self) -> usize {
        match (self.formula, self.shape) {
            (Formula::Gelu, [_, len]) => len.div_ceil(PIECE),
            (_, [_, 0]) => 0,
            (_, [rows, _]) => rows,
        }
    }

    fn line(&self, number: usize) -> Line {
        let len = self.shape[1];
        let (row, columns) = match self.formula {
            Formula::Gelu => (0, number * PIECE..len.min((number + 1) * PIECE)),
            _ => (number, 0..len),
        };
        Line { row, columns }
    }

    /// The lines that are compared, unless all are: the first corner, the last, and then any.
    fn samples(&self) -> Option<Vec<Line>> {
        let ([rows, len], width) = (self.shape, SAMPLE_COLUMNS.min(self.shape[1]));
        let count = (SAMPLE_TERMS / (SAMPLE_COLUMNS * self.depth.max(1))).max(FEWEST_SAMPLES);
        let is_dear = (self.formula, self.pass) == (Formula::LinearGelu, Pass::Reals)
            && rows * len > count * SAMPLE_COLUMNS;
        let sample = |number: usize| {
            let among = |choices: usize, stream: usize| match number {
                0 | 1 => number * (choices - 1),
                _ => random(!self.seed, (2 * number + stream) as u64) as usize % choices,
            };
            let (row, first) = (among(rows, 0), among(len - width + 1, 1));
            let columns = first..first + width;
            Line { row, columns }
        };
        is_dear.then(|| (0..count).map(sample).collect())
    }

    /// `len` elements of an input, from element `first` on.
    fn input(&self, operand: usize, first: usize, len: usize) -> Vec<f64> {
        let (pattern, mut values) = (&self.reference.patterns[operand], vec![0.0; len]);
        let first = self.reference.position(operand, &[]) + first;
        pattern.fill(first, &mut values);
        if operand == 0 {
            self.scale.apply(1, first, &mut values);
        }
        round_all(pattern.dtype, &mut values);
        values
    }

    fn row_of_a(&self, row: usize) -> Vec<f64> {
        self.input(0, row * self.depth, self.depth)
    }

    fn found(&self, result: Elements<'_>, line: &Line) -> Vec<f64> {
        let first = self.index(line.row, line.columns.start);
        let mut found = vec![0.0; line.columns.len()];
        result.gather(self.reference.output_position(&first), 1, &mut found);
        found
    }

    fn right(&self, line: &Line) -> Vec<Bounded<Wide>> {
        match self.reference.problem.dtype {
            DType::F64 => self.right_in::<Wide>(line),
            _ => self.right_in::<f64>(line),
        }
    }

    fn right_in<R: Real>(&self, line: &Line) -> Vec<Bounded<Wide>> {
        let (u, first) = (self.rounding.unit, line.row * self.shape[1]);
        let x = || self.input(0, first + line.columns.start, line.columns.len());
        let exact = |x: f64| Bounded {
            value: R::of(x),
            error: 0.0,
        };
        let gelu = |x: Bounded<R>| values::gelu(x, u);
        let right: Vec<Bounded<R>> = match self.formula {
            Formula::Softmax => values::softmax(&x(), u),
            Formula::LayerNorm => values::layer_norm(&x(), &self.vectors[0], &self.vectors[1], u),
            Formula::Gelu => x().into_iter().map(exact).map(gelu).collect(),
            Formula::LinearGelu => self.linear(line).map(gelu).collect(),
        };
        let widened = |Bounded { value, error }: Bounded<R>| Bounded {
            value: value.wide(),
            error,
        };
        right.into_iter().map(widened).collect()
    }

    /// `a b + bias` along a line.
    fn linear<R: Real>(&self, Line { row, columns }: &Line) -> impl Iterator<Item = Bounded<R>> {
        let (mut sums, mut count) = (vec![Sum::zero(); columns.len()], 0.0);
        let of_a = self.row_of_a(*row).into_iter();
        for (k, a) in of_a.enumerate().filter(|it| it.1 != 0.0) {
            let of_b = self.input(1, k * self.shape[1] + columns.start, columns.len());
            for (sum, b) in sums.iter_mut().zip(of_b) {
                *sum = sum.plus(R::of(a) * R::of(b));
            }
            count += 1.0;
        }
        let [of_magnitudes, of_norm] = match self.pass {
            Pass::Integers => [0.0; 2],
            _ => self.tolerance.shares(count),
        };
        let (biases, u) = (&self.vectors[0][columns.clone()], self.rounding.unit);
        sums.into_iter().zip(biases).map(move |(sum, &bias)| {
            let value: R = sum.total + R::of(bias);
            let error = (of_magnitudes * sum.magnitudes).min(of_norm * sum.squares.sqrt());
            let error = error + u * value.rough().abs();
            Bounded { value, error }
        })
    }

    fn compare(&self, line: &Line, found: &[f64]) -> Result<Squares, Fault> {
        let mut squares = [0.0; 2];
        for ((column, &found), right) in line.columns.clone().zip(found).zip(self.right(line)) {
            let (value, distance) = (right.value.high, right.value.distance(found));
            if !self.rounding.allows(found, right) {
                let index = self.index(line.row, column);
                let allowed = right.error + self.rounding.of_result(found);
                let remark = match found.is_finite() {
                    true => format!(
                        "; it is off by {distance:.1e} where rounding explains {allowed:.1e}"
                    ),
                    false => remark_on(found),
                };
                return Err((self.reference.mismatch(&index, found, value), remark));
            }
            squares = [squares[0] + distance * distance, squares[1] + value * value];
        }
        Ok(squares)
    }
}
