//! The functions of complex numbers, written into a program of real ones.
//!
//! Branch cuts are those of C and NumPy: along the negative real axis, on the side of the imaginary part's
//! sign. Errors are a few units in the last place of the result's absolute value.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, PI, SQRT_2};

use crosskern_core::Compute;
use crosskern_kernels::program::Function::{self, *};
use crosskern_kernels::program::{Id, Program};

use super::pair::Pair;

/// Beyond this real part, `tanh` is ±1 to the last place of an `f64`.
const FLAT_TANH: f64 = 20.0;

/// Whether complex numbers have `function`.
pub(crate) fn takes(function: Function) -> bool {
    matches!(
        function,
        Add | Sub
            | Mul
            | Div
            | Neg
            | Abs
            | Equal
            | NotEqual
            | IsNan
            | Sqrt
            | Exp
            | Ln
            | Pow
            | Sin
            | Cos
            | Tan
            | Tanh
    )
}

/// `function`, which complex numbers [have](takes), of `z`, or of `z` and `w`.
pub(crate) fn apply(p: &mut Program, function: Function, [z, w]: [Pair; 2]) -> Pair {
    match function {
        Add => z.plus(p, w),
        Sub => z.minus(p, w),
        Mul => z.times(p, w),
        Div => z.over(p, w),
        Neg => z.map(|part| p.apply(Neg, &[part])),
        Abs => Pair::real(Writer::of(p, z).magnitude(z)),
        Equal | NotEqual | IsNan => {
            let (z, w) = (z.both(p), w.both(p));
            let each =
                [0, 1].map(|part| p.apply(function, &[z[part], w[part]][..function.inputs()]));
            Pair::real(p.apply(if function == Equal { And } else { Or }, &each))
        }
        Sqrt => Writer::of(p, z).root(z),
        Exp => Writer::of(p, z).exponential(z),
        Ln => Writer::of(p, z).logarithm(z),
        Pow => Writer::of(p, z).power(z, w),
        Sin | Cos => Writer::of(p, z).wave(function, z),
        Tanh => Writer::of(p, z).hyperbolic_tangent(z),
        Tan => {
            let turned = z.turned(p, false);
            Writer::of(p, z).hyperbolic_tangent(turned).turned(p, true)
        }
        other => unreachable!("{other:?} is checked to take no complex number"),
    }
}

/// The angle of `z` from the positive real axis, from -pi to pi.
pub(crate) fn angle(p: &mut Program, z: Pair) -> Id {
    Writer::of(p, z).angle(z)
}

/// A program, and the type of the parts.
struct Writer<'a> {
    p: &'a mut Program,
    compute: Compute,
}

impl<'a> Writer<'a> {
    fn of(p: &'a mut Program, z: Pair) -> Self {
        let compute = p.nodes[z.re].compute;
        Self { p, compute }
    }

    fn number(&mut self, value: f64) -> Id {
        self.p.constant(self.compute, value)
    }

    fn of_one(&mut self, function: Function, x: Id) -> Id {
        self.p.apply(function, &[x])
    }

    fn of_two(&mut self, function: Function, x: Id, y: Id) -> Id {
        self.p.apply(function, &[x, y])
    }

    /// `function` of `x` and the number `y`.
    fn with(&mut self, function: Function, x: Id, y: f64) -> Id {
        let y = self.number(y);
        self.of_two(function, x, y)
    }

    /// Whether `x` is negative, or -0, whose reciprocal is.
    fn has_sign(&mut self, x: Id) -> Id {
        let one = self.number(1.0);
        let reciprocal = self.of_two(Div, one, x);
        let each = [x, reciprocal].map(|it| self.with(Less, it, 0.0));
        self.p.apply(Or, &each)
    }

    /// `size`, negated where `x` has a sign.
    fn signed_as(&mut self, size: Id, x: Id) -> Id {
        let (has_sign, negated) = (self.has_sign(x), self.of_one(Neg, size));
        self.p.select(has_sign, negated, size)
    }

    /// The larger size of the parts, and the smaller over that. Equal sizes give 1, or 0 if they are 0.
    fn larger_and_ratio(&mut self, z: Pair) -> [Id; 2] {
        let sizes = z.both(self.p).map(|it| self.of_one(Abs, it));
        let [larger, smaller] = [Maximum, Minimum].map(|it| self.p.apply(it, &sizes));
        let (ratio, one) = (self.of_two(Div, smaller, larger), self.number(1.0));
        let (is_level, is_zero) = (self.p.apply(Equal, &sizes), self.with(Equal, larger, 0.0));
        let of_level = self.p.select(is_zero, larger, one);
        [larger, self.p.select(is_level, of_level, ratio)]
    }

    fn magnitude(&mut self, z: Pair) -> Id {
        if z.im.is_none() {
            return self.of_one(Abs, z.re);
        }
        let [larger, ratio] = self.larger_and_ratio(z);
        let square = self.of_two(Mul, ratio, ratio);
        let square = self.with(Add, square, 1.0);
        let root = self.of_one(Sqrt, square);
        self.of_two(Mul, larger, root)
    }

    /// The arc tangent of `x`, which is from 0 to 1. Its series runs on at most `tan(pi / 8)`.
    fn arc_tangent(&mut self, x: Id) -> Id {
        let is_far = self.with(Greater, x, SQRT_2 - 1.0);
        let [below, above] = [Sub, Add].map(|it| self.with(it, x, 1.0));
        let turned = self.of_two(Div, below, above);
        let t = self.p.select(is_far, turned, x);
        let square = self.of_two(Mul, t, t);
        let terms = if self.compute == Compute::F32 { 9 } else { 20 };
        let coefficient = |nth: i32| f64::from(1 - nth % 2 * 2) / f64::from(2 * nth + 1);
        let mut sum = self.number(coefficient(terms));
        for nth in (0..terms).rev() {
            sum = self.of_two(Mul, sum, square);
            sum = self.with(Add, sum, coefficient(nth));
        }
        let near = self.of_two(Mul, sum, t);
        let far = self.with(Add, near, FRAC_PI_4);
        self.p.select(is_far, far, near)
    }

    fn angle(&mut self, z: Pair) -> Id {
        let ([x, y], [_, ratio]) = (z.both(self.p), self.larger_and_ratio(z));
        let sizes = [x, y].map(|it| self.of_one(Abs, it));
        let mut angle = self.arc_tangent(ratio);
        for (is_mirrored, whole) in [
            (self.p.apply(Less, &sizes), FRAC_PI_2),
            (self.has_sign(x), PI),
        ] {
            let whole = self.number(whole);
            let rest = self.of_two(Sub, whole, angle);
            angle = self.p.select(is_mirrored, rest, angle);
        }
        self.signed_as(angle, y)
    }

    fn root(&mut self, z: Pair) -> Pair {
        let ([x, y], [larger, ratio]) = (z.both(self.p), self.larger_and_ratio(z));
        let sizes = [x, y].map(|it| self.of_one(Abs, it));
        // The major part is the root of `(|z| + |x|) / 2`, which is taken in units of the larger size.
        let square = self.of_two(Mul, ratio, ratio);
        let square = self.with(Add, square, 1.0);
        let (is_steep, one) = (self.p.apply(Less, &sizes), self.number(1.0));
        let both = [
            self.of_one(Sqrt, square),
            self.p.select(is_steep, ratio, one),
        ];
        let sum = self.p.apply(Add, &both);
        let roots = [self.with(Mul, sum, 0.5), larger].map(|it| self.of_one(Sqrt, it));
        let major = self.p.apply(Mul, &roots);
        let twice = self.with(Mul, major, 2.0);
        let (minor, is_zero) = (self.of_two(Div, sizes[1], twice), self.with(Equal, y, 0.0));
        let minor = self.p.select(is_zero, sizes[1], minor);
        let is_left = self.with(Less, x, 0.0);
        let im = self.p.select(is_left, major, minor);
        Pair::new(self.p.select(is_left, minor, major), self.signed_as(im, y))
    }

    /// Whether `exp` of `size` may overflow where its product with a sine does not, and `x` halved if so.
    fn halved_if_large(&mut self, x: Id, size: Id) -> [Id; 2] {
        let most = if self.compute == Compute::F32 {
            88.0
        } else {
            709.0
        };
        let (is_large, half) = (self.with(Greater, size, most), self.with(Mul, x, 0.5));
        [is_large, self.p.select(is_large, half, x)]
    }

    fn exponential(&mut self, z: Pair) -> Pair {
        let Some(y) = z.im else {
            return Pair::real(self.of_one(Exp, z.re));
        };
        let [is_large, x] = self.halved_if_large(z.re, z.re);
        let (size, one) = (self.of_one(Exp, x), self.number(1.0));
        let rest = self.p.select(is_large, size, one);
        let [re, im] = [Cos, Sin].map(|it| {
            let share = self.of_one(it, y);
            let part = self.of_two(Mul, size, share);
            self.of_two(Mul, part, rest)
        });
        let is_real = self.with(Equal, y, 0.0);
        Pair::new(re, self.p.select(is_real, y, im))
    }

    fn logarithm(&mut self, z: Pair) -> Pair {
        let [larger, ratio] = self.larger_and_ratio(z);
        let square = self.of_two(Mul, ratio, ratio);
        let of_rest = self.of_one(Ln1p, square);
        let both = [self.of_one(Ln, larger), self.with(Mul, of_rest, 0.5)];
        Pair::new(self.p.apply(Add, &both), self.angle(z))
    }

    fn power(&mut self, z: Pair, w: Pair) -> Pair {
        let exponent = self.logarithm(z).times(self.p, w);
        let [re, im] = self.exponential(exponent).both(self.p);
        let (zero, one) = (self.number(0.0), self.number(1.0));
        let is_zero = |p: &mut Program, it: Pair| apply(p, Equal, [it, Pair::real(zero)]).re;
        let (is_unit, of_zero) = (is_zero(self.p, w), is_zero(self.p, z));
        let is_positive = self.with(Greater, w.re, 0.0);
        let vanishes = self.of_two(And, of_zero, is_positive);
        let [re, im] = [re, im].map(|it| self.p.select(vanishes, zero, it));
        Pair::new(
            self.p.select(is_unit, one, re),
            self.p.select(is_unit, zero, im),
        )
    }

    /// `cosh(x)` and `sinh(x)`.
    fn hyperbolic(&mut self, x: Id) -> [Id; 2] {
        let (size, one) = (self.of_one(Abs, x), self.number(1.0));
        let less_one = self.of_one(ExpM1, size);
        let grown = self.of_two(Add, less_one, one);
        let shrunk = self.of_two(Div, one, grown);
        let [cosh, mean] = [grown, one].map(|it| {
            let sum = self.of_two(Add, it, shrunk);
            self.with(Mul, sum, 0.5)
        });
        let sinh = self.of_two(Mul, less_one, mean);
        [cosh, self.signed_as(sinh, x)]
    }

    /// The sine or the cosine.
    fn wave(&mut self, function: Function, z: Pair) -> Pair {
        let own = self.of_one(function, z.re);
        let Some(y) = z.im else {
            return Pair::real(own);
        };
        let other = self.of_one(if function == Sin { Cos } else { Sin }, z.re);
        let size = self.of_one(Abs, y);
        let [is_large, y] = self.halved_if_large(y, size);
        let [cosh, sinh] = self.hyperbolic(y);
        let (grown, one) = (self.with(Mul, cosh, 2.0), self.number(1.0));
        let rest = Pair::real(self.p.select(is_large, grown, one));
        let value = Pair::new(self.of_two(Mul, own, cosh), self.of_two(Mul, other, sinh));
        value
            .times(self.p, rest)
            .conjugated_if(self.p, function == Cos)
    }

    /// `(sinh(x) cosh(x) + i sin(y) cos(y)) / (sinh(x)^2 + cos(y)^2)`, in which nothing cancels.
    fn hyperbolic_tangent(&mut self, z: Pair) -> Pair {
        let [x, y] = z.both(self.p);
        let x = self.with(Minimum, x, FLAT_TANH);
        let x = self.with(Maximum, x, -FLAT_TANH);
        let ([cosh, sinh], [sin, cos]) =
            (self.hyperbolic(x), [Sin, Cos].map(|it| self.of_one(it, y)));
        let squares = [sinh, cos].map(|it| self.of_two(Mul, it, it));
        let divisor = Pair::real(self.p.apply(Add, &squares));
        Pair::new(self.of_two(Mul, sinh, cosh), self.of_two(Mul, sin, cos)).over(self.p, divisor)
    }
}
