//! The value arguments of the kernels, laid out as the kernel files declare them.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

/// The slots that batch, m, n and k have in the table of axes, each at least 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

/// Where the operands of a contraction lie.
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
    /// Where the argument has the first workgroup of its launch, and the one after the last.
    const WORKGROUPS: Range<usize> = 24..32;

    /// The workgroups that have work, given the result of [`to_bytes`](Self::to_bytes).
    pub fn workgroups(bytes: &[u8]) -> u32 {
        let [_, end]: [u32; 2] = bytemuck::pod_read_unaligned(&bytes[Self::WORKGROUPS]);
        end
    }

    /// That result, for a launch that runs only `range` of them.
    pub fn with_workgroups(bytes: &[u8], range: Range<u32>) -> Vec<u8> {
        let mut bytes = bytes.to_vec();
        bytes[Self::WORKGROUPS].copy_from_slice(bytemuck::bytes_of(&[range.start, range.end]));
        bytes
    }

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
            bytemuck::bytes_of(&self.origins),
            bytemuck::bytes_of(&[0, self.workgroups]),
            bytemuck::bytes_of(&self.groups.each_ref().map(extent)),
            bytemuck::cast_slice(&table),
        ]
        .concat()
    }
}

/// How the direct kernel shares out its work.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct DirectSchedule {
    /// Threads per output, a power of two.
    pub lanes: u32,
    /// 1 if neighbouring threads take neighbouring terms, 0 if neighbouring outputs.
    pub along_k: u32,
    /// Terms per split.
    pub k_per_split: u32,
    /// Elements from one split's output to the next one's.
    pub split_stride: i32,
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
