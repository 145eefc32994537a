// Elementary functions to a few units in the last place. A shader gets one copy for each float type
// that it uses, with $T as the type and $F64 as 0 or 1.
//
// WGSL has no transcendental function for f64. For f32 it bounds only the absolute error of log near 1
// and of sin, cos and tanh, and lets that of exp grow with the argument. So these are series, or
// least-squares fits at Chebyshev's nodes. Vulkan also lets an f64 quotient or root be only as precise
// as an f32 one, so those are refined.
//
// A compiler may regroup sums and products. Where the grouping matters, a clamp or a select holds it.
// There is no loop, since lavapipe counts the iterations of all loops against one limit.

#if $F64
// Whether a residual is more than rounding explains, yet small enough to come from no overflow.
fn is_imprecise(residual: f64, whole: f64) -> bool {
    return abs(residual) > abs(whole) * 0x1p-51 && abs(residual) < abs(whole) * 0x1p-10;
}
#end

// Without AVX-512, lavapipe gets `round` and `trunc` of an f64 wrong.
fn nearest_whole_$T(x: $T) -> $T {
    #if $F64
    let below = floor(x);
    let middle = below + 0.5;
    let is_odd = floor(0.5 * below) != 0.5 * below;
    return select(below, ceil(x), x > middle || (x == middle && is_odd));
    #else
    return round(x);
    #end
}

fn quotient_$T(x: $T, y: $T) -> $T {
    var q = x / y;
    #if $F64
    #for step below 2
    let residual$step = fma(-q, y, x);
    q = select(q, q + residual$step / y, is_imprecise(residual$step, x));
    #end
    #end
    return q;
}

fn root_$T(x: $T) -> $T {
    var r = sqrt(x);
    #if $F64
    #for step below 2
    let residual$step = fma(-r, r, x);
    r = select(r, r + 0.5 * residual$step / r, is_imprecise(residual$step, x));
    #end
    #end
    return r;
}

// The number fraction * 2^exponent.
struct Parts_$T {
    fraction: $T,
    exponent: i32,
}

// x as a multiple of ln 2, the exponent, and a rest of at most half of that, the fraction. The first
// part of ln 2 is short enough that its product with any exponent is exact.
fn in_octaves_$T(x: $T) -> Parts_$T {
    let whole = round(f32(x) * 1.442695);
    #if $F64
    let rest = clamp(x - f64(whole) * 0x1.62e42fee0p-1, -1.0, 1.0) - f64(whole) * 1.9082149292705877e-10;
    #else
    let rest = clamp(x - whole * 0x1.62ep-1, -1.0, 1.0) - whole * 3.1946184945309415e-5;
    #end
    return Parts_$T(rest, i32(whole));
}

// exp(x) - 1, for such a rest.
fn small_exponential_$T(x: $T) -> $T {
    var series = $T(1);
    #for n in 13 12 11 10 9 8 7 6 5 4 3 2
    if $n <= 8 + 5 * $F64 {
        series = 1.0 + (1.0 / $n) * x * series;
    }
    #end
    return x * series;
}

fn exponential_$T(x: $T) -> $T {
    #if $F64
    // Beyond 750, the result is 0 or infinite. Either half of the exponent is within the type's range.
    let parts = in_octaves_f64(clamp(x, -750.0, 750.0));
    let half = parts.exponent >> 1;
    let value = ldexp(1.0 + small_exponential_f64(parts.fraction), half) * ldexp(f64(1), parts.exponent - half);
    // Where the driver has NaN, this keeps one that the clamp has lost.
    return select(x, value, abs(x) >= 0.0);
    #else
    // The exponent, from -127 to 128. It errs towards 0, so that only results beyond the normal numbers get
    // that of 0 or of infinity. A sum with 1.5 * 2^23 holds a whole number in its low bits.
    let whole = floor(saturate(x * (1.442692 / 255) + 127.0001 / 255) * 255 - 127);
    let near = x - whole * 0x1.62ep-1;
    let rest = select(near, -1.0, near < -1.0) * (1.0 / LN_2) - whole * (3.1946184945309415e-5 / LN_2);
    // So near 0, WGSL holds exp2 to 5 units.
    return exp2(rest) * bitcast<f32>(bitcast<u32>(whole + (0x1.8p23 + 127.0)) << 23);
    #end
}

fn exponential_less_one_$T(x: $T) -> $T {
    let parts = in_octaves_$T(clamp(x, -3.0, 3.0));
    let scale = ldexp($T(1), parts.exponent);
    let rest = small_exponential_$T(parts.fraction);
    let near = select(scale * rest + (scale - 1.0), rest, parts.exponent == 0);
    return select(exponential_$T(x) - 1.0, near, abs(x) < 3.0);
}

fn hyperbolic_tangent_$T(x: $T) -> $T {
    // Beyond 20 the result rounds to 1.
    let twice = 2.0 * min(abs(x), 20.0);
    #if $F64
    let less_one = exponential_less_one_f64(twice);
    let size = quotient_f64(less_one, less_one + 2.0);
    return select(select(x, -size, x < 0.0), size, x > 0.0);
    #else
    var series = -0.0057040425;
    #for coefficient in 0.020637862 -0.053739157 0.13331431 -0.3333328
    series = series * (x * x) + ($coefficient);
    #end
    let size = 1.0 - 2.0 / (exp2(twice * (1.0 / LN_2)) + 1.0);
    return select(x + x * (x * x * series), select(size, -size, x < 0.0), abs(x) >= 0.625);
    #end
}

fn error_function_$T(x: $T) -> $T {
    // Below 1 the polynomial is erf(x) / x, and from there on the logarithm of 1 - erf(x).
    let beyond = min(abs(x), 4.0 + 2.0 * $F64) - 1.0;
    var near = $T(0);
    var far = $T(0);
    #if $F64
    #for coefficient in -7.798543850549947e-10 1.3721520406351094e-8 -1.6208829856810202e-7 1.6447471190594618e-6 -1.4924740785377576e-5 0.00012055295112667001 -0.0008548325982543225 0.005223977607269946 -0.026866170643256995 0.1128379167094513 -0.37612638903183543 1.1283791670955126
    near = near * (x * x) + ($coefficient);
    #end
    #for coefficient in 7.793886946275091e-13 -2.2912481121612006e-11 3.077272511900921e-10 -2.4933830896175248e-9 1.3397533075445923e-8 -4.7677636067332464e-8 8.841633803975713e-8 1.5700789832169057e-7 -2.076045372368809e-6 9.622826305397917e-6 -2.7167897143956312e-5 2.628189705555023e-5 0.0002373211775854987 -0.001977902279403357 0.01003382533316575 -0.04156109803831108 -0.8431072563588291 -2.6389675142347855 -1.8496055099332482
    far = far * beyond + ($coefficient);
    #end
    let size = 1.0 - exponential_f64(far);
    #else
    #for coefficient in 7.8824974e-5 -0.0008018855 0.005189312 -0.026854329 0.11283597 -0.37612626 1.1283792
    near = near * (x * x) + ($coefficient);
    #end
    #for coefficient in 0.00016790442 -0.0017650675 0.009816606 -0.041461945 -0.8431268 -2.6389663 -1.8496056
    far = far * beyond + ($coefficient);
    #end
    let size = 1.0 - exp2(far * (1.0 / LN_2));
    #end
    return select(x * near, select(size, -size, x < 0.0), abs(x) >= 1.0);
}

// The same number. A fraction beyond `reach` or its reciprocal moves towards 1 by `power`, which is
// 2^step.
fn narrowed_$T(x: Parts_$T, reach: $T, power: $T, inverse: $T, step: i32) -> Parts_$T {
    if x.fraction >= reach {
        return Parts_$T(x.fraction * inverse, x.exponent + step);
    }
    if x.fraction * reach < 1.0 {
        return Parts_$T(x.fraction * power, x.exponent - step);
    }
    return x;
}

// A positive number with a fraction between the square roots of 1/2 and of 2.
fn parts_$T(x: $T) -> Parts_$T {
    var parts = Parts_$T(x, 0);
    if x < 0x1p-100 {
        parts = Parts_$T(x * 0x1p64, -64);
    }
    #if $F64
    // naga's frexp of an f64 needs 64-bit integers, so the exponent is found bit by bit.
    #for step in 512 256 128 64 32 16 8 4 2 1
    parts = narrowed_f64(parts, 0x1p$step, 0x1p$step, 0x1p-$step, $step);
    #end
    return narrowed_f64(parts, 1.41421356, 2.0, 0.5, 1);
    #else
    let bits = bitcast<i32>(parts.fraction);
    let exponent = (bits - 0x3f3504f3) >> 23;
    return Parts_f32(bitcast<f32>(bits - (exponent << 23)), parts.exponent + exponent);
    #end
}

// ln((1 + s) / (1 - s)), for s of at most 0.172.
fn twice_atanh_$T(s: $T) -> $T {
    var series = $T(0);
    #for n in 10 9 8 7 6 5 4 3 2 1
    if $n < 5 + 6 * $F64 {
        series = s * s * (2.0 / (2 * $n + 1) + series);
    }
    #end
    return s * (2.0 + series);
}

// The logarithm to the base in which those of 2 and of e are as given.
fn logarithm_$T(x: $T, of_two: $T, of_e: $T) -> $T {
    let parts = parts_$T(x);
    let s = quotient_$T(parts.fraction - 1.0, parts.fraction + 1.0);
    let result = $T(parts.exponent) * of_two + twice_atanh_$T(s) * of_e;
    // Zero, negative numbers, infinity and NaN get what the driver makes of them.
    let is_ordinary = x > 0.0 && (x < 1.0 || 0.5 * x < x);
    return select($T(log(f32(select(x, $T(-1), x < 0.0)))), result, is_ordinary);
}

fn logarithm_of_one_plus_$T(x: $T) -> $T {
    let near = select(twice_atanh_$T(quotient_$T(x, 2.0 + x)), x, abs(x) < 0x1p-60);
    return select(logarithm_$T(max(1.0 + x, x), $T(LN_2), $T(1)), near, x > -0.29 && x < 0.41);
}

// Small whole powers are products. The error of the others grows with the logarithm of the result.
fn power_$T(x: $T, y: $T) -> $T {
    let is_whole = y == floor(y);
    var size = select(exponential_$T(y * logarithm_$T(abs(x), $T(LN_2), $T(1))), $T(1), abs(x) == 1.0);
    if x == 0.0 {
        size = select(abs(x), 1.0 / abs(x), y < 0.0);
    }
    if is_whole && abs(y) < 8.0 {
        let bits = u32(abs(y));
        let square = x * x;
        size = select($T(1), abs(x), (bits & 1) != 0) * select($T(1), square, (bits & 2) != 0)
            * select($T(1), square * square, (bits & 4) != 0);
        size = select(size, quotient_$T($T(1), size), y < 0.0);
    }
    let of_negative = select(sqrt(x), select(-size, size, 0.5 * y == floor(0.5 * y)), is_whole);
    return select(size, of_negative, x < 0.0);
}

// An angle as a number of quarter turns and a rest of at most half of one.
struct Angle_$T {
    rest: $T,
    quarters: u32,
}

// The reduction of Payne and Hanek: the digits of x times those of 2 / pi that matter, in base 2^16.
fn angle_$T(x: $T) -> Angle_$T {
    // Infinity and NaN pass through a sine as NaN.
    if !(abs(x) > 0.785 && 0.5 * abs(x) < abs(x)) {
        return Angle_$T(x, 0u);
    }
    const DIGITS = 3 + 2 * $F64;
    const COLUMNS = 5 + 4 * $F64;
    let parts = parts_$T(abs(x));
    let digits = digits_of_two_over_pi(clamp(parts.exponent >> 4, 0, 8 + 56 * $F64));
    var left = parts.fraction * $T(1 << u32(parts.exponent & 15));
    #for i below 5
    let digit$i = u32(left);
    left = fract(left) * 65536.0;
    #end
    var carry = 0u;
    var column: u32;
    var is_past_half: bool;
    var up = $T(0);
    var down = $T(0);
    #for c in 9 8 7 6 5 4 3 2 1 0
    if $c <= COLUMNS {
        column = carry;
        carry = 0u;
        #for i below 5
        if $i < DIGITS {
            const AT = $c + 4 - $i;
            let product = digit$i * ((digits[AT / 8][AT / 2 % 4] >> u32(16 - AT % 2 * 16)) & 0xffff);
            column += product & 0xffff;
            carry += product >> 16;
        }
        #end
        carry += column >> 16;
        #if $c
        up = (up + $T(column & 0xffff)) * 0x1p-16;
        down = (down + $T(~column & 0xffff)) * 0x1p-16;
        is_past_half = (column & 0x8000) != 0;
        #end
    }
    #end
    let rest = select(up, -down, is_past_half) * HALF_PI;
    let quarters = column + u32(is_past_half);
    return Angle_$T(select(rest, -rest, x < 0.0), select(quarters, 0u - quarters, x < 0.0));
}

// The sine of the angle that is `more` quarter turns larger.
fn sine_$T(angle: Angle_$T, more: u32) -> $T {
    let square = angle.rest * angle.rest;
    var odd = $T(1);
    var even = $T(1);
    #for n in 18 16 14 12 10 8 6 4 2
    if $n <= 10 + 8 * $F64 {
        odd = 1.0 - square * (1.0 / ($n * ($n + 1))) * odd;
        even = 1.0 - square * (1.0 / ($n * ($n - 1))) * even;
    }
    #end
    let quarters = angle.quarters + more;
    let size = select(angle.rest * odd, even, (quarters & 1) != 0);
    return select(select(size, -size, (quarters & 2) != 0), square - square * 0.5 * 2.0, square > 1.0);
}
