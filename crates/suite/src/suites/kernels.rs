//! The users' kernels that a suite lists.

use std::path::{Path, PathBuf};

use crosskern_report::Tags;

use super::scope::{self, Scope};
use super::{Work, is_toml};
use crate::{Failure, Listed, UserKernel};

/// The variant, the backend and the workload of a kernel's rows.
pub type Rows = (String, &'static str, String);

/// A kernel at one size, and all that the suite says of it.
#[derive(Clone, Debug)]
pub struct Mentioned {
    /// As [`UserKernel::listed`] reads it from the current folder.
    source: String,
    kernel: UserKernel,
    scopes: Vec<Scope>,
}

impl UserKernel {
    /// The kernel of `FILE.toml`, or of `FILE.toml@SIZE` at another size than the file's.
    pub(crate) fn listed(source: &str) -> Result<Self, Failure> {
        let (path, size) = split_source(source);
        if !is_toml(Path::new(path)) {
            return Err(Failure::Usage(format!(
                "`{source}` is not a kernel's TOML file, such as \"mm.toml\" or \"mm.toml@512\""
            )));
        }
        let mut kernel = Self::read(Path::new(path))?;
        let description = &mut kernel.description;
        description.size = size.map(String::from).or(description.size.take());
        description.validate()?;
        Ok(kernel)
    }
}

/// The path and the size in `FILE.toml@SIZE`.
pub(crate) fn split_source(source: &str) -> (&str, Option<&str>) {
    let sized = source.rsplit_once('@');
    let sized = sized.filter(|(path, _)| is_toml(Path::new(path)));
    sized.map_or((source, None), |(path, size)| (path, Some(size)))
}

impl Work {
    pub(super) fn add_kernel(&mut self, source: &Path, scope: &Scope) -> Result<(), Failure> {
        let source = source.to_string_lossy().into_owned();
        let kernel = UserKernel::listed(&source)?;
        let key = (kernel.variant(), kernel.backend()?, kernel.workload());
        let (next, scope) = (self.kernels.len(), scope.clone());
        let place = *self.kernel_places.entry(key.clone()).or_insert(next);
        self.mentions += 1;
        match self.kernels.get_mut(place) {
            Some(known) if known.kernel.description.file == kernel.description.file => {
                known.scopes.push(scope);
            }
            Some(known) => {
                return Err(Failure::Usage(format!(
                    "{source} and {} would both give the rows of {}; rename one",
                    known.source, key.0
                )));
            }
            None => self.kernels.push(Mentioned {
                source,
                kernel,
                scopes: vec![scope],
            }),
        }
        Ok(())
    }

    /// The kernels that run on `device`, with the tags of their rows.
    pub(crate) fn kernels_on(&self, device: &Listed) -> impl Iterator<Item = (UserKernel, Tags)> {
        let running = self.kernels.iter().filter(|it| it.runs_on(device));
        running.map(|it| {
            let mut tags = scope::tags(&it.scopes, device);
            tags.threshold = tags.threshold.or(self.threshold);
            tags.kernel = Some(it.source.clone());
            (it.kernel.clone(), tags)
        })
    }

    /// The kernels that run on none of `devices`.
    pub(super) fn idle_kernels(&self, devices: &[Listed]) -> Vec<&str> {
        let is_idle = |it: &&Mentioned| !devices.iter().any(|device| it.runs_on(device));
        let idle = self.kernels.iter().filter(is_idle);
        idle.map(|it| it.source.as_str()).collect()
    }
}

impl Mentioned {
    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        self.kernel.files().into_iter()
    }

    fn runs_on(&self, device: &Listed) -> bool {
        self.kernel.runs_on(device) && self.scopes.iter().any(|it| it.covers(device))
    }
}
