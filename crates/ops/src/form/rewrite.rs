//! The rewrites of a form that all devices share: copying an operand, splitting a reduction, and
//! cutting work in two.

use std::sync::Arc;

use crosskern_core::{DType, Format, Slot};
use crosskern_kernels::program::{Function, Id, Op, Program, Reducer};

use super::{A, Axis, B, BETA, C, Factor, Form, Group, Home, K, Operand, WALKS, extent};

/// Where the bare results of a reduction go, on their way to its epilogue.
pub(crate) struct Partials {
    /// The kept axes in the order in which the results are dense.
    pub order: Group,
    /// The temporary of the results, and that of the values at which an arg-max has found them.
    pub temporaries: [usize; 2],
    /// The position of the first result.
    pub offset: usize,
    /// The copies of the results, each from a part of the terms, and the elements from one to the next.
    pub parts: (usize, usize),
}

/// A scalar that is part of the plan.
pub(crate) fn constant(dtype: DType, value: i64) -> Slot {
    Slot::Value(dtype.scalar(value).as_bytes().into())
}

impl Form {
    /// The plain form that overwrites its output, on this one's operands and axes.
    pub fn bare_product(&self, inputs: usize) -> Self {
        Self {
            program: Arc::new(Program::product(self.dtype, inputs)),
            scalars: [1, 0].map(|value| constant(self.dtype, value)).into(),
            factors: [Factor::One, Factor::Zero],
            label: None,
            is_plain: true,
            accumulates: false,
            inputs,
            ..self.clone()
        }
        .pruned()
    }

    /// The copy along `axes`, which have strides in `a` and `c`, from one operand to another.
    pub fn copy(&self, axes: Group, [from, to]: [Operand; 2]) -> Self {
        let mut copy = self.bare_product(1);
        (copy.operands[A], copy.operands[C]) =
            (Operand { walk: A, ..from }, Operand { walk: C, ..to });
        copy.groups_mut().into_iter().for_each(Group::clear);
        copy.m = axes;
        copy.tidy();
        copy
    }

    /// Forgets the operands that the program does not name, whose strides would keep axes from merging.
    fn pruned(mut self) -> Self {
        let named = self.program.operands();
        let mut is_used = [false; WALKS];
        for (index, operand) in self.operands.iter_mut().enumerate() {
            match named.contains(&index) {
                true => is_used[operand.walk] = true,
                false => (operand.home, operand.offset, operand.reach) = (Home::Nowhere, 0, 0),
            }
        }
        for axis in self.groups_mut().into_iter().flatten() {
            axis.strides =
                std::array::from_fn(|walk| axis.strides[walk] * isize::from(is_used[walk]));
        }
        self
    }

    /// The reduction that can be [`separated`](Self::separated): the only one, if the output does not
    /// move along its terms.
    pub fn sole_reduction(&self) -> Option<Id> {
        let mut all = self.program.reductions();
        all.next()
            .filter(|_| all.next().is_none() && !self.moves(&self.k, C))
    }

    /// The bytes of one bare result of it.
    pub fn partial_bytes(&self) -> usize {
        let nodes = &self.program.nodes;
        let terms = self
            .sole_reduction()
            .into_iter()
            .flat_map(|id| nodes[id].op.args());
        terms.map(|&term| nodes[term].compute.dtype().size()).sum()
    }

    /// Two forms that do this one's work: its [sole reduction](Self::sole_reduction) into `partials`, and
    /// the reduction of those with the epilogue. The axes of the first keep their order.
    pub fn separated(&self, partials: &Partials) -> [Self; 2] {
        let id = self
            .sole_reduction()
            .expect("callers separate only such forms");
        let (node, nodes) = (self.program.nodes[id], &self.program.nodes);
        let ranked = matches!(node.op, Op::ArgMax(_)).then(|| node.op.args()[0]);
        let home = |nth: usize| Home::Temporary(partials.temporaries[nth]);
        let results = Operand::new(C, home(0), node.compute.dtype(), partials.offset);
        let values = ranked.map(|value| Operand::new(B, home(1), nodes[value].compute.dtype(), 0));
        let dense = |axis: &Axis| {
            let inner = partials
                .order
                .iter()
                .take_while(|it| it.strides[C] != axis.strides[C]);
            inner.map(|it| it.size as isize).product::<isize>()
        };

        let mut first = match self.is_plain || self.is_float_product() {
            true => self.bare_product(self.inputs),
            false => {
                let mut program = Program::clone(&self.program);
                let most = ranked.map(|it| {
                    (
                        B,
                        program.push(Op::Reduce(Reducer::Max, it), nodes[it].compute),
                    )
                });
                let stores = Vec::from_iter([(C, id)].into_iter().chain(most));
                let program = Arc::new(program.extract(&stores, |_, _| None));
                Self {
                    program,
                    accumulates: false,
                    ..self.clone()
                }
                .pruned()
            }
        };
        first.operands[C] = results;
        first.operands[B] = values.unwrap_or(first.operands[B]);
        for axis in first.groups_mut().into_iter().take(K).flatten() {
            axis.strides[C] = dense(axis);
            axis.strides[B] = values.map_or(axis.strides[B], |_| axis.strides[C]);
        }

        let mut second = self.clone();
        second.inputs = usize::from(self.is_plain);
        second.program = Arc::new(self.program.extract(&self.program.stores, |new, old| {
            let result = (old == id).then(|| new.push(Op::Load(A), node.compute))?;
            let op = match node.op {
                Op::Reduce(reducer, _) => Op::Reduce(reducer, result),
                _ => Op::ArgMax([new.push(Op::Load(B), nodes[ranked?].compute), result]),
            };
            Some(new.push(op, node.compute))
        }));
        second.operands[A] = Operand { walk: A, ..results };
        second.operands[B] = values.unwrap_or(second.operands[B]);
        second.groups_mut().into_iter().for_each(Group::clear);
        for mut axis in partials.order.iter().copied() {
            axis.strides[A] = dense(&axis);
            axis.strides[B] = axis.strides[A];
            second.m.push(axis);
        }
        let (count, stride) = partials.parts;
        second
            .k
            .push(Axis::new(count, [stride as isize, stride as isize, 0]));
        second = second.pruned();
        second.tidy();
        [first, second]
    }

    /// Whether a later piece of its terms can be joined to what an earlier one has stored, with nothing lost.
    pub fn can_accumulate(&self) -> bool {
        let is_exact = |&(operand, id): &(usize, Id)| {
            let is_rounded = matches!(
                self.operands[operand].dtype.format(),
                Format::Half | Format::Brain
            );
            match self.program.nodes[id].op {
                _ if self.is_plain => !is_rounded,
                Op::Reduce(reducer, _) => reducer != Reducer::Sum || !is_rounded,
                Op::ArgMax(_) => self.program.writes(B),
                _ => false,
            }
        };
        !self.moves(&self.k, C) && self.program.stores.iter().all(is_exact)
    }

    /// The parts of this form before and from index `cut` of the axis at `position` in `group`. If that
    /// is reduced, the form must be one that [can accumulate](Self::can_accumulate).
    pub fn halves(&self, (group, position): (usize, usize), cut: usize) -> [Self; 2] {
        let axis = self.groups()[group][position];
        [(0, cut), (cut, axis.size - cut)].map(|(first, size)| {
            let mut part = self.clone();
            part.advance(&axis, first);
            part.groups_mut()[group][position].size = size;
            part.tidy();
            if first > 0 && group == K {
                (part.accumulates, part.factors[BETA]) = (true, Factor::One);
            }
            part
        })
    }

    /// A form for each of its stores, none of whose values may read another's output. The two parts of a
    /// complex sum can then be split and cut like any real one.
    pub fn by_stores(&self) -> impl Iterator<Item = Self> + '_ {
        self.program.stores.iter().map(|&(operand, value)| {
            let mut form = self.clone();
            form.operands[C] = self.operands[operand];
            form.program = Arc::new(self.program.extract(&[(C, value)], |_, _| None));
            form.pruned()
        })
    }

    /// Where the program's scalar `number` comes from.
    pub fn scalar(&self, number: usize) -> Slot {
        match self.is_plain && self.accumulates && number == BETA {
            true => constant(self.dtype, 1),
            false => self.scalars[number].clone(),
        }
    }

    /// The program as a kernel runs it: with no reduction if there is no reduced axis, and joined to
    /// the outputs if it accumulates.
    pub fn kernel_program(&self) -> Arc<Program> {
        let mut program = Arc::clone(&self.program);
        if self.accumulates && !self.is_plain {
            join_outputs(Arc::make_mut(&mut program));
        }
        match self.k.is_empty() {
            true => Arc::new(program.without_reductions()),
            false => program,
        }
    }

    /// The program of what follows the sum of products, in which `a` stands for that sum; none if
    /// the form is plain.
    pub fn epilogue(&self) -> Option<Program> {
        let (program, compute) = (&self.program, self.dtype.compute());
        let sum = program.reductions().next().filter(|_| !self.is_plain)?;
        Some(program.extract(&program.stores, |new, id| {
            (id == sum).then(|| new.push(Op::Load(A), compute))
        }))
    }

    /// The same work, which reduces nothing, as a product of the one input `operand` with an epilogue.
    pub fn with_input(&self, operand: usize) -> Self {
        let mut form = self.clone();
        let own = self.operands[operand];
        let load = |new: &mut Program, id: Id| {
            (self.program.nodes[id].op == Op::Load(operand))
                .then(|| new.sum_of_products(own.dtype, 1))
        };
        form.program = Arc::new(self.program.extract(&self.program.stores, load));
        (form.inputs, form.dtype, form.operands[A]) = (1, own.dtype, Operand { walk: A, ..own });
        form.m
            .iter_mut()
            .for_each(|axis| axis.strides[A] = axis.strides[own.walk]);
        debug_assert_eq!(extent(&form.m), form.terms());
        form.pruned()
    }
}

/// Makes a program that stores bare reductions join them to what its outputs hold.
fn join_outputs(program: &mut Program) {
    for (nth, (operand, new)) in program.stores.clone().into_iter().enumerate() {
        let node = program.nodes[new];
        let old = program.push(Op::Load(operand), node.compute);
        program.stores[nth].1 = match node.op {
            Op::Reduce(reducer, _) => program.apply(reducer.function(), &[old, new]),
            _ => {
                let (value, compute) =
                    (node.op.args()[0], program.nodes[node.op.args()[0]].compute);
                let most = program.push(Op::Reduce(Reducer::Max, value), compute);
                let former = program.push(Op::Load(B), compute);
                let wins = program.apply(Function::Outranks, &[most, former]);
                let loses = program.apply(Function::Outranks, &[former, most]);
                let earlier = program.apply(Function::Minimum, &[old, new]);
                let unless_won = program.select(loses, old, earlier);
                program.select(wins, new, unless_won)
            }
        };
    }
}
