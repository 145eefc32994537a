//! What Hopper's tensor memory accelerator (TMA) is told about an array.

use bytemuck::{Pod, Zeroable};

/// A stack of matrices that TMA moves in tiles, whose rows are swizzled in 128 bytes.
///
/// Its bytes are the value of a CUDA kernel's parameter of the type `crosskern_tensor_map`. The
/// driver's form holds an address, so the backend makes it at each launch.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct TensorMap {
    /// The position of the launch's argument whose window holds the array.
    pub argument: u32,
    /// 2 or 4.
    pub element_bytes: u16,
    /// 1 if loads round `f32` to TF32.
    pub rounds: u16,
    /// The bytes from the window's start to the first element. Its address is a multiple of 16.
    pub offset: u64,
    /// The elements of a row, the rows of a matrix, and the matrices.
    pub sizes: [u64; 3],
    /// The bytes from row to row and from matrix to matrix, each a multiple of 16.
    pub strides: [u64; 2],
    /// The elements of a tile's row, and its rows.
    pub tile: [u32; 2],
}
