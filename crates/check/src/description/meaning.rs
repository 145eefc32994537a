//! What a description says, as far as that needs no device.

use std::time::Duration;

use crosskern_core::{DType, Language};
use crosskern_harness::Workload;

use super::{Description, limits};
use crate::expression::{Expression, Scope, items};
use crate::program::is_word_part;
use crate::recipe::Recipe;
use crate::{CheckError, Sizes, Tuning, files};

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
        self.check_limits()?;
        if let Some(bad) = self.tolerance.filter(|it| !it.is_finite() || *it < 0.0) {
            let problem = format!("--tolerance takes a number that is 0 or more, not {bad}");
            return Err(CheckError::Input(problem));
        }
        self.time_budget()?;
        self.element_type()?;
        let program = Recipe::new(self, &Tuning::default())?.program;
        files::vet_includes(&program.path, &program.code)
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
            "f32" | "float" | "float32" => Ok(DType::F32),
            "f64" | "double" | "float64" => Ok(DType::F64),
            "f16" | "half" | "float16" => Ok(DType::F16),
            "bf16" | "bfloat16" => Ok(DType::BF16),
            _ => Err(format!("--type takes f32, f64, f16 or bf16, not `{text}`")),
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
