//! Expressions that stand for users' own, where only a compiler is at hand.

use std::sync::Arc;

use crosskern_core::{DType, DeviceInfo, Plan, Precision, Result};
use crosskern_kernels::program::Function;

use super::node::{Expression, Reduction};
use crate::{Planner, Settings};

/// A matrix in memory, which needs no device.
fn stored(dtype: DType, shape: [usize; 2]) -> Result<Expression> {
    Expression::index(DType::I32, &shape, 1)?
        .cast(dtype)?
        .in_memory(dtype)
}

/// Each function of `dtype` in turn.
fn all_functions(dtype: DType) -> Result<Expression> {
    let x = stored(dtype, [7, 9])?;
    let mut functions = Function::ALL.iter().filter(|it| it.takes(dtype.compute()));
    functions.try_fold(x.clone(), |value, &function| match function.inputs() {
        1 => Expression::apply(function, [value])?.cast(dtype),
        2 => Expression::apply(function, [value, x.clone()])?.cast(dtype),
        _ => Ok(value),
    })
}

/// Plans for `info` that between them have every function, each kind of printed kernel, complex numbers, and an
/// epilogue on small and large products.
pub fn sample_plans(info: &DeviceInfo) -> Result<Vec<Arc<Plan>>> {
    let minus = |x, y| Expression::apply(Function::Sub, [x, y]);
    let (rows, bytes) = (
        stored(DType::BF16, [999, 257])?,
        stored(DType::U8, [9, 99_999])?,
    );
    let mut all = vec![
        minus(rows.clone(), rows.clone().reduce(Reduction::Mean, [1])?)?,
        rows.take(0, bytes.reduce(Reduction::ArgMax, [1])?)?,
    ];
    for dtype in [DType::F32, DType::F64, DType::I32, DType::I64] {
        all.extend(
            info.supports(dtype)
                .then(|| all_functions(dtype))
                .transpose()?,
        );
    }
    let part = stored(DType::F32, [7, 9])?;
    let z = Expression::complex(part.clone(), part)?;
    all.push(Expression::apply(
        Function::Pow,
        [z.clone(), z.reduce(Reduction::Sum, [1])?],
    )?);
    for side in [130, 2048] {
        let matrix = stored(DType::F16, [side; 2])?.cast(DType::F16)?;
        let product = Expression::matmul(matrix.clone(), matrix, Precision::Full)?;
        all.push(minus(
            product.cast(DType::F32)?,
            stored(DType::F32, [1, side])?,
        )?);
    }
    let planner = Planner::new(info, Settings::default())?;
    all.iter()
        .map(|expression| planner.explain(expression))
        .collect()
}
