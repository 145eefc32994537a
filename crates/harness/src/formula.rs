//! The formulas of the fused workloads, written as a user of the `crosskern` crate writes them.
//!
//! That crate lies above this one, so [`Term`] stands in for its `Expr`. A test in `crosskern-suite`
//! holds that both build the same expressions.

use std::ops::{Add, Div, Mul, Sub};

use crosskern_core::{Error, Precision, Result};
use crosskern_ops::{Array, Expression, Function, Reduction};

const EPSILON: f64 = 1e-5;
/// The root of 2 over pi.
const GELU_FACTOR: f64 = 0.797_884_560_802_865_4;

/// What a fused workload computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Formula {
    /// The softmax of each row of a matrix.
    Softmax,
    /// Each row of a matrix with mean 0 and variance 1, times a gain and plus a bias for each column.
    LayerNorm,
    /// The tanh form of GELU, on a vector.
    Gelu,
    /// `gelu(a b + bias)`, with a bias for each column.
    LinearGelu,
}

fn softmax(x: &Term) -> Term {
    let e = (x - &x.max(1)).exp();
    &e / &e.sum(1)
}

fn layer_norm(x: &Term, gain: &Term, bias: &Term) -> Term {
    let d = x - &x.mean(1);
    &d * &((&d * &d).mean(1) + EPSILON).rsqrt() * gain + bias
}

fn gelu(x: &Term) -> Term {
    0.5 * x * &(1.0 + &(GELU_FACTOR * &(x + &(0.044715 * x * x * x))).tanh())
}

impl Formula {
    /// Every formula.
    pub const ALL: [Self; 4] = [Self::Softmax, Self::LayerNorm, Self::Gelu, Self::LinearGelu];

    /// The first field of its workloads' names.
    pub fn name(self) -> &'static str {
        match self {
            Self::Softmax => "softmax",
            Self::LayerNorm => "layer-norm",
            Self::Gelu => "gelu",
            Self::LinearGelu => "linear-gelu",
        }
    }

    /// The formula of these `inputs`, with its product, if it has one, in `precision`.
    pub fn expression(self, inputs: &[Array], precision: Precision) -> Result<Expression> {
        let input = |array: &Array| Term(Ok(Expression::input(array.clone())));
        match (self, &Vec::from_iter(inputs.iter().map(input))[..]) {
            (Self::Softmax, [x]) => softmax(x).0,
            (Self::LayerNorm, [x, gain, bias]) => layer_norm(x, gain, bias).0,
            (Self::Gelu, [x]) => gelu(x).0,
            (Self::LinearGelu, [a, b, bias]) => gelu(&(a.matmul(b, precision) + bias)).0,
            _ => Err(Error::Invalid {
                operation: self.name(),
                problem: format!("it does not take {} inputs", inputs.len()),
            }),
        }
    }
}

/// An expression with operators, or the first mistake in it.
struct Term(Result<Expression>);

impl Term {
    fn then(&self, make: impl FnOnce(Expression) -> Result<Expression>) -> Self {
        Self(self.0.clone().and_then(make))
    }

    fn number(&self, value: f64) -> Self {
        self.then(|own| Expression::scalar(own.dtype(), value.into()))
    }

    fn binary(&self, function: Function, other: &Self) -> Self {
        self.then(|own| Expression::apply(function, [own, other.0.clone()?]))
    }

    fn matmul(&self, other: &Self, precision: Precision) -> Self {
        self.then(|own| Expression::matmul(own, other.0.clone()?, precision))
    }
}

macro_rules! methods {
    ($($function:ident $map:ident),*; $($reduction:ident $reduce:ident),*) => {
        impl Term {
            $(fn $map(&self) -> Self {
                self.then(|own| Expression::apply(Function::$function, [own]))
            })*

            $(fn $reduce(&self, axis: usize) -> Self {
                self.then(|own| own.reduce(Reduction::$reduction, [axis]))
            })*
        }
    };
}

methods!(Exp exp, Rsqrt rsqrt, Tanh tanh; Max max, Mean mean, Sum sum);

macro_rules! operators {
    ($($trait:ident $method:ident),*) => {$(
        operators!(@one $trait $method, &Term, &Term, |a, b| (a, b));
        operators!(@one $trait $method, Term, &Term, |a, b| (&a, b));
        operators!(@one $trait $method, Term, f64, |a, b| (&a, &a.number(b)));
        operators!(@one $trait $method, f64, &Term, |a, b| (&b.number(a), b));
    )*};
    (@one $trait:ident $method:ident, $left:ty, $right:ty, |$a:ident, $b:ident| ($x:expr, $y:expr)) => {
        impl $trait<$right> for $left {
            type Output = Term;

            fn $method(self, $b: $right) -> Term {
                let $a = self;
                Term::binary($x, Function::$trait, $y)
            }
        }
    };
}

operators!(Add add, Sub sub, Mul mul, Div div);
