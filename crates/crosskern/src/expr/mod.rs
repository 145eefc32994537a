//! Expressions: formulas of tensors and numbers that run as one kernel.

mod axes;
mod evaluate;
mod functions;
mod operators;
mod products;

use std::fmt;
use std::marker::PhantomData;

use crosskern_core::{Element, Error, Result, Storable};
use crosskern_ops::Expression;

use crate::{AnyTensor, Device, Tensor};
pub use axes::Axes;
pub use operators::Bits;

/// A formula of tensors and numbers with elements of `T`. Nothing runs until [`eval`](Self::eval) or
/// [`Tensor::assign`], which make one kernel of as much of it as they can.
///
/// Operators on a `&Tensor` give one, and so does [`Tensor::expr`].
///
/// ```
/// # let dev = crosskern::Device::best()?;
/// let x = dev.upload(&[1.0_f32, 1.0, 1000.0, 1000.0], [2, 2])?;
/// let weights = (&x - x.expr().max(1)).exp();
/// let softmax = (&weights / weights.sum(1)).eval()?;
/// assert!(softmax.to_vec()?.iter().all(|p| (p - 0.5).abs() < 1e-6));
/// # Ok::<(), crosskern::Error>(())
/// ```
///
/// - **Shapes** broadcast as in NumPy.
/// - **Types** never change by themselves: use [`cast`](Self::cast). A plain number takes the type of the
///   other operand, and an integer type must be able to hold it.
/// - **16-bit values** stay in `f32` until they are stored, and so do the numbers beside them.
/// - **Integers** wrap around. Their division rounds towards zero, and gives 0 for a divisor of 0.
/// - **Numbers and sizes** are arguments of the kernel, so a new value compiles nothing.
/// - **Tensors** are read when it is evaluated, and it can be evaluated any number of times.
/// - **Mistakes**, such as shapes that do not broadcast, are kept and returned by the evaluation.
/// - **Its size** is at most 512 operations, tensors and numbers. A part that is used twice counts once.
#[must_use = "nothing runs until `eval` or `assign`"]
pub struct Expr<T: Storable> {
    built: Result<Built, Box<Error>>,
    element: PhantomData<T>,
}

#[derive(Clone)]
struct Built {
    expression: Expression,
    /// That of its first tensor or index. Evaluation refuses the tensors of any other.
    device: Option<Device>,
}

/// What can be an operand beside an [`Expr`] of `T`: another, a [`Tensor`], a reference to either, or
/// a plain number. The trait is sealed.
pub trait IntoExpr<T: Storable>: sealed::Sealed {
    /// The operand as an expression.
    fn into_expr(self) -> Expr<T>;
}

mod sealed {
    pub trait Sealed {}
}

/// Implements [`IntoExpr`] for each type.
macro_rules! operands {
    ($(<$($other:ident)?> $type:ty, |$operand:ident| $expr:expr;)*) => {$(
        impl<T: Storable $(, $other: Storable)?> IntoExpr<T> for $type {
            #[inline]
            fn into_expr(self) -> Expr<T> {
                let $operand = self;
                $expr
            }
        }
    )*};
}

operands! {
    <> Expr<T>, |expr| expr;
    <> &Expr<T>, |expr| expr.clone();
    <> Tensor<T>, |tensor| tensor.expr();
    <> &Tensor<T>, |tensor| tensor.expr();
    <N> N, |number| Expr::new(Expression::scalar(T::STORED_AS, number.to_number()), None);
}

impl<T: Storable> sealed::Sealed for Expr<T> {}
impl<T: Storable> sealed::Sealed for &Expr<T> {}
impl<T: Storable> sealed::Sealed for Tensor<T> {}
impl<T: Storable> sealed::Sealed for &Tensor<T> {}
impl<N: Storable> sealed::Sealed for N {}

impl<T: Storable> Tensor<T> {
    /// The tensor as the start of an expression.
    pub fn expr(&self) -> Expr<T> {
        Expr::new(
            Ok(Expression::input(self.array().clone())),
            Some(self.device().clone()),
        )
    }
}

impl AnyTensor {
    /// The elements as an expression of `T`, converted as by [`Expr::cast`] if they have another type.
    pub fn cast<T: Storable>(&self) -> Expr<T> {
        let input = Expression::input(self.array.clone());
        let typed = if self.dtype() == T::STORED_AS {
            Ok(input)
        } else {
            input.cast(T::STORED_AS)
        };
        Expr::new(typed, Some(self.device().clone()))
    }
}

impl Device {
    /// The index along `axis` of each element of `shape`. It takes no memory.
    ///
    /// ```
    /// # let dev = crosskern::Device::best()?;
    /// let [row, column] = [0, 1].map(|axis| dev.index::<i32>([2, 2], axis));
    /// assert_eq!(row.ge(column).eval()?.to_vec()?, [true, false, true, true]);
    /// assert_eq!((dev.index::<f32>([3], 0) * 0.5).eval()?.to_vec()?, [0.0, 0.5, 1.0]);
    /// # Ok::<(), crosskern::Error>(())
    /// ```
    pub fn index<T: Element>(&self, shape: impl AsRef<[usize]>, axis: usize) -> Expr<T> {
        Expr::new(
            Expression::index(T::DTYPE, shape.as_ref(), axis),
            Some(self.clone()),
        )
    }
}

impl<T: Storable> Expr<T> {
    /// `expression` has elements of `T`.
    #[inline]
    pub(crate) fn new(expression: Result<Expression>, device: Option<Device>) -> Self {
        let built = match (expression, device) {
            (Ok(expression), device) => Ok(Built { expression, device }),
            (Err(Error::Unsupported { what, .. }), Some(device)) => {
                let device = device.to_string();
                Err(Box::new(Error::Unsupported { device, what }))
            }
            (Err(mistake), _) => Err(Box::new(mistake)),
        };
        Self {
            built,
            element: PhantomData,
        }
    }

    /// The expression that `make` builds from `args`, or the first mistake in those.
    #[inline]
    fn of<const N: usize>(
        args: [Result<Built, Box<Error>>; N],
        make: impl FnOnce([Expression; N]) -> Result<Expression>,
    ) -> Self {
        if let Some(mistake) = args.iter().find_map(|arg| arg.as_ref().err()) {
            return Self::new(Err(Error::clone(mistake)), None);
        }
        let mut device = None;
        let args = args.map(|arg| {
            let arg = arg.expect("no argument has a mistake");
            device = device.take().or(arg.device);
            arg.expression
        });
        Self::new(make(args), device)
    }

    /// The expression that `make` builds from this one.
    #[inline]
    fn then<U: Storable>(&self, make: impl FnOnce(Expression) -> Result<Expression>) -> Expr<U> {
        Expr::of([self.built.clone()], |[own]| make(own))
    }

    fn built(&self) -> Result<&Built> {
        self.built.as_ref().map_err(|mistake| Error::clone(mistake))
    }

    /// The size of each axis.
    ///
    /// # Errors
    ///
    /// The first mistake in the expression.
    pub fn shape(&self) -> Result<&[usize]> {
        Ok(self.built()?.expression.shape())
    }
}

impl<T: Storable> Clone for Expr<T> {
    fn clone(&self) -> Self {
        Self {
            built: self.built.clone(),
            element: PhantomData,
        }
    }
}

/// Prints the formula, after a line for each tensor and for each part that is used twice.
///
/// ```
/// # let dev = crosskern::Device::best()?;
/// let x = dev.zeros::<f32>([2, 3])?;
/// let e = (2.0 * &x).exp();
/// assert_eq!((&e / e.sum(1)).to_string(), "x0: f32[2, 3]\nv0 = exp(2.0 * x0)\nv0 / sum(v0, axes=[1])");
/// # Ok::<(), crosskern::Error>(())
/// ```
impl<T: Storable> fmt::Display for Expr<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.built {
            Ok(built) => built.expression.fmt(f),
            Err(mistake) => write!(f, "<{mistake}>"),
        }
    }
}

impl<T: Storable> fmt::Debug for Expr<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.shape() {
            Ok(shape) => write!(f, "Expr<{}>({shape:?})", T::STORED_AS),
            Err(mistake) => write!(f, "Expr<{}>({mistake})", T::STORED_AS),
        }
    }
}
