//! Plans `f64-split` and `c64-split`: exact products of bytes, from which the Chinese remainder theorem gives the sums.
//!
//! Only the device sees how many moduli the data needs. So the launches of the plain plan follow, and each first reads
//! whether it is wanted.

mod launch;
mod layout;

use crosskern_core::{DType, DeviceInfo, MatrixInstruction, Plan, Precision, Slot, Source, Window};
use crosskern_kernels::gpu::{Ranks, ResidueKernel, ResiduePanel, moduli_counts};

use super::interface::rank;
use super::limits::Excess;
use super::machine::Machine;
use super::pieces;
use super::steps;
use super::workspace::has_plain_inputs;
use crate::form::{A, B, C, Form, Obstacle, extent};
use crate::gpu::access::spacing;
use crate::{Settings, TensorCores, sequence};
use layout::{Layout, Shape};

/// The ledger is the job's operand with this number until the plans are joined, since each numbers its temporaries from 0.
const LEDGER: usize = usize::MAX - 1;
/// Work that does not fit is not cut below this many rows, columns or terms.
const LEAST_PIECE: usize = 1024;
/// The share of its unit's rate that a large plain product reaches.
const PLAIN_EFFICIENCY: f64 = 0.95;

/// Plans a piece in the operands' own precision.
type PlainPlanner<'a> = &'a dyn Fn(&Settings, &Form) -> Result<Plan, Obstacle>;

fn name(kernel: ResidueKernel) -> &'static str {
    match kernel {
        ResidueKernel::Hopper => "hopper-residues",
        _ => "mma-residues",
    }
}

/// Those that multiply planes on `machine`, the fastest first.
fn kernels(machine: &Machine) -> impl Iterator<Item = ResidueKernel> {
    let all = [
        (
            ResidueKernel::Hopper,
            TensorCores::Wgmma,
            MatrixInstruction::Wgmma,
        ),
        (ResidueKernel::Mma, TensorCores::Mma, MatrixInstruction::Mma),
    ];
    let serves = |&(kernel, generation, instruction): &(ResidueKernel, _, _)| {
        generation <= machine.tensor_cores
            && machine
                .info
                .capabilities
                .matrix_unit(instruction, DType::I8)
                .is_some()
            && kernel.local_bytes() <= machine.info.limits.local_bytes
            && kernel.threads() <= machine.max_threads()
    };
    all.into_iter().filter(serves).map(|it| it.0)
}

pub(super) fn candidates(machine: &Machine, settings: &Settings) -> Vec<String> {
    let is_split = machine.dtype == DType::F64 && settings.precision == Precision::F64Split;
    kernels(machine)
        .filter(|_| is_split)
        .map(|it| name(it).into())
        .collect()
}

/// Each kernel, with real and complex numbers taking turns.
pub(super) fn samples(machine: &Machine) -> Vec<Source> {
    let mut all = Vec::from_iter(kernels(machine).filter(|_| machine.dtype == DType::F64));
    if !all.is_empty() {
        all.extend([
            ResidueKernel::Survey,
            ResidueKernel::Split,
            ResidueKernel::Join,
        ]);
    }
    let source = |(nth, kernel): (usize, ResidueKernel)| kernel.source(nth % 2 == 1, Ranks([1; 4]));
    all.into_iter().enumerate().map(source).collect()
}

/// Whether `settings` ask for residues, and `work` is a product that they can compute.
pub(crate) fn is_for_residues(settings: &Settings, work: &Form) -> bool {
    let is_product = work.is_plain && work.inputs == 2 && !work.k.is_empty();
    let has_one_type = has_plain_inputs(work) && work.types()[C] == work.dtype;
    settings.precision == Precision::F64Split
        && work.dtype.real() == DType::F64
        && is_product
        && has_one_type
}

/// Whether `work` is a product with an epilogue, whose sums alone would be faster in the residues that `settings` ask for.
pub(crate) fn hides_residues(info: &DeviceInfo, settings: &Settings, work: &Form) -> bool {
    if settings.precision != Precision::F64Split || work.is_plain || !work.is_float_product() {
        return false;
    }
    let machine = Machine::new(info, DType::F64, settings);
    let pays = |kernel| match settings.candidate.as_deref() {
        Some(demand) => demand == name(kernel),
        None => pays_at_best(&machine, kernel, work),
    };
    work.dtype == DType::F64 && has_plain_inputs(work) && kernels(&machine).any(pays)
}

/// Whether residues are faster than the plain kernels where the workspace has room for all.
fn pays_at_best(machine: &Machine, kernel: ResidueKernel, work: &Form) -> bool {
    let whole = Shape::of(work);
    let layout = Layout {
        kernel,
        whole,
        panel: whole,
    };
    layout.cycles(machine, *moduli_counts(whole.parts == 2).start()) < plain_cycles(machine, work)
}

/// The time of the plain kernels, at their best.
fn plain_cycles(machine: &Machine, work: &Form) -> f64 {
    let unit = machine
        .info
        .capabilities
        .matrix_unit(MatrixInstruction::Mma, DType::F64);
    let rate = unit
        .map_or(0.0, |it| f64::from(it.rate))
        .max(machine.arithmetic_rate());
    work.terms() as f64 * work.dtype.parts().pow(2) as f64
        / (PLAIN_EFFICIENCY * rate * machine.units() as f64)
}

/// A piece of the work, with its layout and its most moduli unless the plain kernels are faster.
type Piece = (Form, Option<(Layout, usize)>);

/// How to compute `work`, or how to cut it first.
fn decide(
    machine: &Machine,
    (kernel, is_forced): (ResidueKernel, bool),
    work: &Form,
) -> Result<Piece, Excess> {
    // The kernel that joins residues writes along n.
    let work = match spacing(&work.m, C) < spacing(&work.n, C) {
        true => work.swapped(),
        false => work.clone(),
    };
    let (whole, terms) = (Shape::of(&work), extent(&work.k));
    let (counts, plain) = (
        moduli_counts(whole.parts == 2),
        plain_cycles(machine, &work),
    );
    let pays = |layout: &Layout, count| is_forced || layout.cycles(machine, count) < plain;
    let has_few_axes = ranks(&work).0.iter().sum::<u32>() <= Ranks::MAX_SLOTS;
    if !has_few_axes || !(is_forced || pays_at_best(machine, kernel, &work)) {
        return Ok((work, None));
    }
    let room = (8 * machine.workspace_elements()).saturating_sub(whole.ledger_bytes());
    let least = Shape {
        matrices: 1,
        rows: whole.rows.map(|it| it.min(LEAST_PIECE)),
        slices: whole.slices.min(LEAST_PIECE / ResiduePanel::SIDE),
        ..whole
    };
    // Where not even the least piece fits, cutting gains nothing.
    if Layout::best(machine, kernel, least, 8 * machine.workspace_elements()).is_none() {
        return Ok((work, None));
    }
    let best =
        Layout::best(machine, kernel, whole, room).filter(|_| terms <= ResiduePanel::MOST_TERMS);
    // A long sum leaves room only for small panels, whose inputs are split many times over.
    let cycles = |layout: Layout| layout.cycles(machine, *counts.start());
    let half = Layout::best(
        machine,
        kernel,
        Shape {
            slices: whole.slices.div_ceil(2),
            ..whole
        },
        room,
    );
    if terms >= 2 * LEAST_PIECE
        && best
            .zip(half)
            .is_some_and(|(all, half)| 2.0 * cycles(half) < cycles(all))
    {
        return Err(Excess::Terms);
    }
    if let Some(layout) = best.filter(|it| pays(it, *counts.start())) {
        let most = counts.rev().find(|&count| pays(&layout, count));
        return Ok((work, most.map(|most| (layout, most))));
    }
    let outputs = whole.rows[A].max(whole.rows[B]);
    match terms > outputs || terms > ResiduePanel::MOST_TERMS {
        true if terms >= 2 * LEAST_PIECE => Err(Excess::Terms),
        false if outputs >= 2 * LEAST_PIECE => Err(Excess::Outputs),
        _ if whole.matrices > 1 && best.is_none() => Err(Excess::Outputs),
        _ => Ok((work, None)),
    }
}

fn ranks(work: &Form) -> Ranks {
    Ranks(work.groups().map(|group| rank(group.len())))
}

/// `plain`, with launches that run only if the ledger says so.
fn on_standby(mut plain: Plan) -> Plan {
    let ledger = Slot::Operand(LEDGER, Window::first(ResiduePanel::NOTE_BYTES as u64));
    for step in &mut plain.steps {
        *step = steps::on_standby(step, ledger.clone(), ResiduePanel::VERDICT);
    }
    plain
}

/// The plan of `work`, which [is for residues](is_for_residues). It is the plain one where that is predicted to be faster.
pub(crate) fn plan_in_residues(
    info: &DeviceInfo,
    settings: &Settings,
    work: &Form,
    plan_plain: PlainPlanner<'_>,
) -> Result<Plan, Obstacle> {
    let (machine, demand) = (
        Machine::new(info, DType::F64, settings),
        settings.candidate.as_deref(),
    );
    let kernel = kernels(&machine).find(|&it| demand.is_none_or(|demand| demand == name(it)));
    let mut plain = Settings {
        precision: Precision::Full,
        winners: None,
        ..settings.clone()
    };
    let mut all = Vec::new();
    if let Some(kernel) = kernel {
        plain.candidate = None;
        pieces::cover(&machine, work, &mut |piece| {
            decide(&machine, (kernel, demand.is_some()), piece).map(|it| all.push(it))
        })?;
    }
    let layouts = || all.iter().filter_map(|it| it.1).map(|it| it.0);
    let Some(first) = layouts().next() else {
        return plan_plain(&plain, work);
    };
    let ledger = layouts()
        .map(|it| it.whole.ledger_bytes() as u64)
        .fold(0, u64::max);
    // The plain plans reuse the memory of the planes.
    let cap = settings.workspace_bytes.saturating_sub(ledger);
    let plans = sequence::within_workspace(
        &Settings {
            workspace_bytes: cap,
            ..plain
        },
        |plain| {
            let mut plans = Vec::new();
            for (piece, decision) in &all {
                let own = plan_plain(plain, piece)?;
                match *decision {
                    Some((layout, most)) => plans.extend([
                        launch::plan(&machine, piece, layout, ranks(piece), most),
                        on_standby(own),
                    ]),
                    None => plans.push(own),
                }
            }
            Ok::<_, Obstacle>(plans)
        },
    )?;
    let joined = sequence::join(plans, 0, &[ledger], |_, slot| match *slot {
        Slot::Operand(LEDGER, window) => Slot::Temporary(0, window),
        _ => slot.clone(),
    });
    let mut words = vec![name(first.kernel).to_owned()];
    let [m, n] = first.panel.rows;
    words.extend((first.panel.rows != first.whole.rows).then(|| format!("panels of {m}x{n}")));
    words.extend((all.len() > 1).then(|| format!("in {} pieces", all.len())));
    Ok(Plan {
        candidates: words[..1].into(),
        configuration: words.join(", "),
        ..joined
    })
}
