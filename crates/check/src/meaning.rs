//! What a description says, as far as that needs no device.

use std::path::PathBuf;
use std::time::Duration;

use crosskern_core::{DType, Language, Precision, Source};
use crosskern_harness::{Mode, Workload};

use crate::description::{Description, limits};
use crate::expression::{Expression, Scope, items};
use crate::program::{Program, is_word_part};
use crate::recipe::Recipe;
use crate::{CheckError, Sizes, Tuning};

impl Description {
    /// The kernel's language, by its file's extension.
    pub fn language(&self) -> Result<Language, CheckError> {
        let extension = self.file.extension().unwrap_or_default();
        match &*extension.to_string_lossy().to_lowercase() {
            "cl" | "ocl" | "clc" | "opencl" => Ok(Language::OpenClC),
            "cu" | "cuh" => Ok(Language::CudaC),
            "wgsl" => Ok(Language::Wgsl),
            _ => Err(CheckError::Input(format!(
                "the language of {} is unknown; a kernel's file ends in .cl, .cu or .wgsl",
                self.file.display()
            ))),
        }
    }

    /// Whether `.npy` files judge the kernel.
    pub fn is_data(&self) -> bool {
        !self.expected.is_empty()
    }

    /// Finds the mistakes that show without a compiler.
    pub fn validate(&self) -> Result<(), CheckError> {
        self.warnings().map(drop)
    }

    /// What the user should know of a description that has no such mistakes.
    pub fn warnings(&self) -> Result<Vec<String>, CheckError> {
        self.check_limits()?;
        if let Some(bad) = self.tolerance.filter(|it| !it.is_finite() || *it < 0.0) {
            let problem = format!("--tolerance takes a number that is 0 or more, not {bad}");
            return Err(CheckError::Input(problem));
        }
        self.time_budget()?;
        self.element_type()?;
        for folder in &self.include_dirs {
            let problem = match self.language()? {
                Language::Wgsl => "WGSL has no #include",
                _ if !folder.is_dir() => "there is no such folder",
                _ => continue,
            };
            return Err(CheckError::Input(format!(
                "-I {}: {problem}",
                folder.display()
            )));
        }
        let recipe = Recipe::new(self, &Tuning::default())?;
        if !self.defines.is_empty() || !self.tune.is_empty() {
            recipe.source("")?;
        }
        recipe.program.audit(self, &recipe.operation.sizes)
    }

    /// The source of the function `entry`: at the sizes asked for, and with the first value of each
    /// tuning parameter. A compiler takes that of a .cu file as an [`Instance`](crate::cuda::Instance).
    pub fn source(&self, entry: &str) -> Result<Source, CheckError> {
        Recipe::new(self, &Tuning::default())?.source(entry)
    }

    /// Every file that a check reads: the kernel, its headers at any depth, and the arrays. If the
    /// kernel or a header cannot be read, no header is listed.
    pub fn files(&self) -> Vec<PathBuf> {
        let program = Program::read(self);
        let headers = program.iter().flat_map(Program::headers);
        let arrays = self.inputs.iter().chain(&self.expected);
        [&self.file]
            .into_iter()
            .chain(headers)
            .chain(arrays)
            .cloned()
            .collect()
    }

    /// Whether the kernel or a header has a word that ends in one of `endings`.
    pub fn has_word_ending_in(&self, endings: &[&str]) -> bool {
        let is_wanted = |word: &str| endings.iter().any(|it| word.ends_with(it));
        Program::read(self).is_ok_and(|program| program.words().any(is_wanted))
    }

    /// The sizes asked for. Those that follow another, as in a square matmul, are left out.
    pub fn sizes(&self) -> Result<Sizes, CheckError> {
        Ok(Recipe::new(self, &Tuning::default())?.asked)
    }

    /// The operation at `sizes`, as a named workload.
    pub fn workload(&self, dtype: DType, sizes: &Sizes) -> Result<Workload, CheckError> {
        let recipe = Recipe::new(self, &Tuning::default())?;
        recipe.operation.workload(dtype, &recipe.complete(sizes)?)
    }

    /// The element type, if the description names one.
    pub fn element_type(&self) -> Result<Option<DType>, CheckError> {
        let parse = |text: &str| match &*text.trim().to_lowercase() {
            "float" => Ok(DType::F32),
            name => (name.parse::<Mode>().ok())
                .filter(|mode| mode.precision() == Precision::Full)
                .map(Mode::dtype)
                .ok_or_else(|| {
                    format!("--type takes f32, f64, f16, bf16, c32 or c64, not `{text}`")
                }),
        };
        (self.dtype.as_deref().map(parse).transpose()).map_err(CheckError::Input)
    }

    /// Each tuning parameter with its values, of which there is at least one.
    pub(crate) fn space(&self) -> Result<Vec<(String, Vec<i64>)>, CheckError> {
        let mut space: Vec<(String, Vec<i64>)> = Vec::new();
        for entry in &self.tune {
            let (name, list) = entry.split_once('=').unwrap_or((entry, ""));
            let (name, none) = (name.trim(), Scope::default());
            let mut values = Vec::new();
            for item in items(list) {
                let value = Expression::within("--tune", item, &none)?.value(&none)?;
                values.extend((!values.contains(&value)).then_some(value));
            }
            let problem = if values.is_empty() || name.is_empty() || !name.chars().all(is_word_part)
            {
                format!("--tune takes a name and its values, as in TILE=16,32, not `{entry}`")
            } else if space.iter().any(|it| it.0 == name) {
                format!("--tune gives {name} twice; list all its values once")
            } else {
                space.push((name.into(), values));
                continue;
            };
            return Err(CheckError::Input(problem));
        }
        limits::check_space(space.iter().map(|it| it.1.len()))?;
        Ok(space)
    }

    /// The time for tuning, if the description names one. A bare number counts seconds.
    pub fn time_budget(&self) -> Result<Option<Duration>, CheckError> {
        let parse = |text: &str| {
            let seconds = text.trim().trim_end_matches('s').parse().ok();
            (seconds.and_then(|it| Duration::try_from_secs_f64(it).ok()))
                .or_else(|| humantime::parse_duration(text.trim()).ok())
                .ok_or_else(|| format!("--budget takes a time such as 30s or 2m, not `{text}`"))
        };
        (self.budget.as_deref().map(parse).transpose()).map_err(CheckError::Input)
    }
}
