//! Divides a product in residues into panels that fit the workspace, and predicts its time.

use crosskern_core::{DType, MatrixInstruction};
use crosskern_kernels::gpu::{ResidueKernel, ResiduePanel, moduli_counts};

use crate::form::{Form, extent};
use crate::gpu::machine::{LAUNCH, MAX_INDEX, Machine};

const SIDE: usize = ResiduePanel::SIDE;
const ROWS: usize = ResiduePanel::ROWS;
/// The share of the tensor cores' rate that `wgmma` reaches, and `mma.sync`, which is also bound to so many multiply-adds per cycle.
const EFFICIENCY: f64 = 0.85;
const MOST_MMA_RATE: f64 = 2000.0;
/// The cycles of a tile beside its products.
const TILE_CYCLES: f64 = 1500.0;
/// Operations in `f64` for each real number: to survey it, to split it, and for each modulus and in all to join it.
const F64_OPERATIONS: [f64; 4] = [3.0, 4.0, 4.5, 22.0];
/// More panels than this along one side cost more in splitting than there is to gain.
const MOST_CUTS: usize = 32;

/// The sizes of a product, with its rows and columns padded.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub parts: usize,
    pub matrices: usize,
    pub rows: [usize; 2],
    pub slices: usize,
}

impl Shape {
    pub fn of(work: &Form) -> Self {
        let [matrices, m, n, k] = work.groups().map(|group| extent(group));
        Self {
            parts: work.dtype.parts(),
            matrices,
            rows: [m, n].map(|it| it.next_multiple_of(ROWS)),
            slices: k.div_ceil(SIDE),
        }
    }

    /// The bytes of one plane of each input, and of the residues of one product.
    pub fn plane_bytes(&self) -> [usize; 3] {
        let ([m, n], k) = (self.rows, self.slices * SIDE);
        [m * k, n * k, m.saturating_mul(n)].map(|it| it.saturating_mul(self.matrices))
    }

    /// The bytes of the planes of magnitudes of each input.
    pub fn trial_bytes(&self) -> [usize; 2] {
        let [a, b, _] = self.plane_bytes();
        [a, b].map(|it| it.saturating_mul(self.parts * self.parts))
    }

    pub fn ledger_bytes(&self) -> usize {
        (1 + self.matrices * (self.rows[0] + self.rows[1])) * ResiduePanel::NOTE_BYTES
    }

    /// The workgroups of `kernel` for one plane of the output.
    pub fn tiles(&self, kernel: ResidueKernel) -> usize {
        let [rows, columns] = kernel.tile();
        self.matrices * (self.rows[0] / rows) * (self.rows[1] / columns)
    }
}

/// A product in panels, with the kernel that multiplies its planes.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub kernel: ResidueKernel,
    pub whole: Shape,
    /// The largest panel.
    pub panel: Shape,
}

impl Layout {
    /// The fastest whose planes fit in `room` bytes with the most moduli, and whose launches are short enough.
    pub fn best(
        machine: &Machine,
        kernel: ResidueKernel,
        whole: Shape,
        room: usize,
    ) -> Option<Self> {
        let counts = moduli_counts(whole.parts == 2);
        let sides = |all: usize| {
            let mut sides = Vec::from_iter(
                (1..=MOST_CUTS).map(|cuts| all.div_ceil(cuts).next_multiple_of(ROWS)),
            );
            sides.dedup();
            sides
        };
        let mut all = Vec::new();
        for m in sides(whole.rows[0]) {
            for n in sides(whole.rows[1]) {
                let one = Shape {
                    matrices: 1,
                    rows: [m, n],
                    ..whole
                };
                let bytes = one.plane_bytes().into_iter().fold(0, usize::saturating_add);
                let fitting = room / bytes.saturating_mul(whole.parts * counts.end());
                let most = fitting.min(if one.rows == whole.rows {
                    whole.matrices
                } else {
                    1
                });
                let matrices = whole
                    .matrices
                    .div_ceil(whole.matrices.div_ceil(most.max(1)));
                all.extend((most > 0).then_some(Self {
                    kernel,
                    whole,
                    panel: Shape { matrices, ..one },
                }));
            }
        }
        all.retain(|it| {
            !machine.is_too_long(it.product_cycles(
                machine,
                it.panel,
                it.whole.parts * counts.end(),
            ))
        });
        let trial = Self {
            kernel,
            whole,
            panel: whole,
        }
        .trial_cycles(machine);
        let fits = whole
            .trial_bytes()
            .into_iter()
            .fold(0, usize::saturating_add)
            <= room
            && whole.tiles(kernel) * whole.parts <= MAX_INDEX
            && !machine.is_too_long(trial);
        let cycles = |it: &Self| it.cycles(machine, *counts.start());
        all.into_iter()
            .filter(|_| fits)
            .min_by(|a, b| cycles(a).total_cmp(&cycles(b)))
    }

    /// Each panel with its first matrix and its first rows. Every other column of them runs upwards, so that it starts with the planes
    /// of `a` that the last has ended with.
    pub fn panels(&self) -> Vec<(Shape, usize, [usize; 2])> {
        let (whole, panel, mut all) = (self.whole, self.panel, Vec::new());
        let starts = |input: usize| (0..whole.rows[input]).step_by(panel.rows[input]);
        for matrix in (0..whole.matrices).step_by(panel.matrices) {
            for (nth, column) in starts(1).enumerate() {
                let mut rows = Vec::from_iter(starts(0));
                if nth % 2 == 1 {
                    rows.reverse();
                }
                all.extend(rows.into_iter().map(|row| {
                    let first = [row, column];
                    let shape = Shape {
                        matrices: panel.matrices.min(whole.matrices - matrix),
                        rows: [0, 1]
                            .map(|input| panel.rows[input].min(whole.rows[input] - first[input])),
                        ..panel
                    };
                    (shape, matrix, first)
                }));
            }
        }
        all
    }

    /// The time to multiply so many `planes` of `shape`.
    pub fn product_cycles(&self, machine: &Machine, shape: Shape, planes: usize) -> f64 {
        let rate = |instruction| {
            let unit = machine
                .info
                .capabilities
                .matrix_unit(instruction, DType::I8);
            EFFICIENCY * unit.map_or(1.0, |it| it.rate.into())
        };
        let rate = match self.kernel {
            ResidueKernel::Hopper => rate(MatrixInstruction::Wgmma),
            _ => rate(MatrixInstruction::Mma).min(MOST_MMA_RATE),
        };
        let terms = self.kernel.tile().iter().product::<usize>() * shape.slices * SIDE;
        let rounds = (planes * shape.tiles(self.kernel)).div_ceil(machine.units());
        let bytes = planes as f64 * shape.plane_bytes().map(|it| it as f64).iter().sum::<f64>();
        LAUNCH
            + (rounds as f64 * (terms as f64 / rate + TILE_CYCLES)).max(pass(machine, bytes, 0.0))
    }

    /// That of the survey and of the product of magnitudes.
    pub fn trial_cycles(&self, machine: &Machine) -> f64 {
        let (whole, [a, b, _]) = (self.whole, self.whole.plane_bytes());
        let reals = (a as f64 + b as f64) * whole.parts as f64;
        let doubled = Shape {
            slices: whole.parts * whole.slices,
            ..whole
        };
        pass(
            machine,
            reals * (8 + whole.parts) as f64,
            reals * F64_OPERATIONS[0],
        ) + self.product_cycles(machine, doubled, whole.parts)
    }

    /// The time of all, if the data needs `count` moduli.
    pub fn cycles(&self, machine: &Machine, count: usize) -> f64 {
        let (whole, [a, b, c]) = (
            self.whole,
            self.whole
                .plane_bytes()
                .map(|it| (it * self.whole.parts) as f64),
        );
        let [down, across] =
            [0, 1].map(|input| whole.rows[input].div_ceil(self.panel.rows[input]) as f64);
        let panels = down * across * whole.matrices.div_ceil(self.panel.matrices) as f64;
        let split = b + a * (across - (across - 1.0) / down);
        let (bytes, [_, splitting, each, joining]) = (8.0 + count as f64, F64_OPERATIONS);
        // The last panels may be smaller.
        let share = c / (panels * (self.panel.plane_bytes()[2] * whole.parts) as f64);
        self.trial_cycles(machine)
            + pass(machine, split * bytes, split * splitting)
            + pass(machine, c * bytes, c * (each * count as f64 + joining))
            + panels
                * (2.0 * LAUNCH
                    + share * self.product_cycles(machine, self.panel, whole.parts * count))
    }
}

/// The time of a kernel that moves so many `bytes`, with so many `operations` in `f64`.
fn pass(machine: &Machine, bytes: f64, operations: f64) -> f64 {
    let moving = bytes / (machine.memory_rate() * machine.units() as f64);
    LAUNCH + moving.max(machine.arithmetic_cycles(operations))
}
