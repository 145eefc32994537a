//! The functions of an expression's elements.

use crosskern_core::{ComplexElement, Element, FloatElement, InexactElement, Storable};
use crosskern_ops::{Expression, Function, Side};

use super::{Expr, IntoExpr};

impl<T: Storable> Expr<T> {
    pub(crate) fn unary<U: Storable>(&self, function: Function) -> Expr<U> {
        self.then(|own| Expression::apply(function, [own]))
    }

    pub(crate) fn binary<U: Storable>(
        function: Function,
        left: Self,
        right: impl IntoExpr<T>,
    ) -> Expr<U> {
        Expr::of([left.built, right.into_expr().built], |args| {
            Expression::apply(function, args)
        })
    }
}

/// Each row is a method that applies one [`Function`].
macro_rules! methods {
    ($($(#[$doc:meta])* $name:ident($($other:ident)?) -> $result:ty = $function:ident;)*) => {$(
        $(#[$doc])*
        pub fn $name(&self $(, $other: impl IntoExpr<T>)?) -> Expr<$result> {
            methods!(@call self, $function $(, $other)?)
        }
    )*};
    (@call $own:ident, $function:ident) => { $own.unary(Function::$function) };
    (@call $own:ident, $function:ident, $other:ident) => { Self::binary(Function::$function, $own.clone(), $other) };
}

/// # Comparisons and casts
///
/// A comparison with NaN is false, except [`ne`](Self::ne). Complex numbers have no order.
impl<T: Storable> Expr<T> {
    methods! {
        /// `self < other`
        lt(other) -> bool = Less;
        /// `self <= other`
        le(other) -> bool = LessOrEqual;
        /// `self > other`
        gt(other) -> bool = Greater;
        /// `self >= other`
        ge(other) -> bool = GreaterOrEqual;
        /// `self == other`
        eq(other) -> bool = Equal;
        /// `self != other`
        ne(other) -> bool = NotEqual;
        /// The larger of each two elements; NaN if either is. Of two zeros, it may be either.
        maximum(other) -> T = Maximum;
        /// The smaller of each two elements; NaN if either is. Of two zeros, it may be either.
        minimum(other) -> T = Minimum;
    }

    /// `self.maximum(low).minimum(high)`, which keeps a NaN.
    pub fn clamp(&self, low: impl IntoExpr<T>, high: impl IntoExpr<T>) -> Self {
        self.maximum(low).minimum(high)
    }

    /// The elements converted as by Rust's `as`: a float loses its fraction and stops at the ends of an
    /// integer type, NaN becomes 0, and an integer wraps around. All but 0 become `true`. Complex numbers
    /// become no other numbers: take their [`real`](Expr::real) parts first.
    ///
    /// A cast to a 16-bit type rounds, also from that type. A cast from one does not, so a product can
    /// have a wider result than its inputs.
    ///
    /// ```
    /// # use crosskern::f16;
    /// # let dev = crosskern::Device::best()?;
    /// let x = dev.full(f16::from_f32(300.0), [2])?;
    /// assert_eq!(x.expr().matmul(&x).cast::<f32>().eval()?.item()?, 180_000.0);
    /// assert_eq!(x.expr().cast::<u8>().eval()?.to_vec()?, [255, 255]);
    /// # Ok::<(), crosskern::Error>(())
    /// ```
    pub fn cast<U: Storable>(&self) -> Expr<U> {
        self.then(|own| own.cast(U::STORED_AS))
    }
}

impl Expr<bool> {
    /// `then` where this holds, and else `otherwise`. A NaN in the other one has no effect.
    ///
    /// ```
    /// # let dev = crosskern::Device::best()?;
    /// let x = dev.upload(&[-2.0_f32, 3.0], [2])?;
    /// assert_eq!(x.expr().gt(0).where_(&x, 0.5 * &x).eval()?.to_vec()?, [-1.0, 3.0]);
    /// # Ok::<(), crosskern::Error>(())
    /// ```
    #[doc(alias("where", "select", "mask"))]
    pub fn where_<T: Storable>(
        &self,
        then: impl IntoExpr<T>,
        otherwise: impl IntoExpr<T>,
    ) -> Expr<T> {
        let args = [
            self.built.clone(),
            then.into_expr().built,
            otherwise.into_expr().built,
        ];
        Expr::of(args, |[condition, then, otherwise]| {
            Expression::select(condition, then, otherwise)
        })
    }
}

/// # Functions of numbers
impl<T: Element> Expr<T> {
    methods! {
        /// The absolute value.
        abs() -> T::Real = Abs;
    }

    /// The conjugate. A real number is its own.
    pub fn conj(&self) -> Self {
        self.then(|own| own.side(Side::Conj))
    }

    /// `self * self`
    pub fn square(&self) -> Self {
        self * self
    }

    /// The power by multiplications, which is much faster than [`pow`](Self::pow). Each `exponent` has a
    /// kernel of its own.
    pub fn powi(&self, exponent: u32) -> Self {
        match exponent {
            0 => self.eq(self).where_(1, 1),
            1 => self.clone(),
            _ if exponent.is_multiple_of(2) => self.powi(exponent / 2).square(),
            _ => self.powi(exponent - 1) * self,
        }
    }
}

/// # Functions of floats and complex numbers
///
/// They are right to a few units in the last place, for a complex result in that of its absolute value, and
/// may differ by that between devices. NaN and infinity follow IEEE 754 where the device
/// [promises that](crate::DeviceInfo::has_non_finite); beside an infinite part, the other may be NaN.
///
/// Complex roots, logarithms and powers are cut along the negative real axis, as in NumPy.
impl<T: InexactElement> Expr<T> {
    methods! {
        /// Whether each element is NaN, or has a part that is.
        is_nan() -> bool = IsNan;
        /// The square root.
        sqrt() -> T = Sqrt;
        /// e to the power of each element.
        exp() -> T = Exp;
        /// The natural logarithm.
        #[doc(alias = "log")]
        ln() -> T = Ln;
        /// Each element to the power of `exponent`. On wgpu, and for complex numbers, its error grows with the
        /// size of the result's logarithm.
        pow(exponent) -> T = Pow;
        /// The sine.
        sin() -> T = Sin;
        /// The cosine.
        cos() -> T = Cos;
        /// The tangent.
        tan() -> T = Tan;
        /// The hyperbolic tangent.
        tanh() -> T = Tanh;
    }
}

/// # Functions of floats alone
///
/// They are as accurate as those above.
impl<T: FloatElement> Expr<T> {
    methods! {
        /// The largest whole number up to each element.
        floor() -> T = Floor;
        /// The smallest whole number from each element on.
        ceil() -> T = Ceil;
        /// The nearest whole number; of two, the even one, as in NumPy.
        round() -> T = Round;
        /// The whole part.
        trunc() -> T = Trunc;
        /// `1 / sqrt(x)`
        rsqrt() -> T = Rsqrt;
        /// `exp(x) - 1`, accurate near 0.
        exp_m1() -> T = ExpM1;
        /// `ln(1 + x)`, accurate near 0.
        ln_1p() -> T = Ln1p;
        /// The logarithm to the base 2.
        log2() -> T = Log2;
        /// The logarithm to the base 10.
        log10() -> T = Log10;
        /// `1 / (1 + exp(-x))`
        sigmoid() -> T = Sigmoid;
        /// The error function.
        erf() -> T = Erf;
    }
}

/// # Functions of complex numbers alone
///
/// A [`cast`](Self::cast) makes real numbers complex. Arithmetic and products then leave out their zeros.
///
/// ```
/// # use crosskern::{Expr, c32};
/// # let dev = crosskern::Device::best()?;
/// let x = dev.upload(&[3.0_f32, 0.0], [2])?;
/// let z = Expr::<c32>::complex(&x, 4.0);
/// assert_eq!((&z * z.conj()).real().eval()?.to_vec()?, [25.0, 16.0]);
/// assert_eq!(z.matmul(x.expr().cast()).eval()?.item()?, c32::new(9.0, 12.0));
/// # Ok::<(), crosskern::Error>(())
/// ```
impl<T: ComplexElement> Expr<T> {
    /// The complex numbers with these parts, which broadcast.
    pub fn complex(re: impl IntoExpr<T::Real>, im: impl IntoExpr<T::Real>) -> Self {
        Self::of([re.into_expr().built, im.into_expr().built], |[re, im]| {
            Expression::complex(re, im)
        })
    }

    /// The real part.
    pub fn real(&self) -> Expr<T::Real> {
        self.then(|own| own.side(Side::Real))
    }

    /// The imaginary part.
    pub fn imag(&self) -> Expr<T::Real> {
        self.then(|own| own.side(Side::Imag))
    }

    /// The angle from the positive real axis, from -pi to pi.
    #[doc(alias("arg", "phase", "atan2"))]
    pub fn angle(&self) -> Expr<T::Real> {
        self.then(|own| own.side(Side::Angle))
    }
}
