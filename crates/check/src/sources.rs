//! What a compiler is given for a description, where no device and no launch are needed.

use crosskern_core::{Language, Source};

use crate::recipe::Recipe;
use crate::{CheckError, Description, Tuning, cuda};

/// A longer list takes too long, and nobody reads it.
const MOST_CANDIDATES: usize = 256;

impl Description {
    /// The source of each tuning candidate that meets the constraints. Unless a kernel is named, CUDA has one for each kernel, and
    /// other languages one with no entry.
    pub fn sources(&self) -> Result<Vec<(Tuning, Source)>, CheckError> {
        let mut whole = self.clone();
        // Only the names of the sizes matter, and a matmul has the usual ones.
        if !self.is_data() {
            whole.operation.get_or_insert_with(|| "matmul".into());
        }
        if self.groups.is_none() {
            whole.global.get_or_insert_with(|| "1".into());
        }
        let (recipe, space) = (Recipe::new(&whole, &Tuning::default())?, whole.space()?);
        let count = space
            .iter()
            .fold(1_usize, |all, it| all.saturating_mul(it.1.len()));
        if count > MOST_CANDIDATES {
            return Err(CheckError::Input(format!(
                "--compile-only takes {MOST_CANDIDATES} candidates of --tune, not {count}"
            )));
        }
        let candidate = |mut nth: usize| {
            let mut tuning = Tuning::default();
            for (name, values) in &space {
                tuning.set(name, values[nth % values.len()]);
                nth /= values.len();
            }
            tuning
        };
        let mut entries = vec![self.kernel.as_deref().unwrap_or_default().trim().to_owned()];
        if self.kernel.is_none() && recipe.program.language == Language::CudaC {
            entries = cuda::entries(&recipe.source("")?);
        }
        if entries.is_empty() {
            return Err(CheckError::Input(format!(
                "{} has no kernel that is plainly __global__; --kernel names one",
                self.file.display()
            )));
        }
        let all = Vec::from_iter(
            (0..count)
                .map(candidate)
                .filter(|it| recipe.admits(it, &recipe.operation.sizes)),
        );
        if all.is_empty() {
            return Err(CheckError::Input(
                "no candidate of --tune meets the constraints".into(),
            ));
        }
        let mut sources = Vec::new();
        for tuning in all {
            let recipe = Recipe::new(&whole, &tuning)?;
            for entry in &entries {
                sources.push((tuning.clone(), recipe.source(entry)?));
            }
        }
        Ok(sources)
    }
}
