//! Turns a hand-written kernel and a form into a step, and steps into a plan.

use std::collections::HashMap;
use std::hash::Hash;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use crosskern_core::{DType, Language, Plan, Slot, Source, Step};
use crosskern_kernels::gpu::{AxisEntry, Epilogue, Kernel, Problem, Ranks, Variant, gated};
use parking_lot::Mutex;

use super::interface::{Described, RANK_STEP, check_arguments, rank};
use super::limits::{Excess, grid, window};
use super::machine::Machine;
use super::watchdog;
use crate::form::{A, ALPHA, Axis, B, BETA, C, Form, Home};

/// How much one launch has to do.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub workgroups: usize,
    /// The copies of its output that it writes, one for each split of k that no cluster joins.
    pub splits: usize,
    /// Its predicted time.
    pub cycles: f64,
}

impl Extent {
    pub fn unsplit(workgroups: usize, cycles: f64) -> Self {
        Self {
            workgroups,
            splits: 1,
            cycles,
        }
    }
}

/// Recent results that all plans share, such as the texts of kernels.
pub(super) struct Recent<K, V = Source>(LazyLock<Mutex<HashMap<K, Arc<V>>>>);

impl<K: Hash + Eq, V> Recent<K, V> {
    /// A full table is emptied.
    const MOST: usize = 512;

    pub const fn new() -> Self {
        Self(LazyLock::new(Mutex::default))
    }

    /// Other threads do not wait while `make` runs.
    pub fn get(&self, key: K, make: impl FnOnce(&K) -> V) -> Arc<V> {
        if let Some(known) = self.0.lock().get(&key) {
            return Arc::clone(known);
        }
        let (made, mut known) = (Arc::new(make(&key)), self.0.lock());
        if known.len() >= Self::MOST {
            known.clear();
        }
        Arc::clone(known.entry(key).or_insert(made))
    }
}

/// Collects the steps of a plan.
pub(super) struct Builder<'a> {
    machine: &'a Machine<'a>,
    plan: Plan,
    pieces: usize,
}

impl<'a> Builder<'a> {
    pub fn new(machine: &'a Machine<'a>) -> Self {
        Self {
            machine,
            plan: Plan::default(),
            pieces: 0,
        }
    }

    pub fn machine(&self) -> &'a Machine<'a> {
        self.machine
    }

    /// Adds the steps that compute one piece, on a configuration that is each of `candidates`.
    pub fn add(
        &mut self,
        candidates: Vec<String>,
        configuration: String,
        steps: impl IntoIterator<Item = Step>,
    ) {
        if self.pieces == 0 {
            (self.plan.candidates, self.plan.configuration) = (candidates, configuration);
        }
        self.pieces += 1;
        let machine = self.machine;
        self.append(
            steps
                .into_iter()
                .flat_map(|step| watchdog::in_ranges(machine, step)),
        );
    }

    /// Adds steps to the last piece, each of which is short enough already.
    pub fn append(&mut self, steps: impl IntoIterator<Item = Step>) {
        for step in steps {
            for slot in &step.args {
                if let &Slot::Temporary(nth, window) = slot {
                    let all = &mut self.plan.temporaries;
                    all.resize(all.len().max(nth + 1), 0);
                    all[nth] = all[nth].max(window.offset + window.bytes);
                }
            }
            self.plan.steps.push(step);
        }
    }

    pub fn finish(mut self) -> Plan {
        if self.pieces > 1 {
            self.plan.configuration += &format!(", in {} pieces", self.pieces);
        }
        self.plan
    }
}

/// What is bound as `a`, `b` and `c`. A missing input is bound to the other, which the kernel leaves alone.
fn bound_operands(work: &Form) -> [usize; 3] {
    [A, if work.inputs == 2 { B } else { A }, C]
}

/// The windows of those three, with `splits` copies of the output, and where each operand's element at
/// index zero lies in its own.
pub(super) fn windows(machine: &Machine, work: &Form, splits: usize) -> (Vec<Slot>, [u64; 3]) {
    let mut slots = Vec::new();
    let origins = bound_operands(work).map(|operand| {
        let (Range { start, end }, own) = (work.span(operand), work.operands[operand]);
        let copies = if operand == C { splits } else { 1 };
        let window = window(machine, own.dtype, start..start + (end - start) * copies);
        slots.push(own.home.slot(window));
        own.offset as u64 - window.offset / own.dtype.size() as u64
    });
    (slots, origins)
}

/// The axes of `work`, for windows with these `origins`.
pub(super) fn problem(work: &Form, origins: [u64; 3], workgroups: usize) -> Problem {
    let entry = |axis: &Axis| AxisEntry {
        size: axis.size as u32,
        strides: axis.main_strides().map(|stride| stride as i32),
    };
    Problem {
        origins,
        workgroups: workgroups as u32,
        groups: work.groups().map(|group| group.iter().map(entry).collect()),
    }
}

/// A launch of `kernel` on `work`.
pub(super) fn step(
    machine: &Machine,
    kernel: Kernel,
    work: &Form,
    schedule: Option<&[u8]>,
    extent: Extent,
) -> Result<Step, Excess> {
    static TEXTS: Recent<(Kernel, Variant)> = Recent::new();
    let (workgroups, splits) = (extent.workgroups, extent.splits);
    watchdog::check(machine, work, workgroups, extent.cycles)?;
    let grid = grid(machine, workgroups, kernel.threads())?;
    let ranks = ranks(kernel, work)?;
    let (mut args, origins) = windows(machine, work, splits);
    let bound = bound_operands(work);
    args.push(Slot::Value(
        problem(work, origins, workgroups).to_bytes(ranks),
    ));
    args.extend(schedule.map(|bytes| Slot::Value(bytes.to_vec())));
    let factors = (!work.is_plain).then(|| work.bare_product(work.inputs));
    args.extend([ALPHA, BETA].map(|number| factors.as_ref().unwrap_or(work).scalar(number)));

    let mut variant = Variant {
        language: machine.info.language,
        shares_buffer: bound[..2]
            .iter()
            .any(|&input| work.is_in_written_buffer(input)),
        epilogue: None,
        dtypes: bound.map(|operand| work.operands[operand].dtype),
        ranks,
    };
    if let Some(program) = work.epilogue() {
        let [batch, m, n, _] = ranks.0;
        let described = Described::new(
            machine,
            work,
            (Arc::new(program), ""),
            ([batch, m, n, 0], None),
            None,
        )?;
        let mut epilogue = Epilogue(described.interface.clone());
        // WGSL then has both inputs as writable, and so must have all that may lie in their buffers.
        if variant.shares_buffer && variant.language == Language::Wgsl {
            epilogue
                .0
                .bindings
                .iter_mut()
                .for_each(|it| it.is_shared = true);
        }
        args.extend(described.arguments(0..epilogue.0.bindings.len(), &epilogue.words(), |_| 0));
        check_arguments(machine, work, &args)?;
        variant.epilogue = Some(epilogue);
    }
    debug_assert!(
        bound
            .iter()
            .all(|&it| work.operands[it].home != Home::Nowhere)
    );
    let source = TEXTS.get((kernel, variant), |(kernel, variant)| {
        kernel.source(variant)
    });
    let mut step = Step::new(source, grid, args);
    step.predicted = Some(machine.time(extent.cycles));
    Ok(step)
}

/// `step`, which then runs only if this `word` of `ledger` is set.
pub(super) fn on_standby(step: &Step, ledger: Slot, word: usize) -> Step {
    type Text = (String, Vec<(String, String)>, usize);
    static TEXTS: Recent<Text> = Recent::new();
    let key = (
        step.source.code().into(),
        step.source.defines().into(),
        word,
    );
    let source = TEXTS.get(key, |_| gated(&step.source, word));
    let mut own = Step::new(source, step.grid, [&step.args[..], &[ledger]].concat());
    own.predicted = step.predicted;
    own
}

/// The shape of the table of axes.
fn ranks(kernel: Kernel, work: &Form) -> Result<Ranks, Excess> {
    let mut ranks = work.groups().map(|group| rank(group.len()));
    // Their tables are made once per workgroup, so spare slots cost next to nothing.
    let has_tables = !matches!(kernel, Kernel::Hopper(_) | Kernel::Lines { .. });
    if has_tables && ranks.iter().any(|&rank| rank > 1) {
        (ranks[..3].iter_mut()).for_each(|rank| *rank = RANK_STEP.max(*rank));
    }
    match ranks.iter().sum::<u32>() > Ranks::MAX_SLOTS {
        true => Err(Excess::Axes),
        false => Ok(Ranks(ranks)),
    }
}

/// The variant for separate buffers and one axis per group.
pub(super) fn plain_variant(machine: &Machine) -> Variant {
    Variant {
        language: machine.info.language,
        dtypes: [machine.dtype; 3],
        ranks: Ranks([1; 4]),
        shares_buffer: false,
        epilogue: None,
    }
}

/// The texts of `kernels` as samples. The parameters that all kernels share take turns, and the 16-bit
/// types, which differ only in their conversions, each get a few of the kernels.
pub(super) fn sampled(machine: &Machine, kernels: impl IntoIterator<Item = Kernel>) -> Vec<Source> {
    let turn = usize::from(machine.dtype == DType::BF16);
    let is_due = |(nth, _): &(usize, Kernel)| {
        machine.dtype == machine.dtype.accumulator() || nth % 4 == turn
    };
    let source = |(nth, kernel): (usize, Kernel)| {
        let is_general = nth % 5 % 3 == 1;
        kernel.source(&Variant {
            ranks: Ranks([if is_general { RANK_STEP } else { 1 }; 4]),
            shares_buffer: is_general,
            ..plain_variant(machine)
        })
    };
    kernels
        .into_iter()
        .enumerate()
        .filter(is_due)
        .map(source)
        .collect()
}
