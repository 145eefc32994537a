//! Random numbers that are made on the device.

use crosskern_core::{DType, Number};
use crosskern_ops::{Distribution, Expression, Function, Reduction};

use super::formula::Formula;
use super::placed::Placed;
use super::series::scaled;
use super::trial::Trial;
use crate::conformance::problems::View::Dense;
use crate::conformance::session::{Check, Session, each, ensure};
use crate::rig::precision;

/// The counter, the key and the result of Threefry-2x32-20, from `kat_vectors` in Random123.
const KNOWN_ANSWERS: [[[u32; 2]; 3]; 3] = [
    [[0, 0], [0, 0], [0x6b20_0159, 0x99ba_4efe]],
    [[!0, !0], [!0, !0], [0x1cb9_96fc, 0xbb00_2be7]],
    [
        [0x243f_6a88, 0x85a3_08d3],
        [0x1319_8a2e, 0x0370_7344],
        [0xc492_3a9c, 0x483d_f7a0],
    ],
];
/// Among so many, rounding to a 16-bit type would make a 1 of several.
const COUNT: usize = 1 << 16;

fn threefry(counter: [u32; 2], key: [u32; 2]) -> [u32; 2] {
    let keys = [key[0], key[1], key[0] ^ key[1] ^ 0x1bd1_1bda];
    let [mut x, mut y] = counter;
    for round in 0..=20 {
        if round % 4 == 0 {
            x = x.wrapping_add(keys[round / 4 % 3]);
            y = y
                .wrapping_add(keys[(round / 4 + 1) % 3])
                .wrapping_add(round as u32 / 4);
        }
        if round < 20 {
            x = x.wrapping_add(y);
            y = y.rotate_left([13, 15, 26, 6, 17, 29, 16, 24][round % 8]) ^ x;
        }
    }
    [x, y]
}

/// As many of the top 31 bits of the first word, and then of the second, as `dtype` has digits. So it is
/// below 1.
fn fraction([first, second]: [u32; 2], digits: i32) -> Number {
    let bits = u64::from(first >> 1) << 32 | u64::from(second);
    Number::Float(scaled((bits >> (63 - digits)) as f64, -digits))
}

fn seed_of([low, high]: [u32; 2]) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

/// The float types; on a software device, those of them that are `wanted`.
fn floats(s: &Session<'_>, wanted: &[DType]) -> Vec<DType> {
    let mut all = s.dtypes();
    all.retain(|it| it.is_float() && (!s.is_software() || wanted.contains(it)));
    all
}

/// Every device gives the bits of the host's generator, which gives the known answers.
pub(super) fn uniform(s: &Session<'_>) -> Check {
    each(floats(s, &[DType::F64, DType::BF16]), |dtype| {
        let digits = precision(dtype) as i32;
        each(KNOWN_ANSWERS, |[[index, block], key, answer]| {
            ensure!(
                threefry([index, block], key) == answer,
                "the reference is not Threefry"
            );
            let numbers =
                |len| Expression::random(dtype, Distribution::Uniform, seed_of(key), block, len);
            let check = |expression, values: Vec<Number>| {
                let formula = Formula::given(s, expression, values.into_iter().map(Into::into));
                Trial::new(format!("key {key:x?}"), Placed::new(s), formula, Dense)?.run(s)
            };
            let right = (0..COUNT as u32).map(|at| fraction(threefry([at, block], key), digits));
            check(numbers(COUNT)?, right.collect())?;
            // A GPU can afford to count up to a known answer, in a reduction that stores no other number.
            let len = index as usize + 1;
            if !s.afford([false, dtype == DType::F32, false]) || len > Expression::RANDOM_BLOCK {
                return Ok(());
            }
            let wanted = Expression::scalar(DType::I32, i64::from(index).into())?;
            let is_wanted = Expression::apply(
                Function::Equal,
                [Expression::index(DType::I32, &[len], 0)?, wanted],
            )?;
            let alone = Expression::select(
                is_wanted,
                numbers(len)?,
                Expression::scalar(dtype, 0.0.into())?,
            )?;
            check(
                alone.reduce(Reduction::Max, [0])?,
                vec![fraction(answer, digits)],
            )
        })
    })
}

/// The first four moments, a tail and the correlation of neighbours, each within five standard errors.
pub(super) fn normal(s: &Session<'_>) -> Check {
    type Statistic = fn(f64, f64) -> f64;
    /// Each with its mean and its variance.
    const STATISTICS: [(&str, Statistic, f64, f64); 6] = [
        ("x", |x, _| x, 0.0, 1.0),
        ("x^2", |x, _| x * x, 1.0, 2.0),
        ("x^3", |x, _| x.powi(3), 0.0, 15.0),
        ("x^4", |x, _| x.powi(4), 3.0, 96.0),
        ("|x| > 3", |x, _| (x.abs() > 3.0).into(), 0.0027, 0.0027),
        ("x times the next", |x, next| x * next, 0.0, 1.0),
    ];
    each(floats(s, &[DType::F32]), |dtype| {
        let (mut placed, len) = (Placed::new(s), 4 * COUNT);
        let output = placed.output(dtype, &[len], Dense)?;
        let numbers = Expression::random(dtype, Distribution::Normal, 7 << 32 | 5, 1, len)?;
        let found = placed.after(&s.planner.evaluate("random", &numbers, &output)?, &output)?;
        each(STATISTICS, |(name, statistic, right, variance)| {
            let each = found
                .windows(2)
                .map(|it| statistic(it[0].to_f64(), it[1].to_f64()));
            let mean = each.sum::<f64>() / (len - 1) as f64;
            ensure!(
                (mean - right).abs() <= 5.0 * (variance / len as f64).sqrt(),
                "in {dtype} the mean of {name} is {mean}, not {right}"
            );
            Ok(())
        })
    })
}
