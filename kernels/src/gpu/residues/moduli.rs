//! The moduli of products in residues, and the tables that the kernels have of them.

use std::fmt::Write;
use std::ops::RangeInclusive;

/// The largest numbers up to 256 that are pairwise coprime.
const REAL: [i64; 18] = [
    256, 255, 253, 251, 247, 241, 239, 233, 229, 227, 223, 217, 211, 199, 197, 193, 191, 181,
];
/// The same among those that have a root of -1, so that a complex product is two real ones.
const COMPLEX: [i64; 20] = [
    241, 233, 229, 221, 205, 197, 193, 181, 173, 157, 149, 137, 113, 109, 101, 97, 89, 73, 61, 53,
];
/// The bits of a limb. Forty residues times a limb each still have an exact sum in `f64`.
const LIMB_BITS: u32 = 38;
const LIMBS: usize = 4;
/// A float whose last place is 1, with room on both sides.
const WHOLE_FLOAT: i64 = 3 << 22;
/// The share of the moduli's product that a sum may reach. The rest of one half covers the rounding of norms and quotients.
const FILL: f64 = 0.49;

fn moduli(is_complex: bool) -> &'static [i64] {
    if is_complex { &COMPLEX } else { &REAL }
}

/// The numbers of moduli that a product may have. Fewer are never as accurate as `f64`.
pub fn counts(is_complex: bool) -> RangeInclusive<usize> {
    15 + usize::from(is_complex)..=moduli(is_complex).len()
}

/// The least `x` for which `holds(x)`, below `modulus`.
fn solve(modulus: i64, holds: impl Fn(i64) -> bool) -> i64 {
    (0..modulus)
        .find(|&x| holds(x))
        .expect("the moduli are chosen so")
}

/// What each part of an input is multiplied by in the first plane.
fn factors(modulus: i64, is_complex: bool) -> Vec<i64> {
    let root = is_complex.then(|| solve(modulus, |x| (x * x + 1) % modulus == 0));
    [1].into_iter().chain(root).collect()
}

/// The bits of a float near [`WHOLE_FLOAT`] whose value is congruent to `wanted`.
fn start(wanted: i64, modulus: i64) -> u32 {
    ((WHOLE_FLOAT + (wanted - WHOLE_FLOAT).rem_euclid(modulus)) as f32).to_bits()
}

fn limbs(factors: impl IntoIterator<Item = i64>) -> [i64; LIMBS] {
    let mut limbs = [1, 0, 0, 0];
    for factor in factors {
        let mut carry = 0;
        for limb in &mut limbs {
            carry += *limb * factor;
            (*limb, carry) = (carry % (1 << LIMB_BITS), carry >> LIMB_BITS);
        }
    }
    limbs
}

/// For each part of a result, the multiple of all moduli but `own` that turns a residue of `own` into that part's.
///
/// The two complex planes hold `x + s y` and `x - s y`, so their sum is `2 x` and their difference `2 s y`.
fn weights(all: &[i64], own: i64, is_complex: bool) -> Vec<[i64; LIMBS]> {
    let others = || all.iter().copied().filter(|&it| it != own);
    let product = others().fold(1 + i64::from(is_complex), |product, it| product * it % own);
    let weight = |factor| limbs(others().chain([solve(own, |x| x * factor * product % own == 1)]));
    factors(own, is_complex).into_iter().map(weight).collect()
}

fn braced(items: impl IntoIterator<Item = String>) -> String {
    format!("{{{}}}", Vec::from_iter(items).join(", "))
}

/// `MODULI` and `BASES`, in the types of residues.cuh.
pub(super) fn tables(is_complex: bool) -> String {
    let all = moduli(is_complex);
    let mut text = String::from("__constant__ Modulus MODULI[] = {\n");
    for &modulus in all {
        let of_byte = |factor, nth| {
            let weight = (0..nth).fold(factor, |weight, _| weight * 256 % modulus);
            (weight + modulus / 2) % modulus - modulus / 2
        };
        let word = |factor, first| {
            u32::from_le_bytes([0, 1, 2, 3].map(|nth| of_byte(factor, first + nth) as u8))
        };
        let factors = factors(modulus, is_complex);
        let bytes = braced(
            factors
                .iter()
                .map(|&it| format!("{{{}u, {}u}}", word(it, 0), word(it, 4))),
        );
        let top = braced(factors.iter().map(|&it| of_byte(it, 8).to_string()));
        let [of_input, of_sum] = [0, -(1 << 31) - 128].map(|it| start(it, modulus));
        let inverse = 1.0 / modulus as f32;
        let _ = writeln!(
            text,
            "    {{{bytes}, {top}, {of_input}, {of_sum}, {inverse:e}f, {modulus}}},"
        );
    }
    text += "};\n__constant__ Basis BASES[] = {\n";
    for count in counts(is_complex) {
        let own = &all[..count];
        let product: f64 = own.iter().map(|&it| it as f64).product();
        let times = |limbs: [i64; LIMBS], factor: &str| {
            braced(limbs.map(|it| format!("{it}.0 * {factor}")))
        };
        let of_modulus = |&modulus: &i64| {
            braced(
                weights(own, modulus, is_complex)
                    .into_iter()
                    .map(|it| times(it, "0x1p960")),
            )
        };
        let _ = writeln!(
            text,
            "    {{{:e}, {}, {:e} / UNIT,\n     {}}},",
            (FILL * product).sqrt(),
            times(limbs(own.iter().copied()), "UNIT"),
            1.0 / product,
            braced(own.iter().map(of_modulus))
        );
    }
    text + "};\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_weight_is_one_for_its_own_modulus_and_zero_for_the_others() {
        for is_complex in [false, true] {
            for all in counts(is_complex).map(|count| &moduli(is_complex)[..count]) {
                for (&own, &modulus) in all
                    .iter()
                    .flat_map(|own| all.iter().map(move |it| (own, it)))
                {
                    for (limbs, factor) in weights(all, own, is_complex)
                        .iter()
                        .zip(factors(own, is_complex))
                    {
                        let weight = limbs
                            .iter()
                            .rfold(0, |high, limb| ((high << LIMB_BITS) + limb) % modulus);
                        let planes = 1 + i64::from(is_complex);
                        assert_eq!(
                            weight * planes * factor % modulus,
                            i64::from(own == modulus)
                        );
                    }
                }
            }
        }
    }

    /// The kernels' `reduced`, for every sum of weighted bytes.
    #[test]
    fn the_rounded_quotient_leaves_a_signed_byte() {
        const REACH: i64 = 2 * 9 * 256 * 128;
        for &modulus in REAL[1..].iter().chain(&COMPLEX) {
            let inverse = f64::from(1.0 / modulus as f32);
            for value in WHOLE_FLOAT - REACH..WHOLE_FLOAT + REACH {
                // The product is exact in `f64`.
                let quotient = (value as f64 * inverse + 0.5) as i64;
                assert!(
                    (-128..128).contains(&(value - quotient * modulus)),
                    "{value} by {modulus}"
                );
            }
        }
    }
}
