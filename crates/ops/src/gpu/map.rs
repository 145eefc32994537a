//! Plans element-wise functions.

use crosskern_kernels::Function;
use crosskern_kernels::gpu::Kernel;

use super::elementwise::stream_cycles;
use super::machine::Machine;
use super::steps::{Builder, Excess, Extent, Piece};

const THREADS: u32 = 256;
/// The elements of one thread, whose loads are in flight together.
const ITEMS: u32 = 4;
/// The multiply-adds of the longest function.
const OPERATIONS: f64 = 64.0;

pub(super) fn kernel(machine: &Machine, inputs: usize) -> Kernel {
    Kernel::Map {
        inputs: inputs as u32,
        threads: machine.threads(THREADS),
        items: ITEMS,
    }
}

pub(super) fn emit(builder: &mut Builder, piece: &Piece, function: Function) -> Result<(), Excess> {
    let machine = builder.machine();
    let kernel = kernel(machine, function.inputs());
    let piece = piece.with(piece.work.with_outputs_in_m());
    let workgroups = (piece.work.outputs()).div_ceil((kernel.threads() * ITEMS) as usize);
    let number = (function as u32).to_ne_bytes();
    let arithmetic = machine.arithmetic_cycles(OPERATIONS * piece.work.outputs() as f64);
    let extent = Extent::unsplit(workgroups, stream_cycles(machine, &piece.work) + arithmetic);
    let step = builder.step(kernel, &piece, Some(&number), extent)?;
    builder.add("map".into(), [step]);
    Ok(())
}
