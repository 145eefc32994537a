//! The second field of a workload's name: an element type, and how its products are computed.

use std::fmt;
use std::str::FromStr;

use crosskern_core::{DType, DeviceInfo, Precision};

/// A float or a complex type in full precision, `f32` elements as `tf32`, or those of 32 or 64 bits as `f32-split`, `c64-split` and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mode {
    dtype: DType,
    precision: Precision,
}

impl Mode {
    /// Every mode.
    pub const ALL: [Self; 11] = [
        Self::full(DType::F32),
        Self::full(DType::F64),
        Self::full(DType::F16),
        Self::full(DType::BF16),
        Self::new(DType::F32, Precision::Tf32),
        Self::new(DType::F32, Precision::F32Split),
        Self::full(DType::C32),
        Self::full(DType::C64),
        Self::new(DType::C32, Precision::F32Split),
        Self::new(DType::F64, Precision::F64Split),
        Self::new(DType::C64, Precision::F64Split),
    ];

    /// Elements of `dtype`, in their own precision.
    pub const fn full(dtype: DType) -> Self {
        Self::new(dtype, Precision::Full)
    }

    /// Elements of `dtype`, multiplied in `precision`. It must be one of [all](Self::ALL).
    pub(crate) const fn new(dtype: DType, precision: Precision) -> Self {
        Self { dtype, precision }
    }

    /// The element type.
    pub fn dtype(self) -> DType {
        self.dtype
    }

    /// How products are computed.
    pub fn precision(self) -> Precision {
        self.precision
    }

    /// Its name in workload names.
    pub fn name(self) -> &'static str {
        match self.precision {
            Precision::Full => self.dtype.name(),
            Precision::F32Split if self.dtype.is_complex() => "c32-split",
            Precision::F64Split if self.dtype.is_complex() => "c64-split",
            other => other.name(),
        }
    }

    /// What NumPy, PyTorch and C call it. `float` and `f8` are left out, since they mean different
    /// types to different readers.
    pub fn aliases(self) -> Vec<&'static str> {
        let others: &[&str] = match (self.dtype, self.precision) {
            (DType::F32, Precision::Full) => &["single", "fp32", "<f4"],
            (DType::F64, Precision::Full) => &["double", "fp64", "<f8"],
            (DType::F16, _) => &["half", "fp16", "<f2"],
            (DType::BF16, _) => &[],
            (DType::C32, Precision::Full) => &["cfloat", "<c8"],
            (DType::C64, Precision::Full) => &["cdouble", "<c16"],
            _ => return Vec::new(),
        };
        [&[self.dtype.numpy_name()], others].concat()
    }

    /// Whether the device of `info` has it.
    pub fn is_on(self, info: &DeviceInfo) -> bool {
        info.supports(self.dtype) && info.offers(self.precision)
    }

    /// All names, in words.
    pub(crate) fn names() -> String {
        let [others @ .., last] = Self::ALL.map(Self::name);
        format!("{} or {last}", others.join(", "))
    }
}

impl From<DType> for Mode {
    fn from(dtype: DType) -> Self {
        Self::full(dtype)
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// From its name or an alias in any letter case, also after a module's name, as in `np.float32`.
impl FromStr for Mode {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let name = name.to_ascii_lowercase();
        let name = match name.split_once('.') {
            Some(("np" | "numpy" | "torch" | "jnp", name)) => name,
            _ => &name,
        };
        let is_named = |mode: &Self| mode.name() == name || mode.aliases().contains(&name);
        let known = Self::ALL.into_iter().find(is_named);
        known.ok_or_else(|| format!("give {}", Self::names()))
    }
}
