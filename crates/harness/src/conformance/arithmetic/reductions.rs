//! What random formulas seldom show of reductions: a single extreme at a chosen place, ties and NaN.

use crosskern_core::{DType, Result};
use crosskern_ops::{Function, Reduction};

use super::formula::Formula;
use super::placed::{Placed, integers};
use super::trial::{Trial, run_all, within_workspace};
use crate::conformance::problems::View::{self, Dense, Padded, Reversed, Transposed};
use crate::conformance::session::{Check, Session, Stop, each};

const EXTREMES: [Reduction; 4] = [
    Reduction::ArgMax,
    Reduction::Max,
    Reduction::ArgMin,
    Reduction::Min,
];
/// A line of this length is cut into parts.
const LONG: usize = 40_009;

/// A reduction of lines whose extreme lies at `peak` in the first, and one place on in each further one.
/// Every other line has it again at its end. No element is 0 or beyond it.
fn peaks<'s>(
    s: &'s Session<'s>,
    (dtype, reduction): (DType, Reduction),
    (shape, view, axis): (&[usize], View, usize),
    peak: usize,
) -> Result<Trial<'s>> {
    let (len, inner) = (shape[axis], shape[axis + 1..].iter().product::<usize>());
    let sign = if matches!(reduction, Reduction::Max | Reduction::ArgMax) {
        -1
    } else {
        1
    };
    let value = |index: usize| {
        let (line, at) = (
            index / (len * inner) * inner + index % inner,
            index / inner % len,
        );
        sign * match at == (peak + line) % len || (at == len - 1 && line % 2 == 1) {
            true => 1 + line as i64 % 61,
            false => 100 + integers(1, 3)(index),
        }
    };
    let mut placed = Placed::new(s);
    let formula = placed
        .input(dtype, shape, view, value)?
        .reduce(reduction, &[axis])?;
    Trial::new(
        format!("peaks from {peak} on in {view:?}"),
        placed,
        formula,
        Padded(1),
    )
}

pub(super) fn extremes(s: &Session<'_>) -> Check {
    let lines: [(&[usize], View, usize); 5] = [
        (&[2, LONG], Dense, 1),
        (&[LONG, 3], Dense, 0),
        (&[259, 257], Padded(3), 1),
        (&[33, 1031], Reversed, 1),
        (&[5, 7, 9], Transposed, 1),
    ];
    let kinds = s
        .dtypes()
        .into_iter()
        .flat_map(|it| EXTREMES.map(|reduction| (it, reduction)));
    let mut trials = Vec::new();
    // The layouts take turns, and each kind of reduction meets all of them in some type.
    for (nth, kind) in kinds.enumerate().take(s.afford([32, 32, 1])) {
        for &lines in lines.iter().cycle().skip(nth).take(s.afford([1, 2, 1])) {
            let len = lines.0[lines.2];
            for peak in [0, len / 3, len - 2] {
                trials.push(peaks(s, kind, lines, peak)?);
            }
        }
    }
    run_all(s, &trials)
}

/// A NaN wins wherever it lies, and only in its own line. An infinity is a value like any other.
pub(super) fn non_finite(s: &Session<'_>) -> Check {
    if !s.info().has_non_finite {
        let language = s.info().language;
        return Err(Stop::Skipped(format!(
            "{language} promises no NaN or infinity here"
        )));
    }
    let lines = [
        (LONG, Dense),
        (67, Transposed),
        (3, Dense),
        (LONG, Transposed),
    ];
    let mut trials = Vec::new();
    for (len, view) in lines.into_iter().take(s.afford([4, 4, 1])) {
        let value = |index: usize| match (index / len, index % len) {
            (0, 0) => f64::NAN,
            (1, at) if at >= len / 2 => f64::NAN,
            (2, at) if at == len - 1 => f64::NAN,
            (1..=3, 1) | (6, _) => f64::INFINITY,
            (4, _) | (5, 0) => f64::NEG_INFINITY,
            _ => integers(5, 3)(index) as f64,
        };
        let count = s.afford([4, 4, usize::from(s.dtype == s.dtype.accumulator())]);
        // The two types that a software device tries take a reduction each.
        let turns = EXTREMES
            .into_iter()
            .cycle()
            .skip(usize::from(s.dtype == DType::F64));
        for reduction in turns.take(count) {
            let mut placed = Placed::new(s);
            let formula = placed
                .input(s.dtype, &[7, len], view, value)?
                .reduce(reduction, &[1])?;
            trials.push(Trial::new(format!("{view:?}"), placed, formula, Dense)?);
        }
    }
    if trials.is_empty() {
        return Err(Stop::Skipped("it is reduced as `f32` is".into()));
    }
    run_all(s, &trials)
}

/// Without a workspace one thread has much of an axis, and a driver may end its loop early.
pub(super) fn long_axis(s: &Session<'_>) -> Check {
    let check = |s: &Session<'_>, shape: &[usize]| {
        let s = s.with(|settings| settings.workspace_bytes = 0)?;
        each([0, shape[0] - shape[1]], |peak| {
            let trial = peaks(&s, (s.dtype, Reduction::Max), (shape, Dense, 0), peak)?;
            let job = trial.plan(&s)?;
            within_workspace(&s, &job).and_then(|()| trial.check(&job))
        })
    };
    check(s, &[100_003, 3])?;
    // With one thread in a workgroup, this passes 65,535 iterations.
    s.reopened(
        |info| info.limits.workgroup_size = 1,
        |s| check(s, &[600_011, 1]),
    )
}

pub(super) fn softmax(x: &Formula) -> Result<Formula> {
    let weights = x.binary(Function::Sub, &x.reduce(Reduction::Max, &[1])?)?;
    let weights = weights.unary(Function::Exp)?;
    weights.binary(Function::Div, &weights.reduce(Reduction::Sum, &[1])?)
}

/// With the weights and biases `scales`.
pub(super) fn layer_norm(s: &Session<'_>, x: &Formula, scales: [&Formula; 2]) -> Result<Formula> {
    let centred = x.binary(Function::Sub, &x.reduce(Reduction::Mean, &[1])?)?;
    let variance = centred
        .binary(Function::Mul, &centred)?
        .reduce(Reduction::Mean, &[1])?;
    let variance = variance.binary(Function::Add, &Formula::scalar(s, x.dtype(), 1e-5)?)?;
    let normal = centred.binary(Function::Mul, &variance.unary(Function::Rsqrt)?)?;
    normal
        .binary(Function::Mul, scales[0])?
        .binary(Function::Add, scales[1])
}

/// Rows of every length for which a kernel might differ, each joined with two reductions of itself in
/// place. The values are exact, so one lost or doubled term shows in the longest.
pub(super) fn rows(s: &Session<'_>) -> Check {
    let lengths = [
        1027, 2, 5, 32, 33, 128, 257, 768, 1024, 4096, 4100, 16_384, 50_257, 131_072,
    ];
    let dtypes = [DType::BF16, DType::F32, DType::F16, DType::I32];
    let mut trials = Vec::new();
    for (nth, len) in lengths.into_iter().enumerate().take(s.afford([14, 14, 1])) {
        for dtype in dtypes
            .into_iter()
            .cycle()
            .skip(nth)
            .take(s.afford([1, 2, 1]))
        {
            let (mut placed, shape) = (Placed::new(s), [(40_000 / len).clamp(2, 301), len]);
            let output = placed.array(dtype, &shape, Dense, integers(6, 9))?;
            let x = placed.read(&output);
            let below = x.binary(Function::Sub, &x.reduce(Reduction::Max, &[1])?)?;
            let total = below.reduce(Reduction::Sum, &[1])?.cast(DType::I32)?;
            // The low bits of the total survive the rounding to 16 bits.
            let low = total.binary(Function::And, &Formula::scalar(s, DType::I32, 127)?)?;
            trials.push(Trial {
                name: "rows in place".into(),
                formula: below.binary(Function::Add, &low.cast(dtype)?)?,
                placed,
                output,
            });
        }
    }
    run_all(s, &trials)
}
