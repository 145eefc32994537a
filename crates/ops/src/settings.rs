//! The choices that a caller can make for a planner.

/// How a [`Planner`](crate::Planner) plans.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// The most device memory that one operation may use beyond its operands.
    pub workspace_bytes: u64,
    /// The CPU's SIMD path by name; `None` takes the best that the processor has.
    pub simd: Option<String>,
    /// One of [`Planner::candidates`](crate::Planner::candidates), to be used whatever its
    /// predicted speed on each problem that it can compute. This is how tests reach every kernel.
    pub candidate: Option<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            workspace_bytes: 256 << 20,
            simd: None,
            candidate: None,
        }
    }
}

impl Settings {
    /// The defaults, with the SIMD path that `CROSSKERN_SIMD` names, if it is set.
    pub fn from_env() -> Self {
        let simd = std::env::var_os("CROSSKERN_SIMD").filter(|name| !name.is_empty());
        Self {
            simd: simd.map(|name| name.to_string_lossy().into_owned()),
            ..Self::default()
        }
    }
}
