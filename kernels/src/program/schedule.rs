//! Orders the nodes of a program into passes over the reduced axes.

use super::{Id, Op, Program};

/// How often a node takes a new value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// Once in a launch.
    Launch,
    /// Once for each index of the kept axes, which is called a row.
    Row,
    /// For each term of a row.
    Term,
}

/// One pass over a row's terms.
#[derive(Clone, Debug, Default)]
pub struct Pass {
    /// The row's nodes that are computed before it.
    pub rows: Vec<Id>,
    /// The nodes that are computed for each term.
    pub terms: Vec<Id>,
    /// The reductions that it completes. The last pass has none, and stores.
    pub reductions: Vec<Id>,
}

/// The order in which a kernel computes a program.
#[derive(Clone, Debug)]
pub struct Schedule {
    /// That of each node.
    pub levels: Vec<Level>,
    /// The nodes that come before all rows.
    pub launch: Vec<Id>,
    /// A reduction comes one pass after those that it reads.
    pub passes: Vec<Pass>,
    /// Whether the last pass runs over the terms, since the output moves along them.
    pub stores_terms: bool,
}

impl Schedule {
    /// `has_terms` says whether an operand moves along the reduced axes. With `keeps`, the values of
    /// a row's terms outlast their pass; otherwise each pass computes them again.
    pub fn new(program: &Program, has_terms: impl Fn(usize) -> bool, keeps: bool) -> Self {
        let (mut levels, mut stages) = (Vec::new(), Vec::<usize>::new());
        for node in &program.nodes {
            let own = node.op.operand().map(|operand| match has_terms(operand) {
                true => Level::Term,
                false => Level::Row,
            });
            let of_args = node.op.args().iter().map(|&arg| levels[arg]);
            let level = of_args.chain(own).max().unwrap_or(Level::Launch);
            let stage = node.op.args().iter().map(|&arg| stages[arg]).max();
            let is_reduction = node.op.is_reduction();
            levels.push(if is_reduction { Level::Row } else { level });
            stages.push(stage.unwrap_or(0) + usize::from(is_reduction));
        }

        let last = stages.iter().copied().max().unwrap_or(0);
        let mut is_known = Vec::from_iter(levels.iter().map(|&level| level == Level::Launch));
        let mut passes = Vec::new();
        for stage in 0..=last {
            let reductions = program.reductions().filter(|&id| stages[id] == stage + 1);
            let reductions = Vec::from_iter(reductions);
            let mut is_needed = vec![false; levels.len()];
            let read = reductions
                .iter()
                .flat_map(|&id| program.nodes[id].op.args());
            let stored = (program.stores.iter().filter(|_| stage == last)).map(|it| &it.1);
            read.chain(stored).for_each(|&id| is_needed[id] = true);
            for id in (0..levels.len()).rev() {
                is_needed[id] &= !is_known[id];
                if is_needed[id] {
                    (program.nodes[id].op.args().iter()).for_each(|&arg| is_needed[arg] = true);
                }
            }
            let at = |level| {
                (0..levels.len())
                    .filter(|&id| is_needed[id] && levels[id] == level)
                    .collect()
            };
            let pass = Pass {
                rows: at(Level::Row),
                terms: at(Level::Term),
                reductions,
            };
            let kept = pass.terms.iter().filter(|_| keeps);
            (pass.rows.iter().chain(&pass.reductions).chain(kept))
                .for_each(|&id| is_known[id] = true);
            passes.push(pass);
        }
        Self {
            launch: Vec::from_iter((0..levels.len()).filter(|&id| levels[id] == Level::Launch)),
            stores_terms: program.stores.iter().any(|store| has_terms(store.0)),
            levels,
            passes,
        }
    }

    /// The passes that run over the terms.
    pub fn sweeps(&self) -> usize {
        self.passes.len() - usize::from(!self.stores_terms)
    }

    /// The nodes that `pass` reads for each term: for its own nodes, reductions and stores.
    pub fn reads<'a>(&self, program: &'a Program, pass: &'a Pass) -> impl Iterator<Item = Id> + 'a {
        let stores = pass.reductions.is_empty() && self.stores_terms;
        let stored = program.stores.iter().filter(move |_| stores).map(|it| it.1);
        let own = pass.terms.iter().chain(&pass.reductions);
        (own.flat_map(|&id| program.nodes[id].op.args()).copied()).chain(stored)
    }

    /// Whether a later pass reads what pass number `nth` has computed for each term as node `id`.
    pub fn is_kept(&self, program: &Program, nth: usize, id: Id) -> bool {
        let reads = |pass| self.reads(program, pass).any(|read| read == id);
        (self.passes[nth + 1..].iter()).any(|pass| !pass.terms.contains(&id) && reads(pass))
    }

    /// How many values of each term a kernel holds from one pass to the next, at the most.
    pub fn most_kept(&self, program: &Program) -> usize {
        let kept_after = |nth: usize| {
            let earlier = self.passes[..=nth].iter().flat_map(|pass| &pass.terms);
            earlier
                .filter(|&&id| self.is_kept(program, nth, id))
                .count()
        };
        (0..self.passes.len()).map(kept_after).fold(0, usize::max)
    }

    /// The loads among `nodes` whose places depend on no value, so that all can be issued at once.
    pub fn loads<'a>(program: &'a Program, nodes: &'a [Id]) -> impl Iterator<Item = Id> + 'a {
        let is_load = |id: &Id| matches!(program.nodes[*id].op, Op::Load(_) | Op::LoadUnless(..));
        nodes.iter().copied().filter(is_load)
    }
}
