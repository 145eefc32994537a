//! Reads floating-point numbers as integers, where a device's own arithmetic may take the subnormal ones for 0.
//!
//! A number's key is an `i32` that grows with its magnitude, and is 0 only for 0.

use crosskern_core::{Compute, DType, DeviceInfo, Executor, Result};
use crosskern_kernels::program::{Function, Id, Program};

use crate::array::device_may_flush;
use crate::{Array, Expression, Planner};

pub(super) const LARGEST_KEY: i64 = i32::MAX as i64;

/// How the numbers of one real type lie in words.
pub(super) struct Bits {
    pub word: DType,
    /// For each word from the lowest, the functions with their right operands that make it its bits of the key.
    shares: &'static [&'static [(Function, i64)]],
    /// The largest magnitude that is not above any with this key.
    pub magnitude: fn(i32) -> f64,
}

const F32: Bits = Bits {
    word: DType::I32,
    shares: &[&[(Function::And, LARGEST_KEY)]],
    magnitude: |key| f32::from_bits(key as u32).into(),
};

const BF16: Bits = Bits {
    word: DType::U8,
    shares: &[
        &[(Function::Mul, 1 << 16)],
        &[(Function::And, 0x7f), (Function::Mul, 1 << 24)],
    ],
    ..F32
};

/// The key's last bit also stands for all of the low word.
const F64: Bits = Bits {
    word: DType::I32,
    shares: &[&[(Function::NotEqual, 0)], &[(Function::And, LARGEST_KEY)]],
    magnitude: |key| f64::from_bits(((key as u64 & !1) << 32).max(1)),
};

impl Bits {
    /// Those of the parts of `dtype`, if the device cannot be trusted with them as numbers. All of `f16` is normal in `f32`.
    pub fn of(info: &DeviceInfo, dtype: DType) -> Option<&'static Self> {
        match dtype.real() {
            _ if !device_may_flush(info) => None,
            DType::F32 => Some(&F32),
            DType::BF16 => Some(&BF16),
            DType::F64 => Some(&F64),
            _ => None,
        }
    }

    /// The words in one number.
    pub fn words(&self) -> usize {
        self.shares.len()
    }

    /// Adds the key of the number with these `words` to `program`.
    pub fn push_key(&self, program: &mut Program, words: &[Id]) -> Id {
        let mut key = None;
        for (&word, share) in words.iter().zip(self.shares) {
            let own = share.iter().fold(word, |left, &(function, right)| {
                let right = program.constant(Compute::I32, right);
                program.apply(function, &[left, right])
            });
            key = Some(key.map_or(own, |it| program.apply(Function::Or, &[it, own])));
        }
        key.expect("a number has a word")
    }

    /// One word of each element of a real array.
    fn word_of(&self, reals: &Array, nth: usize) -> Result<Array> {
        let layout = match self.words() {
            1 => reals.layout().clone(),
            _ => reals.layout().of_part(nth),
        };
        // SAFETY: these are bytes of an array.
        unsafe { Array::of_buffer(reals.buffer().clone(), self.word, layout) }
    }

    /// The keys of a real array.
    pub fn keys(&self, reals: &Array) -> Result<Expression> {
        let mut key = Expression::scalar(DType::I32, 0.into())?;
        for (nth, share) in self.shares.iter().enumerate() {
            let mut own = Expression::input(self.word_of(reals, nth)?).cast(DType::I32)?;
            for &(function, right) in *share {
                let right = Expression::scalar(DType::I32, right.into())?;
                own = Expression::apply(function, [own, right])?.cast(DType::I32)?;
            }
            key = Expression::apply(Function::Or, [key, own])?;
        }
        Ok(key)
    }
}

/// The views of an array's real numbers: itself, or its real and its imaginary parts.
fn real_parts(array: &Array) -> Vec<Array> {
    match array.dtype().is_complex() {
        true => vec![array.part(0), array.part(1)],
        false => vec![array.clone()],
    }
}

/// A row-major copy of the numbers in an array's memory, so not of their conjugates, that keeps subnormal ones on every device.
pub fn exact_copy(device: &dyn Executor, planner: &Planner, array: &Array) -> Result<Array> {
    // SAFETY: either way every word is written, and it is returned only then.
    let copy = unsafe { Array::uninit(device, array.dtype(), array.shape()) }?;
    let Some(bits) = Bits::of(&planner.info, array.dtype()) else {
        let job = planner.copy(&array.unconjugated(), &copy)?;
        return device.run(&job).map(|()| copy);
    };
    for (from, to) in real_parts(array).iter().zip(&real_parts(&copy)) {
        for nth in 0..bits.words() {
            device.run(&planner.copy(&bits.word_of(from, nth)?, &bits.word_of(to, nth)?)?)?;
        }
    }
    Ok(copy)
}
