//! Random numbers that are made on the device.

use crosskern_core::{FloatElement, Result};
use crosskern_ops::{Array, Distribution, Expression};

use crate::{Device, Tensor};

impl Device {
    /// A tensor of random numbers from 0 up to, and never, 1.
    ///
    /// Each follows from `seed` and from its row-major position alone, by the generator Threefry-2x32-20.
    /// So every device gives the same bits, and so does each replay of a recording. They are not for
    /// cryptography.
    ///
    /// ```
    /// # let dev = crosskern::Device::best()?;
    /// let x = dev.uniform::<f32>(7, [100, 100])?;
    /// assert!((x.expr().mean(..).eval()?.item()? - 0.5).abs() < 0.01);
    /// assert_eq!(dev.uniform::<f32>(7, [100])?.to_vec()?, x.select(0, 0)?.to_vec()?);
    /// # Ok::<(), crosskern::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`zeros`](Self::zeros).
    #[doc(alias("rand", "random"))]
    pub fn uniform<T: FloatElement>(
        &self,
        seed: u64,
        shape: impl AsRef<[usize]>,
    ) -> Result<Tensor<T>> {
        self.random(Distribution::Uniform, seed, shape.as_ref())
    }

    /// The same for normal numbers, with mean 0 and variance 1. Devices differ in their last digits. Give
    /// each tensor a seed of its own: those of one seed are not independent, whatever their distributions.
    ///
    /// # Errors
    ///
    /// As for [`zeros`](Self::zeros).
    #[doc(alias("randn", "gaussian"))]
    pub fn normal<T: FloatElement>(
        &self,
        seed: u64,
        shape: impl AsRef<[usize]>,
    ) -> Result<Tensor<T>> {
        self.random(Distribution::Normal, seed, shape.as_ref())
    }

    fn random<T: FloatElement>(
        &self,
        distribution: Distribution,
        seed: u64,
        shape: &[usize],
    ) -> Result<Tensor<T>> {
        let write = |whole: &Array| {
            let len = whole.layout().len();
            let line = whole.layout().reshape(&[len])?;
            for (block, start) in (0..).zip((0..len).step_by(Expression::RANDOM_BLOCK)) {
                let count = Expression::RANDOM_BLOCK.min(len - start);
                let numbers = Expression::random(T::DTYPE, distribution, seed, block, count)?;
                let place = whole.view(line.slice(0, start..start + count, 1)?)?;
                self.run(|planner| planner.evaluate("random", &numbers, &place))?;
            }
            Ok(())
        };
        // SAFETY: the blocks cover the tensor, and each writes all its elements and reads none.
        unsafe { self.produce_with(shape, write) }
    }
}
