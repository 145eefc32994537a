//! A contraction tree that can be rearranged in place.

use std::ops::Range;

use super::Skeleton;
use super::graph::{Graph, Leg, bounded};
use super::price::{Goal, Input, Memory, Price, pair};
use crate::{Cut, Label, Order, Source, slices};

/// Pairwise steps over some pieces. An index names a piece or, counting on past them, the result of an earlier step.
pub(super) type Merges = Vec<[usize; 2]>;

/// An operand or a pairwise step.
#[derive(Clone)]
pub(super) struct Node {
    pub children: Option<[usize; 2]>,
    /// In ascending order, sliced ones included.
    pub legs: Vec<Leg>,
    /// The labels that this step sums.
    pub summed: Vec<Label>,
    /// The node as the input of its parent, in one slice.
    pub input: Input,
    /// This step with the unary steps before it, in one slice.
    pub price: Price,
    presummed: [bool; 2],
}

/// The operands are the first nodes, and the root is the last.
#[derive(Clone)]
pub(super) struct Tree<'a> {
    pub graph: &'a Graph<'a>,
    pub goal: Goal,
    pub nodes: Vec<Node>,
    /// The nodes before this one are operands, or steps so plainly right that annealing leaves them alone.
    pub settled: usize,
    pub cuts: Vec<Cut>,
    /// The size of each label in one slice.
    pub sizes: Vec<f64>,
    /// Inner-loop iterations spent on this tree, each of about a nanosecond.
    pub work: u64,
}

impl<'a> Tree<'a> {
    /// The operands, with no step yet.
    pub fn new(graph: &'a Graph<'a>, goal: Goal) -> Self {
        let sizes = graph.network.sliced_sizes(&[]).into_iter();
        let mut tree = Self {
            graph,
            goal,
            nodes: Vec::new(),
            settled: graph.operand_count(),
            cuts: Vec::new(),
            sizes: sizes.map(|size| size.max(1) as f64).collect(),
            work: 0,
        };
        for (legs, &private) in graph.legs.iter().zip(&graph.private) {
            tree.nodes.push(Node::new(legs.clone(), private));
            tree.reprice(tree.root());
        }
        tree
    }

    pub fn of_skeleton(graph: &'a Graph<'a>, goal: Goal, skeleton: &Skeleton) -> Self {
        let mut tree = Self::new(graph, goal);
        for (node, &presummed) in tree.nodes.iter_mut().zip(&skeleton.presummed) {
            node.input.may_presum = presummed;
        }
        skeleton
            .merges
            .iter()
            .for_each(|&merge| _ = tree.push(merge));
        skeleton
            .cuts
            .iter()
            .for_each(|cut| tree.cut(cut.label, cut.parts));
        tree.reprice_all();
        tree
    }

    /// Contracts the operands from left to right.
    pub fn in_sequence(graph: &'a Graph<'a>, goal: Goal) -> Self {
        let mut tree = Self::new(graph, goal);
        (1..graph.operand_count()).fold(0, |left, operand| tree.push([left, operand]));
        tree
    }

    pub fn root(&self) -> usize {
        self.nodes.len() - 1
    }

    /// The nodes that are pairwise steps.
    pub fn steps(&self) -> Range<usize> {
        self.graph.operand_count()..self.nodes.len()
    }

    /// Appends the step that contracts `children`.
    pub fn push(&mut self, children: [usize; 2]) -> usize {
        self.nodes.push(Node::new(Vec::new(), 1.0));
        self.link(self.root(), children);
        self.root()
    }

    /// Makes `index` the step that contracts `children`. Its ancestors stay valid while it covers the same operands.
    pub fn link(&mut self, index: usize, children: [usize; 2]) {
        let mut node = std::mem::replace(&mut self.nodes[index], Node::new(Vec::new(), 1.0));
        node.legs.clear();
        node.summed.clear();
        let [left, right] = children.map(|child| &self.nodes[child].legs);
        (self.graph).join(left, right, &mut node.legs, |label| node.summed.push(label));
        self.work += 40 + 2 * node.legs.len() as u64;
        node.children = Some(children);
        self.nodes[index] = node;
        self.reprice(index);
    }

    fn reprice(&mut self, index: usize) {
        let node = &self.nodes[index];
        let size = |label: Label| self.sizes[label as usize];
        let own = bounded(node.legs.iter().map(|leg| size(leg.label)).product());
        if let Some(children) = node.children {
            let span = bounded((node.summed.iter()).fold(own, |span, &it| span * size(it)));
            let inputs = children.map(|child| self.nodes[child].input);
            let node = &mut self.nodes[index];
            (node.price, node.presummed) = pair(self.goal, span, own, inputs);
        }
        self.nodes[index].input.size = own;
        self.work += 20 + self.nodes[index].legs.len() as u64;
    }

    /// Brings all sizes and prices up to date with the cuts.
    pub fn reprice_all(&mut self) {
        self.bottom_up()
            .into_iter()
            .for_each(|index| self.reprice(index));
    }

    /// Divides `label` into `parts`; 1 makes it whole. The prices are stale until [`Self::reprice_all`].
    pub fn cut(&mut self, label: Label, parts: usize) {
        self.cuts.retain(|cut| cut.label != label);
        self.cuts
            .extend((parts > 1).then_some(Cut { label, parts }));
        self.sizes[label as usize] = (self.graph.network.size(label) / parts) as f64;
    }

    pub fn slices(&self) -> u64 {
        slices::count(&self.cuts)
    }

    /// Stores `merges` of `pieces` in the nodes `slots`, the last of which is the subtree's root.
    pub fn rebuild(&mut self, pieces: &[usize], slots: &[usize], merges: &Merges) {
        let node = |index: usize| {
            index
                .checked_sub(pieces.len())
                .map_or_else(|| pieces[index], |step| slots[step])
        };
        for (&slot, merge) in slots.iter().zip(merges) {
            self.link(slot, merge.map(node));
        }
    }

    /// Replaces all steps by `merges` of the operands.
    pub fn rebuild_all(&mut self, merges: &Merges) {
        for (slot, &merge) in self.steps().zip(merges) {
            self.link(slot, merge);
        }
    }

    /// The price of one slice.
    pub fn price(&self) -> Price {
        (self.nodes.iter()).fold(Price::default(), |sum, node| sum + node.price)
    }

    /// The cost of one slice's pairwise steps, whatever the goal.
    pub fn terms(&self) -> f64 {
        let summed = |node: &Node| {
            node.summed
                .iter()
                .map(|&it| self.sizes[it as usize])
                .product::<f64>()
        };
        (self.nodes[self.steps()].iter())
            .map(|node| bounded(node.input.size * summed(node)))
            .sum()
    }

    /// The price of all slices.
    pub fn total(&self) -> Price {
        let (Price { cost, written }, slices) = (self.price(), self.slices() as f64);
        Price {
            cost: cost * slices,
            written: written * slices,
        }
    }

    /// The nodes that steps write.
    pub fn results(&self) -> impl Iterator<Item = &Node> {
        self.nodes[self.steps()].iter().flat_map(|node| {
            let inputs = node.children.into_iter().flatten().zip(node.presummed);
            inputs
                .filter(|it| it.1)
                .map(|it| &self.nodes[it.0])
                .chain([node])
        })
    }

    /// The size of the largest intermediate. The result of a slice is one too.
    pub fn largest(&self) -> f64 {
        let root = &self.nodes[self.root()];
        let held = self
            .results()
            .filter(|&it| !std::ptr::eq(it, root) || !self.cuts.is_empty());
        held.fold(0.0, |largest, node| node.input.size.max(largest))
    }

    /// All nodes, each after its children. A chain is too deep for recursion.
    fn bottom_up(&self) -> Vec<usize> {
        let (mut all, mut next) = (vec![self.root()], 0);
        while let Some(&index) = all.get(next) {
            all.extend(self.nodes[index].children.into_iter().flatten());
            next += 1;
        }
        all.reverse();
        all
    }

    /// The steps, each subtree in one run, and of two subtrees first the one that keeps the peak lower.
    pub fn order(&self) -> Order {
        let count = self.nodes.len();
        let (mut memory, mut first_operand) =
            (vec![Memory::default(); count], Vec::from_iter(0..count));
        let mut is_presummed = vec![count == 1; count];
        for index in self.bottom_up() {
            let node = &self.nodes[index];
            let Some([left, right]) = node.children else {
                continue;
            };
            for (child, _) in [left, right]
                .into_iter()
                .zip(node.presummed)
                .filter(|it| it.1)
            {
                is_presummed[child] = true;
                memory[child] = Memory::of_result(self.nodes[child].input.size);
            }
            memory[index] = memory[left].join(memory[right], node.input.size);
            first_operand[index] = first_operand[left].min(first_operand[right]);
        }
        // Visiting the later subtree first gives the sequence backwards.
        let (mut pending, mut backwards) = (vec![self.root()], Vec::new());
        while let Some(index) = pending.pop() {
            backwards.push(index);
            pending.extend(match self.nodes[index].children {
                Some([left, right]) if memory[left].goes_before(memory[right]) => [left, right],
                Some([left, right]) => [right, left],
                None => continue,
            });
        }
        let (mut sources, mut steps) =
            (Vec::from_iter((0..count).map(Source::Operand)), Vec::new());
        for index in backwards.into_iter().rev() {
            steps.push(match self.nodes[index].children {
                Some(mut children) => {
                    // The inputs keep the sequence in which the spec names them.
                    children.sort_unstable_by_key(|&child| first_operand[child]);
                    children.map(|child| sources[child]).to_vec()
                }
                None if is_presummed[index] => vec![sources[index]],
                None => continue,
            });
            sources[index] = Source::Step(steps.len() - 1);
        }
        Order::new(self.graph.network, steps, self.cuts.clone())
    }
}

impl Node {
    fn new(legs: Vec<Leg>, private: f64) -> Self {
        Self {
            children: None,
            legs,
            summed: Vec::new(),
            input: Input {
                size: 1.0,
                private,
                may_presum: true,
            },
            price: Price::default(),
            presummed: [false; 2],
        }
    }
}
