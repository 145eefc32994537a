//! A launch for a sanitizer to watch.

use crosskern_core::{DType, Executor, bf16, f16};
use crosskern_ops::host_buffer;

use crate::judge::buffers_of;
use crate::subject::Subject;
use crate::subject::bind::filled;
use crate::{CheckError, Sizes};

impl Subject {
    /// Runs once on buffers without guard zones, so that a sanitizer sees every access beyond them.
    /// With `plain_factors`, it runs again with an `alpha` of 1 and a `beta` of 0, which often have a
    /// path of their own.
    pub fn launch_bare(
        &self,
        device: &dyn Executor,
        sizes: &Sizes,
        plain_factors: bool,
    ) -> Result<(), CheckError> {
        let (recipe, mut views) = (&self.recipe, Vec::new());
        for bytes in buffers_of(self)? {
            views.push(filled(device, &bytes)?);
        }
        let all = Vec::from_iter(recipe.complete(sizes)?.iter().map(|it| it.1));
        let terms = &recipe.operation.terms;
        let out = (terms.last()).filter(|_| recipe.arguments.has_array(terms.len()));
        for (at, term) in terms.iter().chain(out).enumerate() {
            let axes = term.labels.iter().map(|&label| all[label as usize]);
            let is_input = at + 1 < terms.len();
            let dtype = if is_input {
                self.dtype()
            } else {
                self.result_type()
            };
            let mut bytes = host_buffer(axes.fold(dtype.size(), usize::saturating_mul))?;
            if is_input {
                vary(&mut bytes, self.dtype().real());
            }
            views.push(filled(device, &bytes)?);
        }
        let plain =
            Some(self.given([1.0, 0.0])).filter(|&it| plain_factors && it != self.factors());
        for factors in [self.factors()].into_iter().chain(plain) {
            (self.call(device, sizes, views.clone(), factors)?.enqueue)()?;
        }
        Ok(device.sync()?)
    }
}

/// Fills an input with small integers that differ. Zeros would hide races: a kernel may skip them,
/// and Oclgrind does not report writes of equal values to one place.
fn vary(bytes: &mut [u8], dtype: DType) {
    for (at, element) in bytes.chunks_exact_mut(dtype.size()).enumerate() {
        let value = (1 + (at + at / 11) % 7) as f32;
        match dtype {
            DType::F64 => element.copy_from_slice(&f64::from(value).to_ne_bytes()),
            DType::F16 => element.copy_from_slice(&f16::from_f32(value).to_ne_bytes()),
            DType::BF16 => element.copy_from_slice(&bf16::from_f32(value).to_ne_bytes()),
            _ => element.copy_from_slice(&value.to_ne_bytes()),
        }
    }
}
