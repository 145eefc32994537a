//! Gives each value a register, and reuses those of values that are read no more.

use crate::program::{Id, Level, Program, Schedule};

/// A cache line of the registers' memory.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Line(#[allow(dead_code, reason = "it is reached through pointers")] [u8; 64]);

impl Line {
    pub const ZERO: Self = Self([0; 64]);
}

/// A node, and the register that it is computed into. That is never one of its inputs'.
pub(super) type Placed = (Id, usize);

/// The registers of one pass.
#[derive(Default)]
pub(super) struct PassRegisters {
    pub rows: Vec<Placed>,
    /// The rows' values that terms first read here, each with the register in which it is repeated.
    pub spreads: Vec<Placed>,
    pub terms: Vec<Placed>,
    /// The register after that of a reduction holds its partial results.
    pub reductions: Vec<Placed>,
}

pub(super) struct Registers {
    pub launch: Vec<Placed>,
    pub passes: Vec<PassRegisters>,
    /// The nodes whose values for each term outlast their pass.
    pub kept: Vec<Id>,
    /// Holds narrow elements on their way in or out.
    pub staging: usize,
    /// The bytes from one register to the next: an odd number of lines, so that they fall into
    /// different sets of the cache.
    pub pitch: usize,
    count: usize,
}

impl Registers {
    /// Registers of `values` values of up to 8 bytes.
    pub fn new(program: &Program, schedule: &Schedule, values: usize) -> Self {
        let mut all = Self {
            launch: Vec::new(),
            passes: Vec::new(),
            kept: Vec::new(),
            staging: 0,
            pitch: (values.div_ceil(8) | 1) * size_of::<Line>(),
            count: 1,
        };
        all.launch = Vec::from_iter(schedule.launch.iter().map(|&id| (id, all.fresh(1))));
        // A register that one list has freed is free in every later one.
        let (mut free, mut is_spread) = (Vec::new(), vec![false; program.nodes.len()]);
        for (nth, pass) in schedule.passes.iter().enumerate() {
            let is_last = nth + 1 == schedule.passes.len() && !schedule.stores_terms;
            let rows = all.place(program, &pass.rows, &mut free, |id| {
                !is_last || is_stored(program, id)
            });
            let mut spreads = Vec::new();
            for id in schedule
                .reads(program, pass)
                .filter(|&id| schedule.levels[id] == Level::Row)
            {
                if !std::mem::replace(&mut is_spread[id], true) {
                    spreads.push((id, all.fresh(1)));
                }
            }
            let reductions = Vec::from_iter(pass.reductions.iter().map(|&id| (id, all.fresh(2))));
            let outlasts = |id: Id| {
                let is_reduced = |&it: &Id| program.nodes[it].op.args().contains(&id);
                is_stored(program, id)
                    || pass.reductions.iter().any(is_reduced)
                    || schedule.is_kept(program, nth, id)
            };
            let terms = all.place(program, &pass.terms, &mut free, outlasts);
            all.kept.extend(
                pass.terms
                    .iter()
                    .filter(|&&id| schedule.is_kept(program, nth, id)),
            );
            all.passes.push(PassRegisters {
                rows,
                spreads,
                terms,
                reductions,
            });
        }
        all
    }

    pub fn bytes(&self) -> usize {
        self.count * self.pitch
    }

    fn fresh(&mut self, count: usize) -> usize {
        self.count += count;
        self.count - count
    }

    /// Places `nodes`, which are computed in turn. One that `outlasts` them has a register of its own, since
    /// the next block of a row would otherwise write over it.
    fn place(
        &mut self,
        program: &Program,
        nodes: &[Id],
        free: &mut Vec<usize>,
        outlasts: impl Fn(Id) -> bool,
    ) -> Vec<Placed> {
        let (mut placed, mut live) = (Vec::new(), Vec::<Placed>::new());
        for (nth, &id) in nodes.iter().enumerate() {
            let reused = if outlasts(id) { None } else { free.pop() };
            let register = reused.unwrap_or_else(|| self.fresh(1));
            placed.push((id, register));
            live.extend((!outlasts(id)).then_some((id, register)));
            let is_read = |id: Id| {
                nodes[nth + 1..]
                    .iter()
                    .any(|&it| program.nodes[it].op.args().contains(&id))
            };
            free.extend(live.extract_if(.., |it| !is_read(it.0)).map(|it| it.1));
        }
        placed
    }
}

fn is_stored(program: &Program, id: Id) -> bool {
    program.stores.iter().any(|store| store.1 == id)
}
