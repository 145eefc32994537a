//! Prints how a thread joins its terms, and how the threads of a row join their results.
//!
//! The order of both follows from the sizes and the alignment alone, so results repeat bit for bit.

use crosskern_core::Compute;

use super::dialect::{Text, say};
use super::interface::Word;
use super::item::{Item, Printer};
use super::values::{identity, name_of};
use crate::program::{Function, Id, Op, Program, Reducer};

/// The order in which four partial results are joined into the first.
const PAIRS: [(usize, usize); 3] = [(0, 1), (2, 3), (0, 2)];

/// The types of the variables that hold a partial result of the reduction `id`.
pub(super) fn state_types(program: &Program, id: Id) -> Vec<Compute> {
    let args = program.nodes[id].op.args().iter();
    args.map(|&arg| program.nodes[arg].compute).collect()
}

/// Joins the partial result `other` to the variables `own`.
fn join(text: &mut Text, program: &Program, id: Id, own: &[String], other: &[String]) {
    let compute = state_types(program, id)[0];
    let Op::Reduce(reducer, _) = program.nodes[id].op else {
        let outranks = name_of(Function::Outranks, compute);
        let ([best, at], [value, index]) = ([&own[0], &own[1]], [&other[0], &other[1]]);
        let ties = format!("{outranks}({best}, {value}) == 0 && {index} < {at}");
        text.open_if(format!("{outranks}({value}, {best}) != 0 || ({ties})"));
        say!(text, "{best} = {value}; {at} = {index};");
        return text.close();
    };
    say!(
        text,
        "{0} = {1}({0}, {2});",
        own[0],
        name_of(reducer.function(), compute),
        other[0]
    );
}

impl Printer<'_> {
    /// The variables of the partial result of `id` for `element` of a row. The last is the node's own.
    fn state(&self, id: Id, item: &Item, element: usize) -> Vec<String> {
        let own = self.value(id, item, element);
        match self.interface.program.nodes[id].op {
            Op::Reduce(..) => vec![own],
            _ => vec![format!("{own}_best"), own],
        }
    }

    /// The same for the terms of one iteration, which are added up apart so that long sums stay
    /// accurate.
    fn block(&self, id: Id, element: usize) -> Vec<String> {
        let parts = 0..self.interface.program.nodes[id].op.args().len();
        parts
            .map(|part| format!("block{id}_{element}_{part}"))
            .collect()
    }

    fn start(&mut self, id: Id, variables: &[String]) {
        let program = &*self.interface.program;
        let reducers = match program.nodes[id].op {
            Op::Reduce(reducer, _) => [reducer; 2],
            _ => [Reducer::Max, Reducer::Min],
        };
        for ((variable, compute), reducer) in
            variables.iter().zip(state_types(program, id)).zip(reducers)
        {
            self.text
                .variable(compute, variable, identity(reducer, compute));
        }
    }

    pub fn start_rows(&mut self, reductions: &[Id], row: &Item) {
        for &id in reductions {
            (0..row.width).for_each(|element| self.start(id, &self.state(id, row, element)));
        }
    }

    pub fn start_blocks(&mut self, reductions: &[Id], width: usize) {
        for &id in reductions {
            (0..width).for_each(|element| self.start(id, &self.block(id, element)));
        }
    }

    /// Joins the terms of `item` to the blocks. Those that lie outside the line along k are left out.
    pub fn accumulate(&mut self, reductions: &[Id], item: &Item) {
        let edge = item
            .edge
            .as_ref()
            .filter(|_| item.row.1 == 1 && !reductions.is_empty());
        let all = |printer: &mut Self, is_checked: bool| {
            let program = &*printer.interface.program;
            for element in 0..item.width {
                let condition = item.has(element).filter(|_| is_checked);
                condition.iter().for_each(|it| printer.text.open_if(it));
                for &id in reductions {
                    let args = program.nodes[id].op.args().iter();
                    let term = Vec::from_iter(args.map(|&arg| printer.value(arg, item, element)));
                    let block = printer.block(id, element);
                    join(&mut printer.text, program, id, &block, &term);
                }
                condition.iter().for_each(|_| printer.text.close());
            }
        };
        let Some(edge) = edge else {
            return all(self, false);
        };
        self.text.open_if(format!("whole{edge}"));
        all(self, false);
        self.text.otherwise();
        all(self, true);
        self.text.close();
    }

    /// Joins the `width` blocks of each reduction to the row's results.
    pub fn finish_blocks(&mut self, reductions: &[Id], row: &Item, width: usize) {
        let program = &*self.interface.program;
        for &id in reductions {
            for (to, from) in PAIRS.into_iter().filter(|_| width > row.width) {
                let (to, from) = (self.block(id, to), self.block(id, from));
                join(&mut self.text, program, id, &to, &from);
            }
            for element in 0..row.width {
                let (state, block) = (self.state(id, row, element), self.block(id, element));
                join(&mut self.text, program, id, &state, &block);
            }
        }
    }

    /// Gives each lane of a row the results of all. Lanes swap theirs in eights, through the two halves
    /// of local memory in turn, or with `shuffles` first in pairs, through the registers of a warp.
    ///
    /// The loop runs at least once: where a path avoids a barrier, PoCL takes the branches of the first
    /// thread for those of all.
    pub fn exchange(&mut self, reductions: &[Id], row: &Item, threads: u32, shuffles: bool) {
        let program = &*self.interface.program;
        let mut taken = [0; 4];
        let mut states = Vec::new();
        for (&id, element) in reductions
            .iter()
            .flat_map(|id| (0..row.width).map(move |it| (id, it)))
        {
            let place = |compute: Compute| {
                taken[compute as usize] += 2 * threads;
                (compute, taken[compute as usize] - 2 * threads)
            };
            let places = Vec::from_iter(state_types(program, id).into_iter().map(place));
            states.push((id, self.state(id, row, element), places));
        }
        let text = &mut self.text;
        text.open("");
        text.variable("u32", "apart", format!("1u << {}", Word::LaneShift));
        text.constant(
            "u32",
            "reach",
            format!("{} << {}", Word::Lanes, Word::LaneShift),
        );
        if shuffles {
            for bit in [1, 2, 4, 8, 16] {
                text.open_if(format!("((reach - apart) & {bit}u) != 0u"));
                for (id, state, _) in &states {
                    let others = copies(text, program, *id, state, 0, |nth| {
                        format!("__shfl_xor_sync(~0u, {}, {bit})", state[nth])
                    });
                    join(text, program, *id, state, &others);
                }
                text.close();
            }
            text.line("apart = max(apart, 32u);");
            text.open_if("apart < reach");
        }
        text.open_loop();
        for (_, state, places) in &states {
            for (own, (compute, first)) in state.iter().zip(places) {
                say!(text, "partial_{compute}[{first}u + flip + thread] = {own};");
            }
        }
        text.barrier();
        for count in [1, 2, 4] {
            text.open_if(format!("{count}u * apart < reach"));
            for (id, state, places) in &states {
                let others = Vec::from_iter((count..2 * count).map(|partner| {
                    copies(text, program, *id, state, partner, |nth| {
                        let (compute, first) = places[nth];
                        format!(
                            "partial_{compute}[{first}u + flip + (thread ^ ({partner}u * apart))]"
                        )
                    })
                }));
                for (to, from) in PAIRS.into_iter().filter(|pair| pair.1 < count) {
                    join(text, program, *id, &others[to], &others[from]);
                }
                join(text, program, *id, state, &others[0]);
            }
            text.close();
        }
        say!(text, "flip ^= {threads}u;");
        text.line("apart *= 8u;");
        text.line("if (apart >= reach) { break; }");
        (0..2 + usize::from(shuffles)).for_each(|_| text.close());
    }
}

/// Declares variables like `state` for another lane's partial result, and gives their names.
fn copies(
    text: &mut Text,
    program: &Program,
    id: Id,
    state: &[String],
    partner: usize,
    value: impl Fn(usize) -> String,
) -> Vec<String> {
    let declare = |(nth, compute)| {
        let name = format!("{}_of{partner}", state[nth]);
        text.variable(compute, &name, value(nth));
        name
    };
    state_types(program, id)
        .into_iter()
        .enumerate()
        .map(declare)
        .collect()
}
