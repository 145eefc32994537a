//! The shape of the tiled kernel's work, and what follows from it.

use std::fmt;

use crosskern_core::DType;

use super::expand::Parameters;

/// Threads that load neighbouring terms of one row: eight fill a 32-byte sector of `f32`.
const K_LANES: u32 = 8;

/// The part of a product that one workgroup, and one thread, computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    /// Rows per workgroup: `thread_m` times an even number.
    pub m: u32,
    /// Columns per workgroup, a multiple of `thread_n`.
    pub n: u32,
    /// Terms per slice, a power of two from 2.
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
        2 * k * (edges + 8) * dtype.size() as u64 + 8 * edges + 64 * k
    }

    pub(super) fn parameters(&self) -> Parameters {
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
        let a = ["A_QUAD_LANES", "A_K_LANES", "A_QUAD_PASSES", "A_K_PASSES"];
        let b = ["B_QUAD_LANES", "B_K_LANES", "B_QUAD_PASSES", "B_K_PASSES"];
        parameters.extend(a.into_iter().zip(self.loader(self.m)));
        parameters.extend(b.into_iter().zip(self.loader(self.n)));
        parameters
    }

    /// The lanes along quads and along k that load a slice of `rows`, and the passes that they make.
    fn loader(&self, rows: u32) -> [u32; 4] {
        let (quads, threads) = (rows / 4, self.threads());
        let quad_lanes = quads.min(threads / K_LANES.min(self.k)).max(1);
        let k_lanes = self.k.min(1 << (threads / quad_lanes).ilog2());
        let passes = [quads.div_ceil(quad_lanes), self.k / k_lanes];
        [quad_lanes, k_lanes, passes[0], passes[1]]
    }
}

/// As `128x128x8-8x8`: the workgroup's part, then a thread's.
impl fmt::Display for Tile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { m, n, k, .. } = self;
        write!(f, "{m}x{n}x{k}-{}x{}", self.thread_m, self.thread_n)
    }
}
