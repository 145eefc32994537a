//! Binds an expression's arrays and numbers to a plan, which is made once for all of the same structure.

use std::hash::Hash;
use std::sync::Arc;

use crosskern_core::{Buffer, Job, Plan, Result, Scalar};
use smallvec::SmallVec;

use super::division::Division;
use super::graph::Graph;
use super::lower::Memory;
use super::node::{Content, Expression, Kind};
use crate::cache::Key;
use crate::form::Home;
use crate::layout::shape_error;
use crate::planner::check_output;
use crate::{Array, Layout, Planner, overlap, placement};

/// The job's operands: each buffer once, with the bytes by which its windows are moved.
#[derive(Default)]
struct Bound<'a>(SmallVec<[(&'a Buffer, u64); 8]>);

impl<'a> Bound<'a> {
    /// The number of the operand that holds `array`, and the array's offset in that.
    fn place(&mut self, array: &'a Array, shift: impl FnOnce() -> u64) -> (usize, usize) {
        let known = self
            .0
            .iter()
            .position(|(buffer, _)| buffer.is(array.buffer()));
        let number = known.unwrap_or_else(|| {
            self.0.push((array.buffer(), shift()));
            self.0.len() - 1
        });
        (number, placement::offset(array, self.0[number].1))
    }
}

impl Planner {
    /// `output = expression`, which has its type and broadcasts to its shape. The output may share
    /// elements with the expression's arrays, which then count as read before any is written.
    pub fn evaluate(
        &self,
        operation: &'static str,
        expression: &Expression,
        output: &Array,
    ) -> Result<Job> {
        check_output(&self.info, operation, expression.dtype(), output)?;
        let (own, shape) = (expression.shape(), output.shape());
        if own != shape && Layout::contiguous(own)?.broadcast_to(shape).is_err() {
            return Err(shape_error(
                operation,
                format!("the result has shape {own:?}, the output {shape:?}"),
            ));
        }
        // An array that is copied over itself needs a node of its own, for the temporary between the two.
        let relayed = match expression.0.array() {
            Some(array) if array.buffer().meets(output.buffer()) => {
                Some(expression.clone().cast(array.dtype())?)
            }
            _ => None,
        };
        let graph = Graph::new(relayed.as_ref().unwrap_or(expression))?;
        let mut bound = Bound::default();
        let plan = self.expression_plan(&graph, output.layout(), Some(output), &mut bound)?;
        let scalars = graph
            .items
            .iter()
            .filter_map(|item| match item.node.content {
                Content::Number(value) => Some::<Scalar>(item.node.dtype.scalar(value)),
                _ => None,
            });
        let (buffers, shifts) = (
            bound.0.iter().map(|it| it.0.clone()),
            bound.0.iter().map(|it| it.1),
        );
        // SAFETY: the plan was made for these layouts, which lie inside their buffers. It clamps indices,
        // writes each stored value in full before reading it, and has no kernel that reads an element
        // which another of its threads writes.
        Ok(unsafe { Job::new(plan, buffers, scalars).shifted(shifts) })
    }

    /// The plan that a new contiguous output gets. It needs no buffer for that.
    pub fn explain(&self, expression: &Expression) -> Result<Arc<Plan>> {
        let layout = Layout::contiguous(expression.shape())?;
        self.expression_plan(
            &Graph::new(expression)?,
            &layout,
            None,
            &mut Bound::default(),
        )
    }

    fn expression_plan<'a>(
        &self,
        graph: &Graph<'a>,
        layout: &Layout,
        output: Option<&'a Array>,
        bound: &mut Bound<'a>,
    ) -> Result<Arc<Plan>> {
        let shift = |array| move || placement::shift(&self.info, array, graph.arrays(), output);
        let is_alias = |array| output.is_some_and(|output| overlap::are_aliases(array, output));
        let mut key = Key::default();
        let mut places = SmallVec::<[_; 8]>::new();
        for item in &graph.items {
            let args = item
                .args
                .iter()
                .fold(0, |all, &arg| all << 12 | (1 + u64::from(arg)));
            key.word(args << 8 | item.node.dtype as u64);
            item.node.kind.hash(&mut key);
            if matches!(
                item.node.kind,
                Kind::Input | Kind::Index | Kind::Axes(_) | Kind::Product(_)
            ) {
                key.shape(&item.node.shape);
            }
            if let Some(array) = item.node.array() {
                let (number, offset) = bound.place(array, shift(array));
                let flags = u64::from(array.is_conjugated()) << 1 | u64::from(is_alias(array));
                key.word((number as u64) << 2 | flags);
                key.placement(array.layout(), offset);
                places.push((number, offset));
            }
        }
        let (number, offset) =
            output.map_or((bound.0.len(), 0), |array| bound.place(array, shift(array)));
        key.shape(layout.shape());
        key.placement(layout, offset);
        let is_conjugated = output.is_some_and(Array::is_conjugated);
        key.word((number as u64) << 1 | u64::from(is_conjugated));

        self.expressions.get_or_make(&key, || {
            let memory = |(dtype, is_conjugated), layout: &Layout, (number, offset)| Memory {
                home: Home::Operand(number),
                layout: layout.at(offset),
                dtype,
                is_conjugated,
            };
            let output = memory(
                (graph.items[graph.root()].node.dtype, is_conjugated),
                layout,
                (number, offset),
            );
            let inputs = graph
                .arrays()
                .zip(places)
                .map(|(it, place)| memory((it.dtype(), it.is_conjugated()), it.layout(), place));
            let aliases = graph
                .items
                .iter()
                .map(|item| item.node.array().is_some_and(is_alias));
            Division::new(self, graph, inputs, output, aliases.collect())?.plan()
        })
    }
}
