//! All that the flags of `crosskern check`, or a TOML file beside the kernel, say.

mod file;
pub(crate) mod limits;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// A kernel, what it computes and how it is launched. Each field holds the text of one flag.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Description {
    /// The `.cl`, `.cu` or `.wgsl` file.
    pub file: PathBuf,
    /// The kernel's name, where the file has several.
    pub kernel: Option<String>,
    /// `matmul`, `saxpy` or `einsum:SPEC`; none for a kernel that `expected` judges.
    #[serde(rename = "as")]
    pub operation: Option<String>,
    /// `f32`, `f64`, `f16` or `bf16`, where the signature does not tell; or `c32` or `c64`.
    #[serde(rename = "type")]
    pub dtype: Option<String>,
    /// What each parameter receives, such as `m,n,k,a,b,c`.
    pub args: Option<String>,
    /// Work items along each axis, such as `n/4,n/4`.
    pub global: Option<String>,
    /// Workgroups along each axis, in place of `global`.
    pub groups: Option<String>,
    /// Work items per workgroup along each axis.
    pub local: Option<String>,
    /// Dynamic local memory per workgroup.
    pub local_bytes: Option<String>,
    /// `row`, `col`, or one for each operand, such as `a=col,b=row`. A complex input may add `+conj`.
    pub layout: Option<String>,
    /// Whether the kernel's host sets the output to zero before each launch.
    pub cleared: bool,
    /// `1024`, `300x200x100` or `m=300,n=200,k=100`.
    pub size: Option<String>,
    /// What the kernel needs its sizes to be multiples of: `16` or `k=8,n=4`.
    pub multiple_of: Option<String>,
    /// The folders in which `#include` looks, after the kernel's own.
    pub include_dirs: Vec<PathBuf>,
    /// Macros or constants, each `NAME`, `NAME=VALUE` or `NAME(a,b)=TEXT`.
    pub defines: Vec<String>,
    /// Tuning parameters, each like `TILE=16,32,64`.
    pub tune: Vec<String>,
    /// Conditions that a tuning candidate meets, each like `TILE%WPT==0`.
    pub constraints: Vec<String>,
    /// The time for tuning, such as `30s`.
    pub budget: Option<String>,
    /// The `.npy` files that `args` calls `in0`, `in1` and so on.
    pub inputs: Vec<PathBuf>,
    /// The `.npy` files that `out0`, `out1` and so on must equal.
    pub expected: Vec<PathBuf>,
    /// How often that kernel is launched to give them, with each output as the next launch's input.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeat: Option<u64>,
    /// The operations in one launch of a kernel that `expected` judges.
    pub flops: Option<String>,
    /// The bytes that it moves.
    pub bytes: Option<String>,
    /// The relative error that the kernel's results may have.
    pub tolerance: Option<f64>,
}

impl Description {
    /// The kernel in `file`, of which nothing more is said yet.
    pub fn new(file: impl Into<PathBuf>) -> Self {
        Self {
            file: file.into(),
            ..Self::default()
        }
    }
}
