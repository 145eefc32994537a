//! The table of functions: what each is in CUDA C and OpenCL C, in WGSL, and in Rust.

use std::mem::MaybeUninit;

use crosskern_core::{Compute, bf16, f16};

use super::elementary::{Elementary, Processor};

/// A compute type whose functions run over slices.
pub(crate) trait Apply: Copy {
    /// Writes `function` of the elements of `args` to `len` elements of its result type at `out`.
    ///
    /// # Safety
    ///
    /// `out` must be valid and aligned for those, and lie apart from `args`.
    unsafe fn apply<P: Processor>(function: Function, args: [&[Self]; 4], out: *mut u8, len: usize);
}

/// The elements of the shortest turn of a function's loop, and of the longest.
const TURN: usize = 16;
const LONGEST_TURN: usize = 64;

/// The elements of a turn of the loop of `function`. One of a few instructions would spend most of its time
/// on turning, and a polynomial on waiting for its own terms.
#[inline(always)]
fn turn_of<T, P: Processor>(function: Function) -> usize {
    use Function::{Add, Erf, Exp, Ln, Mul, Sigmoid, Sub, Tanh};
    match function {
        Add | Sub | Mul => LONGEST_TURN,
        Exp | Ln | Tanh | Sigmoid | Erf if size_of::<T>() == 4 => P::VECTOR_BYTES,
        _ => TURN,
    }
}

/// One loop, which the compiler turns into vector code where `function` has no call. Its last turn
/// overlaps the one before, so that no element is left for a slower one.
#[inline(always)]
fn each<T: Copy, R: Copy, const N: usize>(
    args: [&[T]; 4],
    out: &mut [R],
    long_turn: usize,
    function: impl Fn([T; N]) -> R,
) {
    let args: [&[T]; N] = std::array::from_fn(|nth| &args[nth][..out.len()]);
    // SAFETY: each of `args` was just cut to the length of `out`, within which all of these lie.
    let inputs = |at: usize| std::array::from_fn(|nth| unsafe { *args[nth].get_unchecked(at) });
    let (len, mut start) = (out.len(), 0);
    if len < TURN {
        for (at, out) in out.iter_mut().enumerate() {
            *out = function(inputs(at));
        }
        return;
    }
    macro_rules! turn {
        ($first:expr, $count:expr) => {
            let (first, mut values) =
                ($first, [const { MaybeUninit::<R>::uninit() }; LONGEST_TURN]);
            for (at, slot) in values[..$count].iter_mut().enumerate() {
                slot.write(function(inputs(first + at)));
            }
            // SAFETY: so many values have been written, and so many are left from `first` on.
            unsafe {
                (out.as_mut_ptr().add(first))
                    .copy_from_nonoverlapping(values.as_ptr().cast(), $count)
            };
            start += $count;
        };
    }
    while long_turn > TURN && len - start >= long_turn {
        turn!(start, long_turn);
    }
    while start < len {
        turn!(start.min(len - TURN), TURN);
    }
}

macro_rules! implement_apply {
    ([$($type:ty),*] $body:tt) => { $(impl Apply for $type $body)* };
}

/// Declares [`Function`]. A row has the name, the parameters, the rough number of instructions, and
/// whether the result is a condition. For floats and for integers it then has the C, the WGSL and the
/// Rust. In the texts, `$T` is the type and `$U` its unsigned twin.
macro_rules! functions {
    ($($(#[$doc:meta])* $variant:ident = $name:literal $parameters:tt, $cost:literal, $is_condition:literal
       $(, float($float_c:literal, $float_wgsl:literal, $float:expr))?
       $(, integer($integer_c:literal, $integer_wgsl:literal, $integer:expr))?;)*) => {
        /// A function of values of one compute type.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Function {
            $($(#[$doc])* $variant,)*
        }

        impl Function {
            /// Every function.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name in the API, in kernels and in messages.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// The names by which its texts know its inputs.
            pub(crate) fn parameters(self) -> &'static [&'static str] {
                match self {
                    $(Self::$variant => &names!($parameters),)*
                }
            }

            /// About how many instructions it takes in `f32`.
            pub fn cost(self) -> u32 {
                match self {
                    $(Self::$variant => $cost,)*
                }
            }

            /// Whether its result is an `i32` that is 0 or 1.
            pub fn is_condition(self) -> bool {
                match self {
                    $(Self::$variant => $is_condition,)*
                }
            }

            /// Its C and its WGSL for `compute`, each an expression or a body that returns.
            pub(crate) fn texts(self, compute: Compute) -> Option<[&'static str; 2]> {
                match (self, compute.is_float()) {
                    $($((Self::$variant, true) => Some([$float_c, $float_wgsl]),)?)*
                    $($((Self::$variant, false) => Some([$integer_c, $integer_wgsl]),)?)*
                    _ => None,
                }
            }
        }

        implement_apply!([f32, f64] {
            #[inline(always)]
            #[allow(clippy::unnecessary_cast, reason = "the rows serve two types")]
            unsafe fn apply<P: Processor>(function: Function, args: [&[Self]; 4], out: *mut u8, len: usize) {
                match function {
                    $($(Function::$variant => looped!(args, out, len, $parameters, $float, Function::$variant),)?)*
                    other => unreachable!("{other:?} is checked to take no float"),
                }
            }
        });

        implement_apply!([i32, i64] {
            #[inline(always)]
            unsafe fn apply<P: Processor>(function: Function, args: [&[Self]; 4], out: *mut u8, len: usize) {
                match function {
                    $($(Function::$variant => looped!(args, out, len, $parameters, $integer, Function::$variant),)?)*
                    other => unreachable!("{other:?} is checked to take no integer"),
                }
            }
        });
    };
}

macro_rules! names {
    ([$($name:ident),*]) => { [$(stringify!($name)),*] };
}

macro_rules! looped {
    ($args:ident, $out:ident, $len:ident, $parameters:pat, $value:expr, $function:expr) => {
        each(
            $args,
            // SAFETY: the caller of `apply` gives room for `len` results, apart from the inputs.
            unsafe { std::slice::from_raw_parts_mut($out.cast(), $len) },
            turn_of::<Self, P>($function),
            #[inline(always)]
            |$parameters| $value,
        )
    };
}

// Integers wrap around. C leaves that open for signed ones, so it computes with their unsigned twins.
functions! {
    /// `x + y`
    Add = "add" [x, y], 1, false,
        float("x + y", "x + y", x + y),
        integer("$T($U(x) + $U(y))", "x + y", x.wrapping_add(y));
    /// `x - y`
    Sub = "sub" [x, y], 1, false,
        float("x - y", "x - y", x - y),
        integer("$T($U(x) - $U(y))", "x - y", x.wrapping_sub(y));
    /// `x * y`
    Mul = "mul" [x, y], 1, false,
        float("x * y", "x * y", x * y),
        integer("$T($U(x) * $U(y))", "x * y", x.wrapping_mul(y));
    /// `x / y`. Integers round towards zero, and give 0 where `y` is 0.
    Div = "div" [x, y], 8, false,
        float("x / y", "quotient_$T(x, y)", x / y),
        integer(
            "y == 0 ? 0 : y == -1 ? $T(0 - $U(x)) : x / (y == 0 || y == -1 ? 1 : y)",
            "select(select(x / select(y, $T(1), y == 0 || y == -1), -x, y == -1), $T(0), y == 0)",
            if y == 0 { 0 } else { x.wrapping_div(y) }
        );
    /// What that division leaves, with the sign of `x`; 0 where `y` is 0.
    Rem = "rem" [x, y], 20, false,
        integer(
            "x % (y == 0 || y == -1 ? 1 : y)",
            "let by = select(y, $T(1), y == 0 || y == -1); return x - x / by * by;",
            x.checked_rem(y).unwrap_or(0)
        );
    /// `-x`
    Neg = "neg" [x], 1, false,
        float("-x", "-x", -x),
        integer("$T(0 - $U(x))", "-x", x.wrapping_neg());
    /// `x` without its sign.
    Abs = "abs" [x], 1, false,
        float("fabs(x)", "abs(x)", x.abs()),
        integer("x < 0 ? $T(0 - $U(x)) : x", "abs(x)", x.wrapping_abs());
    /// The larger of `x` and `y`; NaN if either is.
    Maximum = "maximum" [x, y], 2, false,
        float("LARGER_$T(x, y)", "select(y, x, x > y || is_not_a_number(f32(x)))", x.larger(y)),
        integer("x > y ? x : y", "max(x, y)", x.max(y));
    /// The smaller of `x` and `y`; NaN if either is.
    Minimum = "minimum" [x, y], 2, false,
        float("SMALLER_$T(x, y)", "select(y, x, x < y || is_not_a_number(f32(x)))", x.smaller(y)),
        integer("x < y ? x : y", "min(x, y)", x.min(y));
    /// `alpha * x + beta * old`. A factor of 0 for `old`, or of 1 for `x` alone, is left out, so that a
    /// copy asks for no arithmetic, which could flush a subnormal number or change a NaN.
    Blend = "blend" [x, old, alpha, beta], 2, false,
        float(
            "beta != 0 ? alpha * x + beta * old : alpha != 1 ? alpha * x : x",
            "select(select(x, alpha * x, alpha != 1), alpha * x + beta * old, beta != 0)",
            match (beta != 0.0, alpha != 1.0) {
                (true, _) => alpha * x + beta * old,
                (_, true) => alpha * x,
                _ => x,
            }
        ),
        integer(
            "$T($U(alpha) * $U(x) + $U(beta) * $U(old))",
            "alpha * x + beta * old",
            alpha.wrapping_mul(x).wrapping_add(beta.wrapping_mul(old))
        );

    /// `x < y`
    Less = "lt" [x, y], 1, true,
        float("x < y", "i32(x < y)", i32::from(x < y)),
        integer("x < y", "i32(x < y)", i32::from(x < y));
    /// `x <= y`
    LessOrEqual = "le" [x, y], 1, true,
        float("x <= y", "i32(x <= y)", i32::from(x <= y)),
        integer("x <= y", "i32(x <= y)", i32::from(x <= y));
    /// `x > y`
    Greater = "gt" [x, y], 1, true,
        float("x > y", "i32(x > y)", i32::from(x > y)),
        integer("x > y", "i32(x > y)", i32::from(x > y));
    /// `x >= y`
    GreaterOrEqual = "ge" [x, y], 1, true,
        float("x >= y", "i32(x >= y)", i32::from(x >= y)),
        integer("x >= y", "i32(x >= y)", i32::from(x >= y));
    /// `x == y`
    Equal = "eq" [x, y], 1, true,
        float("x == y", "i32(x == y)", i32::from(x == y)),
        integer("x == y", "i32(x == y)", i32::from(x == y));
    /// `x != y`
    NotEqual = "ne" [x, y], 1, true,
        float("x != y", "1 - i32(x == y)", i32::from(x != y)),
        integer("x != y", "i32(x != y)", i32::from(x != y));
    /// Whether `x` is NaN.
    IsNan = "is_nan" [x], 1, true,
        float("x != x", "i32(is_not_a_number(f32(x)))", i32::from(x.is_nan()));
    /// `x > y`, where NaN is larger than any number.
    Outranks = "outranks" [x, y], 3, true,
        float(
            "x > y || (x != x && y == y)",
            "i32(x > y || (is_not_a_number(f32(x)) && !is_not_a_number(f32(y))))",
            i32::from((x > y) | (x.is_nan() & !y.is_nan()))
        ),
        integer("x > y", "i32(x > y)", i32::from(x > y));

    /// The bits that both have.
    And = "and" [x, y], 1, false, integer("x & y", "x & y", x & y);
    /// The bits that either has.
    Or = "or" [x, y], 1, false, integer("x | y", "x | y", x | y);
    /// The bits that only one has.
    Xor = "xor" [x, y], 1, false, integer("x ^ y", "x ^ y", x ^ y);
    /// The bits of `x`, moved down by fewer places than it has, with zeros coming in.
    ShiftRight = "shift_right" [x, y], 1, false,
        integer(
            "$T($U(x) >> y)",
            "$T($U(x) >> u32(y))",
            x.cast_unsigned().wrapping_shr(y as u32).cast_signed()
        );
    /// The bits of an `i32`, turned up by 1 to 31 places.
    Rotate = "rotate" [x, y], 1, false,
        integer(
            "$T($U(x) << y | $U(x) >> (32 - y))",
            "$T(($U(x) << u32(y)) | ($U(x) >> u32(32 - y)))",
            x.rotate_left(y as u32)
        );

    /// The nearest `f16`.
    ToHalf = "to_f16" [x], 2, false,
        float(
            "widen_f16(narrow_f16(x))",
            "$T(widen_f16(narrow_f16(f32(x))))",
            f16::from_f32(x as f32).to_f32() as Self
        );
    /// The nearest `bf16`.
    ToBrain = "to_bf16" [x], 2, false,
        float(
            "widen_bf16(narrow_bf16(x))",
            "$T(widen_bf16(narrow_bf16(f32(x))))",
            bf16::from_f32(x as f32).to_f32() as Self
        );
    /// Of the `f32` `x` and its neighbour on the side of `y`, the one whose last bit is set; `x` if `y` is 0.
    ToOdd = "to_odd" [x, y], 4, false,
        float(
            "const u32 bits = AS_BITS((f32)x), inward = (bits >> 31) ^ (y < 0); \
             return y == 0 ? x : AS_FLOAT((bits - inward) | 1);",
            "let bits = bitcast<u32>(f32(x)); let inward = (bits >> 31u) ^ u32(y < 0); \
             return select($T(bitcast<f32>((bits - inward) | 1u)), x, y == 0);",
            {
                let bits = (x as f32).to_bits();
                let inward = (bits >> 31) ^ u32::from(y < 0.0);
                if y == 0.0 { x } else { f32::from_bits(bits.wrapping_sub(inward) | 1) as Self }
            }
        );
    /// The largest whole number up to `x`.
    Floor = "floor" [x], 1, false, float("floor(x)", "floor(x)", x.floor());
    /// The smallest whole number from `x` on.
    Ceil = "ceil" [x], 1, false, float("ceil(x)", "ceil(x)", x.ceil());
    /// The nearest whole number; of two, the even one.
    Round = "round" [x], 1, false, float("rint(x)", "nearest_whole_$T(x)", x.round_ties_even());
    /// The whole part of `x`.
    Trunc = "trunc" [x], 1, false, float("trunc(x)", "select(floor(x), ceil(x), x < 0)", x.trunc());

    /// The square root.
    Sqrt = "sqrt" [x], 8, false, float("sqrt(x)", "root_$T(x)", x.sqrt());
    /// The reciprocal of the square root.
    Rsqrt = "rsqrt" [x], 4, false,
        float("rsqrt(x)", "quotient_$T($T(1), root_$T(x))", 1.0 / x.sqrt());
    /// e to the power of `x`.
    Exp = "exp" [x], 10, false, float("exp(x)", "exponential_$T(x)", x.exponential::<P>());
    /// That less 1.
    ExpM1 = "exp_m1" [x], 25, false, float("expm1(x)", "exponential_less_one_$T(x)", x.exp_m1());
    /// The natural logarithm.
    Ln = "ln" [x], 25, false, float("log(x)", "logarithm_$T(x, $T(LN_2), $T(1))", x.logarithm::<P>());
    /// That of `1 + x`.
    Ln1p = "ln_1p" [x], 30, false, float("log1p(x)", "logarithm_of_one_plus_$T(x)", x.ln_1p());
    /// The logarithm to the base 2.
    Log2 = "log2" [x], 25, false,
        float("log2(x)", "logarithm_$T(x, $T(1), $T(1.0 / LN_2))", x.log2());
    /// The logarithm to the base 10.
    Log10 = "log10" [x], 25, false,
        float("log10(x)", "logarithm_$T(x, $T(LN_2 / LN_10), $T(1.0 / LN_10))", x.log10());
    /// `x` to the power of `y`.
    Pow = "pow" [x, y], 80, false, float("pow(x, y)", "power_$T(x, y)", x.powf(y));
    /// The sine.
    Sin = "sin" [x], 80, false, float("sin(x)", "sine_$T(angle_$T(x), 0u)", x.sin());
    /// The cosine.
    Cos = "cos" [x], 80, false, float("cos(x)", "sine_$T(angle_$T(x), 1u)", x.cos());
    /// The tangent.
    Tan = "tan" [x], 90, false,
        float(
            "tan(x)",
            "let angle = angle_$T(x); return quotient_$T(sine_$T(angle, 0u), sine_$T(angle, 1u));",
            x.tan()
        );
    /// The hyperbolic tangent.
    Tanh = "tanh" [x], 16, false, float("TANH_$T(x)", "hyperbolic_tangent_$T(x)", x.hyperbolic_tangent::<P>());
    /// `1 / (1 + exp(-x))`
    Sigmoid = "sigmoid" [x], 14, false,
        float(
            "const $T e = exp(-fabs(x)), r = RECIPROCAL_$T(1 + e); return x < 0 ? e * r : r;",
            "let e = exponential_$T(-abs(x)); return quotient_$T(select($T(1), e, x < 0), 1 + e);",
            x.sigmoid::<P>()
        );
    /// The error function.
    Erf = "erf" [x], 25, false, float("erf(x)", "error_function_$T(x)", x.error_function::<P>());
}

impl Function {
    /// The number of its inputs.
    pub fn inputs(self) -> usize {
        self.parameters().len()
    }

    /// Whether it is defined for inputs of `compute`.
    pub fn takes(self, compute: Compute) -> bool {
        self.texts(compute).is_some()
    }

    /// The type of its result, for inputs of `compute`.
    pub fn result(self, compute: Compute) -> Compute {
        match self.is_condition() {
            true => Compute::I32,
            false => compute,
        }
    }
}
