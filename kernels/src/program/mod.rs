//! What a kernel computes from the elements that its loops bring together.
//!
//! A program knows nothing of sizes or layouts. The GPU printers turn it into text, and the CPU
//! interprets it.

mod elementary;
mod function;
mod schedule;

use crosskern_core::{Compute, DType, Format, Number, Scalar};

pub(crate) use elementary::Processor;
pub(crate) use function::Apply;
pub use function::Function;
pub use schedule::{Level, Pass, Schedule};

/// The positions of a product's operands.
pub const A: usize = 0;
/// See [`A`].
pub const B: usize = 1;
/// See [`A`]. It is also the output of every other program.
pub const C: usize = 2;

/// The positions of a product's scalars.
pub const ALPHA: usize = 0;
/// See [`ALPHA`].
pub const BETA: usize = 1;

/// The position of a node in its program.
pub type Id = usize;

/// How the values along the reduced axes become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reducer {
    /// Their sum.
    Sum,
    /// The largest; NaN if any is.
    Max,
    /// The smallest; NaN if any is.
    Min,
}

impl Reducer {
    /// The function that joins two partial results.
    pub fn function(self) -> Function {
        match self {
            Self::Sum => Function::Add,
            Self::Max => Function::Maximum,
            Self::Min => Function::Minimum,
        }
    }
}

/// Where a node's value comes from. Conditions are `i32` values that are 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// The element of this operand.
    Load(usize),
    /// The same, but 0 with nothing read if the scalar `unless_zero` is 0.
    LoadUnless(usize, Id),
    /// The element of this operand that lies an `i32` number of elements further on.
    Gather(usize, Id),
    /// The position of the element in this operand, which has no memory.
    Position(usize),
    /// The kernel's argument with this number.
    Scalar(usize),
    /// A finite number that is part of the kernel.
    Constant(Scalar),
    /// A function of as many nodes as it takes. The last of them repeats.
    Apply(Function, [Id; 4]),
    /// The second if the first holds, else the third.
    Select([Id; 3]),
    /// A value of another compute type. A float that the target cannot hold gives any value.
    Convert(Id),
    /// A reduction over the reduced axes.
    Reduce(Reducer, Id),
    /// The least `i32` value of the second node among the terms at which the first is largest. NaN
    /// is larger than any number.
    ArgMax([Id; 2]),
}

impl Op {
    /// The nodes that it reads.
    pub fn args(&self) -> &[Id] {
        match self {
            Self::Load(_) | Self::Position(_) | Self::Scalar(_) | Self::Constant(_) => &[],
            Self::LoadUnless(_, arg)
            | Self::Gather(_, arg)
            | Self::Convert(arg)
            | Self::Reduce(_, arg) => std::slice::from_ref(arg),
            Self::Apply(function, args) => &args[..function.inputs()],
            Self::Select(args) => args,
            Self::ArgMax(args) => args,
        }
    }

    fn with_args(self, mut new: impl FnMut(Id) -> Id) -> Self {
        match self {
            Self::Load(_) | Self::Position(_) | Self::Scalar(_) | Self::Constant(_) => self,
            Self::LoadUnless(operand, arg) => Self::LoadUnless(operand, new(arg)),
            Self::Gather(operand, arg) => Self::Gather(operand, new(arg)),
            Self::Convert(arg) => Self::Convert(new(arg)),
            Self::Reduce(reducer, arg) => Self::Reduce(reducer, new(arg)),
            Self::Apply(function, args) => Self::Apply(function, args.map(new)),
            Self::Select(args) => Self::Select(args.map(new)),
            Self::ArgMax(args) => Self::ArgMax(args.map(new)),
        }
    }

    /// The operand whose place it follows, if any.
    pub fn operand(&self) -> Option<usize> {
        match *self {
            Self::Load(operand)
            | Self::LoadUnless(operand, _)
            | Self::Gather(operand, _)
            | Self::Position(operand) => Some(operand),
            _ => None,
        }
    }

    /// Whether it joins the values along the reduced axes.
    pub fn is_reduction(&self) -> bool {
        matches!(self, Self::Reduce(..) | Self::ArgMax(_))
    }
}

/// One value of a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    /// Where it comes from.
    pub op: Op,
    /// Its type.
    pub compute: Compute,
}

/// Values that each follow from earlier ones, and the operands that receive some of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Program {
    /// No two are equal.
    pub nodes: Vec<Node>,
    /// Each operand that is written, with its value.
    pub stores: Vec<(usize, Id)>,
}

impl Program {
    /// `c = alpha * sum(a * b) + beta * c`, of so many `inputs`. A missing one counts as 1.
    pub fn product(dtype: DType, inputs: usize) -> Self {
        let (mut program, compute) = (Self::default(), dtype.compute());
        let sum = program.sum_of_products(dtype, inputs);
        let [alpha, beta] = [ALPHA, BETA].map(|it| program.push(Op::Scalar(it), compute));
        let old = program.push(Op::LoadUnless(C, beta), compute);
        let value = program.apply(Function::Blend, &[sum, old, alpha, beta]);
        program.stores.push((C, value));
        program
    }

    /// Adds `sum(a * b)`. That of `bool` values says whether any product is true.
    pub fn sum_of_products(&mut self, dtype: DType, inputs: usize) -> Id {
        let compute = dtype.compute();
        let factors = Vec::from_iter((0..inputs).map(|it| self.push(Op::Load(it), compute)));
        let term = match factors[..] {
            [] => self.constant(compute, 1),
            [a] => a,
            _ => self.apply(Function::Mul, &factors),
        };
        self.sum(term, dtype)
    }

    /// Adds the sum of `term`, a value of `dtype`.
    pub fn sum(&mut self, term: Id, dtype: DType) -> Id {
        let reducer = match dtype.format() {
            Format::Flag => Reducer::Max,
            _ => Reducer::Sum,
        };
        self.push(Op::Reduce(reducer, term), dtype.compute())
    }

    /// The node of `op`, which is added unless it exists.
    pub fn push(&mut self, op: Op, compute: Compute) -> Id {
        let node = Node { op, compute };
        let known = self.nodes.iter().position(|it| *it == node);
        known.unwrap_or_else(|| {
            self.nodes.push(node);
            self.nodes.len() - 1
        })
    }

    /// The node of a number.
    pub fn constant(&mut self, compute: Compute, value: impl Into<Number>) -> Id {
        self.push(Op::Constant(compute.scalar(value.into())), compute)
    }

    /// The node of `function` of `args`, which have one type.
    pub fn apply(&mut self, function: Function, args: &[Id]) -> Id {
        let compute = function.result(self.nodes[args[0]].compute);
        let args = std::array::from_fn(|nth| args[nth.min(args.len() - 1)]);
        self.push(Op::Apply(function, args), compute)
    }

    /// The node that is `then` where `condition` holds, and else `otherwise`.
    pub fn select(&mut self, condition: Id, then: Id, otherwise: Id) -> Id {
        let compute = self.nodes[then].compute;
        self.push(Op::Select([condition, then, otherwise]), compute)
    }

    /// The program that stores `stores` of this one, and has nothing else. Where `replace` gives a
    /// node of the new program for one of this, that stands in for it and for all that it reads.
    pub fn extract(
        &self,
        stores: &[(usize, Id)],
        mut replace: impl FnMut(&mut Self, Id) -> Option<Id>,
    ) -> Self {
        let (mut new, mut copies) = (Self::default(), vec![None; self.nodes.len()]);
        for &(operand, value) in stores {
            let value = self.copy(value, &mut new, &mut copies, &mut replace);
            new.stores.push((operand, value));
        }
        new
    }

    fn copy(
        &self,
        id: Id,
        new: &mut Self,
        copies: &mut [Option<Id>],
        replace: &mut dyn FnMut(&mut Self, Id) -> Option<Id>,
    ) -> Id {
        if let Some(copy) = copies[id] {
            return copy;
        }
        let Node { op, compute } = self.nodes[id];
        let copy = replace(new, id).unwrap_or_else(|| {
            let op = op.with_args(|arg| self.copy(arg, new, copies, replace));
            new.push(op, compute)
        });
        *copies[id].insert(copy)
    }

    /// The same results where there is no reduced axis, so that each reduction has one term.
    pub fn without_reductions(&self) -> Self {
        let (mut new, mut copies) = (Self::default(), Vec::new());
        for &Node { op, compute } in &self.nodes {
            copies.push(match op {
                Op::Reduce(_, term) | Op::ArgMax([_, term]) => copies[term],
                _ => new.push(op.with_args(|arg| copies[arg]), compute),
            });
        }
        let store = |&(operand, value): &(usize, Id)| (operand, copies[value]);
        new.extract(&Vec::from_iter(self.stores.iter().map(store)), |_, _| None)
    }

    /// The nodes that are reductions.
    pub fn reductions(&self) -> impl Iterator<Item = Id> + '_ {
        (0..self.nodes.len()).filter(|&id| self.nodes[id].op.is_reduction())
    }

    /// The operands that it reads, follows or writes, in ascending order.
    pub fn operands(&self) -> Vec<usize> {
        let read = self.nodes.iter().filter_map(|node| node.op.operand());
        let mut all = Vec::from_iter(read.chain(self.stores.iter().map(|store| store.0)));
        all.sort_unstable();
        all.dedup();
        all
    }

    /// The numbers and the types of its scalars.
    pub fn scalars(&self) -> impl Iterator<Item = (usize, Compute)> + '_ {
        self.nodes.iter().filter_map(|node| match node.op {
            Op::Scalar(number) => Some((number, node.compute)),
            _ => None,
        })
    }

    /// Whether it writes `operand`.
    pub fn writes(&self, operand: usize) -> bool {
        self.stores.iter().any(|store| store.0 == operand)
    }

    /// The rough number of instructions for one value of each node.
    pub fn cost(&self) -> u32 {
        let cost = |node: &Node| match node.op {
            Op::Scalar(_) | Op::Constant(_) => 0,
            Op::Apply(function, _) => function.cost(),
            _ => 1,
        };
        self.nodes.iter().map(cost).sum()
    }
}
