//! Plans products on WGSL's cooperative matrices, through planes of `f16` numbers in the workspace.
//!
//! Inputs of other types are scaled to fit those. Only the device sees whether the data allows that, so the launches of a
//! portable kernel follow, which first read whether they are wanted.

use crosskern_core::{DType, MatrixInstruction, MatrixUnit, Precision, Slot, Source, Step, Window};
use crosskern_kernels::gpu::{Cooperative, CooperativeSchedule, Kernel};

use super::access::{has_vectors, spacing};
use super::direct::Direct;
use super::family::{Family, Offer, is_for_tiles};
use super::interface::check_arguments;
use super::limits::Excess;
use super::machine::{CACHE_RATE, LATENCY, LAUNCH, Machine};
use super::mma::is_too_short_to_split;
use super::model::contending;
use super::steps::{self, Builder, Extent, plain_variant};
use super::tiled::Tiled;
use crate::TensorCores;
use crate::form::{A, B, C, Form, extent};

/// The temporary that holds the ledger. The portable kernels have those before it.
const LEDGER: usize = 4;
/// The inputs, the output, the planes and the ledger.
const BINDINGS: u32 = 5;
/// The slices of a workgroup that packs: while it measures, and while it writes.
const SPANS: [usize; 2] = [8, 2];
/// Work whose planes do not fit is not cut below this many rows or terms.
const LEAST_PIECE: usize = 512;
/// The share of the unit's rate that a subgroup reaches with 16 matrices of sums, and with fewer.
const EFFICIENCY: [f64; 2] = [0.27, 0.2];
/// The workgroups that share a compute unit, and the cycles to store each of their outputs.
const RESIDENT: usize = 2;
const STORE_CYCLES: f64 = 0.6;
/// The instructions to pack an element: as it is, and scaled.
const PACKING: [f64; 2] = [25.0, 110.0];

pub(super) struct Matrices;

/// The unit for the machine's type, if the settings allow it.
pub(super) fn unit(machine: &Machine) -> Option<MatrixUnit> {
    let unit = machine
        .info
        .capabilities
        .matrix_unit(MatrixInstruction::Cooperative, machine.dtype);
    unit.filter(|_| machine.tensor_cores > TensorCores::Off)
}

/// The kernel with the smallest tile, for `f16`.
pub(super) fn smallest(machine: &Machine, unit: MatrixUnit) -> Cooperative {
    Cooperative {
        side: unit.shape[0],
        subgroup: machine.info.capabilities.largest_subgroup,
        tile: [64, 64],
        planes: 1,
        is_scaled: false,
        vector: false,
    }
}

/// A kernel for each tile that fits the device.
fn kernels(machine: &Machine) -> Vec<Cooperative> {
    let is_asked_for = machine.dtype != DType::F32 || machine.precision != Precision::Full;
    let has_room = machine.info.limits.bindings >= BINDINGS
        && machine.max_threads() >= Cooperative::PACKING_THREADS;
    let Some(unit) = unit(machine).filter(|_| is_asked_for && has_room) else {
        return Vec::new();
    };
    let planes = 1 + u32::from(machine.precision == Precision::F32Split);
    let kernel = |tile| Cooperative {
        tile,
        planes,
        is_scaled: machine.dtype != DType::F16,
        ..smallest(machine, unit)
    };
    // Small matrices need as many registers for a quarter of the tile.
    let large = (unit.shape[0] == 16).then_some([128, 128 / planes]);
    let all = large.into_iter().chain([[64, 64]]).map(kernel);
    all.filter(|it| it.local_bytes() <= machine.local_bytes())
        .collect()
}

fn name(kernel: &Cooperative) -> String {
    format!("cooperative-{}x{}", kernel.tile[0], kernel.tile[1])
}

impl Family for Matrices {
    fn candidates(&self, machine: &Machine) -> Vec<String> {
        kernels(machine).iter().map(name).collect()
    }

    fn offer(
        &self,
        machine: &Machine,
        work: &Form,
        demand: Option<&str>,
    ) -> Option<Box<dyn Offer>> {
        let is_short = demand.is_none() && is_too_short_to_split(machine.precision, work);
        let is_whole = machine.splits.is_none_or(|splits| splits == 1);
        let can_serve = is_for_tiles(work, demand) && !work.k.is_empty() && !is_short && is_whole;
        let wanted = kernels(machine)
            .into_iter()
            .filter(|it| can_serve && demand.is_none_or(|demand| demand == name(it)));
        let choices = wanted.filter_map(|kernel| Choice::new(machine, work, kernel));
        Some(Box::new(
            choices.min_by(|a, b| a.cycles.total_cmp(&b.cycles))?,
        ))
    }

    fn samples(&self, machine: &Machine) -> Vec<Source> {
        let split = Machine {
            precision: Precision::F32Split,
            ..*machine
        };
        let kernels = kernels(if machine.dtype == DType::F32 {
            &split
        } else {
            machine
        });
        let both = kernels
            .into_iter()
            .flat_map(|it| [Kernel::PackPlanes(it), Kernel::Cooperative(it)]);
        both.map(|it| it.source(&plain_variant(machine))).collect()
    }
}

struct Choice {
    work: Form,
    kernel: Cooperative,
    /// What must be cut first.
    excess: Option<Excess>,
    cycles: f64,
}

/// The matrices, the padded rows of both inputs, and the padded terms.
fn padded(work: &Form, kernel: Cooperative) -> [usize; 4] {
    let units = [
        1,
        kernel.tile[0] as usize,
        kernel.tile[1] as usize,
        Cooperative::SLICE,
    ];
    std::array::from_fn(|group| extent(work.groups()[group]).next_multiple_of(units[group]))
}

/// The bytes of the planes and of the ledger.
fn bytes(kernel: Cooperative, [batch, m, n, k]: [usize; 4]) -> [u64; 2] {
    let rows = batch * (m + n);
    let noted = if kernel.is_scaled { rows } else { 0 };
    [
        (rows as u64).saturating_mul((2 * kernel.planes as usize * k) as u64),
        4 * Cooperative::ledger_words(noted) as u64,
    ]
}

impl Choice {
    fn new(machine: &Machine, work: &Form, kernel: Cooperative) -> Option<Self> {
        // The output is written along n.
        let is_swapped = spacing(&work.m, C) < spacing(&work.n, C);
        let work = if is_swapped {
            work.swapped()
        } else {
            work.clone()
        };
        let (mut sizes, mut pieces, mut excess) = (padded(&work, kernel), 1.0, None);
        let room = (machine.workspace_elements() * machine.dtype.size()) as u64;
        while bytes(kernel, sizes)
            .into_iter()
            .fold(0, u64::saturating_add)
            > room
        {
            let [batch, m, n, k] = sizes;
            let (group, cut) = match batch > 1 {
                true => (0, Excess::Outputs),
                false if k > m.max(n) && k >= 2 * LEAST_PIECE => (3, Excess::Terms),
                false if m.max(n) >= 2 * LEAST_PIECE => (
                    1 + usize::from(n > m),
                    Excess::Rows(usize::from((n > m) != is_swapped)),
                ),
                false => return None,
            };
            (sizes[group], pieces, excess) =
                (sizes[group].div_ceil(2), 2.0 * pieces, excess.or(Some(cut)));
        }
        let is_endless = sizes[3] / Cooperative::SLICE > machine.max_iterations();
        let kernel = Cooperative {
            vector: has_vectors(&work, &work.n, C),
            ..kernel
        };
        Some(Self {
            cycles: pieces
                * (packing_cycles(machine, kernel, sizes) + product_cycles(machine, kernel, sizes)),
            excess: excess.or(is_endless.then_some(Excess::Terms)),
            work,
            kernel,
        })
    }
}

/// That of all launches but the product's.
fn packing_cycles(machine: &Machine, kernel: Cooperative, [batch, m, n, k]: [usize; 4]) -> f64 {
    let (elements, is_scaled) = (batch * (m + n) * k, usize::from(kernel.is_scaled));
    let moving = machine.memory_cycles(elements * (2 + is_scaled));
    (1 + 3 * is_scaled) as f64 * LAUNCH
        + contending(
            moving,
            machine.issue_cycles(PACKING[is_scaled] * elements as f64),
        )
}

fn product_cycles(machine: &Machine, kernel: Cooperative, [batch, m, n, k]: [usize; 4]) -> f64 {
    let ([rows, columns], planes) = (kernel.tile.map(f64::from), f64::from(kernel.planes));
    let has_many_sums = rows * columns * planes >= f64::from(64 * kernel.side * kernel.side);
    let rate =
        unit(machine).map_or(1.0, |it| it.rate.into()) * EFFICIENCY[usize::from(!has_many_sums)];
    let term = (rows * columns * (2.0 * planes - 1.0) / rate)
        .max(2.0 * planes * (rows + columns) / CACHE_RATE);
    let workgroups = batch * m.div_ceil(rows as usize) * n.div_ceil(columns as usize);
    let each = workgroups.div_ceil(machine.units());
    let busy = each as f64 * (k as f64 * term + rows * columns * STORE_CYCLES);
    // Two planes leave no registers to load ahead.
    let latency = planes * planes * LATENCY;
    let waiting = (each.div_ceil(RESIDENT) * (k / Cooperative::SLICE + 4)) as f64 * latency;
    contending(
        contending(busy, waiting),
        machine.memory_cycles(batch * m * n),
    )
}

impl Offer for Choice {
    fn cycles(&self) -> f64 {
        self.cycles
    }

    fn emit(&self, builder: &mut Builder) -> Result<(), Excess> {
        self.excess.map_or(Ok(()), Err)?;
        let (machine, work, kernel) = (builder.machine(), &self.work, self.kernel);
        let sizes @ [batch, m, n, k] = padded(work, kernel);
        let (slices, [plane_bytes, ledger_bytes]) = (k / Cooperative::SLICE, bytes(kernel, sizes));
        let ledger = Slot::Temporary(LEDGER, Window::first(ledger_bytes));
        let tiles = [m / kernel.tile[A] as usize, n / kernel.tile[B] as usize];
        let common = CooperativeSchedule {
            tiles: tiles.map(|it| it as u32),
            slices: slices as u32,
            b_blocks: (batch * m * k * kernel.planes as usize / 8) as u32,
            ..CooperativeSchedule::default()
        };
        let launch =
            |kernel, work: &Form, schedule: CooperativeSchedule, extent| -> Result<Step, Excess> {
                let mut step = steps::step(
                    machine,
                    kernel,
                    work,
                    Some(bytemuck::bytes_of(&schedule)),
                    extent,
                )?;
                step.args.extend([
                    Slot::Temporary(0, Window::first(plane_bytes)),
                    ledger.clone(),
                ]);
                check_arguments(machine, work, &step.args).map(|()| step)
            };
        let pack = |pass: usize| {
            let span = SPANS[pass.max(1) - 1];
            let [of_a, of_b] =
                [m, n].map(|rows| batch * rows / Cooperative::PACKED_ROWS * slices.div_ceil(span));
            let workgroups = match pass {
                0 => (ledger_bytes as usize / 4).div_ceil(Cooperative::PACKING_THREADS as usize),
                _ => of_a + of_b,
            };
            let schedule = CooperativeSchedule {
                pass: pass as u32,
                span: span as u32,
                groups_of_a: of_a as u32,
                ..common
            };
            let cycles = if pass == 0 {
                LAUNCH
            } else {
                packing_cycles(machine, kernel, sizes)
            };
            launch(
                Kernel::PackPlanes(kernel),
                &work.bare_product(2),
                schedule,
                Extent::unsplit(workgroups, cycles),
            )
        };
        let passes = if kernel.is_scaled { 0..3 } else { 2..3 };
        let mut steps = passes.map(pack).collect::<Result<Vec<_>, _>>()?;
        let extent = Extent::unsplit(
            batch * tiles[A] * tiles[B],
            product_cycles(machine, kernel, sizes),
        );
        steps.push(launch(Kernel::Cooperative(kernel), work, common, extent)?);

        let mut standby = Builder::new(machine);
        if kernel.is_scaled {
            let rest = Machine {
                workspace_bytes: machine.workspace_bytes - ledger_bytes,
                ..*machine
            };
            let portable = Tiled
                .offer(&rest, work, None)
                .or_else(|| Direct.offer(&rest, work, None));
            portable
                .expect("the direct kernel takes any sum")
                .emit(&mut standby)?;
        }
        let standby = standby.finish().steps.into_iter();
        let standby = Vec::from_iter(
            standby.map(|step| steps::on_standby(&step, ledger.clone(), Cooperative::VERDICT)),
        );
        standby
            .iter()
            .try_for_each(|step| check_arguments(machine, work, &step.args))?;
        builder.add(vec![name(&kernel)], name(&kernel), steps);
        builder.append(standby);
        Ok(())
    }
}
