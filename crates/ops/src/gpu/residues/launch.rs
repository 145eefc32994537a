//! The launches of a product in residues.

use crosskern_core::{DType, Grid, Plan, Slot, Step, Window};
use crosskern_kernels::gpu::{Ranks, ResidueKernel, ResiduePanel};

use super::LEDGER;
use super::layout::{Layout, Shape};
use crate::complex::IMAGINARY;
use crate::form::{A, ALPHA, B, BETA, C, Form, constant};
use crate::gpu::machine::Machine;
use crate::gpu::steps::{Recent, problem, windows};

struct Launcher<'a> {
    machine: &'a Machine<'a>,
    layout: Layout,
    ranks: Ranks,
    /// The windows of `a`, `b` and `c`.
    operands: Vec<Slot>,
    problem: Slot,
    factors: [Slot; 4],
    /// The ledger and the workspace.
    memory: [Slot; 2],
    steps: Vec<Step>,
}

impl Launcher<'_> {
    fn add(&mut self, kernel: ResidueKernel, panel: ResiduePanel, workgroups: usize, cycles: f64) {
        static TEXTS: Recent<(ResidueKernel, bool, Ranks)> = Recent::new();
        let key = (kernel, self.layout.whole.parts == 2, self.ranks);
        let (operands, factors): (&[Slot], &[Slot]) = match kernel {
            ResidueKernel::Survey | ResidueKernel::Split => (&self.operands[..C], &[]),
            ResidueKernel::Hopper | ResidueKernel::Mma => (&[], &[]),
            ResidueKernel::Join => (&self.operands[C..], &self.factors),
        };
        let problem = Vec::from_iter(operands.first().map(|_| self.problem.clone()));
        let panel = [Slot::Value(bytemuck::bytes_of(&panel).into())];
        let mut step = Step::new(
            TEXTS.get(key, |key| kernel.source(key.1, key.2)),
            Grid::linear(workgroups as u32, kernel.threads())
                .with_local_bytes(kernel.local_bytes()),
            [operands, &problem, &self.memory, &panel, factors].concat(),
        );
        step.predicted = Some(self.machine.time(cycles));
        self.steps.push(step);
    }

    /// Writes the planes of those inputs that are `due`.
    fn prepare(
        &mut self,
        kernel: ResidueKernel,
        panel: ResiduePanel,
        shape: Shape,
        due: [bool; 2],
    ) {
        let [rows, terms] = kernel.tile();
        let along = (shape.slices * ResiduePanel::SIDE).div_ceil(terms);
        let [a, b] = [A, B].map(|input| {
            usize::from(due[input]) * shape.matrices * shape.rows[input] / rows * along
        });
        let cycles = self
            .machine
            .memory_cycles(3 * shape.parts * (shape.plane_bytes()[A] + shape.plane_bytes()[B]));
        self.add(
            kernel,
            ResiduePanel {
                groups_of_a: a as u32,
                ..panel
            },
            a + b,
            cycles,
        );
    }

    /// Multiplies up to so many `planes`.
    fn multiply(&mut self, panel: ResiduePanel, shape: Shape, planes: usize) {
        let (kernel, units) = (self.layout.kernel, self.machine.units());
        let tiles = planes * shape.tiles(kernel);
        // Hopper's workgroups stay resident, in pairs that are one tile of a band.
        let (workgroups, in_flight) = match kernel {
            ResidueKernel::Hopper => (tiles.min(units.max(2) / 2 * 2), units / 2),
            _ => (tiles, units),
        };
        let band = in_flight.isqrt().max(1) as u32;
        let cycles = self.layout.product_cycles(self.machine, shape, planes);
        self.add(kernel, ResiduePanel { band, ..panel }, workgroups, cycles);
    }
}

/// The launches that compute `work` with up to `most` moduli, unless they leave a verdict for the plain kernels in the ledger.
pub(super) fn plan(
    machine: &Machine,
    work: &Form,
    layout: Layout,
    ranks: Ranks,
    most: usize,
) -> Plan {
    let (whole, planes) = (layout.whole, layout.whole.parts * most);
    let [of_a, of_b, of_sums] = layout.panel.plane_bytes().map(|it| (it * planes) as u64);
    let [trial_a, trial_b] = whole.trial_bytes().map(|it| it as u64);
    let bytes = (of_a + of_b + of_sums).max(trial_a + trial_b);
    let imaginary = |factor: usize| match whole.parts == 2 && !(factor == BETA && work.accumulates)
    {
        true => Slot::Scalar(IMAGINARY[factor]),
        false => constant(DType::F64, 0),
    };
    let (operands, origins) = windows(machine, work, 1);
    let mut launcher = Launcher {
        machine,
        layout,
        ranks,
        operands,
        problem: Slot::Value(problem(work, origins, 0).to_bytes(ranks)),
        factors: [
            work.scalar(ALPHA),
            work.scalar(BETA),
            imaginary(ALPHA),
            imaginary(BETA),
        ],
        memory: [
            Slot::Operand(LEDGER, Window::first(whole.ledger_bytes() as u64)),
            Slot::Temporary(0, Window::first(bytes)),
        ],
        steps: Vec::new(),
    };
    let describe = |shape: Shape, matrix: usize, first: [usize; 2]| ResiduePanel {
        planes: [0, of_a],
        residues: of_a + of_b,
        first: first.map(|it| it as u32),
        rows: shape.rows.map(|it| it as u32),
        notes: [0, (whole.matrices * whole.rows[A]) as u32],
        noted: whole.rows.map(|it| it as u32),
        matrices: [matrix, shape.matrices].map(|it| it as u32),
        slices: whole.slices as u32,
        most: most as u32,
        is_trial: 0,
        band: 0,
        groups_of_a: 0,
        conjugated: [A, B, C]
            .map(|it| u32::from(work.operands[it].is_conjugated) << it)
            .iter()
            .sum(),
    };

    let trial = ResiduePanel {
        planes: [0, trial_a],
        is_trial: 1,
        ..describe(whole, 0, [0; 2])
    };
    launcher.prepare(ResidueKernel::Survey, trial, whole, [true; 2]);
    launcher.multiply(trial, whole, whole.parts);
    let mut held = [None; 2];
    for (shape, matrix, first) in layout.panels() {
        let (panel, wanted) = (
            describe(shape, matrix, first),
            first.map(|row| Some((matrix, row))),
        );
        launcher.prepare(
            ResidueKernel::Split,
            panel,
            shape,
            [A, B].map(|input| held[input] != wanted[input]),
        );
        held = wanted;
        launcher.multiply(panel, shape, planes);
        let cycles = machine.memory_cycles(3 * shape.parts * shape.plane_bytes()[C]);
        launcher.add(
            ResidueKernel::Join,
            panel,
            shape.tiles(ResidueKernel::Join),
            cycles,
        );
    }
    Plan {
        steps: launcher.steps,
        temporaries: vec![bytes],
        ..Plan::default()
    }
}
