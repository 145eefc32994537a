//! NaN, infinity and subnormal numbers, where the device's language promises them.

use crosskern_core::{DType, Language};

use super::session::{Check, Session, Stop, each};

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
