//! What plans share, and how many launches they take.

use std::collections::HashSet;

use crosskern_core::{Job, Result};
use crosskern_ops::Function::{Add, Exp, Mul, Sub};
use crosskern_ops::{Array, Expression, Reduction};

use super::formula::Formula;
use super::placed::{Placed, integers};
use super::reductions::{layer_norm, softmax};
use super::trial::{Trial, expect, run_all};
use super::{map, max_axis};
use crate::conformance::problems::View::{Dense, Offset};
use crate::conformance::session::{Check, Session, each, ensure, kernels_of};

/// A new size or number costs no compilation.
pub(super) fn shapes_share_kernels(s: &Session<'_>) -> Check {
    let mut kernels = HashSet::new();
    let shapes = [
        &[2, 2][..],
        &[37, 43],
        &[3, 1, 5, 7],
        &[300, 1000],
        &[64, 64],
    ];
    for (shape, number) in shapes.into_iter().zip([0.0, 1.0, -1.0, 0.3, 2.0]) {
        let x = Placed::new(s).array(s.dtype, shape, Offset(shape[0]), integers(1, 3))?;
        let (y, mut reduced) = (s.array(shape, |_| 0.0)?, shape.to_vec());
        reduced[shape.len() - 1] = 1;
        let most = s.array(&reduced, |_| 0.0)?;
        let factors = [
            Expression::input(x.clone()),
            Expression::scalar(s.dtype, number.into())?,
        ];
        let power = Expression::apply(Exp, [Expression::apply(Mul, factors)?])?;
        for job in [
            max_axis(s, &x, shape.len() - 1, &most)?,
            s.planner.evaluate("eval", &power, &y)?,
            map(s, Sub, [&x, &most], &y)?,
        ] {
            kernels.extend(kernels_of(&job));
        }
    }
    let count = kernels.len();
    ensure!(count <= 3, "{count} kernels are compiled, where 3 would do");
    Ok(())
}

/// Offsets are bound at the launch, so the slices of an array that are aligned alike have one plan.
pub(super) fn slices_share_plans(s: &Session<'_>) -> Check {
    let (mut placed, shape) = (Placed::new(s), [24, 1024]);
    let from = placed.array(s.dtype, &shape, Dense, integers(1, 1000))?;
    let to = placed.output(s.dtype, &shape, Dense)?;
    let slice =
        |array: &Array, row| array.view(array.layout().select(0, row)?.slice(0, 3..70, 1)?);
    let mut jobs: [Vec<Job>; 2] = Default::default();
    for row in 0..shape[0] {
        let (x, y) = (slice(&from, row)?, slice(&to, row * 7 % shape[0])?);
        let copied = placed.read(&x);
        let scaled = copied.binary(Mul, &Formula::scalar(s, s.dtype, row as f64)?)?;
        let updated = scaled.binary(Add, &placed.read(&y))?;
        jobs[0].push(s.planner.copy(&x, &y)?);
        jobs[1].push(s.planner.evaluate("eval", &scaled.expression, &y)?);
        expect(&placed, &jobs[0][row], &y, &copied)?;
        expect(&placed, &jobs[1][row], &y, &scaled)?;
        expect(
            &placed,
            &s.planner.evaluate("eval", &updated.expression, &y)?,
            &y,
            &updated,
        )?;
    }
    each(
        jobs.iter().zip(["copies", "expressions"]),
        |(jobs, what)| {
            let plans =
                HashSet::<_>::from_iter(jobs.iter().map(|job| std::ptr::from_ref(job.plan())));
            ensure!(
                plans.len() == 1,
                "{what} of {} slices have {} plans",
                jobs.len(),
                plans.len()
            );
            Ok(())
        },
    )
}

fn stencil(s: &Session<'_>, placed: &Placed<'_>, grid: &Array) -> Result<Formula> {
    let shifted = |[row, column]: [usize; 2]| {
        let rows = grid.layout().slice(0, row..row + grid.shape()[0] - 2, 1)?;
        let view = grid.view(rows.slice(1, column..column + grid.shape()[1] - 2, 1)?);
        view.map(|view| placed.read(&view))
    };
    let centre = shifted([1, 1])?.binary(Mul, &Formula::scalar(s, s.dtype, -4.0)?)?;
    let mut neighbours = [[0, 1], [2, 1], [1, 0], [1, 2]].into_iter();
    neighbours.try_fold(centre, |sum, at| sum.binary(Add, &shifted(at)?))
}

/// A softmax, a layer norm, a five-point stencil and a mean of squares are right, and one launch each.
pub(super) fn one_launch(s: &Session<'_>) -> Check {
    let mut trials = Vec::new();
    for shape in [[67, 257], [128, 1024]]
        .into_iter()
        .take(s.afford([2, 2, 1]))
    {
        for name in ["softmax", "layer norm", "stencil", "mean of squares"]
            .into_iter()
            .take(s.afford([4, 4, 3]))
        {
            let mut placed = Placed::new(s);
            let array = placed.array(s.dtype, &shape, Dense, |at| {
                integers(1, 64)(at) as f64 / 16.0
            })?;
            let x = placed.read(&array);
            let formula = match name {
                "softmax" => softmax(&x),
                "stencil" => stencil(s, &placed, &array),
                "layer norm" => {
                    let [weights, biases] =
                        [2, 3].map(|it| placed.input(s.dtype, &shape[1..], Dense, integers(it, 3)));
                    layer_norm(s, &x, [&weights?, &biases?])
                }
                _ => x.binary(Mul, &x)?.reduce(Reduction::Mean, &[1]),
            };
            trials.push(Trial::new(name, placed, formula?, Dense)?);
        }
    }
    run_all(s, &trials)?;
    each(trials, |trial| {
        let launches = trial.plan(s)?.plan().steps.len();
        ensure!(
            launches == 1,
            "a {} of {:?} takes {launches} launches",
            trial.name,
            trial.output.shape()
        );
        Ok(())
    })
}
