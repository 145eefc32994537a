//! Plans products through the panel kernel, on OpenCL devices that run on a CPU.

use crosskern_core::{DType, DeviceKind, Language, Source};
use crosskern_kernels::gpu::Kernel;

use super::family::{Family, Offer, is_for_tiles};
use super::limits::Excess;
use super::machine::Machine;
use super::steps::{self, Builder, Extent, sampled};
use crate::form::{A, B, C, Form, extent, sorted_for};

const NAME: &str = "panel";
/// The rows of a work item, which share one copy of its columns of `b`.
const BLOCK_ROWS: u32 = 192;
const VECTOR_BYTES: u32 = 64;
/// A row of a work item's block.
const ROW_BYTES: u32 = 4 * VECTOR_BYTES;
/// With fewer rows or columns, most of the sums in registers are past the edge.
const MIN_SIDE: usize = 8;
/// About how many cores the tiled kernel needs to match one core of this one.
const ADVANTAGE: usize = 8;

/// The kernel, if it runs on the machine.
fn kernel(machine: &Machine) -> Option<Kernel> {
    let is_offered = machine.info.kind == DeviceKind::Software
        && machine.info.language == Language::OpenClC
        && matches!(machine.dtype, DType::F32 | DType::F64);
    is_offered.then(|| Kernel::Panel {
        block: block(machine),
    })
}

/// The probe of the rate that the kernel's vectors can reach, with `outputs` per workgroup.
pub(super) fn probe(machine: &Machine, outputs: u32) -> Option<Kernel> {
    let threads = outputs * machine.dtype.size() as u32 / VECTOR_BYTES;
    kernel(machine).and((threads > 0).then_some(Kernel::WidePeak { threads }))
}

fn block(machine: &Machine) -> [u32; 2] {
    [BLOCK_ROWS, ROW_BYTES / machine.dtype.size() as u32]
}

pub(super) struct Panel;

impl Family for Panel {
    fn candidates(&self, machine: &Machine) -> Vec<String> {
        Vec::from_iter(kernel(machine).map(|_| NAME.into()))
    }

    fn offer(
        &self,
        machine: &Machine,
        work: &Form,
        demand: Option<&str>,
    ) -> Option<Box<dyn Offer>> {
        let bids = is_for_tiles(work, demand) && !work.k.is_empty();
        let choice = bids.then(|| PanelChoice::new(machine, work))??;
        (demand.is_some() || choice.suits(machine)).then(|| Box::new(choice) as _)
    }

    fn samples(&self, machine: &Machine) -> Vec<Source> {
        sampled(machine, kernel(machine))
    }
}

/// A way to run the panel kernel.
struct PanelChoice {
    kernel: Kernel,
    /// The problem, with the axes that vectors run along in `n`.
    work: Form,
    workgroups: usize,
}

impl PanelChoice {
    /// The way for `work`, if the kernel can compute it.
    fn new(machine: &Machine, work: &Form) -> Option<Self> {
        let kernel = kernel(machine).filter(|_| work.types() == [work.dtype; 3])?;
        let [rows, columns] = block(machine).map(|side| side as usize);
        // Fewer padded columns come first, then whole vectors in `c`.
        let cost = |work: &Form| {
            let is_contiguous = work.n.iter().any(|axis| axis.strides[C] == 1);
            let padding = extent(&work.n).next_multiple_of(columns) / extent(&work.n);
            (padding, !is_contiguous)
        };
        let ways = [work.clone(), work.swapped()];
        let mut work = ways.into_iter().min_by_key(cost)?;
        let larger = match work.elements_of(B) > work.elements_of(C) {
            true => B,
            false => C,
        };
        work.n = sorted_for(work.n, larger);
        work.m = sorted_for(work.m, A);
        work.k = sorted_for(work.k, A);
        let blocks = extent(&work.m).div_ceil(rows) * extent(&work.n).div_ceil(columns);
        Some(Self {
            kernel,
            workgroups: blocks * extent(&work.batch),
            work,
        })
    }

    /// Whether the shape fills the registers and enough of the cores. The kernel never splits k.
    fn suits(&self, machine: &Machine) -> bool {
        extent(&self.work.m).min(extent(&self.work.n)) >= MIN_SIDE
            && self.workgroups >= machine.units().div_ceil(ADVANTAGE)
    }
}

impl Offer for PanelChoice {
    /// The model of a GPU says nothing of a CPU, where this kernel is the fastest whenever it bids.
    fn cycles(&self) -> f64 {
        0.0
    }

    fn emit(&self, builder: &mut Builder) -> Result<(), Excess> {
        let machine = builder.machine();
        let extent = Extent::unsplit(
            self.workgroups,
            machine.arithmetic_cycles(self.work.terms() as f64),
        );
        let step = steps::step(machine, self.kernel, &self.work, None, extent)?;
        builder.add(vec![NAME.into()], NAME.into(), [step]);
        Ok(())
    }
}
