//! Chooses a kernel of the user's file, and has the device compile it.

use crosskern_core::{Error, Executor, Kernel, Language, Parameter, Source};

use crate::cuda::{self, Instance};
use crate::recipe::Recipe;
use crate::{CheckError, Description};

pub(super) struct Compiled {
    pub kernel: Kernel,
    /// With their names, unless the backend tells no signature.
    pub parameters: Option<Vec<Parameter>>,
}

impl Compiled {
    pub fn new(device: &dyn Executor, source: &Source) -> Result<Self, Error> {
        let instance = (source.language() == Language::CudaC).then(|| Instance::of(source));
        let instance = instance.transpose().map_err(|log| Error::Compile {
            device: device.info().to_string(),
            kernel: source.label().into(),
            log,
        })?;
        let kernel = device.compile(instance.as_ref().map_or(source, |it| &it.source))?;
        let mut parameters = kernel.signature().map(|it| it.parameters.clone());
        if let Some((instance, parameters)) = instance.zip(parameters.as_mut()) {
            instance.name_parameters(parameters);
        }
        Ok(Self { kernel, parameters })
    }
}

/// Compiles the kernel that the description names, or the file's only one.
pub(super) fn chosen(
    device: &dyn Executor,
    description: &Description,
    recipe: &Recipe,
    defines: &[(String, String)],
) -> Result<(String, Compiled), CheckError> {
    let source = |entry: &str| recipe.program.source(entry, defines);
    let wanted = description.kernel.as_deref().map(str::trim);
    let failure = match wanted.map(|name| (name, Compiled::new(device, &source(name)))) {
        Some((name, Ok(kernel))) => return Ok((name.into(), kernel)),
        other => other.and_then(|it| it.1.err()),
    };
    // CUDA's own error lists the kernels, and its list misses those that macros make.
    if let (Some(error), Language::CudaC) = (&failure, recipe.program.language) {
        return Err(error.clone().into());
    }
    let entries = match recipe.program.language {
        Language::CudaC => cuda::entries(&source("")),
        _ => device.entries(&source(""))?,
    };
    let (listed, file) = (entries.join(", "), description.file.display());
    let problem = match (wanted.zip(failure), &entries[..]) {
        (Some((name, error)), _) if entries.iter().any(|it| name.split('<').next() == Some(it)) => {
            return Err(error.into());
        }
        (_, []) => format!("{file} has no kernel: no function is __kernel, __global__ or @compute"),
        (Some((name, _)), _) => format!("{file} has no kernel `{name}`; --kernel takes {listed}"),
        (None, [only]) => return Ok((only.clone(), Compiled::new(device, &source(only))?)),
        (None, _) => format!("{file} has the kernels {listed}; choose one with --kernel"),
    };
    Err(CheckError::Input(problem))
}
