//! The value arguments of the kernels, laid out as the kernel files declare them.

use bytemuck::{Pod, Zeroable};

/// The slots that batch, m, n and k have in the table of axes, each at least 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ranks(pub [u32; 4]);

impl Ranks {
    /// The most slots in all, which keeps the arguments within OpenCL's least limit of 1 KiB.
    pub const MAX_SLOTS: u32 = 56;
}

/// One axis, with its stride in `a`, `b` and `c`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct AxisEntry {
    /// The number of index values.
    pub size: u32,
    /// In elements.
    pub strides: [i32; 3],
}

/// Where the operands of a contraction lie. As the first value of every built-in kernel does, it starts
/// with the first of the work's workgroups that a launch runs, and the one after its last.
#[derive(Clone, Debug)]
pub struct Problem {
    /// Each operand's element at index zero, counted from the start of its window.
    pub origins: [u64; 3],
    /// The workgroups that have work.
    pub workgroups: u32,
    /// The axes of batch, m, n and k, innermost first.
    pub groups: [Vec<AxisEntry>; 4],
}

impl Problem {
    /// The argument of a kernel that is compiled for `ranks`, which must hold the groups.
    pub fn to_bytes(&self, ranks: Ranks) -> Vec<u8> {
        const SPARE: AxisEntry = AxisEntry {
            size: 1,
            strides: [0; 3],
        };
        let extent = |group: &Vec<AxisEntry>| group.iter().map(|axis| axis.size).product::<u32>();
        let mut table = Vec::new();
        for (group, rank) in self.groups.iter().zip(ranks.0) {
            let (outermost, inner) = group.split_last().unwrap_or((&SPARE, &[]));
            table.extend(inner);
            table.extend(std::iter::repeat_n(SPARE, rank as usize - 1 - inner.len()));
            table.push(*outermost);
        }
        [
            bytemuck::bytes_of(&[0, self.workgroups]),
            bytemuck::bytes_of(&self.origins),
            bytemuck::bytes_of(&self.groups.each_ref().map(extent)),
            bytemuck::cast_slice(&table),
        ]
        .concat()
    }
}

/// How the tiled kernel shares out its work.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct TiledSchedule {
    /// For `a` and `b`, 1 if neighbouring threads load neighbouring terms.
    pub along_k: [u32; 2],
    /// For m and n, 1 if a quad holds positions a quarter of the tile apart.
    pub spread: [u32; 2],
    /// Tiles along m and n.
    pub tiles: [u32; 2],
    /// Terms per split, a multiple of the tile's depth.
    pub k_per_split: u32,
    /// Elements from one split's output to the next one's.
    pub split_stride: i32,
}
