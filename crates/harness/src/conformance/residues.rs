//! `f64-split` and `c64-split`: that the residues are exact, and that data which they cannot hold goes to the plain kernels.

use crosskern_core::{Precision, c64};
use crosskern_ops::Array;

use super::generations::{contenders, forced};
use super::problems::View::{Offset, Reversed, Stepped, Transposed};
use super::session::{CONTRACT, Check, Session, each, ensure};
use crate::Reading::{Conjugated, Plain};
use crate::rig::random;
use crate::wide::{Wide, power_of_two};

const SIZES: [usize; 3] = [40, 72, 1100];

fn forced_ones<'s>(s: &Session<'s>) -> Check<Vec<Session<'s>>> {
    let mut sessions = contenders(s)?;
    sessions.retain(|s| !forced(s).is_empty());
    Ok(sessions)
}

/// Conjugates, complex factors, any strides, several panels and a sum that must be cut.
pub(super) fn panels(s: &Session<'_>) -> Check {
    let [alpha, beta] = [c64::new(2.0, -3.0), c64::new(-1.0, 2.0)].map(|it| {
        if s.dtype.is_complex() {
            it
        } else {
            it.re.into()
        }
    });
    let reading = if s.dtype.is_complex() {
        Conjugated
    } else {
        Plain
    };
    let problems = [
        s.matmul([520, 777, 300]).scaled(alpha, beta),
        s.matmul([301, 260, 257])
            .read_as([reading, Plain, reading])
            .scaled(alpha, beta),
        s.matmul([67, 35, 131])
            .viewed([Stepped(2), Reversed, Offset(1)])
            .read_as([Plain, reading]),
        s.matmul([259, 67, 131])
            .viewed([Transposed; 3])
            .read_as([reading]),
        s.problem("dac,dcb->dab", &[41, 71, 133, 5]),
        s.problem("eafb,dfce->acbd", &[11, 16, 13, 8, 24, 43]),
        s.matmul([9, 11, 70_001]).scaled(alpha, beta),
    ];
    each(forced_ones(s)?, |s| {
        each(
            [
                s.planner.settings().workspace_bytes,
                (s.dtype.parts() as u64) * (12 << 20),
            ],
            |cap| {
                let s = s.with(|settings| settings.workspace_bytes = cap)?;
                each(
                    problems
                        .iter()
                        .filter(|it| cap > 32 << 20 || it.terms() < 1000.0),
                    |problem| {
                        let job = s.verify(problem, CONTRACT)?;
                        let plan = job.plan();
                        ensure!(
                            plan.uses(forced(&s)),
                            "{problem} is planned as `{}`",
                            plan.configuration
                        );
                        Ok(())
                    },
                )
            },
        )
    })
}

/// The real numbers of a product's inputs, by row or column, term and part.
type Data<'a> = &'a dyn Fn(u64, [usize; 3]) -> f64;

fn normal(input: u64, [line, term, part]: [usize; 3]) -> f64 {
    let at = ((line * SIZES[2] + term) * 2 + part) as u64;
    (0..4)
        .map(|nth| random(4 * input + nth, at) as f64 / u64::MAX as f64 - 0.5)
        .sum()
}

/// The real numbers of the product of `data`.
fn product(s: &Session<'_>, data: Data<'_>) -> Check<Vec<f64>> {
    let ([m, n, k], parts) = (SIZES, s.dtype.parts());
    let upload = |shape: [usize; 2], value: &dyn Fn(usize, usize) -> f64| {
        let all = Vec::from_iter(
            (0..shape[0] * shape[1] * parts).map(|at| value(at / parts, at % parts)),
        );
        match s.dtype.is_complex() {
            true => Array::upload::<c64>(s.device, bytemuck::cast_slice(&all), &shape),
            false => Array::upload(s.device, &all, &shape),
        }
    };
    let a = upload([m, k], &|at, part| data(0, [at / k, at % k, part]))?;
    let b = upload([k, n], &|at, part| data(1, [at % n, at / n, part]))?;
    let c = upload([m, n], &|_, _| f64::NAN)?;
    s.device.run(&s.planner.matmul(1.0, &a, &b, 0.0, &c)?)?;
    Ok(match s.dtype.is_complex() {
        true => bytemuck::cast_slice(&c.to_vec::<c64>(s.device, &s.planner)?).into(),
        false => c.to_vec(s.device, &s.planner)?,
    })
}

/// Where the residues serve, each sum is rounded once, and all else is far below a rounding of its terms. No plain kernel comes near that.
pub(super) fn one_rounding(s: &Session<'_>) -> Check {
    let spread = |octaves: u64| {
        move |input, at: [usize; 3]| {
            normal(input, at)
                * power_of_two(
                    (random(9 + input, (at[0] * SIZES[2] + at[1]) as u64) % octaves) as i32,
                )
        }
    };
    // A large first term of `a` meets a zero, so each of these needs more moduli.
    let lopsided = |octaves: i32| {
        move |input, at: [usize; 3]| match (input, at[1]) {
            (0, 700) => power_of_two(octaves),
            (_, 700) => 0.0,
            _ => normal(input, at),
        }
    };
    let cases: [(&str, Data<'_>); 8] = [
        ("normal data", &normal),
        ("positive data", &|input, at| normal(input, at).abs()),
        ("spread data", &spread(6)),
        ("a term of 2^7", &lopsided(7)),
        ("a term of 2^10", &lopsided(10)),
        ("a term of 2^14", &lopsided(14)),
        ("rows of many scales", &|input, at| {
            normal(input, at) * power_of_two(at[0] as i32 % 40 * 19 - 380)
        }),
        ("rows of zeros", &|input, at| {
            normal(input, at) * f64::from(at[0] % 3 != 1)
        }),
    ];
    let ([_, n, k], parts) = (SIZES, s.dtype.parts());
    let sessions = forced_ones(s)?;
    each(cases, |(name, data)| {
        let right = |at: usize| {
            let (row, column, mut sum, mut magnitudes) =
                (at / parts / n, at / parts % n, Wide::of(0.0), 0.0);
            for (term, part) in (0..k * parts).map(|it| (it / parts, it % parts)) {
                let sign = if part == 1 && at.is_multiple_of(2) {
                    -1.0
                } else {
                    1.0
                };
                let (x, y) = (
                    sign * data(0, [row, term, part]),
                    data(1, [column, term, part ^ (at % parts)]),
                );
                sum = sum + Wide::product(x, y);
                magnitudes += (x * y).abs();
            }
            (
                at,
                sum,
                power_of_two(-53) * (sum.high.abs() + magnitudes / 4.0),
            )
        };
        let samples = Vec::from_iter((0..SIZES[0] * n * parts).step_by(7).map(right));
        each(&sessions, |s| {
            let found = product(s, data)?;
            each(&samples, |&(at, sum, most)| {
                ensure!(
                    sum.distance(found[at]) <= most,
                    "{} with {name}: number {at} is {}, not {}",
                    forced(s),
                    found[at],
                    sum.high
                );
                Ok(())
            })
        })
    })
}

/// Any other data gets the bits of the plain kernels.
pub(super) fn plain_data(s: &Session<'_>) -> Check {
    let with = |value: f64| {
        move |input, at: [usize; 3]| {
            if (input, at) == (1, [3, 701, 0]) {
                value
            } else {
                normal(input, at)
            }
        }
    };
    let cases: [(&str, Data<'_>); 7] = [
        ("a NaN", &with(f64::NAN)),
        ("an infinity beside zeros", &|input, at| {
            with(f64::INFINITY)(input, at) * input as f64
        }),
        ("a huge element", &with(1e300)),
        ("subnormal rows", &|input, at| {
            normal(input, at) * if input == 0 { 1e-320 } else { 1e100 }
        }),
        ("terms of opposite scales", &|input, at| {
            normal(input, at) * power_of_two((2 * input as i32 - 1) * (at[1] as i32 % 90))
        }),
        ("a diagonal", &|input, at| {
            normal(input, at) * f64::from(input == 1 || at[0] == at[1])
        }),
        ("small imaginary parts", &|input, at| {
            normal(input, at) * power_of_two(-40 * at[2] as i32)
        }),
    ];
    let (plain, sessions) = (
        s.with(|settings| settings.precision = Precision::Full)?,
        forced_ones(s)?,
    );
    each(&cases[..5 + s.dtype.parts()], |(name, data)| {
        let right = product(&plain, data)?;
        each(&sessions, |s| {
            let is_same =
                |(found, right): (&f64, &f64)| found == right || found.is_nan() && right.is_nan();
            ensure!(
                product(s, data)?.iter().zip(&right).all(is_same),
                "{} with {name} is not as in {}",
                forced(s),
                s.dtype
            );
            Ok(())
        })
    })
}
