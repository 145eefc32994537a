//! Writes a counter-based random generator into a program.
//!
//! The bits are those of Threefry-2x32 with 20 rounds (Salmon et al., "Parallel random numbers: as easy
//! as 1, 2, 3", SC11), which needs only 32-bit additions, rotations and exclusive ors.

use std::f64::consts::TAU;

use crosskern_core::{Compute, DType, Format};
use crosskern_kernels::program::Function::{Add, Cos, Ln, Mul, Rotate, ShiftRight, Sqrt, Sub, Xor};
use crosskern_kernels::program::{Id, Program};

use super::conversion::{converted, with_constant};
use super::node::Distribution;

const ROTATIONS: [[i64; 4]; 2] = [[13, 15, 26, 6], [17, 29, 16, 24]];
const KEY_PARITY: i64 = 0x1BD1_1BDA;

fn threefry(program: &mut Program, counter: [Id; 2], key: [Id; 2]) -> [Id; 2] {
    let both = program.apply(Xor, &key);
    let keys = [
        key[0],
        key[1],
        with_constant(program, Xor, both, KEY_PARITY),
    ];
    let [mut x, mut y] = [0, 1].map(|nth| program.apply(Add, &[counter[nth], keys[nth]]));
    for turn in 1..=5 {
        for places in ROTATIONS[(turn - 1) % 2] {
            x = program.apply(Add, &[x, y]);
            let turned = with_constant(program, Rotate, y, places);
            y = program.apply(Xor, &[turned, x]);
        }
        let numbered = with_constant(program, Add, keys[(turn + 1) % 3], turn as i64);
        (x, y) = (
            program.apply(Add, &[x, keys[turn % 3]]),
            program.apply(Add, &[y, numbered]),
        );
    }
    [x, y]
}

fn scaled(program: &mut Program, value: Id, factor: f64) -> Id {
    let factor = program.constant(program.nodes[value].compute, factor);
    program.apply(Mul, &[value, factor])
}

/// The top `digits` bits of `words` as a fraction below 1. Over 31 take the second word too.
fn fraction(program: &mut Program, words: &[Id], digits: i32, compute: Compute) -> Id {
    let mut part = |word: Id, bits: i32, end: i32| {
        let top = with_constant(program, ShiftRight, word, (32 - bits).into());
        let whole = converted(program, top, compute);
        scaled(program, whole, 2_f64.powi(-end))
    };
    let first = digits.min(31);
    let high = part(words[0], first, first);
    match (digits > first).then(|| part(words[1], digits - first, digits)) {
        Some(low) => program.apply(Add, &[high, low]),
        None => high,
    }
}

/// The number at a counter, under a key. A uniform one has the digits of `dtype`, so that its store
/// rounds nothing up to 1. A normal one is by Box and Muller.
pub(super) fn number(
    program: &mut Program,
    distribution: Distribution,
    dtype: DType,
    args: [Id; 4],
) -> Id {
    let (compute, key) = (dtype.compute(), [args[2], args[3]]);
    let words = threefry(program, [args[0], args[1]], key);
    if distribution == Distribution::Uniform {
        let digits = match dtype.format() {
            Format::Half => 11,
            Format::Brain => 8,
            _ if compute == Compute::F64 => 53,
            _ => 24,
        };
        return fraction(program, &words, digits, compute);
    }
    let (chance, turns) = if compute == Compute::F64 {
        // No block has the top bit of the counter's second word.
        let apart = with_constant(program, Xor, args[1], i32::MIN.into());
        let more = threefry(program, [args[0], apart], key);
        let (one, below) = (
            program.constant(compute, 1),
            fraction(program, &words, 53, compute),
        );
        (
            program.apply(Sub, &[one, below]),
            fraction(program, &more, 53, compute),
        )
    } else {
        let (half_step, below) = (
            program.constant(compute, 2_f64.powi(-32)),
            fraction(program, &words, 31, compute),
        );
        (
            program.apply(Add, &[below, half_step]),
            fraction(program, &words[1..], 24, compute),
        )
    };
    let logarithm = program.apply(Ln, &[chance]);
    let (square, angle) = (
        scaled(program, logarithm, -2.0),
        scaled(program, turns, TAU),
    );
    let (radius, cosine) = (program.apply(Sqrt, &[square]), program.apply(Cos, &[angle]));
    program.apply(Mul, &[radius, cosine])
}
