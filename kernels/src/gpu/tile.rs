//! The shape of the tiled kernel's work, and what follows from it.

use std::fmt;

use crosskern_core::DType;

use super::expand::Parameters;

/// How a slice of an input is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    /// Element by element, in any layout.
    Scalars,
    /// In aligned vectors of four rows of `a`, or columns of `b`.
    RowVectors,
    /// In aligned vectors of four terms. The WGSL kernel lacks this.
    TermVectors,
}

/// The part of a product that one workgroup, and one thread, computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tile {
    /// Rows per workgroup: `thread_m` times an even number.
    pub m: u32,
    /// Columns per workgroup, a multiple of `thread_n`.
    pub n: u32,
    /// Terms per slice, a power of two from 4.
    pub k: u32,
    /// Rows per thread, a multiple of 4.
    pub thread_m: u32,
    /// Columns per thread, a multiple of 4.
    pub thread_n: u32,
    /// Workgroups that should fit one multiprocessor, which bounds the registers under CUDA.
    pub resident: u32,
}

impl Tile {
    /// The workgroup's size.
    pub fn threads(&self) -> u32 {
        (self.m / self.thread_m) * (self.n / self.thread_n)
    }

    /// An upper bound on the kernel's local memory: two stages and the tables of offsets.
    pub fn local_bytes(&self, dtype: DType) -> u64 {
        let edges = u64::from(self.m + self.n);
        let k = u64::from(self.k);
        2 * k * (edges + 8) * dtype.accumulator().size() as u64 + 8 * edges + 64 * k
    }

    /// An estimate of the 32-bit registers that a thread needs in the main loop: its sums, two sets
    /// of operands, the next slice on its way, and addresses.
    pub fn registers(&self, dtype: DType) -> u32 {
        const ADDRESSES: u32 = 40;
        let staged = (self.k * (self.m + self.n)).div_ceil(self.threads());
        let numbers = self.thread_m * self.thread_n + 2 * (self.thread_m + self.thread_n) + staged;
        numbers * dtype.accumulator().size() as u32 / 4 + ADDRESSES
    }

    pub(super) fn parameters(&self, access: [Access; 2]) -> Parameters {
        let lanes_n = self.n / self.thread_n;
        let warp_n = (1..=8).rfind(|&lanes| lanes_n.is_multiple_of(lanes));
        let mut parameters = vec![
            ("TILE_M", self.m),
            ("TILE_N", self.n),
            ("TILE_K", self.k),
            ("THREAD_M", self.thread_m),
            ("THREAD_N", self.thread_n),
            ("THREADS", self.threads()),
            ("RESIDENT", self.resident),
            ("WARP_N", warp_n.unwrap_or(1)),
            // WGSL's directives do no arithmetic.
            ("THREAD_QUADS_M", self.thread_m / 4),
            ("THREAD_QUADS_N", self.thread_n / 4),
            ("LAST_K", self.k - 1),
        ];
        macro_rules! names {
            ($x:literal: $($name:literal),*) => { [$(concat!($x, "_", $name)),*] };
            ($x:literal) => {
                names!($x: "VECTOR", "VECTOR_K", "ROW_LANES", "K_LANES", "ROW_PASSES", "K_PASSES")
            };
        }
        parameters.extend(names!("A").into_iter().zip(self.loader(self.m, access[0])));
        parameters.extend(names!("B").into_iter().zip(self.loader(self.n, access[1])));
        parameters
    }

    /// The parameters of the loader for a slice of `rows`.
    fn loader(&self, rows: u32, access: Access) -> [u32; 6] {
        // The loads along each side, and the lanes along k that together read whole sectors.
        let (across, deep, wanted) = match access {
            Access::TermVectors => (rows, self.k / 4, 4),
            _ => (rows / 4, self.k, 8),
        };
        let row_lanes = across.min(self.threads() / deep.min(wanted)).max(1);
        let k_lanes = deep.min(1 << (self.threads() / row_lanes).ilog2());
        [
            (access == Access::RowVectors).into(),
            (access == Access::TermVectors).into(),
            row_lanes,
            k_lanes,
            across.div_ceil(row_lanes),
            deep / k_lanes,
        ]
    }
}

/// As `128x128x8-8x8`: the workgroup's part, then a thread's.
impl fmt::Display for Tile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { m, n, k, .. } = self;
        write!(f, "{m}x{n}x{k}-{}x{}", self.thread_m, self.thread_n)
    }
}
