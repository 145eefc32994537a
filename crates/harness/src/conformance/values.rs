//! NaN, infinity and subnormal numbers, where the device's language promises them.

use crosskern_core::{DType, Language, Precision};

use super::generations::contenders;
use super::session::{Check, Session, Stop, each, ensure};

/// Small integers that are never zero, with `special` values at some positions.
fn sprinkled(special: &[(usize, f64)]) -> impl Fn(usize) -> f64 {
    move |position| {
        let special = special.iter().find(|(at, _)| *at == position);
        special.map_or([1.0, -2.0, 3.0, 2.0, -1.0][position % 5], |it| it.1)
    }
}

/// A special value reaches its own row or column, in the way that IEEE 754 says, and no other.
fn spread_in_matmul(s: &Session<'_>) -> Check {
    let (m, n, k) = (37, 43, 19);
    let in_a = [
        (5 * k + 2, f64::NAN),
        (7 * k + 3, 0.0),
        (m * k - 1, f64::INFINITY),
    ];
    let in_b = [(3 * n + 11, f64::INFINITY), (k * n - 1, f64::NEG_INFINITY)];
    let (of_a, of_b) = (sprinkled(&in_a), sprinkled(&in_b));
    let (a, b) = (s.array(&[m, k], &of_a)?, s.array(&[k, n], &of_b)?);
    let c = s.array(&[m, n], |_| 0.5)?;
    s.expect_run(&s.planner.matmul(1.0, &a, &b, 0.0, &c)?, &c, |at| {
        let term = |i| of_a(at / n * k + i) * of_b(i * n + at % n);
        (0..k).map(term).sum()
    })
}

fn spread_in_saxpy(s: &Session<'_>) -> Check {
    let in_x = [(0, f64::NAN), (64, f64::INFINITY), (130, f64::INFINITY)];
    let in_y = [(7, f64::NAN), (64, f64::NEG_INFINITY), (99, f64::INFINITY)];
    let (of_x, of_y) = (sprinkled(&in_x), sprinkled(&in_y));
    let (x, y) = (s.array(&[131], &of_x)?, s.array(&[131], &of_y)?);
    let job = s.planner.saxpy(2.0, &x, &y)?;
    s.expect_run(&job, &y, |at| 2.0 * of_x(at) + of_y(at))
}

pub(super) fn non_finite(s: &Session<'_>) -> Check {
    if !s.info().has_non_finite {
        let why = format!("{} promises no NaN or infinity here", s.info().language);
        return Err(Stop::Skipped(why));
    }
    each(s.candidates()?.iter().chain([s]), |s| {
        spread_in_matmul(s).and_then(|()| spread_in_saxpy(s))
    })
}

pub(super) fn subnormals(s: &Session<'_>) -> Check {
    let least = match (s.info().language, s.dtype) {
        (Language::Rust | Language::CudaC, DType::F32) => f32::from_bits(1).into(),
        (Language::Rust | Language::CudaC | Language::OpenClC, DType::F64) => f64::from_bits(1),
        (language, dtype) => {
            let why = format!("{language} may flush subnormal {dtype} to zero");
            return Err(Stop::Skipped(why));
        }
    };
    each(s.simd_paths()?, |s| {
        let (a, b) = (s.array(&[37, 19], |_| least)?, s.array(&[19, 43], |_| 3.0)?);
        let c = s.array(&[37, 43], |_| least)?;
        let job = s.planner.matmul(1.0, &a, &b, 1.0, &c)?;
        s.expect_run(&job, &c, |_| 58.0 * least)
    })
}

/// What splitting an `f32` in two loses, unless the kernel takes care: the low part of an infinity
/// is NaN, the high part of the largest number is infinite, low parts underflow, and `f16` parts
/// lose what lies far below the largest element of its row.
pub(super) fn extremes_when_split(s: &Session<'_>) -> Check {
    let (m, n, k) = (72, 136, 1040);
    let in_a = [
        (5 * k + 2, f64::NAN),
        (7 * k + 3, 0.0),
        (m * k - 1, f64::INFINITY),
    ];
    let in_b = [(3 * n + 11, f64::INFINITY), (k * n - 1, f64::NEG_INFINITY)];
    let power = |exponent: i32| 2_f64.powi(exponent);
    let all = |value: f64| move |_| value;
    // One term in each sum, so that even a value with all 24 bits needs no rounding.
    let lone = |value: f64| move |at: usize| if at % k == at / k * 13 { value } else { 0.0 };
    let (least, third) = (power(-149), f64::from(1.0_f32 / 3.0));
    // The element at 13 times the number of a row or column lies up to 47 octaves below the others.
    let sunk = |line: usize, term: usize, is_lone: bool| match term == line % m * 13 {
        true => third * power(-(line as i32 % 48)),
        false if is_lone => 0.0,
        false => third,
    };
    let picking = |line: usize, term: usize| f64::from(term == line % m * 13);
    let rows = |value: &dyn Fn(usize, usize) -> f64| {
        Vec::from_iter((0..m * k).map(|at| value(at / k, at % k)))
    };
    let columns = |value: &dyn Fn(usize, usize) -> f64| {
        Vec::from_iter((0..k * n).map(|at| value(at % n, at / n)))
    };
    let spans = [
        (
            "outliers in a",
            rows(&|i, at| sunk(i, at, false)),
            columns(&picking),
        ),
        (
            "outliers in b",
            rows(&picking),
            columns(&|j, at| sunk(j, at, false)),
        ),
        (
            "outliers that meet",
            rows(&|i, at| sunk(i, at, true) + f64::from(at == 1)),
            columns(&|j, at| sunk(j, at, true) / third + f64::from(at == 2)),
        ),
        (
            "two outliers in a row",
            rows(&|i, at| sunk(i, at, false).min(sunk(i + 1, at, false))),
            columns(&picking),
        ),
        (
            "two outliers in a column",
            rows(&picking),
            columns(&|j, at| sunk(j, at, false).min(sunk(j + 1, at, false))),
        ),
        (
            "rows and columns of many scales",
            rows(&|i, _| third * power(i as i32 - 45)),
            columns(&|j, at| picking(j, at) * power(45 - j as i32 % 90)),
        ),
    ];
    let spans = spans.map(|(name, a, b)| (name, move |at: usize| a[at], move |at: usize| b[at]));
    type Values<'v> = &'v dyn Fn(usize) -> f64;
    let cases: [(&str, Values<'_>, Values<'_>); 8] = [
        ("NaN and infinities", &sprinkled(&in_a), &sprinkled(&in_b)),
        ("subnormal results", &all(least), &all(3.0)),
        ("subnormal times huge", &all(3.0 * least), &all(power(120))),
        ("huge times subnormal", &all(power(120)), &all(3.0 * least)),
        (
            "tiny times huge",
            &lone(third * power(-123)),
            &all(power(120)),
        ),
        ("tiny results", &lone(third * power(-62)), &all(power(-60))),
        ("the largest number", &lone(f32::MAX.into()), &all(0.5)),
        ("overflow", &all(power(100)), &all(-power(100))),
    ];
    let sessions = contenders(s)?;
    // WGSL promises no subnormal numbers, so there a result may be 0 where that of plain `f32` is.
    let plain = (s.info().language == Language::Wgsl)
        .then(|| s.with(|settings| settings.precision = Precision::Full))
        .transpose()?;
    let spans = spans
        .iter()
        .map(|(name, a, b)| (*name, a as Values<'_>, b as Values<'_>));
    each(cases.into_iter().chain(spans), |(name, of_a, of_b)| {
        let (a, b) = (s.array(&[m, k], of_a)?, s.array(&[k, n], of_b)?);
        let term = |at: usize, i: usize| of_a(at / n * k + i) * of_b(i * n + at % n);
        let sum = |at| DType::F32.round((0..k).map(|i| term(at, i)).sum());
        let right: Vec<_> = (0..m * n).map(sum).collect();
        let mut flushed = vec![false; m * n];
        if let Some(s) = &plain {
            let c = s.array(&[m, n], |_| 0.5)?;
            s.device.run(&s.planner.matmul(1.0, &a, &b, 0.0, &c)?)?;
            flushed = s.values(&c)?.map(|it| it == 0.0).collect();
        }
        sessions.iter().try_for_each(|s| {
            let c = s.array(&[m, n], |_| 0.5)?;
            let job = s.planner.matmul(1.0, &a, &b, 0.0, &c)?;
            s.device.run(&job)?;
            for (at, (found, &right)) in s.values(&c)?.zip(&right).enumerate() {
                // Two parts hold 22 bits at least.
                let is_near = (found / right - 1.0).abs() <= power(-22);
                ensure!(
                    found == right
                        || is_near
                        || (found.is_nan() && right.is_nan())
                        || (found == 0.0 && flushed[at]),
                    "{name}: position {at} holds {found:e}, not {right:e} ({})",
                    job.plan().configuration
                );
            }
            Ok(())
        })
    })
}
